//! Why a run is stopped before its agent has finished.

use jiff::Timestamp;

use crate::run_budget::BudgetViolation;

/// Why a run has the outcome `stopped`. None of these is a failure of the agent.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StopReason {
    /// A budget allows no further request.
    #[error(transparent)]
    Budget(BudgetViolation),
    /// The job's deadline was reached.
    #[error("the deadline has passed: {deadline:.0}")]
    DeadlinePassed {
        /// The value of [`Job::deadline`](crate::Job::deadline).
        deadline: Timestamp,
    },
    /// The user stopped the run.
    #[error("stopped by `rowel agent stop`")]
    Requested,
}
