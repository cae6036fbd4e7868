//! A limit on the cost of several agent runs, in this process and in those that its agents start.

mod ledger;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use rowel_core::format::format_dollars;
use rowel_history::Usage;
use rowel_policy::AgentOutcome;
use rowel_store::RunId;
use tempfile::TempPath;
use tokio::sync::Notify;

use self::ledger::Ledger;

/// Why no further request may be made under a budget.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BudgetViolation {
    /// The cost is not below the budget.
    #[error("cost {} has reached the --budget limit of {}", format_dollars(*cost_usd), format_dollars(*budget_usd))]
    Exhausted {
        /// The cost so far, of all runs that share the budget.
        cost_usd: f64,
        /// The limit.
        budget_usd: f64,
    },
    /// The cost of a run is unknown.
    #[error("run {run_id} has unpriced usage or no session log, so --budget cannot be enforced")]
    UnknownCost {
        /// The id of that run.
        run_id: RunId,
    },
}

/// What one run has spent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RunSpend {
    /// The cost of the requests that have a price.
    pub cost_usd: f64,
    /// Whether the run has spent an unknown amount beyond `cost_usd`.
    pub has_unknown_cost: bool,
}

impl RunSpend {
    /// Returns the spend of a run that has `usage`. `outcome` is `None` while it runs.
    ///
    /// An unpriced request makes the cost unknown only once the run has ended, because an agent can
    /// log a request before the gateway has recorded its model. So does a success without a request.
    pub fn from_usage(usage: Usage, outcome: Option<AgentOutcome>) -> Self {
        Self {
            cost_usd: usage.cost.to_dollars(),
            has_unknown_cost: outcome.is_some() && usage.unpriced_requests > 0
                || outcome == Some(AgentOutcome::Ok) && usage.requests == 0,
        }
    }

    /// Combines two lower bounds of the same spend.
    pub(crate) fn combine_with(self, other: Self) -> Self {
        Self {
            cost_usd: self.cost_usd.max(other.cost_usd),
            has_unknown_cost: self.has_unknown_cost || other.has_unknown_cost,
        }
    }
}

/// The two sources of a run's spend. Both may have the same requests, so the larger one counts.
#[derive(Clone, Copy, Default)]
struct SpendEntry {
    /// From the run's own monitor. `None` if it does not report to this budget.
    reported: Option<RunSpend>,
    /// From logs that another run's monitor or the history has read.
    observed: RunSpend,
}

#[derive(Default)]
struct BudgetState {
    entries: BTreeMap<RunId, SpendEntry>,
    /// `None` until an agent starts.
    ledger: Option<Ledger>,
    /// Deletes the ledger's file, if this process created it.
    temp_path: Option<TempPath>,
    /// Each is notified when the spend changes in this process.
    subscribers: Vec<Weak<Notify>>,
}

/// A handle to a budget. Its clones share the spend, so concurrent jobs count in one sum.
#[derive(Clone)]
pub struct RunBudget {
    limit_usd: f64,
    state: Arc<Mutex<BudgetState>>,
    _owner: Option<Arc<LedgerOwner>>,
}

/// Deletes the ledger's file when it is dropped.
struct LedgerOwner(Arc<Mutex<BudgetState>>);

impl Drop for LedgerOwner {
    fn drop(&mut self) {
        self.0.lock().temp_path = None;
    }
}

impl fmt::Debug for RunBudget {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "RunBudget({})", self.limit_usd)
    }
}

impl RunBudget {
    /// Creates a budget of `limit_usd`, of which nothing is spent.
    pub fn new(limit_usd: f64) -> Self {
        let state = Arc::<Mutex<BudgetState>>::default();
        Self {
            limit_usd,
            _owner: Some(Arc::new(LedgerOwner(state.clone()))),
            state,
        }
    }

    /// Returns a clone that does not keep the ledger's file from being deleted.
    pub(crate) fn clone_without_ownership(&self) -> Self {
        Self {
            _owner: None,
            ..self.clone()
        }
    }

    /// Joins the budget of another process, whose ledger is at `path`.
    pub(crate) fn open_ledger(path: &Path) -> std::io::Result<Self> {
        let (ledger, limit_usd) = Ledger::open(path)?;
        let budget = Self::new(limit_usd);
        budget.state.lock().ledger = Some(ledger);
        Ok(budget)
    }

    /// Returns the path through which another process joins this budget. The first call creates the
    /// ledger in `directory`.
    pub(crate) fn share_ledger(&self, directory: &Path) -> std::io::Result<PathBuf> {
        let mut state = self.state.lock();
        if let Some(ledger) = &state.ledger {
            return Ok(ledger.get_path().to_owned());
        }
        let (ledger, temp_path) = Ledger::create(directory, self.limit_usd)?;
        state.temp_path = Some(temp_path);
        for (run, entry) in &state.entries {
            ledger.append_entry(run, entry.get_spend());
        }
        Ok(state.ledger.insert(ledger).get_path().to_owned())
    }

    /// Returns the limit in USD.
    pub fn get_limit_usd(&self) -> f64 {
        self.limit_usd
    }

    /// Returns the known cost so far in USD.
    pub fn get_cost_usd(&self) -> f64 {
        self.lock_current_state().sum_cost()
    }

