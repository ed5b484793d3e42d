//! What must hold of our own parsers for any input. `fuzz/` searches for exceptions, and the tests here keep a
//! few inputs for each.

use std::sync::Arc;

use serde_json::json;

// These need their module's private parts, so they stand beside the code.
pub use crate::{
    agent::fuzz_file as agent_files, attachment::fuzz as attachments, http::fuzz as request_bodies,
    tool::fuzz_openapi as openapi_documents,
};
use crate::{
    intervention::terms::{Scanner, Terms},
    model::{
        Chunk, anthropic,
        openai::{chat_events, responses_events},
        sse::{Decoder, Dialect},
        thinking::{Tags, ThinkingFilter},
    },
    protocol::{as_text, parse_exact},
    tool::{builtin::calculate::evaluate, template::Template},
};

/// Where the text inputs below are split.
const CUT: char = '|';

/// Any result is finite, and brackets around the whole change nothing.
pub fn calculator(expression: &str) {
    if let Ok(value) = evaluate(expression) {
        assert!(value.is_finite());
        assert!(evaluate(&format!("({expression})")).ok().is_none_or(|bracketed| bracketed == value));
    }
}

/// The first byte is a size: pieces of that size read as the whole does.
pub fn stream_adapters(input: &[u8]) {
    fn read<D: Dialect>(bytes: &[u8], size: usize) -> (Vec<Chunk>, bool) {
        let (mut decoder, mut chunks) = (Decoder::<D>::default(), Vec::new());
        let fed = bytes
            .chunks(size)
            .try_for_each(|piece| if decoder.is_closed() { Ok(()) } else { decoder.feed(piece, &mut chunks) });
        let is_whole = fed.is_ok() && (decoder.is_closed() || decoder.finish(&mut chunks).is_ok());
        (chunks, is_whole)
    }
    let Some((&size, bytes)) = input.split_first() else { return };
    let size = usize::from(size % 16) + 1;
    assert_eq!(read::<anthropic::Events>(bytes, size), read::<anthropic::Events>(bytes, usize::MAX));
    assert_eq!(read::<chat_events::Events>(bytes, size), read::<chat_events::Events>(bytes, usize::MAX));
    assert_eq!(read::<responses_events::Events>(bytes, size), read::<responses_events::Events>(bytes, usize::MAX));
}

/// Text and reasoning are parted alike wherever the deltas end.
pub fn thinking_tags(text: &str) {
    let part = |tags, pieces: &[&str]| {
        let (mut filter, mut chunks) = (ThinkingFilter::new(tags), Vec::new());
        pieces.iter().for_each(|piece| filter.push(Chunk::Text((*piece).into()), &mut chunks));
        filter.finish(&mut chunks);
        chunks.into_iter().fold((String::new(), String::new()), |(text, reasoning), chunk| match chunk {
            Chunk::Reasoning(more) => (text, reasoning + &more),
            Chunk::Text(more) => (text + &more, reasoning),
            other => panic!("text became {other:?}"),
        })
    };
    for tags in [Tags::AtStart, Tags::Anywhere] {
        assert_eq!(part(tags, &text.split(CUT).collect::<Vec<_>>()), part(tags, &[&text.replace(CUT, "")]));
    }
}

/// The first line lists terms. No split of the rest lets one through, or changes clean text.
pub fn moderation(input: &str) {
    let Some((terms, text)) = input.split_once('\n') else { return };
    let (terms, whole): (Vec<_>, _) = (terms.split(',').map(String::from).collect(), text.replace(CUT, ""));
    for whole_words in [false, true] {
        let terms = Arc::new(Terms::new(&terms, whole_words).expect("a few terms"));
        let mut scanner = Scanner::new(terms.clone());
        let pieces = text.split(CUT).map(|piece| (piece, false)).chain([("", true)]);
        let released: Result<String, _> = pieces.map(|(piece, is_last)| scanner.scan(piece, is_last)).collect();
        assert_eq!(released.ok(), (!terms.occur_in(&whole)).then(|| whole.clone()));
    }
}

/// The first line is a template. No value changes the host, or the number of segments or parameters.
pub fn url_templates(input: &str) {
    let Some((Ok(template), value)) = input.split_once('\n').map(|(url, value)| (Template::parse_url(url), value))
    else {
        return;
    };
    let shape = |value: &str| {
        let url = template.url(&json!({"input": {"a": value}, "context": {"user_id": value}})).ok()?;
        Some((url.origin(), url.path().matches('/').count(), url.query().map(|query| query.matches('&').count())))
    };
    if let (Some(filled), Some(plain)) = (shape(value), shape("x")) {
        assert_eq!(filled, plain);
    }
}

/// JSON with long numbers is read wherever plain JSON is, and is written back as it was read.
pub fn exact_numbers(json: &str) {
    // The fuzzer watches comparisons, and so can learn the random mark that no caller knows.
    let may_hold_mark = json.contains(|c| c >= '\u{f0000}');
    if !may_hold_mark && serde_json::from_str::<serde_json::Value>(json).is_ok() {
        let exact = json!([parse_exact(json.as_bytes()).expect("JSON")]);
        assert!(parse_exact(as_text(&exact).as_bytes()).ok().is_none_or(|again| again == exact));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The fuzzer's starting inputs, and each one that it has found a fault with.
    fn seeds(target: &str) -> Vec<Vec<u8>> {
        let folder = std::fs::read_dir(format!("{}/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let seeds: Vec<_> = folder.map(|entry| std::fs::read(entry.unwrap().path()).unwrap()).collect();
        assert!(!seeds.is_empty());
        seeds
    }

    #[test]
    fn each_parser_keeps_its_properties_on_the_seeds() {
        let on_text =
            |target, check: fn(&str)| seeds(target).iter().for_each(|seed| check(str::from_utf8(seed).unwrap()));
        on_text("calculator", calculator);
        on_text("thinking_tags", thinking_tags);
        on_text("moderation", moderation);
        on_text("url_templates", url_templates);
        on_text("agent_files", agent_files);
        on_text("openapi_documents", openapi_documents);
        on_text("exact_numbers", exact_numbers);
        seeds("attachments").iter().for_each(|seed| attachments(seed));
        seeds("request_bodies").iter().for_each(|seed| request_bodies(seed));
        seeds("stream_adapters").iter().for_each(|seed| stream_adapters(seed));
    }
}
