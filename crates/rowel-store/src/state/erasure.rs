//! Finds and removes the text of runs, messages, controls and journals, for `history forget`.

use jiff::Timestamp;

use super::{JournalKind, StateDatabase, get_timestamp, parse_column};
use crate::{ControlId, Error, JournalId, MessageId, RunId};

/// Replaces the title of a forgotten run. The run's row stays, since other runs and tasks refer to
/// it.
pub const FORGOTTEN_TITLE: &str = "(forgotten)";

/// The fields by which `history forget` selects a message.
pub struct MessageSummary {
    /// The message's id.
    pub id: MessageId,
    /// The project key.
    pub project: String,
    /// The id of the message that this one replies to.
    pub in_reply_to: Option<MessageId>,
    /// The time at which it was sent.
    pub time: Timestamp,
    /// Starts like the title of a run that handles the message.
    pub title: String,
}

/// The fields by which `history forget` selects a journal.
pub struct JournalSummary {
    /// The run's id.
    pub id: JournalId,
    /// The project key.
    pub project: String,
    /// The kind of run.
    pub kind: JournalKind,
    /// The start of the run.
    pub started: Timestamp,
    /// True if the run has a final status.
    pub has_ended: bool,
}

/// What [`StateDatabase::erase_records`] removes.
#[derive(Debug, Default)]
pub struct ErasureRequest {
    /// The agent runs whose titles are replaced, and whose activity is deleted.
    pub run_ids: Vec<RunId>,
    /// The messages to delete.
    pub message_ids: Vec<MessageId>,
    /// The controls whose text is removed. Their rows stay, so that their keys stay in use.
    pub control_ids: Vec<ControlId>,
    /// The journals to delete, with all their steps.
    pub journal_ids: Vec<JournalId>,
    /// The steps to delete, each as a journal id and a step key.
    pub steps: Vec<(JournalId, String)>,
}

impl StateDatabase {
    /// Returns the messages of all projects, oldest first.
    pub fn list_message_summaries(&self) -> Result<Vec<MessageSummary>, Error> {
        let query = "SELECT id, project, in_reply_to, sender || ' to ' || recipient || ': ' || substr(body, 1, 1000), time
                     FROM messages ORDER BY id";
        self.query_rows(query, [], |row| {
            let (id, project, in_reply_to, title) = row.try_into()?;
            Ok(MessageSummary {
                id,
                project,
                in_reply_to,
                title,
                time: get_timestamp(row, "time")?,
            })
        })
    }

    /// Returns the journals of all projects.
    pub fn list_journal_summaries(&self) -> Result<Vec<JournalSummary>, Error> {
        self.query_rows(
            "SELECT id, project, ended IS NOT NULL, kind, started FROM flows",
            [],
            |row| {
                let (id, project, has_ended) = row.try_into()?;
                Ok(JournalSummary {
                    id,
                    project,
                    has_ended,
                    kind: parse_column(row, "kind")?,
                    started: get_timestamp(row, "started")?,
                })
            },
        )
    }

    /// Returns false if another connection keeps the old pages on disk. See [`erase_free_pages`].
    pub fn erase_records(&self, erasure: &ErasureRequest) -> Result<bool, Error> {
        self.run_transaction(|| {
            for id in &erasure.run_ids {
                self.execute_statement(
                    "UPDATE runs SET title = ? WHERE id = ?",
                    (FORGOTTEN_TITLE, id),
                )?;
                self.execute_statement("DELETE FROM run_activity WHERE run = ?", [id])?;
            }
            for id in &erasure.control_ids {
                self.execute_statement("UPDATE controls SET text = '' WHERE id = ?", [id])?;
            }
            for id in &erasure.message_ids {
                self.execute_statement("DELETE FROM messages WHERE id = ?", [id])?;
            }
            for id in &erasure.journal_ids {
                self.execute_statement("DELETE FROM flow_steps WHERE flow = ?", [id])?;
                self.execute_statement("DELETE FROM flows WHERE id = ?", [id])?;
            }
            for (journal_id, key) in &erasure.steps {
                self.execute_statement(
                    "DELETE FROM flow_steps WHERE flow = ? AND key = ?",
                    (journal_id, key),
                )?;
            }
            Ok(())
        })?;
        Ok(erase_free_pages(&self.db)?)
    }
}

/// Rewrites the database file and empties its write-ahead log, since both keep copies of deleted
/// rows.
///
/// Returns false if another connection still reads the old pages after the busy timeout.
pub fn erase_free_pages(db: &rusqlite::Connection) -> rusqlite::Result<bool> {
    db.execute_batch("VACUUM")?;
    db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))
        .map(|is_busy: bool| !is_busy)
}
