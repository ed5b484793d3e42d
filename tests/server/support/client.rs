//! Requests to the server.

use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};

use super::{Event, Events, Gate, Reply, Stream, each, items, model::Model, string, within};

// Each test has a runtime of its own, so a shared client must keep no connections.
static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).tls_certs_only([]);
    builder.redirect(reqwest::redirect::Policy::none()).build().unwrap()
});

/// One caller of one server.
#[derive(Clone)]
pub struct Client {
    pub model: Model,
    pub port: u16,
    pub credential: Option<String>,
}

impl Client {
    /// A caller that sends this bearer token with every request.
    pub fn caller(&self, credential: &str) -> Self {
        Self { credential: Some(credential.into()), ..self.clone() }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn call(&self, method: Method, path: &str) -> Call {
        self.credential.iter().fold(Call(HTTP.request(method, self.url(path))), |call, token| call.bearer(token))
    }

    pub fn get(&self, path: &str) -> Call {
        self.call(Method::GET, path)
    }

    pub fn post(&self, path: &str, body: Value) -> Call {
        self.call(Method::POST, path).json(body)
    }

    pub fn chat(&self, body: Value) -> Call {
        self.post("/chat", body)
    }

    /// Runs a turn that must succeed, and gives its JSON answer.
    pub async fn ask(&self, session: &str, message: &str) -> Value {
        self.chat(json!({"sessionId": session, "message": message})).await.ok()
    }

    /// Runs a turn, however it ends, and gives its events.
    pub async fn turn(&self, session: &str, message: &str) -> Vec<Event> {
        self.begin(session, message).await.rest().await
    }

    /// Starts a turn and leaves its events unread.
    pub async fn begin(&self, session: &str, message: &str) -> Stream {
        self.post("/chat/stream", json!({"sessionId": session, "message": message})).stream().await
    }

    /// Starts a turn, asked with "hold", that has said "so far" and adds ", and on" once the gate opens.
    pub async fn hold(&self, session: &str) -> (Stream, Gate) {
        let gate = Gate::default();
        self.model.script([Reply::new().text("so far").wait(&gate).text(", and on")]);
        let mut stream = self.begin(session, "hold").await;
        stream.until_text("so far").await;
        (stream, gate)
    }

    /// Sends a message to a busy session, and returns once it waits there.
    pub async fn queue(&self, session: &str, message: &str) -> BoxFuture<'static, Response> {
        let mut queued = self.chat(json!({"sessionId": session, "message": message})).into_future();
        let reject = json!({"sessionId": session, "message": message, "ifBusy": "reject"});
        // Later requests for the session have been answered, so this one has arrived too.
        tokio::select! {
            biased;
            early = &mut queued => panic!("it did not wait: {early:?}"),
            _ = async { for _ in 0..5 { self.chat(reject.clone()).await.refused(409); } } => {}
        }
        queued
    }

    pub fn resume(&self, session: &str, last_id: impl ToString) -> Call {
        self.get(&format!("/chat/stream?sessionId={session}")).header("last-event-id", last_id)
    }

    pub async fn cancel(&self, session: &str) -> Value {
        self.call(Method::POST, &format!("/sessions/{session}/cancel")).await.ok()
    }

    pub async fn delete(&self, session: &str) {
        assert_eq!(self.call(Method::DELETE, &format!("/sessions/{session}")).await.status, 204);
    }

    /// Has the model make one call in a new session, and gives the text of its result or of its error.
    pub async fn use_tool(&self, name: &str, input: Value) -> Result<String, String> {
        self.use_tool_as(Value::Null, name, input).await
    }

    pub async fn use_tool_as(&self, context: Value, name: &str, input: Value) -> Result<String, String> {
        self.model.script([Reply::calls(name, input)]);
        let events = self.post("/chat/stream", json!({"message": "go", "execution_context": context})).events().await;
        assert_eq!(events.done()["stopReason"], "endTurn");
        let text = events.results().remove(0);
        if events.statuses() == ["success"] { Ok(text) } else { Err(text) }
    }

    /// Calls a tool with no model. `more` holds any other fields of the body.
    pub fn direct(&self, name: &str, arguments: Value, mut more: Value) -> Call {
        more["tool_call"] = json!({"name": name, "arguments": arguments});
        self.post("/mcp/tools/call", more)
    }

