//! Finds what looks like a placeholder but will be sent as it is.

use super::variables::Within;

pub fn unfilled(text: &str, within: Within) -> Vec<String> {
    let (mut found, mut end) = (Vec::new(), 0);
    for (at, _) in text.char_indices() {
        let starts_word = !text[..at].ends_with(char::is_alphanumeric);
        if let Some(length) = (at >= end).then(|| length_at_start(&text[at..], starts_word, within)).flatten() {
            end = at + length;
            found.push(text[at..end].to_owned());
        }
    }
    found
}

fn length_at_start(text: &str, starts_word: bool, within: Within) -> Option<usize> {
    let between = |open: &str, close: &str| {
        let (inside, _) = text.strip_prefix(open)?.split_once(close)?;
        Some((inside, open.len() + inside.len() + close.len()))
    };
    let is_filled_later = |path: &str| within == Within::Tool && is_of_call(path);
    let (_, length) = match text.chars().next()? {
        '$' if within == Within::Script => None,
        '$' => between("${", "}")
            .or_else(|| bare_variable(text).filter(|_| starts_word).map(|name| (name, name.len() + 1))),
        '{' if text.starts_with("{env:") || text.starts_with("{file:") => between("{", "}"),
        '{' if within == Within::Script => None,
        '{' => between("{{", "}}").filter(|(inside, _)| is_path(inside.trim())).or_else(|| {
            // With spaces and no dot, it is more likely GraphQL.
            let is_placeholder = |inside: &str| is_path(inside) || (is_path(inside.trim()) && inside.contains('.'));
            between("{", "}").filter(|(inside, _)| is_placeholder(inside) && !is_filled_later(inside))
        }),
        // Shorter ones are percent-encoding.
        '%' => between("%", "%").filter(|(inside, _)| inside.len() > 3 && is_capitals(inside)),
        '<' => between("<", ">").filter(|(inside, _)| is_capitals(inside) || inside.to_lowercase().starts_with("your")),
        'Y' | 'y' if starts_word => {
            let word = text.split(|c: char| !c.is_ascii_alphabetic() && !matches!(c, '_' | '-')).next()?;
            ["YOUR_", "YOUR-", "your_", "your-"].iter().any(|your| word.starts_with(your)).then_some((word, word.len()))
        }
        _ => None,
    }?;
    Some(length)
}

/// Whether a placeholder is one that each call of a tool fills.
pub fn is_of_call(path: &str) -> bool {
    ["input.", "context.", "caller."].iter().any(|start| path.starts_with(start))
}

/// The name in `$NAME`. Only one in capitals counts, since passwords and queries have dollar signs too.
pub fn bare_variable(text: &str) -> Option<&str> {
    let name = text.strip_prefix('$')?.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
    is_capitals(name).then_some(name)
}

fn is_capitals(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

fn is_path(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c))
}
