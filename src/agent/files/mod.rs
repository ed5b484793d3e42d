//! Files on their way into a turn, and from the store into the model's request.

mod choice;
mod refusals;

pub use choice::overfill;
pub use refusals::{FileGuesses, RefusedFile};
use serde_json::json;

use super::{Archive, Services, Turn};
use crate::{
    attachment::{Attachment, FileError},
    model::{
        Fault, FilePart, Model, ModelError,
        history::{Exchange, Part, cut},
    },
    protocol::{Action, Error, File, FileInfo, FileKind, Intervened, Role, Stage},
};

/// The images and PDFs of the latest request.
#[derive(Default)]
pub struct SentFiles {
    /// Each with whether it is new: no reply has followed it yet.
    sent: Vec<(FileInfo, bool)>,
    /// For the user, on files that the request lacks.
    notices: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum LeftOut {
    Refused,
    TooLarge,
    NoRoom,
    Lost,
}

impl LeftOut {
    fn reason(self) -> &'static str {
        match self {
            Self::Refused => "the model's service refused it",
            Self::TooLarge => "it is larger than the model's service takes",
            Self::NoRoom => "the model's service takes no more files at once",
            Self::Lost => "it is no longer stored",
        }
    }
}

impl Services {
    /// `Ok(Err(_))` if the file is at fault, and not the store.
    pub async fn prepare(
        &self,
        attachment: Attachment,
        archive: Option<&dyn Archive>,
    ) -> Result<Result<File, FileError>, Error> {
        Ok(match (attachment, archive) {
            (Attachment::New(file), _) => self.fitter.fit(file).await,
            (Attachment::Kept(id), Some(archive)) => archive.read_file(&id).await?.ok_or_else(|| not_kept(&id)),
            (Attachment::Kept(id), None) => Err(not_kept(&id)),
        })
    }
}

fn not_kept(id: &str) -> FileError {
    FileError::unsupported(id, "is not one of this session's. Attach it again.")
}

/// Each file of a request, with the index of its message.
fn files_in<'a, 'b>(messages: &'b mut [Exchange<'a>]) -> impl Iterator<Item = (usize, &'b mut Part<'a>)> {
    let parts =
        messages.iter_mut().enumerate().flat_map(|(at, sent)| sent.parts.iter_mut().map(move |part| (at, part)));
    let unnested = parts.flat_map(|(at, part)| {
        let parts = match part {
            Part::Result { more, .. } => more.as_mut_slice(),
            part => std::slice::from_mut(part),
        };
        parts.iter_mut().map(move |part| (at, part))
    });
    unnested.filter(|(_, part)| matches!(part, Part::File(_)))
}

/// Gives each file of the request its content, or puts a note in its place. A text file becomes text.
pub async fn fill(
    turn: &Turn,
    messages: &mut [Exchange<'_>],
    model: &Model,
    recall: Option<&str>,
) -> Result<SentFiles, ModelError> {
    let last_reply = messages.iter().rposition(|sent| sent.role == Role::Assistant);
    let named = files_in(messages)
        .filter_map(|(at, part)| if let Part::File(file) = part { Some((at, file.info)) } else { None });
    let (named, identity) = (Vec::from_iter(named), model.identity.to_string());
    let is_refused = |file: &FileInfo| turn.state.refused_files.iter().any(|refused| refused.is(file, &identity));
    let choices = choice::choose(&named, model.file_limits(), is_refused);

    if !named.is_empty() {
        // A tool's files may still be on their way there.
        turn.outbox.wait_for_store().await;
    }
    let mut files = SentFiles::default();
    for ((at, part), choice) in files_in(messages).zip(choices) {
        let Part::File(FilePart { info, text_max_bytes, .. }) = *part else { continue };
        let (name, is_new) = (&info.name, Some(at) > last_reply);
        let content = match (choice, &turn.progress.history.archive) {
            (None, Some(archive)) => archive.read_for_model(&info.file_id).await.map_err(unreadable)?,
            _ => None,
        };
        *part = match content {
            Some(content) if info.kind() == FileKind::Text => {
                if is_new && content.len() > text_max_bytes {
                    files
                        .notices
                        .push(format!("The model got only the start of the file \"{name}\", since it is too long."));
                }
                let text = cut(String::from_utf8_lossy(&content).into(), text_max_bytes, &info.file_id, recall);
                Part::Text(format!("(The file {} begins.)\n{text}\n(The file ends.)", json!(name)).into())
            }
            Some(content) => {
                files.sent.push((info.clone(), is_new));
                Part::File(FilePart { info, text_max_bytes, content, number: files.sent.len() })
            }
            None => {
                let why = choice.unwrap_or(LeftOut::Lost);
                files.notices.extend(is_new.then(|| notice(name, why)));
                Part::Text(note(info, why, recall).into())
            }
        };
    }
    Ok(files)
}

fn unreadable(error: Error) -> ModelError {
    ModelError::new(Fault::FilesUnread, format!("The conversation's files cannot be read. {error}"))
}

fn notice(name: &str, why: LeftOut) -> String {
    format!("The model did not get the file \"{name}\", since {}.", why.reason())
}

fn note(file: &FileInfo, why: LeftOut, recall: Option<&str>) -> String {
    let advice = match recall.filter(|_| why == LeftOut::NoRoom) {
        Some(tool) => format!(r#"To see it, call {tool} with {{"id": "{}"}}."#, file.file_id),
        None => "If it matters, say that you cannot see it.".into(),
    };
    format!("(A file is left out here, since {}. {advice})", why.reason())
}

impl Turn {
    /// Once in a turn for each, and only when the model has answered without the file.
    pub(super) fn tell_of_missing_files(&mut self) {
        for notice in std::mem::take(&mut self.files).notices {
            if self.progress.outline.interventions().all(|earlier| earlier.reason != notice) {
                self.emit_interventions([Intervened::new(
                    Intervened::FILES,
                    Stage::ModelCall,
                    Action::Transform,
                    notice,
                )]);
            }
        }
    }
}
