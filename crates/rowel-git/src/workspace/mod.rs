//! A working tree that rowel reads and writes through the staging repository.

mod private_repository;
mod status;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::status::WorkspaceStatus;
use crate::object::TreeEntry;
use crate::submodule::{self, Submodule};
use crate::watcher::ChangeWatcher;
use crate::{
    ChangeKind, DiffEntry, Error, FileMode, GitContext, MergeResult, ObjectId, Result,
    StagingRepository, copy,
};

/// Up to this count, `git restore` of the changed paths is faster than `git read-tree`, which reads
/// every tree.
const MAX_RESTORED_PATHS: usize = 50;

/// A directory and rowel's index of it. The index always describes one commit, the workspace's
/// base.
#[derive(Debug)]
pub struct Workspace {
    /// The top of the working tree.
    pub root: PathBuf,
    staging: Arc<StagingRepository>,
    metadata_directory: PathBuf,
    git: GitContext,
    watcher: Mutex<Option<ChangeWatcher>>,
    /// The result of the last scan of the watcher's paths, unless the index has changed since.
    last_status: Mutex<Option<WorkspaceStatus>>,
}

impl Workspace {
    /// Creates both directories if they are missing. No other process may be using the workspace.
    pub fn open(
        staging: &Arc<StagingRepository>,
        root: PathBuf,
        metadata_directory: PathBuf,
    ) -> Result<Self> {
        for directory in [&root, &metadata_directory] {
            fs::create_dir_all(directory).map_err(Error::map_io("create", directory))?;
        }
        copy::remove_path(&metadata_directory.join("index.lock"))?;
        let git = staging
            .git
            .with_working_tree(&root, &metadata_directory.join("index"));
        Ok(Self {
            root,
            staging: staging.clone(),
            metadata_directory,
            git,
            watcher: Mutex::new(None),
            last_status: Mutex::new(None),
        })
    }

    /// Checks out `commit` into an empty workspace, and makes it the base.
    pub async fn check_out_commit(&self, commit: &ObjectId) -> Result<()> {
        // First, because a filter may read its key from `.git`.
        self.initialize_private_repository()?;
        let read_tree = self.git.command("read-tree --reset -u").arg(commit).run();
        let (_, directories) = tokio::try_join!(read_tree, self.git.list_directories(commit))?;
        self.start_watcher(directories);
        self.check_out_submodules(commit).await
    }

    /// Checks out `commit` like [`Self::check_out_commit`], reusing the files at `old_root`, an unused
    /// workspace without submodules.
    ///
    /// Only the tracked files that equal those of `commit` remain. After a failure, this workspace
    /// is empty.
    pub async fn check_out_reusing_files(
        &self,
        commit: &ObjectId,
        old_root: &Path,
        old_metadata_directory: &Path,
    ) -> Result<()> {
        let index = self.metadata_directory.join("index");
        let reuse_files = async {
            fs::rename(old_root, &self.root)
                .and_then(|()| fs::rename(old_metadata_directory.join("index"), &index))
                .map_err(Error::map_io("move", old_root))?;
            copy::remove_path(&self.root.join(".git"))?;
            self.initialize_private_repository()?;
            self.git.command("clean -ffdxq").run().await?;
            self.check_out_commit(commit).await
        };
        let result = reuse_files.await;
        if result.is_err() {
            copy::remove_path(&index)?;
            copy::remove_path(&self.root)?;
            fs::create_dir(&self.root).map_err(Error::map_io("create", &self.root))?;
        }
        result
    }

