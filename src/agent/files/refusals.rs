//! A service that refuses a file seldom says which. So files are left out by turns, until it takes the request.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{LeftOut, SentFiles, notice};
use crate::{
    agent::Turn,
    model::{Fault, ModelError},
    protocol::{FileInfo, FileKind},
};

const MAX_REMEMBERED: usize = 128;

/// A session remembers it, so that it does not meet the same refusal in every turn. Another model may take the file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RefusedFile {
    pub file_id: String,
    model: String,
}

impl RefusedFile {
    pub(super) fn is(&self, file: &FileInfo, model: &str) -> bool {
        self.file_id == file.file_id && self.model == model
    }
}

/// For one model call, on one model.
#[derive(Default)]
pub struct FileGuesses {
    untried: Option<VecDeque<Vec<FileInfo>>>,
    /// These are at the end of the state's `refused_files`.
    current: Vec<FileInfo>,
}

impl SentFiles {
    /// Sets of files to leave out, from the smallest loss to the greatest.
    fn guesses(&self, kinds_named: &[FileKind]) -> VecDeque<Vec<FileInfo>> {
        let those = |is_wanted: &dyn Fn(&FileInfo, bool) -> bool| {
            Vec::from_iter(
                self.sent.iter().filter(|(file, is_new)| is_wanted(file, *is_new)).map(|(file, _)| file.clone()),
            )
        };
        let is_suspect = |file: &FileInfo| kinds_named.is_empty() || kinds_named.contains(&file.kind());
        let (old, new) =
            (those(&|file, is_new| !is_new && is_suspect(file)), those(&|file, is_new| is_new && is_suspect(file)));
        let each_new = Vec::from_iter(new.iter().map(|file| vec![file.clone()]));
        let mut guesses =
            [vec![old], each_new, vec![new, those(&|file, _| is_suspect(file)), those(&|_, _| true)]].concat();
        guesses.retain(|guess| !guess.is_empty());
        guesses.dedup();
        guesses.into()
    }
}

impl Turn {
    /// Says whether the next attempt lacks other files than this one did.
    pub(in crate::agent) fn guess_refused_files(&mut self, error: &ModelError, guesses: &mut FileGuesses) -> bool {
        let kinds_named = error.file_kinds_named();
        let is_possible = match error.fault {
            // Some services say with 404 or 500 that a model has no vision.
            Fault::Access | Fault::Misdirected | Fault::Transient => !kinds_named.is_empty(),
            Fault::Refused => {
                let has_new = guesses.untried.is_some() || self.files.sent.iter().any(|(_, is_new)| *is_new);
                has_new || !kinds_named.is_empty() || self.state.was_refused
            }
            _ => false,
        };
        if !is_possible {
            return false;
        }
        let next = guesses.untried.get_or_insert_with(|| self.files.guesses(&kinds_named)).pop_front();
        self.take_back_file_guess(guesses);
        if next.is_some() {
            let problem = self.agent.redact(error.message.clone(), &self.services.secrets);
            tracing::warn!(problem, "The model may have refused a file, so it is asked without");
        }
        next.map(|files| self.leave_out_files(files, guesses)).is_some()
    }

    /// For a request that is too long even when all else has been cut.
    pub(in crate::agent) fn leave_out_largest_file(&mut self, guesses: &mut FileGuesses) -> bool {
        let largest = self.files.sent.iter().map(|(file, _)| file).max_by_key(|file| (file.weight(0), file.size));
        largest.cloned().map(|file| self.leave_out_files(vec![file], guesses)).is_some()
    }

    fn leave_out_files(&mut self, files: Vec<FileInfo>, guesses: &mut FileGuesses) {
        let model = self.model_name().unwrap_or_default();
        let refused = files.iter().map(|file| RefusedFile { file_id: file.file_id.clone(), model: model.clone() });
        self.state.refused_files.extend(refused);
        guesses.current.extend(files);
    }

    pub(in crate::agent) fn take_back_file_guess(&mut self, guesses: &mut FileGuesses) {
        let refused = &mut self.state.refused_files;
        refused.truncate(refused.len() - std::mem::take(&mut guesses.current).len());
    }

    /// The model has answered without them.
    pub(in crate::agent) fn keep_file_guess(&mut self, guesses: &FileGuesses) {
        self.files.notices.extend(guesses.current.iter().map(|file| notice(&file.name, LeftOut::Refused)));
        let refused = &mut self.state.refused_files;
        refused.drain(..refused.len().saturating_sub(MAX_REMEMBERED));
    }
}
