//! The record of a feature's latest run. It is stored data, so a new field needs a default.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rowel_core::{StrExt, redact_secrets};
use rowel_plan::router::TaskPhase;
use rowel_plan::{FeatureId, TaskId};
use rowel_store::state::JournalKind;
use rowel_store::{Environment, Journal, JournalId, RunId};
use serde::{Deserialize, Serialize};

use super::{FeatureRunOptions, TaskOutcome, TaskState, outcome_history};
use crate::{Result, RunBudget};

const MAX_REASON_BYTES: usize = 4_000;

/// What a live feature run is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunPhase {
    /// It updates the branch, and runs setup and the checks.
    #[default]
    Preflight,
    /// The planner writes the feature's criteria and tasks.
    Planning,
    /// It builds and merges tasks.
    Building,
    /// Only parked tasks and their dependents are left.
    WaitingForAnswers,
    /// Each step in progress waits for an executor's cooldown to end.
    WaitingForCooldown,
    /// It merges the base branch, and updates the feature's file.
    Finishing,
}

rowel_policy::display_as_in_json!(RunPhase);

/// The options with which a run was started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordedRunOptions {
    /// The maximum number of concurrent tasks. `None` if it was not recorded.
    pub parallel: Option<usize>,
    /// The executor for every step. `None` if roles select them.
    pub agent: Option<String>,
    /// The value of `--budget`.
    pub budget_usd: Option<f64>,
    /// The value of `--until`.
    pub deadline: Option<Timestamp>,
    /// Whether failing checks do not stop the preflight.
    pub allow_failing_checks: bool,
    /// Whether it waits for answers, as a detached run does.
    pub waits_for_answers: bool,
}

impl From<&FeatureRunOptions> for RecordedRunOptions {
    fn from(options: &FeatureRunOptions) -> Self {
        Self {
            parallel: Some(options.parallel),
            agent: options.agent.clone(),
            budget_usd: options.limits.budget.as_ref().map(RunBudget::get_limit_usd),
            deadline: options.limits.deadline,
            allow_failing_checks: options.allow_failing_checks,
            waits_for_answers: options.waits_for_answers,
        }
    }
}

impl RecordedRunOptions {
    /// Returns the flags of `feature run` for these options, except `--until` and `--detach`.
    pub fn list_flags(&self) -> Vec<String> {
        let flags = [
            self.parallel
                .filter(|&count| count > 1)
                .map(|count| format!("--parallel={count}")),
            self.budget_usd.map(|amount| format!("--budget={amount}")),
            self.agent.as_ref().map(|agent| format!("--agent={agent}")),
            self.allow_failing_checks
                .then(|| "--allow-failing-checks".into()),
        ];
        flags.into_iter().flatten().collect()
    }
}

/// The latest step of a task, or of the feature itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StepProgress {
    pub step: Option<TaskPhase>,
    pub run_id: Option<RunId>,
    /// The end of the cooldown for which the step waits.
    pub cooldown_until: Option<Timestamp>,
    /// The time of the latest change.
    pub updated: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskRecord {
    /// `Running` also after the run was killed.
    pub state: TaskState,
    /// Masked.
    pub reason: Option<String>,
    /// Whether the task had a workspace when it got this state.
    pub has_workspace: bool,
    pub progress: StepProgress,
    /// Identifies the notification that was sent since an agent last worked on the task.
    pub notification_hash: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FeatureRunRecord {
    /// The project key.
    pub project: String,
    pub journal_id: Option<JournalId>,
    /// The namespace in which the PID of the run's lock is valid.
    pub pid_namespace: Option<String>,
    /// The start of the process.
    pub started: Timestamp,
    /// The start of the journal, from which the budget counts. It is earlier for a resumed run.
    pub journal_started: Option<Timestamp>,
    /// `None` while the run is alive, and after it was killed.
    pub ended: Option<Timestamp>,
    pub options: RecordedRunOptions,
    pub phase: RunPhase,
    /// The step on the whole feature.
    pub progress: StepProgress,
    /// Why the run stopped early. Masked.
    pub halted: Option<String>,
    pub hint: Option<String>,
    /// Includes the tasks of earlier runs.
    pub tasks: BTreeMap<TaskId, TaskRecord>,
}

impl FeatureRunRecord {
    /// Derives a record from the journals of `feature`, for runs that left none. Returns `None` if
    /// it has no journal.
    pub fn from_journals(environment: &Environment, feature: &FeatureId) -> Result<Option<Self>> {
        let runs = Journal::list_runs(environment, JournalKind::Feature, Some(feature.as_str()))?;
        let Some(run) = runs.into_iter().next() else {
            return Ok(None);
        };
        let mut record = Self {
            project: environment.get_project_key(),
            journal_id: Some(run.id),
            started: run.started_at,
            journal_started: Some(run.started_at),
            ended: run.ended_at,
            ..Self::default()
        };
        for outcome in outcome_history::load_outcomes(environment, feature)?.values() {
            record.set_outcome(outcome, run.ended_at.unwrap_or(run.started_at));
        }
        Ok(Some(record))
    }

    /// Returns the record of `task_id`, which is added if it is missing.
    pub fn get_or_add_task(&mut self, task_id: TaskId) -> &mut TaskRecord {
        self.tasks.entry(task_id).or_insert_with(|| TaskRecord {
            state: TaskState::Waiting,
            reason: None,
            has_workspace: false,
            progress: StepProgress::default(),
            notification_hash: None,
        })
    }

    /// Stores `outcome`. A task that this run did not start keeps a state that has a workspace.
    pub fn set_outcome(&mut self, outcome: &TaskOutcome, now: Timestamp) {
        let task = self.get_or_add_task(outcome.wbs);
        if outcome.state == TaskState::Waiting && task.has_workspace {
            return;
        }
        task.state = outcome.state;
        task.reason = outcome.reason.as_deref().map(mask_reason);
        task.has_workspace = outcome.workspace.is_some();
        let progress = &mut task.progress;
        if let Some(step) = outcome.steps.last().filter(|_| progress.step.is_none()) {
            progress.step = Some(step.step);
            progress.run_id = step.run_id.clone();
        }
        progress.cooldown_until = None;
        progress.updated = now;
    }

    /// Marks the tasks that were in progress as stopped, for `reason`.
    pub fn stop_running_tasks(&mut self, reason: &str) {
        for task in self
            .tasks
            .values_mut()
            .filter(|task| task.state == TaskState::Running)
        {
            task.state = TaskState::Stopped;
            task.reason = Some(reason.to_owned());
            task.progress.cooldown_until = None;
        }
    }

    /// Returns the end of the earliest cooldown, if each step in progress waits for one.
    pub fn get_cooldown_end(&self) -> Option<Timestamp> {
        self.progress.cooldown_until.or_else(|| {
            let running = self
                .tasks
                .values()
                .filter(|task| task.state == TaskState::Running);
            // `None` is less than any time.
            running.map(|task| task.progress.cooldown_until).min()?
        })
    }
}

/// Masks `reason`, and limits its length.
pub fn mask_reason(reason: &str) -> String {
    redact_secrets(reason)
        .truncate_end(MAX_REASON_BYTES)
        .to_owned()
}
