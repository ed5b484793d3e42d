//! An MCP server that sends the bytes that a test gives it, over any transport.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    body::Body,
    http::{Method, StatusCode},
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::{Answer, Api, Builder, api::Request};

#[derive(Clone, Copy, Debug)]
pub enum Carrier {
    Json,
    Events,
    HttpSse,
    Stdio,
}

impl Carrier {
    pub const ALL: [Self; 4] = [Self::Json, Self::Events, Self::HttpSse, Self::Stdio];
}

const GREETING: &str =
    r#"{"protocolVersion":"2024-11-05","capabilities":{},"serverInfo":{"name":"raw","version":"1"}}"#;

/// It exits at any method that it does not know, as some older servers do.
const CHILD: &str = r#"cd "$1" || exit
while IFS= read -r line; do
  id=${line#*\"id\":}
  case $line in
    *'"notifications/'*) continue ;;
    *'"initialize"'*) result=greeting ;;
    *'"tools/list"'*) result=list ;;
    *'"tools/call"'*) result=result; printf '%s\n' "$line" >>calls ;;
    *) exit 1 ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$(cat "$result")"
done"#;

#[derive(Clone)]
pub struct RawMcp {
    list: String,
    /// What every call gives.
    result: String,
    methods: Arc<Mutex<Vec<String>>>,
    calls: Arc<Mutex<String>>,
}

impl RawMcp {
    /// With one tool, named `tool`.
    pub fn giving(result: &str) -> Self {
        let (methods, calls) = Default::default();
        Self { list: String::new(), result: result.into(), methods, calls }
            .listing(r#"{"name":"tool","inputSchema":{}}"#)
    }

    pub fn listing(self, tools: &str) -> Self {
        Self { list: format!(r#"{{"tools":[{tools}]}}"#), ..self }
    }

    /// The methods that came over HTTP.
    pub fn methods(&self) -> Vec<String> {
        self.methods.lock().clone()
    }

    /// The calls so far, as they were written.
    pub fn calls(&self, builder: &Builder) -> String {
        std::fs::read_to_string(builder.path("calls")).unwrap_or_else(|_| self.calls.lock().clone())
    }

    fn reply(&self, body: &str) -> Option<String> {
        let request: Value = serde_json::from_str(body).unwrap();
        let method = request["method"].as_str()?;
        self.methods.lock().push(method.into());
        let result = match method {
            "initialize" => GREETING,
            "tools/list" => &self.list,
            "tools/call" => {
                self.calls.lock().push_str(body);
                &self.result
            }
            _ => return None,
        };
        Some(format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, request["id"]))
    }

    /// As a Streamable HTTP server.
    pub fn answer(&self, request: &Request, carrier: Carrier) -> Answer {
        if request.method != Method::POST {
            return Answer::default().status(405);
        }
        match (self.reply(&request.body), carrier) {
            (None, _) => Answer::default().status(202),
            (Some(reply), Carrier::Events) => Answer::of("text/event-stream", format!("data: {reply}\r\n\r\n")),
            (Some(reply), _) => Answer::of("application/json", reply),
        }
    }

    /// Gives its URL.
    pub fn over_http_sse(&self, endpoint: &str) -> String {
        let (server, listener) = (self.clone(), Arc::new(Mutex::new(mpsc::unbounded_channel().0)));
        let (first, poster) = (format!("event: endpoint\ndata: {endpoint}\n\n"), listener.clone());
        let listen = async move || {
            let (sender, frames) = mpsc::unbounded_channel();
            *listener.lock() = sender;
            let frames = stream::iter([first]).chain(UnboundedReceiverStream::new(frames));
            ([("content-type", "text/event-stream")], Body::from_stream(frames.map(Ok::<_, Infallible>)))
        };
        let take = async move |body: String| {
            if let Some(reply) = server.reply(&body) {
                poster.lock().send(format!("event: message\ndata: {reply}\n\n")).ok();
            }
            StatusCode::ACCEPTED
        };
        super::serve(Router::new().route("/sse", get(listen)).route("/messages", post(take))) + "/sse"
    }

    /// Its tools are the only ones.
    pub fn mount(&self, builder: Builder, carrier: Carrier) -> Builder {
        let server = self.clone();
        let entry = match carrier {
            Carrier::HttpSse => json!({"type": "sse", "url": self.over_http_sse("/messages?session=1")}),
            Carrier::Stdio => json!({"command": "sh", "args": [builder.path("child.sh"), builder.path("")]}),
            _ => json!({"url": Api::serving(move |request| server.answer(request, carrier)).url}),
        };
        let builder = builder
            .file("child.sh", CHILD)
            .file("greeting", GREETING)
            .file("list", &self.list)
            .file("result", &self.result);
        builder.tools(json!({"mcpServers": {"raw": entry}})).env("BUILTIN_TOOLS", "none")
    }
}
