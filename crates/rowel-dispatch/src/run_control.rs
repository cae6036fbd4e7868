//! Steers or stops an agent run from another process, through the control channel.
//!
//! The run ends a control once it has taken effect. The sender withdraws one that the run can no
//! longer apply. Only one of the two succeeds, so both agree on the result.

use std::time::{Duration, Instant};

use rowel_store::state::{AgentRun, Control, ControlAction, ControlResult, NewControl};
use rowel_store::{RunId, StateDatabase};

use crate::error::Error;

const MAX_INSTRUCTION_BYTES: usize = 64 << 10;
/// A run responds within about two seconds, unless its process is suspended.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What the user requests of a running agent.
#[derive(Clone, Copy, Debug)]
pub enum RunCommand<'c> {
    /// Interrupts the agent, and resumes it with this text added.
    Steer(&'c str),
    /// Ends the run.
    Stop,
}

/// Sends `command` to the run with the id prefix `id_prefix`, and blocks until it has taken effect.
/// A repeated `idempotency_key` has no second effect, and returns the first result.
///
/// # Errors
///
/// Fails if the command has had no effect, and will have none.
pub fn send_run_command(
    state: &StateDatabase,
    id_prefix: &str,
    command: RunCommand,
    idempotency_key: Option<&str>,
) -> Result<AgentRun, Error> {
    let (action, text) = match command {
        RunCommand::Steer(text) => (ControlAction::SteerRun, validate_instruction(text)?),
        RunCommand::Stop => (ControlAction::StopRun, ""),
    };
    let run = find_run(state, id_prefix)?;
    // A key identifies a request only together with its action and its run.
    let key = idempotency_key.map(|key| format!("{action}/{}/{key}", run.id));
    let earlier_control = match &key {
        Some(key) => state.find_control_by_key(&run.project, key)?,
        None => None,
    };
    let control = match earlier_control {
        Some(control) => control,
        None => {
            check_controllable(state, &run)?;
            state.add_control(&NewControl {
                project: &run.project,
                action,
                target: &run.id,
                text,
                idempotency_key: key.as_deref(),
            })?
        }
    };
    wait_for_result(state, &run.id, &control)
}

fn validate_instruction(text: &str) -> Result<&str, Error> {
    match text.trim() {
        "" => Err(Error::EmptyInstruction),
        text if text.len() > MAX_INSTRUCTION_BYTES => Err(Error::InstructionTooLarge {
            byte_count: text.len(),
            max_bytes: MAX_INSTRUCTION_BYTES,
        }),
        text => Ok(text),
    }
}

fn find_run(state: &StateDatabase, id_prefix: &str) -> Result<AgentRun, Error> {
    let prefix = id_prefix.trim().to_ascii_lowercase();
    let mut runs = if prefix.is_empty() {
        Vec::new()
    } else {
        state.list_runs_by_id_prefix(&prefix)?
    };
    match runs.len() {
        0 => Err(Error::UnknownRun { prefix }),
        1 => Ok(runs.remove(0)),
        match_count => Err(Error::AmbiguousRun {
            prefix,
            match_count,
        }),
    }
}

fn check_controllable(state: &StateDatabase, run: &AgentRun) -> Result<(), Error> {
    let run_id = run.id.clone();
    match format_end_reason(run) {
        Some(reason) => Err(Error::ControlRefused { run_id, reason }),
        // A supervised run has an activity from its start.
        None if state.get_run_activity(&run.id)?.is_none() => {
            Err(Error::UnsupervisedRun { run_id })
        }
        None => Ok(()),
    }
}

/// Returns why `run` accepts no control, or `None` if it is in progress.
pub(crate) fn format_end_reason(run: &AgentRun) -> Option<String> {
    let outcome = run.outcome?;
    Some(match run.ended {
        Some(_) => format!("it has already ended ({outcome})"),
        None => "its process was killed".to_owned(),
    })
}

fn wait_for_result(
    state: &StateDatabase,
    run_id: &RunId,
    control: &Control,
) -> Result<AgentRun, Error> {
    let deadline = Instant::now() + RESPONSE_TIMEOUT;
    loop {
        let run = find_run(state, run_id)?;
        let is_late = Instant::now() >= deadline;
        let stored = state.get_control(control.id)?;
        let refuse = |reason| Error::ControlRefused {
            run_id: run_id.clone(),
            reason,
        };
        match stored
            .ok_or_else(|| refuse("the request was deleted from state.db".into()))?
            .result
        {
            Some(ControlResult::Refused(reason)) => return Err(refuse(reason)),
            // A run saves its outcome after it has ended its controls.
            Some(ControlResult::Applied)
                if control.action == ControlAction::SteerRun
                    || run.outcome.is_some()
                    || is_late =>
            {
                return Ok(run);
            }
            Some(ControlResult::Applied) => {}
            None => {
                let timeout_reason =
                    || is_late.then(|| format!("it did not respond within {RESPONSE_TIMEOUT:?}"));
                if let Some(reason) = format_end_reason(&run).or_else(timeout_reason) {
                    state.end_control(control.id, &ControlResult::Refused(reason))?;
                }
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
