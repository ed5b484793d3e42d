//! Where an OpenAPI document comes from, and what is said of its mistakes.

use serde_json::{Value, json};

use super::openapi::{document, json_body, mounting, to};
use crate::support::*;

fn one_operation() -> Value {
    document(json!({"/orders": {"get": {"operationId": "listOrders"}}}), json!({}))
}

fn with_entry(entry: Value) -> Builder {
    App::builder().env("BUILTIN_TOOLS", "none").tools(json!({"openApis": {"shop": entry}}))
}

#[tokio::test]
async fn yaml_is_read_as_people_save_it_from_beside_the_tools_file() {
    let api = Api::answering(200, json!({}));
    let yaml = "\u{feff}# The shop
openapi: 3.1
servers:
  - url: '{address}/{version}'
    variables: {address: {default: 'ADDRESS'}, version: {default: 2}}
x-shared: &query {in: query, schema: {type: string, enum: [NO, 007, 1, 2024-01-01], default: ~}}
paths:
  /orders:
    get:
      operationId: listOrders
      parameters:
        - {<<: *query, name: on}
      responses:
        200: {description: Done, x-example: {null: .inf, true: 1e999, 1.5: 99999999999999999999}}
";
    let builder = App::builder().file("conf/shop.yml", yaml.replace("ADDRESS", &api.url).replace('\n', "\r\n"));
    let tools = json!({"openApis": {"shop": {"spec": "shop.yml"}}});
    let app = builder.file("conf/tools.json", tools.to_string()).env("TOOLS_FILE", "conf/tools.json").start().await;

    for choice in ["NO", "007", "1", "2024-01-01"] {
        app.use_tool("listOrders", json!({"on": choice})).await.unwrap();
        assert_eq!(api.last().target, format!("/2/orders?on={choice}"));
    }
}

#[tokio::test]
async fn a_document_whose_url_is_down_at_the_start_is_mounted_once_it_is_up() {
    let api = Api::answering(503, json!({}));
    let app = with_entry(json!({"spec": format!("{}/docs/openapi.json?key=secret-key", api.url)})).start().await;
    app.logs("/docs/openapi.json: it answered 503").await;
    assert_eq!(app.tool_names().await, [""; 0]);
    let (status, report) = app.builder.clone().arg("check").run().await;
    assert!(!status.success() && report.contains("FAIL OpenAPI document shop"), "{report}");

    let mut document = one_operation();
    document["servers"] = json!([{"url": "../v1"}]);
    api.answer(Answer::json(document));
    until("the tool", async || app.tool_names().await == ["listOrders"]).await;

    app.use_tool("listOrders", json!({})).await.unwrap();
    assert_eq!(api.last().target, "/v1/orders");
    assert_lacks(&app.into_log().await, "secret-key");
}

#[tokio::test]
async fn only_the_services_own_origin_gets_its_key_with_a_request_for_the_document() {
    let elsewhere = Api::answering(200, one_operation());
    let moved = Answer::default().status(302).header("location", &elsewhere.url);
    let api = Api::serving(move |_| moved.clone());
    let headers = json!({"X-Key": "k", "Authorization": "Bearer {caller.token}"});
    let app = with_entry(json!({"spec": api.url, "baseUrl": api.url, "headers": headers})).start().await;

    until("the tool", async || app.tool_names().await == ["listOrders"]).await;

    assert_eq!((api.last().header("x-key"), api.last().header("authorization")), (Some("k"), None));
    assert_eq!(elsewhere.last().header("x-key"), None);
}