    /// Fails if no further request may be made.
    pub fn check_spend(&self) -> Result<(), BudgetViolation> {
        let state = self.lock_current_state();
        let cost_usd = state.sum_cost();
        if cost_usd >= self.limit_usd {
            return Err(BudgetViolation::Exhausted {
                cost_usd,
                budget_usd: self.limit_usd,
            });
        }
        let mut entries = state.entries.iter();
        match entries.find(|(_, entry)| entry.get_spend().has_unknown_cost) {
            Some((run_id, _)) => Err(BudgetViolation::UnknownCost {
                run_id: run_id.clone(),
            }),
            None => Ok(()),
        }
    }

    /// Returns whether the budget has the spend of `run`, and is kept up to date if that still runs.
    pub fn is_tracking_run(&self, run: &RunId) -> bool {
        let state = self.lock_current_state();
        (state.entries.get(run)).is_some_and(|entry| entry.reported.is_some())
    }

    /// Sets the spend of `run` as its monitor reports it, or as it finally is.
    pub fn report_spend(&self, run: &RunId, spend: RunSpend) {
        let mut state = self.lock_current_state();
        let entry = state.entries.entry(run.clone()).or_default();
        if entry.reported.replace(spend) != Some(spend) {
            if let Some(ledger) = &state.ledger {
                ledger.append_entry(run, spend);
            }
            state.notify_subscribers();
        }
    }

    /// Sets the spend that the logs of `run` show so far. It counts if it exceeds the reported one.
    pub fn observe_spend(&self, run: &RunId, spend: RunSpend) {
        let mut state = self.state.lock();
        let entry = state.entries.entry(run.clone()).or_default();
        if std::mem::replace(&mut entry.observed, spend) != spend {
            state.notify_subscribers();
        }
    }

    /// Notifies `subscriber` of each change that this process makes, for as long as it exists.
    pub(crate) fn add_subscriber(&self, subscriber: &Arc<Notify>) {
        let subscribers = &mut self.state.lock().subscribers;
        subscribers.retain(|subscriber| subscriber.strong_count() > 0);
        subscribers.push(Arc::downgrade(subscriber));
    }

    /// Locks the state, and adds what other processes have reported.
    fn lock_current_state(&self) -> MutexGuard<'_, BudgetState> {
        let mut state = self.state.lock();
        let new_entries = state.ledger.as_mut().map(Ledger::read_new_entries);
        for (run, spend) in new_entries.into_iter().flatten() {
            state.entries.entry(run).or_default().reported = Some(spend);
        }
        state
    }
}

impl SpendEntry {
    fn get_spend(&self) -> RunSpend {
        (self.observed).combine_with(self.reported.unwrap_or_default())
    }
}

impl BudgetState {
    fn sum_cost(&self) -> f64 {
        (self.entries.values()).fold(0.0, |sum, entry| sum + entry.get_spend().cost_usd)
    }

    fn notify_subscribers(&self) {
        for subscriber in self.subscribers.iter().filter_map(Weak::upgrade) {
            subscriber.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn build_spend(cost_usd: f64) -> RunSpend {
        RunSpend {
            cost_usd,
            has_unknown_cost: false,
        }
    }

    #[test]
    fn budget_is_exhausted_when_sum_of_runs_reaches_limit() {
        let budget = RunBudget::new(5.0);
        budget.report_spend(&"a".into(), build_spend(3.0));
        budget.clone().report_spend(&"b".into(), build_spend(1.99));
        assert_eq!(budget.check_spend(), Ok(()));
        budget.report_spend(&"b".into(), build_spend(2.0));
        assert_eq!(
            budget.check_spend().unwrap_err().to_string(),
            "cost $5.00 has reached the --budget limit of $5.00"
        );
        assert!(RunBudget::new(0.0).check_spend().is_err());
    }

    #[test]
    fn cost_is_unknown_for_ended_run_with_unpriced_usage_or_success_without_usage() {
        use AgentOutcome::{Failed, Ok};
        for (requests, unpriced_requests, outcome, expected) in [
            (2, 0, Some(Ok), false),
            (2, 1, Some(Ok), true),
            (2, 1, Some(Failed), true),
            (2, 1, None, false),
            (0, 0, Some(Ok), true),
            (0, 0, Some(Failed), false),
            (0, 0, None, false),
        ] {
            let usage = Usage {
                requests,
                unpriced_requests,
                ..Usage::default()
            };
            let spend = RunSpend::from_usage(usage, outcome);
            assert_eq!(spend.has_unknown_cost, expected, "{usage:?} {outcome:?}");
        }
    }

    #[test]
    fn processes_share_spend_through_ledger_and_count_each_run_once() {
        let directory = tempfile::tempdir().unwrap();
        let parent = RunBudget::new(5.0);
        parent.report_spend(&"outer".into(), build_spend(1.0));
        let path = parent.share_ledger(directory.path()).unwrap();
        let child = RunBudget::open_ledger(&path).unwrap();
        child.report_spend(&"nested".into(), build_spend(2.0));
        parent.observe_spend(&"nested".into(), build_spend(1.5));
        parent.report_spend(&"outer".into(), build_spend(2.0));
        assert_eq!([&parent, &child].map(RunBudget::get_cost_usd), [4.0; 2]);

        let mut file = std::fs::File::options().append(true).open(&path).unwrap();
        write!(file, "invalid\nx NaN false\nx -1 false\nother 1").unwrap();
        assert_eq!(child.check_spend(), Ok(()));
        writeln!(file, ".5 false").unwrap();
        assert_eq!(child.get_cost_usd(), 5.5);

        let _monitor_handle = parent.clone_without_ownership();
        drop(parent);
        assert!(!path.exists());
    }
}
