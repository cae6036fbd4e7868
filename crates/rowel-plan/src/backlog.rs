//! All tasks and features of a project, with their indexes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::document::{FEATURE_OUTLINE, TASK_OUTLINE, read_front_matter, read_verbatim};
use crate::scan::{DirectoryScan, UnreadableFile, infer_feature_id, parse_files};
use crate::{
    Error, Feature, FeatureId, ItemId, PlanDocument, PlanLayout, StateError, Status, Task, TaskId,
    UsageError,
};

/// A snapshot of the task and feature files.
#[derive(Debug)]
pub struct Backlog {
    /// The locations of the files.
    pub layout: PlanLayout,
    /// Sorted by id, so duplicates are adjacent.
    pub(crate) tasks: Vec<Task>,
    pub(crate) features: Vec<Feature>,
    pub(crate) unreadable: Vec<UnreadableFile>,
    /// An unreadable task file of each feature that has one. Such a feature counts as neither
    /// finished nor unplanned.
    pub(crate) unreadable_task_by_feature: HashMap<FeatureId, PathBuf>,
    /// The tasks that are in a dependency cycle or blocked by one. Computed on first use.
    pub(crate) deadlocked_tasks: OnceLock<HashSet<TaskId>>,
    by_feature: HashMap<FeatureId, BTreeSet<usize>>,
    by_parent: HashMap<TaskId, BTreeSet<usize>>,
    children: HashMap<Option<FeatureId>, Vec<usize>>,
}

