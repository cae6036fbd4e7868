//! Permanently deletes records.

mod state;

use rowel_store::state::erase_free_pages;
use rowel_store::{DatabaseDefinition, StateDatabase};
use rusqlite::{Connection, Transaction, TransactionBehavior};
use serde::Serialize;

use crate::cleanup::{remove_forgotten_logs, remove_session_if_empty};
use crate::error::SelectionItemKind;
use crate::records::{EventRecord, ImportDepth, MessageText, RequestRecord, ToolCallRecord};
use crate::report::summary;
use crate::scope::QueryScope;
use crate::tables::TableRecord;
use crate::usage::rollup::RollupChanges;
use crate::{Error, History, HistorySelection, ImportRequest, ImportScope, search};

const CACHE_KILOBYTES: i64 = 40_000;
const STALE_PAGES_WARNING: &str = "another process is reading the history, so the database file keeps its old pages until that one ends";

/// What `rowel history forget` deleted, or would delete in a dry run.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ForgetSummary {
    /// The number of sessions with at least one deleted record.
    #[serde(rename = "sessions")]
    pub session_count: usize,
    /// The number of deleted requests.
    #[serde(rename = "requests")]
    pub request_count: i64,
    /// The number of deleted tool calls.
    #[serde(rename = "toolCalls")]
    pub tool_call_count: i64,
    /// The number of deleted message texts.
    #[serde(rename = "texts")]
    pub text_count: usize,
    /// The number of dispatched runs whose prompt is erased.
    #[serde(rename = "runs")]
    pub run_count: usize,
    /// The number of deleted inbox messages.
    #[serde(rename = "messages")]
    pub message_count: usize,
    /// The number of workflow and feature-run journals with erased entries.
    #[serde(rename = "journals")]
    pub journal_count: usize,
    /// True if nothing was modified.
    pub dry_run: bool,
    /// True if `state.db` could not be read or changed, so that it may keep text of the selection.
    #[serde(skip)]
    pub has_state_error: bool,
    /// Descriptions of data that could not be deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl ForgetSummary {
    /// Returns whether the selection matched nothing.
    pub fn is_empty(&self) -> bool {
        self.session_count + self.run_count + self.message_count + self.journal_count == 0
    }
}

impl History {
    /// Deletes the selection from `history.db`, and its text from `state.db`.
    ///
    /// The keys of deleted records remain as tombstones, so that no import restores them.
    pub fn forget_selection(
        &self,
        selection: &HistorySelection,
        dry_run: bool,
    ) -> Result<ForgetSummary, Error> {
        // Text has a key only once it is imported.
        let pending_text = ImportRequest {
            log_set: ImportScope::PendingText,
            ..ImportRequest::new(ImportDepth::Text)
        };
        self.import(&pending_text, &mut |_, _| {})?;
        let _lock = self.lock_import()?;
        // Deleting by key causes random writes to the indexes.
        self.db
            .pragma_update(None, "cache_size", -CACHE_KILOBYTES)?;
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        let mut result = ForgetSummary {
            dry_run,
            ..ForgetSummary::default()
        };
        let state = StateDatabase::open_if_exists(&self.data_directory);
        let scope = match (self.resolve_scope(selection), &selection.project, &state) {
            (
                Err(Error::NoMatch {
                    kind: SelectionItemKind::Project,
                    ..
                }),
                Some(name),
                Ok(Some(state)),
            ) => {
                let mut scope = self.resolve_scope(&HistorySelection {
                    project: None,
                    ..selection.clone()
                })?;
                scope.project = Some(self.find_state_project(state, name)?);
                scope.retain_sessions(|_, _| false);
                scope
            }
            (scope, ..) => scope?,
        };
        let state_result = state.map_err(Error::from).and_then(|state| match state {
            Some(state) => self.forget_in_state(&state, selection, &scope, &mut result),
            None => Ok(()),
        });
        if let Err(error) = state_result {
            let error = rowel_core::format_error_chain(&error);
            result.has_state_error = true;
            result
                .warnings
                .push(format!("runs and messages keep their text: {error}"));
        }

        let mut rollup = RollupChanges::default();
        for (session, _) in scope.iter_selected_sessions() {
            let requests = scope.load_selected_records::<RequestRecord>(&self.db, session)?;
            let calls = scope.load_selected_records::<ToolCallRecord>(&self.db, session)?;
            let event_count = scope
                .load_selected_records::<EventRecord>(&self.db, session)?
                .len();
            let text_count = scope
                .load_selected_records::<MessageText>(&self.db, session)?
                .len();
            for slice in requests
                .iter()
                .map(Into::into)
                .chain(calls.iter().map(Into::into))
            {
                rollup.replace_slice(Some(slice), None);
            }
            result.text_count += text_count;
            result.session_count +=
                usize::from(requests.len() + calls.len() + event_count + text_count > 0);
        }
        result.request_count = -rollup.net.requests;
        result.tool_call_count = -rollup.net.tool_calls;
        for path in [DatabaseDefinition::HISTORY, DatabaseDefinition::STATE]
            .into_iter()
            .flat_map(|file| file.list_damaged_copies(&self.data_directory))
        {
            result.warnings.push(format!(
                "{} was kept by a repair and may hold the text; delete it",
                path.display()
            ));
        }
        if !dry_run {
            tracing::info!(
                session_count = result.session_count,
                text_count = result.text_count,
                "deleting the selected records"
            );
            remove_records(&self.db, &scope, result.text_count)?;
            rollup.save_changes(&self.db)?;
            remove_unused_names(&self.db)?;
            transaction.commit()?;
            if !erase_free_pages(&self.db)? {
                result.warnings.push(STALE_PAGES_WARNING.into());
            }
        }
        Ok(result)
    }

