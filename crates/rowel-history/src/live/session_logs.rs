//! Reads what one agent appends to the logs of a run's sessions and of their subagents.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use foldhash::HashSet;
use rowel_agents::paths::get_file_name;
use rowel_core::Agent;
use rowel_store::state::RunAttempt;

use super::PollDepth;
use super::locator::{LogLocator, LogRelation, SearchScope};
use crate::ids::LogId;
use crate::import::stat_log;
use crate::readers::{self, Checkpoint};
use crate::recorder::{LogRecorder, RecordBatch, SessionFilter};
use crate::records::{ImportDepth, RecordKey, SessionRecord};

/// The delay between searches for a missing log is a tenth of the time waited, within these bounds.
const MIN_SEARCH_DELAY_MS: i64 = 20;
const MAX_SEARCH_DELAY_MS: i64 = 2_000;
/// A new session has its log by then. A missing one may be an old session that the agent continued.
const FULL_SEARCH_DELAY_MS: i64 = 1_000;
/// The interval at which new logs are listed while no followed log grows.
const LISTING_INTERVAL_MS: i64 = 500;
/// Above the row ids of the `logs` table, which has only the gateway's row.
const FIRST_LOG_ID: i64 = 1 << 32;

struct FollowedLog {
    id: LogId,
    relation: LogRelation,
    fingerprint: Option<RecordKey>,
    checkpoint: Checkpoint,
    /// The sessions of a sibling that is not one of the run's, and is therefore not read further.
    foreign_sessions: Vec<SessionRecord>,
}

/// The search for the log of an attempt.
struct SessionSearch {
    /// `None` while an agent that reports its session late is running.
    session: Option<String>,
    attempt_start: i64,
    next_time: i64,
    /// When to search all containers. `None` once that is done.
    full_search_time: Option<i64>,
}

/// Times are Unix milliseconds.
pub struct SessionLogs {
    agent: Agent,
    locator: LogLocator,
    cwd: String,
    /// The sessions of the attempts and of their subagents, and the start of the first attempt.
    filter: SessionFilter,
    /// The start and the session of each attempt.
    attempts: BTreeMap<i64, Option<String>>,
    searches: Vec<SessionSearch>,
    logs: BTreeMap<PathBuf, FollowedLog>,
    /// The records from before the run, which a fork or a compaction may copy with a new time.
    earlier_keys: HashSet<RecordKey>,
    /// The sessions that have a record from before the run.
    earlier_sessions: HashSet<String>,
    next_listing_time: i64,
}

impl SessionLogs {
    pub fn new(agent: Agent, roots: Vec<PathBuf>, cwd: &str, start: i64) -> Self {
        Self {
            agent,
            locator: LogLocator::new(agent, roots, start),
            cwd: cwd.to_owned(),
            filter: SessionFilter {
                sessions: HashSet::default(),
                start,
            },
            attempts: BTreeMap::new(),
            searches: Vec::new(),
            logs: BTreeMap::new(),
            earlier_keys: HashSet::default(),
            earlier_sessions: HashSet::default(),
            next_listing_time: 0,
        }
    }

    pub fn get_agent(&self) -> Agent {
        self.agent
    }

    /// Follows the session of `attempt`. It may be called again, with or without a change.
    pub fn add_attempt(&mut self, attempt: &RunAttempt) {
        let attempt_start = attempt.started.as_millisecond();
        let previous = self.attempts.insert(attempt_start, attempt.session.clone());
        if previous.as_ref() == Some(&attempt.session) {
            return;
        }
        self.searches
            .retain(|search| search.attempt_start != attempt_start);
        let full_search_time = match (&attempt.session, previous) {
            (None, _) if !self.locator.layout.reports_session_late => return,
            (None, _) => None,
            // The id of a resumed session is known from the start.
            (Some(_), None) => Some(0),
            (Some(_), Some(_)) => Some(attempt_start + FULL_SEARCH_DELAY_MS),
        };
        if let Some(session) = &attempt.session {
            self.add_session(session);
            // A database may have had the session before its id was known.
            for log in self.logs.values_mut() {
                log.fingerprint = None;
            }
        }
        self.searches.push(SessionSearch {
            session: attempt.session.clone(),
            attempt_start,
            next_time: 0,
            full_search_time,
        });
    }

