//! `rejoin check`: tries everything that a start depends on, and prints a line for each.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::timeout;

use crate::{
    Rejoin,
    agent::Agent,
    config::Settings,
    http::Access,
    model::{Model, Request, history::Exchange},
    protocol::clip,
    store,
};

const WAIT: Duration = Duration::from_secs(20);

/// Says whether all is well.
pub async fn run(rejoin: Rejoin, settings: Settings) -> bool {
    let services = match Access::new(&settings) {
        Ok(_) => rejoin.services(&settings, tokio::sync::mpsc::channel(1).0).await,
        Err(error) => Err(error),
    };
    let mut is_well = report("settings", services.as_ref().map(|_| "valid".into()).map_err(ToString::to_string));
    let database =
        store::check(&settings.store).await.map(String::from).map_err(|error| format!("{error}. Check DATABASE_URL"));
    is_well &= report("database", database);
    let Ok(services) = services else { return false };

    services.tools.connect(&services.secrets);
    for agent in services.agents.all() {
        let subject =
            if services.agents.has_folder() { format!("agent {}, model", agent.name) } else { "model".into() };
        for model in &agent.models {
            let answer = timeout(WAIT, ask(&agent, model)).await;
            let answer =
                answer.unwrap_or_else(|_| Err("It did not answer in time. Check its URL and the network.".into()));
            let problem = |error| agent.redact(format!("{}: {error}", model.identity), &services.secrets);
            is_well &= report(&subject, answer.map(|()| format!("{} answers", model.identity)).map_err(problem));
        }
    }
    for (name, state) in services.tools.api_states().await {
        is_well &= report(&format!("OpenAPI document {name}"), state);
    }
    for (name, state) in services.tools.server_states().await {
        let advice =
            |problem| format!("{problem}. Check its URL, command and key in MCP_SERVER_URL, MCP_API_KEY or TOOLS_FILE");
        is_well &= report(&format!("MCP server {name}"), state.map(|count| format!("{count} tools")).map_err(advice));
    }
    for problem in services.names_without_tools().await {
        is_well &= report("tools", Err(problem));
    }
    for tool in services.tools.catalog().await.all() {
        let gate = services.policies.gate(tool).map_or("", |_| " (needs approval)");
        report(&format!("tool {}{gate}", tool.name()), Ok(clip(&tool.definition.description, 100).into()));
    }
    services.tools.close().await;
    is_well
}

async fn ask(agent: &Agent, model: &Model) -> Result<(), String> {
    let (messages, settings) = ([Exchange::asking("Say OK.")], &agent.settings);
    let (system, temperature, reasoning) = (&settings.system_prompt, settings.temperature, settings.reasoning);
    let request = Request { system, temperature, reasoning, ..Model::trial(&messages) };
    let mut chunks = model.stream(request).await.map_err(|error| error.message)?;
    while let Some(chunk) = chunks.next().await {
        chunk.map_err(|error| error.message)?;
    }
    Ok(())
}

fn report(subject: &str, outcome: Result<String, String>) -> bool {
    let (mark, detail) = match &outcome {
        Ok(detail) => ("ok  ", detail),
        Err(detail) => ("FAIL", detail),
    };
    let line = format!("{mark} {subject}: {detail}").replace(char::is_control, " ");
    // A closed pipe is no reason to panic.
    std::io::Write::write_all(&mut std::io::stdout(), format!("{line}\n").as_bytes()).ok();
    outcome.is_ok()
}