/// A task or a feature.
#[derive(Clone, Copy, Debug)]
pub enum PlanItem<'p> {
    /// A task.
    Task(&'p Task),
    /// A feature.
    Feature(&'p Feature),
}

impl Backlog {
    /// Reads each task's front matter and each feature's file. Unreadable files are reported by
    /// [`Self::list_problems`].
    pub fn load(layout: PlanLayout) -> Result<Self, Error> {
        let DirectoryScan {
            tasks,
            features,
            misplaced_files: mut unreadable,
        } = DirectoryScan::from_layout(&layout)?;
        let tasks = parse_files(
            &layout.root,
            &tasks,
            &mut unreadable,
            read_front_matter,
            |task_id, path, text| {
                Task::parse(*task_id, path, &PlanDocument::new(text, &TASK_OUTLINE))
            },
        );
        let attribute_to_feature = |(path, _): &UnreadableFile| {
            Some((infer_feature_id(&layout.root.join(path))?, path.clone()))
        };
        let unreadable_task_by_feature =
            unreadable.iter().filter_map(attribute_to_feature).collect();
        let features = parse_files(
            &layout.root,
            &features,
            &mut unreadable,
            read_verbatim,
            |id, path, text| {
                Feature::parse(id.clone(), path, PlanDocument::new(text, &FEATURE_OUTLINE))
            },
        );
        tracing::trace!(
            task_count = tasks.len(),
            feature_count = features.len(),
            unreadable_count = unreadable.len(),
            "loaded the plan"
        );
        let mut plan = Self {
            layout,
            tasks,
            features,
            unreadable,
            unreadable_task_by_feature,
            deadlocked_tasks: OnceLock::new(),
            by_feature: HashMap::new(),
            by_parent: HashMap::new(),
            children: HashMap::new(),
        };
        plan.index_tasks();
        plan.index_features();
        Ok(plan)
    }

    /// Replaces a task, or appends one whose id is the highest, without reindexing the others.
    pub(crate) fn upsert_task(&mut self, task: Task) {
        let index = self
            .tasks
            .partition_point(|other| (other.wbs, &other.path) < (task.wbs, &task.path));
        if let Some(old) = self.tasks.get_mut(index) {
            debug_assert_eq!(old.path, task.path);
            let Task {
                feature, parent, ..
            } = std::mem::replace(old, task);
            if let Some(indices) = feature.and_then(|id| self.by_feature.get_mut(&id)) {
                indices.remove(&index);
            }
            if let Some(indices) = parent.and_then(|id| self.by_parent.get_mut(&id)) {
                indices.remove(&index);
            }
        } else {
            self.tasks.push(task);
        }
        self.index_task(index);
        self.deadlocked_tasks.take();
    }

    pub(crate) fn remove_task(&mut self, path: &Path) {
        self.tasks.retain(|task| task.path != path);
        self.index_tasks();
    }

    pub(crate) fn upsert_feature(&mut self, feature: Feature) {
        let position = self
            .features
            .binary_search_by_key(&(&feature.id, &feature.path), |old| (&old.id, &old.path));
        match position {
            Ok(index) if self.features[index].parent == feature.parent => {
                self.features[index] = feature;
                return;
            }
            Ok(index) => self.features[index] = feature,
            Err(index) => self.features.insert(index, feature),
        }
        self.index_features();
    }

    fn index_tasks(&mut self) {
        self.by_feature.clear();
        self.by_parent.clear();
        self.deadlocked_tasks.take();
        for index in 0..self.tasks.len() {
            self.index_task(index);
        }
    }

    fn index_task(&mut self, index: usize) {
        let task = &self.tasks[index];
        if let Some(id) = &task.feature {
            self.by_feature.entry(id.clone()).or_default().insert(index);
        }
        if let Some(parent) = task.parent {
            self.by_parent.entry(parent).or_default().insert(index);
        }
    }

    fn index_features(&mut self) {
        self.children.clear();
        for index in 0..self.features.len() {
            let feature = &self.features[index];
            // A feature whose parent is missing, or that is its own ancestor, is listed as a root.
            let is_valid_parent = |parent: &FeatureId| {
                self.find_feature(parent).is_some() && !self.is_in_subtree(parent, &feature.id)
            };
            let parent = feature.parent.clone().filter(is_valid_parent);
            self.children.entry(parent).or_default().push(index);
        }
    }

    /// Returns all tasks, sorted by id.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// Returns all features, sorted by id.
    pub fn features(&self) -> &[Feature] {
        &self.features
    }

    /// Returns the tasks of `feature`, sorted by id.
    pub fn iter_feature_tasks(
        &self,
        feature: &FeatureId,
    ) -> impl Iterator<Item = &Task> + Clone + use<'_> {
        self.by_feature
            .get(feature)
            .into_iter()
            .flatten()
            .map(|&index| &self.tasks[index])
    }

    /// Returns the number of done tasks of `feature`, and the number of its tasks that are not
    /// cancelled.
    pub fn count_progress(&self, feature: &FeatureId) -> (usize, usize) {
        let tasks = self
            .iter_feature_tasks(feature)
            .filter(|task| task.status != Status::Cancelled);
        (
            tasks
                .clone()
                .filter(|task| task.get_effective_status() == Status::Done)
                .count(),
            tasks.count(),
        )
    }

    /// Returns the direct subtasks of `parent`.
    pub fn iter_subtasks(&self, parent: TaskId) -> impl Iterator<Item = &Task> {
        self.by_parent
            .get(&parent)
            .into_iter()
            .flatten()
            .map(|&index| &self.tasks[index])
    }

    /// Returns the direct children of `parent`, or the roots if it is `None`.
    pub fn iter_child_features(
        &self,
        parent: Option<&FeatureId>,
    ) -> impl Iterator<Item = &Feature> + Clone + use<'_> {
        self.children
            .get(&parent.cloned())
            .into_iter()
            .flatten()
            .map(|&index| &self.features[index])
    }

    pub(crate) fn find_tasks_by_id(&self, task_id: TaskId) -> &[Task] {
        let rest = &self.tasks[self.tasks.partition_point(|task| task.wbs < task_id)..];
        &rest[..rest.partition_point(|task| task.wbs == task_id)]
    }

    pub(crate) fn find_features_by_id(&self, id: &FeatureId) -> &[Feature] {
        let rest = &self.features[self.features.partition_point(|feature| feature.id < *id)..];
        &rest[..rest.partition_point(|feature| feature.id == *id)]
    }

    pub(crate) fn find_feature(&self, id: &FeatureId) -> Option<&Feature> {
        self.find_features_by_id(id).first()
    }

    /// Returns the task with this id. Fails if it is missing, unreadable or duplicated.
    pub fn get_task(&self, task_id: TaskId) -> Result<&Task, Error> {
        match self.find_tasks_by_id(task_id) {
            [task] => Ok(task),
            [] => Err(self.build_not_found_error(ItemId::Task(task_id))),
            duplicates => Err(build_duplicate_task_error(duplicates).into()),
        }
    }

    /// Returns the feature `id`. Fails if it is missing, unreadable or duplicated.
    pub fn get_feature(&self, id: &FeatureId) -> Result<&Feature, Error> {
        match self.find_features_by_id(id) {
            [feature] => Ok(feature),
            [] => Err(self.build_not_found_error(ItemId::Feature(id.clone()))),
            duplicates => Err(build_duplicate_feature_error(duplicates).into()),
        }
    }

    /// Resolves `name`, which is an id or a file path, to a task or feature.
    pub fn resolve_target(&self, name: &str) -> Result<PlanItem<'_>, Error> {
        if let Ok(task_id) = name.parse() {
            return self.get_task(task_id).map(PlanItem::Task);
        } else if let Ok(id) = name.parse() {
            return self.get_feature(&id).map(PlanItem::Feature);
        }
        let matches_name = |path: &Path| {
            !name.is_empty() && path.ends_with(name) || Path::new(name).ends_with(path)
        };
        let task = self
            .tasks
            .iter()
            .find(|task| matches_name(&task.path))
            .map(PlanItem::Task);
        task.or_else(|| {
            self.features
                .iter()
                .find(|feature| matches_name(&feature.path))
                .map(PlanItem::Feature)
        })
        .ok_or_else(|| UsageError::UnknownTarget(name.into()).into())
    }

    /// Resolves `name`, which is an id or a file path, to a task.
    pub fn resolve_task(&self, name: &str) -> Result<&Task, Error> {
        match self.resolve_target(name)? {
            PlanItem::Task(task) => Ok(task),
            PlanItem::Feature(_) => Err(UsageError::ExpectedTask(name.into()).into()),
        }
    }

    fn build_not_found_error(&self, id: ItemId) -> Error {
        match self
            .unreadable
            .iter()
            .find(|(path, _)| id.matches_path(path))
        {
            Some((path, reason)) => Error::Unreadable {
                path: path.clone(),
                reason: reason.clone(),
            },
            None => UsageError::NotFound(id).into(),
        }
    }

    /// Reads the whole file of `task`.
    pub fn read_document(&self, task: &Task) -> Result<PlanDocument, Error> {
        PlanDocument::load(&self.layout.root.join(&task.path), &TASK_OUTLINE).map_err(|error| {
            match error {
                Error::Unreadable { reason, .. } => Error::Unreadable {
                    path: task.path.clone(),
                    reason,
                },
                other => other,
            }
        })
    }

    /// Returns a message for each unreadable file and each duplicate id.
    pub fn list_problems(&self) -> Vec<String> {
        let unreadable = self
            .unreadable
            .iter()
            .map(|(path, reason)| format!("cannot read {}: {reason}", path.display()));
        let tasks = self
            .tasks
            .chunk_by(|one, other| one.wbs == other.wbs)
            .filter(|duplicates| duplicates.len() > 1);
        let features = self
            .features
            .chunk_by(|one, other| one.id == other.id)
            .filter(|duplicates| duplicates.len() > 1);
        let duplicates = tasks
            .map(build_duplicate_task_error)
            .chain(features.map(build_duplicate_feature_error))
            .map(|error| format!("{error}; {}", error.format_hint()));
        unreadable.chain(duplicates).collect()
    }
}

fn build_duplicate_task_error(duplicates: &[Task]) -> StateError {
    let newest = duplicates
        .iter()
        .max_by_key(|task| task.fields.get_text("created_at"))
        .unwrap_or(&duplicates[0]);
    StateError::DuplicateTaskId {
        id: newest.wbs,
        paths: duplicates.iter().map(|task| task.path.clone()).collect(),
        newest_path: newest.path.clone(),
    }
}

fn build_duplicate_feature_error(duplicates: &[Feature]) -> StateError {
    StateError::DuplicateFeatureId {
        id: duplicates[0].id.clone(),
        paths: duplicates
            .iter()
            .map(|feature| feature.path.clone())
            .collect(),
    }
}
