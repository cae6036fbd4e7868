use std::time::Duration;

use jiff::Timestamp;
use proptest::bool::weighted;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rowel_policy::{AgentOutcome, FailureCause};

use super::policy::*;
use crate::stop_reason::StopReason;

const TICK: Duration = Duration::from_millis(250);
const SUSPENSION: Duration = Duration::from_hours(8);
const LIMITS: TimeLimits = TimeLimits {
    attempt_timeout: Duration::from_secs(6),
    stall_timeout: Duration::from_secs(1),
    deadline: None,
};
const FAILED_END: AttemptEnd = AttemptEnd {
    outcome: AgentOutcome::Failed,
    can_fall_back: false,
    can_escalate: true,
    has_violated_budget: false,
    is_failed_resumption: false,
};

fn create_budget_stop() -> StopReason {
    StopReason::Budget(crate::BudgetViolation::Exhausted {
        cost_usd: 5.0,
        budget_usd: 5.0,
    })
}

fn create_silence() -> AttemptObservation {
    AttemptObservation {
        elapsed: TICK,
        ..AttemptObservation::default()
    }
}

/// Repeats `observation`, and returns the first intervention with the time at which it occurs.
fn run_until_intervention(
    signals: &RunSignals,
    observation: &AttemptObservation,
) -> (Duration, Intervention) {
    let mut policy = SupervisionPolicy::new(LIMITS);
    (1..100)
        .find_map(|count| Some((TICK * count, policy.observe_attempt(signals, observation)?)))
        .unwrap()
}

#[test]
fn only_silence_without_wait_is_stall() {
    let run = |observation| run_until_intervention(&RunSignals::default(), &observation);
    let timeout = |is_hung| (LIMITS.attempt_timeout, Intervention::TimeOut { is_hung });
    assert_eq!(
        run(create_silence()),
        (LIMITS.stall_timeout, Intervention::EndStall)
    );
    let with_delay = |retry_delay| AttemptObservation {
        retry_delay,
        ..create_silence()
    };
    assert_eq!(
        run(with_delay(Duration::from_secs(2))),
        (Duration::from_secs(3), Intervention::EndStall)
    );
    assert_eq!(run(with_delay(Duration::MAX)), timeout(false));
    let active = AttemptObservation {
        has_activity: true,
        ..create_silence()
    };
    assert_eq!(run(active.clone()), timeout(false));
    let in_one_call = AttemptObservation {
        is_waiting: true,
        ..active
    };
    assert_eq!(run(in_one_call.clone()), timeout(true));
    let in_many_calls = AttemptObservation {
        has_new_step: true,
        ..in_one_call
    };
    assert_eq!(run(in_many_calls), timeout(false));
}

#[test]
fn suspension_passes_deadline_but_no_timeout() {
    let deadline = Timestamp::UNIX_EPOCH + 2 * SUSPENSION;
    let mut policy = SupervisionPolicy::new(TimeLimits {
        deadline: Some(deadline),
        ..LIMITS
    });
    let mut signals = RunSignals::default();
    let suspension = AttemptObservation {
        elapsed: SUSPENSION,
        ..create_silence()
    };
    signals.now += SUSPENSION;
    assert_eq!(policy.observe_attempt(&signals, &suspension), None);
    signals.now += SUSPENSION;
    assert_eq!(
        policy.observe_attempt(&signals, &suspension),
        Some(Intervention::Stop(StopReason::DeadlinePassed { deadline }))
    );
}

#[test]
fn concluding_agent_has_grace_period_only_for_budget() {
    let concluding = AttemptObservation {
        is_concluding: true,
        ..create_silence()
    };
    let mut signals = RunSignals {
        budget_stop: Some(create_budget_stop()),
        ..RunSignals::default()
    };
    assert_eq!(run_until_intervention(&signals, &create_silence()).0, TICK);
    assert_eq!(run_until_intervention(&signals, &concluding).0, 5 * TICK);
    signals.is_stop_requested = true;
    assert_eq!(run_until_intervention(&signals, &concluding).0, TICK);
}

#[test]
fn loop_is_resumed_then_escalated_then_ended() {
    use NextAction::{End, Escalate, Resume};
    for (can_escalate, expected) in [
        (true, &[Resume, Escalate, End][..]),
        (false, &[Resume, End]),
    ] {
        let mut policy = SupervisionPolicy::new(LIMITS);
        let end = AttemptEnd {
            outcome: AgentOutcome::Looping,
            can_escalate,
            ..FAILED_END
        };
        for action in expected {
            assert_eq!(&policy.end_attempt(&RunSignals::default(), end), action);
        }
    }
}

#[test]
fn finished_job_is_stopped_only_if_budget_cut_it_short() {
    let signals = RunSignals {
        budget_stop: Some(create_budget_stop()),
        ..RunSignals::default()
    };
    let decide = |has_violated_budget| {
        let end = AttemptEnd {
            outcome: AgentOutcome::Ok,
            has_violated_budget,
            ..FAILED_END
        };
        SupervisionPolicy::new(LIMITS).end_attempt(&signals, end)
    };
    assert_eq!(decide(false), NextAction::End);
    assert_eq!(decide(true), NextAction::Stop(create_budget_stop()));
}