    fn forget_in_state(
        &self,
        state: &StateDatabase,
        selection: &HistorySelection,
        scope: &QueryScope,
        result: &mut ForgetSummary,
    ) -> Result<(), Error> {
        let (erasure, unfinished_ids) = self.select_in_state(state, selection, scope)?;
        if !unfinished_ids.is_empty() {
            let ids = unfinished_ids.join(", ");
            result.warnings.push(format!(
                "these runs keep their text until they end and are forgotten again: {ids}"
            ));
        }
        result.run_count = erasure.run_ids.len();
        result.message_count = erasure.message_ids.len() + erasure.control_ids.len();
        result.journal_count = erasure.journal_ids.len()
            + erasure
                .steps
                .chunk_by(|previous, next| previous.0 == next.0)
                .count();
        if !result.dry_run && !state.erase_records(&erasure)? {
            result.warnings.push(STALE_PAGES_WARNING.into());
        }
        Ok(())
    }
}

/// Deletes the records in `scope`, of which `text_count` are texts, and stores their tombstones.
fn remove_records(db: &Connection, scope: &QueryScope, text_count: usize) -> rusqlite::Result<()> {
    let rebuilds_index = search::index::is_rebuild_faster(db, text_count)?;
    for (session, _) in scope.iter_selected_sessions() {
        for span in scope.iter_selected_ranges(session) {
            if !rebuilds_index {
                search::index::remove_from_index(db, session, &span)?;
            }
            for table in [
                RequestRecord::TABLE,
                ToolCallRecord::TABLE,
                EventRecord::TABLE,
                MessageText::TABLE,
            ] {
                let selected = format!("FROM {table} WHERE session = ? AND time >= ? AND time < ?");
                for sql in [
                    format!("INSERT OR IGNORE INTO forgotten SELECT key {selected} ORDER BY key"),
                    format!("DELETE FROM mirrors WHERE key IN (SELECT key {selected})"),
                    // A checkpoint holds a session's directory and branch, and may hold commands.
                    format!("DELETE FROM checkpoints WHERE log IN (SELECT log {selected})"),
                    format!("DELETE {selected}"),
                ] {
                    db.prepare_cached(&sql)?
                        .execute((session, span.start, span.end))?;
                }
            }
        }
        remove_session_if_empty(db, session)?;
    }
    db.execute(
        "UPDATE logs SET is_forgotten = true WHERE has_facts AND source != 'gateway' AND id NOT IN (
             SELECT log FROM requests UNION SELECT log FROM tool_calls UNION SELECT log FROM events
             UNION SELECT log FROM texts UNION SELECT log FROM claims)",
        [],
    )?;
    remove_forgotten_logs(db)?;
    summary::invalidate_summaries(db, scope.iter_all_sessions().map(|(id, _)| id))?;
    if rebuilds_index {
        search::index::rebuild_index(db)
    } else {
        search::index::purge_deleted_entries(db)
    }
}

fn remove_unused_names(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(
        "DELETE FROM names WHERE id NOT IN (
             SELECT model FROM requests UNION SELECT branch FROM requests UNION SELECT model FROM usage
             UNION SELECT branch FROM usage UNION SELECT model FROM tool_calls
             UNION SELECT branch FROM tool_calls UNION SELECT tool FROM tool_calls)",
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::tz::TimeZone;
    use rowel_store::Environment;

    use super::*;

    #[test]
    fn warns_when_reader_prevents_page_erasure() {
        let home = tempfile::tempdir().unwrap();
        let open = || {
            History::open(
                &Environment::new(home.path(), home.path()),
                &Default::default(),
            )
            .unwrap()
        };
        let history = open();
        let reader = open();
        let selection = HistorySelection::all(TimeZone::UTC);
        history.db.busy_timeout(Duration::ZERO).unwrap();
        let snapshot = reader.resolve_scope(&selection).unwrap();
        assert_eq!(
            history
                .forget_selection(&selection, false)
                .unwrap()
                .warnings,
            [STALE_PAGES_WARNING]
        );
        drop(snapshot);
        assert!(
            history
                .forget_selection(&selection, false)
                .unwrap()
                .warnings
                .is_empty()
        );
    }
}
