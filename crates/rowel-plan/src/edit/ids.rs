//! Allocates ids. The id of a deleted file is not reused while a reference to it remains, because
//! the new task or feature would inherit its costs, verdict and references.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rowel_store::StateDatabase;

use super::PlanEditor;
use crate::StateError;
use crate::directory::list_entries_or_log;
use crate::document::read_text;
use crate::{Backlog, Error, FeatureId, Task, TaskId, markdown};

/// Limits the `git log`, so that a long history does not slow down every `create`.
const RECENT_COMMITS: &str = "--since=1.year";

/// Ids that have been used. An unreadable source contributes none, and never fails an edit.
#[derive(Default)]
pub struct UsedIds {
    tasks: HashSet<TaskId>,
    features: HashSet<FeatureId>,
}

impl UsedIds {
    fn collect_used_ids(plan: &Backlog) -> Self {
        let mut used_ids = Self::default();
        used_ids.add_from_commits(plan);
        used_ids.add_from_records(plan);
        used_ids.add_from_features(plan);
        used_ids.add_from_open_tasks(plan);
        used_ids
    }

    /// Adds the ids of files committed on any branch, which also reduces duplicates after a merge.
    fn add_from_commits(&mut self, Backlog { layout, .. }: &Backlog) {
        let pathspecs: Vec<_> = layout
            .iter_directories()
            .map(|directory| format!(":(literal){}", directory.display()))
            .collect();
        let mut log_arguments = vec![
            "--all",
            "--full-history",
            "--diff-filter=AD",
            RECENT_COMMITS,
            "--",
        ];
        log_arguments.extend(pathspecs.iter().map(String::as_str));
        let commits = layout.list_commit_files(&log_arguments).unwrap_or_default();
        for path in commits
            .iter()
            .flat_map(|files| files.lines())
            .map(Path::new)
        {
            let is_markdown = path
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
            let is_in = |directory: &PathBuf| is_markdown && path.starts_with(directory);
            self.tasks.extend(
                TaskId::from_path(path).filter(|_| layout.task_directories.iter().any(is_in)),
            );
            self.features
                .extend(FeatureId::from_path(path).filter(|_| is_in(&layout.feature_directory)));
        }
    }

    fn add_from_records(&mut self, Backlog { layout, .. }: &Backlog) {
        let verdicts =
            list_entries_or_log(&layout.root.join(layout.get_verdict_directory())).into_iter();
        self.tasks
            .extend(verdicts.filter_map(|file| TaskId::from_path(&file.path())));
        let environment = &layout.environment;
        let subjects = StateDatabase::read_or_default(environment, |state| {
            state.list_subjects(&environment.get_project_key())
        })
        .inspect_err(|error| tracing::debug!(%error, "ignoring the ids of stored runs"));
        for id in subjects.unwrap_or_default() {
            self.tasks.extend(id.parse::<TaskId>());
            self.features.extend(id.parse::<FeatureId>());
        }
    }

    /// Adds the ids in the features' task tables, their parent ids, and the ids in the index.
    fn add_from_features(&mut self, plan: &Backlog) {
        for feature in &plan.features {
            let rows = feature
                .document
                .get_body()
                .lines()
                .filter_map(markdown::parse_table_row);
            self.tasks.extend(
                rows.filter(|cells| cells[0].len() >= 4)
                    .filter_map(|cells| TaskId::from_reference(&cells[0])),
            );
            self.features.extend(
                feature
                    .parent
                    .iter()
                    .cloned()
                    .chain(feature.id.get_implied_parent()),
            );
        }
        let index_path = plan.layout.root.join(plan.layout.get_index_path());
        let index = read_text(&index_path).unwrap_or_else(|error| {
            if index_path.exists() {
                tracing::debug!(%error, "ignoring the ids in the feature index");
            }
            String::new()
        });
        self.features
            .extend(index.split("**").filter_map(|bold| bold.parse().ok()));
    }

