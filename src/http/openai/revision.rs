//! A client may change its history while its tools run, for example to shorten it. The model then gets the changed
//! history in place of the kept one.

use std::collections::HashSet;

use jsonschema::json::cmp::equal;

use super::{
    error::invalid,
    ids::TurnId,
    input::{Entry, HISTORY_TEXT_MAX_BYTES, first_new},
    kept_reply::{KeptReply, servers_calls},
    previous::Previous,
};
use crate::{
    agent::Response,
    http::error::Result,
    protocol::{ToolUse, as_text, fingerprint, is_blank, to_json},
    session::Tree,
};

const APPROVAL_NEEDS_ITS_HISTORY: &str =
    "has changed since the approval was asked for. Send it as it was, with the answer.";
const CALLS_ARE_TOO_LARGE: &str = "has changed, and the agent's own calls in it pass 8 MiB. Send fewer rounds.";

/// Of what comes before the model's last reply. System messages are left out, since each request brings its own.
/// `None` if the entries are no history: a client may send no more than the calls that it answers.
pub fn history_digest(entries: &[Entry]) -> Option<String> {
    let first = entries.iter().find(|entry| entry.as_reply().is_none());
    if !matches!(first, Some(Entry::User(..) | Entry::System(_))) {
        return None;
    }
    let digest = |entry: &Entry| match entry {
        Entry::User(text, files) => {
            Some(format!("user {} {:?}", fingerprint(text, 32), Vec::from_iter(files.iter().map(|file| file.id()))))
        }
        Entry::Reply(text) if !is_blank(text) => Some(format!("reply {}", fingerprint(text, 32))),
        Entry::Call(call, result) => Some(format!("call {}", fingerprint(&to_json(&(call, result)), 32))),
        Entry::Response(_, Response::Result { value, .. }) => {
            Some(format!("result {}", fingerprint(&*as_text(value), 32)))
        }
        Entry::Reply(_) | Entry::Response(..) | Entry::System(_) | Entry::ApprovalRequest(_) => None,
    };
    Some(fingerprint(&String::from_iter(entries[..reply_start(entries)].iter().filter_map(digest)), 32))
}

impl Previous {
    /// Whether `entries`, which answer this turn's calls, differ from the kept history.
    pub async fn is_revised(&self, tree: Tree<'_>, field: &'static str, entries: &[Entry]) -> Result<bool> {
        let Some(record) = &self.record else { return Ok(false) };
        let (posted, new) = entries.split_at(first_new(entries));
        let reply = &posted[reply_start(posted)..];
        let answers_approval =
            new.iter().any(|entry| matches!(entry, Entry::Response(_, Response::Approve(_) | Response::Decline(_))));
        let has_same_start = match record.history_digest {
            Some(_) => record.history_digest == history_digest(posted),
            // Nothing can be compared, and only the kept history can take an approval.
            None => answers_approval,
        };
        let kept = KeptReply::of(tree, record.clone()).await?;
        let is_same = has_same_start
            && self.asked_for(reply)
            && has_same_text(reply, &kept)
            && (!shows_servers_calls(posted) || has_same_calls(reply, &kept));
        if answers_approval && !is_same {
            return Err(invalid(field, APPROVAL_NEEDS_ITS_HISTORY));
        }
        Ok(!is_same)
    }

    fn asked_for(&self, reply: &[Entry]) -> bool {
        let mut calls = reply.iter().filter_map(Entry::as_waiting_call);
        calls.all(|call| {
            self.interrupts().any(|(id, open)| id == call.tool_use_id && is_same_call(call, &open.tool_use))
        })
    }

    /// A completion does not show the calls that the server ran, and some clients drop them from a response. They go
    /// back in front of the reply that they led to, so that the model does not make them again.
    pub async fn with_servers_calls(
        &self,
        tree: Tree<'_>,
        field: &'static str,
        posted: &[Entry],
    ) -> Result<Vec<Entry>> {
        if shows_servers_calls(posted) {
            return Ok(posted.to_vec());
        }
        let (mut entries, mut turns, mut bytes) = (Vec::new(), HashSet::new(), 0);
        for entry in posted {
            if let Entry::Call(call, None) = entry
                && let Some(asker) = TurnId::of_interrupt(&call.tool_use_id)
                && asker.session_id == self.session.overview.id
                && turns.insert(asker.turn)
                && let Some(record) = tree.record(asker.turn).await?
            {
                let calls = servers_calls(tree, record).await?;
                bytes +=
                    calls.iter().filter_map(Entry::as_servers_call).map(|call| to_json(&call).len()).sum::<usize>();
                if bytes > HISTORY_TEXT_MAX_BYTES {
                    return Err(invalid(field, CALLS_ARE_TOO_LARGE));
                }
                let at = reply_start(&entries);
                entries.splice(at..at, calls);
            }
            entries.push(entry.clone());
        }
        Ok(entries)
    }
}

fn reply_start(entries: &[Entry]) -> usize {
    entries.iter().rposition(|entry| matches!(entry, Entry::User(..) | Entry::Response(..))).map_or(0, |last| last + 1)
}

fn shows_servers_calls(posted: &[Entry]) -> bool {
    posted.iter().any(|entry| entry.as_servers_call().is_some())
}

fn is_same_call(posted: &ToolUse, kept: &ToolUse) -> bool {
    posted.name == kept.name && equal(&posted.input, &kept.input)
}

/// Clients join and trim text in their own ways, and many leave out the text beside a call.
fn has_same_text(reply: &[Entry], kept: &KeptReply) -> bool {
    let texts = reply.iter().filter_map(Entry::as_reply).map(without_reasoning);
    let posted = String::from_iter(texts.flat_map(str::split_whitespace));
    posted.is_empty() || posted == String::from_iter(kept.text.split_whitespace())
}

/// Some clients send the model's reasoning back in its text.
fn without_reasoning(text: &str) -> &str {
    let rest = text.trim_start().strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    rest.map_or(text, |(_, said)| said)
}

/// A call that failed may be missing, since a response does not show a bad call of the client's tool.
fn has_same_calls(reply: &[Entry], kept: &KeptReply) -> bool {
    let mut unseen = Vec::from_iter(&kept.calls);
    let are_all_kept = reply.iter().filter_map(Entry::as_servers_call).all(|(call, result)| {
        let at = unseen.iter().position(|(own, gave, _)| is_same_call(call, own) && result.text() == gave.text());
        at.map(|at| unseen.remove(at)).is_some()
    });
    are_all_kept && unseen.iter().all(|(_, result, _)| result.is_error())
}
