//! The severity of check findings, which the layout loads from settings.

use serde::{Deserialize, Serialize};

/// The severity of a finding. spur's `tasks.severity` overrides it per code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Fails the check.
    Error,
    /// Is reported, but does not fail the check.
    Warning,
    /// Is not reported.
    Off,
}

impl Severity {
    /// Returns `Error` if `condition` is true, and otherwise `Warning`.
    pub(crate) fn from_is_error(condition: bool) -> Self {
        if condition {
            Self::Error
        } else {
            Self::Warning
        }
    }
}
