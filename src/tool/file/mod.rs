//! `TOOLS_FILE`: MCP servers, OpenAPI documents, and HTTP, component and client tools. Each error names its place in the file.

mod api;
mod entries;
mod others;
mod placeholders;
mod sections;
mod server;
mod switches;
mod syntax;
pub mod variables;

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use entries::{ClientEntry, ComponentEntry, File, HttpEntry, SECTIONS};
use reqwest::Method;
use serde_json::{Map, Value, json};
use switches::FileSwitches;
use variables::{Variables, Within};

use super::{
    Call, Definition, Drawing, Failure, Handler,
    http::HttpTool,
    mcp::Mount,
    openapi,
    service::Service,
    template::{CALLER_TOKEN, MISPLACED_TOKEN, Template},
};
use crate::{
    config::{Secrets, ToolSettings, read_text},
    model::legal_name,
    outbound::header,
    protocol::as_text,
};

#[derive(Default)]
pub struct Declared {
    pub tools: Vec<Definition>,
    pub apis: Vec<openapi::Mount>,
    pub mounts: Vec<Mount>,
}

pub fn load(path: &Path, settings: &ToolSettings, secrets: &mut Secrets) -> Result<Declared, String> {
    let text = read_text(path).map_err(|error| format!("TOOLS_FILE: {error}"))?;
    let mut read = || {
        let (value, repeated) = syntax::parse(&text)?;
        let mut file: File = syntax::typed("", value)?;
        let inputs = ["inputs", "mcp.inputs"].map(|path| file.others.read(path)?.as_array().cloned());
        let variables = Variables::new(path, inputs.into_iter().flatten().flatten().collect(), secrets);
        Reader { variables, place: String::new(), max_bytes: settings.tool_result_max_bytes }.read(file, &repeated)
    };
    read().map_err(|error| format!("{}: {error}", path.display()))
}

/// Prefixes an error with the place that it is about.
fn at<T>(place: &str, result: Result<T, String>) -> Result<T, String> {
    result.map_err(|error| format!("{place}: {error}"))
}

struct Reader<'a> {
    variables: Variables<'a>,
    /// The entry that is being read.
    place: String,
    max_bytes: usize,
}

