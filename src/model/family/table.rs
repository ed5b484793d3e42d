//! The table of families. Each row that matches changes the API's defaults, so a later row wins.

use super::{
    ApiKind::{self, Anthropic, Bedrock, Chat, Responses},
    Cache, Control, Echo, Enforcement, Family, Temperature,
};
use crate::{
    model::{FileLimits, thinking::Tags},
    protocol::FileKind,
};

const EVERY_EFFORT: Control = Control::Effort(["none", "low", "medium", "high"]);
const ALWAYS_REASONS: Control = Control::Effort(["low", "low", "medium", "high"]);

/// Words of a model's name, and what they change. The version is the number that follows the word.
const MODELS: &[(&[&str], Row)] = &[
    (&["claude"], claude),
    (&["nova"], nova),
    (&["gpt"], gpt),
    (&["o1", "o3", "o4"], |family, _| {
        (family.reasoning, family.reasons_unasked) = (ALWAYS_REASONS, true);
        (family.limit_field, family.temperature, family.max_tools) = ("max_completion_tokens", Temperature::Never, 128);
    }),
    (&["gemini"], |family, model| {
        (family.needs_signatures, family.needs_plain_schemas, family.max_tools) = (true, true, 512);
        if model.version >= (3, 0) || model.has("pro") {
            (family.reasoning, family.reasons_unasked) = (ALWAYS_REASONS, true);
        }
    }),
    (&["deepseek", "kimi", "glm"], |family, model| {
        if model.api == Chat {
            (family.reasoning, family.echo) = (Control::Switch, Echo::ReasoningContent);
        }
    }),
    (&["mistral", "magistral", "ministral", "codestral", "devstral", "pixtral", "mixtral"], mistral),
    (&["grok"], |family, model| {
        family.max_tools = 200;
        if model.version < (4, 3) {
            let efforts = Control::Effort(["low", "low", "high", "high"]);
            family.reasoning = if model.has("mini") { efforts } else { Control::None };
        }
    }),
    (&["qwen"], |family, model| {
        if model.api == Bedrock {
            (family.reasoning, family.enforcement) = (Control::QwenOnBedrock, Enforcement::WithoutTools);
        }
    }),
];

/// Domains, and what a service there changes for every model.
const SERVICES: &[(&[&str], Row)] = &[
    (&["openai.com", "openai.azure.com"], |family, _| {
        (family.limit_field, family.max_tools, family.has_taken_cache_key) = ("max_completion_tokens", 128, true);
    }),
    (&["googleapis.com"], |family, _| family.cache = Cache::None),
    (&["deepseek.com"], |family, _| (family.echo, family.max_tools) = (Echo::ReasoningContent, 128)),
    (&["mistral.ai"], |family, _| {
        (family.echo, family.needs_nine_character_ids, family.files.max_images) = (Echo::ThinkingPart, true, 8);
    }),
    (&["groq.com"], |family, model| {
        (family.echo, family.max_tools, family.cache) = (Echo::None, 128, Cache::None);
        family.files.max_images = 5;
        if model.has("qwen") {
            family.reasoning = Control::Effort(["none", "default", "default", "default"]);
        } else if family.reasoning == Control::Switch {
            family.reasoning = EVERY_EFFORT;
        }
    }),
    (&["openrouter.ai"], |family, model| {
        if model.api == Chat {
            (family.reasoning, family.reasons_with_tools, family.limit_field) =
                (Control::OpenRouter, true, "max_tokens");
            family.cache = if model.has("claude") { Cache::MarkOnRequest } else { Cache::Key };
        }
    }),
];

type Row = fn(&mut Family, &Named);

fn claude(family: &mut Family, model: &Named) {
    let always_thinks = model.has("fable") || model.has("mythos") || model.version >= (5, 5) && !model.has("haiku");
    let is_recent = always_thinks || model.version >= (4, 7);
    family.takes_result_status = true;
    if model.api == Bedrock {
        family.files.in_results = &[FileKind::Image];
    }
    family.temperature = if is_recent { Temperature::Never } else { Temperature::UnlessReasoning };
    family.reasons_unasked = always_thinks || model.version >= (5, 0);
    if matches!(model.api, Anthropic | Bedrock) {
        (family.summarises_reasoning, family.cache) = (is_recent, Cache::MarksAnywhere);
        let is_enforced = if model.api == Bedrock {
            matches!(model.version, (4, 5..=6))
        } else {
            !matches!(model.version, (3, _) | (4, 0))
        };
        family.enforcement = if is_enforced { Enforcement::Always } else { Enforcement::Never };
        family.reasoning = match model.version {
            version if is_recent || version == (4, 6) => Control::Adaptive { can_be_off: !always_thinks },
            (3, ..7) => Control::None,
            _ => Control::Budget,
        };
    }
}

fn nova(family: &mut Family, model: &Named) {
    if model.api == Bedrock {
        (family.thinking_tags, family.takes_result_status, family.cache) =
            (Tags::Anywhere, true, Cache::MarksAfterText);
        (family.temperature, family.files.in_results) = (Temperature::UnlessReasoning, &[FileKind::Image]);
        family.reasoning = if model.version >= (2, 0) { Control::Nova } else { Control::None };
    }
}

