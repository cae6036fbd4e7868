//! Agent runs and their attempts.

use std::ops::Range;
use std::path::Path;

use jiff::Timestamp;
use rowel_core::StrExt;
use rowel_policy::AgentOutcome;
use rusqlite::{Row, params};
use serde::Serialize;

use super::{JournalKind, StateDatabase, get_optional_timestamp, get_timestamp, parse_column};
use crate::run_directory::is_run_alive;
use crate::{Error, RunId};

/// A dispatched job.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentRun {
    /// The run's id.
    #[serde(rename = "runId")]
    pub id: RunId,
    /// The id of the run that dispatched this one.
    pub parent: Option<RunId>,
    /// The role of the job.
    pub role: Option<String>,
    /// The task or feature that the run works on.
    pub task: Option<String>,
    /// The project key.
    pub project: String,
    /// The working directory.
    pub cwd: String,
    /// The start of the prompt; see [`Self::format_title`].
    pub title: String,
    /// The PID of the rowel process.
    #[serde(skip)]
    pub pid: u32,
    /// The start of the run.
    pub started: Timestamp,
    /// `None` while it runs, or if its process was killed.
    pub ended: Option<Timestamp>,
    /// `None` while it runs.
    pub outcome: Option<AgentOutcome>,
    /// The attempts, in order.
    pub attempts: Vec<RunAttempt>,
}

/// One invocation of an agent within a run.
#[derive(Clone, Debug, Serialize)]
pub struct RunAttempt {
    /// The name of the executor.
    pub executor: String,
    /// The name of the agent, or `command`.
    pub agent: String,
    /// The agent's session id, if known.
    pub session: Option<String>,
    /// The start of the attempt.
    pub started: Timestamp,
    /// `None` while it runs, or if its process was killed.
    pub ended: Option<Timestamp>,
    /// `None` while it runs.
    pub outcome: Option<AgentOutcome>,
}

impl AgentRun {
    /// Returns the masked first words of `prompt`, on one line.
    pub fn format_title(prompt: &str) -> String {
        let masked = rowel_core::redact_secrets(prompt.truncate_end(1_000));
        let title = masked.split_whitespace().collect::<Vec<_>>().join(" ");
        title.truncate_end(120).to_owned()
    }

    /// Returns the outcome, or `running`.
    pub fn format_status(&self) -> String {
        self.outcome
            .map_or("running".into(), |outcome| outcome.to_string())
    }

    /// Returns the duration, up to `now` for a run in progress. `None` if it was interrupted
    /// without an end time.
    pub fn get_elapsed_ms(&self, now: Timestamp) -> Option<i64> {
        let end = self.ended.or(self.outcome.is_none().then_some(now))?;
        Some(end.duration_since(self.started).as_millis() as i64)
    }
}

fn read_outcome(row: &Row) -> rusqlite::Result<Option<AgentOutcome>> {
    row.get::<_, Option<String>>("outcome")?
        .map(|_| parse_column(row, "outcome"))
        .transpose()
}

impl StateDatabase {
    /// Inserts or replaces `run` and its attempts, durably.
    pub fn save_run(&self, run: &AgentRun) -> Result<(), Error> {
        let encode_end = |ended: Option<Timestamp>, outcome: Option<AgentOutcome>| {
            (
                ended.map(Timestamp::as_millisecond),
                outcome.map(|outcome| outcome.to_string()),
            )
        };
        self.commit_durably(|| {
            let AgentRun {
                id,
                parent,
                role,
                task,
                project,
                cwd,
                title,
                pid,
                started,
                ..
            } = run;
            let (ended, outcome) = encode_end(run.ended, run.outcome);
            let values = params![
                id,
                parent,
                role,
                task,
                project,
                cwd,
                title,
                pid,
                started.as_millisecond(),
                ended,
                outcome
            ];
            self.execute_statement(
                "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                values,
            )?;
            for (attempt, number) in run.attempts.iter().zip(1..) {
                let (ended, outcome) = encode_end(attempt.ended, attempt.outcome);
                let values = (
                    id,
                    number,
                    &attempt.executor,
                    &attempt.agent,
                    &attempt.session,
                    attempt.started.as_millisecond(),
                    ended,
                    outcome,
                );
                self.execute_statement(
                    "INSERT OR REPLACE INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    values,
                )?;
            }
            Ok(())
        })
    }

    /// Does nothing if the run `id` has an outcome.
    pub(crate) fn mark_run_interrupted(&self, id: &RunId) -> Result<(), Error> {
        let values = (AgentOutcome::Interrupted.to_string(), id);
        self.execute_statement(
            "UPDATE runs SET outcome = ? WHERE id = ? AND outcome IS NULL",
            values,
        )
    }

    /// Returns the latest `limit` runs, newest first. A run whose process has died is reported as
    /// interrupted.
    pub fn list_runs(&self, limit: u32) -> Result<Vec<AgentRun>, Error> {
        self.list_runs_in_range(0..limit as usize)
    }

