//! Merges what the gateway and the logs know of a run, and reports its spend to its budgets.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use rowel_gateway::RunMeter;
use rowel_history::live::RunObservation;
use rowel_policy::AgentOutcome;
use rowel_store::RunId;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Observation;
use crate::run_budget::{BudgetViolation, RunBudget, RunSpend};

/// An agent that has made this many tool calls, and has run this long, without logging a request
/// keeps no log that rowel can find.
const MAX_UNLOGGED_TOOL_CALL_COUNT: usize = 20;
const MAX_UNLOGGED_DURATION: SignedDuration = SignedDuration::from_secs(10);

/// What counts the requests of an attempt while it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SpendSource {
    #[default]
    Logs,
    /// Claude Code's logs, and its stdout.
    LogsAndEvents,
    /// The logs lag behind the gateway, and until then may name a model that it did not use.
    Gateway,
}

/// The part of the state that starts anew with each attempt.
#[derive(Default)]
struct AttemptState {
    /// One for the run's first attempt.
    number: usize,
    source: SpendSource,
    started: Timestamp,
    /// The requests that the run and its nested runs had made before.
    earlier_request_count: i64,
    gateway_response_count: usize,
    tool_call_count: usize,
    /// Why the gateway refused a request, if it did.
    refusal: Option<BudgetViolation>,
    /// When the supervisor first saw a violation.
    violation_time: Option<Instant>,
}

#[derive(Default)]
struct MeterState {
    observation: RunObservation,
    attempt: AttemptState,
    /// The spend of the run, without nested runs.
    spend: RunSpend,
    /// What the gateway had counted, and the logs and `state.db` lacked, when the last attempt ended.
    unrecorded_usd: f64,
    in_flight_count: usize,
    last_request_time: Option<Timestamp>,
}

impl MeterState {
    fn has_logged_request(&self) -> bool {
        self.observation.usage.requests > self.attempt.earlier_request_count
    }

    /// Takes the spend of an attempt without the gateway from `observation`.
    fn apply_observation(&mut self, observation: RunObservation, now: Timestamp) {
        let usage = observation.own_usage;
        self.observation = observation;
        let attempt = &self.attempt;
        if attempt.source == SpendSource::Gateway {
            return;
        }
        let has_no_log = !self.has_logged_request()
            && attempt.tool_call_count >= MAX_UNLOGGED_TOOL_CALL_COUNT
            && now.duration_since(attempt.started) >= MAX_UNLOGGED_DURATION;
        self.spend = self.spend.combine_with(RunSpend {
            cost_usd: usage.cost.to_dollars() + self.unrecorded_usd,
            has_unknown_cost: usage.unpriced_requests > 0 || has_no_log,
        });
    }

    fn end_attempt(&mut self, outcome: Option<AgentOutcome>) {
        let usage = self.observation.own_usage;
        // A script may leave all work to nested runs.
        let has_request = self.has_logged_request() || self.attempt.gateway_response_count > 0;
        self.spend = self.spend.combine_with(RunSpend {
            cost_usd: usage.cost.to_dollars(),
            has_unknown_cost: usage.unpriced_requests > 0
                || outcome == Some(AgentOutcome::Ok) && !has_request,
        });
        self.unrecorded_usd = self.spend.cost_usd - usage.cost.to_dollars();
    }
}

/// The state that the supervisor, the observer thread and the gateway share.
pub struct SpendMeter {
    run_id: RunId,
    budgets: Vec<RunBudget>,
    state: Mutex<MeterState>,
    /// Is notified when a budget may have been violated.
    pub changed: Arc<Notify>,
}

impl SpendMeter {
    pub fn new(run_id: RunId, budgets: Vec<RunBudget>) -> Self {
        let changed = Arc::new(Notify::new());
        for budget in &budgets {
            budget.report_spend(&run_id, RunSpend::default());
            budget.add_subscriber(&changed);
        }
        Self {
            run_id,
            budgets,
            state: Mutex::default(),
            changed,
        }
    }

    /// Returns whether a budget depends on how soon a request in a log is read.
    pub fn needs_file_events(&self) -> bool {
        !self.budgets.is_empty() && self.state.lock().attempt.source != SpendSource::Gateway
    }

