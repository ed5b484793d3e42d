//! Cutting text, making ids, and guessing what a misspelt name means.

pub fn new_uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// The longest start of `text` that has at most `max_bytes`.
pub fn clip(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// The first `length` hexadecimal digits of the SHA-256.
pub fn fingerprint(data: &(impl AsRef<[u8]> + ?Sized), length: usize) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, data.as_ref());
    let nibbles = digest.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)).take(length).collect()
}

/// The end of a message about an unknown name: the nearest known one as a question, or nothing.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, known).map(|meant| format!("; did you mean {meant:?}?")).unwrap_or_default()
}

/// The known name that `name` is most likely a slip for, if any is close.
fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    let name = plain(name);
    let scored = known.into_iter().map(|known| (strsim::normalized_damerau_levenshtein(&name, &plain(known)), known));
    scored.filter(|(likeness, _)| *likeness >= 0.5).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, known)| known)
}
