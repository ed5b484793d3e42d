//! The fields that turn a server or a tool off, in each editor's spelling. One that cannot be read stops the start.

use serde_json::Value;

use super::{others::Others, sections::in_project, syntax::stem};
use crate::tool::filter::{Filter, Rule};

/// Stems of a flag's name.
const ON: &[&str] = &["enabled", "enable", "isenabled", "active", "isactive"];
const OFF: &[&str] = &["disabled", "disable", "isdisabled", "inactive"];
/// Parts of a list's name. `disallowed` holds `allow`, so those that exclude are looked for first.
const EXCLUDING: &[&str] = &["exclu", "disab", "disallow", "deny", "denied", "block", "blacklist", "ignore", "hid"];
const INCLUDING: &[&str] = &["inclu", "enable", "allow", "whitelist", "only"];
/// These are about asking the user, and turn nothing off.
const APPROVING: &[&str] = &["alway", "auto", "approv", "confirm"];

/// Lists of servers: Gemini CLI's and Claude Code's. With `true`, any other server is off.
const SERVER_LISTS: &[(&str, bool)] = &[
    ("mcp.allowed", true),
    ("allowMCPServers", true),
    ("allowedMcpServers", true),
    ("mcp.excluded", false),
    ("excludeMCPServers", false),
    ("deniedMcpServers", false),
    ("disabledMcpServers", false),
    ("disabledMcpjsonServers", false),
    ("disabledServers", false),
];
/// Lists of tools, for the whole file. There, `allowedTools` is about asking the user.
const TOOL_LISTS: &[(&str, bool)] = &[
    ("includeTools", true),
    ("enabledTools", true),
    ("excludeTools", false),
    ("excludedTools", false),
    ("disabledTools", false),
    ("disallowedTools", false),
    ("tools.exclude", false),
    ("amp.tools.disable", false),
    ("options.disabled_tools", false),
];
/// What editors put before a tool's name. `{}` is its server's.
const QUALIFIERS: &[&str] = &["{}_", "{}__", "{}/", "@{}/", "mcp_{}_", "mcp__{}__", "mcp:{}:"];

type Switches = Vec<(String, bool)>;

/// What the top level of the file says of all servers.
#[derive(Default)]
pub struct FileSwitches {
    servers: Filter,
    /// Their patterns may leave out the server's name.
    tools: Vec<Switches>,
    /// Theirs may not, since a bare name is one of the editor's own tools.
    qualified_tools: Vec<Switches>,
}

impl FileSwitches {
    pub fn read(file: &mut Others) -> Result<Self, String> {
        let mut lists = |paths: &[(&str, bool)]| -> Result<Vec<_>, String> {
            let given = paths.iter().filter_map(|&(path, is_on)| Some(list(path, &file.read(path)?, is_on)));
            given.collect()
        };
        let mut servers = [lists(SERVER_LISTS)?, lists(&[(&in_project("disabledMcpServers"), false)])?].concat();
        let (tools, mut qualified_tools) = (lists(TOOL_LISTS)?, lists(&[("permissions.deny", false)])?);
        for (path, meaning) in [("enabled", true), ("disabled", false), ("mcp.enabled", true), ("mcp.disabled", false)]
        {
            match file.peek(path) {
                &Value::Bool(state) => servers.push(vec![("*".into(), state == meaning)]),
                names @ Value::Array(_) => servers.push(list(path, names, meaning)?),
                _ => continue,
            }
            file.read(path);
        }
        let servers = Filter(servers.into_iter().map(bare).collect());
        // Claude Code's `mcp__shop` and Kiro's `@shop` are all of a server's tools.
        let whole_server = |(pattern, is_on): (String, bool)| match pattern.strip_prefix("mcp__") {
            Some(server) if !server.contains("__") => (format!("{pattern}__*"), is_on),
            _ if pattern.starts_with('@') && !pattern.contains('/') => (format!("{pattern}/*"), is_on),
            _ => (pattern, is_on),
        };
        let is_kiros = |tools: &Value| tools.as_array().into_iter().flatten().any(|tool| starts(tool, '@'));
        for (name, value) in file.read_all(|name, value| name == "tools" && is_kiros(value)) {
            qualified_tools.push(list(&name, &value, true)?);
        }
        for path in ["tools", "permission", "agent.tool_permissions.tools"] {
            if !map(file.peek(path)).is_empty() {
                qualified_tools.extend(file.read(path).as_ref().map(map));
            }
        }
        qualified_tools.extend(zed_profile(file));
        let widen =
            |rules: Vec<Switches>| rules.into_iter().map(|rule| rule.into_iter().map(whole_server).collect()).collect();
        Ok(Self { servers, tools: widen(tools), qualified_tools: widen(qualified_tools) })
    }