    /// The names of the tools that this caller's turns may use, sorted.
    pub async fn tool_names(&self) -> Vec<String> {
        let listing = self.get("/mcp/tools").await.ok();
        let mut names: Vec<_> = each(&listing["tools"], "name").into_iter().map(String::from).collect();
        names.sort_unstable();
        names
    }

    pub async fn session(&self, session: &str) -> Value {
        self.get(&format!("/sessions/{session}")).await.ok()
    }

    /// The tracking id of the message at this index of the active path.
    pub async fn message_id(&self, session: &str, index: usize) -> Value {
        self.session(session).await["messages"][index]["trackingId"].take()
    }

    pub fn activate(&self, session: &str, message: &Value) -> Call {
        self.call(Method::PATCH, &format!("/sessions/{session}")).json(json!({"activeMessage": message}))
    }

    /// The stored messages as lines of `role: text`, without their other blocks.
    pub async fn history(&self, session: &str) -> Vec<String> {
        let line = |message: &Value| {
            let text: String = items(&message["content"]).iter().map(|block| string(&block["text"])).collect();
            format!("{}: {text}", string(&message["role"]))
        };
        items(&self.session(session).await["messages"]).iter().map(line).collect()
    }
}

/// The body that gives one answer to every interrupt of a paused turn.
pub fn answers(paused: &Value, approve: bool) -> Value {
    let answer = |id| json!({"interruptId": id, "approve": approve});
    let responses: Vec<_> = each(&paused["interrupts"], "id").into_iter().map(answer).collect();
    json!({"sessionId": paused["sessionId"], "responses": responses})
}

/// A request. Await it for the whole response, or read it as events.
#[must_use]
pub struct Call(RequestBuilder);

impl Call {
    pub fn header(self, name: &str, value: impl ToString) -> Self {
        Self(self.0.header(name, value.to_string()))
    }

    pub fn bearer(self, token: &str) -> Self {
        Self(self.0.bearer_auth(token))
    }

    pub fn query(self, name: &str, value: &str) -> Self {
        Self(self.0.query(&[(name, value)]))
    }

    pub fn json(self, body: Value) -> Self {
        Self(self.0.json(&body))
    }

    pub fn body(self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self(self.0.header("content-type", content_type).body(body.into()))
    }

    pub async fn stream(self) -> Stream {
        let response = self.send().await;
        if response.status() != 200 {
            panic!("no stream but {}: {}", response.status(), response.text().await.unwrap());
        }
        Stream::new(response)
    }

    pub async fn events(self) -> Vec<Event> {
        self.stream().await.rest().await
    }

    /// The status alone, for a body that may never end.
    pub async fn status(self) -> u16 {
        self.send().await.status().as_u16()
    }

    /// For a response that takes longer than any wait may.
    pub async fn patiently(self) -> Response {
        Response::read(self.0.timeout(2 * super::PATIENCE).send().await.unwrap()).await
    }

    async fn send(self) -> reqwest::Response {
        within("a response", self.0.send()).await.unwrap()
    }
}

impl IntoFuture for Call {
    type Output = Response;
    type IntoFuture = BoxFuture<'static, Response>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { Response::read(self.send().await).await })
    }
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub text: String,
    pub bytes: Vec<u8>,
    headers: HeaderMap,
}

impl Response {
    async fn read(response: reqwest::Response) -> Self {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let bytes = within("the end of a response", response.bytes()).await.unwrap().to_vec();
        Self { status, headers, text: String::from_utf8_lossy(&bytes).into(), bytes }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(self.header("content-type").is_some_and(|kind| kind.starts_with("application/json")), "{self:?}");
        serde_json::from_str(&self.text).unwrap()
    }

    /// The JSON of each `data` line of what must be a front end's stream.
    #[track_caller]
    pub fn chunks(&self) -> Vec<Value> {
        assert_eq!(self.status, 200, "{}", self.text);
        let data = self.text.lines().filter_map(|line| line.strip_prefix("data: ")).filter(|data| *data != "[DONE]");
        data.map(|data| serde_json::from_str(data).unwrap()).collect()
    }

    /// The body of what must be a 200.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.json()
    }

    /// The body of what must be a well-formed refusal with this status.
    #[track_caller]
    pub fn refused(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        let body = self.json();
        assert!(!string(&body["error"]).is_empty() && !string(&body["code"]).is_empty(), "{body}");
        if matches!(status, 429 | 503) {
            assert!(self.header("retry-after").is_some_and(|seconds| seconds.parse::<u32>().is_ok()), "{self:?}");
        }
        body
    }
}
