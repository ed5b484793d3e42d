//! Tools: built in, written in Rust, declared in a file, or mounted from OpenAPI documents and MCP servers.

pub mod builtin;
mod call_log;
mod catalog;
mod effort;
mod file;
pub mod filter;
mod http;
mod mcp;
mod mistakes;
mod openapi;
mod registry;
mod service;
pub mod template;
mod token;

use std::sync::Arc;

use async_trait::async_trait;
pub use call_log::{CallLog, LoggedCall};
pub use catalog::{Catalog, Mounted};
pub use effort::is_quick_to_check;
pub use file::variables::{Variables, Within};
pub use filter::matches;
pub use mistakes::describe_mistakes;
#[cfg(any(test, fuzzing))]
pub use openapi::fuzz as fuzz_openapi;
use parking_lot::Mutex;
pub use registry::Registry;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use token::CallerToken;

use crate::{
    attachment::MAX_FILES,
    outbound,
    protocol::{Error, Scope, ToolProgress, as_text, restored},
    telemetry::Span,
};

/// Something that the model can call.
///
/// Input is checked against the schema of [`Tool::Input`] first. An error, a panic or a time-out becomes an
/// error result for the model, and the turn goes on.
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// A struct whose fields are the arguments. Their doc comments describe them to the model.
    type Input: DeserializeOwned + JsonSchema + Send;

    /// What the model calls it.
    fn name(&self) -> &str;

    /// Tells the model when to use it.
    fn description(&self) -> &str;

    /// Whether a call that a crash cut short may simply run again.
    fn is_read_only(&self) -> bool {
        false
    }

    /// Runs one call. The model and the session's user both see the result.
    async fn call(&self, input: Self::Input, scope: &Scope) -> Result<Value, Error>;
}

/// A tool of any kind, under the name that its author gave it.
pub struct Definition {
    pub name: String,
    /// The MCP server or OpenAPI document that has it.
    pub server: Option<String>,
    pub description: String,
    pub schema: Value,
    pub is_read_only: bool,
    /// A caller needs one of these. With `None`, it is for everyone.
    pub roles: Option<Vec<String>>,
    pub drawing: Option<Drawing>,
    /// `None` for a tool that the client runs.
    pub handler: Option<Arc<dyn Handler>>,
}

/// What the page draws after a call.
#[derive(Clone)]
pub enum Drawing {
    Result { component: String },
    Input { component: String, submit_to: Option<String> },
}

#[async_trait]
pub trait Handler: Send + Sync {
    async fn run(&self, input: Value, call: &Call) -> Result<Value, Failure>;

    /// Whether it calls as the user, and so cannot run in a turn that lacks the user's token.
    fn needs_caller_token(&self) -> bool {
        false
    }
}

pub struct Call {
    pub scope: Arc<Scope>,
    pub caller_token: Option<CallerToken>,
    pub span: Span,
    pub progress: ProgressSink,
    /// As in [`ToolUse`](crate::protocol::ToolUse).
    pub long_numbers: Option<Box<Value>>,
    /// What goes to the model beside the result. `None` if no image may.
    pub files: Option<Mutex<Vec<ToolFile>>>,
}

pub enum ToolFile {
    /// In Base64.
    Image(String),
    /// The id of a file that the session has.
    Kept(String),
}

impl Call {
    /// Gives the file's number, or `None` if it cannot go with the result.
    pub fn add_file(&self, file: ToolFile) -> Option<usize> {
        let mut files = self.files.as_ref().map(Mutex::lock).filter(|files| files.len() < MAX_FILES)?;
        files.push(file);
        Some(files.len())
    }

    pub fn take_files(&self) -> Vec<ToolFile> {
        self.files.as_ref().map(|files| std::mem::take(&mut *files.lock())).unwrap_or_default()
    }

    /// The input as an exact value, with every digit that the caller wrote.
    fn exact(&self, input: Value) -> Result<Value, Failure> {
        let Some(long_numbers) = &self.long_numbers else { return Ok(input) };
        let why = "The call did not run: its input was changed so that a long number would lose digits.";
        restored(input, long_numbers).ok_or_else(|| Failure::Failed(why.into()))
    }

    /// What fills `{context.…}` and `{input.…}`.
    fn placeholder_values(&self, input: Value) -> Result<Value, Failure> {
        let mut context = json!(self.scope.context);
        context["roles"] = json!(self.scope.context.roles);
        Ok(json!({"context": context, "input": self.exact(input)?}))
    }
}

pub type ProgressSink = Arc<dyn Fn(ToolProgress) + Send + Sync>;

#[derive(Debug)]
pub enum Failure {
    /// The tool said no, or was never reached.
    Failed(String),
    /// The call left, and no answer came back.
    CutShort(String),
}

impl Definition {
    pub fn of_client(name: String, description: String, schema: Value) -> Self {
        Self { name, server: None, description, schema, is_read_only: false, roles: None, drawing: None, handler: None }
    }

    pub fn of<T: Tool>(tool: T) -> Self {
        let (name, description) = (tool.name().to_owned(), tool.description().to_owned());
        Self::with_input::<T::Input>(&name, &description, tool.is_read_only(), Typed(tool))
    }

    pub fn with_input<Input: JsonSchema>(
        name: &str,
        description: &str,
        is_read_only: bool,
        handler: impl Handler + 'static,
    ) -> Self {
        let generator = schemars::generate::SchemaSettings::default().with(|settings| settings.meta_schema = None);
        let mut schema = generator.into_generator().into_root_schema_for::<Input>();
        schema.remove("title");
        Self {
            name: name.into(),
            server: None,
            description: description.into(),
            schema: schema.to_value(),
            is_read_only,
            roles: None,
            drawing: None,
            handler: Some(Arc::new(handler)),
        }
    }
}

struct Typed<T>(T);

#[async_trait]
impl<T: Tool> Handler for Typed<T> {
    async fn run(&self, input: Value, call: &Call) -> Result<Value, Failure> {
        let input = if call.long_numbers.is_some() {
            // From text, a `u128` gets all of its digits.
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&as_text(&call.exact(input)?)))
        } else {
            serde_path_to_error::deserialize(input)
        };
        let input = input.map_err(|error| Failure::Failed(format!("The input is not valid: {error}")))?;
        self.0.call(input, &call.scope).await.map_err(|error| Failure::Failed(outbound::causes(&*error)))
    }
}
