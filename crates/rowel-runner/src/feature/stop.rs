//! `rowel feature stop`: ends the live run of a feature from another process.

use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rowel_plan::FeatureId;
use rowel_store::state::{ControlAction, ControlResult, NewControl};
use rowel_store::{ControlId, DataDirectory, Environment, Journal, StateDatabase};
use serde::Serialize;

use super::FeatureRunFiles;
use crate::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The time in which a run reads the control channel, unless it is suspended or `state.db` is lost.
const CONTROL_TIMEOUT: Duration = Duration::from_secs(2);
/// The time in which a cancelled run terminates its agents and commits their work.
const EXIT_TIMEOUT: Duration = Duration::from_secs(60);
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// The result of [`stop_feature_run`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopOutcome {
    /// No run was alive, or not the expected one.
    NotRunning,
    /// The run has terminated its agents, saved their work and ended.
    Stopped,
    /// The run did not end in time, and was killed. Its work is in its workspaces.
    Killed,
}

/// Ends the live run of `feature`, and blocks until it and its agents have exited.
///
/// If `expected_start` is set, a run with another start time is left alone.
pub fn stop_feature_run(
    environment: &Environment,
    feature: &FeatureId,
    expected_start: Option<Timestamp>,
) -> Result<StopOutcome> {
    let files = FeatureRunFiles::new(environment, feature);
    let (record, Some(pid)) = files.load_record_and_pid()? else {
        return Ok(StopOutcome::NotRunning);
    };
    if expected_start.is_some() && expected_start != record.as_ref().map(|record| record.started) {
        return Ok(StopOutcome::NotRunning);
    }
    let has_exited = || Ok(files.get_owner_pid()? != Some(pid));
    // Each signal directly follows a test of the lock, which a process with a recycled PID does
    // not hold. In another namespace, the same number names an unrelated process.
    let is_pid_valid = files
        .load_record()
        .is_some_and(|record| record.pid_namespace == rowel_process::get_pid_namespace());

    let control = add_stop_control(environment, feature)
        .inspect_err(|error| tracing::debug!(%error, "cannot use the control channel"))
        .ok();
    let control_timeout = control.as_ref().map_or(Duration::ZERO, |_| CONTROL_TIMEOUT);
    let mut outcome = StopOutcome::Stopped;
    if !wait_until(control_timeout, has_exited)? && is_pid_valid {
        rowel_process::send_sigterm(pid);
        rowel_process::send_sigcont(pid);
    }
    if !wait_until(EXIT_TIMEOUT, has_exited)? && is_pid_valid {
        rowel_process::send_sigkill(pid);
        outcome = StopOutcome::Killed;
    }
    if !wait_until(KILL_TIMEOUT, has_exited)? {
        return Err(Error::StopTimeout {
            feature: feature.clone(),
            pid,
            timeout: EXIT_TIMEOUT,
        });
    }
    if let Some((state, id)) = control
        && let Err(error) = state.end_control(id, &ControlResult::Applied)
    {
        tracing::debug!(%error, "cannot end the request to stop the run");
    }
    // The watchdogs of a killed run terminate its agents.
    if let Some(id) = files
        .load_record()
        .filter(|record| record.ended.is_none())
        .and_then(|record| record.journal_id)
    {
        wait_until(KILL_TIMEOUT, || {
            Ok(!Journal::has_live_processes(environment, &id)?)
        })?;
    }
    Ok(outcome)
}

fn add_stop_control(
    environment: &Environment,
    feature: &FeatureId,
) -> Result<(StateDatabase, ControlId)> {
    let state = StateDatabase::open(&DataDirectory::from_environment(environment))?;
    let control = state.add_control(&NewControl {
        project: &environment.get_project_key(),
        action: ControlAction::StopFeature,
        target: feature.as_str(),
        text: "",
        idempotency_key: None,
    })?;
    Ok((state, control.id))
}

/// Polls `condition`. Returns false directly after a failed test, once `timeout` has passed.
fn wait_until(timeout: Duration, condition: impl Fn() -> Result<bool>) -> Result<bool> {
    let deadline = Instant::now() + timeout;
    while !condition()? {
        if Instant::now() >= deadline {
            return Ok(false);
        }
        sleep(POLL_INTERVAL);
    }
    Ok(true)
}