    /// Replaces the files of the base `old`, which must be unmodified, with those of the new base
    /// `new`.
    pub async fn switch_base(&self, old: &ObjectId, new: &ObjectId) -> Result<()> {
        let changes = self.staging.git.list_changes(old, new).await?;
        if changes.is_empty() {
            return Ok(());
        }
        self.last_status.lock().take();
        let is_plain_file = |change: &DiffEntry| {
            ![change.old_mode, change.new_mode].contains(&FileMode::GITLINK)
                && changes
                    .iter()
                    .filter(|other| {
                        other.path.starts_with(&change.path) || change.path.starts_with(&other.path)
                    })
                    .count()
                    == 1
        };
        if changes.len() > MAX_RESTORED_PATHS || !changes.iter().all(is_plain_file) {
            self.git
                .command("read-tree -m -u")
                .args([old, new])
                .run()
                .await?;
            return self.check_out_submodules(new).await;
        }
        let paths = changes.iter().map(|change| &*change.path);
        let parents = paths.clone().flat_map(|path| path.ancestors().skip(1));
        let new_directories: Vec<_> = parents
            .filter(|directory| !self.root.join(directory).exists())
            .collect();
        self.git
            .command("restore --staged --worktree --source")
            .arg(new)
            .arg("--")
            .args(paths.clone())
            .run()
            .await?;
        let mut watcher = self.watcher.lock();
        if let Some(active_watcher) = watcher.as_mut()
            && let Err(error) =
                active_watcher.mark_unchanged(&self.root, paths.chain(new_directories))
        {
            tracing::debug!(%error, "cannot update the watcher; the next status scans every file");
            *watcher = None;
        }
        Ok(())
    }

    /// Copies the index of the same files from another `metadata_directory`, if it has one.
    /// [`Self::set_base`] then reads only the files that have changed.
    pub fn copy_index_from(&self, metadata_directory: &Path) {
        let target = self.metadata_directory.join("index");
        if let Err(error) =
            crate::repository::copy_index(&metadata_directory.join("index"), &target)
        {
            tracing::debug!(%error, "cannot copy the index of a workspace");
        }
    }

    /// Makes `commit` the base, and changes no file.
    pub async fn set_base(&self, commit: &ObjectId) -> Result<()> {
        self.watcher.lock().take();
        self.git
            .command("read-tree --reset")
            .arg(commit)
            .run()
            .await?;
        self.git
            .command("update-index -q --ignore-submodules --refresh")
            .run_predicate()
            .await
            .map(drop)
    }

    /// Writes a tree that is `base`, the current base, with `modified` and `added` as they are on
    /// disk.
    pub async fn write_tree(
        &self,
        base: &ObjectId,
        modified: &[DiffEntry],
        added: &[PathBuf],
    ) -> Result<ObjectId> {
        let (removed, modified): (Vec<_>, Vec<_>) = modified
            .iter()
            .partition(|change| change.get_kind() == ChangeKind::Deleted);
        let mut entries = Vec::new();
        if !modified.is_empty() || !added.is_empty() {
            // The old entries determine which line endings and modes git keeps.
            let old_entries = modified
                .iter()
                .map(|change| (change.old_mode, &change.old_id, &*change.path));
            let git = self.create_temporary_index(old_entries).await?;
            let paths = modified.iter().map(|change| &change.path).chain(added);
            git.command("update-index --add --remove --replace -z --stdin")
                .with_input_records(paths)
                .run()
                .await?;
            let output = git.command("ls-files --stage -z").run().await?;
            entries.extend(
                output
                    .split_records()
                    .filter_map(|record| TreeEntry::parse(record, 1)),
            );
        }
        let removed: Vec<_> = removed.iter().map(|change| &*change.path).collect();
        self.git.edit_tree(base, &removed, &entries).await
    }

