//! Our tools as an MCP server. It keeps no sessions, so any node can answer any request.

use std::sync::Arc;

use axum::{
    extract::{FromRequest, Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
    },
    service::RequestContext,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde_json::Value;

use super::{
    Shared,
    access::{Trusted, USER_TOKEN},
    body::Body,
    error::{ApiError, Result},
    extract,
};
use crate::{
    agent::Opening,
    protocol::{Context, clip},
    session::{Caller, Refusal, Sessions, Trail, TurnRequest},
    telemetry::Span,
    tool::{CallerToken, Mounted},
};

/// The transport's own refusal is read only to quote its start.
const REFUSAL_MAX_BYTES: usize = 64 << 10;

/// Serves one request.
#[derive(Clone)]
struct Tools {
    sessions: Arc<Sessions>,
    caller: Caller,
    trail: Trail,
    caller_token: Option<CallerToken>,
}

impl Tools {
    fn context(&self, request: &RequestContext<RoleServer>) -> std::result::Result<Context, ErrorData> {
        let invalid = |problem: String| ErrorData::invalid_params(format!("_meta.execution_context: {problem}"), None);
        let sent = request.meta.get("execution_context").filter(|sent| !sent.is_null());
        let sent =
            sent.map(|sent| Body(sent.clone()).parse::<Context>()).transpose().map_err(|error| invalid(error.error))?;
        self.sessions.context_for(&self.caller, sent.as_ref(), None).map_err(|refusal| invalid(refusal.to_string()))
    }

    /// MCP has no way to wait for an approval, or for a client.
    fn serves(&self, tool: &Mounted) -> bool {
        self.sessions.services.policies.gate(tool).is_none() && !tool.definition.is_for_client()
    }
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().build();
        ServerConfig::new(capabilities).with_server_info(Implementation::new("rejoin", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        request: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        let (context, catalog) = (self.context(&request)?, self.sessions.services.tools.catalog().await);
        let tools = catalog.offered_to(&context).filter(|tool| self.serves(tool)).map(|tool| {
            let mut schema = tool.schema().as_object().cloned().unwrap_or_default();
            schema.insert("type".into(), "object".into());
            let listed = Tool::new(tool.name().to_owned(), tool.definition.description.clone(), schema);
            listed.with_annotations(ToolAnnotations::new().read_only(tool.definition.is_read_only))
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let mut trail = self.trail.clone();
        if let Some(traceparent) = request.meta.get("traceparent").and_then(Value::as_str) {
            trail.parent = Span::remote(traceparent);
        }
        let opening = Opening::Call {
            name: params.name.into(),
            input: params.arguments.unwrap_or_default().into(),
            approval: None,
            form: None,
        };
        let context = Some(self.context(&request)?);
        let turn = TurnRequest { context, trail, caller_token: self.caller_token.clone(), ..TurnRequest::default() };
        let result = match self.sessions.call_tool(&self.caller, turn, opening).await {
            Ok((result, _)) if result.is_error() => CallToolResult::error(vec![ContentBlock::text(result.text())]),
            Ok((result, _)) => CallToolResult::success(vec![ContentBlock::text(result.text())]),
            Err(unknown @ Refusal::NoTool(_)) => return Err(ErrorData::invalid_params(unknown.to_string(), None)),
            Err(refusal) => CallToolResult::error(vec![ContentBlock::text(refusal.to_string())]),
        };
        Ok(result.into())
    }
}

/// The tools, less those that need approval, as an MCP server (Streamable HTTP)
///
/// The context comes from `_meta.execution_context`.
#[utoipa::path(
    post, path = "/mcp", tag = "tools", operation_id = "mcp",
    request_body(
        content = Object,
        description = "A JSON-RPC message",
        example = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
    ),
    responses(
        (
            status = 200,
            description = "The JSON-RPC answer",
            content((Object = "application/json"), (Object = "text/event-stream")),
        ),
        (status = 202, description = "A notification was taken"),
        (status = "4XX", description = "A refusal, or a JSON-RPC error", body = Object),
    ),
)]
pub async fn post(State(api): Shared, Trusted(caller): Trusted, request: Request) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let caller_token = api.access.caller_token(&caller, &parts.headers);
    // The library keeps a request's headers, and may log them.
    parts.headers.remove(USER_TOKEN);
    let tools = Tools { sessions: api.sessions.clone(), caller, trail: extract::trail(&parts.headers), caller_token };
    // Read here, for the limits and the refusals of every other route.
    let Body(message) = Body::from_request(Request::from_parts(parts.clone(), body), &api).await?;
    // `Caller` has already checked the Host and the Origin.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let service =
        StreamableHttpService::new(move || Ok(tools.clone()), Arc::new(NeverSessionManager::default()), config);
    let response =
        service.handle(Request::from_parts(parts, axum::body::Body::from(message.to_string()))).await.into_response();
    let is_json =
        extract::header_text(response.headers(), "content-type").is_some_and(|media_type| media_type.contains("json"));
    if response.status().is_success() || is_json {
        return Ok(response);
    }
    let status = Some(response.status()).filter(|status| status.is_client_error() && status.as_u16() != 415);
    let said = axum::body::to_bytes(response.into_body(), REFUSAL_MAX_BYTES).await.unwrap_or_default();
    let error = format!("This is not a valid MCP request: {}", clip(&String::from_utf8_lossy(&said), 500));
    Err(ApiError::new(status.unwrap_or(StatusCode::BAD_REQUEST), "invalid_request", error))
}

/// The server sends nothing unasked
#[utoipa::path(
    get, path = "/mcp", tag = "tools", operation_id = "mcp_listen",
    responses((status = 405, description = "Always", body = ApiError)),
)]
pub async fn get(_: Trusted) -> impl IntoResponse {
    ([("allow", "POST")], ApiError::wrong_method().await)
}

/// The server has no sessions to end
#[utoipa::path(
    delete, path = "/mcp", tag = "tools", operation_id = "mcp_end",
    responses((status = 405, description = "Always", body = ApiError)),
)]
pub async fn delete(trusted: Trusted) -> impl IntoResponse {
    get(trusted).await
}
