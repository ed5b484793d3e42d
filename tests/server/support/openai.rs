//! Requests to the routes under `/v1`.

use serde_json::{Value, json};

use super::*;

pub fn said(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

/// A client's tool, as Responses lists it. Chat Completions takes this form too.
pub fn look() -> Value {
    json!([{"type": "function", "name": "look", "parameters": {"type": "object"}}])
}

pub fn message_of(completion: Value) -> Value {
    completion["choices"][0]["message"].clone()
}

/// The result of the first call in a completion's message.
pub fn result_for(message: &Value, content: &str) -> Value {
    json!({"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": content})
}

pub fn item<'a>(response: &'a Value, kind: &str) -> &'a Value {
    items(&response["output"]).iter().find(|item| item["type"] == kind).unwrap()
}

pub fn output_for(response: &Value, output: &str) -> Value {
    json!({"type": "function_call_output", "call_id": item(response, "function_call")["call_id"], "output": output})
}

pub fn approval_of(response: &Value, approve: bool) -> Value {
    let id = &item(response, "mcp_approval_request")["id"];
    json!({"type": "mcp_approval_response", "approval_request_id": id, "approve": approve})
}

/// With one tool, `pay`, which has side effects.
pub fn bank() -> Mcp {
    Mcp::builder(Era::Handshake).tool("pay", Outcome::text("paid")).start()
}

fn for_default_agent(mut body: Value) -> Value {
    body.as_object_mut().unwrap().entry("model").or_insert("default".into());
    body
}

impl Client {
    pub fn complete(&self, body: Value) -> Call {
        self.post("/v1/chat/completions", for_default_agent(body))
    }

    pub fn respond(&self, body: Value) -> Call {
        self.post("/v1/responses", for_default_agent(body))
    }

    /// `rest` follows the response's id in the path.
    pub fn response(&self, response: &Value, rest: &str) -> Call {
        self.get(&format!("/v1/responses/{}{rest}", string(&response["id"])))
    }

    pub async fn has_sessions(&self, count: usize) {
        until("that many sessions", async || self.get("/health").await.ok()["sessions"] == count).await;
    }
}

/// The `error` of what must be a refusal in OpenAI's shape.
#[track_caller]
pub fn error_of(response: &Response, status: u16) -> Value {
    assert_eq!(response.status, status, "{}", response.text);
    let error = response.json()["error"].take();
    assert!(["message", "type", "code"].iter().all(|field| !string(&error[field]).is_empty()), "{error}");
    error
}
