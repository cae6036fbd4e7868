//! Filters for task listings.

use std::path::PathBuf;

use crate::{Backlog, Error, FeatureId, Status, Task, TaskId};

/// Conditions that a task must all meet. An empty field matches every task.
#[derive(Clone, Debug, Default)]
pub struct TaskFilter {
    /// The accepted values of [`Task::get_effective_status`].
    pub statuses: Vec<Status>,
    /// The feature that the task belongs to.
    pub feature: Option<FeatureId>,
    /// The parent task.
    pub parent: Option<TaskId>,
    /// A directory that contains the task's file, relative to the project root.
    pub directory: Option<PathBuf>,
}

impl Backlog {
    /// Returns the tasks that match `filter`. Fails if its feature or parent has no file and no
    /// task references it.
    pub fn filter_tasks(&self, filter: &TaskFilter) -> Result<Vec<&Task>, Error> {
        if let Some(id) = filter
            .feature
            .as_ref()
            .filter(|id| self.iter_feature_tasks(id).next().is_none())
        {
            self.get_feature(id)?;
        }
        if let Some(parent) = filter
            .parent
            .filter(|&parent| self.iter_subtasks(parent).next().is_none())
        {
            self.get_task(parent)?;
        }
        let directory = filter
            .directory
            .as_deref()
            .map(|directory| directory.strip_prefix(".").unwrap_or(directory));
        let is_match = |task: &&Task| {
            (filter.statuses.is_empty() || filter.statuses.contains(&task.get_effective_status()))
                && (filter.feature.is_none() || task.feature == filter.feature)
                && (filter.parent.is_none() || task.parent == filter.parent)
                && directory.is_none_or(|directory| task.path.starts_with(directory))
        };
        Ok(self.tasks().iter().filter(is_match).collect())
    }
}
