//! The shape of Rejoin's own sections of the tools file, which are strict.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::others::Others;

pub const SECTIONS: &[&str] = &["mcpServers", "httpTools", "openApis", "componentTools", "clientTools"];

#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    expecting = "an object with mcpServers, httpTools, openApis, componentTools or clientTools"
)]
pub struct File {
    #[serde(default)]
    pub http_tools: IndexMap<String, HttpEntry>,
    #[serde(default)]
    pub open_apis: IndexMap<String, ApiEntry>,
    #[serde(default)]
    pub component_tools: IndexMap<String, ComponentEntry>,
    #[serde(default)]
    pub client_tools: IndexMap<String, ClientEntry>,
    /// The MCP servers, and whatever else an editor keeps beside them.
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with description and url")]
pub struct HttpEntry {
    #[serde(default)]
    pub description: String,
    pub method: Option<String>,
    pub url: String,
    #[serde(default)]
    pub headers: Map<String, Value>,
    #[serde(default)]
    pub body: Map<String, Value>,
    pub input_schema: Option<Map<String, Value>>,
    pub roles: Option<Vec<String>>,
    pub component: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with spec")]
pub struct ApiEntry {
    pub spec: String,
    pub base_url: Option<String>,
    #[serde(default)]
    pub headers: Map<String, Value>,
    pub include_tools: Option<Value>,
    pub exclude_tools: Option<Value>,
    pub roles: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with description and component")]
pub struct ComponentEntry {
    #[serde(default)]
    pub description: String,
    pub component: String,
    pub submit_to: Option<String>,
    pub input_schema: Option<Map<String, Value>>,
    pub roles: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with description and inputSchema")]
pub struct ClientEntry {
    #[serde(default)]
    pub description: String,
    pub input_schema: Option<Map<String, Value>>,
    pub roles: Option<Vec<String>>,
}
