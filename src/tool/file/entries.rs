//! The shape of the tools file. Our own sections are strict; `mcpServers` also takes other programs' fields.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with mcpServers, httpTools, componentTools or clientTools")]
pub struct File {
    #[serde(default, alias = "servers")]
    pub mcp_servers: Entries<ServerEntry>,
    #[serde(default)]
    pub http_tools: Entries<HttpEntry>,
    #[serde(default)]
    pub component_tools: Entries<ComponentEntry>,
    #[serde(default)]
    pub client_tools: Entries<ClientEntry>,
    #[serde(flatten)]
    others: Entries<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with url or command")]
pub struct ServerEntry {
    /// The transport is found by trying.
    #[serde(rename = "type")]
    _type: Option<IgnoredAny>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    #[serde(default)]
    pub headers: Entries<Value>,
    pub command: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: Entries<Value>,
    pub cwd: Option<String>,
    #[serde(default)]
    pub disabled: bool,
    #[serde(default)]
    pub forward_context: bool,
    pub roles: Option<Vec<String>>,
    #[serde(flatten)]
    others: Entries<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with description and url")]
pub struct HttpEntry {
    #[serde(default)]
    pub description: String,
    pub method: Option<String>,
    pub url: String,
    #[serde(default)]
    pub headers: Entries<Value>,
    #[serde(default)]
    pub body: Map<String, Value>,
    pub input_schema: Option<Map<String, Value>>,
    pub roles: Option<Vec<String>>,
    pub component: Option<String>,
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

impl File {
    pub fn parse(text: &str) -> Result<Self, String> {
        // Syntax first: its errors read better without a path.
        serde_json::from_str::<IgnoredAny>(text).map_err(|error| format!("not valid JSON: {error}"))?;
        let file: Self = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
            .map_err(|error| error.to_string())?;
        file.others.pass_over("", &["mcpServers", "httpTools", "componentTools", "clientTools"])?;
        for (name, server) in &file.mcp_servers.0 {
            server.others.pass_over(&format!("mcpServers.{name}."), &["roles", "forwardContext", "headers"])?;
        }
        Ok(file)
    }
}

/// An object's fields in order. A name that comes twice is an error, where a map would drop the first.
pub struct Entries<T>(pub Vec<(String, T)>);

impl Entries<IgnoredAny> {
    /// Other programs' fields are ignored with a warning. A slip in one of `ours` could open a tool to everyone.
    fn pass_over(&self, place: &str, ours: &[&str]) -> Result<(), String> {
        let stem = |name: &str| name.to_lowercase().replace(['_', '-'], "").trim_end_matches('s').to_owned();
        for (name, _) in self.0.iter().filter(|(name, _)| name != "$schema") {
            match ours.iter().find(|ours| stem(ours) == stem(name)) {
                Some(meant) => return Err(format!("{place}{name}: unknown field; write {meant:?}")),
                None => tracing::warn!("The tools file's field {:?} is ignored", format!("{place}{name}")),
            }
        }
        Ok(())
    }
}

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EntriesVisitor(PhantomData))
    }
}

struct EntriesVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for EntriesVisitor<T> {
    type Value = Entries<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = indexmap::IndexMap::new();
        while let Some(name) = map.next_key::<String>()? {
            if entries.contains_key(&name) {
                return Err(A::Error::custom(format!("{name:?} is there twice")));
            }
            entries.insert(name, map.next_value()?);
        }
        Ok(Entries(entries.into_iter().collect()))
    }
}
