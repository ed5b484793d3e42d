//! The server's event streams, read strictly.

use serde_json::Value;

use super::{items, string, within};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub id: u64,
    pub name: String,
    pub data: Value,
}

impl Event {
    /// `None` for a frame that holds only comments or `retry`.
    fn parse(frame: &str) -> Option<Self> {
        assert!(!frame.contains('\r'), "frames use LF only: {frame:?}");
        let field = |prefix| {
            let mut values = frame.lines().filter_map(|line| line.strip_prefix(prefix));
            let value = values.next();
            assert_eq!(values.next(), None, "{prefix:?} is repeated in {frame:?}");
            value
        };
        match (field("id: "), field("event: "), field("data: ")) {
            (Some(id), Some(name), Some(data)) => {
                Some(Self { id: id.parse().unwrap(), name: name.into(), data: serde_json::from_str(data).unwrap() })
            }
            (None, None, None) => None,
            _ => panic!("a frame lacks a field: {frame:?}"),
        }
    }

    fn delta(&self, kind: &str) -> Option<&str> {
        let delta = &self.data["event"]["delta"];
        delta["text"].as_str().filter(|_| delta["type"] == kind)
    }
}

pub fn parse_events(text: &str) -> Vec<Event> {
    text.split("\n\n").filter_map(Event::parse).collect()
}

/// An open stream. Dropping it hangs up.
pub struct Stream {
    /// Every event read so far.
    pub seen: Vec<Event>,
    response: reqwest::Response,
    buffer: Vec<u8>,
}

impl Stream {
    pub(super) fn new(response: reqwest::Response) -> Self {
        Self { seen: Vec::new(), response, buffer: Vec::new() }
    }

    /// Reads until the events seen satisfy the condition.
    pub async fn until(&mut self, holds: impl Fn(&[Event]) -> bool) -> &[Event] {
        while !holds(&self.seen) {
            assert!(self.advance().await, "the stream ended early: {:#?}", self.seen.last());
        }
        &self.seen
    }

    /// For a body that is not events.
    pub async fn whole_body(self) -> reqwest::Result<String> {
        self.response.text().await
    }

    pub async fn until_text(&mut self, text: &str) -> &[Event] {
        self.until(|seen| seen.text().contains(text)).await
    }

    pub async fn until_event(&mut self, name: &str) -> &[Event] {
        self.until(|seen| !seen.named(name).is_empty()).await
    }

    /// Reads to the end, which must be a clean one, and gives every event since the start.
    pub async fn rest(mut self) -> Vec<Event> {
        while self.advance().await {}
        assert_eq!(String::from_utf8_lossy(&self.buffer), "", "the stream ended inside a frame");
        self.seen
    }

    /// The text of a stream that has not been read from.
    pub async fn unparsed(self) -> String {
        within("the end of the stream", self.response.text()).await.unwrap()
    }

    /// Gives every event that a server sent before it was killed.
    pub async fn until_broken(mut self) -> Vec<Event> {
        while let Ok(Some(chunk)) = within("the stream to break", self.response.chunk()).await {
            self.buffer.extend_from_slice(&chunk);
        }
        [self.seen, parse_events(&String::from_utf8_lossy(&self.buffer))].concat()
    }

    async fn advance(&mut self) -> bool {
        loop {
            while let Some(end) = self.buffer.windows(2).position(|pair| pair == b"\n\n") {
                let frame = String::from_utf8(self.buffer.drain(..end + 2).collect()).unwrap();
                if let Some(event) = Event::parse(&frame) {
                    if let Some(last) = self.seen.last() {
                        assert_eq!(event.id, last.id + 1, "ids rise by one");
                    }
                    self.seen.push(event);
                    return true;
                }
            }
            match within("an event", self.response.chunk()).await.unwrap() {
                Some(chunk) => self.buffer.extend_from_slice(&chunk),
                None => return false,
            }
        }
    }
}

/// What tests ask of a run of events.
pub trait Events: AsRef<[Event]> {
    /// The data of the events with this name.
    fn named(&self, name: &str) -> Vec<&Value> {
        self.as_ref().iter().filter(|event| event.name == name).map(|event| &event.data).collect()
    }

    fn last_id(&self) -> u64 {
        self.as_ref().last().unwrap().id
    }

    /// The text that a client shows: the deltas, less those of failed attempts.
    fn text(&self) -> String {
        let (mut text, mut attempt_start) = (String::new(), 0);
        for event in self.as_ref() {
            match event.name.as_str() {
                "beforeModelCallEvent" => attempt_start = text.len(),
                "afterModelCallEvent" if event.data.get("error").is_some() => text.truncate(attempt_start),
                _ => text.extend(event.delta("textDelta")),
            }
        }
        text
    }

    fn reasoning(&self) -> String {
        self.as_ref().iter().filter_map(|event| event.delta("reasoningContentDelta")).collect()
    }

    /// The `attemptCount` of each model attempt that failed.
    fn failed_attempts(&self) -> Vec<u64> {
        let failed = self.named("afterModelCallEvent").into_iter().filter(|data| data["error"]["message"].is_string());
        failed.map(|data| data["attemptCount"].as_u64().unwrap()).collect()
    }

    /// The blocks of one kind, such as `toolUse`, in the messages that were added.
    fn blocks(&self, kind: &str) -> Vec<&Value> {
        let added = self.named("messageAddedEvent").into_iter();
        added.flat_map(|data| items(&data["message"]["content"])).filter_map(|block| block.get(kind)).collect()
    }

    /// The status of each tool result, in call order.
    fn statuses(&self) -> Vec<&str> {
        self.blocks("toolResult").into_iter().map(|result| string(&result["status"])).collect()
    }

    /// The text of each tool result, in call order.
    fn results(&self) -> Vec<String> {
        let part = |part: &Value| part.get("json").map_or_else(|| string(&part["text"]).into(), Value::to_string);
        self.blocks("toolResult")
            .into_iter()
            .map(|result| items(&result["content"]).iter().map(part).collect())
            .collect()
    }

    /// What policies did, as lines of `name stage action`.
    fn interventions(&self) -> Vec<String> {
        let line = |data: &Value| ["name", "stage", "action"].map(|field| string(&data[field])).join(" ");
        self.named("interventionEvent").into_iter().map(line).collect()
    }

    /// Checks that these are one whole turn, opened once and closed once, and gives its `done`.
    #[track_caller]
    fn whole_turn(&self) -> &Value {
        let events = self.as_ref();
        assert_eq!((events[0].name.as_str(), events.named("session").len()), ("session", 1));
        assert!(events.iter().zip(events[0].id..).all(|(event, id)| event.id == id), "ids rise by one");
        assert_eq!(events.done()["turnId"], events[0].id);
        events.done()
    }

    #[track_caller]
    fn done(&self) -> &Value {
        closing(self.as_ref(), "done")
    }

    #[track_caller]
    fn error(&self) -> &Value {
        closing(self.as_ref(), "error")
    }

    /// Everything that a client was told, for checks that something is not in it.
    fn dump(&self) -> String {
        self.as_ref().iter().map(|event| event.data.to_string()).collect()
    }
}

impl Events for [Event] {}

#[track_caller]
fn closing<'a>(events: &'a [Event], name: &str) -> &'a Value {
    let last = events.last().expect("no events");
    assert_eq!(last.name, name, "{}", last.data);
    assert_eq!(events.named("done").len() + events.named("error").len(), 1, "a turn closes once");
    &last.data
}
