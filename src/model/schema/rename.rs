//! Claude takes only fields named like `[a-zA-Z0-9_.-]{1,64}`. Others get a legal name on the way to any model, and
//! their own again on the way back.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::protocol::{clip, fingerprint};

const FIELD_MAX_LENGTH: usize = 64;

/// Where in an input the names differ. The branches of a schema share one of these.
#[derive(Debug, Default)]
pub struct Renames {
    /// By the tool's own name: the legal name, and the renames within that field.
    fields: BTreeMap<String, (String, Renames)>,
}

impl Renames {
    /// Gives `schema` legal names, and notes them.
    pub fn apply_to(&mut self, schema: &mut Value) {
        let Some(keywords) = schema.as_object_mut() else { return };
        if let Some(Value::Object(fields)) = keywords.get_mut("properties") {
            self.rename_fields(fields);
        }
        // A list's items are looked through, as if they stood in its place.
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("items", items) => self.apply_to(items),
                ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(all)) => {
                    all.iter_mut().for_each(|branch| self.apply_to(branch));
                }
                ("required", Value::Array(names)) => {
                    for name in names {
                        let legal = name.as_str().and_then(|own| self.fields.get(own));
                        legal.inspect(|(legal, _)| *name = legal.as_str().into());
                    }
                }
                _ => {}
            }
        }
    }

    fn rename_fields(&mut self, fields: &mut Map<String, Value>) {
        let own_names: Vec<_> = fields.keys().cloned().collect();
        for (own, mut field) in std::mem::take(fields) {
            let (legal, mut within) = self.fields.remove(&own).unwrap_or_else(|| {
                let is_taken = |name: &String| own_names.contains(name) || fields.contains_key(name);
                (legal_field(&own, is_taken), Self::default())
            });
            within.apply_to(&mut field);
            if legal != own {
                // The name may be all that says what the field is for.
                let description = field["description"].as_str().unwrap_or_default();
                field["description"] = format!("({own}) {description}").trim_end().into();
            }
            fields.insert(legal.clone(), field);
            if legal != own || !within.is_empty() {
                self.fields.insert(own, (legal, within));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub fn for_model(&self, input: Value) -> Value {
        self.translate(input, |renames, own| renames.fields.get(own).map(|(legal, within)| (legal, within)))
    }

    pub fn for_tool(&self, input: Value) -> Value {
        self.translate(input, |renames, given| {
            let mut fields = renames.fields.iter();
            fields.find(|(own, (legal, _))| legal == given || *own == given).map(|(own, (_, within))| (own, within))
        })
    }

    fn translate(&self, input: Value, find: for<'a> fn(&'a Self, &str) -> Option<(&'a String, &'a Self)>) -> Value {
        let field = |(name, value): (String, Value)| match find(self, &name) {
            Some((other, within)) => (other.clone(), within.translate(value, find)),
            None => (name, value),
        };
        match input {
            Value::Object(fields) => fields.into_iter().map(field).collect(),
            Value::Array(items) => items.into_iter().map(|item| self.translate(item, find)).collect(),
            other => other,
        }
    }
}

fn legal_field(own: &str, is_taken: impl Fn(&String) -> bool) -> String {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-');
    if (1..=FIELD_MAX_LENGTH).contains(&own.len()) && own.chars().all(is_legal) {
        return own.into();
    }
    let name = own.replace(|c| !is_legal(c), "_").trim_matches('_').to_owned();
    if (1..=FIELD_MAX_LENGTH).contains(&name.len()) && !is_taken(&name) {
        return name;
    }
    format!("{}_{}", clip(&name, FIELD_MAX_LENGTH - 9), fingerprint(own, 8))
}
