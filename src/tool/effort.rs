//! References let a schema of a few lines cost hours to check against, and a check cannot be stopped. So its steps are
//! counted first, generously, and the count can be stopped.

use percent_encoding::percent_decode_str;
use serde_json::Value;

const BASE_STEPS: usize = 5000;
const STEPS_FOR_EACH_VALUE: usize = 32;
const MAX_DEPTH: usize = 256;

pub fn is_quick_to_check(schema: &Value, value: &Value) -> bool {
    Count { root: schema, steps_left: BASE_STEPS + STEPS_FOR_EACH_VALUE * size(value) }
        .apply(schema, value, 0)
        .is_some()
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()))
}

fn size(value: &Value) -> usize {
    1 + children(value).map(size).sum::<usize>()
}

struct Count<'a> {
    root: &'a Value,
    steps_left: usize,
}

impl Count<'_> {
    /// `None` once the steps have run out, or at a reference that cannot be followed here.
    fn apply(&mut self, schema: &Value, value: &Value, depth: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(1).filter(|_| depth < MAX_DEPTH)?;
        let Some(keywords) = schema.as_object() else { return Some(()) };
        // These have the other keywords checked a second time.
        let rounds = if keywords.keys().any(|keyword| keyword.starts_with("unevaluated")) { 2 } else { 1 };
        let mut keywords = (0..rounds).flat_map(|_| keywords);
        keywords.try_for_each(|(keyword, inner)| self.apply_keyword(keyword, inner, value, depth + 1))
    }

    fn apply_keyword(&mut self, keyword: &str, inner: &Value, value: &Value, depth: usize) -> Option<()> {
        let mut to_children = |schema| children(value).try_for_each(|child| self.apply(schema, child, depth));
        match keyword {
            "$ref" => {
                let pointer = percent_decode_str(inner.as_str()?.strip_prefix('#')?).decode_utf8().ok()?;
                self.apply(self.root.pointer(&pointer)?, value, depth)
            }
            "$dynamicRef" | "$recursiveRef" => None,
            // It would change what a reference means.
            "$id" if depth > 1 && !inner.as_str()?.starts_with('#') => None,
            "not" | "if" | "then" | "else" => self.apply(inner, value, depth),
            "allOf" | "anyOf" | "oneOf" | "dependentSchemas" | "dependencies" => {
                children(inner).try_for_each(|branch| self.apply(branch, value, depth))
            }
            "properties" => {
                let mut given =
                    inner.as_object().into_iter().flatten().filter_map(|(name, field)| Some((field, value.get(name)?)));
                given.try_for_each(|(field, child)| self.apply(field, child, depth))
            }
            "prefixItems" | "items" if inner.is_array() => {
                children(inner).zip(children(value)).try_for_each(|(place, child)| self.apply(place, child, depth))
            }
            "patternProperties" => children(inner).try_for_each(to_children),
            "items"
            | "additionalItems"
            | "additionalProperties"
            | "contains"
            | "propertyNames"
            | "unevaluatedItems"
            | "unevaluatedProperties" => to_children(inner),
            _ => Some(()),
        }
    }
}
