//! The outcome of a task in a feature run. Journals store it, so a new field needs a default.

use std::path::PathBuf;

use rowel_core::format::pluralize;
use rowel_git::{FilePatch, ObjectId};
use rowel_plan::{Task, TaskId};
use serde::{Deserialize, Serialize};

use crate::{CheckResult, StepRecord, TestFileChange};

/// The state of a task in a feature run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskState {
    /// Its commit is on the feature's branch.
    Merged,
    /// It requires an action by the user.
    Parked,
    /// The run stopped while the task was in progress.
    Stopped,
    /// It was never started.
    Waiting,
    /// A live run is working on it. No journal stores this state.
    Running,
}

rowel_policy::display_as_in_json!(TaskState);

/// The result of one task in a feature run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskOutcome {
    /// The task's id.
    pub wbs: TaskId,
    /// The task's name.
    pub name: String,
    /// The state at the end of the run.
    pub state: TaskState,
    /// Why the task is not merged. `None` if it is.
    pub reason: Option<String>,
    /// The actions that the user can take in the task's workspace.
    pub options: Vec<String>,
    /// `None` if the task changed nothing outside the plan.
    pub diff: Option<DiffSummary>,
    /// The existing tests that the diff deletes or changes.
    #[serde(default)]
    pub flags: Vec<TestFileChange>,
    /// The ignored paths that agents created, which the diff lacks.
    #[serde(default)]
    pub uncommitted_paths: Vec<String>,
    /// Where those paths are after the workspace has been removed.
    #[serde(default)]
    pub uncommitted_directory: Option<PathBuf>,
    /// The project's directory in the workspace. `None` once the task is merged.
    #[serde(rename = "worktree")]
    pub workspace: Option<PathBuf>,
    /// The attempts, oldest first.
    pub steps: Vec<StepRecord>,
    /// The results of the checks on the commit that the merge queue last tried.
    pub merge_checks: Vec<CheckResult>,
}

/// The changes outside the plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DiffSummary {
    /// An argument for `git diff`.
    pub range: String,
    pub summary: String,
}

impl TaskOutcome {
    pub(super) fn new(task: &Task, state: TaskState, reason: Option<String>) -> Self {
        Self {
            wbs: task.wbs,
            name: task.name.clone(),
            state,
            reason,
            options: Vec::new(),
            diff: None,
            flags: Vec::new(),
            uncommitted_paths: Vec::new(),
            uncommitted_directory: None,
            workspace: None,
            steps: Vec::new(),
            merge_checks: Vec::new(),
        }
    }

    /// Sets the reason for which the task's attempts, reviews or merges were exhausted.
    pub(super) fn set_failure(&mut self, reason: String) {
        self.reason = Some(reason);
        self.options = vec![
            format!(
                "Tell the coder what to do: rowel task answer {} TEXT",
                self.wbs
            ),
            "Or fix the work, the task's text or the check yourself".into(),
        ];
    }

    /// Sets `diff` and `flags` from `patches`, the changes outside the plan from `parent` to
    /// `commit`.
    pub(super) fn set_diff(&mut self, parent: &ObjectId, commit: &ObjectId, patches: &[FilePatch]) {
        let mut summary = format!("{} changed", pluralize(patches.len(), "file"));
        let insertion_count = patches.iter().flat_map(FilePatch::iter_added_lines).count();
        let deletion_count = patches
            .iter()
            .flat_map(FilePatch::iter_removed_lines)
            .count();
        for (count, noun, sign) in [
            (insertion_count, "insertion", '+'),
            (deletion_count, "deletion", '-'),
        ] {
            if count > 0 {
                summary += &format!(", {}({sign})", pluralize(count, noun));
            }
        }
        let range = format!("{}..{}", parent.to_short_hex(), commit.to_short_hex());
        self.diff = (!patches.is_empty()).then_some(DiffSummary { range, summary });
        self.flags = crate::test_flags::list_test_flags(patches);
    }
}
