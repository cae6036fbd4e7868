//! Watches a running agent, and decides when to interrupt it and what follows.
//!
//! A [`RunSupervisor`] collects the agent's output, the observations of a [`RunMonitor`] and the
//! user's controls, and passes them to the pure [`SupervisionPolicy`]. Its [`RunRecorder`] stores
//! the run through the [`StateThread`] that all runs of a dispatcher share.

mod policy;
#[cfg(test)]
mod policy_tests;
mod recorder;
mod state_thread;

use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rowel_agents::{AgentProgress, AttemptResult, OutputFormat, TerminationReason};
use rowel_policy::AgentOutcome;
use rowel_store::ControlId;
use rowel_store::state::{AgentRun, Control, ControlAction};
use tokio::time::{Instant, sleep_until};

use self::policy::{AttemptEnd, AttemptObservation, RunSignals, SupervisionPolicy};
pub use self::policy::{Intervention, NextAction, TimeLimits};
pub use self::recorder::RunRecorder;
pub use self::state_thread::StateThread;
use crate::error::Error;
use crate::job::RunReport;
use crate::run_budget::BudgetViolation;
use crate::run_monitor::RunMonitor;
use crate::stop_reason::StopReason;

const OBSERVATION_INTERVAL: Duration = Duration::from_millis(250);

/// The counters of an attempt at one observation.
#[derive(Clone, Copy)]
struct AttemptSample {
    time: Instant,
    output_byte_count: u64,
    tool_call_count: usize,
    last_activity: Option<Timestamp>,
}

impl AttemptSample {
    fn new() -> Self {
        Self {
            time: Instant::now(),
            output_byte_count: 0,
            tool_call_count: 0,
            last_activity: None,
        }
    }
}

/// What else could take the job after an attempt.
#[derive(Clone, Copy)]
pub struct AttemptAlternatives {
    /// True if another executor exists.
    pub has_fallback: bool,
    /// True if an executor of a higher tier exists.
    pub has_higher_tier: bool,
    /// True if the attempt resumed an interrupted session, which a new session could replace.
    pub has_new_session: bool,
}

/// The supervisor's conclusion about an attempt that has ended.
pub struct AttemptConclusion {
    pub next_action: NextAction,
    /// Why the supervisor terminated the attempt, if it did.
    pub intervention: Option<Intervention>,
    /// The unmasked instructions that the next attempt must receive.
    pub instructions: Vec<String>,
}

/// Supervises the attempts of one run, one after the other.
pub struct RunSupervisor<'s> {
    pub recorder: RunRecorder<'s>,
    pub monitor: RunMonitor<'s>,
    policy: SupervisionPolicy,
    previous_sample: AttemptSample,
    /// Set once the monitor requires the end of the current attempt.
    violation: Option<BudgetViolation>,
    /// True if the agent has emitted an event since then, and since the previous observation.
    is_observation_due: bool,
    /// The controls whose text is in the prompt of the next attempt.
    unconfirmed_controls: Vec<ControlId>,
}

impl<'s> RunSupervisor<'s> {
    pub fn new(recorder: RunRecorder<'s>, monitor: RunMonitor<'s>, limits: TimeLimits) -> Self {
        Self {
            recorder,
            monitor,
            policy: SupervisionPolicy::new(limits),
            previous_sample: AttemptSample::new(),
            violation: None,
            is_observation_due: false,
            unconfirmed_controls: Vec::new(),
        }
    }

    /// Returns why no attempt may start.
    pub fn find_stop_reason(&self) -> Option<StopReason> {
        let controls = self.recorder.list_polled_controls();
        let signals = collect_signals(&controls, self.monitor.check_budget().err());
        self.policy.find_stop_reason(&signals)
    }

    /// Starts the timers, and confirms the instructions in the new process's prompt.
    pub fn record_spawn(&mut self) {
        self.previous_sample = AttemptSample::new();
        self.violation = None;
        for id in self.unconfirmed_controls.drain(..) {
            self.recorder.confirm_control(id);
        }
    }

    /// Takes note of `line` on the agent's stdout, which `progress` already reflects.
    pub fn record_event(&mut self, line: &[u8], progress: &AgentProgress) {
        self.monitor.record_event(line, progress);
        self.is_observation_due = self.violation.is_some();
    }

    /// Returns when [`Self::observe_attempt`] is due. Cancel-safe.
    pub async fn wait_for_observation(&mut self) {
        if self.is_observation_due {
            return;
        }
        tokio::select! {
            () = sleep_until(get_next_observation_time(self.previous_sample.time)) => {}
            violation = self.monitor.wait_for_violation(), if self.violation.is_none() => {
                self.violation = Some(violation);
            }
        }
    }

