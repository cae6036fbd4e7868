//! The outcome of an agent run.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::FailureCause;

/// The result of an agent run or of one of its attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentOutcome {
    /// The agent succeeded.
    Ok,
    /// The agent failed for a reason other than a provider error.
    Failed,
    /// Interrupted by Ctrl-C or a signal to rowel.
    Interrupted,
    /// Ended by a budget, a deadline or `rowel agent stop`.
    Stopped,
    /// The agent had no output and no request for the stall timeout.
    Stalled,
    /// The agent repeated itself without progress.
    Looping,
    /// Interrupted by `rowel agent steer`. Only an attempt has it, and another attempt follows.
    Steered,
    /// The provider failed, so another executor may take the job.
    Exhausted(FailureCause),
}

impl fmt::Display for AgentOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ok => formatter.write_str("ok"),
            Self::Failed => formatter.write_str("failed"),
            Self::Interrupted => formatter.write_str("interrupted"),
            Self::Stopped => formatter.write_str("stopped"),
            Self::Stalled => formatter.write_str("stalled"),
            Self::Looping => formatter.write_str("looping"),
            Self::Steered => formatter.write_str("steered"),
            Self::Exhausted(cause) => cause.fmt(formatter),
        }
    }
}

impl std::str::FromStr for AgentOutcome {
    type Err = <FailureCause as std::str::FromStr>::Err;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let simple_outcome = [
            Self::Ok,
            Self::Failed,
            Self::Interrupted,
            Self::Stopped,
            Self::Stalled,
            Self::Looping,
            Self::Steered,
        ]
        .into_iter()
        .find(|outcome| outcome.to_string() == name);
        simple_outcome.map_or_else(|| name.parse().map(Self::Exhausted), Ok)
    }
}

impl Serialize for AgentOutcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
