//! The tool with which the model looks up what its request leaves out. It reads the turn's own path, and nothing else.

use std::{cmp::Reverse, ops::ControlFlow, sync::Arc};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Archive, History};
use crate::{
    protocol::{Block, Error, EventId, FileInfo, FileKind, Message, Role, as_text, clip},
    tool::{Call, Definition, Failure, Handler, ToolFile},
};

pub const NAME: &str = "recall";
const DESCRIPTION: &str = "Search the whole of this conversation, including the earlier messages and tool results that \
    were summarised or cut. Use it before you say that you do not know something which the user said or a tool returned.";
/// Each word of a query is looked for in all the text, so further ones are ignored.
const MAX_WORDS: usize = 16;
const MAX_PASSAGES: usize = 6;
/// Passages overlap by half, so that no short phrase is cut in two.
const PASSAGE_BYTES: usize = 600;
const MAX_SEARCHED_BYTES: usize = 64 << 20;

pub struct Recall {
    at_hand: Vec<Arc<Message>>,
    before: EventId,
    archive: Option<Arc<dyn Archive>>,
    part_bytes: usize,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Input {
    /// A few words that the passage holds
    query: Option<String>,
    /// In place of a query: the id of a passage, a file or a result that was cut, to read it
    id: Option<String>,
    /// With id: the byte to read from
    offset: Option<usize>,
}

/// A message's text, a file, a call or a result.
struct Entry {
    id: String,
    from: &'static str,
    text: String,
    /// With an image or a PDF, `text` is only its name.
    is_picture: bool,
}

#[derive(Serialize)]
struct Passage {
    id: String,
    from: &'static str,
    offset: usize,
    text: String,
    /// The best first. Of equals, one that the model cannot see goes first, and then the newest.
    #[serde(skip)]
    rank: (Reverse<usize>, bool),
}

#[async_trait]
impl Handler for Recall {
    async fn run(&self, input: Value, call: &Call) -> Result<Value, Failure> {
        let Input { query, id, offset } = serde_json::from_value(input).unwrap_or_default();
        let found = match (id.filter(|id| !id.is_empty()), query.filter(|query| !query.trim().is_empty())) {
            (Some(id), _) => self.read(&id, offset.unwrap_or(0), call).await,
            (None, Some(query)) => self.search(&query).await,
            (None, None) => Err("Give a query, or an id.".into()),
        };
        found.map_err(|error| Failure::Failed(error.to_string()))
    }
}

impl Recall {
    pub fn definition(history: &History, context_max_tokens: usize) -> Definition {
        // An eighth of the context.
        let part_bytes = (context_max_tokens / 2).clamp(1000, 32_000);
        let (at_hand, archive) = (history.messages.clone(), history.archive.clone());
        Definition::with_input::<Input>(
            NAME,
            DESCRIPTION,
            true,
            Self { at_hand, before: history.before, archive, part_bytes },
        )
    }

    async fn search(&self, query: &str) -> Result<Value, Error> {
        let (query, mut best) = (query.to_lowercase(), Vec::<Passage>::new());
        let words = query.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
        // The whole phrase counts as one more word.
        let words: Vec<_> = words.filter(|word| !word.is_empty()).take(MAX_WORDS).chain([query.trim()]).collect();
        let is_whole = self.visit(|entry, is_at_hand| {
            best.extend(passages(&entry, &words, is_at_hand));
            best.sort_by_key(|passage| passage.rank);
            best.truncate(MAX_PASSAGES);
            ControlFlow::Continue(())
        });
        let is_whole = is_whole.await?;
        let mut found = json!({"passages": best});
        if !is_whole {
            found["note"] = "The oldest part of the conversation was not searched.".into();
        }
        Ok(found)
    }

