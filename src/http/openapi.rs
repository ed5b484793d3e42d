//! The API's description, generated from the handlers and their types.

use axum::{Json, extract::State};
use serde_json::{Value, json};

use super::Shared;

/// This description
#[utoipa::path(
    get, path = "/openapi.json", tag = "operations", security(()),
    responses((status = 200, description = "OpenAPI 3.1", body = Object)),
)]
pub async fn spec(State(api): Shared) -> Json<Value> {
    let mut spec = json!(super::routes(api.has_page).into_openapi());
    spec["info"] = json!({
        "title": "Rejoin",
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "version": env!("CARGO_PKG_VERSION"),
        "license": {"name": "MIT", "identifier": "MIT"},
    });
    spec["servers"] = json!([{"url": if api.base_path.is_empty() { "/" } else { &api.base_path }}]);
    spec["security"] = json!([{"bearer": []}]);
    spec["components"]["securitySchemes"] =
        json!({"bearer": {"type": "http", "scheme": "bearer", "description": "One of API_KEYS, or a user's JWT"}});

    let schemas = &mut spec["components"]["schemas"];
    // Objects may gain fields, so one may fit several kinds.
    for name in ["Event", "Block", "ResultPart"] {
        let kinds = schemas[name].as_object_mut().and_then(|schema| schema.shift_remove("oneOf"));
        schemas[name]["anyOf"] = kinds.into();
    }
    // The last kind stands for what a later version has stored.
    for name in ["Block", "ResultPart"] {
        schemas[name]["anyOf"].as_array_mut().and_then(Vec::pop);
    }

    schemas["OpenAiRefusal"] = super::openai::error_schema();

    let refusal = |path: &str| {
        let schema = format!("#/components/schemas/{}Refusal", if path.starts_with("/v1/") { "OpenAi" } else { "" });
        json!({
            "description": "A refusal, or a turn that failed. 429 and 503 carry Retry-After",
            "content": {"application/json": {"schema": {"$ref": schema}}},
        })
    };
    let paths = spec["paths"].as_object_mut().expect("a description has paths");
    *paths = std::mem::take(paths).into_iter().map(|(path, item)| (path.replace("{*", "{"), item)).collect();
    let items = paths.iter_mut().filter_map(|(path, item)| Some((path, item.as_object_mut()?)));
    for (path, operation) in items.flat_map(|(path, item)| item.values_mut().map(move |operation| (path, operation))) {
        if let Some(data) = operation.pointer_mut("/responses/200/content/text~1event-stream/schema") {
            *data = frame(data.take());
        }
        for class in ["4XX", "5XX"] {
            if operation["responses"][class].is_null() {
                operation["responses"][class] = refusal(path);
            }
        }
    }
    Json(spec)
}

/// Handlers declare a stream's `data`, but tools that check streams expect the schema of a whole frame.
fn frame(data: Value) -> Value {
    let mut text = json!({"type": "string"});
    if data.get("$ref").is_some() {
        text = json!({"type": "string", "contentMediaType": "application/json", "contentSchema": data});
    }
    let (id, event) = (json!({"type": "string"}), json!({"type": "string"}));
    json!({"type": "object", "properties": {"id": id, "event": event, "data": text}})
}
