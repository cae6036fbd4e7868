//! The supervisor's decisions, as a state machine without I/O.
//!
//! [`SupervisionPolicy::observe_attempt`] decides whether to terminate a running attempt, and
//! [`SupervisionPolicy::end_attempt`] decides what follows an attempt.

use std::time::Duration;

use jiff::Timestamp;
use rowel_policy::AgentOutcome;

use crate::stop_reason::StopReason;

/// A longer interval between two observations means that the process or the machine was suspended.
const MAX_OBSERVATION_INTERVAL: Duration = Duration::from_secs(2);
/// How long an agent that may have given its final answer has to exit, despite a budget or a loop.
const CONCLUSION_GRACE_PERIOD: Duration = Duration::from_secs(1);

/// The time limits of a run.
#[derive(Clone, Copy, Debug)]
pub struct TimeLimits {
    pub attempt_timeout: Duration,
    pub stall_timeout: Duration,
    pub deadline: Option<Timestamp>,
}

/// What applies to the whole run at one time, whether or not an agent is running.
#[derive(Clone, Debug, Default)]
pub struct RunSignals {
    pub now: Timestamp,
    /// Set if the budget allows no further request.
    pub budget_stop: Option<StopReason>,
    pub is_stop_requested: bool,
    /// True if an instruction has not been passed to the agent yet.
    pub has_instruction: bool,
}

/// What a running agent did since the previous observation.
#[derive(Clone, Debug, Default)]
pub struct AttemptObservation {
    /// The time since the previous observation, or since the start of the attempt.
    pub elapsed: Duration,
    /// True if it wrote to stdout, stderr or its log, or sent a request.
    pub has_activity: bool,
    /// True if it started a tool call, or its log or its gateway showed a change.
    pub has_new_step: bool,
    /// True if a tool call is open or a gateway request is in flight.
    pub is_waiting: bool,
    /// The delay that it has announced before it retries a request.
    pub retry_delay: Duration,
    /// True if it may have given its final answer: a further request would show as a tool call first.
    pub is_concluding: bool,
    /// What it is repeating, masked.
    pub loop_description: Option<String>,
}

/// Why the supervisor terminates an attempt.
#[derive(Clone, Debug, PartialEq)]
pub enum Intervention {
    Stop(StopReason),
    Steer,
    /// The text describes the loop.
    BreakLoop(String),
    EndStall,
    /// `is_hung` is true if one tool call or request has lasted for the stall timeout.
    TimeOut {
        is_hung: bool,
    },
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug)]
pub struct AttemptEnd {
    pub outcome: AgentOutcome,
    /// True if its provider failed, and another executor can take the job.
    pub can_fall_back: bool,
    /// True if an executor of a higher tier can take the job.
    pub can_escalate: bool,
    /// True if the budget kept it from finishing the job, even if it reports a success.
    pub has_violated_budget: bool,
    /// True if it was to resume an interrupted session, and its model never responded.
    pub is_failed_resumption: bool,
}

/// What follows an attempt.
#[derive(Clone, Debug, PartialEq)]
pub enum NextAction {
    /// The run ends with the attempt's outcome.
    End,
    /// The run ends as stopped, whatever the attempt's outcome.
    Stop(StopReason),
    /// The same executor continues, in the same session if it has one.
    Resume,
    /// The same executor continues in a new session, with a handoff.
    Restart,
    /// The next executor continues, with a handoff.
    FallBack,
    /// An executor of a higher tier continues, with a handoff.
    Escalate,
}

/// The durations that the current attempt has accumulated, without suspensions.
#[derive(Debug, Default)]
struct AttemptTimers {
    running: Duration,
    /// Since the last activity, or the end of the last wait.
    silent: Duration,
    /// In the current tool call or request.
    waiting: Duration,
    /// Since an intervention was first deferred.
    deferred: Duration,
}

/// The state of one run.
#[derive(Debug)]
pub struct SupervisionPolicy {
    pub limits: TimeLimits,
    timers: AttemptTimers,
    /// The intervention that has ended the current attempt.
    intervention: Option<Intervention>,
    loop_count: usize,
}

impl SupervisionPolicy {
    pub fn new(limits: TimeLimits) -> Self {
        Self {
            limits,
            timers: AttemptTimers::default(),
            intervention: None,
            loop_count: 0,
        }
    }

