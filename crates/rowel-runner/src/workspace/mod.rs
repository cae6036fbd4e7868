//! The workspaces of one feature run, under `worktrees/PROJECT-HASH/` in the data directory.
//!
//! | Path | Content |
//! |---|---|
//! | `A-0001/` | The workspace of a task |
//! | `A-check-1/` | A clean checkout, on which checks and hooks run |
//! | `A.git/` | The staging repository, with each workspace's index and state under `workspaces/` |
//! | `uncommitted/A-0001/` | The ignored files that the agents of a merged task created |

mod artifacts;
mod check_pool;
mod environment;
mod feedback;
mod inspection;
mod lifecycle;
mod sandbox_policy;
mod setup;
mod state;
mod stored;
mod task_branch;
mod task_workspace;
mod virtual_environment;

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rowel_dispatch::Dispatcher;
use rowel_git::{GitContext, Repository, StagingRepository, copy};
use rowel_plan::FeatureId;
use rowel_process::{PortAllocator, Sandbox};
use rowel_store::DataDirectory;
use tempfile::TempDir;
use tokio::task::JoinHandle;

use self::artifacts::ArtifactPaths;
use self::check_pool::CleanCheckoutPool;
pub use self::check_pool::{CleanCheckout, SetupOutcome};
pub use self::feedback::{Feedback, FeedbackKind};
pub use self::inspection::{find_linked_checkout, find_task_workspace, is_inside_workspace};
pub use self::lifecycle::PendingMerge;
pub use self::sandbox_policy::create_sandbox;
use self::state::WorkspaceState;
pub use self::stored::StoredWorkspace;
pub use self::task_workspace::{TaskWorkspace, WorkspaceSnapshot};
use crate::branch::FeatureBranch;
use crate::project_paths::ProjectPaths;
use crate::secrets::KnownSecrets;
use crate::{Error, Result};

const INCLUDE_FILE: &str = ".worktreeinclude";

pub struct WorkspaceManager<'w> {
    pub dispatcher: &'w Dispatcher,
    pub paths: ProjectPaths,
    pub staging: Arc<StagingRepository>,
    pub branch: FeatureBranch,
    pub known_secrets: KnownSecrets,
    feature: FeatureId,
    project_directory: PathBuf,
    /// The rules that all workspaces share. `None` if the sandbox is disabled.
    sandbox: Option<Sandbox>,
    /// The ignored paths of the checkout that `.worktreeinclude` names.
    included_paths: Vec<PathBuf>,
    /// What setup and checks have created in clean checkouts.
    artifacts: Arc<Mutex<ArtifactPaths>>,
    check_pool: CleanCheckoutPool,
    ports: PortAllocator,
    temporary_directory: TempDir,
    /// The disposable workspaces whose files a new one can reuse, which is faster than a checkout.
    reusable_names: RefCell<Vec<String>>,
    pending_removals: RefCell<Vec<JoinHandle<()>>>,
}

impl<'w> WorkspaceManager<'w> {
    /// Opens the feature's branch, and removes the disposable workspaces that a killed run left.
    pub async fn open(
        dispatcher: &'w Dispatcher,
        repository: Repository,
        paths: ProjectPaths,
        feature: &FeatureId,
        mut sandbox: Option<Sandbox>,
    ) -> Result<Self> {
        let project_directory = create_project_directory(dispatcher, &paths.layout.root)?;
        let has_include_file = paths
            .prefix
            .ancestors()
            .any(|directory| repository.root.join(directory).join(INCLUDE_FILE).is_file());
        let included_paths = if has_include_file {
            repository.list_ignored_matches(INCLUDE_FILE).await?
        } else {
            Vec::new()
        };
        let staging = Arc::new(
            StagingRepository::open(repository, project_directory.join(format!("{feature}.git")))
                .await?,
        );
        // A task's own file is ahead of the user's copy, and a feature's generated parts are
        // written again.
        staging.set_preferred_merge_sides(&paths.list_task_globs(), &paths.list_feature_globs())?;
        if let Some(sandbox) = &mut sandbox {
            sandbox_policy::deny_checkout(sandbox, &staging, &dispatcher.environment).await?;
            sandbox.allow_reading(&project_directory);
        }
        let system_directory = dispatcher
            .environment
            .get_path_variable("TMPDIR")
            .filter(|path| path.is_dir())
            .unwrap_or("/tmp".into());
        let temporary_directory = TempDir::with_prefix_in("rowel-", &system_directory).map_err(
            Error::map_io(format!(
                "create a temporary directory in {}",
                system_directory.display()
            )),
        )?;
        let workspaces = Self {
            branch: FeatureBranch::open(&staging, feature, &project_directory).await?,
            known_secrets: KnownSecrets::collect_secrets(
                dispatcher,
                &staging.repository.root,
                &included_paths,
            ),
            artifacts: Arc::new(Mutex::new(ArtifactPaths::from_included(&included_paths))),
            feature: feature.clone(),
            check_pool: CleanCheckoutPool::default(),
            ports: PortAllocator::default(),
            pending_removals: RefCell::default(),
            reusable_names: RefCell::default(),
            dispatcher,
            paths,
            staging,
            project_directory,
            sandbox,
            included_paths,
            temporary_directory,
        };
        workspaces.remove_disposable_workspaces().await?;
        workspaces.remove_legacy_merge_worktree().await?;
        Ok(workspaces)
    }

