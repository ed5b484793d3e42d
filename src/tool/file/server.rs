//! One MCP server's entry, as any editor writes it.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Reader, at,
    others::Others,
    sections::Listed,
    switches::{self, FileSwitches},
    syntax::typed,
    variables::{Within, with_home},
};
use crate::{
    config::{http_url, read_variables},
    outbound::header,
    protocol::as_text,
    tool::{
        filter::Filter,
        mcp::{Mount, Program, Transport},
    },
};

const SHELLS: &[&str] = &["sh", "bash", "zsh", "dash", "fish", "pwsh", "ssh"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with url or command")]
struct ServerEntry {
    #[serde(alias = "serverUrl", alias = "baseUrl")]
    url: Option<String>,
    /// Gemini CLI's, which prefers it to `url`.
    http_url: Option<String>,
    #[serde(alias = "http_headers")]
    headers: Option<Map<String, Value>>,
    command: Option<Command>,
    args: Option<Vec<Value>>,
    #[serde(alias = "environment")]
    env: Option<Map<String, Value>>,
    #[serde(alias = "env_file")]
    env_file: Option<String>,
    #[serde(alias = "workingDirectory", alias = "working_directory")]
    cwd: Option<String>,
    #[serde(default)]
    forward_context: bool,
    roles: Option<Vec<String>>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a program's name, or a list of it and its arguments")]
enum Command {
    Line(String),
    Words(Vec<Value>),
    /// Zed's older form.
    Nested {
        path: String,
        args: Option<Vec<Value>>,
        env: Option<Map<String, Value>>,
    },
}

impl Reader<'_> {
    /// A file for several editors has a server in each one's section. The first counts, less what any turns off.
    pub(super) fn mounts(&mut self, servers: Vec<Listed>, of_file: &FileSwitches) -> Result<Vec<Mount>, String> {
        let (mut mounts, mut off) = (Vec::<Mount>::new(), Vec::new());
        for server in servers {
            let (name, place) = (server.name.clone(), server.place.clone());
            match (self.mount(server, of_file)?, mounts.iter_mut().find(|first| first.name == name)) {
                (None, _) => off.push(name),
                (Some(mount), None) => mounts.push(mount),
                (Some(again), Some(first)) => {
                    tracing::warn!("The tools file's server {place:?} is there twice, and the first is used");
                    first.filter.0.extend(again.filter.0);
                    first.roles = first.roles.take().or(again.roles);
                }
            }
        }
        mounts.retain(|mount| !off.contains(&mount.name));
        Ok(mounts)
    }

    /// `None` for a server that is turned off, of whose entry nothing else has to make sense.
    fn mount(&mut self, listed: Listed, of_file: &FileSwitches) -> Result<Option<Mount>, String> {
        let Listed { name, place, entry } = listed;
        let within = |error| format!("{place}.{error}");
        self.place = place.clone();
        let mut flags = Others::from(entry.as_object().cloned().unwrap_or_default());
        if !of_file.allows_server(&name) || !switches::is_on(&mut flags, |text| self.expand(text)).map_err(within)? {
            return Ok(None);
        }
        let rest = flags.unread().map(|(name, value)| (name.clone(), value.clone())).collect();
        let mut entry: ServerEntry = typed(&place, if entry.is_object() { Value::Object(rest) } else { entry })?;
        let filter = Filter([switches::rules(&mut entry.others).map_err(within)?, of_file.rules_for(&name)].concat());
        // The transport is found by trying.
        entry.others.read_all(|name, _| matches!(name, "type" | "transport" | "transportType"));
        entry.others.pass_over(&format!("{place}."), &["roles", "forwardContext", "headers"])?;
        let (forwards_context, roles) = (entry.forward_context, self.roles(entry.roles.take()).map_err(within)?);
        let transport = self.transport(entry).map_err(within)?;
        self.variables.own.clear();
        Ok(Some(Mount { name, transport, forwards_context, roles, filter }))
    }

    fn transport(&mut self, mut entry: ServerEntry) -> Result<Transport, String> {
        if let Some(Command::Nested { env: Some(env), .. }) = &mut entry.command {
            entry.env.get_or_insert_default().append(env);
        }
        self.read_environment(entry.env_file, entry.env.unwrap_or_default())?;
        // Editors with a form for a server save its unused fields empty.
        let url = [entry.http_url, entry.url].into_iter().flatten().find(|url| !url.trim().is_empty());
        let command = entry.command.filter(|command| !matches!(command, Command::Line(line) if line.trim().is_empty()));
        match (url, command) {
            (Some(url), None) => {
                let url = at("url", http_url(&self.url("url", &url, Within::Server)?))?;
                let headers = self.named("headers", entry.headers.unwrap_or_default(), Within::Server)?;
                let headers = headers.iter().map(|(name, value)| at("headers", header(name, value)));
                Ok(Transport::Http { url, headers: headers.collect::<Result<_, _>>()? })
            }
            (None, Some(command)) => {
                let (command, args) = self.command_line(command, entry.args.unwrap_or_default())?;
                let cwd = entry.cwd.filter(|cwd| !cwd.is_empty()).map(|cwd| self.path("cwd", &cwd)).transpose()?;
                Ok(Transport::Stdio(Program { command, args, env: self.variables.own.clone(), cwd }))
            }
            _ => Err(r#"url: a server needs exactly one of "url" and "command""#.into()),
        }
    }

    /// `env` comes last, and so wins.
    fn read_environment(&mut self, file: Option<String>, env: Map<String, Value>) -> Result<(), String> {
        if let Some(file) = file.filter(|file| !file.is_empty()) {
            self.variables.own = at("envFile", read_variables(Path::new(&self.path("envFile", &file)?)))?;
            for (name, value) in &self.variables.own {
                self.variables.secrets.add_named(name, value);
                self.variables.secrets.add_from_url(value);
            }
        }
        let env = self.named("env", env, Within::Server)?;
        self.variables.own.extend(env);
        Ok(())
    }

    fn command_line(&mut self, command: Command, args: Vec<Value>) -> Result<(String, Vec<String>), String> {
        let first = match command {
            Command::Line(line) => vec![line.into()],
            Command::Words(words) => words,
            Command::Nested { path, args, .. } => [vec![path.into()], args.unwrap_or_default()].concat(),
        };
        let (mut words, mut within) = (Vec::new(), Within::Server);
        for word in first.iter().chain(&args) {
            if word.is_null() || word.is_object() || word.is_array() {
                return Err("args: expected a list of strings".into());
            }
            match words.is_empty() {
                true => words = split(self.path("command", &as_text(word))?),
                false => words.push(self.fill("args", &as_text(word), within)?),
            }
            if words.iter().any(|word| SHELLS.iter().any(|shell| Path::new(word).ends_with(shell))) {
                within = Within::Script;
            }
        }
        // Windows needs this wrapper around npx, so shared files have it.
        let is_wrapped = matches!(&words[..], [cmd, flag, _, ..] if cmd == "cmd" && flag.eq_ignore_ascii_case("/c"));
        let mut words = words.into_iter().skip(if is_wrapped { 2 } else { 0 });
        Ok((words.next().ok_or("command: it is empty")?, words.collect()))
    }

    fn path(&mut self, field: &str, path: &str) -> Result<String, String> {
        self.fill(field, path, Within::Server).map(with_home)
    }
}

/// Cursor takes a whole line as the command. A path may have spaces too, but then its first word is no program.
fn split(command: String) -> Vec<String> {
    let words: Vec<_> = command.split_whitespace().map(String::from).collect();
    let starts_with_program = words.first().is_some_and(|first| !first.contains('/') || Path::new(first).is_file());
    let is_line = starts_with_program && !command.contains(['"', '\'']) && !Path::new(&command).exists();
    if is_line { words } else { vec![command] }
}
