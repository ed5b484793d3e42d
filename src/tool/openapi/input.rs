//! Makes one flat input of an operation's parameters and its body's fields.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::{
    body::{self, Body},
    document::{Document, list, unknown_fields},
    operations::Operation,
    request::Request,
    schema::{self, Expander, Fault},
    style::Style,
};
use crate::protocol::suggestion;

const PARAMETER_FIELDS: &[&str] = &[
    "name",
    "in",
    "description",
    "required",
    "deprecated",
    "allowEmptyValue",
    "style",
    "explode",
    "allowReserved",
    "schema",
    "example",
    "examples",
    "content",
];
const LOCATIONS: [(&str, Location); 4] =
    [("path", Location::Path), ("query", Location::Query), ("header", Location::Header), ("cookie", Location::Cookie)];

/// Where a field of the input is sent. Of two fields with one name, that of the earlier location keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Location {
    Path,
    Query,
    Header,
    Cookie,
    Body,
}

pub struct Parameter {
    /// As the service knows it.
    pub name: String,
    pub location: Location,
    pub style: Style,
}

/// A parameter, or a field of the body, as the model is to see it.
pub struct Field {
    pub parameter: Parameter,
    pub schema: Value,
    pub is_required: bool,
}

pub struct Input {
    pub schema: Value,
    /// By their names in the input.
    pub parameters: IndexMap<String, Parameter>,
    pub body: Option<Body>,
}

impl Input {
    pub fn of(
        operation: &Operation,
        document: &Document,
        request: &Request,
        warnings: &mut Vec<String>,
    ) -> Result<Self, String> {
        let declared = declared(operation, document, request, warnings)?;
        let (mut fields, body) = schema::within_bounds(document, |expander| {
            let fields = declared.iter().map(|((location, name), found)| field(name, *location, found, expander));
            let mut fields = fields.collect::<Result<Vec<_>, _>>()?;
            let body = body::read(operation, document, expander, &mut fields);
            Ok((fields, body.map_err(|fault| fault.at("requestBody"))?))
        })?;
        fields.retain(|field| !request.sets(field.parameter.location, &field.parameter.name));
        fields.sort_by_key(|field| field.parameter.location);

        let own_names: HashSet<_> = fields.iter().map(|field| field.parameter.name.clone()).collect();
        let (mut properties, mut required, mut parameters) = (Map::new(), Vec::new(), IndexMap::new());
        for Field { parameter, schema, is_required } in fields {
            let mut name = parameter.name.clone();
            while properties.contains_key(&name) || name != parameter.name && own_names.contains(&name) {
                name = format!("{}_{name}", format!("{:?}", parameter.location).to_lowercase());
            }
            required.extend(is_required.then(|| name.clone()));
            properties.insert(name.clone(), schema);
            parameters.insert(name, parameter);
        }
        let is_open = body.as_ref().is_some_and(|body| body.takes_other_fields);
        let schema =
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": is_open});
        Ok(Self { schema, parameters, body })
    }
}

/// The parameters that the model fills. The operation's own take the place of its path's.
fn declared<'a>(
    operation: &Operation<'a>,
    document: &'a Document,
    request: &Request,
    warnings: &mut Vec<String>,
) -> Result<IndexMap<(Location, String), &'a Value>, String> {
    // Documents often forget to declare these.
    let mut declared: IndexMap<_, _> =
        request.path_variables().map(|name| ((Location::Path, name.to_owned()), &Value::Null)).collect();
    for (whose, owner) in [("its path's ", operation.shared), ("", operation.own)] {
        if !owner["parameters"].is_array() && !owner["parameters"].is_null() {
            return Err(format!("{whose}parameters: expected a list"));
        }
        for (index, parameter) in list(&owner["parameters"]).iter().enumerate() {
            let place = format!("{whose}parameters.{index}");
            let parameter = document.object(parameter).map_err(|error| format!("{place}: {error}"))?;
            warnings.extend(unknown_fields(&format!("{}: {place}", operation.place), parameter, PARAMETER_FIELDS));
            let key = identify(parameter).map_err(|error| format!("{place}.{error}"))?;
            if key.0 != Location::Path || declared.contains_key(&key) {
                declared.insert(key, parameter);
            }
        }
    }
    declared.retain(|(location, name), _| !request.sets(*location, name));
    // A cookie is nearly always a credential, and so not the model's to choose.
    let mut cookies = declared.iter().filter(|((location, _), _)| *location == Location::Cookie);
    if let Some(((_, name), _)) = cookies.find(|(_, cookie)| cookie["required"] == true) {
        return Err(format!("it needs the cookie {name:?}; set Cookie in headers"));
    }
    declared.retain(|(location, _), _| *location != Location::Cookie);
    Ok(declared)
}

fn identify(parameter: &Value) -> Result<(Location, String), String> {
    let name = parameter["name"].as_str().filter(|name| !name.is_empty()).ok_or("name: expected a name")?;
    let given = parameter["in"].as_str().unwrap_or_default();
    let Some(&(_, location)) = LOCATIONS.iter().find(|(known, _)| *known == given) else {
        let advice = suggestion(given, LOCATIONS.map(|(known, _)| known));
        return Err(format!("in: expected path, query, header or cookie{advice}"));
    };
    if location == Location::Header {
        crate::outbound::header(name, "").map_err(|error| format!("name: {error}"))?;
    }
    Ok((location, name.into()))
}

fn field<'a>(
    name: &str,
    location: Location,
    parameter: &'a Value,
    expander: &mut Expander<'a>,
) -> Result<Field, Fault> {
    let content = parameter["content"].as_object().and_then(|content| content.iter().next());
    let style = match content {
        Some((media_type, _)) if body::is_json(media_type) => Ok(Style::Json),
        _ => Style::of(parameter, location).map_err(Fault::Mistake),
    };
    let place = format!("the parameter {name:?}");
    let mut schema = match &content.map_or(parameter, |(_, media)| media)["schema"] {
        Value::Null if location == Location::Path => json!({"type": ["string", "number"]}),
        schema => expander.expand(schema).map_err(|fault| fault.at(&place))?,
    };
    schema::describe(&mut schema, parameter);
    let is_required = location == Location::Path || parameter["required"] == true;
    Ok(Field {
        parameter: Parameter { name: name.into(), location, style: style.map_err(|fault| fault.at(&place))? },
        schema,
        is_required,
    })
}
