//! Tools that the file declares as HTTP requests.

use serde_json::{Value, json};

use crate::support::*;

/// A server with one tool, named `tool`, at this path of a new service.
async fn declare(path: &str, mut tool: Value, builder: Builder) -> (App, Api) {
    let api = Api::answering(200, json!({"id": 7}));
    tool["description"] = json!("A tool");
    tool["url"] = json!(format!("{}{path}", api.url));
    (builder.tools(json!({"httpTools": {"tool": tool}})).start().await, api)
}

async fn get(path: &str) -> (App, Api) {
    declare(path, json!({}), App::builder()).await
}

#[tokio::test]
async fn a_placeholder_fills_one_segment_or_one_query_value() {
    let (app, api) = get("/items/{input.id}/view?tag={input.tag}&fixed=1").await;
    for (id, tag, target) in [
        (json!("a/b?c#d"), json!("x&fixed=2"), "/items/a%2Fb%3Fc%23d/view?tag=x%26fixed%3D2&fixed=1"),
        (json!("%2e%2e"), json!("a+b"), "/items/%252e%252e/view?tag=a%2Bb&fixed=1"),
        (json!("..\\ü\n"), json!("{input.id}"), "/items/..%5C%C3%BC%0A/view?tag=%7Binput.id%7D&fixed=1"),
        (json!(12), json!(1.5), "/items/12/view?tag=1.5&fixed=1"),
    ] {
        app.use_tool("tool", json!({"id": id, "tag": tag})).await.unwrap();
        assert_eq!(api.last().target, target);
    }
}

#[tokio::test]
async fn a_value_that_is_missing_or_would_change_the_path_is_an_error_result() {
    let (app, api) = get("/users/{context.user_id}/items/{input.id}").await;
    let user = |id| json!({"user_id": id});

    for input in [json!({}), json!({"id": null}), json!({"id": ""}), json!({"id": "."}), json!({"id": ".."})] {
        assert_contains(&app.use_tool_as(user("u1"), "tool", input).await.unwrap_err(), "id");
    }
    app.use_tool_as(user(".."), "tool", json!({"id": "a"})).await.unwrap_err();
    assert_contains(&app.use_tool("tool", json!({"id": "a", "user_id": "u1"})).await.unwrap_err(), "user_id");

    assert_eq!(api.requests().len(), 0);
}

#[tokio::test]
async fn other_input_is_the_query_of_a_get_and_never_repeats_what_the_file_sets() {
    let (app, api) = get("/shops/{input.shop}?user={context.user_id}&sort=name").await;
    let input = json!({"shop": "a", "user": "u2", "sort": "price", "q": "rice&user=u3", "limit": 5});

    app.use_tool_as(json!({"user_id": "u1"}), "tool", input).await.unwrap();

    let request = api.last();
    assert_eq!(request.target, "/shops/a?user=u1&sort=name&q=rice%26user%3Du3&limit=5");
    assert_eq!((request.method.as_str(), request.body.as_str(), request.header("idempotency-key")), ("GET", "", None));
}

#[tokio::test]
async fn other_input_is_the_body_of_other_methods_and_never_overrides_what_the_file_sets() {
    for method in ["POST", "PUT", "PATCH", "DELETE"] {
        let body = json!({"owner": "{context.user_id}", "flags": {"checked": false}, "note": "for {context.user_id}"});
        let tool = json!({"method": method, "body": body});
        let (app, api) = declare("/shops/{input.shop}?tenant=north", tool, App::builder()).await;
        let input = json!({"shop": "a", "owner": "u2", "flags": {"checked": true}, "tenant": "south", "price": 1.5});

        app.use_tool_as(json!({"user_id": "u\"1"}), "tool", input).await.unwrap();

        let request = api.last();
        assert_eq!((request.method.as_str(), request.target.as_str()), (method, "/shops/a?tenant=north"));
        assert_eq!(
            request.json(),
            json!({"owner": "u\"1", "flags": {"checked": false}, "note": "for u\"1", "price": 1.5})
        );
    }
}

#[tokio::test]
async fn each_call_with_side_effects_has_an_idempotency_key_of_its_own() {
    let (app, api) = declare("/", json!({"method": "POST"}), App::builder()).await;
    // Models reuse their ids from one session to the next.
    for session in ["a", "b"] {
        app.model.script([Reply::new().raw_call("call_0", "tool", "{}").raw_call("call_1", "tool", "{}")]);
        app.ask(session, "go").await;
    }

    let requests = api.requests();
    let keys: std::collections::HashSet<_> =
        requests.iter().filter_map(|call| call.header("idempotency-key")).collect();
    assert_eq!(keys.len(), 4);
}

