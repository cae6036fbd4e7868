//! The result of a use case together with its warnings.

use rowel_core::{Diagnostic, format_error_chain};

use crate::error::{Error, Result};

/// The result of a use case that may warn, whether it succeeds or fails.
///
/// The result is reachable only through [`UseCaseResponse::into_result`], so a caller cannot overlook the
/// warnings.
#[must_use]
pub struct UseCaseResponse<T> {
    result: Result<T>,
    warnings: Vec<Warning>,
}

impl<T> UseCaseResponse<T> {
    /// Runs `use_case`, and collects the warnings that it adds.
    pub(crate) fn collect_warnings(use_case: impl FnOnce(&mut Vec<Warning>) -> Result<T>) -> Self {
        let mut warnings = Vec::new();
        let result = use_case(&mut warnings);
        Self { result, warnings }
    }

    /// Passes the warnings to `show_warnings`, and returns the result.
    pub fn into_result(self, show_warnings: impl FnOnce(Vec<Warning>)) -> Result<T> {
        show_warnings(self.warnings);
        self.result
    }
}

/// A reason why a result may be incomplete.
#[derive(Debug)]
pub enum Warning {
    /// The import skipped an unreadable directory, or part of a log.
    Import(String),
    /// The import timed out, so the result covers only the logs that were stored by then.
    ImportPending,
    /// A task or feature file is unreadable or inconsistent.
    PlanFile(String),
    /// The executor for a job is not quite what was requested.
    Executor(String),
    /// The result has no costs, because the history is unusable.
    CostsUnavailable(Error),
    /// The result has no agent runs, because `state.db` is unusable.
    RunsUnavailable(Error),
}

impl Warning {
    /// Returns the suggested next action, or `None` if there is none.
    pub fn get_hint(&self) -> Option<String> {
        match self {
            Self::CostsUnavailable(error) | Self::RunsUnavailable(error) => error.hint(),
            Self::Import(_) | Self::ImportPending | Self::PlanFile(_) | Self::Executor(_) => None,
        }
    }
}

impl std::fmt::Display for Warning {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Import(message) | Self::PlanFile(message) | Self::Executor(message) => {
                formatter.write_str(message)
            }
            Self::ImportPending => formatter.write_str(
                "logs are still being read, so this covers only some of them; ask again later",
            ),
            Self::CostsUnavailable(error) => {
                write!(
                    formatter,
                    "costs are not shown: {}",
                    format_error_chain(error)
                )
            }
            Self::RunsUnavailable(error) => {
                write!(
                    formatter,
                    "runs are not shown: {}",
                    format_error_chain(error)
                )
            }
        }
    }
}
