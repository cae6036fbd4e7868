//! Derives a task's state from the checkout, the feature's branch and the task's workspace.
//!
//! The record of a run only tells running, parked and stopped apart, so the state stays correct
//! after the user has merged, reset or deleted a branch.

use std::path::{Path, PathBuf};

use rowel_core::redact_secrets;
use rowel_git::{GitContext, ObjectId};
use rowel_plan::{FeatureId, PlanLayout, Status, Task, TaskId, TaskRunState};
use serde::{Deserialize, Serialize};

use super::{FeatureRunFiles, TaskState};
use crate::Result;
use crate::step::find_open_question;

const CACHE_EXTENSION: &str = "branch";

/// A task whose file on the feature's branch has changes that HEAD does not contain.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BranchTask {
    pub wbs: TaskId,
    pub name: String,
    pub status: Status,
    pub path: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct BranchTaskCache {
    /// The commits of HEAD and of the branch, and the task directories.
    key: (ObjectId, ObjectId, Vec<PathBuf>),
    tasks: Vec<BranchTask>,
}

/// Returns the tasks of `feature` that `tip` has changed and `head` does not contain. Runs git only
/// if either commit has changed since the last call.
pub fn load_branch_tasks(
    git: &GitContext,
    layout: &PlanLayout,
    files: &FeatureRunFiles,
    feature: &FeatureId,
    (head, tip): (&ObjectId, &ObjectId),
) -> Result<Vec<BranchTask>> {
    if head == tip {
        return Ok(Vec::new());
    }
    let key = (head.clone(), tip.clone(), layout.task_directories.clone());
    if let Some(cache) = files.load_json::<BranchTaskCache>(CACHE_EXTENSION)
        && cache.key == key
    {
        return Ok(cache.tasks);
    }
    let tasks = git
        .read_unmerged_files(head, tip, |path| layout.is_plan_file(path))?
        .into_iter()
        .filter_map(|(path, text)| Task::from_text(layout.get_plan_path(&path), text))
        .filter(|(task, _)| task.feature.as_ref() == Some(feature))
        .map(
            |(
                Task {
                    wbs,
                    name,
                    status,
                    path,
                    ..
                },
                _,
            )| BranchTask {
                wbs,
                name,
                status,
                path,
            },
        )
        .collect();
    let cache = BranchTaskCache { key, tasks };
    if let Err(error) = files.save_json(CACHE_EXTENSION, &cache) {
        tracing::debug!(%error, "cannot cache the tasks of a feature's branch");
    }
    Ok(cache.tasks)
}

/// Returns true if the last call of [`load_branch_tasks`] was for `tip`, and found no open task.
pub fn is_known_to_have_no_open_task(files: &FeatureRunFiles, tip: &ObjectId) -> bool {
    files
        .load_json::<BranchTaskCache>(CACHE_EXTENSION)
        .is_some_and(|cache| {
            cache.key.1 == *tip && !cache.tasks.iter().any(|task| task.status.is_open())
        })
}

/// Returns the masked question that blocks the task `path` in `directory`, the project's directory
/// in a workspace.
pub fn read_workspace_question(directory: &Path, path: &Path) -> Option<String> {
    let (task, document) = Task::read_file(directory, path)
        .inspect_err(|error| tracing::debug!(%error, "cannot read a task in its workspace"))
        .ok()??;
    let question = find_open_question(&document).filter(|_| task.status == Status::Blocked)?;
    Some(redact_secrets(&question).into_owned())
}

/// What is known about one task.
#[derive(Clone, Copy, Debug)]
pub struct TaskEvidence {
    /// `None` if the task exists only on the feature's branch.
    pub checkout_status: Option<Status>,
    /// `None` unless the branch has changes to the task that HEAD does not contain.
    pub branch_status: Option<Status>,
    /// Whether the task has a workspace or a branch of its own.
    pub has_work: bool,
    /// Whether its workspace has an open question.
    pub has_question: bool,
    /// The state in the record, unless the workspace that it describes has been deleted.
    pub recorded_state: Option<TaskState>,
    pub is_run_alive: bool,
}

