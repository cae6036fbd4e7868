//! The records of one run, without its nested runs, in a history database in memory.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rowel_core::Agent;
use rowel_policy::Settings;
use rowel_store::state::{AgentRun, GatewayUsageRecord};
use rowel_store::{DataDirectory, DatabaseDefinition, Environment};
use rusqlite::Connection;

use super::PollDepth;
use super::loops::{DetectedLoop, detect_loop};
use super::session_logs::SessionLogs;
use super::streamed_usage::StreamedUsage;
use crate::import::{BatchWriter, SourceImportCounts};
use crate::records::{RequestRecord, ToolCallRecord, ToolKind, ToolOutcome};
use crate::run_index::get_attempt_range;
use crate::scope::QueryScope;
use crate::tables::TableRecord;
use crate::usage::rollup::{self, RollupRow};
use crate::{Error, Usage};

/// Makes the queries about the latest calls independent of the length of the run.
const INDEXES_SQL: &str = "CREATE INDEX tool_calls_by_time ON tool_calls (time);
    CREATE INDEX tool_calls_by_session_time ON tool_calls (session, time);
    CREATE INDEX requests_by_session_time ON requests (session, time);
    CREATE INDEX open_tool_calls ON tool_calls (time) WHERE ended IS NULL;";

/// What the tool calls of the latest attempt show.
#[derive(Default)]
pub struct AttemptProgress {
    pub has_open_tool_call: bool,
    pub detected_loop: Option<DetectedLoop>,
}

pub struct RunFollower {
    run: AgentRun,
    db: Connection,
    scope: QueryScope<'static>,
    /// One for each agent that has made an attempt.
    session_logs: Vec<SessionLogs>,
    pending_gateway_usage: Vec<GatewayUsageRecord>,
    streamed_usage: StreamedUsage,
    /// The usage of the records in `db`.
    stored_usage: Usage,
    /// `None` if it must be computed again.
    progress: Option<AttemptProgress>,
}

impl RunFollower {
    pub fn new(
        environment: &Environment,
        settings: &Settings,
        run: &AgentRun,
    ) -> Result<Self, Error> {
        let db = DatabaseDefinition::HISTORY.open_in_memory()?;
        db.execute_batch(INDEXES_SQL)?;
        let directory = DataDirectory::from_environment(environment);
        let mut follower = Self {
            run: run.clone(),
            db,
            scope: QueryScope::load_prices(&directory, settings, 0..i64::MAX, TimeZone::UTC)?,
            session_logs: Vec::new(),
            pending_gateway_usage: Vec::new(),
            streamed_usage: StreamedUsage::default(),
            stored_usage: Usage::default(),
            progress: None,
        };
        follower.update_run(environment, settings, run);
        Ok(follower)
    }

    pub fn get_run(&self) -> &AgentRun {
        &self.run
    }

    pub fn update_run(&mut self, environment: &Environment, settings: &Settings, run: &AgentRun) {
        for attempt in &run.attempts {
            // A `command` executor has no log.
            let Ok(agent) = attempt.agent.parse::<Agent>() else {
                continue;
            };
            let start = get_attempt_range(attempt, agent).start;
            let logs = &mut self.session_logs;
            let index = logs.iter().position(|logs| logs.get_agent() == agent);
            let index = index.unwrap_or_else(|| {
                let roots = rowel_agents::list_log_roots(agent, environment, settings);
                logs.push(SessionLogs::new(agent, roots, &run.cwd, start));
                logs.len() - 1
            });
            logs[index].add_attempt(attempt);
        }
        self.run = run.clone();
        self.progress = None;
    }

    pub fn add_claude_event(&mut self, line: &[u8], now: Timestamp) {
        (self.streamed_usage).add_claude_event(line, now.as_millisecond(), &self.scope.prices);
    }

    pub fn queue_gateway_usage(&mut self, record: GatewayUsageRecord) {
        self.pending_gateway_usage.push(record);
    }