    /// Returns the runs at the indexes `range`, newest first.
    pub fn list_runs_in_range(&self, range: Range<usize>) -> Result<Vec<AgentRun>, Error> {
        self.query_runs("true", None, range)
    }

    /// Returns the runs whose id starts with `prefix`, newest first.
    pub fn list_runs_by_id_prefix(&self, prefix: &str) -> Result<Vec<AgentRun>, Error> {
        // A range, unlike `LIKE`, uses the index and has no wildcards.
        let condition = "id >= ?1 AND id < ?1 || char(0x10FFFF)";
        self.query_runs(condition, Some(prefix), 0..u32::MAX as usize)
    }

    /// Returns the working directory of the run `id`, if the run exists.
    pub fn find_run_cwd(&self, id: &RunId) -> Result<Option<String>, Error> {
        self.query_optional_row("SELECT cwd FROM runs WHERE id = ?", [id], |row| row.get(0))
    }

    /// Returns the number of runs in all projects.
    pub fn count_runs(&self) -> Result<usize, Error> {
        let count =
            self.query_optional_row("SELECT count(*) FROM runs", [], |row| row.get::<_, u32>(0))?;
        Ok(count.unwrap_or(0) as usize)
    }

    /// Returns the latest `limit` runs in the working directory `cwd`, newest first.
    pub fn list_runs_in_directory(&self, cwd: &str, limit: u32) -> Result<Vec<AgentRun>, Error> {
        self.query_runs("cwd = ?1", Some(cwd), 0..limit as usize)
    }

    /// Returns the runs of `project` that have a task, and the runs in which those are nested,
    /// newest first.
    pub fn list_task_runs(&self, project: &str) -> Result<Vec<AgentRun>, Error> {
        let condition = "id IN (
            WITH RECURSIVE listed (id, parent) AS (
                SELECT id, parent FROM runs WHERE project = ?1 AND task IS NOT NULL
                UNION SELECT runs.id, runs.parent FROM listed JOIN runs ON runs.id = listed.parent
            ) SELECT id FROM listed)";
        self.query_runs(condition, Some(project), 0..u32::MAX as usize)
    }

    /// Returns the runs that the run `id` started, directly or through other runs, newest first.
    pub fn list_nested_runs(&self, id: &RunId) -> Result<Vec<AgentRun>, Error> {
        // The condition on the start time selects an index.
        let condition = "id != ?1 AND id IN (
            WITH RECURSIVE nested (id, started) AS (
                SELECT id, started FROM runs WHERE id = ?1
                UNION SELECT runs.id, runs.started FROM nested CROSS JOIN runs INDEXED BY runs_by_time
                ON runs.started >= nested.started AND runs.parent = nested.id
            ) SELECT id FROM nested)";
        self.query_runs(condition, Some(id), 0..u32::MAX as usize)
    }

    /// Returns the ids of the tasks and features that the runs of `project` refer to, as stored.
    pub fn list_subjects(&self, project: &str) -> Result<Vec<String>, Error> {
        let query = "SELECT task FROM runs WHERE project = ?1 AND task IS NOT NULL
                     UNION SELECT subject FROM flows WHERE project = ?1 AND kind != ?2";
        self.query_rows(query, (project, JournalKind::Workflow.to_string()), |row| {
            row.get(0)
        })
    }

    fn query_runs(
        &self,
        condition: &str,
        value: Option<&str>,
        range: Range<usize>,
    ) -> Result<Vec<AgentRun>, Error> {
        let query = format!(
            "SELECT * FROM runs WHERE {condition} ORDER BY started DESC, rowid DESC LIMIT ?2 OFFSET ?3"
        );
        let data_directory = self.db.path().and_then(|path| Path::new(path).parent());
        let mut runs = self.query_rows(
            &query,
            (value, range.len() as i64, range.start as i64),
            |row| {
                let (id, parent, role, task, project, cwd, title, pid) = row.try_into()?;
                let started = get_timestamp(row, "started")?;
                let ended = get_optional_timestamp(row, "ended")?;
                let outcome = read_outcome(row)?;
                Ok(AgentRun {
                    id,
                    parent,
                    role,
                    task,
                    project,
                    cwd,
                    title,
                    pid,
                    started,
                    ended,
                    outcome,
                    attempts: Vec::new(),
                })
            },
        )?;
        for run in &mut runs {
            if run.outcome.is_none() && !is_run_alive(data_directory, &run.id, run.pid, run.started)
            {
                run.outcome = Some(AgentOutcome::Interrupted);
            }
            run.attempts = self.query_rows(
                "SELECT executor, agent, session, * FROM attempts WHERE run = ? ORDER BY number",
                [&run.id],
                |row| {
                    let (executor, agent, session) = row.try_into()?;
                    let started = get_timestamp(row, "started")?;
                    let ended = get_optional_timestamp(row, "ended")?;
                    Ok(RunAttempt {
                        executor,
                        agent,
                        session,
                        started,
                        ended,
                        outcome: read_outcome(row)?.or(run.outcome),
                    })
                },
            )?;
        }
        Ok(runs)
    }
}