    pub fn allows_server(&self, name: &str) -> bool {
        self.servers.allows(name)
    }

    /// For the tools that the file itself declares.
    pub fn allows_tool(&self, name: &str) -> bool {
        self.tools.iter().all(|switches| bare(switches.clone()).allows(name))
    }

    pub fn rules_for(&self, server: &str) -> Vec<Rule> {
        let qualified: Vec<_> = QUALIFIERS.iter().map(|qualifier| qualifier.replace("{}", server)).collect();
        let any = [qualified.clone(), vec![String::new()]].concat();
        let rule = |prefixes: &Vec<String>, switches: &Switches| Rule {
            prefixes: prefixes.clone(),
            switches: switches.clone(),
        };
        let tools = self.tools.iter().map(|switches| rule(&any, switches));
        tools.chain(self.qualified_tools.iter().map(|switches| rule(&qualified, switches))).collect()
    }
}

/// Zed turns tools off in a profile, of which one is in use.
fn zed_profile(file: &mut Others) -> Option<Switches> {
    let name = file.peek("agent.default_profile").as_str().unwrap_or("write").to_owned();
    let profile = file.read(&format!("agent.profiles.{name}"))?;
    let mut switches = vec![("*".into(), profile["enable_all_context_servers"] != false)];
    for (server, preset) in profile["context_servers"].as_object().into_iter().flatten() {
        switches.extend(map(&preset["tools"]).into_iter().map(|(tool, is_on)| (format!("mcp:{server}:{tool}"), is_on)));
    }
    Some(switches)
}

/// Whether an entry's flags leave its server on. `expand` fills a flag that is written as text.
pub fn is_on(entry: &mut Others, mut expand: impl FnMut(&str) -> Result<String, String>) -> Result<bool, String> {
    let mut is_on = true;
    for (name, value) in entry.read_all(|name, _| meaning_of_flag(name).is_some()) {
        let value = match value {
            Value::Null => continue,
            Value::String(text) => expand(&text).map_err(|error| format!("{name}: {error}"))?.into(),
            other => other,
        };
        is_on &= Some(flag(&value).ok_or_else(|| format!("{name}: expected true or false"))?) == meaning_of_flag(&name);
    }
    Ok(is_on)
}

/// The rules in a server's own entry.
pub fn rules(entry: &mut Others) -> Result<Vec<Rule>, String> {
    let is_group = |name: &str| ["tool", "toolfilter", "toolconfiguration"].contains(&stem(name).as_str());
    let is_list = |name: &str, value: &Value| {
        // `disableTools: true` is about them all, and `enableToolSearch: false` about none.
        let is_about_all = || meaning_of_flag(&stem(name).replace("tools", "").replace("tool", "")).is_some();
        stem(name).contains("tool") && meaning_of_list(name).is_some() && (!value.is_boolean() || is_about_all())
    };
    let mut rules = Vec::new();
    for (name, value) in entry.read_all(|name, value| is_group(name) || is_list(name, value)) {
        match (meaning_of_list(&name), &value) {
            (_, Value::Null) | (None, Value::Number(_)) => {}
            (meaning, &Value::Bool(state)) => rules.push(vec![("*".into(), state == meaning.unwrap_or(true))]),
            (Some(is_on), _) => rules.push(list(&name, &value, is_on)?),
            (None, Value::Object(_)) => rules.extend(group(&name, &value)?),
            // A description of the tools, in which some may be marked as off.
            (None, Value::Array(tools)) if tools.iter().any(Value::is_object) => {
                let switch = |tool: &Value| Some((tool["name"].as_str()?.into(), state(tool)?));
                rules.push(tools.iter().filter_map(switch).collect());
            }
            (None, _) => rules.push(list(&name, &value, true)?),
        }
    }
    Ok(rules.into_iter().map(bare).collect())
}

