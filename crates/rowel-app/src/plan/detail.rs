//! Everything that the plan records about one task or feature.

use rowel_plan::verdict::Verdict;
use rowel_plan::{Backlog, BlockingTask, Feature, FeatureId, Status, Task, TaskId};
use serde::Serialize;

use crate::error::Result;

/// A task with its text and review.
#[derive(Serialize)]
pub struct TaskDetail<'b> {
    /// The front matter.
    #[serde(flatten)]
    pub task: &'b Task,
    /// The Markdown after the front matter.
    pub content: String,
    /// `None` if the task has not been reviewed.
    pub verdict: Option<Verdict>,
    /// The unfinished tasks that it depends on.
    #[serde(skip)]
    pub blockers: Vec<BlockingTask>,
}

impl<'b> TaskDetail<'b> {
    /// Reads the files of `task`.
    pub fn load(backlog: &'b Backlog, task: &'b Task) -> Result<Self> {
        Ok(Self {
            task,
            content: backlog.read_document(task)?.get_body().to_owned(),
            verdict: Verdict::load(&backlog.layout, task.wbs)?,
            blockers: iter_blockers(backlog, task).collect(),
        })
    }
}

/// A feature with its text and tasks.
#[derive(Serialize)]
pub struct FeatureDetail<'b> {
    /// The front matter.
    #[serde(flatten)]
    pub feature: &'b Feature,
    /// The Markdown after the front matter, as it is on disk.
    pub content: &'b str,
    /// All of its tasks.
    pub tasks: Vec<TaskId>,
    /// Its direct child features.
    #[serde(skip)]
    pub children: Vec<&'b FeatureId>,
    /// The tasks that can start now.
    #[serde(skip)]
    pub ready_tasks: Vec<&'b Task>,
}

impl<'b> FeatureDetail<'b> {
    /// Collects the tasks and children of `feature`.
    pub fn new(backlog: &'b Backlog, feature: &'b Feature) -> Self {
        let id = &feature.id;
        Self {
            feature,
            content: feature.document.get_body(),
            tasks: backlog
                .iter_feature_tasks(id)
                .map(|task| task.wbs)
                .collect(),
            children: backlog
                .iter_child_features(Some(id))
                .map(|child| &child.id)
                .collect(),
            ready_tasks: (backlog.list_ready_tasks(id).into_iter())
                .filter(|task| task.run.is_none())
                .collect(),
        }
    }
}

/// Returns the ids of the tasks that block `task`, or none if `task` is closed.
pub fn list_open_blockers(backlog: &Backlog, task: &Task) -> Vec<TaskId> {
    if !task.get_effective_status().is_open() {
        return Vec::new();
    }
    iter_blockers(backlog, task)
        .map(|blocker| blocker.task_id)
        .collect()
}

/// Returns the blockers of `task`, without those that are merged on its own feature's branch.
fn iter_blockers(backlog: &Backlog, task: &Task) -> impl Iterator<Item = BlockingTask> {
    backlog.list_blockers(task).into_iter().filter(|blocker| {
        !backlog.get_task(blocker.task_id).is_ok_and(|other| {
            other.feature == task.feature && other.get_effective_status() == Status::Done
        })
    })
}
