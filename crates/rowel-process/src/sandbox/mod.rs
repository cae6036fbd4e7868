//! Confines the file access of a child process. The network stays open.
//!
//! Everything is read-only until [`Sandbox::set_access`] says otherwise, and the rule with the
//! longest matching path wins. Each [`SandboxBackend`] translates the same rules.

mod bubblewrap;
#[cfg(target_os = "linux")]
mod landlock;
mod placeholder;
mod private_home;
mod seatbelt;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use rowel_store::Environment;
use tokio::process::Command;

use self::placeholder::PlaceholderPaths;
use crate::{CancellationToken, InheritedLock, SHELL, create_command, find_program, run_shell};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// The access to a path, in increasing order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathAccess {
    /// Neither readable nor writable.
    Denied,
    /// Readable, but not writable.
    ReadOnly,
    /// Readable and writable.
    ReadWrite,
}

/// Rules by canonical path. Iteration yields a directory before its descendants.
type PathAccessRules = BTreeMap<PathBuf, PathAccess>;

/// The mechanism that enforces the rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SandboxBackend {
    /// The path is that of the `bwrap` program.
    Bubblewrap(PathBuf),
    /// The Landlock security module of Linux.
    #[cfg(target_os = "linux")]
    Landlock,
    /// `sandbox-exec` of macOS.
    Seatbelt,
}

/// The result of trying each backend in order of preference.
#[derive(Debug)]
pub struct BackendDetection {
    /// The first backend that works.
    pub backend: Option<SandboxBackend>,
    /// Why each earlier backend does not.
    pub errors: Vec<String>,
}

impl fmt::Display for SandboxBackend {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Bubblewrap(_) => "bubblewrap",
            #[cfg(target_os = "linux")]
            Self::Landlock => "Landlock",
            Self::Seatbelt => "Seatbelt",
        })
    }
}

impl SandboxBackend {
    /// Returns false if no file can be created in a directory that has a
    /// [protected](Sandbox::protect) entry.
    pub fn allows_protected_path_siblings(&self) -> bool {
        matches!(self, Self::Bubblewrap(_) | Self::Seatbelt)
    }

    /// Runs an empty script under each backend of this platform, until one succeeds.
    pub async fn detect_backend(environment: &Environment) -> BackendDetection {
        let mut candidates = Vec::new();
        let mut errors = Vec::new();
        if cfg!(target_os = "macos") {
            candidates.push(Self::Seatbelt);
        } else if let Some(program) = find_program("bwrap", environment) {
            candidates.push(Self::Bubblewrap(program));
        } else {
            errors.push("bubblewrap: bwrap is not on PATH".to_owned());
        }
        #[cfg(target_os = "linux")]
        candidates.push(Self::Landlock);
        for backend in candidates {
            match backend.probe_backend(environment).await {
                Ok(()) => {
                    return BackendDetection {
                        backend: Some(backend),
                        errors,
                    };
                }
                Err(error) => {
                    tracing::debug!(%backend, %error, "the sandbox backend does not work");
                    errors.push(format!("{backend}: {error}"));
                }
            }
        }
        BackendDetection {
            backend: None,
            errors,
        }
    }

    async fn probe_backend(&self, environment: &Environment) -> io::Result<()> {
        let shell = Sandbox::new(self.clone()).create_command(SHELL, &environment.with_cwd("/"))?;
        let token = CancellationToken::new();
        let lock = InheritedLock::default();
        let result = run_shell(shell, ":", PROBE_TIMEOUT, &token, &lock).await?;
        match result.output.lines().next() {
            _ if result.is_success() => Ok(()),
            line => Err(io::Error::other(
                line.unwrap_or("probe command failed without output"),
            )),
        }
    }
}

/// A backend and its rules. A clone can be extended without affecting the original.
#[derive(Clone, Debug)]
pub struct Sandbox {
    backend: SandboxBackend,
    rules: PathAccessRules,
    placeholders: Arc<PlaceholderPaths>,
    private_home: Option<PathBuf>,
}

impl Sandbox {
    /// Creates a sandbox in which every path is read-only.
    pub fn new(backend: SandboxBackend) -> Self {
        Self {
            backend,
            rules: PathAccessRules::new(),
            placeholders: Arc::default(),
            private_home: None,
        }
    }

    /// Returns the backend.
    pub fn backend(&self) -> &SandboxBackend {
        &self.backend
    }

    /// Sets the access to `path` and its descendants. Does nothing if `path` does not exist.
    pub fn set_access(&mut self, path: impl AsRef<Path>, access: PathAccess) {
        match path.as_ref().canonicalize() {
            Ok(path) if path.parent().is_some() => _ = self.rules.insert(path, access),
            result => tracing::trace!(path = ?path.as_ref(), ?result, "skipping a sandbox rule"),
        }
    }

    /// Makes `directory`, which must exist, the `HOME` of commands. It links to the entries of the
    /// real one.
    pub fn set_private_home(&mut self, directory: &Path) {
        self.set_access(directory, PathAccess::ReadWrite);
        self.private_home = Some(directory.to_owned());
    }

    /// Makes `path` readable if it is denied.
    pub fn allow_reading(&mut self, path: &Path) {
        if self.is_denied(path) {
            self.set_access(path, PathAccess::ReadOnly);
        }
    }

    fn is_denied(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| {
            path.ancestors().find_map(|path| self.rules.get(path)) == Some(&PathAccess::Denied)
        })
    }

    /// Makes `path`, an entry of a writable directory, read-only, and prevents its creation if it
    /// is missing.
    ///
    /// bubblewrap needs a mount point, so there a missing `path` becomes a file with
    /// `empty_content`, or a directory if that is `None`. It is removed when the last clone of
    /// this sandbox is dropped.
    pub fn protect_path(&mut self, path: &Path, empty_content: Option<&'static str>) {
        let (Some(Ok(parent)), Some(name)) =
            (path.parent().map(Path::canonicalize), path.file_name())
        else {
            return;
        };
        if !matches!(self.backend, SandboxBackend::Bubblewrap(_)) {
            self.rules.insert(parent.join(name), PathAccess::ReadOnly);
        } else if path.symlink_metadata().is_err() {
            self.placeholders.create_placeholder(path, empty_content);
        }
        self.set_access(path, PathAccess::ReadOnly);
    }

    /// Like [`create_command`], for a command that runs inside this sandbox.
    pub fn create_command(
        &self,
        program: impl AsRef<OsStr>,
        environment: &Environment,
    ) -> io::Result<Command> {
        let is_hidden = |path: &Path| path.is_file() && self.is_denied(path);
        let link_home = |home| private_home::link_home(home, environment, is_hidden);
        let linked = self.private_home.as_deref().map(link_home).transpose()?;
        let environment = linked.as_ref().unwrap_or(environment);
        let (wrapper, arguments) = match &self.backend {
            SandboxBackend::Bubblewrap(wrapper) => (
                wrapper.as_path(),
                bubblewrap::build_arguments(&self.rules, &environment.cwd),
            ),
            SandboxBackend::Seatbelt => (
                Path::new(seatbelt::PROGRAM),
                seatbelt::build_arguments(&self.rules),
            ),
            #[cfg(target_os = "linux")]
            SandboxBackend::Landlock => {
                let mut command = create_command(program, environment);
                landlock::restrict_command(&mut command, &self.rules)?;
                return Ok(command);
            }
        };
        let mut command = create_command(wrapper, environment);
        command.args(arguments).arg("--").arg(program);
        Ok(command)
    }
}