impl Reader<'_> {
    fn read(&mut self, mut file: File, repeated: &[Vec<String>]) -> Result<Declared, String> {
        let servers = sections::servers(&mut file.others)?;
        let switches = FileSwitches::read(&mut file.others)?;
        file.others.pass_over("", SECTIONS)?;
        // The first of two entries would be lost without a word. A schema or a body is the service's affair.
        let matters = |path: &&Vec<String>| {
            !file.others.unread().any(|(name, _)| *name == path[0])
                && !path[..path.len() - 1].iter().skip(2).any(|name| name == "inputSchema" || name == "body")
                && !path.last().is_some_and(|name| syntax::is_comment(name, &Value::Null))
        };
        if let Some(path) = repeated.iter().find(matters) {
            return Err(format!("{}: it is there twice", path.join(".")));
        }

        let mut declared = Declared { mounts: self.mounts(servers, &switches)?, ..Declared::default() };
        if let Some(name) = file.client_tools.keys().find(|name| legal_name(name) != **name) {
            // Under another name, the client would not know its own tool.
            return Err(format!("clientTools.{name}: models do not take this name; write {:?}", legal_name(name)));
        }
        declared.tools.extend(self.section("httpTools", file.http_tools, Self::http_tool)?);
        declared.apis =
            self.section("openApis", file.open_apis, |this, name, entry| this.api(name, entry, &switches))?;
        declared.tools.extend(self.section("componentTools", file.component_tools, Self::component_tool)?);
        declared.tools.extend(self.section("clientTools", file.client_tools, Self::client_tool)?);
        declared.tools.retain(|tool| switches.allows_tool(&tool.name));
        Ok(declared)
    }

    fn section<Entry, T>(
        &mut self,
        section: &str,
        entries: impl IntoIterator<Item = (String, Entry)>,
        read: impl Fn(&mut Self, &str, Entry) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let read = |(name, entry): (String, Entry)| {
            self.place = format!("{section}.{name}");
            read(self, &name, entry).map_err(|error| format!("{section}.{name}.{error}"))
        };
        entries.into_iter().map(read).collect()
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
        let url = at("url", Template::parse_url(&self.url("url", &entry.url, Within::Tool)?))?;
        let service = self.service(entry.headers)?;
        let (mut body, mut templates) = (entry.body, Vec::new());
        body.iter_mut().try_for_each(|(name, field)| self.expand_body(name, field, &mut templates))?;
        // Without a schema, the model still has to learn which fields the placeholders need.
        let in_text =
            service.headers.iter().map(|(_, template)| template).chain([&url]).flat_map(Template::input_fields);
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
            handler: Some(Arc::new(HttpTool { method, url, body, service })),
        })
    }

    fn service(&mut self, headers: Map<String, Value>) -> Result<Service, String> {
        let headers = self.named("headers", headers, Within::Tool)?.into_iter();
        let headers = headers.map(|(name, value)| Ok((header(&name, &value)?.0, Template::parse_header(&value)?)));
        Ok(Service { headers: at("headers", headers.collect())?, max_bytes: self.max_bytes })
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

    fn url(&mut self, field: &str, url: &str, within: Within) -> Result<String, String> {
        self.fill(field, url, within).inspect(|url| self.variables.secrets.add_from_url(url))
    }

    /// Headers or variables. One that is `null` is not set.
    fn named(
        &mut self,
        field: &str,
        entries: Map<String, Value>,
        within: Within,
    ) -> Result<Vec<(String, String)>, String> {
        let expand = |(name, value): (String, Value)| {
            let value = self.fill(&format!("{field}.{name}"), &as_text(&value), within)?;
            self.variables.secrets.add_named(&name, &value);
            Ok((name, value))
        };
        entries.into_iter().filter(|(_, value)| !value.is_null()).map(expand).collect()
    }

    fn expand_body(&mut self, name: &str, value: &mut Value, templates: &mut Vec<Template>) -> Result<(), String> {
        match value {
            Value::String(text) => {
                let expanded = self.fill("body", text, Within::Tool)?;
                if expanded != *text {
                    self.variables.secrets.add_named(name, &expanded);
                }
                *text = expanded;
                at("body", Template::parse(text)).map(|template| templates.push(template))
            }
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.expand_body(name, item, templates)),
            Value::Object(fields) => {
                fields.iter_mut().try_for_each(|(name, field)| self.expand_body(name, field, templates))
            }
            _ => Ok(()),
        }
    }

    /// For prose and names, where braces and dollar signs mean nothing.
    fn expand(&mut self, text: &str) -> Result<String, String> {
        self.variables.expand(text, Within::Tool).map(|(expanded, _)| expanded)
    }

    /// For what is sent to a service or a program.
    fn fill(&mut self, field: &str, text: &str, within: Within) -> Result<String, String> {
        let (expanded, unfilled) = at(field, self.variables.expand(text, within))?;
        let advice = match within {
            Within::Tool => {
                "Write ${NAME} for a variable, {input.NAME} for the input or {context.user_id} for the user"
            }
            _ => "Write ${NAME} for a variable, and set it; forwardContext tells a server who the user is",
        };
        for placeholder in unfilled {
            if placeholder.trim_matches(['$', '{', '}']) == CALLER_TOKEN && within != Within::Tool {
                return Err(format!("{field}: {MISPLACED_TOKEN}"));
            }
            let place = format!("{}.{field}", self.place);
            tracing::warn!("The tools file's placeholder {placeholder:?} in {place:?} will not be filled. {advice}");
        }
        Ok(expanded)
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
