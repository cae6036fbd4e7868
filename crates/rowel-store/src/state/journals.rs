//! The tables of the step journal: `flows` and `flow_steps`.

use jiff::Timestamp;
use rusqlite::Row;

use super::{
    JournalKind, JournalStatus, StateDatabase, get_optional_timestamp, get_timestamp, parse_column,
};
use crate::{Error, JournalId};

/// A resumable run of a workflow, a task or a feature.
#[derive(Clone, Debug)]
pub struct JournaledRun {
    /// The run's id.
    pub id: JournalId,
    /// The kind of run.
    pub kind: JournalKind,
    /// A workflow's name, or the id of a task or feature.
    pub subject: String,
    /// The status. A run whose process was killed stays `Running`.
    pub status: JournalStatus,
    /// The start of the run.
    pub started_at: Timestamp,
    /// `None` until the status is final.
    pub ended_at: Option<Timestamp>,
    /// The summary that run lists show, as JSON.
    pub progress: Option<String>,
}

/// A row of `flow_steps`.
#[derive(Clone, Debug)]
pub struct JournalStepRow {
    /// The key, which is unique within the run.
    pub key: String,
    /// The number of times that the step was started.
    pub tries: u32,
    /// The start of the latest attempt.
    pub started_at: Timestamp,
    /// `None` until the step has finished.
    pub ended_at: Option<Timestamp>,
    /// The step's value as JSON, or `None` until it has finished.
    pub value: Option<String>,
}

/// A column in which a run stores JSON.
pub enum JsonColumn {
    Input,
    Progress,
    StepValue { key: String },
}

const SELECT_ENTRIES: &str =
    "SELECT id, kind, subject, status, started, ended, progress FROM flows WHERE project = ?1 AND";

fn read_journal_entry(row: &Row) -> rusqlite::Result<JournaledRun> {
    Ok(JournaledRun {
        id: row.get("id")?,
        kind: parse_column(row, "kind")?,
        subject: row.get("subject")?,
        status: parse_column(row, "status")?,
        started_at: get_timestamp(row, "started")?,
        ended_at: get_optional_timestamp(row, "ended")?,
        progress: row.get("progress")?,
    })
}

impl StateDatabase {
    /// Inserts `run` with its JSON `input`.
    pub fn add_journal_entry(
        &self,
        project: &str,
        run: &JournaledRun,
        input: &str,
    ) -> Result<(), Error> {
        let JournaledRun {
            id,
            kind,
            subject,
            status,
            started_at,
            progress,
            ..
        } = run;
        let kind = kind.to_string();
        let status = status.to_string();
        let started = started_at.as_millisecond();
        let values = (id, project, kind, subject, status, started, progress, input);
        self.execute_statement(
            "INSERT INTO flows VALUES (?, ?, ?, ?, ?, ?, NULL, ?, ?)",
            values,
        )
    }

    /// Sets the status of the run `id`, unless it has ended.
    pub fn set_journal_status(
        &self,
        id: &JournalId,
        status: JournalStatus,
        now: Timestamp,
    ) -> Result<(), Error> {
        let values = (
            status.to_string(),
            status.is_final().then(|| now.as_millisecond()),
            id,
        );
        self.execute_statement(
            "UPDATE flows SET status = ?, ended = ? WHERE id = ? AND ended IS NULL",
            values,
        )
    }

    /// Stores the JSON `progress` of the run `id`.
    pub fn set_journal_progress(&self, id: &JournalId, progress: &str) -> Result<(), Error> {
        self.execute_statement("UPDATE flows SET progress = ? WHERE id = ?", (progress, id))
    }

    /// Returns the run `id` of `project`, if it exists.
    pub fn find_journal_entry(
        &self,
        project: &str,
        id: &JournalId,
    ) -> Result<Option<JournaledRun>, Error> {
        self.query_optional_row(
            &format!("{SELECT_ENTRIES} id = ?2"),
            (project, id),
            read_journal_entry,
        )
    }

