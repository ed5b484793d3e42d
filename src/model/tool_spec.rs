//! A tool as models see it, and their calls as the tool is to see them.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, OnceLock},
};

use futures_util::StreamExt;
use serde_json::{Value, value::RawValue};

use super::{
    Chunk, Chunks,
    schema::{self, Renames},
};
use crate::protocol::{as_text, clip, read_input};

/// The shortest that any service allows.
const PLAIN_DESCRIPTION_MAX_BYTES: usize = 1024;

pub struct ToolSpec {
    pub name: String,
    pub(super) description: String,
    pub(super) schema: Box<RawValue>,
    pub(super) renames: Arc<Renames>,
    /// Its schema is not the work of whoever set this server up.
    pub(super) is_foreign: bool,
    /// The same for any two tools that look the same to a model.
    pub(super) digest: u64,
    plain: OnceLock<Arc<ToolSpec>>,
}

impl ToolSpec {
    pub fn new(name: String, description: &str, schema: &Value, is_foreign: bool) -> Self {
        let description = if description.trim().is_empty() { format!("The {name} tool.") } else { description.into() };
        let (mut schema, mut renames) = (schema::repair(&schema::simplify(schema)), Renames::default());
        renames.apply_to(&mut schema);
        Self::of_legal(name, description, &schema, Arc::new(renames), is_foreign)
    }

    fn of_legal(name: String, description: String, schema: &Value, renames: Arc<Renames>, is_foreign: bool) -> Self {
        let (schema, mut hasher) =
            (serde_json::value::to_raw_value(schema).expect("a Value is JSON"), DefaultHasher::new());
        (&name, &description, schema.get()).hash(&mut hasher);
        Self { name, description, schema, renames, is_foreign, digest: hasher.finish(), plain: OnceLock::new() }
    }

    /// The same tool, for a service that takes little of JSON Schema.
    pub(super) fn plain(&self) -> &Arc<Self> {
        self.plain.get_or_init(|| {
            let schema = schema::plain(&serde_json::from_str(self.schema.get()).unwrap_or_default());
            let description = clip(&self.description, PLAIN_DESCRIPTION_MAX_BYTES).into();
            Arc::new(Self::of_legal(self.name.clone(), description, &schema, self.renames.clone(), self.is_foreign))
        })
    }
}

/// Holds back the input of a call to a tool with renamed fields, and passes it on whole, under the tool's own names.
pub fn restore_names(mut chunks: Chunks, tools: &[Arc<ToolSpec>]) -> Chunks {
    let renamed: Vec<_> = tools.iter().filter(|tool| !tool.renames.is_empty()).cloned().collect();
    if renamed.is_empty() {
        return chunks;
    }
    Box::pin(async_stream::try_stream! {
        let mut held = BTreeMap::new();
        while let Some(chunk) = chunks.next().await.transpose()? {
            if let Chunk::CallStart { slot, name, .. } = &chunk {
                let tool = renamed.iter().find(|tool| tool.name == *name);
                held.extend(tool.map(|tool| (*slot, (tool.renames.clone(), String::new()))));
            }
            match &chunk {
                Chunk::CallInput { slot, json } if let Some((_, so_far)) = held.get_mut(slot) => {
                    so_far.push_str(json);
                    yield Chunk::Held(json.len());
                }
                _ => yield chunk,
            }
        }
        for (slot, (renames, json)) in held {
            let json = read_input(&json).map_or(json, |input| as_text(&renames.for_tool(input)).into_owned());
            yield Chunk::CallInput { slot, json };
        }
    })
}
