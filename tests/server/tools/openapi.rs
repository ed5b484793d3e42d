//! An OpenAPI document's operations: the input that the model is shown, and the requests that are made of it.

use serde_json::{Value, json};

use crate::support::*;

pub fn document(paths: Value, schemas: Value) -> Value {
    json!({"openapi": "3.0.3", "info": {"title": "Shop", "version": "1"}, "paths": paths, "components": {"schemas": schemas}})
}

pub fn json_body(schema: Value) -> Value {
    json!({"required": true, "content": {"application/json": {"schema": schema}}})
}

pub fn to(schema: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{schema}")})
}

/// Mounts a document as `shop`, on a new service. `baseUrl` in `entry` is what follows that service's address.
pub fn mounting(document: &Value, mut entry: Value) -> (Builder, Api) {
    let api = Api::answering(200, json!({}));
    entry["spec"] = json!("shop.json");
    entry["baseUrl"] = json!(format!("{}{}", api.url, entry["baseUrl"].as_str().unwrap_or_default()));
    let builder = App::builder().env("BUILTIN_TOOLS", "none").file("shop.json", document.to_string());
    (builder.tools(json!({"openApis": {"shop": entry}})), api)
}

async fn mount(paths: Value, schemas: Value) -> (App, Api) {
    let (builder, api) = mounting(&document(paths, schemas), json!({}));
    (builder.start().await, api)
}

fn parameter(name: &str, location: &str, mut more: Value) -> Value {
    (more["name"], more["in"]) = (json!(name), json!(location));
    more
}

fn shown(app: &App, tool: &str) -> Value {
    app.model.last().tools.into_iter().find(|shown| shown.name == tool).unwrap().schema
}

