//! The agents on offer, kept in step with `AGENTS_DIR`.
//!
//! The folder is read again and again rather than watched: a watch misses swapped symbolic links and network disks.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::{task::spawn_blocking, time::sleep};

use super::{Agent, DEFAULT_AGENT, file, models::Models};
use crate::{
    config::{ModelSettings, StartError, read_text},
    protocol::{Context, plain_text},
};

/// Often enough that a change applies within two seconds.
const READ_INTERVAL: Duration = Duration::from_millis(400);
/// A change counts once it has held for this long, so that a file in the middle of being saved does not.
const SETTLING: Duration = Duration::from_millis(40);
const MAX_FILES: usize = 1000;
const FILE_MAX_BYTES: u64 = 1 << 20;

/// By the agents' names: each file, and its text or why it cannot be read.
type Files = BTreeMap<String, (PathBuf, Result<String, String>)>;

pub struct Agents {
    folder: Option<PathBuf>,
    settings: ModelSettings,
    /// It always has the default.
    current: RwLock<BTreeMap<String, Arc<Agent>>>,
    files: Mutex<Files>,
    models: Mutex<Models>,
}

impl Agents {
    pub fn load(settings: &ModelSettings) -> Result<Self, StartError> {
        let (folder, (current, files, models)) = (settings.agents_dir.clone(), Default::default());
        let agents = Self { folder, settings: settings.clone(), current, files, models };
        let files = agents.folder.as_deref().map(read_folder).transpose().map_err(StartError)?;
        match agents.apply(files.unwrap_or_default()) {
            mistakes if mistakes.is_empty() => Ok(agents),
            mistakes => Err(StartError(mistakes.join("\n"))),
        }
    }

    /// Without a folder there is one agent, and its name is neither read nor shown.
    pub fn has_folder(&self) -> bool {
        self.folder.is_some()
    }

    pub fn default_agent(&self) -> Arc<Agent> {
        self.current.read()[DEFAULT_AGENT].clone()
    }

    /// For a caller without its roles, an agent does not exist.
    pub fn find(&self, name: Option<&str>, context: &Context) -> Option<Arc<Agent>> {
        let name = name.filter(|_| self.has_folder()).unwrap_or(DEFAULT_AGENT);
        self.current.read().get(name).filter(|agent| agent.is_for(context)).cloned()
    }

    /// The default first, and then by name.
    pub fn all(&self) -> Vec<Arc<Agent>> {
        let mut all: Vec<_> = self.current.read().values().cloned().collect();
        all.sort_by_key(|agent| agent.name != DEFAULT_AGENT);
        all
    }

    pub fn offered_to(&self, context: &Context) -> Vec<Arc<Agent>> {
        self.all().into_iter().filter(|agent| agent.is_for(context)).collect()
    }

    /// Returns once the folder has changed and been applied. Mistakes are logged.
    pub async fn reload_on_change(&self) {
        let Some(folder) = &self.folder else { return std::future::pending().await };
        let read = async |pause| {
            sleep(pause).await;
            let folder = folder.clone();
            spawn_blocking(move || read_folder(&folder)).await.unwrap_or_else(|error| Err(error.to_string()))
        };
        let mut has_failed = false;
        let files = loop {
            match read(READ_INTERVAL).await {
                Ok(files) if files == *self.files.lock() => has_failed = false,
                Ok(files) => {
                    if let Ok(again) = read(SETTLING).await {
                        break self.settled(files, again);
                    }
                }
                Err(problem) if !std::mem::replace(&mut has_failed, true) => {
                    tracing::error!("{problem}. The agents stay as they were")
                }
                Err(_) => {}
            }
        };
        self.apply(files)
            .iter()
            .for_each(|mistake| tracing::error!("{mistake}. Its last good definition stays, if it has one"));
    }

    /// What two readings agree on. Any other file stays as it was known.
    fn settled(&self, first: Files, mut second: Files) -> Files {
        let known = self.files.lock();
        let names: Vec<_> = first.keys().chain(second.keys()).cloned().collect();
        let unsettled: Vec<_> = names.into_iter().filter(|name| first.get(name) != second.get(name)).collect();
        for name in unsettled {
            second.remove(&name);
            second.extend(known.get(&name).map(|file| (name, file.clone())));
        }
        second
    }

    /// Gives the mistakes in the files that have changed.
    fn apply(&self, files: Files) -> Vec<String> {
        let (mut known, models) = (self.files.lock(), &mut *self.models.lock());
        let (mut agents, mut mistakes) = (self.current.read().clone(), Vec::new());
        agents.retain(|name, _| files.contains_key(name) || name == DEFAULT_AGENT);
        for (name, (path, text)) in files.iter().filter(|(name, file)| known.get(*name) != Some(file)) {
            match text.clone().and_then(|text| file::read(name, path, &text, &self.settings, models)) {
                Ok(agent) => {
                    tracing::info!(agent = name, "Read {}", path.display());
                    agents.insert(name.clone(), Arc::new(agent));
                }
                Err(mistake) => mistakes.push(mistake),
            }
        }
        if !files.contains_key(DEFAULT_AGENT)
            && (known.contains_key(DEFAULT_AGENT) || !agents.contains_key(DEFAULT_AGENT))
        {
            match self.default_of_settings(models) {
                Ok(agent) => drop(agents.insert(DEFAULT_AGENT.into(), Arc::new(agent))),
                Err(mistake) => mistakes.push(mistake),
            }
        }
        (*self.current.write(), *known) = (agents, files);
        mistakes
    }

    fn default_of_settings(&self, models: &mut Models) -> Result<Agent, String> {
        if self.has_folder() {
            tracing::warn!(
                "AGENTS_DIR has no default.md, so the agent default has the settings' prompt and every tool"
            );
        }
        Ok(Agent::of_settings(DEFAULT_AGENT, self.settings.clone(), vec![models.connect(&self.settings)?]))
    }
}

fn read_folder(folder: &Path) -> Result<Files, String> {
    let unreadable = |error| format!("AGENTS_DIR: {} cannot be read: {error}", folder.display());
    let mut files = Files::new();
    for entry in std::fs::read_dir(folder).map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        // Editors and Kubernetes keep files of their own there.
        let is_ours = !name.starts_with(['.', '~']) && !name.eq_ignore_ascii_case("readme");
        if is_ours && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) && path.is_file() {
            let text = read_file(&name, &path);
            files.insert(name, (path, text));
        }
        if files.len() > MAX_FILES {
            return Err(format!("AGENTS_DIR: {} has more than {MAX_FILES} agents", folder.display()));
        }
    }
    Ok(files)
}

fn read_file(name: &str, path: &Path) -> Result<String, String> {
    plain_text(name).map_err(|error| format!("{}: its name {error}", path.display()))?;
    if path.metadata().is_ok_and(|file| file.len() > FILE_MAX_BYTES) {
        return Err(format!("{} is larger than 1 MiB", path.display()));
    }
    read_text(path)
}
