//! Which of a conversation's images and PDFs one request has room for.

use std::collections::VecDeque;

use super::LeftOut;
use crate::{
    attachment::IMAGE_MAX_BYTES,
    model::FileLimits,
    protocol::{FileInfo, FileKind},
};

/// For each file, given with the index of its message: why it is left out, if it is.
///
/// When the request is full, the older half goes at once. Until it is full again, each request then extends the one
/// before, as the prompt cache needs.
pub fn choose(
    files: &[(usize, &FileInfo)],
    limits: FileLimits,
    is_refused: impl Fn(&FileInfo) -> bool,
) -> Vec<Option<LeftOut>> {
    let (mut choices, mut kept) = (vec![None; files.len()], VecDeque::<usize>::new());
    for (index, &(message, file)) in files.iter().enumerate().filter(|(_, (_, file))| file.kind() != FileKind::Text) {
        let is_too_large = file.kind() == FileKind::Pdf && file.size > limits.document_max_bytes;
        if is_too_large || is_refused(file) {
            choices[index] = Some(if is_too_large { LeftOut::TooLarge } else { LeftOut::Refused });
            continue;
        }
        kept.push_back(index);
        let fullness = |kept: &VecDeque<usize>| fullness(kept.iter().map(|index| files[*index].1), limits);
        if fullness(&kept) > 1.0 {
            while fullness(&kept) > 0.5
                && let Some(oldest) = kept.pop_front_if(|oldest| files[*oldest].0 < message)
            {
                choices[oldest] = Some(LeftOut::NoRoom);
            }
        }
        // Its own message has too many.
        if fullness(&kept) > 1.0 {
            kept.pop_back();
            choices[index] = Some(LeftOut::NoRoom);
        }
    }
    choices
}

pub fn overfill<'a>(files: impl Iterator<Item = &'a FileInfo>, limits: FileLimits) -> bool {
    fullness(files.filter(|file| file.kind() != FileKind::Text), limits) > 1.0
}

/// The share that these files take of the limit that they come nearest to.
fn fullness<'a>(files: impl Iterator<Item = &'a FileInfo>, limits: FileLimits) -> f64 {
    let (mut images, mut documents, mut bytes) = (0, 0, 0);
    for file in files {
        match file.kind() {
            FileKind::Image => (images, bytes) = (images + 1, bytes + file.size.min(IMAGE_MAX_BYTES)),
            _ => (documents, bytes) = (documents + 1, bytes + file.size),
        }
    }
    let shares = [(images, limits.max_images), (documents, limits.max_documents), (bytes, limits.max_bytes)];
    shares.into_iter().map(|(taken, limit)| taken as f64 / limit as f64).fold(0.0, f64::max)
}
