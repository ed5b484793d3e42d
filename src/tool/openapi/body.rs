//! An operation's request body: which media type is sent, and which fields of the input it brings.

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::{
    document::{Document, list},
    input::{Field, Location, Parameter},
    operations::Operation,
    schema::{self, Expander, Fault},
    style::Style,
};
use crate::tool::service::only_reads;

/// The input's field for a body that is not an object.
const WHOLE_BODY: &str = "body";

/// In the order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Json,
    Form,
    Text,
}

pub struct Body {
    pub media_type: String,
    pub format: Format,
    /// One field of the input is all of it.
    pub is_whole: bool,
    /// Also those that the document does not name.
    pub takes_other_fields: bool,
    /// Even if the input has none of its fields.
    pub is_always_sent: bool,
}

/// Adds the body's fields to `fields`.
pub fn read<'a>(
    operation: &Operation<'a>,
    document: &'a Document,
    expander: &mut Expander<'a>,
    fields: &mut Vec<Field>,
) -> Result<Option<Body>, Fault> {
    if operation.own["requestBody"].is_null() {
        return Ok(None);
    }
    let declared = document.object(&operation.own["requestBody"]).map_err(Fault::Mistake)?;
    let is_required = declared["required"] == true;
    if only_reads(&operation.method) {
        let refusal = || Fault::Mistake(format!("a {} is sent with no body", operation.method));
        return if is_required { Err(refusal()) } else { Ok(None) };
    }
    let Some((format, media_type, media)) = choose(&declared["content"]).map_err(Fault::Mistake)? else {
        return Ok(None);
    };
    let mut schema =
        if format == Format::Text { json!({"type": "string"}) } else { expander.expand(&media["schema"])? };
    let mut body = Body { media_type, format, is_whole: false, takes_other_fields: false, is_always_sent: false };
    let Some(object) = Object::of(&schema) else {
        schema::describe(&mut schema, declared);
        let parameter = Parameter { name: WHOLE_BODY.into(), location: Location::Body, style: Style::Json };
        fields.push(Field { parameter, schema, is_required });
        return Ok(Some(Body { is_whole: true, ..body }));
    };
    // OpenAPI's default is that a body is optional, but few who leave the flag out mean that.
    let is_optional = declared["required"] == false || object.may_be_null && !is_required;
    body.takes_other_fields = object.is_open.unwrap_or(object.properties.is_empty());
    body.is_always_sent = is_required || object.required.is_empty() && operation.method != Method::DELETE;
    for (name, schema) in object.properties {
        let style = match format {
            Format::Form => Style::of_form_field(&media["encoding"][&name]).map_err(Fault::Mistake)?,
            _ => Style::Json,
        };
        let is_required = !is_optional && object.required.contains(&name);
        fields.push(Field { parameter: Parameter { name, location: Location::Body, style }, schema, is_required });
    }
    Ok(Some(body))
}

fn choose(content: &Value) -> Result<Option<(Format, String, &Value)>, String> {
    let content = content.as_object().ok_or("content: expected an object with a field for each media type")?;
    let usable = content.iter().filter_map(|(media_type, media)| {
        let (format, media_type) = match essence(media_type).as_str() {
            _ if media["schema"]["format"] == "binary" && !media_type.starts_with("text/") => return None,
            "*/*" | "application/*" | "application/*+json" => (Format::Json, "application/json"),
            "text/*" => (Format::Text, "text/plain"),
            "application/x-www-form-urlencoded" => (Format::Form, media_type.as_str()),
            essence if is_json(essence) => (Format::Json, media_type.as_str()),
            essence if essence.starts_with("text/") => (Format::Text, media_type.as_str()),
            _ => return None,
        };
        Some((format, media_type.to_owned(), media))
    });
    let best = usable.min_by_key(|(format, media_type, _)| (*format, essence(media_type) != "application/json"));
    if best.is_none() && !content.is_empty() {
        let offered: Vec<_> = content.keys().map(String::as_str).collect();
        return Err(format!("it takes {}, and only JSON, URL-encoded forms and text are sent", offered.join(" or ")));
    }
    Ok(best)
}

fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_lowercase()
}

pub fn is_json(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.ends_with("/json") || essence.ends_with("+json")
}

/// An expanded schema that allows only objects.
#[derive(Default)]
struct Object {
    properties: Map<String, Value>,
    required: Vec<String>,
    /// `None` if the schema does not say whether other fields are allowed.
    is_open: Option<bool>,
    may_be_null: bool,
}

impl Object {
    /// `None` if the fields alone would not do for the schema. Those of its alternatives are put together.
    fn of(schema: &Value) -> Option<Self> {
        let types = schema.get("type").map(|kind| kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice));
        let mut object = Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: list(&schema["required"]).iter().filter_map(Value::as_str).map(String::from).collect(),
            is_open: schema.get("additionalProperties").map(|others| *others != false),
            may_be_null: types.is_some_and(|types| types.contains(&json!("null"))),
        };
        let has_other_type = types.into_iter().flatten().any(|kind| kind != "object" && kind != "null");
        let is_map = object.properties.is_empty()
            && schema["additionalProperties"].as_object().is_some_and(|values| !values.is_empty());
        if has_other_type || is_map || types.is_none() && schema.get("items").is_some() {
            return None;
        }
        let (nulls, branches): (Vec<_>, Vec<_>) = list(&schema["anyOf"]).iter().partition(|one| one["type"] == "null");
        let branches = branches.into_iter().map(Self::of).collect::<Option<Vec<_>>>()?;
        object.may_be_null |= !nulls.is_empty();
        let in_first = branches.iter().take(1).flat_map(|first| &first.required);
        object.required.extend(in_first.filter(|name| branches.iter().all(|one| one.required.contains(name))).cloned());
        branches.into_iter().for_each(|branch| object.add_alternative(branch));
        Some(object)
    }

    fn add_alternative(&mut self, branch: Self) {
        self.is_open = self.is_open.max(branch.is_open);
        for (name, field) in branch.properties {
            let known = self.properties.entry(name).or_insert_with(|| field.clone());
            if *known == field || list(&known["anyOf"]).contains(&field) {
                continue;
            }
            let is_only_alternatives = known.as_object().is_some_and(|keywords| keywords.len() == 1);
            match known.get_mut("anyOf").and_then(Value::as_array_mut).filter(|_| is_only_alternatives) {
                Some(alternatives) => alternatives.push(field),
                None => *known = json!({"anyOf": [known.take(), field]}),
            }
        }
    }
}
