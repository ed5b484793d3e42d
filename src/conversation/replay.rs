//! A path as the events that first showed it. A view that draws these as it draws live ones cannot tell two stories.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use super::{Beat, CallRecord, Ending, Node, Path, TurnRecord};
use crate::protocol::{
    AgentEvent, Block, CallOutcome, Component, Delta, Done, Event, EventId, Message, ModelEvent, ResultBlock, Role,
    StopReason, ToolResult, ToolUse, TurnError, TurnStart, Usage,
};

/// A message, with the results and components of its calls.
#[derive(Clone)]
struct Shown<'a> {
    /// 0 for a step that is still open.
    id: EventId,
    message: &'a Arc<Message>,
    results: Vec<&'a ToolResult>,
    components: &'a [Component],
}

struct Replay<'a> {
    by_tracking_id: HashMap<&'a str, Shown<'a>>,
    step: Option<Shown<'a>>,
    /// The calls whose start has been shown, and whose end has not.
    running: HashSet<String>,
    events: Vec<Event>,
}

impl Path {
    /// It leaves out failed attempts, progress, and the events that no view draws.
    pub fn replay(&self) -> Vec<Event> {
        let mut replay = Replay::of(self);
        self.replay_format_1(&mut replay);
        for (index, turn) in self.turns.iter().enumerate() {
            replay.start_turn(turn.id, turn.continues);
            if self.is_answered_elsewhere(index) {
                replay.play_turn(turn, question_of(turn));
            } else {
                replay.play_turn(turn, turn.outline.0.iter());
                replay.end_turn(turn.id, &turn.ending, turn.usage, turn.output.clone());
            }
        }
        replay.events
    }

    /// Format 1 kept no outlines, so its turns are inferred from their messages, and have no ending.
    fn replay_format_1(&self, replay: &mut Replay) {
        let nodes = &self.nodes[..self.nodes.partition_point(|node| node.turn == 0)];
        let starts_turn = |node: &Node| node.message.is_prompt() || node.message.is_direct_call();
        let open_step = self.open_step.as_ref().filter(|step| self.turns.iter().all(|turn| !turn.shows(&step.message)));
        // If the last of its answers has gone on since, its real id is known.
        let last_answer = self.turns.first().map_or(open_step.map(|step| step.answer), |turn| turn.continues);
        let last_start = nodes.iter().rposition(starts_turn);
        for (index, node) in nodes.iter().enumerate() {
            if index == 0 || starts_turn(node) {
                // A turn's question is usually its third event.
                replay.start_turn(last_answer.filter(|_| Some(index) == last_start).unwrap_or(node.id - 2), None);
            }
            replay.play_inferred(&node.message.tracking_id);
        }
        if let Some(step) = open_step {
            replay.play_inferred(&step.message.tracking_id);
            step.interrupts.iter().for_each(|interrupt| replay.play(&Beat::Interrupt(interrupt.clone().into())));
        }
    }
}

impl TurnRecord {
    fn shows(&self, reply: &Message) -> bool {
        self.outline.0.iter().any(|beat| matches!(beat, Beat::Reply { message } if *message == reply.tracking_id))
    }
}

/// A turn's prompts, and the paused step that they closed.
fn question_of(turn: &TurnRecord) -> impl Iterator<Item = &Beat> {
    let beats = &turn.outline.0;
    let end = beats.iter().rposition(|beat| matches!(beat, Beat::Prompt { .. })).map_or(0, |last| last + 1);
    beats[..end].iter().filter(|beat| !matches!(beat, Beat::Intervention(_)))
}

impl<'a> Replay<'a> {
    fn of(path: &'a Path) -> Self {
        let stored = path.nodes.iter().enumerate().map(|(index, node)| {
            let following = path.nodes.get(index + 1).into_iter().flat_map(|next| &next.message.content);
            Shown {
                id: node.id,
                message: &node.message,
                results: following.filter_map(Block::as_result).collect(),
                components: &node.components,
            }
        });
        let open = path.open_step.iter().map(|step| Shown {
            id: 0,
            message: &step.message,
            results: step.results.iter().collect(),
            components: &step.components,
        });
        let by_tracking_id = stored.chain(open).map(|shown| (shown.message.tracking_id.as_str(), shown)).collect();
        Self { by_tracking_id, step: None, running: HashSet::new(), events: Vec::new() }
    }

    fn emit(&mut self, event: impl Into<AgentEvent>) {
        self.events.push(Event::Agent(event.into()));
    }

    fn start_turn(&mut self, turn_id: EventId, continues: Option<EventId>) {
        self.events.push(Event::Session(TurnStart { session_id: String::new(), turn_id, continues, agent: None }));
    }

    fn end_turn(&mut self, turn_id: EventId, ending: &Ending, usage: Usage, output: Option<Value>) {
        self.events.push(match ending.clone() {
            Ending::Stopped(stop_reason) => {
                Event::Done(Done { turn_id, stop_reason, usage, output, ..Done::default() })
            }
            Ending::Failed(failure) => {
                Event::Error(TurnError { message: failure.message, code: failure.code, turn_id })
            }
        });
    }

