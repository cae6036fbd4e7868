//! Creates, reopens and removes the workspaces that hold work. Each operation can be repeated after
//! a crash.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rowel_git::{ObjectId, Workspace, copy};
use rowel_process::run_blocking;

use super::setup::revert_setup_modifications;
use super::state::{ActiveWorkspaceState, WorkspaceState};
use super::{TaskWorkspace, WorkspaceManager};
use crate::branch::get_branch_name;
use crate::{Error, Result};

/// A larger ignored path is a build product, and is deleted with its workspace.
const MAX_PRESERVED_BYTES: u64 = 10_000_000;

/// The automatic merge of two commits, which an agent must complete.
pub struct PendingMerge {
    pub commit: ObjectId,
    pub parents: Vec<ObjectId>,
    pub conflicted_paths: Vec<PathBuf>,
}

impl<'w> WorkspaceManager<'w> {
    /// Returns true if the workspace `name` holds work.
    pub fn has_workspace(&self, name: &str) -> Result<bool> {
        let is_disposable = matches!(
            WorkspaceState::load(&self.get_metadata_directory(name))?,
            Some(WorkspaceState::Disposable)
        );
        Ok(!is_disposable
            && self.get_root(name).exists()
            && !is_incomplete_worktree(&self.get_root(name)))
    }