    pub fn get_git(&self) -> &GitContext {
        &self.staging.git
    }

    /// Returns the name of this feature's workspace with `suffix`, which is a task's id or a
    /// purpose.
    pub fn get_name(&self, suffix: impl std::fmt::Display) -> String {
        format!("{}-{suffix}", self.feature)
    }

    pub fn get_root(&self, name: &str) -> PathBuf {
        self.project_directory.join(name)
    }

    fn get_metadata_root(&self) -> PathBuf {
        self.staging.directory.join("workspaces")
    }

    fn get_metadata_directory(&self, name: &str) -> PathBuf {
        self.get_metadata_root().join(name)
    }

    /// Marks the workspace as disposable, and deletes it in the background.
    fn remove_workspace(&self, name: &str) -> Result<()> {
        let root = self.get_root(name);
        let metadata_directory = self.get_metadata_directory(name);
        WorkspaceState::Disposable.save(&metadata_directory)?;
        self.reusable_names
            .borrow_mut()
            .retain(|reusable_name| reusable_name != name);
        self.pending_removals
            .borrow_mut()
            .push(tokio::task::spawn_blocking(move || {
                if let Err(error) =
                    copy::remove_path(&root).and_then(|()| copy::remove_path(&metadata_directory))
                {
                    tracing::warn!(
                        error = rowel_core::format_error_chain(&error),
                        "cannot remove a workspace"
                    );
                }
            }));
        Ok(())
    }

    async fn remove_disposable_workspaces(&self) -> Result<()> {
        self.wait_for_removals().await;
        for entry in fs::read_dir(self.get_metadata_root())
            .into_iter()
            .flatten()
            .flatten()
        {
            if let Some(WorkspaceState::Disposable) = WorkspaceState::load(&entry.path())? {
                self.remove_workspace(&entry.file_name().to_string_lossy())?;
            }
        }
        self.wait_for_removals().await;
        Ok(())
    }

    async fn wait_for_removals(&self) {
        for result in futures_util::future::join_all(self.pending_removals.take()).await {
            if let Err(error) = result {
                tracing::warn!(%error, "the removal of a workspace panicked");
            }
        }
    }

    /// Removes the clean checkouts, and the staging repository unless a workspace still needs it.
    pub async fn close(&self) -> Result<()> {
        self.check_pool.close().await;
        self.remove_disposable_workspaces().await?;
        if fs::read_dir(self.get_metadata_root())
            .into_iter()
            .flatten()
            .next()
            .is_none()
        {
            let directory = self.staging.directory.clone();
            rowel_process::run_blocking(move || copy::remove_path(&directory)).await?;
        }
        Ok(())
    }
}

/// Returns the directory for the workspaces of the project at `project_root`.
pub fn get_project_directory(data_directory: &DataDirectory, project_root: &Path) -> PathBuf {
    data_directory
        .join("worktrees")
        .join(crate::project_paths::format_directory_name(project_root))
}

/// Creates the directory for the workspaces of the project at `project_root`, and links it to that
/// project.
pub fn create_project_directory(dispatcher: &Dispatcher, project_root: &Path) -> Result<PathBuf> {
    let directory = get_project_directory(&dispatcher.data_directory, project_root);
    let link_file = directory.join(rowel_history::PROJECT_LINK_FILE);
    let create = || {
        if !link_file.exists() {
            rowel_store::file::replace_atomically(
                &link_file,
                project_root.as_os_str().as_encoded_bytes(),
            )?;
        }
        directory.canonicalize()
    };
    create().map_err(Error::map_io(format!("create {}", directory.display())))
}
