//! Rewrites the schemas that people really publish as draft 2020-12, which is all that some services take.

use serde_json::{Map, Value, json};

const TYPES: &[(&str, &[&str])] = &[
    ("string", &["string", "str", "text"]),
    ("integer", &["integer", "int", "long"]),
    ("number", &["number", "float", "double"]),
    ("boolean", &["boolean", "bool"]),
    ("array", &["array", "list", "tuple"]),
    ("object", &["object", "dict", "map"]),
    ("null", &["null"]),
];

/// `schema` has no references left. A keyword that cannot be mended is left out.
pub fn repair(schema: &Value) -> Value {
    let Some(keywords) = schema.as_object() else { return json!({}) };
    let mut repaired: Map<_, _> =
        keywords.iter().filter_map(|(name, value)| Some((name.clone(), keyword(name, value)?))).collect();
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        // Draft 4 has a flag beside the bound.
        if schema[exclusive] == true
            && let Some(limit) = repaired.shift_remove(bound)
        {
            repaired.insert(exclusive.into(), limit);
        }
    }
    let required = required_fields(schema);
    if !required.is_empty() {
        repaired.insert("required".into(), required.into());
    }
    let is_array = repaired.get("type").is_some_and(|kind| one_or_many(kind).contains(&json!("array")));
    if let Some(places) = schema["items"].as_array().or(schema["prefixItems"].as_array()) {
        repair_tuple(places, &mut repaired);
    } else if is_array {
        repaired.entry("items").or_insert(json!({}));
    }
    repaired.into()
}

fn keyword(name: &str, value: &Value) -> Option<Value> {
    let kept_if = |holds: bool| holds.then(|| value.clone());
    match name {
        "type" => types(value),
        "properties" | "patternProperties" | "dependentSchemas" => {
            Some(value.as_object()?.iter().map(|(name, field)| (name.clone(), repair(field))).collect())
        }
        "anyOf" | "oneOf" | "allOf" => {
            Some(value.as_array().filter(|all| !all.is_empty())?.iter().map(repair).collect())
        }
        "additionalProperties" | "unevaluatedProperties" if value.is_boolean() => Some(value.clone()),
        "additionalProperties"
        | "unevaluatedProperties"
        | "items"
        | "contains"
        | "propertyNames"
        | "not"
        | "if"
        | "then"
        | "else" => value.is_object().then(|| repair(value)),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => kept_if(value.is_number()),
        "multipleOf" => kept_if(value.as_f64().is_some_and(|step| step > 0.0)),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            kept_if(value.is_u64())
        }
        "title" | "description" | "format" | "pattern" => kept_if(value.is_string()),
        "uniqueItems" | "readOnly" | "writeOnly" | "deprecated" => kept_if(value.is_boolean()),
        "enum" | "examples" => kept_if(value.as_array().is_some_and(|all| !all.is_empty())),
        "const" | "default" => Some(value.clone()),
        // These two are put back in their right form.
        "required" | "prefixItems" => None,
        "additionalItems" | "dependencies" | "id" | "nullable" => None,
        _ => kept_if(!name.starts_with('$') && !value.is_null()),
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// `None` if one of them is unknown, since that one may mean anything.
fn types(given: &Value) -> Option<Value> {
    let mut types = Vec::new();
    for name in one_or_many(given) {
        let name = name.as_str()?.to_lowercase();
        let (known, _) = TYPES.iter().find(|(_, spellings)| spellings.contains(&name.as_str()))?;
        types.extend(Some(*known).filter(|known| !types.contains(known)));
    }
    if types.len() > 1 { Some(types.into()) } else { types.pop().map(Value::from) }
}

/// Once each, and none that is not among the fields. Draft 3 says `required` in the field itself.
fn required_fields(schema: &Value) -> Vec<&str> {
    let (fields, mut required) = (schema["properties"].as_object(), Vec::new());
    let listed = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let flagged = fields.into_iter().flatten().filter(|(_, field)| field["required"] == true);
    for name in listed.chain(flagged.map(|(name, _)| name.as_str())) {
        if !required.contains(&name) && fields.is_none_or(|fields| fields.contains_key(name)) {
            required.push(name);
        }
    }
    required
}

/// OpenAI wants `items` even beside `prefixItems`.
fn repair_tuple(places: &[Value], repaired: &mut Map<String, Value>) {
    let places: Vec<_> = places.iter().map(repair).collect();
    let is_uniform = places.iter().all(|place| *place == places[0]) && !repaired.contains_key("items");
    let items = places.first().filter(|_| is_uniform).cloned().unwrap_or(json!({}));
    repaired.entry("items").or_insert(items);
    if !is_uniform {
        repaired.insert("prefixItems".into(), places.into());
    }
}

/// The least of a repaired schema that still describes the input: one type for each field, and no rare keyword.
pub fn plain(schema: &Value) -> Value {
    let mut branches = ["anyOf", "oneOf", "allOf"].iter().flat_map(|name| schema[name].as_array()).flatten();
    let first_branch = branches.find(|branch| branch["type"] != "null").filter(|_| schema.get("type").is_none());
    let mut simple = first_branch.map_or_else(|| plain_keywords(schema), plain);
    if let Some(description) = schema.get("description") {
        simple["description"] = description.clone();
    }
    simple
}

fn plain_keywords(schema: &Value) -> Value {
    let choices = schema.get("enum").or(schema.get("const")).map(one_or_many).unwrap_or_default();
    let implied = match choices.first() {
        _ if schema.get("properties").is_some() => "object",
        _ if schema.get("items").is_some() => "array",
        Some(Value::Number(_)) => "number",
        Some(Value::Bool(_)) => "boolean",
        _ => "string",
    };
    let kind = one_or_many(&schema["type"]).iter().filter_map(Value::as_str).find(|kind| *kind != "null");
    let mut simple = json!({"type": kind.unwrap_or(implied)});
    let words: Vec<_> = choices.iter().filter_map(Value::as_str).collect();
    match kind.unwrap_or(implied) {
        "string" if !words.is_empty() => simple["enum"] = words.into(),
        "array" => simple["items"] = plain(&schema["items"]),
        "object" => {
            if let Some(fields) = schema["properties"].as_object() {
                simple["properties"] = fields.iter().map(|(name, field)| (name.clone(), plain(field))).collect();
                schema.get("required").inspect(|&required| simple["required"] = required.clone());
            }
        }
        _ => {}
    }
    simple
}
