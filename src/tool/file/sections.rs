//! Where each editor keeps its MCP servers.

use serde_json::Value;

use super::{others::Others, syntax::is_comment};

/// `mcp` itself is opencode's section. VS Code and Gemini CLI keep other things in it.
const SECTIONS: &[&str] = &[
    "mcpServers",
    "servers",
    "mcp_servers",
    "context_servers",
    "mcp.servers",
    "amp.mcpServers",
    "customizations.vscode.mcp.servers",
];
const ADDRESSES: &[&str] = &["command", "url", "serverUrl", "httpUrl", "baseUrl"];

pub struct Listed {
    pub name: String,
    /// Where it is in the file, for messages.
    pub place: String,
    pub entry: Value,
}

pub fn servers(file: &mut Others) -> Result<Vec<Listed>, String> {
    let (mut servers, mut has_section) = (Vec::new(), false);
    let of_project = in_project("mcpServers");
    for section in [of_project.as_str()].iter().chain(SECTIONS) {
        if let Some(entries) = file.read(section) {
            servers.extend(listed(section, entries)?);
            has_section = true;
        }
    }
    for (section, entries) in file.read_all(|name, value| name == "mcp" && value.is_object() && !is_server(value)) {
        let is_entry = |listed: &Listed| is_server(&listed.entry) || listed.entry.get("type").is_some();
        let entries = entries.as_object().into_iter().flatten().map(|(name, entry)| Listed {
            name: name.clone(),
            place: format!("{section}.{name}"),
            entry: entry.clone(),
        });
        servers.extend(entries.filter(is_entry));
        has_section = true;
    }
    // Beside a section, an object with a URL is more likely one of the editor's other settings.
    if !has_section {
        let entries = file.read_all(|_, value| is_server(value));
        servers.extend(entries.into_iter().map(|(name, entry)| Listed { place: name.clone(), name, entry }));
    }
    Ok(servers)
}

/// Claude Code's own file has an entry for each folder that it has worked in.
pub fn in_project(field: &str) -> String {
    format!("projects.{}.{field}", std::env::current_dir().unwrap_or_default().display())
}

/// A section is an object, or a list of entries that each have a `name`.
fn listed(section: &str, entries: Value) -> Result<Vec<Listed>, String> {
    let named = |mut entry: Value| {
        let name = entry.as_object_mut()?.shift_remove("name")?;
        Some((name.as_str()?.to_owned(), entry))
    };
    let entries: Option<Vec<_>> = match entries {
        Value::Object(entries) => Some(entries.into_iter().collect()),
        Value::Array(entries) => entries.into_iter().map(named).collect(),
        _ => None,
    };
    let entries = entries.ok_or_else(|| format!("{section}: expected an object with a field for each server"))?;
    let mut servers = Vec::new();
    for (name, entry) in entries.into_iter().filter(|(name, entry)| !is_comment(name, entry)) {
        let place = format!("{section}.{name}");
        if section == "context_servers" && !is_server(&entry) {
            tracing::warn!("The tools file's server {place:?} is left out: only Zed can run its extensions");
        } else {
            servers.push(Listed { name, place, entry });
        }
    }
    Ok(servers)
}

/// Claude Code's status line is a command too, and has that as its type.
fn is_server(value: &Value) -> bool {
    let is_address = |field: &Value| field.is_string() || field.is_array() || field.get("path").is_some();
    ADDRESSES.iter().any(|name| is_address(&value[name])) && value["type"] != "command"
}