#[tokio::test]
async fn headers_take_the_context_but_no_line_break_from_it() {
    let tool = json!({"headers": {"X-Tenant": "t-{context.attributes.tenant}"}});
    let (app, api) = declare("/", tool, App::builder()).await;
    let call = |attributes| app.use_tool_as(json!({"attributes": attributes}), "tool", json!({}));

    call(json!({"tenant": "north/east"})).await.unwrap();
    call(json!({"tenant": "north\r\nx-admin: 1"})).await.unwrap_err();
    assert_contains(&call(json!({})).await.unwrap_err(), "tenant");

    assert_eq!((api.requests().len(), api.last().header("x-tenant")), (1, Some("t-north/east")));
}

#[tokio::test]
async fn input_is_checked_against_the_schema_that_the_model_was_shown() {
    let schema =
        json!({"type": "object", "properties": {"price": {"type": "number", "minimum": 0}}, "required": ["price"]});
    let (app, api) = declare("/", json!({"inputSchema": schema}), App::builder().env("BUILTIN_TOOLS", "none")).await;

    for input in [json!({}), json!({"price": -1}), json!({"price": "1"})] {
        assert_contains(&app.use_tool("tool", input).await.unwrap_err(), "price");
    }

    assert_eq!((&app.model.last().tools[0].schema, api.requests().len()), (&schema, 0));
}

#[tokio::test]
async fn any_answer_becomes_a_result_and_a_redirect_is_not_followed() {
    let (app, api) = declare("/", json!({}), App::builder().env("TOOL_RESULT_MAX_BYTES", 1000)).await;
    let result = async |answer| {
        api.answer(answer);
        app.use_tool("tool", json!({})).await
    };

    assert_eq!(result(Answer::json(json!([{"id": 7}])).status(201)).await.unwrap(), r#"[{"id":7}]"#);
    assert_eq!(result(Answer::of("text/plain", "Just text.")).await.unwrap(), "Just text.");
    assert_contains(&result(Answer::of("text/plain", *b"caf\xe9")).await.unwrap(), "caf");
    assert_ne!(result(Answer::default().status(204)).await.unwrap(), "");
    assert!(result(Answer::json(json!(vec!["é"; 100_000]))).await.unwrap().len() < 1200);
    let conflict = result(Answer::json(json!({"error": "It exists."})).status(409)).await.unwrap_err();
    assert!(conflict.contains("409") && conflict.contains("It exists."), "{conflict}");
    let moved = Answer::default().status(307).header("location", &format!("{}/moved", api.url));
    assert_contains(&result(moved).await.unwrap_err(), "307");

    assert_eq!(api.targets(), ["/"; 7]);
}

#[tokio::test]
async fn after_a_time_out_a_get_may_be_tried_again_and_the_same_post_may_not() {
    for (method, second_status, unknown) in [("GET", "success", false), ("POST", "error", true)] {
        let (app, api) = declare("/", json!({"method": method}), App::builder().env("TOOL_TIMEOUT_MS", 1000)).await;
        api.answer(Answer::never());
        let gate = Gate::default();
        let again = Reply::new().wait(&gate).call("tool", json!({"b": 2, "a": 1})).call("tool", json!({"a": 9}));
        app.model.script([Reply::calls("tool", json!({"a": 1, "b": 2})), again]);
        let stream = app.begin("s", "go").await;
        api.called(1).await;
        api.answer(Answer::json(json!({})));
        gate.open();

        let events = stream.rest().await;

        assert_eq!(events.statuses(), ["error", second_status, "success"], "{method}");
        assert_eq!(events.results()[0].contains("unknown"), unknown);
        app.model.script([Reply::calls("tool", json!({"a": 1, "b": 2}))]);
        assert_eq!(app.turn("s", "try again").await.statuses(), ["success"], "the refusal ends with the turn");
    }
}

#[tokio::test]
async fn a_service_that_is_down_gives_an_error_result_without_the_url() {
    let tool = json!({"description": "A tool", "url": format!("{}/users/{{context.user_id}}", nowhere())});
    let app = App::builder().tools(json!({"httpTools": {"tool": tool}})).start().await;

    let error = app.use_tool_as(json!({"user_id": "private-id"}), "tool", json!({})).await.unwrap_err();

    assert_lacks(&error, "private-id");
}

#[tokio::test]
async fn a_gateways_error_on_a_write_is_an_unknown_outcome_that_is_not_repeated_even_after_a_pause() {
    for (status, outcomes) in [(502, "unknown"), (503, "unknown"), (504, "unknown"), (500, "ran")] {
        let gateway = Api::answering(status, json!({}));
        let tools = json!({"httpTools": {"charge": {"description": "Charge", "method": "POST", "url": gateway.url}}});
        let app = App::builder().tools(tools).env("APPROVAL_REQUIRED_TOOLS", "calculate").start().await;
        app.model.script([Reply::calls_each(&["charge"]), Reply::calculates(&["1"]), Reply::calls_each(&["charge"])]);

        let events = app.turn("s", "go").await;
        app.chat(answers(events.done(), true)).await.ok();

        assert_eq!(events.named("afterToolCallEvent")[0]["outcome"], outcomes);
        assert_eq!(gateway.requests().len(), if outcomes == "unknown" { 1 } else { 2 }, "{status}");
    }
}
