//! Follows a running agent run: its usage, its open tool calls and its loops.
//!
//! A [`RunObserver`] has one `RunFollower` for the run, and one for each nested run in progress. A
//! follower imports the logs that its `SessionLogs` finds, and the run's gateway usage records, into
//! a history database in memory. It therefore has the readers, the deduplication, the prices and
//! the detectors of `history.db`, and neither waits for that database nor reads another run's logs.

mod follower;
mod locator;
mod loops;
mod session_logs;
mod streamed_usage;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use rowel_policy::{AgentOutcome, Settings};
use rowel_store::state::{AgentRun, GatewayUsageCursor};
use rowel_store::{DataDirectory, Environment, RunId, StateDatabase};

use self::follower::RunFollower;
pub use self::loops::{DetectedLoop, LoopKind};
use crate::{Error, Usage};

/// The interval at which `state.db` is read and the loop detectors run.
const SCAN_INTERVAL: Duration = Duration::from_millis(500);

/// The state of a run at one [`RunObserver::poll`].
#[derive(Clone, Debug, Default)]
pub struct RunObservation {
    /// The usage since the start of the run, with that of subagents and nested runs.
    pub usage: Usage,
    /// The part of `usage` that excludes nested runs.
    pub own_usage: Usage,
    /// Each nested run, at any depth.
    pub nested_runs: BTreeMap<RunId, NestedRunUsage>,
    /// When a log or the gateway last had a new record of the run or of a nested run.
    pub last_activity: Option<Timestamp>,
    /// The number of attempts, the latest of which the next two fields describe.
    pub attempt_count: usize,
    /// Whether a tool call of the latest attempt has no result yet.
    pub has_open_tool_call: bool,
    /// What the latest attempt is repeating, if anything.
    pub detected_loop: Option<DetectedLoop>,
}

/// The usage of a nested run, excluding the runs that are nested in it.
#[derive(Clone, Copy, Debug, Default)]
pub struct NestedRunUsage {
    /// The usage so far.
    pub usage: Usage,
    /// `None` while it runs.
    pub outcome: Option<AgentOutcome>,
}

/// How much work a poll does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PollDepth {
    /// Reads the logs that have grown, and does the rest if it is due.
    Due,
    /// Does everything, as is needed after an attempt has ended.
    Complete,
}

/// Follows one run. Every method blocks on file I/O.
pub struct RunObserver {
    environment: Environment,
    settings: Settings,
    follower: RunFollower,
    /// The nested runs in progress.
    nested_followers: BTreeMap<RunId, RunFollower>,
    /// `None` until `state.db` exists, and after an error.
    state: Option<StateDatabase>,
    state_version: Option<i64>,
    usage_cursor: GatewayUsageCursor,
    next_scan: Timestamp,
    observation: RunObservation,
}

impl RunObserver {
    /// Creates the observer of `run`, which may have attempts already.
    pub fn new(
        environment: &Environment,
        settings: &Settings,
        run: &AgentRun,
    ) -> Result<Self, Error> {
        Ok(Self {
            environment: environment.clone(),
            settings: settings.clone(),
            follower: RunFollower::new(environment, settings, run)?,
            nested_followers: BTreeMap::new(),
            state: None,
            state_version: None,
            usage_cursor: GatewayUsageCursor {
                rowid: i64::MAX,
                time_ms: run.started.as_millisecond() - 1,
            },
            next_scan: Timestamp::MIN,
            observation: RunObservation::default(),
        })
    }

    /// Follows the attempts and the sessions that `run` has gained.
    pub fn update_run(&mut self, run: &AgentRun) {
        self.follower
            .update_run(&self.environment, &self.settings, run);
        self.next_scan = Timestamp::MIN;
    }

    /// Counts the usage in `line`, an event on Claude Code's stdout, until its log has the request.
    pub fn add_claude_event(&mut self, line: &[u8], now: Timestamp) {
        self.follower.add_claude_event(line, now);
    }

    /// Returns the files whose modification is a reason to poll.
    pub fn list_watch_paths(&self) -> Vec<PathBuf> {
        self.follower.list_watch_paths()
    }

    /// Returns the longest time until the next poll.
    pub fn get_poll_interval(&self, now: Timestamp) -> Duration {
        let search_delay = self.follower.get_search_delay(now);
        search_delay.map_or(SCAN_INTERVAL, |delay| delay.min(SCAN_INTERVAL))
    }

