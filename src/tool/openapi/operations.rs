//! Goes through a document's operations, and makes a tool of each that can be one.

use std::{collections::HashSet, sync::Arc};

use reqwest::Method;
use serde_json::Value;

use super::{
    Mount,
    document::{Document, unknown_fields},
    input::Input,
    request::Request,
    servers,
};
use crate::{
    protocol::{as_text, clip, fingerprint},
    tool::{Definition, service::only_reads, template::Template},
};

const METHODS: &[&str] = &["get", "put", "post", "delete", "options", "head", "patch", "trace", "query"];
const PATH_FIELDS: &[&str] = &["summary", "description", "servers", "parameters"];
const OPERATION_FIELDS: &[&str] =
    &["operationId", "requestBody", "responses", "tags", "externalDocs", "callbacks", "deprecated", "security"];
const DESCRIPTION_MAX_BYTES: usize = 2000;
const MAX_TOOLS: usize = 5000;
/// References can make the tools' schemas far larger than their document.
const ALL_SCHEMAS_MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Made {
    pub tools: Vec<Definition>,
    /// How many operations could not be made tools. Those that are turned off do not count.
    pub left_out: usize,
    pub warnings: Vec<String>,
}

pub struct Operation<'a> {
    pub method: Method,
    pub path: &'a str,
    /// What all operations of its path share.
    pub shared: &'a Value,
    pub own: &'a Value,
    /// Where it is in the document, for messages.
    pub place: String,
}

pub fn make_tools(document: &Document, mount: &Mount) -> Result<Made, String> {
    let mut made = Made::default();
    let operations = operations(document, &mut made.warnings);
    let names = names(&operations);
    mount.filter.warn_of_slips(&mount.name, &names.iter().map(String::as_str).collect::<Vec<_>>());
    let (mut taken, mut schema_bytes) = (HashSet::new(), 0);
    for (operation, name) in operations.iter().zip(&names).filter(|(_, name)| mount.filter.allows(name)) {
        let base_url = match &mount.base_url {
            Some(base_url) => base_url.clone(),
            None => Arc::new(servers::base_url(document, [operation.own, operation.shared, &document.root])?),
        };
        let known = [PATH_FIELDS, OPERATION_FIELDS].concat();
        made.warnings.extend(unknown_fields(&operation.place, operation.own, &known));
        let tool = if !taken.insert(name) {
            Err("operationId: an earlier operation has it".into())
        } else if made.tools.len() >= MAX_TOOLS || schema_bytes > ALL_SCHEMAS_MAX_BYTES {
            Err("the document gives too many tools; choose some with includeTools".into())
        } else {
            operation.tool(name, document, mount, base_url, &mut made.warnings)
        };
        match tool {
            Ok(tool) => {
                schema_bytes += tool.schema.to_string().len();
                made.tools.push(tool);
            }
            Err(why) => {
                made.left_out += 1;
                made.warnings.push(format!("{}: the operation {name:?} is left out: {why}", operation.place));
            }
        }
    }
    if operations.is_empty() {
        made.warnings.push("paths: there are no operations".into());
    }
    Ok(made)
}

fn operations<'a>(document: &'a Document, warnings: &mut Vec<String>) -> Vec<Operation<'a>> {
    let mut operations = Vec::new();
    let paths = document.root["paths"].as_object().into_iter().flatten();
    for (path, item) in paths.filter(|(path, item)| !path.starts_with("x-") && !item.is_null()) {
        let place = format!("paths.{path}");
        let shared = match document.object(item) {
            Ok(shared) => shared,
            Err(why) => {
                warnings.push(format!("{place}: its operations are left out: {why}"));
                continue;
            }
        };
        warnings.extend(unknown_fields(&place, shared, &[PATH_FIELDS, METHODS].concat()));
        for (key, own) in shared.as_object().into_iter().flatten().filter(|(key, _)| METHODS.contains(&key.as_str())) {
            let method = key.to_uppercase().parse().expect("each of METHODS is one");
            operations.push(Operation { method, path, shared, own, place: format!("{place}.{key}") });
        }
    }
    operations
}

/// Each one's `operationId`, or else a name such as `get_orders_by_id` that no other has.
fn names(operations: &[Operation]) -> Vec<String> {
    let mut taken: HashSet<_> = operations.iter().filter_map(Operation::id).collect();
    let name = |operation: &Operation| {
        operation.id().unwrap_or_else(|| {
            let route = format!("{} {}", operation.method.as_str().to_lowercase(), operation.path.replace('{', " by "));
            let words: Vec<_> = route.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
            let name = words.join("_");
            if taken.insert(name.clone()) { name } else { format!("{name}_{}", fingerprint(&operation.place, 8)) }
        })
    };
    operations.iter().map(name).collect()
}

impl Operation<'_> {
    fn id(&self) -> Option<String> {
        let id = Some(&self.own["operationId"]).filter(|id| id.is_string() || id.is_number())?;
        Some(as_text(id).trim().to_owned()).filter(|id| !id.is_empty())
    }

    fn tool(
        &self,
        name: &str,
        document: &Document,
        mount: &Mount,
        base_url: Arc<Template>,
        warnings: &mut Vec<String>,
    ) -> Result<Definition, String> {
        if self.method == Method::TRACE {
            return Err("a TRACE would only echo the request, with its credentials".into());
        }
        if !self.own.is_object() || self.own.get("$ref").is_some() {
            return Err("expected an object that describes the operation in place".into());
        }
        let mut request = Request::new(self, base_url, mount.service.clone())?;
        let Input { schema, parameters, body } = Input::of(self, document, &request, warnings)?;
        let description = self.description(body.as_ref().is_some_and(|body| body.takes_other_fields));
        (request.parameters, request.body) = (parameters, body);
        Ok(Definition {
            name: name.into(),
            server: Some(mount.name.clone()),
            description,
            schema,
            is_read_only: only_reads(&self.method),
            roles: mount.roles.clone(),
            drawing: None,
            handler: Some(Arc::new(request)),
        })
    }

    fn description(&self, takes_other_fields: bool) -> String {
        let texts = |owner: &Value| {
            let texts = ["summary", "description"].iter().filter_map(|field| owner[field].as_str()).map(str::trim);
            let mut texts: Vec<_> = texts.filter(|text| !text.is_empty()).collect();
            texts.dedup();
            Some(texts.join("\n")).filter(|text| !text.is_empty())
        };
        let text = texts(self.own).unwrap_or_else(|| {
            format!("{} {}\n{}", self.method, self.path, texts(self.shared).unwrap_or_default()).trim_end().into()
        });
        let before = if self.own["deprecated"] == true { "Deprecated. " } else { "" };
        // Models are shown only the named fields of a schema's root.
        let after =
            if takes_other_fields { "\nThe input may have other fields too, for the request's body." } else { "" };
        [before, clip(&text, DESCRIPTION_MAX_BYTES), after].concat()
    }
}
