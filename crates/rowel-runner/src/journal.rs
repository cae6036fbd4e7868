//! Opens the journal of a run.

use rowel_dispatch::Dispatcher;
use rowel_store::Journal;
use rowel_store::state::JournalKind;

use crate::{ProgressCallback, ProgressEvent, Result};

/// Locks and returns the journal of the latest run on `subject`, or `None` unless that run was
/// interrupted.
pub fn resume_latest_run(
    dispatcher: &Dispatcher,
    kind: JournalKind,
    subject: &str,
) -> Result<Option<Journal>> {
    let runs = Journal::list_runs(&dispatcher.environment, kind, Some(subject))?;
    match runs.first() {
        Some(run) if !run.status.is_final() => {
            Ok(Some(Journal::resume_run(&dispatcher.environment, &run.id)?))
        }
        _ => Ok(None),
    }
}

/// Returns `resumed`, or else a new journal.
pub fn get_or_create_journal(
    resumed: Option<Journal>,
    dispatcher: &Dispatcher,
    kind: JournalKind,
    subject: &str,
    on_progress: ProgressCallback<'_>,
) -> Result<Journal> {
    let Some(journal) = resumed else {
        return Ok(Journal::create_run(
            &dispatcher.environment,
            kind,
            subject,
            &(),
        )?);
    };
    on_progress(ProgressEvent::Note(&format!(
        "resuming the interrupted run {}",
        journal.id()
    )));
    Ok(journal)
}

/// Returns `value` with secrets redacted in each of its strings, for output.
pub fn redact_value<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    let mut json = serde_json::json!(value);
    rowel_store::redact_strings(&mut json);
    serde_json::from_value(json).expect("redaction preserves the journal record's schema")
}