    /// Returns the runs of `kind`, on `subject` if one is given, newest first.
    pub fn list_journal_entries(
        &self,
        project: &str,
        kind: JournalKind,
        subject: Option<&str>,
    ) -> Result<Vec<JournaledRun>, Error> {
        let query = format!(
            "{SELECT_ENTRIES} kind = ?2 AND subject = coalesce(?3, subject) ORDER BY rowid DESC"
        );
        self.query_rows(
            &query,
            (project, kind.to_string(), subject),
            read_journal_entry,
        )
    }

    /// Returns the JSON input of the run `id`.
    pub fn get_journal_input(&self, id: &JournalId) -> Result<String, Error> {
        Ok(self
            .db
            .query_row("SELECT input FROM flows WHERE id = ?", [id], |row| {
                row.get(0)
            })?)
    }

    /// Returns all the JSON that the run `id` has stored.
    pub(crate) fn list_journal_json(
        &self,
        id: &JournalId,
    ) -> Result<Vec<(JsonColumn, String)>, Error> {
        let progress =
            self.db
                .query_row("SELECT progress FROM flows WHERE id = ?", [id], |row| {
                    row.get(0)
                })?;
        let steps = self.list_journal_steps(id)?.into_iter();
        let columns = [
            (JsonColumn::Input, Some(self.get_journal_input(id)?)),
            (JsonColumn::Progress, progress),
        ]
        .into_iter()
        .chain(steps.map(|step| (JsonColumn::StepValue { key: step.key }, step.value)));
        Ok(columns
            .filter_map(|(column, json)| Some((column, json?)))
            .collect())
    }

    pub(crate) fn set_journal_json(
        &self,
        id: &JournalId,
        column: &JsonColumn,
        json: &str,
    ) -> Result<(), Error> {
        match column {
            JsonColumn::Input => {
                self.execute_statement("UPDATE flows SET input = ? WHERE id = ?", (json, id))
            }
            JsonColumn::Progress => self.set_journal_progress(id, json),
            JsonColumn::StepValue { key } => self.execute_statement(
                "UPDATE flow_steps SET value = ? WHERE flow = ? AND key = ?",
                (json, id, key),
            ),
        }
    }

    /// Inserts the step `key`, or increments its attempt count.
    pub fn start_step(&self, id: &JournalId, key: &str, now: Timestamp) -> Result<(), Error> {
        let upsert = "INSERT INTO flow_steps VALUES (?1, ?2, 1, ?3, NULL, NULL)
                      ON CONFLICT DO UPDATE SET tries = tries + 1, started = ?3";
        self.execute_statement(upsert, (id, key, now.as_millisecond()))
    }

    /// Stores the JSON `value` and the end time of the step `key`.
    pub fn finish_step(
        &self,
        id: &JournalId,
        key: &str,
        value: &str,
        now: Timestamp,
    ) -> Result<(), Error> {
        let update = "UPDATE flow_steps SET ended = ?, value = ? WHERE flow = ? AND key = ?";
        self.execute_statement(update, (now.as_millisecond(), value, id, key))
    }

    /// Returns the JSON value of the step `key`, or `None` unless it has finished.
    pub fn get_step_value(&self, id: &JournalId, key: &str) -> Result<Option<String>, Error> {
        let query = "SELECT value FROM flow_steps WHERE flow = ? AND key = ?";
        Ok(self
            .query_optional_row(query, (id, key), |row| row.get(0))?
            .flatten())
    }

    /// Returns the steps in the order in which they first started.
    pub fn list_journal_steps(&self, id: &JournalId) -> Result<Vec<JournalStepRow>, Error> {
        self.query_rows(
            "SELECT * FROM flow_steps WHERE flow = ? ORDER BY rowid",
            [id],
            |row| {
                Ok(JournalStepRow {
                    key: row.get("key")?,
                    tries: row.get("tries")?,
                    started_at: get_timestamp(row, "started")?,
                    ended_at: get_optional_timestamp(row, "ended")?,
                    value: row.get("value")?,
                })
            },
        )
    }
}
