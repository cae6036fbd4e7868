//! The error type of this crate.

use std::path::PathBuf;

use rowel_core::{Diagnostic, ErrorCategory};

use crate::template::VariableError;
use crate::validation_error::ValidationError;

/// An error of a workflow operation.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The state database or a journal failed.
    #[error(transparent)]
    Store(#[from] rowel_store::Error),
    /// A job could not be dispatched.
    #[error(transparent)]
    Dispatch(#[from] rowel_dispatch::Error),
    /// A workflow file failed validation.
    #[error("invalid workflow{}", problems.iter().map(|ValidationError { line, message }| {
        format!("\n  {}:{line}: {message}", file.display())
    }).collect::<String>())]
    InvalidWorkflow {
        /// The path of the file.
        file: PathBuf,
        /// The validation errors, in line order.
        problems: Vec<ValidationError>,
    },
    /// A workflow file could not be read.
    #[error("cannot read {}: {error}", file.display())]
    UnreadableFile {
        /// The path of the file.
        file: PathBuf,
        /// The underlying error.
        error: std::io::Error,
    },
    /// A variable of a new run is invalid.
    #[error(transparent)]
    InvalidVariable(VariableError),
    /// An answer cannot be stored in a variable.
    #[error(transparent)]
    InvalidAnswer(VariableError),
    /// An answer is not among the prompt's choices.
    #[error("\"{answer}\" is not one of the choices")]
    InvalidChoice {
        /// The rejected answer.
        answer: String,
        /// The valid answers.
        choices: Vec<String>,
    },
    /// An answer was passed to a run that has no pending prompt.
    #[error("run {run_id} is not waiting for an answer")]
    UnexpectedAnswer {
        /// The id of the run.
        run_id: String,
    },
    /// The run no longer waits on the question that was answered.
    #[error("run {run_id} no longer waits on this question{}", answer.as_ref().map_or_else(
        String::new,
        |answer| format!("; it was answered \"{answer:.200}\"")
    ))]
    StaleQuestion {
        /// The id of the run.
        run_id: String,
        /// The masked answer that the question already has, if any.
        answer: Option<String>,
    },
    /// An ID prefix selects several runs.
    #[error("ambiguous run ID prefix \"{prefix}\": {match_count} runs match")]
    AmbiguousRun {
        /// The ID prefix.
        prefix: String,
        /// The number of matching runs.
        match_count: usize,
    },
    /// No ID was passed, and several runs can be resumed.
    #[error("a run ID is required: {run_count} runs are paused or interrupted")]
    MissingRunId {
        /// The number of resumable runs.
        run_count: usize,
    },
    /// No run can be resumed.
    #[error("no run is paused or interrupted")]
    NoResumableRun,
    /// The project has no run to trace.
    #[error("this project has no workflow runs")]
    NoRuns,
}

impl Diagnostic for Error {
    fn category(&self) -> ErrorCategory {
        match self {
            Self::Store(error) => error.category(),
            Self::Dispatch(error) => error.category(),
            Self::NoRuns => ErrorCategory::Failed,
            Self::InvalidWorkflow { .. }
            | Self::UnreadableFile { .. }
            | Self::InvalidVariable(_)
            | Self::InvalidAnswer(_)
            | Self::InvalidChoice { .. }
            | Self::UnexpectedAnswer { .. }
            | Self::StaleQuestion { .. }
            | Self::AmbiguousRun { .. }
            | Self::MissingRunId { .. }
            | Self::NoResumableRun => ErrorCategory::Usage,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Store(error) => error.hint(),
            Self::Dispatch(error) => error.hint(),
            Self::UnreadableFile { .. } => Some("pass the path of a workflow YAML file".into()),
            Self::InvalidVariable(_) => Some("fix --vars".into()),
            Self::InvalidAnswer(_) => {
                Some("write the value to a file, and answer with the file's path".into())
            }
            Self::InvalidChoice { choices, .. } => {
                Some(format!("answer one of: {}", choices.join(", ")))
            }
            Self::UnexpectedAnswer { .. } => Some("omit --answer".into()),
            Self::AmbiguousRun { .. } | Self::MissingRunId { .. } | Self::NoResumableRun => {
                Some("`rowel workflow list` shows the runs and their ids".into())
            }
            Self::NoRuns => Some("start one with `rowel workflow run FILE`".into()),
            Self::InvalidWorkflow { .. } | Self::StaleQuestion { .. } => None,
        }
    }
}
