use std::{env, ffi::OsString, path::Path};

use dotenv::{EnvLoader, EnvSequence};

use super::StartError;

/// What a program needs to find its runtime, its caches and its certificates.
const PASSED_TO_CHILDREN: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
];

/// Adds `.env` to the environment, where the AWS and OpenTelemetry libraries look too, and then removes
/// empty variables, since an empty value means the default.
///
/// # Safety
///
/// No other thread may use the environment meanwhile.
pub unsafe fn load_dot_env() -> Result<(), StartError> {
    // A folder of that name is usually a Python virtual environment.
    if Path::new(".env").is_file() {
        let loader = loader(Path::new(".env")).map_err(StartError)?.sequence(EnvSequence::InputThenEnv);
        // SAFETY: passed on to the caller.
        unsafe { loader.load_and_modify() }.map_err(|error| StartError(explain(Path::new(".env"), error)))?;
    }
    for (name, value) in env::vars_os() {
        if value.to_string_lossy().trim().is_empty() && name != "MCP_SERVER_URL" {
            // SAFETY: passed on to the caller.
            unsafe { env::remove_var(name) };
        }
    }
    Ok(())
}

/// The variables in a file that is written like `.env`.
pub fn read_variables(path: &Path) -> Result<Vec<(String, String)>, String> {
    let variables = loader(path)?.sequence(EnvSequence::InputOnly).load().map_err(|error| explain(path, error))?;
    Ok(variables.into_iter().collect())
}

fn loader(path: &Path) -> Result<EnvLoader<'static>, String> {
    Ok(EnvLoader::with_reader(std::io::Cursor::new(read_text(path)?)))
}

fn explain(path: &Path, error: dotenv::Error) -> String {
    match error {
        // The library's own message quotes the line, which may hold a secret.
        dotenv::Error::Parse(error, _) => format!("{}, line {}: {}", path.display(), error.line(), error.kind()),
        other => format!("{} cannot be read: {other}", path.display()),
    }
}

/// Reads a file that a person saved: UTF-8, or whatever its byte order mark says.
pub fn read_text(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(format!("{} is not UTF-8; save it as UTF-8", path.display())),
    }
}

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The little that a stdio MCP server inherits: none of our secrets.
pub fn child_environment() -> impl Iterator<Item = (&'static str, OsString)> {
    PASSED_TO_CHILDREN.iter().filter_map(|&name| Some((name, env::var_os(name)?)))
}