    /// A supplied history is stored in one turn, and each of its exchanges is drawn as a turn of its own.
    fn play_turn<'b>(&mut self, turn: &TurnRecord, beats: impl Iterator<Item = &'b Beat>) {
        let has_supplied = turn.outline.0.iter().any(|beat| matches!(beat, Beat::Supplied { .. }));
        let last_prompt = turn.outline.0.iter().rfind(|beat| matches!(beat, Beat::Prompt { .. }));
        for beat in beats {
            if let (true, Beat::Prompt { message }) = (has_supplied, beat)
                && let Some(shown) = self.by_tracking_id.get(message.as_str())
            {
                let is_last = matches!(last_prompt, Some(Beat::Prompt { message: last }) if last == message);
                self.start_turn(if is_last { turn.id } else { shown.id }, None);
            }
            self.play(beat);
        }
    }

    /// A beat whose message is not on the path shows nothing.
    fn play(&mut self, beat: &Beat) {
        let find = |id: &String| self.by_tracking_id.get(id.as_str()).cloned();
        match beat {
            Beat::Prompt { message } => find(message)
                .into_iter()
                .for_each(|shown| self.emit(AgentEvent::MessageAdded { message: shown.message.clone() })),
            Beat::Supplied { message } => self.play_inferred(message),
            Beat::ModelCall => self.emit(AgentEvent::BeforeModelCall),
            Beat::Reply { message } => find(message).into_iter().for_each(|shown| self.play_reply(shown.message)),
            Beat::UnkeptReply { message } => self.play_reply(message),
            Beat::StepStart { message } => {
                self.step = find(message);
                let message = self.step.as_ref().map(|step| step.message.clone());
                message.into_iter().for_each(|message| self.emit(AgentEvent::BeforeTools { message }));
            }
            Beat::CallStart { call, input } => _ = self.start_call(call, input.as_deref().cloned()),
            Beat::Call(call) => _ = self.play_call(call),
            Beat::Component { call } => {
                let drawn = self.step.iter().flat_map(|step| step.components).find(|drawn| drawn.tool_use_id == *call);
                drawn.cloned().into_iter().for_each(|drawn| self.emit(AgentEvent::Component(drawn)));
            }
            Beat::Interrupt(interrupt) => self.emit(AgentEvent::Interrupt { interrupt: *interrupt.clone() }),
            Beat::Intervention(intervention) => self.emit(AgentEvent::Intervention(*intervention.clone())),
            Beat::StepEnd => {
                let results =
                    self.step.take().into_iter().flat_map(|step| step.results).cloned().map(Block::ToolResult);
                self.emit(AgentEvent::AfterTools { message: Arc::new(Message::new(Role::User, results.collect())) });
            }
            Beat::Unknown => {}
        }
    }

    fn play_reply(&mut self, message: &Arc<Message>) {
        for block in &message.content {
            match block {
                Block::Text(text) => self.emit(Delta::Text { text: text.clone() }),
                Block::Reasoning(reasoning) => self.emit(Delta::Reasoning { text: reasoning.text.clone() }),
                _ => continue,
            }
            self.emit(ModelEvent::BlockStop);
        }
        self.emit(AgentEvent::ModelMessage { message: message.clone(), stop_reason: StopReason::EndTurn });
    }

    /// Shows its start, unless that has been shown. Gives the call and its result, if the step has both.
    fn start_call(&mut self, tool_use_id: &str, input: Option<Value>) -> Option<(ToolUse, ResultBlock)> {
        let step = self.step.as_ref()?;
        let asked = step.message.calls().find(|call| call.tool_use_id == tool_use_id)?.clone();
        let tool_result = (*step.results.iter().find(|result| result.tool_use_id == tool_use_id)?).clone();
        let tool_use = ToolUse { input: input.unwrap_or(asked.input), ..asked };
        if self.running.insert(tool_use_id.into()) {
            self.emit(AgentEvent::BeforeToolCall { tool_use: tool_use.clone() });
        }
        Some((tool_use, ResultBlock { tool_result }))
    }

    fn play_call(&mut self, record: &CallRecord) -> Option<()> {
        let CallRecord { tool_use_id, outcome, duration_ms, input, declined, client_id } = record.clone();
        let (tool_use, result) = self.start_call(&tool_use_id, input)?;
        self.running.remove(&tool_use_id);
        self.emit(AgentEvent::AfterToolCall { tool_use, result, outcome, duration_ms, declined, client_id });
        Some(())
    }

    fn play_inferred(&mut self, tracking_id: &str) {
        let Some(Shown { message, results, .. }) = self.by_tracking_id.get(tracking_id).cloned() else { return };
        if message.role == Role::User {
            return self.play(&if message.is_prompt() {
                Beat::Prompt { message: tracking_id.into() }
            } else {
                Beat::StepEnd
            });
        }
        if !message.is_direct_call() {
            self.play(&Beat::ModelCall);
            self.play_reply(message);
        }
        if message.calls().next().is_some() {
            self.play(&Beat::StepStart { message: tracking_id.into() });
        }
        for ToolResult { tool_use_id, .. } in results {
            let (input, declined, client_id) = Default::default();
            let (tool_use_id, outcome) = (tool_use_id.clone(), CallOutcome::Ran);
            let call = CallRecord { tool_use_id, outcome, duration_ms: 0, input, declined, client_id };
            self.play_call(&call);
            self.play(&Beat::Component { call: call.tool_use_id });
        }
    }
}
