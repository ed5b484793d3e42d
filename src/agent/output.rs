//! Passes a reply through the policies' output filters. Tool calls are held until they are whole.

use indexmap::IndexMap;
use serde_json::Value;

use crate::{
    intervention::{Filters, Policies},
    model::Chunk,
    protocol::{Intervened, Scope, read_input},
};

/// A policy has stopped the reply.
pub struct Denied;

type Result<T> = std::result::Result<T, Denied>;

pub struct OutputScreen<'a> {
    policies: &'a Policies,
    scope: &'a Scope,
    /// One for the whole reply: clients join its text, whatever came between.
    text: Filters,
    reasoning: Option<Filters>,
    calls: IndexMap<usize, HeldCall>,
    released: Vec<Chunk>,
    pub interventions: Vec<Intervened>,
}

#[derive(Default)]
struct HeldCall {
    id: String,
    name: String,
    json: String,
    extra: Option<Box<Value>>,
}

impl<'a> OutputScreen<'a> {
    pub fn new(policies: &'a Policies, scope: &'a Scope) -> Self {
        let (reasoning, calls, released, interventions) = Default::default();
        Self { policies, scope, text: policies.output_filters(scope), reasoning, calls, released, interventions }
    }

    pub fn push(&mut self, chunks: Vec<Chunk>, is_last: bool) -> Result<()> {
        if self.text.is_empty() {
            self.released = chunks;
            return Ok(());
        }
        chunks.into_iter().try_for_each(|chunk| self.screen(chunk))?;
        if is_last { self.release_rest() } else { Ok(()) }
    }

    /// What has passed since the last time, also before a denial.
    pub fn take_released(&mut self) -> Vec<Chunk> {
        std::mem::take(&mut self.released)
    }

    fn screen(&mut self, chunk: Chunk) -> Result<()> {
        match chunk {
            Chunk::Text(mut text) if !text.is_empty() => {
                self.end_reasoning()?;
                self.text.apply(&mut text, false, &mut self.interventions).ok_or(Denied)?;
                self.released.push(Chunk::Text(text));
            }
            Chunk::Reasoning(mut text) => {
                let filters = self.reasoning.get_or_insert_with(|| self.policies.output_filters(self.scope));
                filters.apply(&mut text, false, &mut self.interventions).ok_or(Denied)?;
                self.released.push(Chunk::Reasoning(text));
            }
            chunk @ (Chunk::ReasoningStart(_) | Chunk::Signature(_) | Chunk::RedactedReasoning(_)) => {
                self.end_reasoning()?;
                self.released.push(chunk);
            }
            Chunk::CallStart { slot, id, name } => {
                self.calls.insert(slot, HeldCall { id, name, ..HeldCall::default() });
            }
            Chunk::CallInput { slot, json } => _ = self.calls.entry(slot).and_modify(|call| call.json += &json),
            Chunk::CallExtra { slot, extra } => _ = self.calls.entry(slot).and_modify(|call| call.extra = Some(extra)),
            other => self.released.push(other),
        }
        Ok(())
    }

    fn release_rest(&mut self) -> Result<()> {
        self.end_reasoning()?;
        let mut rest = String::new();
        self.text.apply(&mut rest, true, &mut self.interventions).ok_or(Denied)?;
        self.released.push(Chunk::Text(rest));
        let mut calls = Vec::new();
        for (slot, HeldCall { id, name, json, extra }) in std::mem::take(&mut self.calls) {
            // Read as the tool will get it, since JSON's escapes would hide a term.
            let json = match read_input(&json) {
                Ok(input) => crate::protocol::as_text(&self.screen_value(input)?).into_owned(),
                Err(_) => self.screen_text(json)?,
            };
            let name = self.screen_text(name)?;
            calls.extend([Chunk::CallStart { slot, id, name }, Chunk::CallInput { slot, json }]);
            calls.extend(extra.map(|extra| Chunk::CallExtra { slot, extra }));
        }
        self.released.append(&mut calls);
        Ok(())
    }

    fn end_reasoning(&mut self) -> Result<()> {
        if let Some(mut filters) = self.reasoning.take() {
            let mut rest = String::new();
            filters.apply(&mut rest, true, &mut self.interventions).ok_or(Denied)?;
            self.released.push(Chunk::Reasoning(rest));
        }
        Ok(())
    }

    fn screen_text(&mut self, mut text: String) -> Result<String> {
        self.policies.output_filters(self.scope).apply(&mut text, true, &mut self.interventions).ok_or(Denied)?;
        Ok(text)
    }

    fn screen_value(&mut self, value: Value) -> Result<Value> {
        match value {
            Value::String(text) => self.screen_text(text).map(Value::String),
            Value::Number(number) => {
                self.screen_text(number.to_string()).map(|text| text.parse().unwrap_or(Value::String(text)))
            }
            Value::Array(items) => items.into_iter().map(|item| self.screen_value(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(name, field)| Ok((self.screen_text(name)?, self.screen_value(field)?)))
                .collect(),
            other => Ok(other),
        }
    }
}
