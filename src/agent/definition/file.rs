//! An agent's file: optional YAML between two lines of `---`, and then its prompt.

use std::{path::Path, sync::Arc};

use serde_json::{Map, Value};

use super::{
    Agent,
    models::{Models, Named, choice},
    prompt::{self, SystemPrompt},
};
use crate::{
    agent::OutputSchema,
    config::{ModelSettings, Secrets, count, temperature, within},
    protocol::{as_text, suggestion},
    tool::{Variables, Within},
};

const FIELDS: [&str; 11] = [
    "title",
    "description",
    "examples",
    "model",
    "tools",
    "roles",
    "reasoning",
    "temperature",
    "maxOutputTokens",
    "contextMaxTokens",
    "outputSchema",
];

/// An error starts with the file and the line.
pub fn read(name: &str, path: &Path, text: &str, server: &ModelSettings, models: &mut Models) -> Result<Agent, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let place = |line: usize| format!("{}:{line}", path.display());
    let (front_matter, prompt) = split(&text).map_err(|problem| format!("{}: {problem}", place(1)))?;
    let fields = parse(front_matter).map_err(|(line, problem)| format!("{}: {problem}", place(line)))?;

    let mut agent = Agent::of_settings(name, server.clone(), Vec::new());
    for (field, value) in &fields {
        let place = place(line_of(field, front_matter));
        let outcome = match field.as_str() {
            "model" => agent.set_models(value, path, models),
            "tools" => names(value).map(|patterns| agent.tools = Some((patterns, place.clone()))),
            field => agent.set(field, value),
        };
        outcome.map_err(|problem| format!("{place}: {field}: {problem}"))?;
    }
    if agent.models.is_empty() {
        agent.models.push(models.connect(server).map_err(|problem| format!("{}: {problem}", place(1)))?);
    }
    if !prompt.trim().is_empty() {
        agent.prompt = SystemPrompt::with_placeholders(prompt.trim());
    }
    for slip in prompt::slips(prompt) {
        tracing::warn!(
            "{}: {{{slip}}} stays as it is. A placeholder looks like {{context.attributes.NAME}}",
            path.display()
        );
    }
    Ok(agent)
}

/// The front matter keeps all that comes before it, so that its lines have the file's numbers.
fn split(text: &str) -> Result<(&str, &str), &'static str> {
    // A file is empty for a moment while it is saved, and must not then be an agent with every tool for everyone.
    if text.trim().is_empty() {
        return Err("the file is empty; write the agent's prompt in it");
    }
    let is_rule = |line: &str| line.trim_end() == "---";
    let Some(rest) = text.trim_start().split_once('\n').filter(|(first, _)| is_rule(first)).map(|(_, rest)| rest)
    else {
        // Taken for a prompt, these would leave the agent open to everyone, with every tool.
        let is_field = |line: &str| ["roles:", "tools:", "model:"].iter().any(|field| line.starts_with(field));
        if text.lines().any(is_field) {
            return Err("the file has fields, so its first line must be ---, and another --- must follow them");
        }
        return Ok(("", text));
    };
    let length: usize = rest.split_inclusive('\n').take_while(|line| !is_rule(line)).map(str::len).sum();
    let prompt = rest[length..].strip_prefix("---").ok_or("the front matter has no closing ---")?;
    Ok((&text[..text.len() - rest.len() + length], prompt))
}

fn parse(front_matter: &str) -> Result<Map<String, Value>, (usize, String)> {
    let mut options = serde_saphyr::Options::default();
    // Otherwise `no` and `off` would not be text. A snippet would quote the line, which may hold a key.
    (options.strict_booleans, options.with_snippet) = (true, false);
    let at_line = |error: serde_saphyr::Error| (error.location().map_or(1, |at| at.line() as usize), error.to_string());
    match serde_saphyr::from_str_with_options::<Option<Value>>(front_matter, options)
        .map_err(at_line)?
        .unwrap_or_default()
    {
        Value::Null => Ok(Map::new()),
        Value::Object(fields) => Ok(fields),
        _ => Err((2, "the front matter must be fields, such as `description: Answers questions.`".into())),
    }
}

fn line_of(field: &str, front_matter: &str) -> usize {
    let names_it =
        |line: &str| line.split_once(':').is_some_and(|(name, _)| name.trim_end().trim_matches(['"', '\'']) == field);
    front_matter.lines().position(names_it).map_or(1, |index| index + 1)
}

impl Agent {
    fn set(&mut self, field: &str, value: &Value) -> Result<(), String> {
        match field {
            "title" => self.title = Some(text(value)?),
            "description" => self.description = Some(text(value)?),
            "examples" => self.examples = one_or_many(value).iter().map(text).collect::<Result<_, _>>()?,
            "roles" => self.roles = Some(names(value)?),
            "reasoning" => self.settings.reasoning = Some(choice("the effort", &text(value)?)?),
            "temperature" => self.settings.temperature = Some(temperature(&text(value)?)?),
            "maxOutputTokens" => self.settings.max_output_tokens = Some(within(1..=i32::MAX)(&text(value)?)?),
            "contextMaxTokens" => self.settings.context_max_tokens = count(&text(value)?)?,
            "outputSchema" => self.output_schema = Some(Arc::new(OutputSchema::compile(value.clone())?)),
            _ => return Err(format!("there is no such field{}", suggestion(field, FIELDS))),
        }
        Ok(())
    }

    fn set_models(&mut self, listed: &Value, path: &Path, models: &mut Models) -> Result<(), String> {
        let mut secrets = Secrets::default();
        for entry in one_or_many(listed) {
            let mut variables = Variables::new(path, Vec::new(), &mut secrets);
            let named = Named::read(entry, |text| Ok(variables.expand(text, Within::Tool)?.0))?;
            named.api_key.iter().for_each(|key| secrets.add(key.trim()));
            named.base_url.iter().for_each(|url| secrets.add_from_url(url));
            self.models.push(models.connect(&named.settings(&self.settings)?)?);
        }
        self.secrets = Arc::new(secrets);
        if self.models.is_empty() { Err("the list is empty".into()) } else { Ok(()) }
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::Null => Err("it has no value".into()),
        Value::Array(_) | Value::Object(_) => {
            Err("expected text; put it in quotes if it has a colon or brackets".into())
        }
        scalar => Ok(as_text(scalar).trim().into()),
    }
}

/// A list, or one text with commas.
fn names(value: &Value) -> Result<Vec<String>, String> {
    match value {
        Value::Null => Err("it has no value; write [] for none, or leave the field out".into()),
        Value::Array(items) => items.iter().map(text).collect(),
        one => Ok(text(one)?.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()),
    }
}

/// The prompt is the end of the file, and a file's mistake is on one of its lines.
#[cfg(any(test, fuzzing))]
pub fn fuzz(text: &str) {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let Ok((front_matter, prompt)) = split(&text) else { return };
    assert!(text.starts_with(front_matter) && text.ends_with(prompt));
    SystemPrompt::with_placeholders(prompt).filled(&Default::default(), 0);
    if let Err((line, _)) = parse(front_matter) {
        assert!(line <= text.lines().count());
    }
}
