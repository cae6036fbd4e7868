//! The process's directories and environment variables.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::Error;

/// A snapshot of the process environment. Libraries receive it as a value, so tests cannot read the
/// real one.
#[derive(Clone, Debug)]
pub struct Environment {
    /// The home directory.
    pub home: PathBuf,
    /// The working directory.
    pub cwd: PathBuf,
    /// The running `rowel` program. Without it, no background process is started.
    pub executable: Option<PathBuf>,
    variables: HashMap<OsString, OsString>,
}

impl Environment {
    /// Returns an environment without variables.
    pub fn new(home: impl Into<PathBuf>, cwd: impl Into<PathBuf>) -> Self {
        Self {
            home: home.into(),
            cwd: cwd.into(),
            executable: None,
            variables: HashMap::new(),
        }
    }

    /// Captures the environment of the current process.
    pub fn from_process() -> Result<Self, Error> {
        let cwd = std::env::current_dir().map_err(Error::wrap_io("read", "."))?;
        let home = cwd.join(std::env::home_dir().ok_or(Error::NoHome)?);
        Ok(Self {
            home,
            cwd,
            executable: std::env::current_exe()
                .inspect_err(|error| tracing::debug!(%error, "cannot locate the executable"))
                .ok(),
            variables: std::env::vars_os().collect(),
        })
    }

    /// Sets the variable `name` to `value`.
    pub fn with_variable(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Keeps only the variables whose name satisfies `predicate`.
    pub fn retain_variables(&mut self, predicate: impl Fn(&str) -> bool) {
        self.variables
            .retain(|name, _| predicate(&name.to_string_lossy()));
    }

    /// Returns the value of the variable `name`, or `None` if it is unset, empty or not UTF-8.
    pub fn get_variable(&self, name: &str) -> Option<&str> {
        self.variables
            .get(OsStr::new(name))?
            .to_str()
            .filter(|value| !value.is_empty())
    }

    /// Returns the value of the variable `name` as an absolute path.
    pub fn get_path_variable(&self, name: &str) -> Option<PathBuf> {
        self.get_variable(name)
            .map(|value| self.resolve_path(value))
    }

    /// Makes `path` absolute. Expands `~`, because no shell expands the values in settings files.
    pub fn resolve_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let absolute = path
            .strip_prefix("~")
            .map_or_else(|_| self.cwd.join(path), |rest| self.home.join(rest));
        absolute.components().collect()
    }

    /// Returns `XDG_CONFIG_HOME` or its default.
    pub fn get_config_home(&self) -> PathBuf {
        self.get_path_variable("XDG_CONFIG_HOME")
            .unwrap_or_else(|| self.home.join(".config"))
    }

    /// Returns `XDG_CACHE_HOME` or its default.
    pub fn get_cache_home(&self) -> PathBuf {
        self.get_path_variable("XDG_CACHE_HOME")
            .unwrap_or_else(|| self.home.join(".cache"))
    }

    /// Returns `XDG_DATA_HOME` or its default.
    pub fn get_data_home(&self) -> PathBuf {
        self.get_path_variable("XDG_DATA_HOME")
            .unwrap_or_else(|| self.home.join(".local/share"))
    }

    /// Returns the nearest ancestor of `cwd` below `home` with rowel's or spur's settings or
    /// `.git`, or else `cwd`.
    pub fn find_project_root(&self) -> &Path {
        let is_root = |directory: &&Path| {
            [".rowel", ".spur/config.yaml", ".git"]
                .iter()
                .any(|marker| directory.join(marker).exists())
        };
        self.cwd
            .ancestors()
            .take_while(|directory| *directory != self.home)
            .find(is_root)
            .unwrap_or(&self.cwd)
    }

    /// Returns the string that identifies the project in stored records.
    pub fn get_project_key(&self) -> String {
        self.find_project_root().to_string_lossy().into_owned()
    }

    /// Returns the path of the project's settings file.
    pub fn get_project_settings_path(&self) -> PathBuf {
        self.find_project_root().join(".rowel/config.toml")
    }

    /// Returns a copy with the working directory `cwd`.
    pub fn with_cwd(&self, cwd: impl Into<PathBuf>) -> Self {
        Self {
            cwd: cwd.into(),
            ..self.clone()
        }
    }

    /// Returns all variables, to pass to a child process.
    pub fn variables(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.variables.iter()
    }

    /// Returns the path of the user's settings file: `ROWEL_CONFIG` or the default.
    pub fn get_settings_path(&self) -> PathBuf {
        self.get_path_variable("ROWEL_CONFIG")
            .unwrap_or_else(|| self.get_config_home().join("rowel/config.toml"))
    }
}
