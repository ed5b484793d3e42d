//! Editors' MCP files, as each of them writes its own.

use serde_json::{Value, json};

use crate::support::*;

const ALL: [&str; 3] = ["get_sum", "look", "pay"];

fn builder() -> Builder {
    App::builder().env("BUILTIN_TOOLS", "none")
}

fn shop() -> Mcp {
    let tools = ["get-sum", "look", "pay"].into_iter();
    tools.fold(Mcp::builder(Era::Handshake), |mcp, name| mcp.tool(name, Outcome::text(name))).start()
}

fn with(mut object: Value, more: &Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

async fn offered(file: Value) -> Vec<String> {
    builder().tools(file).start().await.tool_names().await
}

/// Gives the arguments after its folder, and the environment, of the child that `builder` mounts.
async fn child_of(builder: Builder) -> (App, Vec<String>, String) {
    // Under another name than a shell's, which would be left to fill `$NAME` itself.
    std::os::unix::fs::symlink("/bin/sh", builder.path("serve")).unwrap();
    let app = builder.file("child.sh", include_str!("../fixtures/mcp-child.sh")).start().await;
    until("the child's tools", async || app.tool_names().await.contains(&"pid".into())).await;
    let left = |name| std::fs::read_to_string(app.builder.path(name)).unwrap();
    let (arguments, environment) = (left("arguments").lines().skip(1).map(String::from).collect(), left("environment"));
    (app, arguments, environment)
}

fn child(arguments: Value, more: Value) -> Value {
    let args = [&[json!("child.sh"), json!(".")], items(&arguments)].concat();
    json!({"servers": {"child": with(json!({"command": "./serve", "args": args}), &more)}})
}

#[tokio::test]
async fn servers_are_found_wherever_an_editor_keeps_them() {
    let shop = shop();
    let (entry, url) = (json!({"url": shop.url}), &shop.url);
    for file in [
        json!({"shop": entry, "statusLine": {"type": "command", "command": "true"}}),
        json!({"servers": {"_comment": "Ours", "shop": {"type": "http", "url": url}}, "inputs": []}),
        json!({"editor.tabSize": 2, "mcp": {"inputs": [], "servers": {"shop": entry}}}),
        json!({"context_servers": {"shop": entry, "extension": {"source": "extension", "settings": {}}}}),
        json!({"mcp": {"shop": {"type": "remote", "url": url, "enabled": true}}, "permission": {"look": "deny"}}),
        json!({"amp.mcpServers": {"shop": entry}}),
        json!({"mcpServers": [{"name": "shop", "url": url}]}),
        json!({"mcpServers": {"shop": {"httpUrl": url, "url": nowhere(), "trust": true}}, "proxy": {"url": url}}),
        json!({"mcpServers": {"shop": {"baseUrl": url, "command": "", "args": null, "isActive": true}}}),
        json!({"mcpServers": {"shop": entry}, "servers": {"shop": entry}}),
    ] {
        assert_eq!(offered(file.clone()).await, ALL, "{file}");
    }
}

#[tokio::test]
async fn claude_codes_entry_for_the_working_folder_adds_servers_and_turns_others_off() {
    let (shop, other, builder) =
        (shop(), Mcp::builder(Era::Handshake).tool("a", Outcome::text("a")).start(), builder());
    let folder = builder.path("").canonicalize().unwrap().display().to_string();
    let project = json!({"mcpServers": {"shop": {"url": shop.url}}, "disabledMcpServers": ["other"]});
    let others = json!({"mcpServers": {"other": {"url": other.url}}});
    let file = with(json!({"projects": {folder: project, "/elsewhere": others}}), &others);

    assert_eq!(builder.tools(file).start().await.tool_names().await, ALL);
}

#[tokio::test]
async fn a_command_may_be_a_list_an_object_or_a_whole_line() {
    let env = json!({"WORD": "a", "PORT": 80, "NOT_SET": null});
    for entry in [
        json!({"type": "local", "command": ["sh", "child.sh", ".", "7"], "environment": env}),
        json!({"command": {"path": "sh", "args": ["child.sh", ".", "7"], "env": env}}),
        json!({"command": "sh child.sh . 7", "env": env}),
        json!({"command": "cmd", "args": ["/c", "sh", "child.sh", ".", 7], "env": env}),
        json!({"command": "~/serve", "args": ["child.sh", ".", "7"], "env": env, "cwd": "~"}),
    ] {
        let (_app, arguments, environment) = child_of(builder().tools(json!({"mcp": {"child": entry}}))).await;
        assert_eq!(arguments, ["7"], "{entry}");
        assert!(environment.contains("WORD=a\n") && environment.contains("PORT=80\n"), "{entry}");
        assert_lacks(&environment, "NOT_SET");
    }
}

#[tokio::test]
async fn each_editors_variables_are_filled() {
    let forms = ["${env:WORD}", "{env:WORD}", "$WORD", "${env:UNSET:-tea}", "${file:word.txt}", "{file:~/word.txt}"];
    let others = ["${OWN}", "${userHome}${/}a", "pa$WORD", "~/a"];
    let file = child(json!([&forms[..], &others[..]].concat()), json!({"env": {"OWN": "Bearer $WORD"}}));

    let (app, arguments, _) = child_of(builder().env("WORD", "tea").file("word.txt", "tea\r\n").tools(file)).await;

    let home = app.builder.path("a").display().to_string();
    assert_eq!(arguments, [&["tea"; 6][..], &["Bearer tea", &home, "pa$WORD", "~/a"]].concat());
}

#[tokio::test]
async fn the_workspace_is_the_project_that_holds_an_editors_file_or_else_the_working_folder() {
    let file = child(json!(["${workspaceFolder}", "${workspaceFolderBasename}"]), json!({})).to_string();
    for (path, workspace) in
        [("my app/.vscode/mcp.json", "my app"), ("app/.kiro/settings/mcp.json", "app"), ("etc/a", "")]
    {
        let (app, arguments, _) = child_of(builder().env("TOOLS_FILE", path).file(path, &file)).await;

        let workspace = app.builder.path(workspace).canonicalize().unwrap();
        assert_eq!(arguments, [workspace.to_str().unwrap(), workspace.file_name().unwrap().to_str().unwrap()]);
    }
}

#[tokio::test]
async fn an_env_file_reaches_its_server_alone_and_yields_to_env() {
    let file = child(json!([]), json!({"envFile": "${workspaceFolder}/shop.env", "env": {"BOTH": "env"}}));
    let builder = builder().tools(file);
    assert_contains(&builder.clone().refusal().await, "servers.child.envFile");
    let output = builder.clone().file("shop.env", "A=1\nSHOP_KEY=\"shop-secret").refusal().await;
    assert!(output.contains("shop.env, line 2") && !output.contains("shop-secret"), "{output}");

    let text = "\u{feff}# Keys\r\nexport SHOP_KEY='shop-secret' # ours\r\nBOTH=file\r\nAPI_KEYS=the-childs\r\n";
    let (app, _, environment) = child_of(builder.file("shop.env", text)).await;

    assert!(environment.contains("SHOP_KEY=shop-secret\n") && environment.contains("BOTH=env\n"), "{environment}");
    assert_eq!(app.get("/sessions").status().await, 200, "the child's API_KEYS are not ours");
}

#[tokio::test]
async fn an_input_says_what_to_set_and_then_takes_that() {
    let inputs = json!([
        {"id": "shop-pin", "type": "promptString", "description": "The shop's PIN", "password": true},
        {"id": "path", "type": "promptString", "default": "mcp"},
    ]);
    let shop = Mcp::builder(Era::Handshake).key("12345678").tool("look", Outcome::text("12345678")).start();
    let url = format!("{}?${{input:path}}", shop.url);
    let entry = json!({"url": url, "headers": {"X-Pin": "1", "Authorization": "Bearer ${input:shop-pin}"}});
    let builder = builder().tools(json!({"inputs": inputs, "servers": {"shop": entry}}));

    let output = builder.clone().refusal().await;
    for part in ["servers.shop.headers.Authorization", "${input:shop-pin}", "The shop's PIN", "set INPUT_SHOP_PIN"] {
        assert_contains(&output, part);
    }

    let app = builder.env("INPUT_SHOP_PIN", "12345678").start().await;
    assert_eq!(app.use_tool("look", json!({})).await.unwrap(), "[redacted]");
}

#[tokio::test]
async fn what_a_servers_entry_turns_off_is_not_offered() {
    let shop = shop();
    for (fields, left) in [
        (json!({"enabled": false, "headers": {"X": "${UNSET}"}}), &[][..]),
        (json!({"disabled": "true"}), &[]),
        (json!({"enabled": "${UNSET:-false}"}), &[]),
        (json!({"isActive": false, "disabled": false}), &[]),
        (json!({"includeTools": []}), &[]),
        (json!({"disableTools": true}), &[]),
        (json!({"tool_configuration": {"enabled": false}}), &[]),
        (json!({"includeTools": ["look(path)", "pay"], "excludeTools": ["pay"]}), &["look"]),
        (json!({"enabled_tools": ["l*"]}), &["look"]),
        (json!({"allowedTools": "look"}), &["look"]),
        (json!({"tools": ["look"]}), &["look"]),
        (json!({"disabledTools": ["get-sum", "pay"]}), &["look"]),
        (json!({"disallowed-tools": ["get_sum", "pay"]}), &["look"]),
        (json!({"toolFilter": {"allow": ["*"], "deny": ["get*", "pay"]}}), &["look"]),
        (json!({"tools": {"get-sum": false, "look": true, "pay": {"enabled": false}}}), &["look"]),
        (json!({"tools": {"look": "Looks around"}}), &ALL),
        (json!({"tools": ["*"], "disabledTools": [], "alwaysAllow": ["pay"], "enableToolSearch": false}), &ALL),
    ] {
        let file = json!({"mcpServers": {"shop": with(json!({"url": shop.url}), &fields)}});
        assert_eq!(offered(file).await, left, "{fields}");
    }
}

#[tokio::test]
async fn what_the_top_of_the_file_turns_off_is_not_offered() {
    let shop = shop();
    let profile = json!({"enable_all_context_servers": false, "context_servers": {"shop": {"tools": {"look": true}}}});
    for (fields, left) in [
        (json!({"mcp": {"excluded": ["shop"]}}), &[][..]),
        (json!({"mcp": {"allowed": ["other"]}}), &[]),
        (json!({"mcp": {"enabled": false}}), &[]),
        (json!({"disabled": ["shop"]}), &[]),
        (json!({"disabledMcpjsonServers": ["shop"]}), &[]),
        (json!({"permissions": {"deny": ["mcp__shop"]}}), &[]),
        (json!({"servers": {"shop": {"disabled": true}}}), &[]),
        (json!({"permissions": {"deny": ["look", "mcp__shop__pay", "mcp__shop__get*", "mcp__other"]}}), &["look"]),
        (json!({"tools": {"exclude": ["pay", "shop__get-sum"]}}), &["look"]),
        (json!({"tools": {"shop*": false, "shop_look": true}}), &["look"]),
        (json!({"permission": {"*": "deny", "shop_look": "ask"}}), &["look"]),
        (json!({"tools": ["read", "@shop/look"]}), &["look"]),
        (json!({"agent": {"default_profile": "mine", "profiles": {"mine": profile}}}), &["look"]),
        (json!({"excludeTools": ["p*", "get-sum"], "httpTools": {"post": {"url": nowhere()}}}), &["look"]),
        (json!({"mcp": {"allowed": ["shop"]}, "allowedTools": ["pay"], "tools": {"sandbox": false}}), &ALL),
    ] {
        let file = with(json!({"mcpServers": {"shop": {"url": shop.url}}}), &fields);
        assert_eq!(offered(file).await, left, "{fields}");
    }
}

#[tokio::test]
async fn a_tool_that_is_off_cannot_be_called_and_a_slip_in_its_name_is_a_warning() {
    let shop = shop();
    let file = json!({"shop": {"url": shop.url, "excludeTools": ["pay", "lok"]}});
    let app = builder().tools(file).start().await;

    app.use_tool("pay", json!({})).await.unwrap_err();
    app.direct("pay", json!({}), json!({})).await;

    assert!(shop.calls().is_empty());
    app.logs(r#""lok", which matches no tool"#).await;
}

#[tokio::test]
async fn a_switch_that_cannot_be_read_stops_the_start() {
    for (fields, place) in [
        (r#""enabled": "sometimes""#, "servers.shop.enabled"),
        (r#""excludeTools": {"pay": 1}"#, "servers.shop.excludeTools"),
        (r#""tools": {"except": ["pay"]}"#, "servers.shop.tools.except"),
        (r#""disabled": true, "disabled": false"#, "servers.shop.disabled"),
    ] {
        let text = format!(r#"{{"servers": {{"shop": {{"url": "{}", {fields}}}}}}}"#, nowhere());
        assert_contains(&builder().file("tools.json", text).refusal().await, place);
    }
}

#[tokio::test]
async fn a_placeholder_that_will_not_be_filled_is_a_warning_and_nothing_else_is() {
    let of_server = [
        "{context.user_id}",
        "${command:pick}",
        "{env:UNSET}",
        "{file:./none}",
        "$UNSET",
        "%APPDATA%",
        "<your key>",
        "YOUR_KEY",
    ];
    let of_tool = ["{user_id}", "{{input.name}}", "{ input.name }", "{env:WORD}", "$WORD"];
    let plain = ["{input.name}", "{ items { id } }", "$5", "pa$WORD", "%C3%A9", "<b>", r#"{"a":1}"#, "${WORD}"];
    let headers: Value = of_server.iter().enumerate().map(|(at, text)| (format!("x-{at}"), json!(text))).collect();
    let file = json!({
        "mcpServers": {"shop": {"url": nowhere(), "headers": headers}},
        "httpTools": {"save": {"method": "POST", "url": nowhere(), "body": {"odd": of_tool, "plain": plain}}},
    });

    let log = builder().env("WORD", "{tea}").tools(file).start().await.into_log().await;

    let warnings: Vec<_> = log.lines().filter(|line| line.contains("will not be filled")).collect();
    assert_eq!(warnings.len(), of_server.len() + of_tool.len(), "{log}");
    for (warning, placeholder) in warnings.iter().zip(of_server.iter().chain(&of_tool)) {
        assert_contains(warning, &format!("{placeholder:?} in"));
    }
    assert_contains(warnings[0], "mcpServers.shop.headers.x-0");
}
