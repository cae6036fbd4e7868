//! The error of a use case.

use itertools::Itertools;
use jiff::Timestamp;
use rowel_core::format::pluralize;
use rowel_core::{Diagnostic, ErrorCategory};
use rowel_plan::TaskId;
use rowel_store::{SalvagedTable, StorageFault};

/// A result with an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a use case failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An error of a lower crate, which has its own category and hint.
    #[error(transparent)]
    Library(LibraryError),
    /// No session matches the requested id.
    #[error(transparent)]
    SessionNotFound(LibraryError),
    /// No executor is usable until a cooldown ends.
    #[error("{error}")]
    ExecutorsCoolingDown {
        /// When the earliest cooldown ends.
        retry_at: Timestamp,
        /// Why each executor is unavailable.
        error: LibraryError,
    },
    /// The import thread panicked.
    #[error("the import thread exited without a result")]
    ImportAborted,
    /// The caller cancelled the wait for an import.
    #[error("the wait for the history import was cancelled")]
    Cancelled,
    /// A request to forget has no filter.
    #[error("`history forget` requires at least one filter")]
    UnfilteredForget,
    /// An export read a salvaged copy of the corrupt history.
    #[error("history.db is corrupt; {}", describe_lost_rows(tables))]
    SalvagedExport {
        /// What was readable of each table.
        tables: Vec<SalvagedTable>,
    },
    /// The report has no finding to create a task from.
    #[error("the report has no findings")]
    NoFindings,
    /// The report has no finding of the requested kind.
    #[error("the report has no finding of kind \"{kind}\"")]
    FindingKindNotFound {
        /// The requested kind.
        kind: String,
        /// The kinds that the report has.
        available_kinds: Vec<&'static str>,
    },
    /// One task of a batch is invalid.
    #[error("task {number} of the batch: {error}")]
    BatchTask {
        /// The task's position in the batch, from 1.
        number: usize,
        /// Why it cannot be created.
        error: Box<rowel_plan::Error>,
    },
    /// A detached feature run exited before its preflight had passed.
    #[error("{}", failure.message)]
    RunNotStarted {
        /// The category that the exit code of its process denotes.
        category: ErrorCategory,
        /// What the process reported.
        failure: Box<crate::feature_runs::StartFailure>,
    },
    /// The deadline of a feature run is invalid, or has passed.
    #[error("--until {text:.80}: {reason}")]
    InvalidDeadline {
        /// The rejected value.
        text: String,
        /// Why it was rejected.
        reason: String,
    },
    /// The file of `rowel build --from` is missing, too large or not text.
    #[error("cannot read {}", path.display())]
    UnreadableSource {
        /// The path as it was passed.
        path: std::path::PathBuf,
        /// The error of the operating system.
        source: std::io::Error,
    },
    /// A tag was requested of a file that has none.
    #[error("--tag applies only to Task Master's tasks.json, which {} is not", .0.display())]
    TagWithoutTaskMaster(std::path::PathBuf),
    /// The task has not been reviewed.
    #[error("task {0} has no verdict")]
    NoVerdict(TaskId),
    /// The ranking has no feature that needs planning.
    #[error("no feature is eligible for planning")]
    NoFeatureToPlan,
    /// A foreground supervisor was requested for several agent pools.
    #[error("--foreground requires exactly one team, but {team_count} are configured")]
    SeveralForegroundPools {
        /// The number of configured teams.
        team_count: usize,
    },
    /// An answer is for a question that the workflow run is not waiting on.
    #[error(transparent)]
    StaleQuestion(LibraryError),
}

/// A boxed error of a lower crate.
#[derive(Debug)]
pub struct LibraryError(Box<dyn Diagnostic + Send + Sync>);

impl LibraryError {
    pub(crate) fn new(error: impl Diagnostic + Send + Sync + 'static) -> Self {
        Self(Box::new(error))
    }

    pub(crate) fn get_inner(&self) -> &(dyn std::error::Error + 'static) {
        &*self.0
    }
}