fn gpt(family: &mut Family, model: &Named) {
    if model.version >= (4, 0) && model.api != Bedrock {
        family.enforcement = Enforcement::Always;
    }
    if model.has("oss") {
        (family.reasoning, family.reasons_unasked) = (ALWAYS_REASONS, true);
    } else if ((3, 0)..(5, 0)).contains(&model.version) {
        (family.reasoning, family.max_tools) = (Control::None, 128);
    } else if model.version >= (5, 0) {
        (family.limit_field, family.max_tools) = ("max_completion_tokens", 128);
        family.temperature = Temperature::UnlessReasoning;
        family.reasoning = match model.version {
            _ if model.has("pro") => Control::Effort(["medium", "medium", "medium", "high"]),
            _ if model.has("astra") || model.has("codex") => ALWAYS_REASONS,
            version if version >= (6, 1) && model.has("sol") => ALWAYS_REASONS,
            (5, 0) => Control::Effort(["minimal", "low", "medium", "high"]),
            _ => EVERY_EFFORT,
        };
        family.reasons_unasked = family.reasoning != EVERY_EFFORT || model.version >= (5, 5);
        family.reasons_with_tools = model.api != Chat || model.version < (5, 6);
    }
}

fn mistral(family: &mut Family, model: &Named) {
    if model.api == Chat {
        (family.echo, family.needs_nine_character_ids) = (Echo::ThinkingPart, true);
        family.reasons_unasked = model.has("magistral");
        family.reasoning = match model.has("mistral") {
            true if model.has("large") => ALWAYS_REASONS,
            true => Control::Effort(["none", "high", "high", "high"]),
            false => Control::None,
        };
    }
}

impl Family {
    pub fn of(api: ApiKind, host: &str, model: &str) -> Self {
        let (mut family, name) = (Self::default_on(api, model), model.to_lowercase());
        for (words, change) in MODELS {
            if let Some(rest) = words.iter().find_map(|word| after_word(&name, word)) {
                change(&mut family, &Named { api, name: &name, version: version_in(rest) });
            }
        }
        for (domains, change) in SERVICES {
            if domains.iter().any(|domain| format!(".{host}").ends_with(&format!(".{domain}"))) {
                change(&mut family, &Named { api, name: &name, version: (0, 0) });
            }
        }
        family
    }

    fn default_on(api: ApiKind, model: &str) -> Self {
        // The ARN of a profile hides the family. It gets what Claude takes, unless Nova would refuse that.
        let is_hidden = model.contains("application-inference-profile");
        Self {
            limit_field: "max_tokens",
            max_output_tokens: i32::MAX,
            temperature: if api == Anthropic { Temperature::UnlessReasoning } else { Temperature::Always },
            reasoning: match api {
                Chat | Responses => EVERY_EFFORT,
                Bedrock if !is_hidden => Control::None,
                Anthropic | Bedrock => Control::Budget,
            },
            reasons_unasked: false,
            reasons_with_tools: true,
            summarises_reasoning: api == Responses,
            echo: Echo::None,
            thinking_tags: if api == Anthropic { Tags::Nowhere } else { Tags::AtStart },
            takes_stream_options: true,
            takes_result_status: false,
            needs_signatures: false,
            needs_nine_character_ids: false,
            needs_plain_schemas: false,
            max_tools: usize::MAX,
            files: match api {
                Bedrock => FileLimits {
                    max_documents: 5,
                    document_max_bytes: 4_500_000,
                    max_bytes: 18_000_000,
                    ..FileLimits::default()
                },
                Anthropic | Responses => {
                    FileLimits { in_results: &[FileKind::Image, FileKind::Pdf], ..FileLimits::default() }
                }
                Chat => FileLimits::default(),
            },
            enforcement: match api {
                Bedrock => Enforcement::Never,
                Chat => Enforcement::WithoutTools,
                Anthropic | Responses => Enforcement::Always,
            },
            has_taken_cache_key: false,
            cache: match api {
                Chat | Responses => Cache::Key,
                Anthropic => Cache::MarksAnywhere,
                Bedrock if is_hidden => Cache::MarksAfterText,
                Bedrock => Cache::None,
            },
        }
    }
}

/// A model, as far as its name tells.
struct Named<'a> {
    api: ApiKind,
    name: &'a str,
    /// `(0, 0)` if the name has none.
    version: (u32, u32),
}

impl Named<'_> {
    fn has(&self, word: &str) -> bool {
        after_word(self.name, word).is_some()
    }
}

/// What follows `word`, if it stands in `name` with no letter beside it.
fn after_word<'a>(name: &'a str, word: &str) -> Option<&'a str> {
    let mut splits = name.match_indices(word).map(|(at, _)| (&name[..at], &name[at + word.len()..]));
    let is_apart = |(before, after): &(&str, &str)| {
        !before.ends_with(char::is_alphabetic) && !after.starts_with(char::is_alphabetic)
    };
    splits.find(is_apart).map(|(_, after)| after)
}

/// Reads `-sonnet-4-5-20250929`, `-3.7-sonnet` and `-4o`. Dates, sizes and Bedrock's `v1:0` are no version.
fn version_in(text: &str) -> (u32, u32) {
    let small_number = |word: &str| word.trim_end_matches('o').parse::<u32>().ok().filter(|_| word.len() <= 2);
    let words = text.split(':').next().unwrap_or_default().split(|c: char| !c.is_ascii_alphanumeric());
    let mut numbers = words.map(small_number).skip_while(Option::is_none).map(Option::unwrap_or_default);
    (numbers.next().unwrap_or_default(), numbers.next().unwrap_or_default())
}
