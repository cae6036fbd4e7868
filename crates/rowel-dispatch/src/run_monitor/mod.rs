//! Watches one run for its supervisor, and counts its spend in its budgets.
//!
//! A [`RunMonitor`] is the supervisor's side. Its `ObserverThread` reads the logs, and its
//! `SpendMeter` merges their usage with the gateway's and admits the gateway's requests.

mod meter;
mod observer_thread;

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use rowel_agents::AgentProgress;
use rowel_core::Agent;
use rowel_history::live::DetectedLoop;
use rowel_policy::{AgentOutcome, Settings};
use rowel_store::Environment;
use rowel_store::state::AgentRun;
use tokio::process::Command;

use self::meter::{SpendMeter, SpendSource};
use self::observer_thread::{ObserverRequest, ObserverThread};
use crate::embedded_gateway::EmbeddedGateway;
use crate::run_budget::{BudgetViolation, RunBudget};

/// The ledgers of the budgets that apply to a nested run, in the form of `PATH`.
const LEDGERS_VARIABLE: &str = "ROWEL_BUDGET_LEDGERS";
/// An agent behind the gateway can spend no more, so it gets this long to finish its last response.
const GATEWAY_GRACE_PERIOD: Duration = Duration::from_secs(2);

/// The state of a run.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// When a log last grew, or a request to the gateway last started or ended.
    pub last_activity: Option<Timestamp>,
    /// Whether the gateway is serving a request of the run.
    pub is_request_in_flight: bool,
    /// Whether the log has a tool call of the latest attempt without a result.
    pub has_open_tool_call: bool,
    /// What the latest attempt is repeating, if anything.
    pub detected_loop: Option<DetectedLoop>,
}

/// Watches a run until it is dropped. No method blocks.
pub struct RunMonitor<'g> {
    gateway: &'g EmbeddedGateway,
    meter: Arc<SpendMeter>,
    thread: ObserverThread,
    /// The value of [`LEDGERS_VARIABLE`] for the run's agents.
    ledger_paths: Vec<PathBuf>,
}

impl<'g> RunMonitor<'g> {
    /// Starts to watch `run`, which counts in `budget` and in the budgets of the runs above it.
    pub fn start(
        environment: &Environment,
        settings: &Settings,
        gateway: &'g EmbeddedGateway,
        run: &AgentRun,
        budget: Option<&RunBudget>,
    ) -> Self {
        let mut budgets = open_inherited_budgets(environment);
        // The observer thread may still hold its budgets when the process exits.
        budgets.extend(budget.map(RunBudget::clone_without_ownership));
        let directory = (environment.get_path_variable("TMPDIR")).unwrap_or_else(|| "/tmp".into());
        let share_ledger = |budget: &RunBudget| {
            (budget.share_ledger(&directory))
                .inspect_err(|error| tracing::debug!(%error, "cannot create a ledger; nested runs count only through their logs"))
                .ok()
        };
        let ledger_paths = budgets.iter().filter_map(share_ledger).collect();
        let meter = Arc::new(SpendMeter::new(run.id.clone(), budgets));
        Self {
            gateway,
            thread: ObserverThread::start(environment, settings, run, meter.clone()),
            meter,
            ledger_paths,
        }
    }

    /// Prepares for the last attempt of `run`, which `command` starts.
    pub fn start_attempt(&self, run: &AgentRun, uses_gateway: bool, command: &mut Command) {
        let is_claude =
            (run.attempts.last()).is_some_and(|attempt| attempt.agent.parse() == Ok(Agent::Claude));
        let source = match (uses_gateway, is_claude) {
            (true, _) => SpendSource::Gateway,
            (false, true) => SpendSource::LogsAndEvents,
            (false, false) => SpendSource::Logs,
        };
        self.meter
            .start_attempt(run.attempts.len(), source, Timestamp::now());
        if source == SpendSource::Gateway {
            let meter: Weak<SpendMeter> = Arc::downgrade(&self.meter);
            self.gateway.set_run_meter(&run.id, meter);
        }
        match std::env::join_paths(&self.ledger_paths) {
            Ok(paths) if paths.is_empty() => _ = command.env_remove(LEDGERS_VARIABLE),
            Ok(paths) => _ = command.env(LEDGERS_VARIABLE, paths),
            Err(error) => tracing::debug!(%error, "cannot pass the budget to nested runs"),
        }
        self.update_run(run);
    }

    /// Follows the sessions that the attempts of `run` have reported.
    pub fn update_run(&self, run: &AgentRun) {
        let request = ObserverRequest::UpdateRun(Box::new(run.clone()));
        self.thread.send_request(request);
    }

    /// Receives `line` of the agent's stdout, after which its state is `progress`.
    pub fn record_event(&self, line: &[u8], progress: &AgentProgress) {
        self.meter.set_tool_call_count(progress.tool_call_count);
        let has_usage = || str::from_utf8(line).is_ok_and(|line| line.contains(r#""usage":"#));
        if self.meter.needs_events() && has_usage() {
            let request = ObserverRequest::AddClaudeEvent(line.to_vec());
            self.thread.send_request(request);
        }
    }

    /// Returns the state as of at most half a second ago.
    pub fn get_observation(&self) -> Observation {
        self.meter.get_observation()
    }

    /// Fails if the run may make no further request.
    pub fn check_budget(&self) -> Result<(), BudgetViolation> {
        self.meter.check_budgets()
    }

    /// Returns once the agent must be terminated for a budget. It is safe to cancel.
    pub async fn wait_for_violation(&self) -> BudgetViolation {
        loop {
            let changed = self.meter.changed.notified();
            let Err(violation) = self.check_budget() else {
                changed.await;
                continue;
            };
            match self.meter.get_grace_period_end(GATEWAY_GRACE_PERIOD) {
                Some(end) if tokio::time::timeout_at(end, changed).await.is_ok() => {}
                _ => return violation,
            }
        }
    }

    /// Counts the rest of the last attempt of `run`, which has ended.
    pub async fn end_attempt(&self, run: &AgentRun) {
        self.gateway.flush_records().await;
        self.update_run(run);
        self.thread.poll_completely().await;
        let outcome = run.attempts.last().and_then(|attempt| attempt.outcome);
        self.meter.end_attempt(outcome);
    }

    /// Returns why the attempt that has ended with `outcome` counts as stopped, if it does.
    ///
    /// An agent has finished its job if it succeeded without a refused request, whatever its cost.
    pub fn find_final_violation(&self, outcome: AgentOutcome) -> Option<BudgetViolation> {
        let violation = self.meter.get_refusal();
        violation.or_else(|| {
            self.check_budget()
                .err()
                .filter(|_| outcome != AgentOutcome::Ok)
        })
    }
}

/// Returns the budgets of the runs that started this process. One that has ended no longer applies.
fn open_inherited_budgets(environment: &Environment) -> Vec<RunBudget> {
    let paths = environment.get_variable(LEDGERS_VARIABLE);
    let open_budget = |path: PathBuf| {
        RunBudget::open_ledger(&path)
            .inspect_err(|error| tracing::debug!(?path, %error, "cannot join a parent's budget"))
            .ok()
    };
    (paths.into_iter().flat_map(std::env::split_paths))
        .filter_map(open_budget)
        .collect()
}