    /// Returns whether a budget depends on the events of Claude Code.
    pub fn needs_events(&self) -> bool {
        !self.budgets.is_empty() && self.state.lock().attempt.source == SpendSource::LogsAndEvents
    }

    pub fn check_budgets(&self) -> Result<(), BudgetViolation> {
        self.budgets.iter().try_for_each(RunBudget::check_spend)
    }

    pub fn start_attempt(&self, number: usize, source: SpendSource, now: Timestamp) {
        let mut state = self.state.lock();
        state.attempt = AttemptState {
            number,
            source,
            started: now,
            earlier_request_count: state.observation.usage.requests,
            ..AttemptState::default()
        };
    }

    pub fn set_tool_call_count(&self, count: usize) {
        self.state.lock().attempt.tool_call_count = count;
    }

    pub fn set_observation(&self, observation: &RunObservation, now: Timestamp) {
        for budget in &self.budgets {
            for (id, run) in &observation.nested_runs {
                // Whether a run without requests of its own has a known cost is for its monitor to say.
                let outcome = run.outcome.filter(|_| run.usage.requests > 0);
                budget.observe_spend(id, RunSpend::from_usage(run.usage, outcome));
            }
        }
        self.update_spend(|state| state.apply_observation(observation.clone(), now));
        // Another process may have spent the rest.
        if self.check_budgets().is_err() {
            self.changed.notify_one();
        }
    }

    /// Records that the logs cannot be followed.
    pub fn record_observer_failure(&self) {
        self.update_spend(|state| {
            state.spend.has_unknown_cost |= state.attempt.source != SpendSource::Gateway;
        });
    }

    pub fn end_attempt(&self, outcome: Option<AgentOutcome>) {
        self.update_spend(|state| state.end_attempt(outcome));
    }

    /// Reports under the lock, so that the reports of two threads keep their order.
    fn update_spend(&self, update: impl FnOnce(&mut MeterState)) {
        let mut state = self.state.lock();
        let previous = state.spend;
        update(&mut state);
        if state.spend != previous {
            for budget in &self.budgets {
                budget.report_spend(&self.run_id, state.spend);
            }
        }
    }

    /// Returns the time until which the agent may run after a violation, or `None` if it must be
    /// terminated at once. The first call starts `grace_period`.
    pub fn get_grace_period_end(&self, grace_period: Duration) -> Option<Instant> {
        let attempt = &mut self.state.lock().attempt;
        (attempt.source == SpendSource::Gateway && attempt.refusal.is_none())
            .then(|| *attempt.violation_time.get_or_insert_with(Instant::now) + grace_period)
            .filter(|end| *end > Instant::now())
    }

    pub fn get_refusal(&self) -> Option<BudgetViolation> {
        self.state.lock().attempt.refusal.clone()
    }

    pub fn get_observation(&self) -> Observation {
        let state = self.state.lock();
        let observation = &state.observation;
        let is_current = observation.attempt_count == state.attempt.number;
        Observation {
            last_activity: observation.last_activity.max(state.last_request_time),
            is_request_in_flight: state.in_flight_count > 0,
            has_open_tool_call: is_current && observation.has_open_tool_call,
            detected_loop: observation.detected_loop.clone().filter(|_| is_current),
        }
    }
}

impl RunMeter for SpendMeter {
    fn start_request(&self) -> Result<(), String> {
        let admission = self.check_budgets();
        let mut state = self.state.lock();
        if let Err(violation) = admission {
            let message = format!("rowel refused the request: {violation}");
            state.attempt.refusal = Some(violation);
            self.changed.notify_one();
            return Err(message);
        }
        state.in_flight_count += 1;
        state.last_request_time = Some(Timestamp::now());
        Ok(())
    }

    fn record_cost(&self, cost_usd: Option<f64>) {
        self.update_spend(|state| {
            state.attempt.gateway_response_count += 1;
            state.spend.cost_usd += cost_usd.unwrap_or_default();
            state.spend.has_unknown_cost |= cost_usd.is_none();
        });
    }

    fn end_request(&self) {
        let mut state = self.state.lock();
        state.in_flight_count -= 1;
        state.last_request_time = Some(Timestamp::now());
    }
}

#[cfg(test)]
mod tests {
    use rowel_core::price::Usd;
    use rowel_history::Usage;

    use super::*;

