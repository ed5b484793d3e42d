//! What a search compares: text without the differences that someone who types a word would not think of.

use unicode_normalization::UnicodeNormalization;

use super::{Block, Message, from_stored};

impl Message {
    /// Stored beside the message, so a change to it or to [`fold`] needs a migration that clears `search_text`.
    pub fn search_text(&self) -> String {
        Vec::from_iter(self.content.iter().filter_map(Block::as_text).map(fold)).join(" ")
    }
}

/// Of a stored message. A damaged one has none.
pub fn search_text(json: &str) -> String {
    from_stored::<Message>(json.as_bytes()).map(|message| message.search_text()).unwrap_or_default()
}

/// Evens out letter case, width and ligatures, and drops marks that are optional or invisible. Accents stay.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase().replace('\0', " ");
    }
    // By way of the capitals, which is how ß meets ss, ς meets σ and ı meets i.
    let letters = text.nfkd().flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    let mut previous = ' ';
    let plain = letters.filter_map(|letter| match (std::mem::replace(&mut previous, letter), letter) {
        // What is left of İ.
        ('i', '\u{307}') => None,
        // PostgreSQL's text cannot hold it.
        (_, '\0') => Some(' '),
        (_, '‘' | '’') => Some('\''),
        (_, '“' | '”' | '„') => Some('"'),
        _ => Some(letter).filter(|letter| !is_optional(*letter)),
    });
    plain.nfc().collect()
}

fn is_optional(mark: char) -> bool {
    let is_invisible =
        matches!(mark, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}');
    let is_hebrew_point = matches!(mark, '\u{591}'..='\u{5bd}' | '\u{5bf}' | '\u{5c1}' | '\u{5c2}' | '\u{5c7}');
    let is_arabic_vowel_or_stretch = matches!(mark, '\u{640}' | '\u{64b}'..='\u{652}' | '\u{670}');
    is_invisible || is_hebrew_point || is_arabic_vowel_or_stretch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ways_to_write_one_word_fold_alike() {
        for (one, other) in [
            ("STRASSE", "Straße"),
            ("STRAẞE", "strasse"),
            ("ΟΔΟΣ", "οδος"),
            ("İSTANBUL", "istanbul"),
            ("KIRMIZI", "kırmızı"),
            ("Café", "CAFE\u{301}"),
            ("ＡＢＣ１", "abc1"),
            ("ｶﾞｲﾄﾞ", "ガイド"),
            ("مَرْحَبًا", "مرحبا"),
            ("שָׁלוֹם", "שלום"),
            ("don’t", "DON'T"),
            ("Rück\u{ad}gabe", "rückgabe"),
        ] {
            assert_eq!(fold(one), fold(other));
        }
        assert!(!fold("한국").contains(&fold("하")) && !fold("schön").contains(&fold("scho")));
    }
}