    /// Writes the new content of each path of `changes` to disk. The base is unchanged. Idempotent.
    pub async fn apply_changes(&self, changes: &[DiffEntry]) -> Result<()> {
        let (removed, written): (Vec<_>, Vec<_>) = changes
            .iter()
            .partition(|change| change.get_kind() == ChangeKind::Deleted);
        for change in removed {
            let parents = change
                .path
                .ancestors()
                .skip(1)
                .filter(|parent| parent.parent().is_some());
            // After an interrupted attempt, a link or a directory may already have replaced the
            // path.
            let is_replaced = parents
                .clone()
                .any(|parent| self.root.join(parent).is_symlink())
                || written
                    .iter()
                    .any(|other| other.path.starts_with(&change.path));
            if !is_replaced {
                copy::remove_path(&self.root.join(&change.path))?;
                for parent in parents {
                    // This fails at the first directory that is not empty.
                    if fs::remove_dir(self.root.join(parent)).is_err() {
                        break;
                    }
                }
            }
        }
        if !written.is_empty() {
            let entries = written
                .iter()
                .map(|change| (change.new_mode, &change.new_id, &*change.path));
            self.create_temporary_index(entries)
                .await?
                .command("checkout-index --all --force")
                .run()
                .await?;
        }
        Ok(())
    }

    /// Returns a context whose index has only `entries`.
    async fn create_temporary_index(
        &self,
        entries: impl Iterator<Item = (FileMode, &ObjectId, &Path)>,
    ) -> Result<GitContext> {
        let index = self.metadata_directory.join("scratch-index");
        copy::remove_path(&index)?;
        copy::remove_path(&index.with_extension("lock"))?;
        let git = self.git.with_variable("GIT_INDEX_FILE", index);
        let format_entry = |(mode, id, path): (FileMode, &ObjectId, &Path)| {
            let mut record = OsString::from(format!("{mode} {id}\t"));
            record.push(path);
            record
        };
        let records: Vec<_> = entries.map(format_entry).collect();
        if !records.is_empty() {
            git.command("update-index -z --index-info")
                .with_input_records(records)
                .run()
                .await?;
        }
        Ok(git)
    }

    /// Merges two commits without changing a file. The workspace supplies the `merge` attributes.
    pub async fn merge_commits(&self, ours: &ObjectId, theirs: &ObjectId) -> Result<MergeResult> {
        self.git.merge_commits(ours, theirs).await
    }

    /// Applies the change from the commit `base` to `tree` onto `target`, like [`Self::merge_commits`].
    pub async fn merge_change(
        &self,
        base: &ObjectId,
        tree: &ObjectId,
        target: &ObjectId,
    ) -> Result<MergeResult> {
        self.git.merge_change(base, tree, target).await
    }

    /// Calls [`GitContext::revert_changes`] with the workspace's `merge` attributes.
    pub async fn revert_changes(
        &self,
        commit: &ObjectId,
        changes: &[DiffEntry],
        target: &ObjectId,
    ) -> Result<MergeResult> {
        self.git.revert_changes(commit, changes, target).await
    }

    async fn list_submodules(&self, tree: &ObjectId) -> Result<Vec<Submodule>> {
        submodule::list_submodules(
            &self.git,
            &self.staging.repository,
            tree,
            &self.root,
            &self.metadata_directory,
        )
        .await
    }

    /// Resets the tracked files of each submodule to its commit in `tree`.
    pub async fn check_out_submodules(&self, tree: &ObjectId) -> Result<()> {
        for submodule in self.list_submodules(tree).await? {
            submodule.check_out_commit().await?;
        }
        Ok(())
    }

    /// Checks out the submodules of `tree` whose directories are empty.
    pub async fn check_out_missing_submodules(&self, tree: &ObjectId) -> Result<()> {
        for submodule in self
            .list_submodules(tree)
            .await?
            .iter()
            .filter(|submodule| submodule.is_empty())
        {
            submodule.check_out_commit().await?;
        }
        Ok(())
    }

    /// Lists the modified files and the untracked files inside the submodules of `tree`.
    pub async fn list_submodule_changes(
        &self,
        tree: &ObjectId,
    ) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let mut paths = (Vec::new(), Vec::new());
        for submodule in self
            .list_submodules(tree)
            .await?
            .iter()
            .filter(|submodule| !submodule.is_empty())
        {
            let (modified, untracked) = submodule.list_changed_paths().await?;
            paths.0.extend(modified);
            paths.1.extend(untracked);
        }
        Ok(paths)
    }
}
