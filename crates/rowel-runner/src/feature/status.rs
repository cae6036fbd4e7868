//! The result of `rowel feature status`. All its text is masked.

use std::path::PathBuf;

use jiff::Timestamp;
use rowel_history::{History, Usage};
use rowel_plan::router::TaskPhase;
use rowel_plan::{FeatureId, Status, TaskId, TaskRunState};
use rowel_store::state::{AgentRun, ControlAction, RunActivity};
use rowel_store::{Environment, RunId};
use serde::Serialize;

use super::{AttentionItem, RecordedRunOptions, RunPhase, TaskState};
use crate::{Result, TaskCost, cost};

/// The state of a feature's tasks, and of its latest run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FeatureRunStatus {
    /// The feature's id.
    pub feature: FeatureId,
    /// The feature's name. Empty if the checkout does not have the feature.
    pub name: String,
    /// The name of the feature's branch.
    pub branch: String,
    /// Whether the process of a run is alive.
    #[serde(rename = "running")]
    pub is_running: bool,
    /// The PID of that process.
    pub pid: Option<u32>,
    /// `None` unless a run is alive.
    pub phase: Option<RunPhase>,
    /// The step of a live run on the whole feature: planning, or a merge of the base branch.
    #[serde(flatten)]
    pub progress: StepStatus,
    /// The start of the latest run, which identifies it. `None` if no run is recorded.
    pub started: Option<Timestamp>,
    /// `None` while it is alive, and after it was killed.
    pub ended: Option<Timestamp>,
    /// Its options.
    #[serde(flatten)]
    pub options: RecordedRunOptions,
    /// Why it stopped early, or that it was killed.
    pub halted: Option<String>,
    /// The suggested fix for `halted`.
    pub hint: Option<String>,
    /// Its log, if it was detached.
    #[serde(rename = "log")]
    pub log_path: Option<PathBuf>,
    /// The cost of all runs.
    #[serde(flatten)]
    pub cost: StatusCost,
    /// The part of that cost to which the budget of the latest run applies.
    pub run_cost_usd: Option<f64>,
    /// What the user must do, most urgent first.
    pub attention: Vec<AttentionItem>,
    /// The tasks, in order of id. Closed tasks that no run has merged are omitted.
    pub tasks: Vec<TaskRunStatus>,
    /// The checkout's uncommitted copies of plan files that the branch has changed, relative to the
    /// repository's root. Empty unless a task is merged only on the branch.
    #[serde(skip)]
    pub(super) merge_obstacles: Vec<String>,
    /// The time from which the budget counts.
    #[serde(skip)]
    pub(super) budget_start: Option<Timestamp>,
}

/// The state of one task.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskRunStatus {
    /// The task's id.
    pub wbs: TaskId,
    /// The task's name.
    pub name: String,
    /// The state.
    pub state: TaskState,
    /// The status in its file on the feature's branch, or in the checkout if that is not older.
    pub status: Status,
    /// The step in progress, or else the last one.
    #[serde(flatten)]
    pub progress: StepStatus,
    /// The unanswered question, with its options on further lines.
    pub question: Option<String>,
    /// Why it is parked, stopped or waiting.
    pub reason: Option<String>,
    /// The answers, rejections and reverts that no run has applied yet, oldest first.
    pub pending: Vec<ControlAction>,
    /// Why a run did not apply the latest answer, rejection or revert.
    pub control_error: Option<String>,
    /// The project's directory in its workspace.
    #[serde(rename = "worktree")]
    pub workspace: Option<PathBuf>,
    /// The cost of its agent runs.
    #[serde(flatten)]
    pub cost: StatusCost,
    /// `None` if its file in the checkout is up to date.
    #[serde(skip)]
    pub run_state: Option<TaskRunState>,
    /// Whether the checkout has its file.
    #[serde(skip)]
    pub is_in_checkout: bool,
}

/// A step, and what its agent did last.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepStatus {
    /// `None` before the first step.
    pub step: Option<TaskPhase>,
    /// The step's agent run. `None` before it has started.
    pub run_id: Option<RunId>,
    /// `None` unless the step is in progress.
    pub activity: Option<RunActivity>,
    /// The end of the cooldown for which the step waits.
    pub cooldown_until: Option<Timestamp>,
}

/// The cost of a set of agent runs, with their subagents and nested runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusCost {
    /// `None` unless [`FeatureRunStatus::add_costs`] has succeeded.
    pub cost_usd: Option<f64>,
    /// The number of requests that `cost_usd` excludes.
    pub unpriced_requests: i64,
}

impl From<Usage> for StatusCost {
    fn from(usage: Usage) -> Self {
        Self {
            cost_usd: Some(usage.cost.to_dollars()),
            unpriced_requests: usage.unpriced_requests,
        }
    }
}

impl FeatureRunStatus {
    /// Sets the costs from the usage that `history` has. After an error, they are unchanged.
    pub fn add_costs(&mut self, environment: &Environment, history: &History) -> Result<()> {
        let task_ids: Vec<_> = self.tasks.iter().map(|task| task.wbs).collect();
        let is_counted = |id: &str| id == self.feature.as_str() || cost::is_task_in(id, &task_ids);
        let mut runs = cost::load_project_runs(environment)?;
        runs.retain(|run| run.task.as_deref().is_some_and(is_counted));
        let usage_by_run = history.compute_run_usage(&runs)?;
        let sum_usage = |runs: &[AgentRun]| TaskCost::from_usage(runs, &usage_by_run).usage;
        let mut top_level_runs = cost::select_runs(&runs, is_counted);
        self.cost = sum_usage(&top_level_runs).into();
        top_level_runs.retain(|run| self.budget_start.is_some_and(|start| run.started >= start));
        self.run_cost_usd = Some(sum_usage(&top_level_runs).cost.to_dollars());
        for task in &mut self.tasks {
            task.cost = sum_usage(&cost::select_runs(&runs, |id| {
                cost::is_task_in(id, &[task.wbs])
            }))
            .into();
        }
        Ok(())
    }

    /// Sets the costs to those of `earlier`, a status of the same feature.
    pub fn copy_costs(&mut self, earlier: &Self) {
        self.cost = earlier.cost;
        self.run_cost_usd = earlier.run_cost_usd;
        for task in &mut self.tasks {
            if let Some(earlier_task) = earlier.tasks.iter().find(|other| other.wbs == task.wbs) {
                task.cost = earlier_task.cost;
            }
        }
    }
}
