//! Amazon Bedrock's ConverseStream, through the AWS SDK.

mod events;
mod transport;

use async_trait::async_trait;
use aws_config::{
    BehaviorVersion, Region, environment::EnvironmentVariableRegionProvider, meta::region::RegionProviderChain,
    profile::ProfileFileRegionProvider, retry::RetryConfig,
};
use aws_sdk_bedrockruntime::{
    Client,
    config::{ProvideCredentials, SharedCredentialsProvider, StalledStreamProtectionConfig, http::HttpResponse},
    error::{BuildError, ProvideErrorMetadata, SdkError},
    primitives::Blob,
    types::{
        ContentBlock, ConversationRole, InferenceConfiguration, Message, ReasoningContentBlock, ReasoningTextBlock,
        SystemContentBlock, Tool, ToolConfiguration, ToolInputSchema, ToolResultBlock, ToolResultContentBlock,
        ToolResultStatus, ToolSpecification, ToolUseBlock,
    },
};
use aws_smithy_types::{Document, Number};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tokio::sync::OnceCell;
pub use transport::BufferLimit;

use super::{
    Chunks, Fault, Identity, Model, ModelError, Request, ToolSpec,
    error::retry_after,
    history::{Exchange, Part},
    thinking::Tags,
};
use crate::{
    config::{self, ModelSettings},
    outbound,
    protocol::{Reasoning, Role},
};

const NO_CREDENTIALS: &str = "The model has no credentials. For Bedrock, set AWS_ACCESS_KEY_ID and \
    AWS_SECRET_ACCESS_KEY, AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK. For another provider, set ANTHROPIC_API_KEY, \
    OPENAI_API_KEY, GROQ_API_KEY or OPENAI_BASE_URL.";
const NO_ACCESS: &str = "Check the AWS credentials, AWS_REGION and BEDROCK_MODEL_ID, and that the account has \
    access to that model and may call bedrock:InvokeModelWithResponseStream.";

pub struct Bedrock {
    region: Option<String>,
    /// Set up at the first use: it reads profiles and root certificates.
    sdk: OnceCell<(Client, Option<SharedCredentialsProvider>)>,
    identity: Identity,
    /// Only Nova and Claude document a result's `status`; some others refuse it.
    takes_status: bool,
}