    /// Reads what is new at `now`. A log or a `state.db` that cannot be read is tried again later.
    pub fn poll(&mut self, now: Timestamp, depth: PollDepth) -> Result<&RunObservation, Error> {
        // The clock may have been set back.
        let is_scan_due = depth == PollDepth::Complete
            || now >= self.next_scan
            || now + SCAN_INTERVAL < self.next_scan;
        if is_scan_due {
            self.next_scan = now + SCAN_INTERVAL;
            match self.read_state() {
                Err(Error::Store(error)) => {
                    tracing::debug!(%error, "cannot read nested runs and gateway usage from state.db");
                    self.state_version = None;
                }
                result => result?,
            }
            self.poll_nested_runs(now)?;
        }
        let observation = &mut self.observation;
        if self.follower.import_records(now, depth)? {
            observation.last_activity = Some(now);
        }
        if is_scan_due {
            observation.attempt_count = self.follower.get_run().attempts.len();
            let progress = self.follower.get_progress()?;
            observation.has_open_tool_call = progress.has_open_tool_call;
            observation.detected_loop = progress.detected_loop.clone();
        }
        observation.own_usage = self.follower.get_usage();
        observation.usage = (observation.nested_runs.values().map(|run| run.usage))
            .chain([observation.own_usage])
            .sum();
        Ok(observation)
    }

    fn poll_nested_runs(&mut self, now: Timestamp) -> Result<(), Error> {
        let observation = &mut self.observation;
        for (id, follower) in &mut self.nested_followers {
            let outcome = follower.get_run().outcome;
            let depth = outcome.map_or(PollDepth::Due, |_| PollDepth::Complete);
            if follower.import_records(now, depth)? {
                observation.last_activity = Some(now);
            }
            let usage = follower.get_usage();
            (observation.nested_runs).insert(id.clone(), NestedRunUsage { usage, outcome });
        }
        self.nested_followers
            .retain(|_, follower| follower.get_run().outcome.is_none());
        Ok(())
    }

    /// Updates the nested runs and queues the new gateway usage records, if `state.db` has changed.
    fn read_state(&mut self) -> Result<(), Error> {
        let state = match self.state.take() {
            Some(state) => Some(state),
            None => {
                StateDatabase::open_if_exists(&DataDirectory::from_environment(&self.environment))?
            }
        };
        let Some(state) = state else { return Ok(()) };
        let version = Some(state.get_data_version()?);
        if version != self.state_version {
            // A run is stored before its first request, and ends after its last usage record. So the
            // records up to `latest` have a known run, and a run that has ended has no later ones
            // than those that the second query returns.
            let latest = state.get_latest_usage_cursor()?;
            for run in state.list_nested_runs(&self.follower.get_run().id)? {
                self.update_nested_run(&run)?;
            }
            self.queue_gateway_usage(&state)?;
            self.usage_cursor = latest.unwrap_or(self.usage_cursor);
            self.state_version = version;
        }
        self.state = Some(state);
        Ok(())
    }

    fn update_nested_run(&mut self, run: &AgentRun) -> Result<(), Error> {
        let (environment, settings) = (&self.environment, &self.settings);
        match self.nested_followers.get_mut(&run.id) {
            Some(follower) => follower.update_run(environment, settings, run),
            None if self.observation.nested_runs.contains_key(&run.id) => {}
            None => {
                let follower = RunFollower::new(environment, settings, run)?;
                self.nested_followers.insert(run.id.clone(), follower);
            }
        }
        Ok(())
    }

    /// A record may be queued more than once.
    fn queue_gateway_usage(&mut self, state: &StateDatabase) -> Result<(), Error> {
        let Some(time_range) = state.get_usage_time_range_after(self.usage_cursor)? else {
            return Ok(());
        };
        for record in state.list_usage_records(time_range)? {
            let follower = match &record.run_id {
                Some(id) if *id == self.follower.get_run().id => Some(&mut self.follower),
                Some(id) => self.nested_followers.get_mut(id),
                None => None,
            };
            if let Some(follower) = follower {
                follower.queue_gateway_usage(record);
            }
        }
        Ok(())
    }
}