    /// Opens the workspace `name`. A missing one is created from its branch, from `merge`, or from
    /// the tip.
    pub async fn open_workspace(
        &'w self,
        name: &str,
        merge: Option<PendingMerge>,
    ) -> Result<TaskWorkspace<'w>> {
        let root = self.get_root(name);
        let metadata_directory = self.get_metadata_directory(name);
        let is_new = !self.has_workspace(name)?;
        let opened_at = SystemTime::now();
        tracing::debug!(name, is_new, "opening a workspace");
        if is_new {
            self.remove_workspace(name)?;
            self.wait_for_removals().await;
            WorkspaceState::Disposable.save(&metadata_directory)?;
        }
        let workspace = Workspace::open(&self.staging, root.clone(), metadata_directory.clone())?;
        let state = match WorkspaceState::load(&metadata_directory)? {
            Some(WorkspaceState::Active(state)) => *state,
            Some(WorkspaceState::Disposable) => {
                self.create_files(&workspace, name, merge.as_ref()).await?
            }
            None => self.recover_state(&workspace, name).await?,
        };
        let workspace = TaskWorkspace::new(self, name, workspace, state, is_new)?;
        if let Some(merge) = merge {
            workspace.update_state(|state| state.merge_parents = merge.parents)?;
            workspace.add_conflicts(&merge.conflicted_paths)?;
        }
        // Saves the recovered state of a git worktree before its `.git` file is replaced.
        workspace.update_state(|_| {})?;
        workspace.finish_pending_update().await?;
        self.staging.repository.unregister_worktree(&root)?;
        if !workspace.state.borrow().is_set_up {
            self.set_up_workspace(&workspace, get_creation_time(&root).unwrap_or(opened_at))
                .await?;
        }
        workspace.activate_workspace()?;
        if !is_new {
            workspace.reset_head_to_base().await?;
            workspace.import_branch_commits().await?;
        }
        Ok(workspace)
    }

    async fn create_files(
        &self,
        workspace: &Workspace,
        name: &str,
        merge: Option<&PendingMerge>,
    ) -> Result<ActiveWorkspaceState> {
        let tip = self.branch.get_tip();
        let branch = get_branch_name(name);
        let saved_work = self
            .staging
            .repository
            .get_branch_tip(&branch)
            .await?
            .filter(|_| merge.is_none());
        let base = match (merge, &saved_work) {
            (Some(merge), _) => merge.commit.clone(),
            (None, Some(commit)) => self
                .get_git()
                .find_merge_base(&tip, &[&commit.to_string()])
                .await?
                .unwrap_or(tip),
            (None, None) => tip,
        };
        self.check_out_files(workspace, &base).await?;
        workspace.set_head(&branch, &base)?;
        if let Some(commit) = &saved_work {
            workspace
                .apply_changes(&self.get_git().list_changes(&base, commit).await?)
                .await?;
        }
        Ok(ActiveWorkspaceState {
            known_branch_commits: Vec::from_iter(saved_work),
            ..ActiveWorkspaceState::new(base)
        })
    }

    async fn check_out_files(&self, workspace: &Workspace, commit: &ObjectId) -> Result<()> {
        let reusable_name = self.reusable_names.borrow_mut().pop();
        if let Some(name) = reusable_name {
            let result = workspace
                .check_out_reusing_files(
                    commit,
                    &self.get_root(&name),
                    &self.get_metadata_directory(&name),
                )
                .await;
            self.remove_workspace(&name)?;
            match result {
                Ok(()) => return Ok(()),
                Err(error) => {
                    tracing::debug!(%error, name, "cannot reuse the files of a workspace")
                }
            }
        }
        Ok(workspace.check_out_commit(commit).await?)
    }

    /// Derives the state of a directory that has none, such as a git worktree of an earlier
    /// release.
    async fn recover_state(
        &self,
        workspace: &Workspace,
        name: &str,
    ) -> Result<ActiveWorkspaceState> {
        let tip = self.branch.get_tip();
        let branch = format!("refs/heads/{}", get_branch_name(name));
        let base = match workspace.find_fork_point(&tip).await {
            Some(base) => Some(base),
            None => match self
                .staging
                .repository
                .git
                .resolve_revision(&branch)
                .await?
            {
                Some(commit) => {
                    self.get_git()
                        .find_merge_base(&tip, &[&commit.to_string()])
                        .await?
                }
                None => None,
            },
        };
        let base = base.ok_or_else(|| Error::UnknownBaseCommit {
            workspace: workspace.root.clone(),
        })?;
        let mut state = ActiveWorkspaceState::new(base.clone());
        state.conflicts = super::task_workspace::read_conflicts(
            &workspace.root,
            &workspace.list_unmerged_paths().await,
        );
        state.pending_update = Some((base.clone(), base));
        Ok(state)
    }

    async fn set_up_workspace(
        &self,
        task_workspace: &TaskWorkspace<'_>,
        checked_out_at: SystemTime,
    ) -> Result<()> {
        let workspace = &task_workspace.workspace;
        let base = task_workspace.get_base();
        let plan = self.create_setup_plan(&workspace.root);
        let before = workspace.get_status(&base).await?;
        // In an existing worktree, build tools could treat a copied cache as newer than the source
        // files.
        if task_workspace.is_new {
            self.reuse_caches(&workspace.root, &plan, checked_out_at)
                .await;
        }
        workspace.check_out_missing_submodules(&base).await?;
        let isolation = task_workspace.get_isolation();
        let mut failure = self.run_setup(workspace, &plan, &isolation).await?;
        if failure.is_some() {
            failure = self.run_setup(workspace, &plan, &isolation).await?;
        }
        let after = revert_setup_modifications(workspace, &base, &before).await?;
        // With conflict markers in a manifest, setup cannot succeed before the agent has run.
        let failure = failure.filter(|_| task_workspace.list_conflicts().is_empty());
        task_workspace.update_state(|state| {
            for directory in plan.list_dependency_directories() {
                state.artifacts.insert_path(&directory);
            }
            state
                .artifacts
                .record_changes(&workspace.root, &before, &after);
            state.is_set_up = failure.is_none();
        })?;
        match failure {
            Some(failure) => Err(Error::SetupFailed {
                command: failure.command,
                output: failure.output,
            }),
            None => Ok(()),
        }
    }

    /// Moves the ignored `paths` that agents created out of the workspace `name`, and returns their
    /// new directory.
    pub fn preserve_uncommitted_paths(
        &self,
        name: &str,
        paths: &[String],
    ) -> Result<Option<PathBuf>> {
        let directory = self.project_directory.join("uncommitted").join(name);
        for path in paths {
            let source = self.get_root(name).join(path);
            let target = directory.join(path);
            if source.exists() && copy::get_tree_size(&source, MAX_PRESERVED_BYTES).is_some() {
                copy::remove_path(&target)?;
                let result = fs::create_dir_all(target.parent().unwrap_or(&directory))
                    .and_then(|()| fs::rename(&source, &target));
                result.map_err(Error::map_io(format!("move {}", source.display())))?;
            }
        }
        Ok(directory.exists().then_some(directory))
    }

    /// Disposes of the workspace `name`, and deletes its branch unless the user has committed to it
    /// since the workspace was opened.
    pub async fn discard_workspace(&self, name: &str) -> Result<()> {
        let tip = self
            .staging
            .repository
            .get_branch_tip(&get_branch_name(name))
            .await?;
        let has_user_commit = match (
            WorkspaceState::load(&self.get_metadata_directory(name))?,
            tip,
        ) {
            (Some(WorkspaceState::Active(state)), Some(tip)) => {
                !state.known_branch_commits.contains(&tip)
            }
            _ => false,
        };
        self.staging
            .repository
            .unregister_worktree(&self.get_root(name))?;
        let root = self.get_root(name);
        if get_creation_time(&root).is_some() && !root.join(".gitmodules").exists() {
            WorkspaceState::Disposable.save(&self.get_metadata_directory(name))?;
            self.reusable_names.borrow_mut().push(name.to_owned());
        } else {
            self.remove_workspace(name)?;
        }
        if has_user_commit {
            return Ok(());
        }
        self.staging
            .repository
            .remove_stale_branch_lock(&get_branch_name(name))?;
        if let Err(error) = self
            .staging
            .repository
            .delete_branch(&get_branch_name(name))
            .await
        {
            tracing::warn!(%error, "cannot delete the branch of a merged task");
        }
        Ok(())
    }

    /// Removes the git worktree in which a killed run of an earlier release tried its merges. It
    /// holds no work.
    pub(super) async fn remove_legacy_merge_worktree(&self) -> Result<()> {
        let root = self.get_root(self.feature.as_str());
        self.staging.repository.unregister_worktree(&root)?;
        Ok(run_blocking(move || copy::remove_path(&root)).await?)
    }
}

/// Returns the creation time of `root`. No file in the workspace is older, even if it was reused
/// from another.
fn get_creation_time(root: &Path) -> Option<SystemTime> {
    root.metadata().and_then(|metadata| metadata.created()).ok()
}

/// Returns true for a git worktree whose creation was interrupted. Its missing files would appear
/// as deleted.
fn is_incomplete_worktree(root: &Path) -> bool {
    let git_file = fs::read_to_string(root.join(".git")).unwrap_or_default();
    let git_directory = git_file
        .strip_prefix("gitdir:")
        .map(|path| root.join(path.trim()));
    git_directory.is_some_and(|directory| directory.is_dir() && !directory.join("index").exists())
}