    const START: Timestamp = Timestamp::UNIX_EPOCH;

    fn start_meter(source: SpendSource) -> (SpendMeter, RunBudget) {
        let budget = RunBudget::new(5.0);
        let meter = SpendMeter::new("4f2a".into(), vec![budget.clone()]);
        meter.start_attempt(1, source, START);
        (meter, budget)
    }

    /// Each priced request costs one dollar.
    fn build_observation(priced_count: i64, unpriced_count: i64) -> RunObservation {
        let usage = Usage {
            requests: priced_count + unpriced_count,
            cost: Usd::from_picodollars(i128::from(priced_count) * 1_000_000_000_000),
            unpriced_requests: unpriced_count,
            ..Usage::default()
        };
        RunObservation {
            usage,
            own_usage: usage,
            ..RunObservation::default()
        }
    }

    fn send_request(meter: &SpendMeter, cost_usd: Option<f64>) -> Result<(), String> {
        meter.start_request()?;
        meter.record_cost(cost_usd);
        meter.end_request();
        Ok(())
    }

    fn has_unknown_cost(meter: &SpendMeter) -> bool {
        matches!(
            meter.check_budgets(),
            Err(BudgetViolation::UnknownCost { .. })
        )
    }

    #[test]
    fn attempts_with_and_without_gateway_add_up() {
        let (meter, budget) = start_meter(SpendSource::Logs);
        meter.set_observation(&build_observation(2, 0), START);
        meter.end_attempt(Some(AgentOutcome::Failed));

        meter.start_attempt(2, SpendSource::Gateway, START);
        send_request(&meter, Some(1.0)).unwrap();
        send_request(&meter, Some(1.0)).unwrap();
        // The log has one of the two, and the gateway's records are lost.
        meter.set_observation(&build_observation(3, 0), START);
        meter.end_attempt(Some(AgentOutcome::Failed));
        assert_eq!(budget.get_cost_usd(), 4.0);

        meter.start_attempt(3, SpendSource::Logs, START);
        meter.set_observation(&build_observation(4, 0), START);
        assert_eq!(budget.get_cost_usd(), 5.0);
    }

    #[test]
    fn gateway_refuses_first_request_after_limit() {
        let (meter, _) = start_meter(SpendSource::Gateway);
        for _ in 0..2 {
            send_request(&meter, Some(3.0)).unwrap();
        }
        assert!(meter.get_refusal().is_none());
        assert!(
            meter
                .get_grace_period_end(Duration::from_secs(60))
                .is_some()
        );
        assert_eq!(
            send_request(&meter, Some(3.0)).unwrap_err(),
            "rowel refused the request: cost $6.00 has reached the --budget limit of $5.00"
        );
        assert!(meter.get_refusal().is_some());
        assert!(
            meter
                .get_grace_period_end(Duration::from_secs(60))
                .is_none()
        );
        assert!(!meter.get_observation().is_request_in_flight);
    }

    #[test]
    fn unpriced_request_stops_attempt_unless_gateway_has_priced_it() {
        let (meter, _) = start_meter(SpendSource::Logs);
        meter.set_observation(&build_observation(0, 1), START);
        assert!(has_unknown_cost(&meter));

        let (meter, _) = start_meter(SpendSource::Gateway);
        send_request(&meter, Some(1.0)).unwrap();
        meter.set_observation(&build_observation(0, 1), START);
        send_request(&meter, None).unwrap();
        assert!(has_unknown_cost(&meter));
    }

    #[test]
    fn work_without_logged_request_has_unknown_cost() {
        let (meter, _) = start_meter(SpendSource::Logs);
        meter.set_tool_call_count(MAX_UNLOGGED_TOOL_CALL_COUNT);
        meter.set_observation(&build_observation(0, 0), START);
        assert!(!has_unknown_cost(&meter));
        meter.set_observation(&build_observation(0, 0), START + MAX_UNLOGGED_DURATION);
        assert!(has_unknown_cost(&meter));

        for (outcome, expected) in [(AgentOutcome::Ok, true), (AgentOutcome::Failed, false)] {
            let (meter, _) = start_meter(SpendSource::Logs);
            meter.end_attempt(Some(outcome));
            assert_eq!(has_unknown_cost(&meter), expected, "{outcome}");
        }
    }
}
