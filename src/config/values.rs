//! Parsers for the values of settings. Each error says what would be accepted.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr, time::Duration};

use reqwest::Url;
use validator::Validate;

use super::ModerationScope;
use crate::protocol::Context;

/// One comma-separated value. A plain `Vec` would make clap expect the flag several times.
pub type List = Box<[String]>;

/// Keeps every sum of a time and a setting far from overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

pub fn list(text: &str) -> Result<List, String> {
    Ok(text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect())
}

/// A list, unless it is one value with commas in it, such as `CN=login,O=example`. Both readings are accepted.
#[derive(Clone, Debug)]
pub struct Choices {
    pub items: List,
    whole: String,
}

impl Choices {
    pub fn accepted(&self) -> impl Iterator<Item = &String> {
        self.items.iter().chain([&self.whole])
    }
}

pub fn choices(text: &str) -> Result<Choices, String> {
    let items = Some(list(text)?).filter(|items| !items.is_empty()).ok_or("expected at least one value")?;
    Ok(Choices { items, whole: text.into() })
}

pub fn trimmed(text: &str) -> Result<String, String> {
    Ok(text.trim().into())
}

pub fn count(text: &str) -> Result<usize, String> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or("expected a whole number above 0".into())
}

pub fn within<T: FromStr + PartialOrd + Display + Clone>(
    range: RangeInclusive<T>,
) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| {
        let number = text.trim().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
    }
}

/// Milliseconds, where 0 makes sense.
pub fn span(text: &str) -> Result<Duration, String> {
    let millis = text.trim().parse().map_err(|_| "expected a whole number of milliseconds")?;
    Ok(Duration::from_millis(millis).min(LONGEST))
}

pub fn millis(text: &str) -> Result<Duration, String> {
    Some(span(text)?).filter(|span| !span.is_zero()).ok_or("expected at least 1 millisecond".into())
}

pub fn temperature(text: &str) -> Result<f64, String> {
    text.trim().parse().ok().filter(|value| (0.0..=2.0).contains(value)).ok_or("expected a number from 0 to 2".into())
}

pub fn http_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected a URL that starts with http:// or https://".into())
}

/// In a URL's query, a comma is part of that URL unless another URL follows it.
pub fn http_urls(text: &str) -> Result<Box<[Url]>, String> {
    let mut urls: Vec<String> = Vec::new();
    for item in choices(text)?.items {
        match urls.last_mut() {
            Some(last) if last.contains('?') && !item.contains("://") => *last += &format!(",{item}"),
            _ => urls.push(item),
        }
    }
    urls.iter().map(|url| http_url(url)).collect()
}

pub fn optional_http_url(text: &str) -> Result<String, String> {
    if text.trim().is_empty() { Ok(String::new()) } else { http_url(text).map(String::from) }
}

/// Gives `/a/b`, or an empty string for no prefix.
pub fn base_path(text: &str) -> Result<String, String> {
    let segments = text.trim().split('/').filter(|segment| !segment.is_empty());
    let is_plain = |segment: &str| {
        !matches!(segment, "." | "..") && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-._~".contains(c))
    };
    segments
        .map(|segment| is_plain(segment).then(|| format!("/{segment}")))
        .collect::<Option<String>>()
        .ok_or("expected a path such as /agent, of letters, digits and -._~".into())
}

/// Gives origins as browsers send them: no path, and no default port.
pub fn origins(text: &str) -> Result<List, String> {
    let origin = |item: String| match item.as_str() {
        "*" => Ok(item),
        _ => http_url(&item).map(|url| url.origin().ascii_serialization()),
    };
    list(text)?.into_iter().map(origin).collect()
}

pub fn context(text: &str) -> Result<Context, String> {
    let context: Context = serde_json::from_str(text)
        .map_err(|error| format!(r#"expected JSON such as {{"user_id":"u1","roles":[]}}: {error}"#))?;
    context.validate().map_err(|error| error.to_string())?;
    Ok(context)
}

pub fn moderation_scope(text: &str) -> Result<ModerationScope, String> {
    let mut scope = ModerationScope::default();
    for item in list(&text.to_lowercase())? {
        match item.as_str() {
            "input" => scope.input = true,
            "output" => scope.output = true,
            "tools" => scope.tools = true,
            _ => return Err("expected any of input, output and tools, with commas between".into()),
        }
    }
    Ok(scope)
}