    /// Returns why the agent must be terminated, or `None` if it may continue.
    ///
    /// `output_byte_count` is the size of its stdout and stderr so far.
    pub fn observe_attempt(
        &mut self,
        progress: &AgentProgress,
        output_format: OutputFormat,
        output_byte_count: u64,
    ) -> Option<TerminationReason> {
        let monitored = self.monitor.get_observation();
        let controls = self.recorder.list_polled_controls();
        let signals = collect_signals(&controls, self.violation.clone());
        self.is_observation_due = false;
        let sample = AttemptSample {
            time: Instant::now(),
            output_byte_count,
            tool_call_count: progress.tool_call_count,
            last_activity: monitored.last_activity,
        };
        let previous = std::mem::replace(&mut self.previous_sample, sample);
        let has_activity = sample.output_byte_count != previous.output_byte_count
            || sample.last_activity != previous.last_activity;
        if has_activity || monitored.is_request_in_flight {
            self.recorder.record_activity(signals.now);
        }
        // Such an agent prints nothing until it ends, so only its log can show a stall.
        let is_unobservable =
            output_format == OutputFormat::Document && sample.last_activity.is_none();
        let observation = AttemptObservation {
            elapsed: sample.time - previous.time,
            has_activity: has_activity || is_unobservable,
            has_new_step: sample.tool_call_count != previous.tool_call_count
                || sample.last_activity != previous.last_activity,
            is_waiting: progress.has_open_tool_call()
                || monitored.has_open_tool_call
                || monitored.is_request_in_flight,
            retry_delay: progress.get_retry_delay(),
            is_concluding: output_format != OutputFormat::Document
                && !progress.is_in_tool_step()
                && !monitored.has_open_tool_call,
            loop_description: monitored.detected_loop.as_ref().map(ToString::to_string),
        };
        let intervention = self.policy.observe_attempt(&signals, &observation)?;
        Some(self.describe_intervention(intervention))
    }

    fn describe_intervention(&self, intervention: Intervention) -> TerminationReason {
        let limits = self.policy.limits;
        let (outcome, message) = match intervention {
            Intervention::TimeOut { .. } => {
                return TerminationReason::TimedOut(limits.attempt_timeout);
            }
            Intervention::Stop(reason) => (AgentOutcome::Stopped, reason.to_string()),
            Intervention::Steer => (
                AgentOutcome::Steered,
                "interrupted by `rowel agent steer`".to_owned(),
            ),
            Intervention::BreakLoop(description) => (
                AgentOutcome::Looping,
                format!("it kept looping: {description}"),
            ),
            Intervention::EndStall => {
                let timeout = SignedDuration::from_secs_f64(limits.stall_timeout.as_secs_f64());
                let message = format!("no output and no request for {timeout:#}");
                (AgentOutcome::Stalled, message)
            }
        };
        TerminationReason::Supervised { outcome, message }
    }

    /// Decides what follows the last attempt of `run`, which has ended with `result`.
    pub async fn end_attempt(
        &mut self,
        run: &AgentRun,
        result: &AttemptResult,
        alternatives: AttemptAlternatives,
    ) -> AttemptConclusion {
        self.monitor.end_attempt(run).await;
        let mut controls = self.recorder.load_controls().await;
        let violation = self.monitor.find_final_violation(result.outcome);
        let end = AttemptEnd {
            outcome: result.outcome,
            can_fall_back: alternatives.has_fallback && result.is_exhausted(),
            can_escalate: alternatives.has_higher_tier,
            has_violated_budget: violation.is_some(),
            is_failed_resumption: alternatives.has_new_session && !result.progress.has_response(),
        };
        let intervention = self.policy.intervention().cloned();
        let violation = violation.or_else(|| self.monitor.check_budget().err());
        let signals = collect_signals(&controls, violation);
        let next_action = self.policy.end_attempt(&signals, end);
        let has_ended = matches!(next_action, NextAction::End | NextAction::Stop(_));
        controls.retain(|control| control.action == ControlAction::SteerRun && !has_ended);
        self.unconfirmed_controls = controls.iter().map(|control| control.id).collect();
        AttemptConclusion {
            next_action,
            intervention,
            instructions: controls.into_iter().map(|control| control.text).collect(),
        }
    }

    /// Records the end of `run`. `report` is `None` if an error has ended it.
    pub async fn end_run(
        mut self,
        run: &AgentRun,
        report: Option<&RunReport>,
    ) -> Result<(), Error> {
        if let Some(RunReport {
            outcome: AgentOutcome::Stopped | AgentOutcome::Stalled | AgentOutcome::Looping,
            error: Some(error),
            ..
        }) = report
        {
            self.recorder.record_notice(error);
        }
        self.recorder.end_run(run).await
    }
}

/// Returns the first observation time after `time`. All runs share these times, so that the process
/// wakes once for all of them.
fn get_next_observation_time(time: Instant) -> Instant {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    let interval_count = (time - *EPOCH).div_duration_f64(OBSERVATION_INTERVAL) as u32;
    *EPOCH + OBSERVATION_INTERVAL * (interval_count + 1)
}

fn collect_signals(controls: &[Control], violation: Option<BudgetViolation>) -> RunSignals {
    let has_control = |action| controls.iter().any(|control| control.action == action);
    RunSignals {
        now: Timestamp::now(),
        budget_stop: violation.map(StopReason::Budget),
        is_stop_requested: has_control(ControlAction::StopRun),
        has_instruction: has_control(ControlAction::SteerRun),
    }
}
