//! Locates workspaces for queries, which open no staging repository.

use std::path::{Path, PathBuf};

use rowel_plan::{FeatureId, TaskId};
use rowel_store::{DataDirectory, Environment};

use super::get_project_directory;
use super::state::WorkspaceState;
use crate::Result;

/// Returns the root of the workspace of `task_id`, if it holds work.
pub fn find_task_workspace(
    environment: &Environment,
    feature: &FeatureId,
    task_id: TaskId,
) -> Result<Option<PathBuf>> {
    let data_directory = DataDirectory::from_environment(environment);
    let project_directory = get_project_directory(&data_directory, environment.find_project_root());
    let name = format!("{feature}-{task_id}");
    let Ok(root) = project_directory.join(&name).canonicalize() else {
        return Ok(None);
    };
    let metadata_directory = project_directory.join(format!("{feature}.git/workspaces/{name}"));
    Ok(match WorkspaceState::load(&metadata_directory)? {
        Some(WorkspaceState::Disposable) => None,
        _ => Some(root),
    })
}

/// Returns true if `directory` is inside a workspace, even in a sandbox with another data directory.
pub fn is_inside_workspace(directory: &Path) -> bool {
    directory
        .ancestors()
        .any(|ancestor| ancestor.join(rowel_history::PROJECT_LINK_FILE).exists())
}

/// Returns the project's directory in the user's checkout, if the working directory of
/// `environment` is inside a workspace.
pub fn find_linked_checkout(environment: &Environment) -> Option<PathBuf> {
    // A link file in any other directory may belong to an untrusted repository.
    let workspaces = DataDirectory::from_environment(environment)
        .join("worktrees")
        .canonicalize()
        .ok()?;
    let cwd = environment.cwd.canonicalize().ok()?;
    let project_directory = cwd
        .ancestors()
        .find(|directory| directory.parent() == Some(&workspaces))?;
    let checkout =
        std::fs::read_to_string(project_directory.join(rowel_history::PROJECT_LINK_FILE)).ok()?;
    Path::new(&checkout).is_dir().then(|| checkout.into())
}
