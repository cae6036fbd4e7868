use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rowel_core::{Diagnostic, ErrorCategory};

use crate::id::{FeatureId, ItemId, TaskId};

/// An error in reading or editing the plan.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The settings or the state database could not be read.
    #[error(transparent)]
    Store(#[from] rowel_store::Error),
    /// A file operation failed.
    #[error("cannot {verb} {}", path.display())]
    Io {
        /// The operation, such as `write`.
        verb: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The underlying error.
        source: io::Error,
    },
    /// A file cannot be read or parsed.
    #[error("cannot read {}: {reason}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// The read or parse error.
        reason: String,
    },
    /// An argument or a setting is invalid.
    #[error(transparent)]
    Usage(#[from] UsageError),
    /// The current state of the plan does not allow the operation.
    #[error(transparent)]
    Rejected(#[from] StateError),
}

/// An invalid argument or setting.
#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    /// The setting `plan.tasks` is an empty list.
    #[error("plan.tasks must list at least one directory")]
    NoTaskDirectory,
    /// No file has the id.
    #[error("{} {} does not exist", .0.get_kind(), .0)]
    NotFound(ItemId),
    /// The argument is neither an id nor the path of a plan file.
    #[error("\"{0}\" matches no task or feature")]
    UnknownTarget(String),
    /// The argument names a feature, but the command needs a task.
    #[error("{0} is a feature; expected a task")]
    ExpectedTask(String),
    /// The title is not one of the document's sections.
    #[error("unknown section \"{title}\"")]
    UnknownSection {
        /// The requested title.
        title: String,
        /// The valid titles.
        sections: &'static [&'static str],
    },
    /// The name of a task or feature is empty or too long.
    #[error("name has {char_count} characters; expected 1 to {max_char_count}")]
    InvalidNameLength {
        /// The length of the name.
        char_count: usize,
        /// The limit.
        max_char_count: usize,
    },
    /// The reason for waiving the verdict is blank.
    #[error("--reason must not be empty")]
    EmptyWaiverReason,
}

/// An operation that the current state of the plan does not allow.
#[derive(Debug, thiserror::Error)]
pub enum StateError {
    /// Several task files have the same id.
    #[error("{} share the id {id}", join_paths(paths))]
    DuplicateTaskId {
        /// The id.
        id: TaskId,
        /// The files.
        paths: Vec<PathBuf>,
        /// The most recently created of `paths`.
        newest_path: PathBuf,
    },
    /// Several feature files have the same id.
    #[error("{} share the id {id}", join_paths(paths))]
    DuplicateFeatureId {
        /// The id.
        id: FeatureId,
        /// The files.
        paths: Vec<PathBuf>,
    },
    /// A task cannot be renumbered, because its id is unique.
    #[error("cannot renumber task {0}: the id is not a duplicate")]
    UniqueTaskId(TaskId),
    /// This recently created task has the name and feature of a new one.
    #[error(
        "duplicate task name \"{name}\": task {id} was created with it in the last {interval_seconds} seconds"
    )]
    DuplicateTaskName {
        /// The existing task.
        id: TaskId,
        /// The name of both tasks.
        name: String,
        /// The interval after creation in which the name is rejected.
        interval_seconds: i64,
    },
    /// All task ids above this number are in use.
    #[error("task ids are exhausted: no id is available above {0}")]
    TaskIdsExhausted(u32),
    /// This id, the last under the parent feature, is in use.
    #[error("feature ids are exhausted: no id is available above {0}")]
    FeatureIdsExhausted(String),
    /// The lifecycle has no such transition.
    #[error("invalid status transition of {id} from {from} to {to}")]
    InvalidTransition {
        /// The task or feature.
        id: ItemId,
        /// The current status.
        from: String,
        /// The requested status.
        to: String,
        /// The statuses that can follow `from`.
        allowed: Vec<String>,
    },
    /// The checks for the requested status found errors.
    #[error("cannot set status of {id} to {status}: {}", errors.join("; "))]
    ChecksFailed {
        /// The task or feature.
        id: ItemId,
        /// The requested status.
        status: String,
        /// The message of each error.
        errors: Vec<String>,
    },
    /// A task cannot be done without a PASS verdict.
    #[error("status done requires a PASS verdict; verdict of {task_id} is {}", grade.as_deref().unwrap_or("none"))]
    MissingPassVerdict {
        /// The task.
        task_id: TaskId,
        /// The grade of its verdict, if it has one.
        grade: Option<String>,
    },
    /// This other P0 feature is already active.
    #[error("only one P0 feature can be active, and feature {0} is already active")]
    OtherActiveP0(FeatureId),
    /// A new dependency would create a cycle.
    #[error("dependency would create a cycle: {task_id} → {}", path.iter().join(" → "))]
    DependencyCycle {
        /// The task that would get the dependency.
        task_id: TaskId,
        /// The path from the dependency back to the task.
        path: Vec<TaskId>,
    },
    /// A feature would become its own ancestor.
    #[error("cannot move feature {id} under {parent}, which is in its subtree")]
    ParentCycle {
        /// The feature to move.
        id: FeatureId,
        /// The requested parent.
        parent: FeatureId,
    },
    /// A row of the restructure map is older than its feature.
    #[error("line {line} of the restructure map is stale: {reason}")]
    StaleMapRow {
        /// The line number of the row.
        line: usize,
        /// The dates of the feature and of the map.
        reason: String,
    },
    /// An edit would make a file too large to read.
    #[error("{} would exceed the file size limit of {} MiB", path.display(), max_bytes >> 20)]
    FileTooLarge {
        /// The file.
        path: PathBuf,
        /// The limit.
        max_bytes: usize,
    },
    /// A plan file is a symbolic link to a file that an edit must not write.
    #[error("{} is a symbolic link to {}, which is not a file of this plan", path.display(), target.display())]
    ForbiddenLinkTarget {
        /// The link.
        path: PathBuf,
        /// Its resolved target.
        target: PathBuf,
    },
}