/// The SDK's usual settings, except that we retry and time out ourselves, and ask EC2's metadata for no region.
pub async fn connect(region: Option<String>) -> (Client, Option<SharedCredentialsProvider>) {
    let region = RegionProviderChain::first_try(region.map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else("us-east-1");
    let loader = aws_config::defaults(BehaviorVersion::latest());
    let shared = loader.region(region).retry_config(RetryConfig::disabled()).load().await;
    let own = aws_sdk_bedrockruntime::config::Builder::from(&shared)
        .http_client(transport::client())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
    (Client::from_conf(own.build()), shared.credentials_provider())
}

impl Bedrock {
    pub fn new(settings: &ModelSettings) -> Self {
        let model = settings.bedrock_model_id.clone().unwrap_or_else(|| "us.amazon.nova-pro-v1:0".into());
        let thinking_tags = if model.contains("nova") { Tags::Anywhere } else { Tags::AtStart };
        Self {
            region: settings.aws_region.clone(),
            sdk: OnceCell::new(),
            takes_status: model.contains("nova") || model.contains("claude"),
            identity: Identity { provider: "aws.bedrock", model, thinking_tags },
        }
    }

    async fn sdk(&self) -> &(Client, Option<SharedCredentialsProvider>) {
        self.sdk.get_or_init(|| Box::pin(connect(self.region.clone()))).await
    }

    fn message(&self, exchange: &Exchange) -> Result<Message, BuildError> {
        let role = if exchange.role == Role::User { ConversationRole::User } else { ConversationRole::Assistant };
        let content = exchange.parts.iter().filter_map(|part| self.block(part).transpose());
        Message::builder().role(role).set_content(Some(content.collect::<Result<_, _>>()?)).build()
    }

    fn block(&self, part: &Part) -> Result<Option<ContentBlock>, BuildError> {
        Ok(Some(match part {
            Part::Text(text) => ContentBlock::Text(text.to_string()),
            Part::Reasoning(Reasoning { redacted_content: Some(data), .. }) => {
                let bytes = BASE64_STANDARD.decode(data).map_err(BuildError::other)?;
                ContentBlock::ReasoningContent(ReasoningContentBlock::RedactedContent(Blob::new(bytes)))
            }
            Part::Reasoning(Reasoning { text, signature: Some(signature), .. }) => {
                let block = ReasoningTextBlock::builder().text(text).signature(signature).build()?;
                ContentBlock::ReasoningContent(ReasoningContentBlock::ReasoningText(block))
            }
            Part::Reasoning(_) => return Ok(None),
            Part::Call { id, name, input, .. } => ContentBlock::ToolUse(
                ToolUseBlock::builder().tool_use_id(id.as_ref()).name(name.as_ref()).input(document(input)).build()?,
            ),
            Part::Result { id, text, is_error } => ContentBlock::ToolResult(
                ToolResultBlock::builder()
                    .tool_use_id(id.as_ref())
                    .content(ToolResultContentBlock::Text(text.clone()))
                    .set_status((*is_error && self.takes_status).then_some(ToolResultStatus::Error))
                    .build()?,
            ),
        }))
    }
}

#[async_trait]
impl Model for Bedrock {
    async fn stream(&self, request: Request<'_>) -> Result<Chunks, ModelError> {
        let invalid = |error: BuildError| ModelError::new(Fault::Refused, outbound::causes(&error));
        let messages = request.messages.iter().map(|exchange| self.message(exchange));
        let tools = (!request.tools.is_empty()).then(|| {
            ToolConfiguration::builder().set_tools(Some(request.tools.iter().map(|spec| tool(spec)).collect())).build()
        });
        let inference = InferenceConfiguration::builder()
            .max_tokens(request.max_tokens)
            .set_temperature(request.temperature.map(|temperature| temperature as f32));
        let (client, _) = self.sdk().await;
        let reply = client
            .converse_stream()
            .model_id(&self.identity.model)
            .set_system((!request.system.is_empty()).then(|| vec![SystemContentBlock::Text(request.system.into())]))
            .set_messages(Some(messages.collect::<Result<_, _>>().map_err(invalid)?))
            .set_tool_config(tools.transpose().map_err(invalid)?)
            .inference_config(inference.build());
        let limit = BufferLimit::default();
        let response = reply.customize().interceptor(limit.clone()).send().await.map_err(refusal)?;
        Ok(events::decode(response, limit))
    }

    async fn missing_setting(&self) -> Option<String> {
        let has = |name| config::variable(name).is_some();
        if has("AWS_BEARER_TOKEN_BEDROCK") || has("AWS_ACCESS_KEY_ID") && has("AWS_SECRET_ACCESS_KEY") {
            return None;
        }
        let is_set = match &self.sdk().await.1 {
            Some(provider) => provider.provide_credentials().await.is_ok(),
            None => false,
        };
        (!is_set).then(|| NO_CREDENTIALS.into())
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }
}

fn tool(spec: &ToolSpec) -> Tool {
    let build = || {
        let schema = serde_json::from_str(spec.schema.get()).unwrap_or_default();
        let spec = ToolSpecification::builder().name(&spec.name).description(&spec.description);
        Tool::ToolSpec(spec.input_schema(ToolInputSchema::Json(document(&schema))).build().expect("the name is set"))
    };
    spec.for_bedrock.get_or_init(build).clone()
}

fn document(value: &Value) -> Document {
    match value {
        Value::Null => Document::Null,
        Value::Bool(flag) => Document::Bool(*flag),
        Value::String(text) => Document::String(text.clone()),
        Value::Number(number) => Document::Number(match (number.as_u64(), number.as_i64()) {
            (Some(whole), _) => Number::PosInt(whole),
            (_, Some(whole)) => Number::NegInt(whole),
            _ => Number::Float(number.as_f64().unwrap_or_default()),
        }),
        Value::Array(items) => Document::Array(items.iter().map(document).collect()),
        Value::Object(fields) => {
            Document::Object(fields.iter().map(|(name, field)| (name.clone(), document(field))).collect())
        }
    }
}

fn refusal<E: ProvideErrorMetadata + std::error::Error + 'static>(error: SdkError<E, HttpResponse>) -> ModelError {
    let said = words(&error);
    match error.raw_response().filter(|response| !response.status().is_success()) {
        Some(response) => {
            let status = if error.code() == Some("ThrottlingException") { 429 } else { response.status().as_u16() };
            let retry_after = retry_after(|name| response.headers().get(name));
            ModelError { retry_after, ..ModelError::from_status(status, &said).advising(NO_ACCESS) }
        }
        None if said.contains("credential") || said.contains("identity") => {
            ModelError::new(Fault::Access, NO_CREDENTIALS)
        }
        None if error.raw_response().is_some() => ModelError::in_stream(&said),
        None => ModelError::transient(format!("The model could not be reached ({said}). Check AWS_REGION.")),
    }
}

/// What the service said, or else why it could not be heard.
pub fn words<E, R>(error: &SdkError<E, R>) -> String
where
    E: std::error::Error + 'static,
    R: std::fmt::Debug + 'static,
{
    match error.as_service_error() {
        Some(said) => outbound::causes(said),
        None => outbound::causes(error),
    }
}