/// A list of the tools that are on, or of those that are off.
pub fn rule(place: &str, names: &Value, is_on: bool) -> Result<Rule, String> {
    list(place, names, is_on).map(bare)
}

/// `{"include": [...], "exclude": [...]}`, or `{"a_tool": false}`.
fn group(place: &str, group: &Value) -> Result<Vec<Switches>, String> {
    let (mut rules, mut singles) = (Vec::new(), Vec::new());
    for (name, value) in group.as_object().into_iter().flatten() {
        match (state(value), meaning_of_flag(name), meaning_of_list(name)) {
            (Some(state), Some(meaning), _) => rules.push(vec![("*".into(), state == meaning)]),
            (Some(is_on), None, _) => singles.push((name.clone(), is_on)),
            _ if value.is_null() || value.is_object() => {}
            (None, _, Some(is_on)) => rules.push(list(&format!("{place}.{name}"), value, is_on)?),
            // A tool's description.
            (None, _, None) if value.is_string() => {}
            (None, _, None) => return Err(format!("{place}.{name}: not understood; use includeTools or excludeTools")),
        }
    }
    rules.push(singles);
    Ok(rules)
}

/// A list of names, or text with commas. With `is_on`, whatever it does not name is off.
fn list(place: &str, names: &Value, is_on: bool) -> Result<Switches, String> {
    let name = |item: &Value| Some(item.as_str().or(item["serverName"].as_str())?.to_owned());
    let names: Option<Vec<_>> = match names {
        Value::String(names) => Some(names.split(',').map(String::from).collect()),
        Value::Array(names) => names.iter().map(name).collect(),
        _ => None,
    };
    let names = names.ok_or_else(|| format!("{place}: expected a list of names"))?;
    if let Some(name) = names.iter().find(|name| name.starts_with("${")) {
        return Err(format!("{place}: {name} is not filled here; write the names"));
    }
    // Gemini CLI lets arguments follow a name that is included.
    let bare = |name: &str| if is_on { name.split('(').next().unwrap_or(name) } else { name }.trim().to_owned();
    let others = is_on.then(|| ("*".into(), false));
    Ok(others.into_iter().chain(names.iter().map(|name| (bare(name), is_on))).collect())
}

/// An object that gives patterns their states.
fn map(states: &Value) -> Switches {
    let states = states.as_object().into_iter().flatten();
    states.filter_map(|(pattern, value)| Some((pattern.clone(), state(value)?))).collect()
}

/// `false`, `"deny"`, `{"enabled": false}` and their opposites.
fn state(value: &Value) -> Option<bool> {
    let Value::Object(fields) = value else { return flag(value) };
    fields.iter().find_map(|(name, value)| {
        let meaning = meaning_of_flag(name).or(matches!(name.as_str(), "default" | "*").then_some(true))?;
        Some(flag(value)? == meaning)
    })
}

fn flag(value: &Value) -> Option<bool> {
    match crate::protocol::as_text(value).trim().to_lowercase().as_str() {
        "true" | "1" | "yes" | "on" | "allow" | "ask" | "confirm" => Some(true),
        "false" | "0" | "no" | "off" | "deny" => Some(false),
        _ => None,
    }
}

/// Whether `true` under this name means on.
fn meaning_of_flag(name: &str) -> Option<bool> {
    let stem = stem(name);
    (ON.contains(&stem.as_str()) || OFF.contains(&stem.as_str())).then(|| ON.contains(&stem.as_str()))
}

/// Whether a list of this name holds what is on.
fn meaning_of_list(name: &str) -> Option<bool> {
    let has = |parts: &[&str]| parts.iter().any(|part| stem(name).contains(part));
    (!has(APPROVING) && (has(EXCLUDING) || has(INCLUDING))).then(|| !has(EXCLUDING))
}

fn starts(value: &Value, first: char) -> bool {
    value.as_str().is_some_and(|text| text.starts_with(first))
}

fn bare(switches: Switches) -> Rule {
    Rule { prefixes: vec![String::new()], switches }
}
