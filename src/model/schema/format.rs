//! An answer's schema in the form that services can enforce: closed objects, and few keywords.

use serde_json::{Map, Value, json};

use super::{repair, simplify};

#[derive(Clone)]
pub struct OutputFormat {
    pub schema: Value,
    /// Every field is required, as OpenAI's strict mode demands.
    pub is_strict: bool,
}

impl OutputFormat {
    /// `None` if that form would forbid what the schema is for, such as a map or a tree.
    pub fn of(schema: &Value) -> Option<Self> {
        let is_open = schema.get("additionalProperties").is_some_and(|more| *more != false);
        let root = Some(repair(&simplify(schema))).filter(|_| !is_open && schema.get("patternProperties").is_none())?;
        let mut is_strict = true;
        Some(Self { schema: closed(&root, &mut is_strict)?, is_strict })
    }
}

fn closed(schema: &Value, is_strict: &mut bool) -> Option<Value> {
    let mut kept = Map::new();
    for (keyword, value) in schema.as_object()? {
        let (keyword, value) = match keyword.as_str() {
            "type" | "description" | "enum" | "required" => (keyword.as_str(), value.clone()),
            "const" => ("enum", json!([value])),
            "items" => ("items", closed(value, is_strict)?),
            "anyOf" | "oneOf" => {
                ("anyOf", value.as_array()?.iter().map(|branch| closed(branch, is_strict)).collect::<Option<_>>()?)
            }
            "properties" => {
                let fields =
                    value.as_object()?.iter().map(|(name, field)| Some((name.clone(), closed(field, is_strict)?)));
                ("properties", fields.collect::<Option<Map<_, _>>>()?.into())
            }
            "additionalProperties" if *value == false => continue,
            "additionalProperties" | "patternProperties" | "prefixItems" | "allOf" => return None,
            _ => continue,
        };
        kept.insert(keyword.into(), value);
    }
    if schema["type"].to_string().contains("object") {
        let fields = schema["properties"].as_object().filter(|fields| !fields.is_empty())?;
        *is_strict &= schema["required"].as_array().is_some_and(|required| required.len() == fields.len());
        kept.insert("additionalProperties".into(), false.into());
    }
    ["type", "anyOf", "enum"].iter().any(|keyword| kept.contains_key(*keyword)).then(|| kept.into())
}