    pub fn list_watch_paths(&self) -> Vec<PathBuf> {
        (self.session_logs.iter())
            .flat_map(SessionLogs::list_watch_paths)
            .collect()
    }

    /// Returns the time until the next search for a log that does not exist yet, if there is one.
    pub fn get_search_delay(&self, now: Timestamp) -> Option<Duration> {
        (self.session_logs.iter())
            .filter_map(|logs| logs.get_search_delay(now.as_millisecond()))
            .min()
    }

    /// Stores the new records of the logs, and the queued gateway usage. Returns whether there were
    /// any.
    pub fn import_records(&mut self, now: Timestamp, depth: PollDepth) -> Result<bool, Error> {
        let mut batches = Vec::new();
        for logs in &mut self.session_logs {
            batches.extend(logs.read_batches(now.as_millisecond(), depth));
        }
        if batches.is_empty() && self.pending_gateway_usage.is_empty() {
            return Ok(false);
        }
        let mut writer = BatchWriter::begin_transaction(&self.db, 0)?;
        for (agent, log, batch) in batches {
            for request in &batch.requests.records {
                self.streamed_usage.add_logged_request(request);
            }
            writer.write_batch(agent, log, batch, &mut SourceImportCounts::default())?;
        }
        if !self.pending_gateway_usage.is_empty() {
            writer.import_usage_records(std::mem::take(&mut self.pending_gateway_usage))?;
        }
        writer.commit_transaction()?;
        self.scope.reload_sessions(&self.db)?;
        self.stored_usage = self.sum_stored_usage()?;
        self.progress = None;
        Ok(true)
    }

    pub fn get_usage(&self) -> Usage {
        let mut usage = self.stored_usage;
        usage += self.streamed_usage.sum_unlogged_usage();
        usage
    }

    fn sum_stored_usage(&self) -> rusqlite::Result<Usage> {
        let mut usage = Usage::default();
        let mut add_row =
            |row: RollupRow| usage.add_counts(&row.counts, self.scope.compute_cost(&row));
        if rollup::fits_size_classes(&self.scope.prices) {
            rollup::scan_range(&self.db, &(0..i64::MAX), add_row)?;
            return Ok(usage);
        }
        for (session, _) in self.scope.iter_all_sessions() {
            for request in &RequestRecord::load_by_session(&self.db, session)? {
                add_row(request.into());
            }
            for call in &ToolCallRecord::load_by_session(&self.db, session)? {
                add_row(call.into());
            }
        }
        Ok(usage)
    }

    pub fn get_progress(&mut self) -> Result<&AttemptProgress, Error> {
        let progress = match self.progress.take() {
            Some(progress) => progress,
            None => self.compute_progress()?,
        };
        Ok(self.progress.insert(progress))
    }

    fn compute_progress(&mut self) -> rusqlite::Result<AttemptProgress> {
        let latest_attempt = self.run.attempts.last();
        let Some(start) = latest_attempt.and_then(|attempt| {
            Some(get_attempt_range(attempt, attempt.agent.parse().ok()?).start)
        }) else {
            return Ok(AttemptProgress::default());
        };
        // The call that waits for a subagent would hide a stall of the subagent, whose own calls are
        // known.
        let has_subagent = (self.scope.iter_all_sessions()).any(|(_, session)| {
            session.parent.is_some() && session.subagent_type.as_deref() != Some("gateway")
        });
        let has_open_tool_call = self
            .db
            .prepare_cached(
                "SELECT 1 FROM tool_calls INDEXED BY open_tool_calls
                 WHERE ended IS NULL AND time >= ? AND outcome = ? AND NOT (kind = ? AND ?)",
            )?
            .exists((
                start,
                ToolOutcome::Unknown,
                ToolKind::Subagent,
                has_subagent,
            ))?;
        Ok(AttemptProgress {
            has_open_tool_call,
            detected_loop: detect_loop(&self.db, &mut self.scope, start)?,
        })
    }
}
