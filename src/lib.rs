//! An agent server whose event streams can always be rejoined.
//!
//! The `rejoin` binary is [`Rejoin::run`] and nothing more. Use the library to add a [`Tool`] or an
//! [`Intervention`] written in Rust:
//!
//! ```
//! use rejoin::{Error, Rejoin, Scope, Tool, async_trait};
//! use serde_json::{Value, json};
//!
//! struct Greet;
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Input {
//!     /// Whom to greet
//!     name: String,
//! }
//!
//! #[async_trait]
//! impl Tool for Greet {
//!     type Input = Input;
//!
//!     fn name(&self) -> &str {
//!         "greet"
//!     }
//!
//!     fn description(&self) -> &str {
//!         "Greet someone by name."
//!     }
//!
//!     async fn call(&self, input: Input, _: &Scope) -> Result<Value, Error> {
//!         Ok(json!(format!("Hello, {}!", input.name)))
//!     }
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Error> {
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! let url = format!("http://{}/mcp/tools/call", listener.local_addr()?);
//! let flags = ["--mcp-server-url=", "--model-provider=openai", "--openai-base-url=http://127.0.0.1:11434/v1"];
//! tokio::spawn(Rejoin::new().tool(Greet).serve(flags, listener, std::future::pending()));
//!
//! let call = json!({"tool_call": {"name": "greet", "arguments": {"name": "world"}}});
//! let result: Value = reqwest::Client::new().post(url).json(&call).send().await?.json().await?;
//! assert_eq!(result["content"][0]["text"], "Hello, world!");
//! # Ok(())
//! # }
//! ```
//!
//! # How it is built
//!
//! A session is an append-only log of events. A turn is a task that writes to it. Every response is a cursor that
//! reads it. Imports point one way: `http` → `session` → `agent` → `intervention` → `tool` → `model` → `protocol`,
//! and `session` → `store`. `agent` and `store` share `conversation`, which has no I/O.

#![warn(missing_docs)]

mod agent;
mod app;
mod attachment;
mod check;
mod config;
mod conversation;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod http;
mod intervention;
mod model;
mod outbound;
mod protocol;
mod session;
mod store;
mod telemetry;
mod tool;

pub use app::Rejoin;
/// Put this on each `impl` of [`Tool`] and [`Intervention`].
pub use async_trait::async_trait;
pub use config::StartError;
pub use intervention::{Decision, Intervention, OutputFilter, ToolCall};
pub use protocol::{Approver, Context, Error, Scope};
pub use tool::Tool;