    /// Returns why no attempt may start or continue.
    pub fn find_stop_reason(&self, signals: &RunSignals) -> Option<StopReason> {
        let passed_deadline = (self.limits.deadline)
            .filter(|&deadline| deadline <= signals.now)
            .map(|deadline| StopReason::DeadlinePassed { deadline });
        (signals.is_stop_requested.then_some(StopReason::Requested))
            .or(passed_deadline)
            .or_else(|| signals.budget_stop.clone())
    }

    /// Returns why the attempt must be terminated now, or `None` if it may continue.
    pub fn observe_attempt(
        &mut self,
        signals: &RunSignals,
        observation: &AttemptObservation,
    ) -> Option<Intervention> {
        self.advance_timers(observation);
        self.intervention = self.select_intervention(signals, observation);
        self.intervention.clone()
    }

    fn advance_timers(&mut self, observation: &AttemptObservation) {
        let timers = &mut self.timers;
        if observation.elapsed > MAX_OBSERVATION_INTERVAL {
            // The agent needs time to notice that its connection is gone.
            timers.silent = Duration::ZERO;
            return;
        }
        let advance = |timer: Duration, is_reset| {
            if is_reset {
                Duration::ZERO
            } else {
                timer + observation.elapsed
            }
        };
        timers.running += observation.elapsed;
        timers.silent = advance(
            timers.silent,
            observation.has_activity || observation.is_waiting,
        );
        timers.waiting = advance(
            timers.waiting,
            observation.has_new_step || !observation.is_waiting,
        );
    }

    fn select_intervention(
        &mut self,
        signals: &RunSignals,
        observation: &AttemptObservation,
    ) -> Option<Intervention> {
        let TimeLimits {
            attempt_timeout,
            stall_timeout,
            ..
        } = self.limits;
        let stop_reason = self.find_stop_reason(signals);
        let is_deferrable = match &stop_reason {
            Some(reason) => signals.budget_stop.as_ref() == Some(reason),
            None => !signals.has_instruction && observation.loop_description.is_some(),
        };
        if is_deferrable
            && observation.is_concluding
            && self.timers.deferred < CONCLUSION_GRACE_PERIOD
        {
            self.timers.deferred += observation.elapsed;
            return None;
        }
        if let Some(reason) = stop_reason {
            Some(Intervention::Stop(reason))
        } else if signals.has_instruction {
            Some(Intervention::Steer)
        } else if let Some(description) = &observation.loop_description {
            Some(Intervention::BreakLoop(description.clone()))
        } else if self.timers.silent >= stall_timeout.saturating_add(observation.retry_delay) {
            Some(Intervention::EndStall)
        } else {
            (self.timers.running >= attempt_timeout).then(|| Intervention::TimeOut {
                is_hung: self.timers.waiting >= stall_timeout,
            })
        }
    }

    /// Returns the intervention that has ended the current attempt.
    pub fn intervention(&self) -> Option<&Intervention> {
        self.intervention.as_ref()
    }

    /// Returns what follows the attempt, and resets the state for the next one.
    pub fn end_attempt(&mut self, signals: &RunSignals, end: AttemptEnd) -> NextAction {
        self.timers = AttemptTimers::default();
        let stop_reason = match self.intervention.take() {
            Some(Intervention::Stop(reason)) => Some(reason),
            _ => self.find_stop_reason(signals),
        };
        match (end.outcome, stop_reason) {
            (AgentOutcome::Interrupted, _) => NextAction::End,
            // The job is done and paid for.
            (AgentOutcome::Ok, Some(_)) if !end.has_violated_budget => NextAction::End,
            (_, Some(reason)) => NextAction::Stop(reason),
            (AgentOutcome::Steered, None) => NextAction::Resume,
            (AgentOutcome::Ok, None) if signals.has_instruction => NextAction::Resume,
            (AgentOutcome::Looping, None) => {
                self.loop_count += 1;
                match self.loop_count {
                    1 => NextAction::Resume,
                    2 if end.can_escalate => NextAction::Escalate,
                    _ => NextAction::End,
                }
            }
            (AgentOutcome::Failed, None) if end.is_failed_resumption => NextAction::Restart,
            (AgentOutcome::Exhausted(_), None) if end.can_fall_back => NextAction::FallBack,
            (_, None) => NextAction::End,
        }
    }
}