fn join_paths(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.display()).join(" and ")
}

impl Error {
    pub(crate) fn map_io(
        verb: &'static str,
        path: impl Into<PathBuf>,
    ) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            verb,
            path: path.into(),
            source,
        }
    }

    pub(crate) fn map_unreadable<E: ToString>(path: &Path) -> impl FnOnce(E) -> Self {
        |reason| Self::Unreadable {
            path: path.into(),
            reason: reason.to_string(),
        }
    }
}

impl UsageError {
    fn format_hint(&self) -> String {
        match self {
            Self::NoTaskDirectory => "remove it to use docs/tasks".into(),
            Self::NotFound(id) => format!("see `rowel {} list`", id.get_kind()),
            Self::UnknownTarget(_) => "pass an id, such as 0101 or B2".into(),
            Self::ExpectedTask(_) => "use `rowel feature`".into(),
            Self::UnknownSection { sections, .. } => format!("use {}", sections.join(", ")),
            Self::InvalidNameLength { .. } => "put the details in a section".into(),
            Self::EmptyWaiverReason => "explain in --reason why no verdict is needed".into(),
        }
    }
}

impl StateError {
    pub(crate) fn format_hint(&self) -> String {
        match self {
            Self::DuplicateTaskId { newest_path, .. } => {
                let path = newest_path.to_string_lossy();
                let argument = shlex::try_quote(&path).unwrap_or_default();
                format!("run `rowel task update {argument} --renumber`")
            }
            Self::DuplicateFeatureId { .. } => {
                "assign one an unused id, in its file name, its `id` and its tasks' `feature_id`"
                    .into()
            }
            Self::UniqueTaskId(_) => "--renumber applies only to a duplicate id".into(),
            Self::DuplicateTaskName { .. } => "use it, or choose another name".into(),
            Self::TaskIdsExhausted(_) => {
                "rename the file, or fix the dependency, that has that id".into()
            }
            Self::FeatureIdsExhausted(_) => {
                "create it under another parent, and `rowel feature move` it here".into()
            }
            Self::InvalidTransition { from, allowed, .. } if allowed.is_empty() => {
                format!("{from} is final")
            }
            Self::InvalidTransition { from, allowed, .. } => {
                format!("valid transitions from {from}: {}", allowed.join(", "))
            }
            Self::ChecksFailed { id, status, .. } => {
                format!(
                    "fix the errors, and see `rowel {} check {id} --as {status}`",
                    id.get_kind()
                )
            }
            Self::MissingPassVerdict { task_id, .. } => format!(
                "run a review with `rowel next {task_id}`, or add --force-done --reason TEXT"
            ),
            Self::OtherActiveP0(_) => "finish it, or lower the priority of either feature".into(),
            Self::DependencyCycle { .. } => "remove one of those dependencies first".into(),
            Self::ParentCycle { .. } => {
                "choose a parent that is not a descendant of the feature".into()
            }
            Self::StaleMapRow { .. } => "remove that row".into(),
            Self::FileTooLarge { .. } => "move long text to a separate file".into(),
            Self::ForbiddenLinkTarget { .. } => {
                "remove the link, or point it at a file of the same type inside the project".into()
            }
        }
    }
}

impl Diagnostic for Error {
    fn category(&self) -> ErrorCategory {
        match self {
            Self::Store(error) => error.category(),
            Self::Usage(_) => ErrorCategory::Usage,
            Self::Io { .. } | Self::Unreadable { .. } | Self::Rejected(_) => ErrorCategory::Failed,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Store(error) => error.hint(),
            Self::Usage(error) => Some(error.format_hint()),
            Self::Rejected(error) => Some(error.format_hint()),
            Self::Io { .. } | Self::Unreadable { .. } => None,
        }
    }
}