#[tokio::test]
async fn an_operation_that_cannot_be_a_tool_costs_only_itself_and_its_place_is_named() {
    let elsewhere = Api::answering(200, json!({"type": "object"}));
    let with_parameter = |parameter: Value| json!({"get": {"parameters": [parameter]}});
    let paths = json!({
        "/good": {"get": {"operationId": "good", "paramters": [], "responses": {"200": {"$ref": "#/nothing"}}}, "psot": {}},
        "/twice": {"get": {"operationId": "good"}},
        "/slip": {"post": {"requestBody": json_body(json!({"properties": {"order": to("Oder")}}))}},
        "/remote": {"post": {"requestBody": json_body(json!({"$ref": elsewhere.url}))}},
        "/file": {"post": {"requestBody": json_body(json!({"$ref": "tools.json#/openApis"}))}},
        "/upload": {"post": {"requestBody": {"content": {"multipart/form-data": {}}}}},
        "/where": with_parameter(json!({"name": "a", "in": "qeury"})),
        "/cookie": with_parameter(json!({"name": "sid", "in": "cookie", "required": true})),
        "/circle": with_parameter(json!({"$ref": "#/paths/~1circle/get/parameters/0"})),
        "/../up": {"get": {}},
        "/odd": {"get": 5},
        "/off": {"get": {"operationId": "off", "parameters": 5}},
    });
    let (builder, _api) = mounting(&document(paths, json!({"Order": {}})), json!({"excludeTools": ["off", "godo"]}));
    let app = builder.start().await;

    assert_eq!(app.tool_names().await, ["good"]);

    let log = app.into_log().await;
    for (place, said) in [
        ("shop.json: paths./good.get.paramters", r#"did you mean "parameters"?"#),
        ("shop.json: paths./good.psot", r#"did you mean "post"?"#),
        ("shop.json: paths./twice.get", "an earlier operation"),
        (
            "shop.json: paths./slip.post",
            r##"requestBody: order: the reference "#/components/schemas/Oder" leads nowhere"##,
        ),
        ("shop.json: paths./slip.post", r#"did you mean "Order"?"#),
        ("shop.json: paths./remote.post", "leaves the document"),
        ("shop.json: paths./file.post", "leaves the document"),
        ("shop.json: paths./upload.post", "multipart/form-data"),
        (
            "shop.json: paths./where.get",
            r#"parameters.0.in: expected path, query, header or cookie; did you mean "query"?"#,
        ),
        ("shop.json: paths./cookie.get", "set Cookie in headers"),
        ("shop.json: paths./circle.get", "in a circle"),
        (r#""godo", which matches no tool"#, r#"did you mean "good"?"#),
        ("mounted", "1 tools, 10 operations left out"),
    ] {
        assert!(log.lines().any(|line| line.contains(place) && line.contains(said)), "{place}: {said}\n{log}");
    }
    assert_eq!((log.contains("/off"), elsewhere.requests().len()), (false, 0));
}

#[tokio::test]
async fn a_file_that_is_of_no_use_stops_the_start_and_is_named() {
    let aliases: String =
        (1..12).map(|at| format!("a{at}: &a{at} [{}]\n", format!("*a{},", at - 1).repeat(9))).collect();
    for (content, said) in [
        (" \n".into(), "it is empty"),
        ("<!doctype html>".into(), "a web page"),
        ("{\n\"openapi\": \"3.0.0\"\n\"paths\": {}}".into(), "line 3"),
        ("openapi: 3.0.0\npaths: {}\npaths: {}".into(), "line 3"),
        ("swagger: '2.0'".into(), "Swagger 2"),
        ("name: shop".into(), "not an OpenAPI document"),
        ("openapi: 3.0.0\npaths: []".into(), "paths: expected an object"),
        (one_operation().to_string(), "it names no servers; set baseUrl"),
        (format!("a0: &a0 x\n{aliases}"), "not valid YAML"),
        (" ".repeat((32 << 20) + 1), "larger than 32 MiB"),
    ] {
        let refusal = with_entry(json!({"spec": "shop.yaml"})).file("shop.yaml", content).refusal().await;
        for part in ["tools.json: openApis.shop.spec: ", "shop.yaml: ", said] {
            assert_contains(&refusal, part);
        }
    }
}

#[tokio::test]
async fn a_mistake_in_an_entry_stops_the_start_and_names_its_field() {
    let url = nowhere();
    for (entry, said) in [
        (json!({"spec": "missing.json"}), "missing.json: it cannot be read"),
        (json!({"spec": url, "exludeTools": []}), r#"did you mean "excludeTools"?"#),
        (json!({"spec": url, "includeTools": 5}), "openApis.shop.includeTools: expected a list"),
        (json!({"spec": url, "baseUrl": "shop.test"}), "openApis.shop.baseUrl: expected a URL"),
        (json!({"spec": url, "baseUrl": format!("{url}/{{caller.token}}")}), "openApis.shop.baseUrl: {caller.token}"),
        (json!({"spec": format!("{url}/{{caller.token}}")}), "openApis.shop.spec: {caller.token}"),
        (json!({"spec": url, "headers": {"X-Tenant": "{input.tenant}"}}), "openApis.shop.headers: {input."),
    ] {
        assert_contains(&with_entry(entry).refusal().await, said);
    }
}