fn fields(schema: &Value) -> Vec<&str> {
    schema["properties"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[tokio::test]
async fn parameters_and_body_fields_are_one_input_in_which_each_has_a_name_of_its_own() {
    let order = json!({"required": ["id", "created"], "properties": {
        "id": {"type": "integer"}, "body_id": {}, "created": {"readOnly": true},
        "note": {"type": "string", "enum": ["gift"], "nullable": true},
    }});
    let path = json!({
        "parameters": [parameter("id", "path", json!({})), parameter("page", "query", json!({"required": true}))],
        "put": {"operationId": "save", "requestBody": json_body(to("Order")), "parameters": [
            parameter("X-Reason", "header", json!({})), parameter("id", "query", json!({})), parameter("page", "query", json!({})),
        ]},
    });
    let (app, api) = mount(json!({"/orders/{id}": path}), json!({"Order": order})).await;

    let input = json!({"id": "a", "query_id": "b", "X-Reason": "c d", "body_body_id": 4, "body_id": 5, "note": null});
    app.use_tool("save", input).await.unwrap();

    let (request, schema) = (api.last(), shown(&app, "save"));
    assert_eq!(fields(&schema), ["id", "page", "query_id", "X-Reason", "body_body_id", "body_id", "note"]);
    assert_eq!(schema["required"], json!(["id", "body_body_id"]));
    assert_eq!((request.method.as_str(), request.target.as_str()), ("PUT", "/orders/a?id=b"));
    assert_eq!(
        (request.header("x-reason"), request.json()),
        (Some("c d"), json!({"id": 4, "body_id": 5, "note": null}))
    );
    assert!(request.header("idempotency-key").is_some());
    for (field, value) in [("created", json!(1)), ("note", json!("other"))] {
        let refusal = app.use_tool("save", json!({"id": "a", "body_body_id": 4, field: value})).await.unwrap_err();
        assert_contains(&refusal, field);
    }
}

#[tokio::test]
async fn each_style_is_written_as_openapi_says() {
    let (list, object) = (json!(["a,", "b c"]), json!({"x": 1, "y": "&"}));
    let cases = [
        ("path", json!({}), &list, "/a%2C,b%20c"),
        ("path", json!({"explode": true}), &object, "/x=1,y=%26"),
        ("path", json!({"style": "label", "explode": true}), &list, "/.a%2C.b%20c"),
        ("path", json!({"style": "matrix"}), &object, "/;v=x,1,y,%26"),
        ("path", json!({"style": "matrix", "explode": true}), &list, "/;v=a%2C;v=b%20c"),
        ("query", json!({}), &list, "?v=a%2C&v=b%20c"),
        ("query", json!({}), &object, "?x=1&y=%26"),
        ("query", json!({}), &Value::Null, ""),
        ("query", json!({"explode": false}), &list, "?v=a%2C,b%20c"),
        ("query", json!({"style": "pipeDelimited"}), &list, "?v=a%2C%7Cb%20c"),
        ("query", json!({"style": "spaceDelimited"}), &json!([1, 2]), "?v=1%202"),
        ("query", json!({"style": "deepObject"}), &object, "?v%5Bx%5D=1&v%5By%5D=%26"),
        ("query", json!({"content": {"application/json": {}}}), &json!({"x": 1}), "?v=%7B%22x%22%3A1%7D"),
    ];
    let path = |(at, (location, more, ..)): (usize, &(&str, Value, _, _))| {
        let mut declared = parameter("v", location, more.clone());
        declared["schema"] = json!({});
        let path = if *location == "path" { format!("/{at}/{{v}}") } else { format!("/{at}") };
        (path, json!({"get": {"operationId": format!("case{at}"), "parameters": [declared]}}))
    };
    let (app, api) = mount(cases.iter().enumerate().map(path).collect(), json!({})).await;

    for (at, (_, _, value, written)) in cases.iter().enumerate() {
        app.use_tool(&format!("case{at}"), json!({"v": value})).await.unwrap();
        assert_eq!(api.last().target, format!("/{at}{written}"));
    }
}

#[tokio::test]
async fn bodies_are_sent_as_forms_lists_text_or_alternatives() {
    let post = |id: &str, media_type: &str, media: Value| json!({"post": {"operationId": id, "requestBody": {"content": {"application/xml": {}, media_type: media}}}});
    let form = json!({
        "schema": {"properties": {"name": {}, "tags": {}, "items": {}}},
        "encoding": {"items": {"style": "deepObject", "explode": true}},
    });
    let kind = |kind: &str| json!({"required": ["kind", kind], "properties": {"kind": {"enum": [kind]}, kind: {}}});
    let json = "application/json";
    let paths = json!({
        "/form": post("form", "application/x-www-form-urlencoded", form),
        "/list": post("list", json, json!({"schema": {"type": "array", "items": {"type": "integer"}}})),
        "/text": post("text", "text/plain", json!({})),
        "/either": post("either", "application/vnd.shop+json", json!({"schema": {"oneOf": [kind("card"), kind("cash")]}})),
        "/free": post("free", json, json!({"schema": {"type": "object"}})),
        "/none": {"post": {"operationId": "none"}},
    });
    let (app, api) = mount(paths, json!({})).await;

    let form = json!({"name": "a&b", "tags": [1, 2], "items": [{"price": {"cents": 5}}]});
    let written = "name=a%26b&tags=1&tags=2&items%5B0%5D%5Bprice%5D%5Bcents%5D=5";
    for (tool, input, media_type, body) in [
        ("form", form, Some("application/x-www-form-urlencoded"), written),
        ("list", json!({"body": [1, 2]}), Some(json), "[1,2]"),
        ("text", json!({"body": "# \"Hi\""}), Some("text/plain"), "# \"Hi\""),
        (
            "either",
            json!({"kind": "cash", "cash": 1}),
            Some("application/vnd.shop+json"),
            r#"{"kind":"cash","cash":1}"#,
        ),
        ("free", json!({"any": [1]}), Some(json), r#"{"any":[1]}"#),
        ("none", json!({}), None, ""),
    ] {
        app.use_tool(tool, input).await.unwrap();
        let request = api.last();
        assert_eq!((request.header("content-type"), request.body.as_str()), (media_type, body));
        assert_eq!(request.header("content-length"), Some(body.len().to_string().as_str()));
    }
    assert_eq!(shown(&app, "either")["required"], json!(["kind"]));
}

#[tokio::test]
async fn a_long_number_keeps_its_digits_in_the_path_the_query_and_the_body() {
    let operation = json!({
        "operationId": "track",
        "parameters": [parameter("q", "query", json!({}))],
        "requestBody": json_body(json!({"properties": {"b": {}}})),
    });
    let (app, api) = mount(json!({"/{p}": {"post": operation}}), json!({})).await;
    let n = "9400123456789012345678";
    app.model.script([Reply::new().raw_call("a", "track", &format!(r#"{{"p":{n},"q":[{n}],"b":{n}}}"#))]);

    app.ask("s", "go").await;

    assert_eq!((api.last().target, api.last().body), (format!("/{n}?q={n}"), format!(r#"{{"b":{n}}}"#)));
}

#[tokio::test]
async fn the_model_cannot_leave_a_segment_or_set_what_the_file_sets() {
    let headers = ["x_tenant", "Host", "Authorization", "X-HTTP-Method-Override", "X-Note"];
    let mut parameters = Vec::from(headers.map(|name| parameter(name, "header", json!({}))));
    parameters.extend(["Owner", "filter"].map(|name| parameter(name, "query", json!({}))));
    let paths = json!({"/files/{name}": {"get": {"operationId": "read", "parameters": parameters}}});
    let entry = json!({"baseUrl": "/v1/?owner={context.user_id}", "headers": {"X-Tenant": "north"}});
    let (builder, api) = mounting(&document(paths, json!({})), entry);
    let app = builder.start().await;
    let read = |input| app.use_tool_as(json!({"user_id": "u1"}), "read", input);

    for name in ["", ".", ".."] {
        assert_contains(&read(json!({"name": name})).await.unwrap_err(), "name");
    }
    for (field, value) in
        [("x_tenant", json!("south")), ("filter", json!({"owner": "u2"})), ("X-Note", json!("a\r\nb: c"))]
    {
        read(json!({"name": "a", field: value})).await.unwrap_err();
    }
    read(json!({"name": "../%2e?#\\{name}"})).await.unwrap();

    assert_eq!(api.targets(), ["/v1/files/..%2F%252e%3F%23%5C%7Bname%7D?owner=u1"]);
    assert_eq!(api.last().header("x-tenant"), Some("north"));
    assert_eq!(fields(&shown(&app, "read")), ["name", "filter", "X-Note"]);
}

#[tokio::test]
async fn only_true_cycles_are_cut_and_the_parts_of_a_schema_are_merged() {
    let schemas = json!({
        "Price": {"type": "object", "properties": {"cents": {"type": "integer", "minimum": 0, "exclusiveMinimum": true}}},
        "Named": {"properties": {"id": {"allOf": [to("Id")]}, "name": {"type": "string", "pattern": "(?<"}}},
        "Id": {"type": "string", "readOnly": true},
        "Menu": {"type": "object", "properties": {"dishes": {"type": "array", "items": to("Dish")}}},
        "Dish": {"type": "object", "allOf": [to("Named"), {"required": ["id", "name"]}], "properties": {
            "small": to("Price"), "large": to("Price"), "menus": {"type": "array", "items": to("Menu")},
        }},
    });
    let tags = parameter("tags", "query", json!({"schema": {"type": "array", "items": {"type": "string"}}}));
    let operation = json!({"operationId": "add", "parameters": [tags], "requestBody": json_body(to("Dish"))});
    let (app, _api) = mount(json!({"/dishes": {"post": operation}}), schemas).await;

    app.use_tool("add", json!({"name": "Rice", "menus": [{"dishes": [{"name": "Soup"}]}]})).await.unwrap();
    assert_contains(&app.use_tool("add", json!({"name": "Rice", "large": {"cents": 0}})).await.unwrap_err(), "cents");

    let schema = shown(&app, "add");
    let field = |name: &str| &schema["properties"][name];
    assert_eq!(
        (fields(&schema), &schema["required"]),
        (vec!["tags", "name", "small", "large", "menus"], &json!(["name"]))
    );
    assert_eq!((fields(field("small")), fields(field("large"))), (vec!["cents"], vec!["cents"]));
    assert_eq!(field("tags")["items"], json!({"type": "string"}));
    assert_eq!(field("menus")["items"]["properties"]["dishes"]["items"], json!({"type": "object"}));
}

#[tokio::test]
async fn references_that_multiply_give_a_schema_of_bounded_size() {
    let level = |at: usize| {
        let fields: Value = (0..10).map(|field| (format!("f{field}"), to(&format!("L{}", (at + 1) % 30)))).collect();
        (format!("L{at}"), json!({"type": "object", "properties": fields}))
    };
    let paths = json!({"/": {"post": {"operationId": "wide", "requestBody": json_body(to("L0"))}}});
    let (app, api) = mount(paths, (0..30).map(level).collect()).await;
    let input = json!({"f0": {"f1": {"f2": {"f3": {"f4": {"f5": {}}}}}}});

    app.use_tool("wide", input.clone()).await.unwrap();

    assert_eq!((api.last().json(), fields(&shown(&app, "wide")["properties"]["f9"]).len()), (input, 10));
    assert!(shown(&app, "wide").to_string().len() < 64 << 10);
}

#[tokio::test]
async fn operations_follow_the_rules_of_any_http_tool() {
    let paths = json!({
        "/orders/{id}": {"get": {}, "head": {}, "post": {"operationId": "orders/refund"}, "delete": {"operationId": "orders/wipe"}},
        "/other": {"get": {"operationId": "other"}},
    });
    let headers = json!({"Authorization": "Bearer {caller.token}"});
    let entry =
        json!({"includeTools": ["*orders*"], "excludeTools": ["orders_wipe"], "roles": ["clerk"], "headers": headers});
    let (builder, api) = mounting(&document(paths, json!({})), entry);
    let app = builder.secured().env("APPROVAL_REQUIRED_TOOLS", "orders/refund").start().await;
    let token = user_token(json!({"sub": "alice", "roles": ["clerk"]}));
    let clerk = app.caller(&token);

    assert_eq!(app.caller(&user_token(json!({"sub": "bob"}))).tool_names().await, [""; 0]);
    let listing = clerk.get("/mcp/tools").await.ok();
    let listed: Vec<_> =
        items(&listing["tools"]).iter().map(|tool| (string(&tool["name"]), tool["readOnly"] == true)).collect();
    assert_eq!(listed, [("get_orders_by_id", true), ("head_orders_by_id", true), ("orders_refund", false)]);
    assert_contains(&clerk.use_tool("head_orders_by_id", json!({"id": 1})).await.unwrap(), r#""status":200"#);

    api.answer(Answer::default().status(504));
    app.model.script([Reply::calls("orders_refund", json!({"id": 1}))]);
    let paused = clerk.chat(json!({"message": "go"})).await.ok();
    assert_eq!(api.requests().len(), 1);
    let events = clerk.post("/chat/stream", answers(&paused, true)).events().await;
    assert_eq!(events.named("afterToolCallEvent")[0]["outcome"], "unknown");
    assert_eq!(api.last().header("authorization"), Some(format!("Bearer {token}").as_str()));
}
