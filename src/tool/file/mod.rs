//! `TOOLS_FILE`: MCP servers, and HTTP, component and client tools. Each error names its place in the file.

mod entries;

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use entries::{ClientEntry, ComponentEntry, File, HttpEntry, ServerEntry};
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::{
    Call, Definition, Drawing, Failure, Handler,
    http::HttpTool,
    mcp::{Mount, Program, Transport},
    template::Template,
};
use crate::config::{Secrets, ToolSettings, http_url, read_text, variable};
use crate::{model::legal_name, outbound::header};

#[derive(Default)]
pub struct Declared {
    pub tools: Vec<Definition>,
    pub mounts: Vec<Mount>,
}

pub fn load(path: &Path, settings: &ToolSettings, secrets: &mut Secrets) -> Result<Declared, String> {
    let text = read_text(path).map_err(|error| format!("TOOLS_FILE: {error}"))?;
    let mut reader = Reader { secrets, max_bytes: settings.tool_result_max_bytes };
    File::parse(&text).and_then(|file| reader.read(file)).map_err(|error| format!("{}: {error}", path.display()))
}

/// Prefixes an error with the place that it is about.
fn at<T>(place: &str, result: Result<T, String>) -> Result<T, String> {
    result.map_err(|error| format!("{place}: {error}"))
}

struct Reader<'a> {
    secrets: &'a mut Secrets,
    max_bytes: usize,
}

