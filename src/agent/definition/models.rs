//! The models that agents name. Agents that name the same one share it, and with it what is known of its health.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use clap::ValueEnum;
use reqwest::Url;
use serde_json::Value;

use crate::{
    config::{ModelSettings, OpenAiApi, Provider, http_url},
    model::Model,
    protocol::{fingerprint, suggestion},
};

const FIELDS: [&str; 6] = ["provider", "model", "baseUrl", "apiKey", "api", "region"];
const FORMS: &str = "write PROVIDER/MODEL, such as anthropic/claude-sonnet-4-6, or {provider, model, baseUrl, apiKey}";

#[derive(Default)]
pub struct Models(HashMap<String, Weak<Model>>);

/// One entry of an agent's `model`, with its variables filled.
#[derive(Default)]
pub struct Named {
    provider: String,
    model: String,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    api: Option<String>,
    region: Option<String>,
}

impl Models {
    pub fn connect(&mut self, settings: &ModelSettings) -> Result<Arc<Model>, String> {
        let endpoint = settings.endpoint(settings.provider().map_err(|error| error.0)?);
        let place = (endpoint, settings.openai_api, &settings.bedrock_model_id, &settings.aws_region);
        let key = fingerprint(&format!("{place:?}"), 32);
        self.0.retain(|_, model| model.strong_count() > 0);
        if let Some(known) = self.0.get(&key).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let model = Arc::new(Model::connect(settings).map_err(|error| error.0)?);
        self.0.insert(key, Arc::downgrade(&model));
        Ok(model)
    }
}

impl Named {
    pub fn read(entry: &Value, mut expand: impl FnMut(&str) -> Result<String, String>) -> Result<Self, String> {
        if let Some(text) = entry.as_str() {
            let text = expand(text)?;
            let (provider, model) = text.split_once('/').ok_or(FORMS)?;
            return Ok(Self { provider: provider.into(), model: model.into(), ..Self::default() });
        }
        let fields = entry.as_object().ok_or(FORMS)?;
        if let Some(name) = fields.keys().find(|name| !FIELDS.contains(&name.as_str())) {
            return Err(format!("{name} is not a field of a model{}", suggestion(name, FIELDS)));
        }
        let [provider, model, base_url, api_key, api, region] = FIELDS.map(|name| {
            let text =
                fields.get(name).map(|value| value.as_str().ok_or(format!("{name} must be text; put it in quotes")));
            text.map(|text| expand(text?)).transpose().map(|text| text.filter(|text| !text.trim().is_empty()))
        });
        let (provider, model) = provider?.zip(model?).ok_or(FORMS)?;
        Ok(Self { provider, model, base_url: base_url?, api_key: api_key?, api: api?, region: region? })
    }

    /// The server's settings, changed so that they choose this model.
    pub fn settings(self, server: &ModelSettings) -> Result<ModelSettings, String> {
        let provider = choice::<Provider>("provider", &self.provider)?;
        let model = Some(self.model.trim().to_owned()).filter(|model| !model.is_empty()).ok_or(FORMS)?;
        let url = self.base_url.map(|url| http_url(&url).map_err(|error| format!("baseUrl: {error}"))).transpose()?;
        let mut own = ModelSettings { model_provider: Some(provider), ..server.clone() };
        own.aws_region = self.region.or(own.aws_region);
        let is_elsewhere = url.is_some() && url != server.endpoint(provider).map(|endpoint| endpoint.url);
        let api = self.api.map(|api| choice::<OpenAiApi>("api", &api)).transpose()?;
        own.openai_api = api.or(server.openai_api.filter(|_| !is_elsewhere));
        let (own_model, own_url, own_key): (_, &mut Option<Url>, _) = match provider {
            Provider::Bedrock if url.is_some() || self.api_key.is_some() => {
                return Err("Bedrock takes no baseUrl or apiKey; it uses the AWS settings".into());
            }
            Provider::Bedrock => return Ok(ModelSettings { bedrock_model_id: Some(model), ..own }),
            Provider::Anthropic => (&mut own.anthropic_model, &mut own.anthropic_base_url, &mut own.anthropic_api_key),
            Provider::Openai => (&mut own.openai_model, &mut own.openai_base_url, &mut own.openai_api_key),
            Provider::Groq => (&mut own.groq_model, &mut own.groq_base_url, &mut own.groq_api_key),
        };
        // The provider's key must not go to another server.
        *own_key = self.api_key.map(|key| key.trim().into()).or(own_key.take().filter(|_| !is_elsewhere));
        (*own_model, *own_url) = (model, url.or(own_url.take()));
        Ok(own)
    }
}

pub fn choice<T: ValueEnum>(what: &str, text: &str) -> Result<T, String> {
    T::from_str(text.trim(), true).map_err(|_| {
        let known: Vec<_> = T::value_variants().iter().filter_map(T::to_possible_value).collect();
        let names: Vec<_> = known.iter().map(|value| value.get_name()).collect();
        format!("{what} {text:?} is not one of {}{}", names.join(", "), suggestion(text, names.iter().copied()))
    })
}
