//! Conversations that outgrow a small context.

use std::{collections::BTreeSet, ops::Range};

use super::{App, Builder, Client, ModelRequest, Reply, until};

pub fn facts(numbers: Range<usize>) -> BTreeSet<String> {
    numbers.map(|number| format!("FACT-{}", 100 + number)).collect()
}

pub fn facts_in(request: &ModelRequest) -> BTreeSet<String> {
    request.text.match_indices("FACT-").filter_map(|(at, _)| Some(request.text.get(at..at + 8)?.into())).collect()
}

pub fn is_summary_request(request: &ModelRequest) -> bool {
    request.system.starts_with("You keep notes")
}

impl Builder {
    /// A context of about eight turns of [`Client::talk`], and a model whose summaries keep every fact.
    pub fn small_context(self) -> Self {
        let summary = |request: &ModelRequest| Reply::says(&format!("Notes: {:?}", facts_in(request)));
        self.model.respond(move |request| is_summary_request(request).then(|| summary(request)));
        self.env("CONTEXT_MAX_TOKENS", 4000).env("BUILTIN_TOOLS", "calculate")
    }
}

impl Client {
    /// Turns of about 500 tokens, each with a fact.
    pub async fn talk(&self, session: &str, numbers: Range<usize>) {
        for fact in facts(numbers) {
            self.ask(session, &format!("{fact} {}", "lorem ipsum ".repeat(80))).await;
        }
    }

    pub fn summary_requests(&self) -> Vec<ModelRequest> {
        self.model.requests().into_iter().filter(is_summary_request).collect()
    }
}

impl App {
    /// Waits until this many summaries have had that outcome on this node: `written` or `failed`.
    pub async fn summaries(&self, outcome: &str, count: usize) {
        let sample = format!(r#"rejoin_summaries_total{{outcome="{outcome}"}} "#);
        until("a summary", async || {
            let metrics = self.get("/metrics").await.text;
            metrics
                .lines()
                .any(|line| line.strip_prefix(&sample).is_some_and(|so_far| so_far.parse::<usize>().unwrap() >= count))
        })
        .await;
    }
}
