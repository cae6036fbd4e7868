//! Finds a task's commits on the feature's branch.
//!
//! They are derived from the history of the task's file, so they survive the loss of `state.db` and
//! a rebase of the branch.

use std::ffi::OsString;
use std::path::Path;

use rowel_git::{ChangeKind, DiffEntry, GitContext, ObjectId};
use rowel_plan::{Status, TaskId};

use crate::Result;
use crate::project_paths::ProjectPaths;

/// Ends the entry that a revert adds to the task's History. It is stored in users' task files.
pub const REVERT_ENTRY_SUFFIX: &str = " reverted (rowel)";

/// A commit with which the merge queue added a task's work to the branch.
#[derive(Clone, Debug)]
pub struct TaskMerge {
    pub commit: ObjectId,
    pub parent: ObjectId,
    /// The changes outside the plan.
    pub changes: Vec<DiffEntry>,
}

#[derive(Debug, Default)]
pub struct TaskCommits {
    /// Oldest first. The merges that an earlier revert has undone are omitted.
    pub merges: Vec<TaskMerge>,
    /// The commit that has undone all of `merges`, if there is one.
    pub revert: Option<ObjectId>,
}

fn is_done_status(line: &str) -> bool {
    line.strip_prefix("status:").is_some_and(|value| {
        let value = value.split('#').next().unwrap_or_default();
        value.trim().trim_matches(['"', '\'']).parse() == Ok(Status::Done)
    })
}

/// Returns pathspecs that match the file of the task, and possibly other files.
fn list_pathspecs(paths: &ProjectPaths, task_id: TaskId, file: Option<&Path>) -> Vec<OsString> {
    let mut pathspecs: Vec<OsString> = (paths.list_task_globs().iter())
        .map(|(directory, _)| {
            let pattern = directory.join(format!("*{task_id}*"));
            pattern.to_string_lossy().replace('[', r"\[").into()
        })
        .collect();
    let layout = &paths.layout;
    let link_target = file.and_then(|file| layout.root.join(file).canonicalize().ok());
    if let Some(Ok(path)) = link_target
        .as_ref()
        .map(|path| path.strip_prefix(&layout.root))
    {
        let mut pathspec = OsString::from(":(literal)");
        pathspec.push(paths.prefix.join(path));
        pathspecs.push(pathspec);
    }
    pathspecs
}

impl TaskCommits {
    /// Reads the history of `tip`. `git` runs in the root of the user's repository, and `file` is
    /// the task's path within the project, if it is known.
    pub async fn load(
        git: &GitContext,
        paths: &ProjectPaths,
        tip: &ObjectId,
        task_id: TaskId,
        file: Option<&Path>,
    ) -> Result<Self> {
        let mut commits = Self::default();
        let pathspecs = list_pathspecs(paths, task_id, file);
        for edit in git.list_file_edits(tip, &pathspecs).await? {
            let mut lines = edit.added_lines.iter().map(|line| line.trim_end());
            let is_revert = lines
                .clone()
                .any(|line| line.ends_with(REVERT_ENTRY_SUFFIX));
            let is_done = lines.any(is_done_status);
            if !is_revert && !is_done {
                continue;
            }
            let all_changes = git.list_changes(&edit.parent, &edit.commit).await?;
            let (plan_changes, changes): (Vec<_>, Vec<_>) = all_changes
                .into_iter()
                .partition(|change| paths.is_plan_file(&change.path));
            let (own_edits, other_edits): (Vec<_>, Vec<_>) = plan_changes
                .iter()
                .filter(|change| {
                    change.get_kind() == ChangeKind::Modified && !paths.is_verdict(&change.path)
                })
                .partition(|change| paths.belongs_to_task(&change.path, task_id));
            if own_edits.is_empty() {
                continue;
            }
            if !is_done {
                commits.revert = Some(edit.commit);
            // A commit that also edits other plan files, such as a squash, holds other work too.
            } else if other_edits.is_empty() {
                if commits.revert.take().is_some() {
                    commits.merges.clear();
                }
                commits.merges.push(TaskMerge {
                    commit: edit.commit,
                    parent: edit.parent,
                    changes,
                });
            }
        }
        Ok(commits)
    }

    /// Returns the merges whose changes are on the branch, oldest first.
    pub fn get_effective_merges(&self) -> &[TaskMerge] {
        if self.revert.is_some() {
            &[]
        } else {
            &self.merges
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recognizes_each_spelling_of_done() {
        for line in [
            "status: done",
            "status: \"done\"",
            "status:  'Done' # at last",
        ] {
            assert!(is_done_status(line), "{line}");
        }
        for line in ["status: wip", "  status: done", "status: not done", "done"] {
            assert!(!is_done_status(line), "{line}");
        }
    }
}
