//! Cutting text, and making ids.

pub fn new_uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// The longest start of `text` that has at most `max_bytes`.
pub fn clip(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// The first `length` hexadecimal digits of the text's SHA-256.
pub fn fingerprint(text: &str, length: usize) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes());
    let nibbles = digest.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)).take(length).collect()
}
