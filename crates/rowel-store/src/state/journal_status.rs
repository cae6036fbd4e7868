//! The kind and the status of a journaled run.

use serde::{Deserialize, Serialize};

/// The command that a journal belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JournalKind {
    /// `workflow run`.
    Workflow,
    /// `next`.
    Next,
    /// `feature run`.
    Feature,
}

/// The status of a journaled run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JournalStatus {
    /// A process is executing the run, or was killed.
    Running,
    /// The run waits to be resumed.
    Paused,
    /// The run succeeded.
    Done,
    /// The run failed.
    Failed,
    /// The user cancelled the run.
    Cancelled,
}

impl JournalStatus {
    /// Returns true if the run cannot be resumed.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Running | Self::Paused)
    }
}

rowel_policy::display_as_in_json!(JournalKind, JournalStatus);
rowel_policy::parse_as_in_json!(JournalKind, JournalStatus);
