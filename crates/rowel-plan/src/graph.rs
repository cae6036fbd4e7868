//! The task dependency graph and the feature tree.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt::{self, Display};
use std::iter::successors;

use itertools::Itertools;

use crate::{Backlog, Feature, FeatureId, Status, Task, TaskId};

/// A dependency or subtask that blocks a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockingTask {
    /// The id of the blocking task.
    pub task_id: TaskId,
    /// `None` if the task does not exist.
    pub status: Option<Status>,
}

impl BlockingTask {
    /// Returns true if the task is missing or cancelled, and so can never be done.
    pub fn is_permanent(&self) -> bool {
        matches!(self.status, None | Some(Status::Cancelled))
    }
}

impl Display for BlockingTask {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{} ({})",
            self.task_id,
            self.status
                .map_or("not found".into(), |status| status.to_string())
        )
    }
}

impl Backlog {
    /// Returns the dependencies of `task` that are not done, and its open subtasks.
    pub fn list_blockers(&self, task: &Task) -> Vec<BlockingTask> {
        let get_status = |wbs| {
            self.find_tasks_by_id(wbs)
                .iter()
                .map(|task| task.status)
                .min()
        };
        let dependencies = task.dependencies.iter().map(|&dependency_id| BlockingTask {
            task_id: dependency_id,
            status: get_status(dependency_id),
        });
        let subtasks = self
            .iter_subtasks(task.wbs)
            .filter(|subtask| subtask.status.is_open());
        dependencies
            .filter(|blocker| blocker.status != Some(Status::Done))
            .chain(subtasks.map(|subtask| BlockingTask {
                task_id: subtask.wbs,
                status: Some(subtask.status),
            }))
            .collect()
    }

    /// Returns the open tasks of `feature` that have no blockers, in execution order.
    pub fn list_frontier_tasks(&self, feature: &FeatureId) -> Vec<&Task> {
        let is_unblocked =
            |task: &&Task| task.status.is_open() && self.list_blockers(task).is_empty();
        let mut tasks: Vec<_> = self
            .iter_feature_tasks(feature)
            .filter(is_unblocked)
            .collect();
        tasks.sort_by_key(|task| (task.status, task.wbs));
        tasks
    }

    /// Returns the frontier tasks whose status is not `blocked`.
    pub fn list_ready_tasks(&self, feature: &FeatureId) -> Vec<&Task> {
        let mut tasks = self.list_frontier_tasks(feature);
        tasks.retain(|task| task.status != Status::Blocked);
        tasks
    }

    /// Returns the shortest path from `from` to `to` along dependencies and subtasks, including
    /// both ends.
    pub(crate) fn find_dependency_path(&self, from: TaskId, to: TaskId) -> Option<Vec<TaskId>> {
        find_shortest_path(vec![from], to, |wbs| {
            let dependencies = self
                .find_tasks_by_id(wbs)
                .iter()
                .flat_map(|task| task.dependencies.iter().copied());
            dependencies
                .chain(self.iter_subtasks(wbs).map(|subtask| subtask.wbs))
                .collect()
        })
    }

    /// Formats the dependency cycle through `task`. Returns `None` if it is in no cycle of open
    /// tasks.
    pub(crate) fn describe_cycle(&self, task: &Task) -> Option<String> {
        self.deadlocked_tasks
            .get_or_init(|| self.find_deadlocked_tasks())
            .get(&task.wbs)?;
        let path = find_shortest_path(self.list_open_blockers(task.wbs), task.wbs, |wbs| {
            self.list_open_blockers(wbs)
        })?;
        Some(format!("{} → {}", task.wbs, path.iter().join(" → ")))
    }

    /// Returns the open tasks that block the task `wbs`, if it is open.
    fn list_open_blockers(&self, wbs: TaskId) -> Vec<TaskId> {
        let open = self
            .find_tasks_by_id(wbs)
            .iter()
            .filter(|task| task.status.is_open());
        open.flat_map(|task| self.list_blockers(task))
            .filter(|blocker| !blocker.is_permanent())
            .map(|blocker| blocker.task_id)
            .collect()
    }

    /// Returns the tasks that a topological sort cannot remove: those in a cycle or blocked by one.
    fn find_deadlocked_tasks(&self) -> HashSet<TaskId> {
        let mut pending = HashMap::new();
        let mut dependents = HashMap::<TaskId, Vec<TaskId>>::new();
        for task in self.tasks.iter().filter(|task| task.status.is_open()) {
            pending.entry(task.wbs).or_insert_with(|| {
                let blocker_ids = self.list_open_blockers(task.wbs);
                for &blocker_id in blocker_ids.iter() {
                    dependents.entry(blocker_id).or_default().push(task.wbs)
                }
                blocker_ids.len()
            });
        }
        let mut unblocked: Vec<_> = pending
            .iter()
            .filter(|(_, count)| **count == 0)
            .map(|(&wbs, _)| wbs)
            .collect();
        while let Some(wbs) = unblocked.pop() {
            pending.remove(&wbs);
            for dependent in dependents.remove(&wbs).unwrap_or_default() {
                let count = pending.entry(dependent).or_insert(1);
                *count -= 1;
                if *count == 0 {
                    unblocked.push(dependent);
                }
            }
        }
        pending.into_keys().collect()
    }

    /// Returns true if `id` is `ancestor` or one of its descendants.
    pub(crate) fn is_in_subtree(&self, id: &FeatureId, ancestor: &FeatureId) -> bool {
        let ancestors = successors(Some(id), |id| self.find_feature(id)?.parent.as_ref());
        ancestors
            .take(self.features.len() + 1)
            .any(|id| id == ancestor)
    }

    /// Returns all features in pre-order, each with its tree-drawing prefix.
    pub fn flatten_tree(&self) -> Vec<(String, &Feature)> {
        let mut pending: Vec<_> = self
            .iter_child_features(None)
            .map(|root| (String::new(), String::new(), root))
            .collect();
        pending.reverse();
        let mut rows = Vec::new();
        while let Some((branch, indent, feature)) = pending.pop() {
            let children: Vec<_> = self.iter_child_features(Some(&feature.id)).collect();
            for (reverse_index, child) in children.into_iter().rev().enumerate() {
                let (connector, continuation) = if reverse_index == 0 {
                    ("└── ", "    ")
                } else {
                    ("├── ", "│   ")
                };
                pending.push((
                    format!("{indent}{connector}"),
                    format!("{indent}{continuation}"),
                    child,
                ));
            }
            rows.push((branch, feature));
        }
        rows
    }
}

fn find_shortest_path(
    starts: Vec<TaskId>,
    to: TaskId,
    get_neighbors: impl Fn(TaskId) -> Vec<TaskId>,
) -> Option<Vec<TaskId>> {
    let mut predecessors: HashMap<_, _> = starts.iter().map(|&start| (start, None)).collect();
    let mut queue = VecDeque::from(starts);
    while let Some(wbs) = queue.pop_front() {
        if wbs == to {
            let mut path: Vec<_> = successors(Some(to), |wbs| predecessors[wbs]).collect();
            path.reverse();
            return Some(path);
        }
        for next in get_neighbors(wbs) {
            predecessors.entry(next).or_insert_with(|| {
                queue.push_back(next);
                Some(wbs)
            });
        }
    }
    None
}
