//! What a posted conversation asks for, told by comparing its messages' ids with those that the session knows.

use async_trait::async_trait;

use super::{Posted, PostedMessage, PostedResponse, UserMessage, turn_named_by};
use crate::{
    agent::{InterruptResponse, Opening, Place, Response},
    conversation::Node,
    protocol::EventId,
    session::{Caller, Intent, Refusal, Sent, Sessions, Tree, state_of},
    store::StoredSession,
};

/// Older user messages than these are taken to be unchanged.
const USER_MESSAGES_COMPARED: usize = 256;

type Result<T> = std::result::Result<T, Refusal>;

pub struct Asked<'a> {
    pub posted: &'a Posted,
    pub caller: &'a Caller,
}

/// A posted user message, and what the session knows of it.
struct Compared<'a> {
    message: &'a UserMessage,
    /// The id of the message that was posted after it, if that is not the user's.
    answer_id: Option<&'a str>,
    standing: Standing,
    /// Some text under its id has become a message.
    was_ever_stored: bool,
}

enum Standing {
    New,
    Stored(Sent),
    /// Its id is known, with other content.
    Edited(Sent),
    /// It has come before, and was blocked.
    Blocked(Sent),
}

#[async_trait]
impl Intent for Asked<'_> {
    async fn opening(&self, sessions: &Sessions, session: Option<&StoredSession>) -> Result<Opening> {
        let (tree, responses) = (session.map(|session| sessions.tree(session)), self.responses(session));
        let answers_interrupts =
            self.posted.responses.iter().any(|given| matches!(given, PostedResponse::ToInterrupt(..)));
        let may_bring_message = self.posted.ends_with_user_message() || self.posted.regenerates;
        if may_bring_message && !answers_interrupts {
            return self.opening_of_messages(tree, responses).await;
        }
        if may_bring_message && let Some(opening) = self.message_beside_responses(tree, &responses).await? {
            return Ok(opening);
        }
        if responses.is_empty() {
            return Err(Refusal::NothingNew);
        }
        Ok(Opening::Responses(responses, self.caller.approval()))
    }
}

