//! The workspace in which agents work on one task.
//!
//! The work is the difference between the files and the base commit. An agent's own commits do not
//! count.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rowel_dispatch::JobIsolation;
use rowel_git::{DiffEntry, GitContext, MergeResult, ObjectId, Workspace};

use super::WorkspaceManager;
use super::environment::WorkspaceResources;
use super::state::{ActiveWorkspaceState, MergeConflict, WorkspaceState};
use crate::branch::get_branch_name;
use crate::checks::CheckFilter;
use crate::optional_file;
use crate::{CheckResult, ProgressCallback, Result};

const MAX_CONFLICTED_FILE_BYTES: usize = 64 << 20;

pub struct TaskWorkspace<'w> {
    pub workspaces: &'w WorkspaceManager<'w>,
    pub name: String,
    /// Whether its files were created in this run.
    pub is_new: bool,
    pub(super) workspace: Workspace,
    pub(super) state: RefCell<ActiveWorkspaceState>,
    /// Until this is set, a crash leaves the workspace disposable.
    is_active: Cell<bool>,
    resources: WorkspaceResources,
    last_snapshot: RefCell<Option<WorkspaceSnapshot>>,
}

/// The files of a workspace as a tree, and what could not be put into it.
#[derive(Clone, Debug)]
pub struct WorkspaceSnapshot {
    pub tree: ObjectId,
    /// The violations of the diff gate that the tree does not show.
    pub violations: Vec<String>,
    /// The new ignored paths that neither setup nor checks create.
    pub uncommitted_paths: Vec<PathBuf>,
    /// Whether HEAD in the private repository no longer contains the base.
    has_left_base: bool,
}

