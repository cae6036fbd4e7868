//! Per-session report data, cached in the database so that a report reads only the sessions that
//! changed.

use rowel_core::price::Usd;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::phases;
use super::rankings::{self, ToolTimings};
use super::time_split::{self, TimeBreakdown};
use crate::findings::trace::{SessionTrace, ToolStep};
use crate::findings::{self, RawFinding};
use crate::ids::SessionId;
use crate::records::{RecordKey, ToolKind};
use crate::scope::QueryScope;

#[derive(Serialize, Deserialize)]
pub struct SessionReportSummary {
    /// The times of the first and last records.
    pub span: Option<(i64, i64)>,
    pub has_recognized_call: bool,
    pub time: TimeBreakdown,
    pub tools: ToolTimings,
    pub max_request_cost: Option<Usd>,
    pub max_phase_ms: Option<i64>,
    pub findings: Vec<RawFinding>,
    pub edit_times: Vec<i64>,
}

impl SessionReportSummary {
    fn from_trace(trace: &SessionTrace) -> Self {
        Self {
            span: time_split::get_session_time_range(trace),
            has_recognized_call: trace.steps.iter().any(is_recognized_call),
            time: TimeBreakdown::from_trace(trace),
            tools: ToolTimings::from_trace(trace),
            max_request_cost: rankings::iter_request_costs(trace)
                .map(|(cost, _)| cost)
                .max(),
            max_phase_ms: phases::find_phase_spans(trace)
                .iter()
                .map(phases::TodoPhaseSpan::get_duration_ms)
                .max(),
            findings: findings::detect_findings(trace),
            edit_times: trace.iter_edit_times().collect(),
        }
    }

    fn is_within_scope(&self, scope: &QueryScope, session: SessionId) -> bool {
        self.span.is_none_or(|(first, last)| {
            scope
                .iter_selected_ranges(session)
                .any(|span| span.contains(&first) && span.contains(&last))
        })
    }
}

/// Returns false for calls that detectors cannot use: an unknown tool, or a shell call without a
/// parsed command.
fn is_recognized_call(step: &ToolStep) -> bool {
    match step.call.kind {
        ToolKind::Other | ToolKind::Script => false,
        ToolKind::Shell => step.command.is_some(),
        _ => true,
    }
}

pub struct SummaryCache<'s> {
    db: &'s Connection,
    scope: &'s QueryScope<'s>,
    unsaved: Vec<(SessionId, RecordKey, Vec<u8>)>,
}

impl<'s> SummaryCache<'s> {
    pub fn new(db: &'s Connection, scope: &'s QueryScope<'s>) -> Self {
        Self {
            db,
            scope,
            unsaved: Vec::new(),
        }
    }

    /// Returns the summary of the selected part of `session`. `delegated_edits` are the times of
    /// its subagents' edits.
    pub fn get_or_compute_summary(
        &mut self,
        session: SessionId,
        delegated_edits: &[i64],
    ) -> rusqlite::Result<SessionReportSummary> {
        if let Some((fingerprint, stored)) = self.load_stored_summary(session)?
            && fingerprint == self.compute_fingerprint(session, &stored, delegated_edits)
            && stored.is_within_scope(self.scope, session)
        {
            return Ok(stored);
        }
        let trace = SessionTrace::load(self.db, self.scope, session, delegated_edits)?;
        let summary = SessionReportSummary::from_trace(&trace);
        if trace.is_complete {
            let body = postcard::to_vec(&summary).expect("a summary is serializable");
            self.unsaved.push((
                session,
                self.compute_fingerprint(session, &summary, delegated_edits),
                body,
            ));
        }
        Ok(summary)
    }

    /// Hashes all inputs of a summary other than the session's records.
    fn compute_fingerprint(
        &self,
        session: SessionId,
        summary: &SessionReportSummary,
        delegated_edits: &[i64],
    ) -> RecordKey {
        let cwd = self
            .scope
            .get_session(session)
            .cwd
            .as_deref()
            .unwrap_or_default();
        let fingerprint = self
            .scope
            .price_fingerprint
            .with_text(env!("SOURCE_HASH"))
            .with_text(cwd);
        let (first, last) = summary.span.unwrap_or_default();
        delegated_edits
            .iter()
            .copied()
            .filter(|time| (first..=last).contains(time))
            .fold(fingerprint, RecordKey::with_number)
    }

    fn load_stored_summary(
        &self,
        session: SessionId,
    ) -> rusqlite::Result<Option<(RecordKey, SessionReportSummary)>> {
        let mut query = self
            .db
            .prepare_cached("SELECT stamp, body FROM summaries WHERE session = ?")?;
        let mut rows = query.query([session])?;
        let Some(row) = rows.next()? else {
            return Ok(None);
        };
        let fingerprint = row.get(0)?;
        match postcard::from_bytes(row.get_ref(1)?.as_blob()?) {
            Ok(summary) => Ok(Some((fingerprint, summary))),
            Err(_) => {
                tracing::debug!(%session, "cannot decode the cached summary; recomputing it");
                Ok(None)
            }
        }
    }

    /// Writes the new summaries in the scope's read transaction.
    ///
    /// SQLite fails immediately if another writer has started since, so no stale summary is stored
    /// and no report blocks on an import.
    pub fn save_summaries(self) -> rusqlite::Result<()> {
        let mut insert = self
            .db
            .prepare_cached("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?)")?;
        tracing::debug!(
            summary_count = self.unsaved.len(),
            "caching session summaries"
        );
        for row in self.unsaved {
            insert.execute(row)?;
        }
        Ok(())
    }
}

pub(crate) fn invalidate_summaries(
    db: &Connection,
    sessions: impl IntoIterator<Item = SessionId>,
) -> rusqlite::Result<()> {
    let mut delete = db.prepare_cached("DELETE FROM summaries WHERE session = ?")?;
    for session in sessions {
        delete.execute([session])?;
    }
    Ok(())
}
