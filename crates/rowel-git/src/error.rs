use std::io;
use std::path::PathBuf;
use std::time::Duration;

use rowel_core::{Diagnostic, ErrorCategory};

/// The result of a git operation.
pub type Result<T> = std::result::Result<T, Error>;

/// The failure of a git operation.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file operation, or spawning git, failed.
    #[error("cannot {action} {}", path.display())]
    Io {
        /// The verb of the failed operation.
        action: &'static str,
        /// The file or directory that it was applied to.
        path: PathBuf,
        /// The error of the operating system.
        source: io::Error,
    },
    /// git exited with an unexpected exit code, or was killed by a signal.
    #[error("git {subcommand} failed in {}: {stderr}", directory.display())]
    CommandFailed {
        /// The first argument of the command.
        subcommand: String,
        /// The working directory of the command.
        directory: PathBuf,
        /// The tail of stderr, with secrets redacted.
        stderr: String,
    },
    /// git was terminated because it exceeded its timeout.
    #[error("git {subcommand} exceeded its timeout of {timeout:?} in {}", directory.display())]
    Timeout {
        /// The first argument of the command.
        subcommand: String,
        /// The working directory of the command.
        directory: PathBuf,
        /// The limit that was exceeded.
        timeout: Duration,
    },
    /// git was terminated because the run was cancelled.
    #[error("interrupted")]
    Cancelled,
    /// No ancestor of the directory contains a `.git`.
    #[error("{} is not in a git repository", directory.display())]
    NoRepository {
        /// The directory in which the search started.
        directory: PathBuf,
    },
    /// The installed git lacks a required feature.
    #[error("{found} is not supported; minimum version is {minimum}")]
    UnsupportedVersion {
        /// The output of `git version`.
        found: String,
        /// The oldest supported version.
        minimum: &'static str,
    },
    /// A branch cannot be moved or deleted, because a worktree has it checked out.
    #[error("branch {branch} is checked out in a worktree")]
    BranchCheckedOut {
        /// The name of the branch.
        branch: String,
    },
    /// A gitlink names a commit that the user's copy of the submodule does not contain.
    #[error("submodule {} does not contain commit {commit}", path.display())]
    MissingSubmoduleCommit {
        /// The path of the submodule, relative to the root of the workspace.
        path: PathBuf,
        /// The id of the missing commit.
        commit: String,
    },
}

impl Error {
    /// Returns a function for `map_err` that names the failed action and its path.
    pub(crate) fn map_io(
        action: &'static str,
        path: impl Into<PathBuf>,
    ) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            action,
            path: path.into(),
            source,
        }
    }
}

impl Diagnostic for Error {
    fn category(&self) -> ErrorCategory {
        ErrorCategory::Failed
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Io { .. } => return None,
            Self::CommandFailed { .. } | Self::Timeout { .. } => {
                "fix the cause, and run the command again"
            }
            Self::Cancelled => "run the command again to resume",
            Self::NoRepository { .. } => {
                "run `git init`: rowel uses git to detect the changes of each step"
            }
            Self::UnsupportedVersion { .. } => "upgrade git",
            Self::BranchCheckedOut { .. } => "switch to another branch first",
            Self::MissingSubmoduleCommit { .. } => {
                "run `git submodule update --recursive` in your checkout"
            }
        };
        Some(hint.to_owned())
    }
}
