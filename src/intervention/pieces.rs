//! Cuts a text that is too long for one call to a guardrail. What lies across a cut is judged too, as a seam.

use std::ops::Range;

/// In the regions with the smallest quota, a call takes 25 units of 1,000 characters.
const PIECE_MAX_BYTES: usize = 20_000;
/// How far a seam reaches to each side of its cut.
const SEAM_REACH_BYTES: usize = 1000;
/// How far an edge moves back to lie between two words.
const SLACK_BYTES: usize = 200;

pub fn cut(text: &str) -> Vec<Range<usize>> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    while start < text.len() {
        let end = edge_before(text, start + PIECE_MAX_BYTES);
        pieces.push(start..end);
        start = end;
    }
    pieces
}

/// Gives the whole text and its seams, which do not overlap.
pub fn join(pieces: &[String]) -> (String, Vec<Range<usize>>) {
    let (text, mut seams, mut cut) = (pieces.concat(), Vec::<Range<usize>>::new(), 0);
    for piece in &pieces[..pieces.len().saturating_sub(1)] {
        cut += piece.len();
        let earliest = seams.last().map_or(0, |seam| seam.end);
        let [start, end] = [cut.saturating_sub(SEAM_REACH_BYTES), cut + SEAM_REACH_BYTES]
            .map(|edge| edge_before(&text, edge).max(earliest));
        seams.push(start..end);
    }
    (text, seams)
}

/// Half a word could be taken for another word, and half an address would be masked by half.
fn edge_before(text: &str, limit: usize) -> usize {
    if limit >= text.len() {
        return text.len();
    }
    let [start, end] = [limit.saturating_sub(SLACK_BYTES), limit].map(|at| text.floor_char_boundary(at));
    let near = &text[start..end];
    let gap = near.rfind('\n').or_else(|| near.rfind([' ', '\t'])).or_else(|| near.rfind([',', '"']));
    gap.map_or(end, |gap| start + gap + 1)
}