impl TaskEvidence {
    /// Returns true if the task was rejected or reverted after the user had merged the branch.
    pub fn is_reopened(&self) -> bool {
        self.checkout_status == Some(Status::Done)
            && matches!(self.branch_status, Some(Status::Wip | Status::Blocked))
    }

    /// Returns `None` if the task's file in the checkout is up to date.
    pub fn get_run_state(&self) -> Option<TaskRunState> {
        let is_running = self.is_run_alive && self.recorded_state == Some(TaskState::Running);
        let changed_status = self
            .branch_status
            .filter(|&status| Some(status) != self.checkout_status);
        if is_running {
            Some(TaskRunState::Running)
        } else if self.checkout_status.is_some_and(|status| !status.is_open())
            && !self.is_reopened()
        {
            None
        } else if changed_status == Some(Status::Done) {
            Some(TaskRunState::Merged)
        } else if changed_status == Some(Status::Blocked) {
            Some(TaskRunState::Blocked)
        } else if self.has_question || self.recorded_state == Some(TaskState::Parked) {
            Some(TaskRunState::Parked)
        } else if self.has_work || matches!(changed_status, Some(Status::Wip | Status::Testing)) {
            Some(TaskRunState::Stopped)
        } else {
            let is_schedulable = self.checkout_status != Some(Status::Blocked)
                && changed_status != Some(Status::Cancelled);
            (self.is_run_alive && is_schedulable).then_some(TaskRunState::Queued)
        }
    }

    /// Returns the state that `feature status` shows, or `None` for a closed task that no run has
    /// merged.
    pub fn get_task_state(&self) -> Option<TaskState> {
        Some(
            match (
                self.get_run_state(),
                self.checkout_status.or(self.branch_status),
            ) {
                (Some(TaskRunState::Running), _) => TaskState::Running,
                (Some(TaskRunState::Merged), _) => TaskState::Merged,
                (Some(TaskRunState::Parked), _) => TaskState::Parked,
                (Some(TaskRunState::Stopped), _) => TaskState::Stopped,
                (None, Some(Status::Done)) if self.recorded_state == Some(TaskState::Merged) => {
                    TaskState::Merged
                }
                (None, Some(Status::Done | Status::Cancelled)) => return None,
                (Some(TaskRunState::Queued | TaskRunState::Blocked) | None, _) => {
                    TaskState::Waiting
                }
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::*;

    #[test]
    fn state_follows_branch_workspace_and_liveness_for_all_evidence() {
        use TaskState::{Merged, Parked, Running, Stopped, Waiting};
        let statuses = || Status::ALL.iter().copied().map(Some).chain([None]);
        let recorded_states = [Merged, Parked, Running, Stopped, Waiting]
            .map(Some)
            .into_iter()
            .chain([None]);
        for (checkout_status, branch_status, recorded_state, has_work, is_run_alive) in iproduct!(
            statuses(),
            statuses(),
            recorded_states,
            [false, true],
            [false, true]
        ) {
            let evidence = TaskEvidence {
                checkout_status,
                branch_status,
                has_work,
                has_question: false,
                recorded_state,
                is_run_alive,
            };
            let state = evidence.get_task_state();
            let is_running = is_run_alive && recorded_state == Some(Running);
            assert_eq!(state == Some(Running), is_running, "{evidence:?}");
            let is_done = [checkout_status, branch_status].contains(&Some(Status::Done));
            assert!(state != Some(Merged) || is_done, "{evidence:?}");
            if checkout_status.is_none_or(Status::is_open) {
                let is_built = has_work || branch_status == Some(Status::Done);
                assert!(
                    !is_built || evidence.get_run_state().is_some(),
                    "{evidence:?}"
                );
            } else {
                assert_eq!(
                    evidence.get_run_state().is_some(),
                    is_running || evidence.is_reopened(),
                    "{evidence:?}"
                );
            }
        }
    }
}
