//! Amazon Bedrock's ConverseStream, through the AWS SDK.

mod body;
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
    error::{ProvideErrorMetadata, SdkError},
};
use tokio::sync::OnceCell;
pub use transport::BufferLimit;

use super::{Api, Chunks, Family, Fault, ModelError, Options, Request};
use crate::{config, outbound};

const NO_CREDENTIALS: &str = "The model has no credentials. For Bedrock, set AWS_ACCESS_KEY_ID and \
    AWS_SECRET_ACCESS_KEY, AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK. For another provider, set ANTHROPIC_API_KEY, \
    OPENAI_API_KEY, GROQ_API_KEY or OPENAI_BASE_URL.";
const NO_ACCESS: &str = "Check the AWS credentials, AWS_REGION and BEDROCK_MODEL_ID, and that the account has \
    access to that model and may call bedrock:InvokeModelWithResponseStream.";

pub struct Bedrock {
    region: Option<String>,
    /// Set up at the first use: it reads profiles and root certificates.
    sdk: OnceCell<(Client, Option<SharedCredentialsProvider>)>,
    model: String,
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
    pub fn new(region: Option<String>, model: String) -> Self {
        Self { region, sdk: OnceCell::new(), model }
    }

    async fn sdk(&self) -> &(Client, Option<SharedCredentialsProvider>) {
        self.sdk.get_or_init(|| Box::pin(connect(self.region.clone()))).await
    }
}

#[async_trait]
impl Api for Bedrock {
    async fn send(&self, request: Request<'_>, family: &Family, options: Options) -> Result<Chunks, ModelError> {
        let (body, limit) = (body::write(request, family, options), BufferLimit::default());
        let (client, _) = self.sdk().await;
        let call = client.converse_stream().model_id(&self.model).customize();
        let call = call.interceptor(transport::OwnBody(body.into())).interceptor(limit.clone());
        let response = call.interceptor(transport::JoinHalves).send().await.map_err(refusal)?;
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
}

fn refusal<E: ProvideErrorMetadata + std::error::Error + 'static>(error: SdkError<E, HttpResponse>) -> ModelError {
    let said = words(&error);
    match error.raw_response().filter(|response| !response.status().is_success()) {
        Some(response) => {
            let status = if error.code() == Some("ThrottlingException") { 429 } else { response.status().as_u16() };
            let body = response.body().bytes().unwrap_or(said.as_bytes());
            ModelError::from_response(status, |name| response.headers().get(name), body).advising(NO_ACCESS)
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
