//! JSON as editors save it, with comments and trailing commas.

use std::collections::HashSet;

use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::protocol::suggestion;

const AS_EDITORS_DO: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Also gives the path of each field that comes twice, of which the value has only the last.
pub fn parse(text: &str) -> Result<(Value, Vec<Vec<String>>), String> {
    let parsed = parse_to_ast(text, &CollectOptions::default(), &AS_EDITORS_DO);
    let root = parsed.map_err(|error| format!("not valid JSON: {error}"))?.value;
    let root = root.ok_or("not valid JSON: it is empty from line 1 on; write {} for no tools")?;
    let repeated = repeated(&root);
    Ok((root.into(), repeated))
}

fn repeated(value: &ast::Value) -> Vec<Vec<String>> {
    let (mut seen, mut paths) = (HashSet::new(), Vec::new());
    for field in value.as_object().iter().flat_map(|object| &object.properties) {
        let name = field.name.as_str();
        let own = (!seen.insert(name)).then(Vec::new);
        paths.extend(own.into_iter().chain(repeated(&field.value)).map(|path| [vec![name.into()], path].concat()));
    }
    paths
}

/// An error names its place, which is below `place`.
pub fn typed<T: DeserializeOwned>(place: &str, value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let place = format!("{place}.{}", error.path());
        let problem = with_suggestion(error.inner().to_string());
        match place.trim_matches('.') {
            "" => problem,
            place => format!("{place}: {problem}"),
        }
    })
}

/// serde quotes an unknown field, and then each of the known ones.
fn with_suggestion(problem: String) -> String {
    let mut quoted = problem.strip_prefix("unknown field `").into_iter().flat_map(|rest| rest.split('`').step_by(2));
    let advice = quoted.next().map(|unknown| suggestion(unknown, quoted)).unwrap_or_default();
    problem + &advice
}

/// What is left of a field's name in any of its spellings: `disabled_tools`, `disabledTools`, `DisabledTool`.
pub fn stem(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "").trim_end_matches('s').to_owned()
}

/// JSON has no comments, so people write them as fields.
pub fn is_comment(name: &str, value: &Value) -> bool {
    !value.is_object() && (name.starts_with(['$', '_', '/', '#']) || stem(name) == "comment")
}