    fn add_session(&mut self, session: &str) {
        if self.filter.sessions.insert(session.to_owned()) {
            self.locator.invalidate_listings();
            self.next_listing_time = 0;
        }
    }

    pub fn get_search_delay(&self, now: i64) -> Option<Duration> {
        let next_time = self.searches.iter().map(|search| search.next_time).min()?;
        Some(Duration::from_millis((next_time - now).max(1) as u64))
    }

    pub fn list_watch_paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for (path, log) in &self.logs {
            if log.foreign_sessions.is_empty() {
                let wal_path = path.with_file_name(format!("{}-wal", get_file_name(path)));
                paths.push(path.clone());
                paths.extend((log.relation == LogRelation::Shared).then_some(wal_path));
            }
        }
        paths
    }

    /// Returns the run's records that the logs have gained.
    pub fn read_batches(&mut self, now: i64, depth: PollDepth) -> Vec<(Agent, LogId, RecordBatch)> {
        let mut batches = Vec::new();
        self.search_sessions(now, depth);
        self.read_changed_logs(&mut batches);
        let is_listing_due = depth == PollDepth::Complete
            || !batches.is_empty()
            || !(now + 1..=now + LISTING_INTERVAL_MS).contains(&self.next_listing_time);
        if !is_listing_due {
            return batches;
        }
        // A log that is read may name a subagent, whose log is read next.
        loop {
            self.next_listing_time = now + LISTING_INTERVAL_MS;
            let session_count = self.filter.sessions.len();
            if self.add_new_logs(now) {
                self.read_changed_logs(&mut batches);
            }
            if self.filter.sessions.len() == session_count {
                return batches;
            }
        }
    }

    fn search_sessions(&mut self, now: i64, depth: PollDepth) {
        let is_complete = depth == PollDepth::Complete;
        self.searches.retain_mut(|search| {
            if now < search.next_time && !is_complete {
                return true;
            }
            // Until its log is found, an agent spends unobserved, and some take seconds to start.
            let delay = (now - search.attempt_start) / 100;
            search.next_time = now + delay.clamp(MIN_SEARCH_DELAY_MS, MAX_SEARCH_DELAY_MS);
            let full_search_time =
                (search.full_search_time).take_if(|time| is_complete || *time <= now);
            let scope = full_search_time.map_or(SearchScope::Modified, |_| SearchScope::All);
            self.next_listing_time = 0;
            !self
                .locator
                .search_session(search.session.as_deref(), scope)
        });
    }

    /// Returns whether a log was added, or has turned out to be one of the run's.
    fn add_new_logs(&mut self, now: i64) -> bool {
        let mut has_new_log = false;
        for (path, relation) in self.locator.list_logs(&self.filter.sessions, now) {
            let id = LogId(FIRST_LOG_ID + self.logs.len() as i64);
            let log = self.logs.entry(path).or_insert_with(|| FollowedLog {
                id,
                relation,
                fingerprint: None,
                checkpoint: None,
                foreign_sessions: Vec::new(),
            });
            let is_selected = |session| self.filter.is_selected(session);
            if log.foreign_sessions.iter().any(is_selected) {
                log.foreign_sessions.clear();
                log.fingerprint = None;
                log.checkpoint = None;
            }
            has_new_log |= log.fingerprint.is_none() && log.foreign_sessions.is_empty();
        }
        has_new_log
    }

    fn read_changed_logs(&mut self, selected_batches: &mut Vec<(Agent, LogId, RecordBatch)>) {
        let mut logs = std::mem::take(&mut self.logs);
        for (path, log) in &mut logs {
            if !log.foreign_sessions.is_empty() {
                continue;
            }
            for mut batch in self.read_log(path, log) {
                self.add_subagents(&batch);
                let has_own_session =
                    (batch.sessions.iter()).any(|session| self.filter.is_selected(session));
                if log.relation == LogRelation::Sibling && !batch.sessions.is_empty() {
                    if !has_own_session {
                        log.foreign_sessions = batch.sessions;
                        break;
                    }
                    log.relation = LogRelation::Named;
                }
                if log.relation == LogRelation::Shared {
                    // The session has no log of its own to wait for.
                    self.searches.retain(|search| {
                        self.locator.layout.reports_session_late
                            || (batch.sessions.iter())
                                .all(|session| search.session.as_ref() != Some(&session.name))
                    });
                }
                self.remove_other_records(&mut batch);
                let has_changes = batch.len() > 0 || !batch.call_updates.is_empty();
                // Any growth of the run's own log is activity.
                if log.relation == LogRelation::Named || has_own_session && has_changes {
                    selected_batches.push((self.agent, log.id, batch));
                }
            }
        }
        self.logs = logs;
    }

    /// Returns the batches after the checkpoint of `log`, if its size or its time has changed.
    fn read_log(&self, path: &PathBuf, log: &mut FollowedLog) -> Vec<RecordBatch> {
        let mut batches = Vec::new();
        let Some(file) = stat_log(self.agent, path.clone(), path.is_dir())
            .filter(|file| log.fingerprint != Some(file.fingerprint))
        else {
            return batches;
        };
        let mut sink = |batch, _| {
            batches.push(batch);
            true
        };
        let mut recorder = LogRecorder::new(ImportDepth::Usage, file.modified, &mut sink);
        recorder.session_filter = Some(&self.filter);
        match readers::read_log(self.agent, path, log.checkpoint.as_deref(), &mut recorder) {
            Ok(checkpoint) => {
                log.checkpoint = checkpoint;
                log.fingerprint = Some(file.fingerprint);
            }
            // The error may quote the log.
            Err(_) => tracing::debug!(?path, "cannot read a log of the run; retrying later"),
        }
        let last_batch = recorder.take_batch();
        batches.push(last_batch);
        batches
    }

    /// Follows the sessions of `batch` whose parent is followed. While the agent has not reported
    /// its session, each session that starts in the run's directory counts as the run's.
    fn add_subagents(&mut self, batch: &RecordBatch) {
        let is_session_unknown = self.searches.iter().any(|search| search.session.is_none());
        for session in &batch.sessions {
            if session.started.is_some_and(|time| time < self.filter.start) {
                self.earlier_sessions.insert(session.name.clone());
            }
        }
        let mut session_count = usize::MAX;
        while session_count != self.filter.sessions.len() {
            session_count = self.filter.sessions.len();
            for session in &batch.sessions {
                let is_adopted = is_session_unknown
                    && session.cwd.as_ref() == Some(&self.cwd)
                    && !self.earlier_sessions.contains(&session.name);
                if is_adopted || self.filter.is_selected(session) {
                    self.add_session(&session.name);
                }
            }
        }
    }

    /// Removes the records of other sessions, and those from before the run.
    fn remove_other_records(&mut self, batch: &mut RecordBatch) {
        let is_selected: Vec<_> = (batch.sessions.iter())
            .map(|session| self.filter.is_selected(session))
            .collect();
        let mut foreign_keys = HashSet::default();
        for origin in batch.iter_origins_mut() {
            if !is_selected[origin.session.0 as usize] {
                foreign_keys.insert(origin.key);
            } else if origin.time < self.filter.start {
                self.earlier_keys.insert(origin.key);
            }
        }
        let Ok(()) = batch.remove_forgotten_records(|key| {
            Ok::<_, Infallible>(foreign_keys.contains(&key) || self.earlier_keys.contains(&key))
        });
    }
}
