//! The budget and the deadline of a feature run. They are checked here before each step, and by the
//! supervisor of each agent during it.

use jiff::Timestamp;
use rowel_dispatch::{BudgetViolation, Dispatcher, RunBudget, RunSpend};
use rowel_history::{History, ImportDepth, ImportRequest};
use rowel_plan::{FeatureId, TaskId};
use rowel_policy::Settings;
use rowel_store::Environment;

use crate::error::check_cancelled;
use crate::{HaltError, Result, cost};

/// The limits at which a run stops. Its clones share the budget's spend.
#[derive(Clone, Debug, Default)]
pub struct RunLimits {
    /// The budget of all agents. `None` for no limit.
    pub budget: Option<RunBudget>,
    /// The time at which agents are stopped. `None` for no limit.
    pub deadline: Option<Timestamp>,
}

impl RunLimits {
    /// Fails if the deadline has passed, or if the budget allows no further request.
    pub fn check_limits(&self) -> std::result::Result<(), HaltError> {
        if let Some(deadline) = self.deadline
            && self.is_past_deadline(Timestamp::now())
        {
            return Err(HaltError::DeadlinePassed { deadline });
        }
        Ok(self.budget.iter().try_for_each(RunBudget::check_spend)?)
    }

    /// Returns true if no step may start at `time`.
    pub(crate) fn is_past_deadline(&self, time: Timestamp) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= time)
    }
}

impl From<BudgetViolation> for HaltError {
    fn from(violation: BudgetViolation) -> Self {
        match violation {
            BudgetViolation::Exhausted {
                cost_usd,
                budget_usd,
            } => Self::BudgetExhausted {
                cost_usd,
                budget_usd,
            },
            BudgetViolation::UnknownCost { run_id } => Self::UnknownCost { run_id },
        }
    }
}

/// Enforces the [`RunLimits`] of one feature run.
#[derive(Clone, Debug)]
pub struct BudgetGuard {
    pub limits: RunLimits,
    /// Beside its own jobs, the budget covers the agent runs on this feature and on `tasks` that
    /// started at or after `started_at`, such as those before the feature run was resumed.
    pub feature: FeatureId,
    pub tasks: Vec<TaskId>,
    pub started_at: Timestamp,
}

impl BudgetGuard {
    /// Fails with a [`HaltError`] if no further step may start.
    pub async fn check_limits(&self, dispatcher: &Dispatcher) -> Result<()> {
        check_cancelled(&dispatcher.cancellation)?;
        if let Some(budget) = self.limits.budget.clone() {
            let guard = self.clone();
            let environment = dispatcher.environment.clone();
            let settings = dispatcher.settings.clone();
            let add_runs = move || guard.add_untracked_runs(&budget, &environment, &settings);
            rowel_process::run_blocking(add_runs).await?;
        }
        Ok(self.limits.check_limits()?)
    }

    /// Adds the runs that another process made to `budget`. Logs are imported only if there are any.
    fn add_untracked_runs(
        &self,
        budget: &RunBudget,
        environment: &Environment,
        settings: &Settings,
    ) -> Result<()> {
        let is_counted =
            |id: &str| id == self.feature.as_str() || cost::is_task_in(id, &self.tasks);
        let mut runs = cost::select_runs(&cost::load_project_runs(environment)?, is_counted);
        runs.retain(|run| run.started >= self.started_at && !budget.is_tracking_run(&run.id));
        if runs.is_empty() {
            return Ok(());
        }
        // The import follows the query, so that it has the log of every run that had ended by then.
        let history = History::open(environment, settings)?;
        history.import(&ImportRequest::new(ImportDepth::Usage), &mut |_, _| {})?;
        let usage_by_run = history.compute_run_usage(&runs)?;
        for run in &runs {
            let spend = RunSpend::from_usage(usage_by_run[&run.id].total, run.outcome);
            match run.outcome {
                Some(_) => budget.report_spend(&run.id, spend),
                None => budget.observe_spend(&run.id, spend),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use rowel_policy::AgentOutcome;
    use rowel_store::state::AgentRun;
    use rowel_store::{DataDirectory, RunDirectory, StateDatabase};
    use rowel_testkit::net::wait_until;
    use rowel_testkit::{ClaudeLog, TempHome};

    use super::*;

    #[test]
    fn run_that_ends_during_import_does_not_halt_feature() {
        let home = TempHome::new();
        home.add_log(&ClaudeLog::new(1).add_prompt("Go").add_reply("Done."));
        let environment = Environment::new(&home.home, &home.project);
        let directory = DataDirectory::create_if_missing(&environment).unwrap();
        let state = StateDatabase::open(&directory).unwrap();
        let guard = BudgetGuard {
            limits: RunLimits::default(),
            feature: "A".parse().unwrap(),
            tasks: Vec::new(),
            started_at: Timestamp::UNIX_EPOCH,
        };
        let budget = RunBudget::new(5.0);
        let check_spend = || {
            (guard.add_untracked_runs(&budget, &environment, &Settings::default())).unwrap();
            budget.check_spend()
        };
        let mut run = AgentRun {
            id: "4f2a".into(),
            parent: None,
            role: None,
            task: Some("A".into()),
            project: environment.get_project_key(),
            cwd: environment.get_project_key(),
            title: "Go".into(),
            pid: std::process::id(),
            started: Timestamp::now(),
            ended: None,
            outcome: None,
            attempts: Vec::new(),
        };
        let _run_directory = RunDirectory::create(&directory, &state, &run.id).unwrap();
        state.save_run(&run).unwrap();
        std::thread::scope(|scope| {
            let import_lock = directory.lock_exclusive("import.lock").unwrap();
            let check = scope.spawn(check_spend);
            wait_until("the import waits for its lock", || {
                directory.join("import-queue.lock").exists()
            });
            run.outcome = Some(AgentOutcome::Ok);
            state.save_run(&run).unwrap();
            drop(import_lock);
            assert_eq!(check.join().unwrap(), Ok(()));
        });
        // The next check does report a run that has no log.
        let run_id = run.id;
        assert_eq!(check_spend(), Err(BudgetViolation::UnknownCost { run_id }));
    }

    #[test]
    fn deadline_is_inclusive_and_optional() {
        let deadline = Timestamp::UNIX_EPOCH;
        let limits = RunLimits {
            deadline: Some(deadline),
            budget: None,
        };
        assert!(!limits.is_past_deadline(deadline - SignedDuration::from_nanos(1)));
        assert!(limits.is_past_deadline(deadline));
        assert!(!RunLimits::default().is_past_deadline(Timestamp::MAX));
    }
}
