//! Reads a task's workspace from another process, while a run may be using it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rowel_git::{ObjectId, StagingRepository, Workspace};
use rowel_plan::{FeatureId, TaskId};
use rowel_store::DataDirectory;

use super::get_project_directory;
use super::state::{ActiveWorkspaceState, WorkspaceState};
use crate::Result;
use crate::branch::get_branch_name;

/// A workspace that holds work.
pub struct StoredWorkspace {
    pub root: PathBuf,
    name: String,
    metadata_directory: PathBuf,
    state: Box<ActiveWorkspaceState>,
}

impl StoredWorkspace {
    /// Returns the workspace of `task_id` in the project at `project_root`, if it holds work.
    pub fn find(
        data_directory: &DataDirectory,
        project_root: &Path,
        feature: &FeatureId,
        task_id: TaskId,
    ) -> Result<Option<Self>> {
        let directory = get_project_directory(data_directory, project_root);
        let name = format!("{feature}-{task_id}");
        let root = directory.join(&name);
        let metadata_directory = directory.join(format!("{feature}.git/workspaces/{name}"));
        Ok(match WorkspaceState::load(&metadata_directory)? {
            Some(WorkspaceState::Active(state)) if root.is_dir() => Some(Self {
                root,
                name,
                metadata_directory,
                state,
            }),
            _ => None,
        })
    }

    /// Returns the base commit and the tree of the current files. Objects and the index are written
    /// only to `scratch`. `tip` is that of the feature's branch.
    pub async fn create_snapshot(
        &self,
        scratch: &Arc<StagingRepository>,
        tip: &ObjectId,
    ) -> Result<(ObjectId, ObjectId)> {
        let metadata_directory = scratch.directory.join("workspace");
        let workspace = Workspace::open(scratch, self.root.clone(), metadata_directory)?;
        let mut base = self.state.base.clone();
        // Someone may have merged the feature's branch in the private repository.
        if !workspace.is_head_at(&get_branch_name(&self.name), &base)
            && let Some(fork_point) = workspace.find_fork_point(tip).await
            && scratch.git.is_ancestor(&base, &fork_point).await?
        {
            base = fork_point;
        }
        workspace.copy_index_from(&self.metadata_directory);
        workspace.set_base(&base).await?;
        let mut status = workspace.get_status(&base).await?;
        let artifacts = &self.state.artifacts;
        status
            .untracked
            .retain(|path| !artifacts.contains_path(&self.root, path));
        let tree = workspace
            .write_tree(&base, &status.modified, &status.untracked)
            .await?;
        Ok((base, tree))
    }
}
