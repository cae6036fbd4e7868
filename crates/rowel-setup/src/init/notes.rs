//! Notes for users who migrate settings from another tool.

use std::fmt::Display;
use std::path::PathBuf;

use rowel_core::redact_secrets;
use serde::Serialize;

/// What a migration read, skipped and changed.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MigrationNotes {
    /// The other tools' files that contained settings.
    pub read: Vec<PathBuf>,
    /// Each skipped setting, with the reason.
    pub left_out: Vec<String>,
    /// Each migrated setting that behaves differently in rowel.
    pub differences: Vec<String>,
}

impl MigrationNotes {
    pub(super) fn record_skip(&mut self, subject: impl Display, reason: impl Display) {
        push_unique(&mut self.left_out, format!("{subject}: {reason}"));
    }

    pub(super) fn record_difference(&mut self, subject: impl Display, difference: impl Display) {
        push_unique(&mut self.differences, format!("{subject}: {difference}"));
    }

    /// Returns the value of `result`, or records its error as the reason why `subject` was skipped.
    pub(super) fn ok_or_record_skip<T>(
        &mut self,
        subject: impl Display,
        result: Result<T, String>,
    ) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(reason) => {
                self.record_skip(subject, reason);
                None
            }
        }
    }
}

/// Adds `note` unless it is a duplicate. It is redacted, because it may quote a file that contains
/// API keys.
fn push_unique(notes: &mut Vec<String>, note: String) {
    let note = redact_secrets(&note).into_owned();
    if !notes.contains(&note) {
        notes.push(note);
    }
}
