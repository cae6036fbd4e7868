//! Merges and reverts that create objects and change no file.

use std::path::PathBuf;

use crate::command::parse_path;
use crate::object::TreeEntry;
use crate::{ChangeKind, DiffEntry, GitContext, ObjectId, Result};

/// The result of a merge.
#[derive(Debug)]
pub struct MergeResult {
    /// A conflicted text file has conflict markers in this tree.
    pub tree: ObjectId,
    /// Empty if the merge has no conflict.
    pub conflicted_paths: Vec<PathBuf>,
}

impl GitContext {
    /// Merges two commits. A working tree, if this context has one, supplies the `merge` attributes.
    pub(crate) async fn merge_commits(
        &self,
        ours: &ObjectId,
        theirs: &ObjectId,
    ) -> Result<MergeResult> {
        let merge_tree = self
            .command("merge-tree --write-tree --name-only --no-messages -z")
            .args([ours, theirs]);
        let output = merge_tree.run_predicate().await?;
        let mut records = output.split_records();
        let tree =
            ObjectId(String::from_utf8_lossy(records.next().unwrap_or_default()).into_owned());
        let mut conflicted_paths: Vec<_> = records.map(parse_path).collect();
        if !output.is_success && conflicted_paths.is_empty() {
            // Some conflicts between renamed directories name no file.
            conflicted_paths.push(".".into());
        }
        Ok(MergeResult {
            tree,
            conflicted_paths,
        })
    }

    /// Applies the change from the commit `base` to `tree` onto `target`, a commit or a tree.
    pub(crate) async fn merge_change(
        &self,
        base: &ObjectId,
        tree: &ObjectId,
        target: &ObjectId,
    ) -> Result<MergeResult> {
        if base == target {
            return Ok(MergeResult {
                tree: tree.clone(),
                conflicted_paths: Vec::new(),
            });
        }
        // Both sides get the base as their parent, so that it is the merge base even if the branch
        // was rewritten.
        let their_tree = self.get_tree(target).await?;
        let parents = [base];
        let (ours, theirs) = tokio::try_join!(
            self.create_commit(tree, &parents, "ours"),
            self.create_commit(&their_tree, &parents, "theirs")
        )?;
        self.merge_commits(&ours, &theirs).await
    }

    /// Removes `changes`, which are some or all of those of `commit`, from `target`, a commit or a
    /// tree.
    pub async fn revert_changes(
        &self,
        commit: &ObjectId,
        changes: &[DiffEntry],
        target: &ObjectId,
    ) -> Result<MergeResult> {
        let (added, others): (Vec<_>, Vec<_>) = changes
            .iter()
            .partition(|change| change.get_kind() == ChangeKind::Added);
        let removed: Vec<_> = added.iter().map(|change| &*change.path).collect();
        let to_old_entry = |change: &DiffEntry| TreeEntry {
            mode: change.old_mode,
            id: change.old_id.clone(),
            path: change.path.clone(),
        };
        let entries: Vec<_> = others.into_iter().map(to_old_entry).collect();
        let tree = self.edit_tree(commit, &removed, &entries).await?;
        self.merge_change(commit, &tree, target).await
    }
}