impl Reader<'_> {
    fn read(&mut self, file: File) -> Result<Declared, String> {
        let mut declared = Declared::default();
        let within = |section: &str, name: &str, error| format!("{section}.{name}.{error}");
        for (name, entry) in file.mcp_servers.0.into_iter().filter(|(_, entry)| !entry.disabled) {
            declared.mounts.push(self.mount(&name, entry).map_err(|error| within("mcpServers", &name, error))?);
        }
        for (name, entry) in file.http_tools.0 {
            declared.tools.push(self.http_tool(&name, entry).map_err(|error| within("httpTools", &name, error))?);
        }
        for (name, entry) in file.component_tools.0 {
            declared
                .tools
                .push(self.component_tool(&name, entry).map_err(|error| within("componentTools", &name, error))?);
        }
        for (name, entry) in file.client_tools.0 {
            if legal_name(&name) != name {
                // Under another name, the client would not know its own tool.
                return Err(format!("clientTools.{name}: models do not take this name; write {:?}", legal_name(&name)));
            }
            declared.tools.push(self.client_tool(&name, entry).map_err(|error| within("clientTools", &name, error))?);
        }
        Ok(declared)
    }

    fn mount(&mut self, name: &str, entry: ServerEntry) -> Result<Mount, String> {
        let transport = match (entry.url, entry.command) {
            (Some(url), None) => {
                let url = at("url", self.url(&url).and_then(|url| http_url(&url)))?;
                let headers = self.named("headers", entry.headers.0)?;
                let headers = headers.iter().map(|(name, value)| at("headers", header(name, value)));
                Transport::Http { url, headers: headers.collect::<Result<_, _>>()? }
            }
            (None, Some(command)) => Transport::Stdio(Program {
                command: at("command", self.expand(&command))?,
                args: at("args", entry.args.iter().map(|arg| self.expand(arg)).collect())?,
                env: self.named("env", entry.env.0)?,
                cwd: at("cwd", entry.cwd.map(|cwd| self.expand(&cwd)).transpose())?,
            }),
            _ => return Err(r#"url: a server needs exactly one of "url" and "command""#.into()),
        };
        Ok(Mount {
            name: name.into(),
            transport,
            forwards_context: entry.forward_context,
            roles: self.roles(entry.roles)?,
        })
    }

    fn http_tool(&mut self, name: &str, entry: HttpEntry) -> Result<Definition, String> {
        let method = entry.method.map_or(Ok(Method::GET), |method| {
            let known = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
            let found = known.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(&method));
            found.ok_or("method: expected GET, POST, PUT, PATCH or DELETE")
        })?;
        if method == Method::GET && !entry.body.is_empty() {
            return Err(r#"body: a GET has none; set "method", or put the fields in the URL's query"#.into());
        }
        let url = at("url", self.url(&entry.url).and_then(|url| Template::parse_url(&url)))?;
        let headers = self.named("headers", entry.headers.0)?.into_iter();
        let headers = headers.map(|(name, value)| Ok((header(&name, &value)?.0, Template::parse(&value)?)));
        let headers: Vec<(_, Template)> = at("headers", headers.collect())?;
        let (mut body, mut templates) = (entry.body, Vec::new());
        at("body", body.iter_mut().try_for_each(|(name, field)| self.expand_body(name, field, &mut templates)))?;
        // Without a schema, the model still has to learn which fields the placeholders need.
        let in_text = headers.iter().map(|(_, template)| template).chain([&url]).flat_map(Template::input_fields);
        let in_body = templates.iter().flat_map(Template::input_fields).map(|field| (field.into(), json!({})));
        let fields: Map<_, _> =
            in_body.chain(in_text.map(|field| (field.into(), json!({"type": ["string", "number"]})))).collect();
        let implied = json!({"type": "object", "required": fields.keys().collect::<Vec<_>>(), "properties": fields});
        Ok(Definition {
            name: name.into(),
            server: None,
            description: at("description", self.expand(&entry.description))?,
            schema: schema(entry.input_schema.filter(|schema| !schema.is_empty()))?.unwrap_or(implied),
            is_read_only: method == Method::GET,
            roles: self.roles(entry.roles)?,
            drawing: entry.component.map(|component| Drawing::Result { component }),
            handler: Some(Arc::new(HttpTool { method, url, headers, body, max_bytes: self.max_bytes })),
        })
    }

    fn component_tool(&mut self, name: &str, entry: ComponentEntry) -> Result<Definition, String> {
        if entry.submit_to.is_some() && entry.input_schema.is_some() {
            return Err(r#"inputSchema: with "submitTo", the schema is that tool's"#.into());
        }
        Ok(Definition {
            name: name.into(),
            server: None,
            description: at("description", self.expand(&entry.description))?,
            schema: schema(entry.input_schema)?.unwrap_or_else(|| json!({"type": "object"})),
            is_read_only: true,
            roles: self.roles(entry.roles)?,
            drawing: Some(Drawing::Input { component: entry.component, submit_to: entry.submit_to }),
            handler: Some(Arc::new(Shown)),
        })
    }

    fn client_tool(&mut self, name: &str, entry: ClientEntry) -> Result<Definition, String> {
        let description = at("description", self.expand(&entry.description))?;
        let schema = schema(entry.input_schema)?.unwrap_or_else(|| json!({"type": "object"}));
        Ok(Definition { roles: self.roles(entry.roles)?, ..Definition::of_client(name.into(), description, schema) })
    }

    fn roles(&mut self, roles: Option<Vec<String>>) -> Result<Option<Vec<String>>, String> {
        at("roles", roles.map(|roles| roles.iter().map(|role| self.expand(role)).collect()).transpose())
    }

    fn url(&mut self, url: &str) -> Result<String, String> {
        self.expand(url).inspect(|url| self.secrets.add_from_url(url))
    }

    /// Headers or variables.
    fn named(&mut self, place: &str, entries: Vec<(String, Value)>) -> Result<Vec<(String, String)>, String> {
        let expand = |(name, value): (String, Value)| {
            let value = at(&format!("{place}.{name}"), self.expand(&crate::protocol::as_text(&value)))?;
            self.secrets.add_named(&name, &value);
            Ok((name, value))
        };
        entries.into_iter().map(expand).collect()
    }

    fn expand_body(&mut self, name: &str, value: &mut Value, templates: &mut Vec<Template>) -> Result<(), String> {
        match value {
            Value::String(text) => {
                let expanded = self.expand(text)?;
                if expanded != *text {
                    self.secrets.add_named(name, &expanded);
                }
                *text = expanded;
                Template::parse(text).map(|template| templates.push(template))
            }
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.expand_body(name, item, templates)),
            Value::Object(fields) => {
                fields.iter_mut().try_for_each(|(name, field)| self.expand_body(name, field, templates))
            }
            _ => Ok(()),
        }
    }

    /// Fills in `${VAR}` and `${VAR:-default}`.
    fn expand(&mut self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            let (inside, after) = rest.split_once('}').ok_or("a ${ has no closing }")?;
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
            let value =
                variable(name).inspect(|value| self.secrets.add_named(name, value)).or(default.map(String::from));
            let value = value.ok_or_else(|| format!("{name} is not set; set it, or write ${{{name}:-default}}"))?;
            expanded.extend([before, &value]);
            text = after;
        }
        Ok(expanded + text)
    }
}

fn schema(declared: Option<Map<String, Value>>) -> Result<Option<Value>, String> {
    let check = |schema: Value| match jsonschema::validator_for(&schema) {
        Ok(_) => Ok(schema),
        Err(error) => Err(format!("inputSchema{}: {error}", error.instance_path().as_str().replace('/', "."))),
    };
    declared.map(Value::Object).map(check).transpose()
}

/// A component tool does nothing but draw.
struct Shown;

#[async_trait]
impl Handler for Shown {
    async fn run(&self, _: Value, _: &Call) -> Result<Value, Failure> {
        Ok("The component is now shown to the user.".into())
    }
}
