//! The whole change of one task outside the plan: its merges, and its unmerged work.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use rowel_git::{
    ChangeKind, DiffHunk, DiffLineKind, FilePatch, GitContext, ObjectId, StagingRepository,
};
use rowel_plan::{Backlog, FeatureId, TaskId};
use rowel_store::Environment;
use serde::Serialize;

use super::DecisionError;
use super::commits::TaskMerge;
use super::work::TaskWork;
use crate::{Error, Result};

/// The change of one task, without the plan's files.
#[derive(Debug, Serialize)]
pub struct TaskDiff {
    /// The task's id.
    #[serde(rename = "wbs")]
    pub task: TaskId,
    /// The task's feature.
    pub feature: FeatureId,
    /// Where the change is.
    pub source: DiffSource,
    /// A hash of the patches, with which a decision names the change that the user has seen.
    pub revision: String,
    /// A path occurs more than once if another commit has changed the same lines between two merges
    /// of the task.
    pub files: Vec<FileDiff>,
}

/// Where the change of a task is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DiffSource {
    /// On the feature's branch.
    Merged,
    /// In the task's workspace. It includes what was merged before a rejection.
    Unmerged,
    /// Only in the history of the feature's branch.
    Reverted,
}

/// The change of one file.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FileDiff {
    /// Relative to the root of the repository.
    pub path: String,
    /// The path from which a modified file was renamed.
    pub old_path: Option<String>,
    /// Whether the file is added, modified or deleted.
    pub kind: ChangeKind,
    /// Also true for a file above 10 MiB.
    pub is_binary: bool,
    /// The old and the new octal mode of a modified file, if they differ.
    pub mode_change: Option<(String, String)>,
    /// The number of added lines.
    pub insertions: usize,
    /// The number of removed lines.
    pub deletions: usize,
    /// The parsed `patch`.
    pub hunks: Vec<DiffHunk>,
    /// The unified diff, in which invalid UTF-8 is replaced.
    pub patch: String,
}

impl From<FilePatch> for FileDiff {
    fn from(patch: FilePatch) -> Self {
        let change = &patch.change;
        let kind = change.get_kind();
        let hunks = patch.parse_hunks();
        let count_lines = |kind: DiffLineKind| {
            let lines = hunks.iter().flat_map(|hunk| &hunk.lines);
            lines.filter(|line| line.kind == kind).count()
        };
        Self {
            path: change.path.to_string_lossy().into_owned(),
            old_path: patch
                .old_path
                .as_ref()
                .map(|path| path.to_string_lossy().into_owned()),
            kind,
            is_binary: patch.is_binary(),
            mode_change: (kind == ChangeKind::Modified && change.old_mode != change.new_mode)
                .then(|| (change.old_mode.to_string(), change.new_mode.to_string())),
            insertions: count_lines(DiffLineKind::Added),
            deletions: count_lines(DiffLineKind::Removed),
            hunks,
            patch: patch.text,
        }
    }
}

/// The old and the new side of a diff, each a commit or a tree.
type DiffRange = (ObjectId, ObjectId);

impl TaskDiff {
    /// Loads the change of `task_id`. `plan` is that of the user's checkout. Neither the repository
    /// nor the workspace is written.
    pub async fn load(environment: &Environment, plan: &Backlog, task_id: TaskId) -> Result<Self> {
        Self::from_work(&TaskWork::load(environment, plan, task_id).await?).await
    }

    pub(super) async fn from_work(work: &TaskWork) -> Result<Self> {
        let (source, mut patches) = if work.has_unmerged_work() {
            (DiffSource::Unmerged, list_combined_patches(work).await?)
        } else {
            work.require_merge()?;
            let patches = match &*work.commits.merges {
                [TaskMerge { parent, commit, .. }] => {
                    work.repository
                        .git
                        .list_patches_with_renames(parent, commit)
                        .await?
                }
                _ => list_combined_patches(work).await?,
            };
            match work.commits.revert {
                Some(_) => (DiffSource::Reverted, patches),
                None => (DiffSource::Merged, patches),
            }
        };
        patches.retain(|patch| !work.paths.is_plan_file(&patch.change.path));
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        for patch in &patches {
            hasher.update(patch.text.as_bytes());
        }
        Ok(Self {
            task: work.task_id,
            feature: work.feature.clone(),
            source,
            revision: format!("{:016x}", hasher.digest()),
            files: patches.into_iter().map(FileDiff::from).collect(),
        })
    }

    /// Fails if `expected` is set and differs from the revision.
    pub(super) fn check_revision(&self, expected: Option<&str>) -> Result<()> {
        match expected {
            Some(expected) if expected != self.revision => Err(DecisionError::StaleRevision {
                task: self.task,
                expected: expected.to_owned(),
                actual: self.revision.clone(),
            }
            .into()),
            _ => Ok(()),
        }
    }
}

/// Combines the merges and the unmerged work in a temporary repository.
async fn list_combined_patches(work: &TaskWork) -> Result<Vec<FilePatch>> {
    // Private, because it receives the keys of the repository's filters.
    let directory = tempfile::Builder::new()
        .prefix("rowel-diff-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()
        .map_err(Error::map_io("create a temporary directory"))?;
    let scratch_directory = directory.path().join("scratch.git");
    let scratch =
        Arc::new(StagingRepository::open(work.repository.clone(), scratch_directory).await?);
    let git = &scratch.git;
    let unmerged_range = match (&work.workspace, &work.saved_commit) {
        (Some(workspace), _) => Some(workspace.create_snapshot(&scratch, &work.tip).await?),
        (None, Some(commit)) => {
            let base = git
                .find_merge_base(&work.tip, &[&commit.to_string()])
                .await?;
            Some((base.unwrap_or(work.tip.clone()), commit.clone()))
        }
        (None, None) => None,
    };
    let mut merges = Vec::new();
    match &unmerged_range {
        Some((base, _)) => {
            for merge in work.commits.get_effective_merges() {
                // A workspace outlives its own merge by a moment.
                if git.is_ancestor(&merge.commit, base).await? {
                    merges.push(merge);
                }
            }
        }
        None => merges.extend(&work.commits.merges),
    }
    let mut patches = Vec::new();
    for (old, new) in combine_ranges(git, &merges, unmerged_range).await? {
        patches.extend(git.list_patches_with_renames(&old, &new).await?);
    }
    Ok(patches)
}

/// Returns ranges, oldest first, that hold exactly the changes of `merges` and of `last_range`.
///
/// A range absorbs the merge before it by reverting that merge on its old side. A conflict there
/// starts another range.
async fn combine_ranges(
    git: &GitContext,
    merges: &[&TaskMerge],
    last_range: Option<DiffRange>,
) -> Result<Vec<DiffRange>> {
    let mut ranges = Vec::from_iter(last_range);
    for merge in merges.iter().rev() {
        if let Some((old, _)) = ranges.last_mut() {
            let result = git
                .revert_changes(&merge.commit, &merge.changes, old)
                .await?;
            if result.conflicted_paths.is_empty() {
                *old = result.tree;
                continue;
            }
        }
        ranges.push((merge.parent.clone(), merge.commit.clone()));
    }
    ranges.reverse();
    Ok(ranges)
}