fn has_conflict_markers(path: &Path) -> bool {
    let bytes = rowel_store::file::read_bytes(path, MAX_CONFLICTED_FILE_BYTES);
    optional_file::ok_or_log(bytes, path)
        .unwrap_or_default()
        .split(|&byte| byte == b'\n')
        .any(|line| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> "))
}

pub(super) fn read_conflicts(root: &Path, paths: &[PathBuf]) -> Vec<MergeConflict> {
    let read_conflict = |path: &PathBuf| MergeConflict {
        path: path.to_string_lossy().into_owned(),
        had_markers: has_conflict_markers(&root.join(path)),
    };
    paths.iter().map(read_conflict).collect()
}

impl<'w> TaskWorkspace<'w> {
    pub(super) fn new(
        workspaces: &'w WorkspaceManager<'w>,
        name: &str,
        workspace: Workspace,
        state: ActiveWorkspaceState,
        is_new: bool,
    ) -> Result<Self> {
        Ok(Self {
            resources: workspaces.allocate_resources(name)?,
            name: name.to_owned(),
            state: RefCell::new(state),
            is_active: Cell::new(!is_new),
            last_snapshot: RefCell::new(None),
            workspaces,
            workspace,
            is_new,
        })
    }

    pub fn get_root(&self) -> &Path {
        &self.workspace.root
    }

    pub fn get_git(&self) -> &GitContext {
        self.workspaces.get_git()
    }

    pub fn get_branch(&self) -> String {
        get_branch_name(&self.name)
    }

    pub fn get_base(&self) -> ObjectId {
        self.state.borrow().base.clone()
    }

    pub fn get_isolation(&self) -> JobIsolation {
        self.workspaces.create_isolation(
            self.get_root(),
            &self.resources,
            &self.workspaces.create_setup_plan(self.get_root()),
        )
    }

    pub(super) fn update_state(
        &self,
        update: impl FnOnce(&mut ActiveWorkspaceState),
    ) -> Result<()> {
        update(&mut self.state.borrow_mut());
        if self.is_active.get() {
            WorkspaceState::Active(Box::new(self.state.borrow().clone()))
                .save(&self.workspaces.get_metadata_directory(&self.name))
        } else {
            Ok(())
        }
    }

    /// Persists the state. After this call the workspace is discarded only when its work is merged.
    pub(super) fn activate_workspace(&self) -> Result<()> {
        self.workspace.set_branch(
            &self.workspaces.branch.name,
            &self.workspaces.branch.get_tip(),
        )?;
        if self.is_active.replace(true) {
            Ok(())
        } else {
            self.update_state(|_| {})
        }
    }

    pub fn get_commit_message(&self) -> Option<String> {
        self.state.borrow().commit_message.clone()
    }

    pub fn set_commit_message(&self, message: &str) -> Result<()> {
        self.update_state(|state| state.commit_message = Some(message.to_owned()))
    }

    /// Returns the parents of the commit if this workspace merges the base branch, and else
    /// nothing.
    pub fn get_merge_parents(&self) -> Vec<ObjectId> {
        self.state.borrow().merge_parents.clone()
    }

    pub async fn create_snapshot(&self) -> Result<WorkspaceSnapshot> {
        let workspace = &self.workspace;
        let root = self.get_root();
        let has_left_base = !self.sync_base_with_head().await?;
        let base = self.get_base();
        let mut status = workspace.get_status(&base).await?;
        let is_task_change = |path: &PathBuf| {
            !self.state.borrow().artifacts.contains_path(root, path)
                && !self.workspaces.artifacts.lock().contains_path(root, path)
        };
        status.untracked.retain(is_task_change);
        let tree = workspace
            .write_tree(&base, &status.modified, &status.untracked)
            .await?;

        let mut violations = Vec::new();
        if has_left_base {
            let branch = self.get_branch();
            let base = base.to_short_hex();
            violations.push(format!(
                "HEAD no longer contains {base}, on which the work is based; switch back to {branch}"
            ));
        }
        for path in status
            .nested_repositories
            .iter()
            .filter(|path| is_task_change(path))
        {
            violations.push(format!(
                "{}: it is a nested git repository; remove its .git, or all of it",
                path.display()
            ));
        }
        for path in self
            .state
            .borrow()
            .conflicts
            .iter()
            .map(|conflict| &conflict.path)
        {
            if has_conflict_markers(&root.join(path)) {
                violations.push(format!("{path}: it still has conflict markers"));
            }
        }
        let mut uncommitted_paths = status.ignored;
        match workspace.list_submodule_changes(&tree).await {
            Ok((modified, untracked)) => {
                violations.extend(modified.iter().map(|path| format!("{}: it is in a submodule, which a task cannot change", path.display())));
                uncommitted_paths.extend(untracked);
            }
            Err(rowel_git::Error::MissingSubmoduleCommit { path, commit }) => violations.push(format!(
                "{}: the submodule is at {commit}, which exists only in this workspace; check out its original commit",
                path.display()
            )),
            Err(error) => return Err(error.into()),
        }
        uncommitted_paths.retain(|path| {
            is_task_change(path)
                && !self.workspaces.paths.is_plan_file(path)
                && !self.workspaces.paths.is_rowel_directory(path)
        });
        let unreported = uncommitted_paths
            .iter()
            .filter(|path| !self.was_reported_as_ignored(path));
        let unreported = unreported
            .map(|path| path.to_string_lossy().into_owned())
            .collect_vec();
        if !unreported.is_empty() {
            self.update_state(|state| state.reported_ignored_paths.extend(unreported))?;
        }
        let snapshot = WorkspaceSnapshot {
            tree,
            violations,
            uncommitted_paths,
            has_left_base,
        };
        self.last_snapshot.replace(Some(snapshot.clone()));
        Ok(snapshot)
    }

    /// Advances the base if someone has merged the feature's branch in the private repository.
    ///
    /// Returns false if HEAD has left the base, so that the files may lack other tasks' work.
    async fn sync_base_with_head(&self) -> Result<bool> {
        let base = self.get_base();
        let tip = self.workspaces.branch.get_tip();
        if self.workspace.is_head_at(&self.get_branch(), &base) {
            return Ok(true);
        }
        let newest = if self.get_git().is_ancestor(&base, &tip).await? {
            &tip
        } else {
            &base
        };
        self.add_conflicts(&self.workspace.list_unmerged_paths().await)?;
        let Some(fork_point) = self
            .workspace
            .find_fork_point(newest)
            .await
            .filter(|commit| *commit != base)
        else {
            return Ok(true);
        };
        if !self.get_git().is_ancestor(&base, &fork_point).await? {
            return Ok(false);
        }
        self.update_state(|state| {
            state.base = fork_point;
            state.pending_update = Some((base.clone(), base));
        })?;
        self.finish_pending_update().await?;
        Ok(true)
    }

    /// Returns the tree of the last snapshot, unless rowel has changed a file outside the plan
    /// since.
    pub fn get_last_tree(&self) -> Option<ObjectId> {
        self.last_snapshot
            .borrow()
            .as_ref()
            .map(|snapshot| snapshot.tree.clone())
    }

    pub fn has_diverged_from_base(&self) -> bool {
        self.last_snapshot
            .borrow()
            .as_ref()
            .is_some_and(|snapshot| snapshot.has_left_base)
    }

    pub fn has_violations(&self) -> bool {
        self.last_snapshot
            .borrow()
            .as_ref()
            .is_some_and(|snapshot| !snapshot.violations.is_empty())
    }

    /// Returns the uncommitted paths of the last snapshot, without those that checks have created
    /// since.
    pub fn list_uncommitted_paths(&self) -> Vec<PathBuf> {
        let paths = self
            .last_snapshot
            .borrow()
            .iter()
            .flat_map(|snapshot| snapshot.uncommitted_paths.clone())
            .collect_vec();
        paths
            .into_iter()
            .filter(|path| {
                !self
                    .workspaces
                    .artifacts
                    .lock()
                    .contains_path(self.get_root(), path)
            })
            .collect()
    }

    pub fn was_reported_as_ignored(&self, path: &Path) -> bool {
        let reported = &self.state.borrow().reported_ignored_paths;
        path.ancestors()
            .any(|path| reported.contains(&*path.to_string_lossy()))
    }

    pub fn is_modified_by_checks(&self, path: &Path) -> bool {
        self.workspaces.artifacts.lock().is_modified(path)
    }

    pub fn contains_secret(&self, text: &str) -> bool {
        !self.workspaces.known_secrets.find_secrets(text).is_empty()
    }

    pub async fn apply_changes(&self, changes: &[DiffEntry]) -> Result<()> {
        if !changes.is_empty() {
            self.workspace.apply_changes(changes).await?;
            self.create_snapshot().await?;
        }
        Ok(())
    }

    /// Runs the checks on the current files, unless all of them have already run on the same tree.
    pub async fn run_probe_checks(
        &self,
        filter: CheckFilter,
        on_progress: ProgressCallback<'_>,
    ) -> Result<Vec<CheckResult>> {
        let tree = self.create_snapshot().await?.tree;
        if let Some(results) = self.workspaces.find_check_results(&tree) {
            return Ok(results);
        }
        let commit = self
            .get_git()
            .create_commit(&tree, &[&self.get_base()], &self.name)
            .await?;
        self.workspaces
            .run_checks(&commit, Some(filter), on_progress)
            .await
    }

    /// Applies the change from the base to `tree` onto `new_base`, and changes no file.
    pub async fn merge_onto(&self, tree: &ObjectId, new_base: &ObjectId) -> Result<MergeResult> {
        Ok(self
            .workspace
            .merge_change(&self.get_base(), tree, new_base)
            .await?)
    }

    /// Makes `new_base` the base, and changes the files from `tree` to the result of
    /// [`Self::merge_onto`].
    pub async fn rebase_onto(
        &self,
        tree: &ObjectId,
        new_base: &ObjectId,
        merge: &MergeResult,
    ) -> Result<()> {
        self.update_state(|state| {
            state.base = new_base.clone();
            state.pending_update = Some((tree.clone(), merge.tree.clone()));
            // Whether they have markers is known only after the update.
            let paths = merge
                .conflicted_paths
                .iter()
                .map(|path| path.to_string_lossy().into_owned());
            state.conflicts.extend(paths.map(|path| MergeConflict {
                path,
                had_markers: false,
            }));
        })?;
        tracing::debug!(workspace = self.name, %new_base, "rebasing");
        self.finish_pending_update().await?;
        self.add_conflicts(&merge.conflicted_paths)?;
        self.create_snapshot().await.map(drop)
    }

    pub(super) async fn finish_pending_update(&self) -> Result<()> {
        let Some((old_tree, new_tree)) = self.state.borrow().pending_update.clone() else {
            return Ok(());
        };
        let workspace = &self.workspace;
        let base = self.get_base();
        let changes = self.get_git().list_changes(&old_tree, &new_tree).await?;
        workspace.apply_changes(&changes).await?;
        if changes
            .iter()
            .any(|change| change.new_mode == rowel_git::FileMode::GITLINK)
        {
            workspace.check_out_submodules(&new_tree).await?;
        }
        workspace.set_base(&base).await?;
        workspace.set_head(&self.get_branch(), &base)?;
        workspace.set_branch(
            &self.workspaces.branch.name,
            &self.workspaces.branch.get_tip(),
        )?;
        self.update_state(|state| state.pending_update = None)
    }

    pub(super) fn add_conflicts(&self, paths: &[PathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let conflicts = read_conflicts(self.get_root(), paths);
        self.update_state(|state| {
            state
                .conflicts
                .retain(|old| conflicts.iter().all(|new| new.path != old.path));
            state.conflicts.extend(conflicts);
        })
    }

    /// Lists the conflicted paths, without those whose markers someone has removed.
    pub fn list_conflicts(&self) -> Vec<String> {
        let conflicts = self.state.borrow().conflicts.clone().into_iter();
        let unresolved = conflicts.filter(|conflict| {
            !conflict.had_markers || has_conflict_markers(&self.get_root().join(&conflict.path))
        });
        unresolved.map(|conflict| conflict.path).collect()
    }

    pub fn mark_conflicts_resolved(&self) -> Result<()> {
        self.update_state(|state| state.conflicts.clear())
    }

    /// Moves HEAD of the private repository to the base, so that agents see the work with `git
    /// diff`.
    pub(super) async fn reset_head_to_base(&self) -> Result<()> {
        if !self.create_snapshot().await?.has_left_base {
            self.workspace
                .set_head(&self.get_branch(), &self.get_base())?;
        }
        Ok(())
    }

    /// Moves HEAD of the private repository to `commit`, which has the files of `snapshot`, for the
    /// user to work on.
    pub async fn reset_head_to_commit(
        &self,
        snapshot: &WorkspaceSnapshot,
        commit: &ObjectId,
    ) -> Result<()> {
        if !snapshot.has_left_base {
            self.workspace
                .reset_head(&self.get_branch(), commit)
                .await?;
        }
        Ok(self.workspace.set_branch(
            &self.workspaces.branch.name,
            &self.workspaces.branch.get_tip(),
        )?)
    }
}