impl std::fmt::Display for LibraryError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        std::fmt::Display::fmt(&self.0, formatter)
    }
}

impl std::error::Error for LibraryError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}

macro_rules! convert_library_errors {
    ($($source:ty),* $(,)?) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::Library(LibraryError::new(error))
            }
        }
    )*};
}

convert_library_errors!(
    std::io::Error,
    rowel_gateway::Error,
    rowel_history::Error,
    rowel_history_postgres::Error,
    rowel_plan::Error,
    rowel_plan::import::ImportError,
    rowel_runner::Error,
    rowel_setup::Error,
    rowel_setup::presets::PresetError,
    rowel_store::Error,
    rowel_workflow::Error,
);

impl From<rowel_dispatch::Error> for Error {
    fn from(error: rowel_dispatch::Error) -> Self {
        match error {
            rowel_dispatch::Error::NoExecutor {
                retry_at: Some(retry_at),
                ..
            } => Self::ExecutorsCoolingDown {
                retry_at,
                error: LibraryError::new(error),
            },
            _ => Self::Library(LibraryError::new(error)),
        }
    }
}

impl Error {
    /// Returns true if the cause is a corrupt database.
    pub(crate) fn is_database_corruption(&self) -> bool {
        matches!(self, Self::Library(error) if StorageFault::is_corruption(&*error.0))
    }
}

impl Diagnostic for Error {
    fn category(&self) -> ErrorCategory {
        match self {
            Self::Library(error)
            | Self::SessionNotFound(error)
            | Self::ExecutorsCoolingDown { error, .. } => error.0.category(),
            Self::BatchTask { error, .. } => error.category(),
            Self::UnreadableSource { .. } | Self::TagWithoutTaskMaster(_) => ErrorCategory::Usage,
            Self::RunNotStarted { category, .. } => *category,
            Self::UnfilteredForget
            | Self::InvalidDeadline { .. }
            | Self::SeveralForegroundPools { .. }
            | Self::StaleQuestion(_) => ErrorCategory::Usage,
            Self::ImportAborted
            | Self::Cancelled
            | Self::SalvagedExport { .. }
            | Self::NoFindings
            | Self::FindingKindNotFound { .. }
            | Self::NoVerdict(_)
            | Self::NoFeatureToPlan => ErrorCategory::Failed,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Library(error)
            | Self::SessionNotFound(error)
            | Self::ExecutorsCoolingDown { error, .. } => return error.0.hint(),
            Self::BatchTask { error, .. } => return error.hint(),
            Self::UnreadableSource { .. } | Self::TagWithoutTaskMaster(_) => return None,
            Self::FindingKindNotFound {
                available_kinds, ..
            } if !available_kinds.is_empty() => {
                return Some(format!("available kinds: {}", available_kinds.join(", ")));
            }
            Self::RunNotStarted { failure, .. } => return failure.hint.clone(),
            Self::InvalidDeadline { .. } => "pass a time such as 07:30, 8h or 2026-03-01T07:30",
            Self::UnfilteredForget => {
                "select records with --session, --run, --task, --project, --source, --since or --until"
            }
            Self::SalvagedExport { .. } => StorageFault::Damaged.get_hint(),
            Self::NoVerdict(_) => "pass a review with --from FILE",
            Self::NoFeatureToPlan => "`rowel next` prints the reason",
            Self::SeveralForegroundPools { .. } => "pass the team's name",
            Self::ImportAborted
            | Self::Cancelled
            | Self::NoFindings
            | Self::FindingKindNotFound { .. }
            | Self::StaleQuestion(_) => return None,
        };
        Some(hint.into())
    }
}

fn describe_lost_rows(tables: &[SalvagedTable]) -> String {
    let losses = (tables.iter().filter(|table| !table.is_complete))
        .map(|table| {
            format!(
                "{} ({} readable)",
                table.name,
                pluralize(table.saved_rows, "row")
            )
        })
        .join(", ");
    if losses.is_empty() {
        "all stored records were exported, but new logs may have been skipped".into()
    } else {
        format!("skipped the unreadable parts of these tables: {losses}")
    }
}
