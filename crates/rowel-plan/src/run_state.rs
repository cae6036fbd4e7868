//! What feature runs have done to tasks whose files in the checkout do not show it yet.
//!
//! The runner derives these states and sets them on a loaded [`Backlog`]. They are never written
//! to a plan file.

use std::path::Path;

use serde::Serialize;

use crate::document::{TASK_OUTLINE, read_verbatim};
use crate::router::{NextStep, StopCondition, StopKind};
use crate::{Backlog, Error, FeatureId, PlanDocument, PlanItem, Status, Task, TaskId};

/// The state of a task that a feature run has taken over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskRunState {
    /// It requires an action by the user.
    Parked,
    /// A live run is working on it.
    Running,
    /// It has unfinished work, and no run is working on it.
    Stopped,
    /// A live run has not started it yet.
    Queued,
    /// Its status on the feature's branch is `blocked`, as after a revert.
    Blocked,
    /// It is done on the feature's branch, which the checkout does not contain.
    Merged,
}

rowel_policy::display_as_in_json!(TaskRunState);

/// The state of a task in the runs of its feature.
#[derive(Clone, Debug, Serialize)]
pub struct TaskRun {
    /// The state.
    pub state: TaskRunState,
    /// The name of the feature's branch.
    pub branch: String,
    /// A sentence that gives the state.
    pub reason: String,
    /// The commands with which to continue, the recommended one first.
    pub commands: Vec<String>,
}

/// A feature that has a live run, or work that the checkout does not contain.
#[derive(Clone, Debug, Serialize)]
pub struct FeatureRun {
    /// Whether the process of a run is alive.
    #[serde(rename = "running")]
    pub is_running: bool,
    /// The name of the feature's branch.
    pub branch: String,
    /// The number of tasks in each state.
    pub reason: String,
    /// The commands with which to continue, the recommended one first.
    pub commands: Vec<String>,
}

impl FeatureRun {
    /// Returns the reason and the recommended command on one line.
    pub fn format_advice(&self) -> String {
        match self.commands.first() {
            Some(command) => format!("{}: {command}", self.reason),
            None => self.reason.clone(),
        }
    }
}

impl Task {
    /// Parses `text`, the content of the task file `path`. Returns `None` if either is invalid.
    pub fn from_text(path: &Path, text: String) -> Option<(Self, PlanDocument)> {
        let document = PlanDocument::new(text, &TASK_OUTLINE);
        let task = Self::parse(TaskId::from_path(path)?, path, &document).ok()?;
        Some((task, document))
    }

    /// Reads the task file `path` in the working tree `root`. Returns `None` if it is invalid.
    pub fn read_file(root: &Path, path: &Path) -> Result<Option<(Self, PlanDocument)>, Error> {
        Ok(Self::from_text(path, read_verbatim(&root.join(path))?))
    }

    /// Returns the status that corresponds to `run`, or else the status of the file.
    pub fn get_effective_status(&self) -> Status {
        match self.run.as_ref().map(|run| run.state) {
            None | Some(TaskRunState::Queued) => self.status,
            Some(TaskRunState::Running | TaskRunState::Stopped) => Status::Wip,
            Some(TaskRunState::Parked | TaskRunState::Blocked) => Status::Blocked,
            Some(TaskRunState::Merged) => Status::Done,
        }
    }

    /// Returns the state and the branch of `run`, or else the status of the file.
    pub fn format_status(&self) -> String {
        match &self.run {
            Some(run) => format!("{} on {}", run.state, run.branch),
            None => self.status.to_string(),
        }
    }
}

impl Backlog {
    /// Sets [`Task::run`] of the task `task_id`, if it exists.
    pub fn set_task_run(&mut self, task_id: TaskId, run: TaskRun) {
        if let Ok(index) = self.tasks.binary_search_by_key(&task_id, |task| task.wbs) {
            self.tasks[index].run = Some(run.into());
        }
    }

    /// Sets [`Feature::run`](crate::Feature::run) of the feature `id`, if it exists.
    pub fn set_feature_run(&mut self, id: &FeatureId, run: FeatureRun) {
        if let Ok(index) = self
            .features
            .binary_search_by_key(&id, |feature| &feature.id)
        {
            self.features[index].run = Some(run);
        }
    }

    /// Returns a stop if a feature run has taken `item` over, so that it is not built again in the
    /// checkout.
    pub fn find_run_stop(&self, item: PlanItem) -> Option<NextStep> {
        let (task_id, feature_id, kind, reason, commands) = match item {
            PlanItem::Task(task) => {
                let run = task.run.as_ref()?;
                let kind = match run.state {
                    TaskRunState::Running | TaskRunState::Queued => StopKind::Waiting,
                    TaskRunState::Merged => StopKind::Finished,
                    TaskRunState::Parked | TaskRunState::Stopped | TaskRunState::Blocked => {
                        StopKind::Decision
                    }
                };
                (
                    Some(task.wbs),
                    task.feature.clone(),
                    kind,
                    run.reason.clone(),
                    &run.commands,
                )
            }
            PlanItem::Feature(feature) => {
                let run = feature.run.as_ref()?;
                let kind = if run.is_running {
                    StopKind::Waiting
                } else {
                    StopKind::Decision
                };
                let reason = format!("{} has {}", feature.id, run.reason);
                (None, Some(feature.id.clone()), kind, reason, &run.commands)
            }
        };
        let condition = StopCondition {
            kind,
            reason,
            options: commands.clone(),
        };
        Some(NextStep::new_stop(task_id, feature_id, condition))
    }

    /// Returns the recommended command of a feature run, preferring one that has ended.
    pub(crate) fn find_run_command(&self) -> Option<String> {
        let runs = self
            .features
            .iter()
            .filter_map(|feature| feature.run.as_ref());
        runs.min_by_key(|run| run.is_running)?
            .commands
            .first()
            .cloned()
    }
}