    /// Adds the subtask ids in the Plan section of each open task.
    fn add_from_open_tasks(&mut self, plan: &Backlog) {
        let list_subtask_ids = |task: &Task| -> Vec<TaskId> {
            let steps = plan
                .read_document(task)
                .inspect_err(|error| tracing::debug!(%error, "ignoring the subtask ids of a task"))
                .ok()
                .filter(|document| has_numbered_line(document.get_body()))
                .map(|document| document.get_section_text("Plan"))
                .unwrap_or_default();
            let numbers = steps
                .lines()
                .filter_map(|line| Some(markdown::parse_list_item(line)?.split_once(". ")?.0));
            numbers
                .filter(|number| number.len() >= 4)
                .filter_map(|number| number.parse().ok())
                .collect()
        };
        let open = plan
            .tasks
            .par_iter()
            .with_min_len(64)
            .filter(|task| task.status.is_open());
        self.tasks.par_extend(open.flat_map_iter(list_subtask_ids));
    }
}

/// Returns true if a line other than a heading may have an id such as `0002` before `. `. Most
/// tasks have none, and this test is much faster than parsing their Markdown.
fn has_numbered_line(body: &str) -> bool {
    body.match_indices('.').any(|(index, _)| {
        let (before, after) = body.split_at(index);
        let suffix = before.as_bytes().last_chunk::<4>();
        suffix.is_some_and(|suffix| suffix[3].is_ascii_digit() && !suffix.contains(&b' '))
            && after.starts_with(". ")
            && !before
                .rsplit('\n')
                .next()
                .unwrap_or(before)
                .starts_with('#')
    })
}

impl PlanEditor {
    fn get_used_ids(&self) -> &UsedIds {
        self.used_ids
            .get_or_init(|| UsedIds::collect_used_ids(&self.plan))
    }

    /// Returns an id above every id that a file has or depends on. Other used ids are only skipped,
    /// because they may be arbitrary numbers, such as a ticket number passed to `--task`.
    pub(super) fn allocate_task_id(&self) -> Result<TaskId, Error> {
        let referenced = self.plan.tasks.iter().flat_map(|task| {
            task.dependencies
                .iter()
                .chain(&task.parent)
                .chain([&task.wbs])
        });
        let unreadable = self
            .plan
            .unreadable
            .iter()
            .filter_map(|(path, _)| TaskId::from_path(path));
        let numbers = referenced
            .copied()
            .chain(unreadable)
            .map(|task_id| task_id.0)
            .filter(|&number| number <= TaskId::MAX_NUMBER);
        let highest = numbers.fold(self.plan.layout.base_counter, u32::max);
        let mut higher_ids = (highest..TaskId::MAX_NUMBER).map(|number| TaskId(number + 1));
        higher_ids
            .find(|task_id| !self.get_used_ids().tasks.contains(task_id))
            .ok_or_else(|| StateError::TaskIdsExhausted(highest).into())
    }

    /// Returns the id after the highest one ever used under `parent`, so that gaps are not reused.
    pub(super) fn allocate_feature_id(
        &self,
        parent: Option<&FeatureId>,
    ) -> Result<FeatureId, Error> {
        let is_unused = |id: &&FeatureId| {
            let is_unreadable = self
                .plan
                .unreadable
                .iter()
                .any(|(path, _)| FeatureId::from_path(path).as_ref() == Some(id));
            self.plan.find_feature(id).is_none()
                && self.plan.iter_feature_tasks(id).next().is_none()
                && !is_unreadable
        };
        let candidates = FeatureId::list_child_ids(parent);
        let higher_ids = candidates.iter().rev().take_while(is_unused);
        higher_ids
            .filter(|id| !self.get_used_ids().features.contains(id))
            .last()
            .cloned()
            .ok_or_else(|| {
                let last_id = candidates.last().map(ToString::to_string);
                StateError::FeatureIdsExhausted(last_id.unwrap_or_default()).into()
            })
    }
}