impl Asked<'_> {
    /// Results of calls that are not open are ignored: clients post those again with every request.
    fn responses(&self, session: Option<&StoredSession>) -> Vec<InterruptResponse> {
        let state = session.filter(|session| !session.is_running()).map(state_of).unwrap_or_default();
        let read = |given: &PostedResponse| match given {
            PostedResponse::ToInterrupt(id, response) => Some((id.clone(), response.clone())),
            PostedResponse::ToCall(call, response) => {
                let open =
                    state.interrupts().find(|open| open.is_for_client() && open.tool_use.tool_use_id == *call)?;
                Some((open.id.clone(), response.clone()))
            }
        };
        let read = self.posted.responses.iter().filter_map(read);
        read.map(|(interrupt_id, response)| InterruptResponse { interrupt_id, response }).collect()
    }

    /// AG-UI's client must respond to every interrupt, also when it sends a new message in place of an answer.
    async fn message_beside_responses(
        &self,
        tree: Option<Tree<'_>>,
        responses: &[InterruptResponse],
    ) -> Result<Option<Opening>> {
        let has_text = self.posted.last_user_message().is_some_and(|last| last.content.is_some());
        let Some(tree) = tree.filter(|_| has_text) else { return Ok(None) };
        let opening = match self.opening_of_messages(Some(tree), responses.to_vec()).await {
            Err(Refusal::NothingNew) => return Ok(None),
            opening => opening?,
        };
        // If no id is known, only the text tells the paused turn's own question from a new one.
        if let Opening::Messages { prompts, place: Place::End, .. } = &opening
            && tree.last_prompt().await?.map(|last| last.message.text()).as_ref()
                == prompts.last().map(|last| &last.text)
        {
            return Ok(None);
        }
        if responses.iter().any(|given| matches!(given.response, Response::Approve(_))) {
            return Err(Refusal::Invalid(
                "A new message refuses the open calls, so it cannot come with an approval. Send one first.",
            ));
        }
        Ok(Some(opening))
    }

    async fn opening_of_messages(&self, tree: Option<Tree<'_>>, outputs: Vec<InterruptResponse>) -> Result<Opening> {
        let compared = self.compare(tree).await?;
        let first_edited = compared.iter().position(|own| matches!(own.standing, Standing::Edited(_)));
        let unchanged = &compared[..first_edited.unwrap_or(compared.len())];
        let last_stored = unchanged.iter().rposition(|own| matches!(own.standing, Standing::Stored(_)));
        let (first_new, last) =
            (self.first_new(&compared, first_edited, last_stored, tree.is_some()), compared.len().saturating_sub(1));
        let anchor = last_stored.map(|index| &compared[index]);
        let knows_none = compared.iter().all(|own| matches!(own.standing, Standing::New));
        if let Some(tree) = tree.filter(|tree| knows_none && self.posted.regenerates && !tree.is_running())
            && let Some(prompt) = self.prompt_with_last_text(tree).await?
        {
            return answer_again(tree, &prompt).await;
        }

        // A blocked message is skipped, unless the user asks for it to be tried again.
        let is_sent = |(index, own): &(usize, &Compared)| match own.standing {
            Standing::Blocked(_) => *index == last && self.posted.regenerates,
            _ => *index == last || own.message.usable_text().is_some(),
        };
        let new: Vec<_> = compared.iter().enumerate().skip(first_new).filter(is_sent).map(|(_, own)| own).collect();
        let Some(first) = new.first() else { return self.opening_of_nothing_new(tree, anchor).await };

        let mut prompts = Vec::new();
        for Compared { message, .. } in &new {
            prompts.push(message.to_prompt()?);
        }
        prompts.last_mut().into_iter().for_each(|last| last.page_context = self.posted.page_context.clone());
        let place = match tree.filter(|tree| !tree.is_running()) {
            Some(tree) => place_of(tree, first, anchor).await?,
            None => Place::End,
        };
        Ok(Opening::Messages { prompts, place, outputs })
    }

    async fn compare(&self, tree: Option<Tree<'_>>) -> Result<Vec<Compared<'_>>> {
        let messages = &self.posted.messages;
        let mut compared = Vec::new();
        for (index, message) in messages.iter().enumerate() {
            let PostedMessage::User(message) = message else { continue };
            let answer_id = match messages.get(index + 1) {
                Some(PostedMessage::Other(id)) => Some(id.as_deref().unwrap_or_default()),
                _ => None,
            };
            compared.push(Compared { message, answer_id, standing: Standing::New, was_ever_stored: false });
        }
        compared.drain(..compared.len().saturating_sub(USER_MESSAGES_COMPARED));
        let Some(tree) = tree else { return Ok(compared) };

        let ids: Vec<_> = compared.iter().filter_map(|own| own.message.id.as_deref()).collect();
        let (known, count) = (tree.sent_under(&ids).await?, compared.len());
        for (index, own) in compared.iter_mut().enumerate() {
            if let Some(sent) = own.message.id.as_ref().and_then(|id| known.get(id)) {
                let is_last = index + 1 == count;
                let is_asked_now = is_last && (self.posted.edits || !self.posted.regenerates);
                let mut shown_turn = own.answer_id.and_then(|id| turn_named_by(tree.key(), id));
                if is_last && self.posted.regenerates && own.message.content.is_none() && sent.len() > 1 {
                    shown_turn = self.turn_of_wording_shown(tree, own.message).await?;
                }
                own.standing = standing_of(tree, own.message, sent, shown_turn, is_asked_now);
                own.was_ever_stored = sent.iter().any(|sent| !sent.was_blocked);
            }
        }
        Ok(compared)
    }

    /// An id alone does not say which wording of an edited message is to be answered again. It is the one above the
    /// answer that the client dropped, or else the one on the active path.
    async fn turn_of_wording_shown(&self, tree: Tree<'_>, message: &UserMessage) -> Result<Option<EventId>> {
        let dropped = message_of_answer(tree, self.posted.dropped_answer_id.as_deref()).await?;
        let has_id = |node: &Node| Some(node.message.id_for_clients()) == message.id.as_deref();
        let wording = tree.ancestors(dropped.map_or(tree.head().message, |answer| answer.id)).find(has_id).await?;
        Ok(wording.map(|node| node.turn))
    }

    /// The index from which the posted user messages are to be sent.
    fn first_new(
        &self,
        compared: &[Compared],
        edited: Option<usize>,
        stored: Option<usize>,
        has_session: bool,
    ) -> usize {
        let last = compared.len().saturating_sub(1);
        match (edited, stored) {
            (Some(edited), _) => edited,
            (None, Some(stored)) if self.posted.sends_all_new || stored == last => stored + 1,
            // Those that nothing has answered. In a session that knows none of the ids, they may have been sent before.
            (None, None) if self.posted.sends_all_new && !has_session => {
                compared[..last].iter().rposition(|own| own.answer_id.is_some()).map_or(0, |answered| answered + 1)
            }
            _ => last,
        }
    }

    /// For a regenerate under ids that say nothing, as in a session of format 1. The message is the last one, or the
    /// one that has as many before it. If neither has its text, it never arrived.
    async fn prompt_with_last_text(&self, tree: Tree<'_>) -> Result<Option<Node>> {
        let text = self.posted.last_user_message().and_then(UserMessage::usable_text);
        let (mut ancestors, mut newest_first) = (tree.ancestors(tree.head().message), Vec::new());
        while let Some(prompt) = ancestors.find(|node| node.message.is_prompt()).await? {
            newest_first.push(Some(prompt).filter(|prompt| Some(&prompt.message.text()) == text));
        }
        let posted = self.posted.messages.iter().filter(|message| matches!(message, PostedMessage::User(_))).count();
        let in_its_place = newest_first.iter().nth_back(posted.saturating_sub(1)).cloned().flatten();
        let last = newest_first.into_iter().next().flatten();
        Ok(if self.posted.dropped_answer_id.is_some() { in_its_place.or(last) } else { last.or(in_its_place) })
    }

    async fn opening_of_nothing_new(&self, tree: Option<Tree<'_>>, last: Option<&Compared<'_>>) -> Result<Opening> {
        if !self.posted.regenerates {
            return Err(Refusal::NothingNew);
        }
        let Some((tree, last)) = tree.filter(|tree| !tree.is_running()).zip(last) else {
            return Ok(Opening::Regenerate(None));
        };
        answer_again(tree, &stored_message(tree, last).await?.ok_or(Refusal::NoMessage)?).await
    }
}