    async fn read(&self, id: &str, offset: usize, call: &Call) -> Result<Value, Error> {
        let mut found = None;
        self.visit(|entry, _| {
            found = Some(entry).filter(|entry| entry.id == id);
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
        .await?;
        let Entry { text: whole, is_picture, .. } = found.ok_or("Nothing in this conversation has that id.")?;
        if is_picture {
            call.add_file(ToolFile::Kept(id.into())).ok_or("Images and PDFs cannot be shown here.")?;
            return Ok(whole.into());
        }
        let start = whole.floor_char_boundary(offset);
        let text = clip(&whole[start..], self.part_bytes);
        let mut part = json!({"text": text, "totalBytes": whole.len()});
        if start + text.len() < whole.len() {
            part["nextOffset"] = (start + text.len()).into();
        }
        Ok(part)
    }

    async fn entry_of(&self, file: &FileInfo) -> Result<Entry, Error> {
        let is_picture = file.kind() != FileKind::Text;
        let text = match self.archive.as_ref().filter(|_| !is_picture) {
            Some(archive) => {
                String::from_utf8_lossy(&archive.read_for_model(&file.file_id).await?.unwrap_or_default()).into()
            }
            None => format!("The file {} ({})", file.name, file.media_type),
        };
        Ok(Entry { id: file.file_id.clone(), from: "file", text, is_picture })
    }

    /// Goes through the path from its end. Says whether it came to the start.
    async fn visit(&self, mut visit: impl FnMut(Entry, bool) -> ControlFlow<()>) -> Result<bool, Error> {
        let (mut messages, mut before, mut is_at_hand) = (self.at_hand.clone(), self.before, true);
        let (mut bytes, mut results) = (0, None);
        loop {
            for message in messages.into_iter().rev() {
                let mut entries = entries(&message, results.as_deref());
                for file in message.all_files() {
                    entries.push(self.entry_of(file).await?);
                }
                for entry in entries {
                    bytes += entry.text.len();
                    if visit(entry, is_at_hand).is_break() || bytes > MAX_SEARCHED_BYTES {
                        return Ok(false);
                    }
                }
                results = Some(message);
                tokio::task::coop::consume_budget().await;
            }
            let Some(archive) = self.archive.as_ref().filter(|_| before != 0) else { return Ok(true) };
            let older = archive.read_up_to(before).await?;
            before = older.first().map_or(0, |oldest| oldest.parent);
            (messages, is_at_hand) = (older.into_iter().map(|node| node.message).collect(), false);
        }
    }
}

/// With the results of the message's calls, which are in the `next` one. What this tool has found is not found again.
fn entries(message: &Message, next: Option<&Message>) -> Vec<Entry> {
    let seen = message.metadata.as_ref().and_then(|metadata| metadata.page_context.as_ref());
    let text = seen.map_or_else(|| message.text(), |seen| format!("{}\n(Looking at: {seen})", message.text()));
    let text =
        message.files().fold(text, |text, file| format!("{text}\n(Attached: {}, id {})", file.name, file.file_id));
    let from = if message.role == Role::User { "user" } else { "assistant" };
    let mut entries = vec![Entry { id: message.tracking_id.clone(), from, text, is_picture: false }];
    for call in message.calls().filter(|call| call.name != NAME) {
        let (id, input) = (&call.tool_use_id, call.exact_input());
        entries.push(Entry {
            id: format!("{id}.input"),
            from: "call",
            text: format!("{} {}", call.name, as_text(&input)),
            is_picture: false,
        });
        let mut results = next.iter().flat_map(|next| &next.content).filter_map(Block::as_result);
        let result = results.find(|result| result.tool_use_id == *id);
        entries.extend(result.map(|result| Entry {
            id: id.clone(),
            from: "result",
            text: result.text(),
            is_picture: false,
        }));
    }
    entries
}

/// The best that do not overlap. A longer word says more, and so counts for more.
fn passages(entry: &Entry, words: &[&str], is_at_hand: bool) -> Vec<Passage> {
    let score = |offset: usize| {
        let text = clip(&entry.text[offset..], PASSAGE_BYTES).to_lowercase();
        words.iter().filter(|word| text.contains(*word)).map(|word| word.len()).sum()
    };
    let offsets = (0..entry.text.len()).step_by(PASSAGE_BYTES / 2).map(|at| entry.text.floor_char_boundary(at));
    let mut scored: Vec<(Reverse<usize>, usize)> = offsets.map(|offset| (Reverse(score(offset)), offset)).collect();
    // Of two that hold the words, the later has more of what follows them.
    scored.sort_by_key(|&(score, offset)| (score, Reverse(offset)));
    let mut best = Vec::<Passage>::new();
    for (score, offset) in scored.into_iter().take_while(|(score, _)| score.0 > 0).take(2 * MAX_PASSAGES) {
        let offset = entry.text.floor_char_boundary(offset.saturating_sub(PASSAGE_BYTES / 4));
        if best.iter().all(|other| other.offset.abs_diff(offset) >= PASSAGE_BYTES) {
            let text = clip(&entry.text[offset..], PASSAGE_BYTES + PASSAGE_BYTES / 4).into();
            best.push(Passage { id: entry.id.clone(), from: entry.from, offset, text, rank: (score, is_at_hand) });
        }
    }
    best
}
