//! Agents' files: how they are read, what a mistake does, and how a change applies.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::*;

async fn until_prompt(app: &App, prompt: &str) {
    until("the new prompt", async || {
        app.chat(json!({"message": "hi"})).await.ok();
        app.model.last().system == prompt
    })
    .await;
}

#[tokio::test]
async fn a_file_as_windows_saves_it_reads_as_a_clean_one() {
    let text =
        "\u{feff}\r\n--- \r\n# A comment\r\ndescription: no\r\ntools: []\r\n---\r\n\r\nOne.\r\n---\r\nTwo é.\r\n";
    for bytes in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        let app = App::builder().agent("default", bytes).agent("README", "").agent(".#lock", "").start().await;
        app.ask("s", "hi").await;
        assert_eq!((app.model.last().system.as_str(), app.model.last().tools.len()), ("One.\n---\nTwo é.", 0));
        assert_eq!(app.get("/agents").await.ok()["agents"], json!([{"name": "default", "description": "no"}]));
    }
}

#[tokio::test]
async fn a_mistake_stops_the_start_with_its_file_its_line_and_the_nearest_right_name() {
    for (front_matter, words) in [
        ("title: A\ndescripton: B", "a.md:3: descripton: there is no such field; did you mean \"description\"?"),
        ("title: A\n\ntools: [\nroles: b: c", "a.md:5"),
        ("model: antropic/claude", "did you mean \"anthropic\"?"),
        ("model: claude", "a.md:2: model: write PROVIDER/MODEL"),
        ("model: {provider: openai, model: m, baseURL: x}", "did you mean \"baseUrl\"?"),
        ("model: {provider: openai, model: m, apiKey: '${NO_SUCH_KEY}'}", "NO_SUCH_KEY is not set"),
        ("roles:", "a.md:2: roles: it has no value"),
        ("reasoning: hgih", "did you mean \"high\"?"),
        ("temperature: 7", "a.md:2: temperature"),
        ("outputSchema: {type: thing}", "a.md:2: outputSchema"),
    ] {
        assert_contains(&App::builder().agent("a", format!("---\n{front_matter}\n---\nHelp.")).refusal().await, words);
    }
    assert_contains(&App::builder().agent("a", "---\nroles: [staff]\nHelp.").refusal().await, "no closing ---");
    assert_contains(
        &App::builder().agent("a", "# A\n---\nroles: [staff]\n---\nHelp.").refusal().await,
        "first line must be ---",
    );
    assert_contains(&App::builder().env("AGENTS_DIR", "nowhere").refusal().await, "AGENTS_DIR");
}

#[tokio::test]
async fn check_tries_every_model_of_every_agent_and_reports_a_misspelt_tool() {
    let builder = App::builder().agent("a", "---\nmodel: [bedrock/one, bedrock/two]\ntools: [calculat]\n---\nHelp.");

    let (status, report) = builder.clone().arg("check").run().await;

    assert!(!status.success());
    assert_contains(&report, r#"a.md:3: tools: "calculat" matches no tool; did you mean "calculate"?"#);
    let asked: Vec<_> = builder.model.requests().into_iter().map(|request| request.model).collect();
    assert_eq!(asked, ["us.amazon.nova-pro-v1:0", "one", "two"]);
}

#[tokio::test]
async fn a_change_applies_to_the_next_turn_and_a_mistake_leaves_the_last_good_definition() {
    let (app, gate) = (App::builder().agent("default", "First.").start().await, Gate::default());
    app.model.script_for("slow", [Reply::new().wait(&gate).call("calculate", json!({"expression": "1"}))]);
    let running = app.begin("s", "slow").await;

    app.builder.clone().agent("default", "Second.");
    until_prompt(&app, "Second.").await;
    gate.open();
    running.rest().await.done();
    assert_eq!(app.model.last().system, "First.");

    for (text, words) in [("---\ntools: [\n---\nThird.", "default.md:"), ("", "the file is empty")] {
        app.builder.clone().agent("default", text);
        app.logs(words).await;
        app.ask("s", "hi").await;
        assert_eq!(app.model.last().system, "Second.");
    }
}

#[tokio::test]
async fn a_removed_agent_is_not_replaced_by_the_default() {
    let app = App::builder().agent("a", "First.").start().await;
    app.logs("every tool").await;
    app.chat(json!({"sessionId": "s", "agent": "a", "message": "hi"})).await.ok();

    std::fs::remove_file(app.builder.path("agents/a.md")).unwrap();

    until("it to be gone", async || items(&app.get("/agents").await.ok()["agents"]).len() == 1).await;
    assert_eq!(app.chat(json!({"sessionId": "s", "message": "hi"})).await.refused(404)["code"], "agent_not_found");
}

#[tokio::test]
async fn a_config_maps_swap_of_symbolic_links_is_noticed() {
    let builder = App::builder().env("AGENTS_DIR", "agents");
    let builder = builder.file("agents/..one/default.md", "First.").file("agents/..two/default.md", "Other.");
    let link = |target, name: &str| symlink(target, builder.path(&format!("agents/{name}"))).unwrap();
    link("..one", "..data");
    link("..data/default.md", "default.md");
    let app = builder.clone().start().await;
    until_prompt(&app, "First.").await;

    link("..two", "..data_tmp");
    std::fs::rename(builder.path("agents/..data_tmp"), builder.path("agents/..data")).unwrap();

    until_prompt(&app, "Other.").await;
}
