//! The tools file: how it may be saved, its variables, and its mistakes.

use serde_json::{Value, json};

use crate::support::*;

const DESCRIPTION: &str = "Café menu, 瓣脸 👩‍🔬";

fn menu() -> Value {
    json!({"httpTools": {"menu": {"description": DESCRIPTION, "url": format!("{}/menu", nowhere())}}})
}

fn builder() -> Builder {
    App::builder().env("BUILTIN_TOOLS", "none")
}

async fn descriptions(builder: Builder) -> Vec<String> {
    let listing = builder.start().await.get("/mcp/tools").await.ok();
    each(&listing["tools"], "description").into_iter().map(String::from).collect()
}

#[tokio::test]
async fn a_file_as_people_save_it_gives_the_same_tools() {
    let clean = format!("{:#}\n", menu());
    let escape = |unit: u16| if unit < 128 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
    for text in [
        clean.clone(),
        menu().to_string(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replacen('\n', "\r\n", 2),
        clean.replace('\n', "\r"),
        clean.replace("  ", "\u{a0}"),
        format!("// Ours\n{}", clean.replace("\n  }", ", /* more to come */\n  }, // the end")),
        format!("\n  \n{}\n\n", clean.replace("  ", "\t")),
        clean.encode_utf16().map(escape).collect(),
    ] {
        assert_eq!(descriptions(builder().file("tools.json", &text)).await, [DESCRIPTION], "{text:?}");
    }
}

#[tokio::test]
async fn tools_file_names_any_path_and_must_exist() {
    let path = "my files (copy 2)/outils-瓣脸.JSON";
    let named = builder().env("TOOLS_FILE", path);
    assert_contains(&named.clone().refusal().await, path);

    let both = named.file(path, menu().to_string()).file("tools.json", "not read");
    assert_eq!(descriptions(both).await, [DESCRIPTION]);
}

#[tokio::test]
async fn what_is_not_json_is_refused_with_its_line() {
    for (text, line) in [
        ("", 1),
        ("```json\n{}\n```", 1),
        ("{\n  \"httpTools\": {}\n  \"mcpServers\": {}\n}", 2),
        ("{\n  /* a comment\n}", 2),
        ("\u{feff}{\r\n\r\n  “httpTools”: {}\r\n}", 3),
    ] {
        let output = builder().file("tools.json", text).refusal().await;
        assert_contains(&output, "tools.json");
        assert_contains(&output, &format!("line {line}"));
    }
}

#[tokio::test]
async fn utf_16_is_known_by_its_mark_and_an_encoding_with_none_is_refused() {
    let utf16: Vec<_> = format!("\u{feff}{}", menu()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(descriptions(builder().file("tools.json", utf16)).await, [DESCRIPTION]);

    let windows_1252 = b"{\"componentTools\": {\"a\": {\"description\": \"Caf\xe9\", \"component\": \"card\"}}}";
    assert_contains(&builder().file("tools.json", windows_1252).refusal().await, "UTF-8");
}

#[tokio::test]
async fn a_mistake_is_reported_with_its_place() {
    let url = nowhere();
    let http =
        |field: &str, value: Value| json!({"httpTools": {"menu": {"description": "Menu", "url": url, field: value}}});
    let server = |entry: Value| json!({"mcpServers": {"docs": entry}});
    let form =
        |target| json!({"componentTools": {"ask": {"description": "A", "component": "form", "submitTo": target}}});
    for (tools, place) in [
        (json!({"httpTool": {}}), &["httpTool"][..]),
        (json!({"httpTools": {"menu": {"description": "Menu"}}}), &["httpTools.menu", "url"]),
        (http("url", json!("menu.example/today")), &["httpTools.menu", "url"]),
        (http("url", json!(format!("{url}/{{user_id}}"))), &["httpTools.menu", "placeholder"]),
        (http("url", json!(format!("{url}/{{context.name}}"))), &["httpTools.menu", "context.name"]),
        (http("url", json!("http://{input.host}/menu")), &["httpTools.menu", "url"]),
        (http("url", json!("${MENU_URL}/menu")), &["httpTools.menu", "MENU_URL"]),
        (http("url", json!(format!("{url}/${{input.id}}"))), &["httpTools.menu", "with no $"]),
        (http("enabled", json!(false)), &["httpTools.menu", "enabled"]),
        (http("method", json!("FETCH IT")), &["httpTools.menu", "method"]),
        (http("roles", json!("admin")), &["httpTools.menu.roles"]),
        (http("role", json!(["admin"])), &["httpTools.menu", "role"]),
        (http("headers", json!({"Bad Name": "x"})), &["httpTools.menu", "Bad Name"]),
        (http("inputSchema", json!({"type": "thing"})), &["httpTools.menu", "inputSchema"]),
        (server(json!({})), &["mcpServers.docs", "url", "command"]),
        (server(json!({"command": "sh", "args": "a b"})), &["mcpServers.docs.args"]),
        (form("missing"), &["componentTools.ask", "missing"]),
    ] {
        let output = builder().tools(tools).refusal().await;
        for part in place {
            assert_contains(&output, part);
        }
    }
}

#[tokio::test]
async fn a_tool_declared_twice_is_refused() {
    let card = r#"{"description": "A card", "component": "card"}"#;
    let text = format!(r#"{{"componentTools": {{"show": {card}, "show": {card}}}}}"#);
    assert_contains(&builder().file("tools.json", text).refusal().await, "show");
}

#[tokio::test]
async fn variables_are_expanded_once_and_stay_inside_their_string() {
    let api = Api::answering(200, json!({}));
    let body = json!({"set": "${SET:-no}", "unset": "${UNSET:-a:-b}", "empty": "${EMPTY:-default}", "plain": "$5"});
    let save = json!({"description": "Save", "method": "POST", "url": "${API_URL}/${FROM_FILE}", "body": body});
    let value = r#"", "x": "\ ${API_URL}"#;
    let builder = builder().tools(json!({"httpTools": {"save": save}})).file(".env", "FROM_FILE=items\n");
    let app = builder.env("API_URL", &api.url).env("SET", value).env("EMPTY", "").start().await;

    app.use_tool("save", json!({})).await.unwrap();

    assert_eq!(api.last().target, "/items");
    assert_eq!(api.last().json(), json!({"set": value, "unset": "a:-b", "empty": "default", "plain": "$5"}));
}

#[tokio::test]
async fn a_desktop_clients_file_works_as_it_is() {
    let server = |name| Mcp::builder(Era::Handshake).key("mcp-key").tool(name, Outcome::text(name)).start();
    let servers = ["a", "b", "c", "off"].map(server);
    let headers = json!({"Authorization": "Bearer ${MCP_KEY}"});
    let tools = json!({"globalShortcut": "", "preferences": {"theme": "dark"}, "mcpServers": {
        "a": {"type": "http", "url": servers[0].url, "headers": headers, "autoApprove": [], "timeout": 60},
        "b": {"type": "streamable-http", "url": servers[1].url, "headers": headers, "disabled": false},
        "c": {"serverUrl": servers[2].url, "headers": headers},
        "off": {"url": servers[3].url, "headers": {"Authorization": "${UNSET}"}, "disabled": true},
    }});

    let app = builder().env("MCP_KEY", "mcp-key").tools(tools).start().await;

    assert_eq!(app.tool_names().await, ["a", "b", "c"]);
}

#[tokio::test]
async fn tools_of_one_name_all_stay_usable_under_names_that_do_not_depend_on_who_is_up_first() {
    let server = |name| Mcp::builder(Era::Handshake).tool("find", Outcome::text(name)).start();
    let (one, two, api) = (server("one"), server("two"), Api::answering(200, json!("http")));
    let builder = App::builder().env("BUILTIN_TOOLS", "calculate").tools(json!({
        "mcpServers": {"first-one": {"url": one.url}, "second one": {"url": two.url}},
        "httpTools": {"calculate": {"description": "Not the built-in", "url": api.url}},
    }));
    let mut rounds = Vec::new();

    for late in [&one, &two] {
        late.network.cut().await;
        let app = builder.clone().start().await;
        assert_eq!(app.tool_names().await.len(), 3);
        late.network.mend();
        until("the late server", async || app.tool_names().await.len() == 4).await;
        let mut results = Vec::new();
        for name in app.tool_names().await {
            results.push((app.use_tool(&name, json!({"expression": "6*7"})).await.unwrap(), name));
        }
        results.sort_unstable();
        rounds.push(results);
    }

    assert_eq!(rounds[0], rounds[1]);
    assert!(rounds[0].contains(&(r#"{"result":42}"#.into(), "calculate".into())), "{rounds:?}");
    assert!(rounds[0].is_sorted_by(|a, b| a.0 < b.0), "each name reaches a tool of its own: {rounds:?}");
}