prop_compose! {
    fn generate_signals()(
        is_over_budget in weighted(0.01),
        is_stop_requested in weighted(0.005),
        has_instruction in weighted(0.03),
    ) -> RunSignals {
        RunSignals {
            now: Timestamp::UNIX_EPOCH,
            budget_stop: is_over_budget.then(create_budget_stop),
            is_stop_requested,
            has_instruction,
        }
    }
}

prop_compose! {
    fn generate_observation()(
        is_suspended in weighted(0.03),
        flags in prop::array::uniform4(weighted(0.25)),
        is_retrying in weighted(0.1),
        is_looping in weighted(0.08),
    ) -> AttemptObservation {
        let [has_activity, has_new_step, is_waiting, is_concluding] = flags;
        AttemptObservation {
            elapsed: if is_suspended { SUSPENSION } else { TICK },
            has_activity,
            has_new_step,
            is_waiting,
            retry_delay: if is_retrying { Duration::MAX } else { Duration::ZERO },
            is_concluding,
            loop_description: is_looping.then(String::new),
        }
    }
}

prop_compose! {
    /// The outcome is that of an agent that exits by itself.
    fn generate_end()(
        outcome in prop::sample::select(vec![
            AgentOutcome::Ok,
            AgentOutcome::Failed,
            AgentOutcome::Interrupted,
            AgentOutcome::Exhausted(FailureCause::Quota),
        ]),
        flags in any::<[bool; 4]>(),
    ) -> AttemptEnd {
        let [can_fall_back, can_escalate, has_violated_budget, is_failed_resumption] = flags;
        AttemptEnd { outcome, can_fall_back, can_escalate, has_violated_budget, is_failed_resumption }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_run_respects_its_limits_and_ends_for_a_reason(
        attempts in prop::collection::vec(
            (prop::collection::vec((generate_signals(), generate_observation()), 0..30), generate_end()),
            1..8,
        ),
    ) {
        let mut policy = SupervisionPolicy::new(LIMITS);
        let mut loop_actions = Vec::new();
        for (ticks, mut end) in attempts {
            let mut signals = RunSignals::default();
            let [mut running, mut silent, mut over_budget] = [Duration::ZERO; 3];
            for (tick_signals, observation) in ticks {
                // Cost never decreases.
                let budget_stop = signals.budget_stop.or(tick_signals.budget_stop);
                signals = RunSignals { budget_stop, ..tick_signals };
                let is_suspended = observation.elapsed == SUSPENSION;
                running += if is_suspended { Duration::ZERO } else { TICK };
                let is_silent = !(is_suspended || observation.has_activity || observation.is_waiting);
                silent = if is_silent { silent + TICK } else { Duration::ZERO };
                let is_stalled = silent >= LIMITS.stall_timeout && observation.retry_delay.is_zero();
                let must_stop = signals.is_stop_requested || signals.budget_stop.is_some();
                let intervention = policy.observe_attempt(&signals, &observation);
                prop_assert!(!must_stop || matches!(intervention, None | Some(Intervention::Stop(_))));
                end.outcome = match intervention {
                    None => {
                        prop_assert!(!signals.is_stop_requested);
                        let is_due = must_stop
                            || signals.has_instruction
                            || observation.loop_description.is_some()
                            || is_stalled
                            || running >= LIMITS.attempt_timeout;
                        prop_assert!(!is_due || observation.is_concluding);
                        over_budget += if must_stop { TICK } else { Duration::ZERO };
                        prop_assert!(over_budget <= Duration::from_secs(1));
                        continue;
                    }
                    Some(Intervention::Stop(_)) => {
                        prop_assert!(must_stop);
                        AgentOutcome::Stopped
                    }
                    Some(Intervention::Steer) => {
                        prop_assert!(signals.has_instruction);
                        AgentOutcome::Steered
                    }
                    Some(Intervention::BreakLoop(_)) => AgentOutcome::Looping,
                    Some(Intervention::EndStall) => {
                        prop_assert!(is_stalled);
                        AgentOutcome::Stalled
                    }
                    Some(Intervention::TimeOut { .. }) => {
                        prop_assert!(running >= LIMITS.attempt_timeout);
                        end.can_fall_back = false;
                        AgentOutcome::Exhausted(FailureCause::Timeout)
                    }
                };
                break;
            }
            let action = policy.end_attempt(&signals, end);
            let has_ended = matches!(action, NextAction::End | NextAction::Stop(_));
            let must_stop = policy.find_stop_reason(&signals).is_some();
            prop_assert!(has_ended || !must_stop, "an attempt follows a stop");
            match end.outcome {
                AgentOutcome::Interrupted => prop_assert_eq!(&action, &NextAction::End),
                AgentOutcome::Ok if must_stop => {}
                _ if must_stop => prop_assert!(matches!(action, NextAction::Stop(_))),
                AgentOutcome::Ok => prop_assert_eq!(has_ended, !signals.has_instruction),
                AgentOutcome::Steered => prop_assert_eq!(&action, &NextAction::Resume),
                AgentOutcome::Stalled => prop_assert_eq!(&action, &NextAction::End),
                AgentOutcome::Looping => loop_actions.push(action.clone()),
                _ => prop_assert_ne!(&action, &NextAction::Escalate),
            }
            if has_ended {
                break;
            }
        }
        use NextAction::{End, Escalate, Resume};
        prop_assert!([Resume, Escalate, End].starts_with(&loop_actions) || loop_actions == [Resume, End]);
    }
}
