//! Fills in variables, in the forms that editors write.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::placeholders;
use crate::config::{Secrets, read_text, variable};

pub struct Variables<'a> {
    pub secrets: &'a mut Secrets,
    /// Those of the server that is being read, from its `envFile` and `env`.
    pub own: Vec<(String, String)>,
    /// VS Code's questions to the user.
    inputs: Vec<Value>,
    /// The one that holds the file.
    folder: PathBuf,
}

/// Where a text is, which decides the forms that are filled in it.
#[derive(Clone, Copy, PartialEq)]
pub enum Within {
    /// One of Rejoin's own sections: only `${…}`.
    Tool,
    /// A server's entry: also `$NAME`, `{env:NAME}` and `{file:PATH}`.
    Server,
    /// An argument of a shell, which fills `$NAME` itself.
    Script,
}

impl<'a> Variables<'a> {
    pub fn new(file: &Path, inputs: Vec<Value>, secrets: &'a mut Secrets) -> Self {
        let folder = std::path::absolute(file).ok().and_then(|file| Some(file.parent()?.into())).unwrap_or_default();
        Self { secrets, own: Vec::new(), inputs, folder }
    }

    /// Also gives the placeholders that stay as they are. A value is never searched for variables itself.
    pub fn expand(&mut self, mut text: &str, within: Within) -> Result<(String, Vec<String>), String> {
        let (mut expanded, mut kept) = (String::new(), String::new());
        while let Some(next) = text.chars().next() {
            let starts_word = !kept.ends_with(|c: char| c.is_alphanumeric() || matches!(c, '$' | '\\'));
            let (length, value) = self.at_start(text, within, starts_word)?.unwrap_or((next.len_utf8(), None));
            expanded += value.as_deref().unwrap_or(&text[..length]);
            kept += if value.is_some() { "\n" } else { &text[..length] };
            text = &text[length..];
        }
        Ok((expanded, placeholders::unfilled(&kept, within)))
    }

    /// The length of the variable that `text` starts with, and its value if it can have one.
    fn at_start(
        &mut self,
        text: &str,
        within: Within,
        starts_word: bool,
    ) -> Result<Option<(usize, Option<String>)>, String> {
        if let Some(rest) = text.strip_prefix("${") {
            let (inside, _) = rest.split_once('}').ok_or("a ${ has no closing }")?;
            return Ok(Some((inside.len() + "${}".len(), self.braced(inside, within)?)));
        }
        let is_opencodes = within != Within::Tool && (text.starts_with("{env:") || text.starts_with("{file:"));
        if is_opencodes && let Some((inside, _)) = text[1..].split_once('}') {
            // A line of JavaScript can look the same, so one that cannot be filled is only a warning.
            return Ok(Some((inside.len() + "{}".len(), self.braced(inside, within).unwrap_or_default())));
        }
        let name = placeholders::bare_variable(text).filter(|_| within == Within::Server && starts_word);
        Ok(name.map(|name| (name.len() + 1, self.look_up(name))))
    }

    /// `None` for what only an editor or a shell can fill.
    fn braced(&mut self, inside: &str, within: Within) -> Result<Option<String>, String> {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let known = self.look_up(name).or_else(|| self.of_editor(name));
        let (name, known) = match (name.split_once(':'), known) {
            (Some(("env" | "localEnv", name)), None) => (name, self.look_up(name)),
            (Some(("input", id)), None) => return self.input(id, default).map(Some),
            (Some(("file", path)), None) => return self.file(path).map(Some),
            (_, known) => (name, known),
        };
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        match known.or(default.map(String::from)) {
            None if placeholders::is_of_call(name) => {
                Err(format!("${{{name}}} is not a variable; an HTTP tool takes {{{name}}}, with no $"))
            }
            None if is_name || within == Within::Tool => {
                Err(format!("{name} is not set; set it, or write ${{{name}:-default}}"))
            }
            value => Ok(value),
        }
    }

    fn look_up(&mut self, name: &str) -> Option<String> {
        let own = || self.own.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.clone());
        variable(name).or_else(own).inspect(|value| self.secrets.add_named(name, value))
    }

    fn of_editor(&self, name: &str) -> Option<String> {
        let path = match name.split_once(':').map_or(name, |(name, _folder)| name) {
            "workspaceFolder" | "workspaceRoot" | "workspacePath" | "CLAUDE_PROJECT_DIR" => self.workspace()?,
            "workspaceFolderBasename" => self.workspace()?.file_name()?.into(),
            "CLAUDE_PLUGIN_ROOT" | "extensionPath" => self.folder.clone(),
            "cwd" => std::env::current_dir().ok()?,
            "userHome" => std::env::home_dir()?,
            "pathSeparator" | "/" => "/".into(),
            _ => return None,
        };
        Some(path.display().to_string())
    }

    /// The project whose editor's folder holds the file. In the home folder, such a file is for any project.
    fn workspace(&self) -> Option<PathBuf> {
        let editors = [".vscode", ".cursor", ".roo", ".kilocode", ".kiro", ".zed", ".gemini", ".amazonq", ".windsurf"];
        let holder = self.folder.ancestors().take(2).find(|folder| editors.iter().any(|name| folder.ends_with(name)));
        let project = holder.and_then(Path::parent).filter(|project| std::env::home_dir().as_deref() != Some(project));
        project.map(PathBuf::from).or_else(|| std::env::current_dir().ok())
    }

    /// The prefix keeps a question called `path` or `openai-api-key` from taking one of Rejoin's own settings.
    fn input(&mut self, id: &str, default: Option<&str>) -> Result<String, String> {
        let name = format!("INPUT_{}", id.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let input = self.inputs.iter().find(|input| input["id"] == id).cloned().unwrap_or_default();
        let Some(value) = self.look_up(&name).or(default.or(input["default"].as_str()).map(String::from)) else {
            let about = input["description"].as_str().map(|text| format!(" ({text:?})")).unwrap_or_default();
            return Err(format!(
                "an editor would ask for ${{input:{id}}}{about}; set {name} in the environment or in .env"
            ));
        };
        if input["password"] == true {
            self.secrets.add(&value);
        }
        Ok(value)
    }

    /// A relative path starts at the folder that holds the tools file, unless only the working folder has it.
    pub fn locate(&self, path: String) -> PathBuf {
        let path = PathBuf::from(with_home(path));
        let beside = self.folder.join(&path);
        if beside.exists() || !path.exists() { beside } else { path }
    }

    /// Such a file is there to keep a secret out of this one.
    fn file(&mut self, path: &str) -> Result<String, String> {
        let text = read_text(&self.folder.join(with_home(path.into())))?.trim().to_owned();
        self.secrets.add(&text);
        Ok(text)
    }
}

pub fn with_home(path: String) -> String {
    match (Path::new(&path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest).display().to_string(),
        _ => path,
    }
}
