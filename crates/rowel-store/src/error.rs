use std::io;
use std::path::{Path, PathBuf};

use rowel_core::{Diagnostic, ErrorCategory};

use crate::{JournalId, StorageFault};

/// An error of the settings, the data directory or a database.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The home directory is unknown.
    #[error("cannot determine the home directory")]
    NoHome,
    /// A file operation failed.
    #[error("cannot {action} {}", path.display())]
    Io {
        /// The operation, as a verb.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The operating system's error.
        source: io::Error,
    },
    /// A settings file cannot be read.
    #[error("cannot read the settings in {}", path.display())]
    UnreadableSettings {
        /// The settings file.
        path: PathBuf,
        /// The operating system's error.
        source: io::Error,
    },
    /// A settings file is invalid.
    #[error("{}:{line}: {message}", path.display())]
    Settings {
        /// The settings file.
        path: PathBuf,
        /// The 1-based line number.
        line: usize,
        /// The description of the error.
        message: String,
        /// The closest valid name, if the error is an unknown name.
        suggestion: Option<String>,
    },
    /// The database has a schema of a later release.
    #[error("{} was written by a newer rowel (schema version {found_version}; maximum supported is {latest_version})", path.display())]
    NewerDatabase {
        /// The database file.
        path: PathBuf,
        /// Its schema version.
        found_version: usize,
        /// The latest version that this release supports.
        latest_version: usize,
    },
    /// A database cannot be opened.
    #[error("cannot open {}", path.display())]
    Database {
        /// The database file.
        path: PathBuf,
        /// The error of SQLite or the operating system, or the corruption found.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The rows of a damaged database cannot be copied.
    #[error("cannot copy the readable rows of {}", path.display())]
    Salvage {
        /// The damaged file.
        path: PathBuf,
        /// The error of the target database.
        source: rusqlite::Error,
    },
    /// Another process prevents a repair.
    #[error("cannot repair {}: another process has it open", path.display())]
    DatabaseInUse {
        /// The database file.
        path: PathBuf,
    },
    /// A statement on `state.db` failed.
    #[error("cannot query state.db")]
    State(#[from] rusqlite::Error),
    /// A journal value cannot be encoded or decoded.
    #[error("the journal of run {id} has a record in an unknown format")]
    InvalidRecord {
        /// The run's id.
        id: JournalId,
        /// The JSON error.
        source: serde_json::Error,
    },
    /// The project has no journal with this id.
    #[error("this project has no run \"{id}\"")]
    UnknownRun {
        /// The requested id.
        id: JournalId,
    },
    /// Another process is executing the run.
    #[error("run {id} is locked by another process")]
    RunLocked {
        /// The run's id.
        id: JournalId,
    },
    /// The run has a final status.
    #[error("run {id} has ended: {status}")]
    RunEnded {
        /// The run's id.
        id: JournalId,
        /// The final status.
        status: crate::state::JournalStatus,
    },
}

impl Error {
    /// Returns a `map_err` callback that adds the failed `action` and its `path`.
    pub fn wrap_io(
        action: &'static str,
        path: impl Into<PathBuf>,
    ) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            action,
            path: path.into(),
            source,
        }
    }

    /// Returns a `map_err` callback for errors of the database that the rows of `path` are copied
    /// to.
    pub(crate) fn wrap_salvage_error(path: &Path) -> impl FnOnce(rusqlite::Error) -> Self {
        move |source| Self::Salvage {
            path: path.to_owned(),
            source,
        }
    }
}

impl Diagnostic for Error {
    fn category(&self) -> ErrorCategory {
        match self {
            Self::Settings { .. }
            | Self::UnreadableSettings { .. }
            | Self::NoHome
            | Self::UnknownRun { .. } => ErrorCategory::Usage,
            _ => ErrorCategory::Failed,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::NoHome => Some("set HOME".into()),
            Self::Settings { suggestion, .. } => suggestion
                .as_ref()
                .map(|name| format!("did you mean `{name}`?")),
            Self::NewerDatabase { .. } => Some("upgrade rowel; the file is untouched".into()),
            Self::Io { action: "read", .. } | Self::UnreadableSettings { .. } => None,
            Self::Io { .. } | Self::Database { .. } | Self::Salvage { .. } | Self::State(_) => {
                StorageFault::find_in_chain(self).map(|fault| fault.get_hint().into())
            }
            Self::DatabaseInUse { .. } => Some(
                "stop `rowel serve` and any other running rowel, then repeat the repair".into(),
            ),
            Self::UnknownRun { .. } => Some("`rowel workflow list` shows the runs".into()),
            Self::RunLocked { .. } => Some("wait for it to end, or stop it".into()),
            Self::InvalidRecord { .. } | Self::RunEnded { .. } => Some("start a new run".into()),
        }
    }
}