/// After a failure, a new answer would make the finished calls again. So that is a retry.
async fn answer_again(tree: Tree<'_>, prompt: &Node) -> Result<Opening> {
    let last_turn = tree.last_unblocked_turn().await?.filter(|turn| turn.last_message == tree.head().message);
    let has_failed = last_turn.is_some_and(|turn| turn.has_failed() && turn.can_be_retried());
    if has_failed && tree.last_prompt().await?.is_some_and(|last| last.id == prompt.id) {
        return Ok(Opening::Retry);
    }
    Ok(Opening::Regenerate(Some(prompt.message.tracking_id.clone())))
}

/// `sent` is oldest first. A message that is asked now is an edit unless it repeats the newest: the user may be going
/// back to an earlier wording. One further up may be any of them, since the client may be on an older branch.
fn standing_of(
    tree: Tree,
    message: &UserMessage,
    sent: &[Sent],
    shown_turn: Option<EventId>,
    is_asked_now: bool,
) -> Standing {
    let newest_stored = sent.iter().rfind(|sent| !sent.was_blocked).or(sent.last());
    let candidates = if is_asked_now { &sent[sent.len().saturating_sub(1)..] } else { sent };
    let same = match &message.content {
        // With only the id, the answer that follows says which was meant.
        None => sent.iter().find(|sent| Some(sent.turn) == shown_turn).or(newest_stored),
        Some(content) => {
            candidates.iter().rfind(|sent| content.as_ref().is_ok_and(|posted| tree.had_content(sent, posted)))
        }
    };
    match (same, newest_stored) {
        (Some(same), _) if same.was_blocked => Standing::Blocked(same.clone()),
        (Some(same), _) => Standing::Stored(same.clone()),
        // An edit that was refused stays in the client's list, and must not make an edit of each later message.
        (None, Some(_)) if !is_asked_now && message.usable_text().is_none() => Standing::New,
        (None, Some(edited)) => Standing::Edited(edited.clone()),
        (None, None) => Standing::New,
    }
}

async fn stored_message(tree: Tree<'_>, own: &Compared<'_>) -> Result<Option<Node>> {
    let (Standing::Stored(sent) | Standing::Edited(sent), Some(id)) = (&own.standing, &own.message.id) else {
        return Ok(None);
    };
    Ok(tree.message_sent(id, sent).await?)
}

async fn message_of_answer(tree: Tree<'_>, answer_id: Option<&str>) -> Result<Option<Node>> {
    match answer_id.and_then(|id| turn_named_by(tree.key(), id)) {
        Some(turn) => tree.message_of_answer(turn).await,
        None => Ok(None),
    }
}

/// `first` is the first message to be sent, and `anchor` the last stored one that was posted before it.
async fn place_of(tree: Tree<'_>, first: &Compared<'_>, anchor: Option<&Compared<'_>>) -> Result<Place> {
    if let Standing::Edited(sent) | Standing::Blocked(sent) = &first.standing {
        if let Some(edited) = stored_message(tree, first).await? {
            return Ok(Place::InPlaceOf(edited.message.tracking_id.clone()));
        }
        // The client has dropped the blocked message's refusal and all after it, so those leave the path too.
        if let (Some(blocked), true) = (tree.record(sent.turn).await?, sent.was_blocked && !first.was_ever_stored) {
            // An answer that was paused or had failed may have gone on since, above it.
            let Some(above) = tree.ancestors(blocked.base.message).next().await? else {
                return Ok(Place::At(blocked.base));
            };
            let end = tree.end_of_answer(&above).await?;
            return Ok(Place::At(if end.message == above.id { blocked.base } else { end }));
        }
    }
    let Some(anchor) = anchor else { return Ok(Place::End) };
    // The answer's id tells which of its versions the client is showing.
    let answer = message_of_answer(tree, anchor.answer_id).await?;
    let known = if answer.is_some() { answer } else { stored_message(tree, anchor).await? };
    Ok(match known {
        Some(message) => Place::At(tree.end_of_answer(&message).await?),
        None => Place::End,
    })
}
