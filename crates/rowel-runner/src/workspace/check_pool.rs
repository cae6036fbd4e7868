//! Clean checkouts of commits, on which checks and hooks run.
//!
//! A checkout is reused. In between, everything in it is restored except installed dependencies and
//! build caches.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rowel_dispatch::JobIsolation;
use rowel_git::{ObjectId, Workspace, WorkspaceStatus};
use tokio::sync::{Mutex, RwLock};
use tokio::task::JoinHandle;

use super::WorkspaceManager;
use super::environment::WorkspaceResources;
use super::setup::{SetupPlan, revert_setup_modifications};
use super::state::WorkspaceState;
use crate::checks::{self, CheckFilter, CommandRunner};
use crate::{CheckResult, ProgressCallback, ProgressEvent, Result};

/// The result of running setup in a clean checkout.
pub enum SetupOutcome {
    /// The environment and the sandbox for further commands.
    Ready(JobIsolation),
    /// The result of the failed command.
    Failed(CheckResult),
}

#[derive(Default)]
pub struct CleanCheckoutPool {
    /// Each task cleans one checkout, and yields `None` if that failed.
    idle: RefCell<Vec<JoinHandle<Option<CleanCheckout>>>>,
    created_count: Cell<usize>,
    /// Checks share this lock. The second run of a failed check holds it exclusively.
    running_checks: RwLock<()>,
    /// Serializes the workspaces that copy caches from an idle checkout.
    cache_source_lock: Mutex<()>,
    /// The results of all checks, by tree.
    results_by_tree: RefCell<HashMap<ObjectId, Vec<CheckResult>>>,
}

pub struct CleanCheckout {
    pub workspace: Workspace,
    /// The commit that is checked out.
    pub commit: ObjectId,
    resources: WorkspaceResources,
    created_at: SystemTime,
    /// The gitignore patterns of the directories that cleaning keeps.
    kept_patterns: Vec<String>,
}

impl CleanCheckoutPool {
    async fn take_idle_checkout(&self) -> Option<CleanCheckout> {
        loop {
            let cleanup_task = self.idle.borrow_mut().pop()?;
            match cleanup_task.await {
                Ok(Some(checkout)) => return Some(checkout),
                Ok(None) => {}
                Err(error) => tracing::debug!(%error, "the cleanup of a checkout panicked"),
            }
        }
    }

    /// Waits until no checkout is being cleaned, and drops them all.
    pub async fn close(&self) {
        while self.take_idle_checkout().await.is_some() {}
    }
}

impl CleanCheckout {
    /// Checks out `commit`. No tracked file may be modified.
    pub async fn check_out_commit(&mut self, commit: &ObjectId) -> Result<()> {
        self.workspace.switch_base(&self.commit, commit).await?;
        self.commit = commit.clone();
        Ok(())
    }

    fn preserve_dependency_directories(&mut self, plan: &SetupPlan) {
        let escape = |path: PathBuf| format!("/{}/", path.to_string_lossy().replace('[', r"\["));
        self.kept_patterns = plan
            .list_dependency_directories()
            .into_iter()
            .map(escape)
            .collect();
        if plan
            .toolchains
            .iter()
            .any(|toolchain| toolchain.manager.is_node())
        {
            self.kept_patterns.push("node_modules/".into());
        }
    }
}

impl WorkspaceManager<'_> {
    /// Calls `action` with a clean checkout of `commit`, on which setup has not run.
    pub async fn with_checkout<T>(
        &self,
        commit: &ObjectId,
        action: impl AsyncFnOnce(&mut CleanCheckout) -> Result<T>,
    ) -> Result<T> {
        let mut checkout = match self.check_pool.take_idle_checkout().await {
            Some(checkout) => checkout,
            None => self.create_checkout(commit).await?,
        };
        checkout.check_out_commit(commit).await?;
        let value = action(&mut checkout).await?;
        self.release_checkout(checkout);
        Ok(value)
    }

    async fn create_checkout(&self, commit: &ObjectId) -> Result<CleanCheckout> {
        let number = self.check_pool.created_count.get() + 1;
        self.check_pool.created_count.set(number);
        let name = self.get_name(format!("check-{number}"));
        let created_at = SystemTime::now();
        let metadata_directory = self.get_metadata_directory(&name);
        WorkspaceState::Disposable.save(&metadata_directory)?;
        let workspace = Workspace::open(&self.staging, self.get_root(&name), metadata_directory)?;
        workspace.check_out_commit(commit).await?;
        Ok(CleanCheckout {
            workspace,
            commit: commit.clone(),
            resources: self.allocate_resources(&name)?,
            created_at,
            kept_patterns: Vec::new(),
        })
    }

    /// Cleans `checkout` in the background.
    fn release_checkout(&self, checkout: CleanCheckout) {
        self.check_pool
            .idle
            .borrow_mut()
            .push(tokio::spawn(async move {
                let result = checkout
                    .workspace
                    .restore_base(&checkout.commit, &checkout.kept_patterns)
                    .await;
                match result {
                    Ok(()) => Some(checkout),
                    Err(error) => {
                        tracing::debug!(%error, "cannot clean a checkout; discarding it");
                        None
                    }
                }
            }));
    }

    /// Copies caches into the new workspace at `root`, from an idle checkout if there is one.
    pub(super) async fn reuse_caches(
        &self,
        root: &Path,
        plan: &SetupPlan,
        checked_out_at: SystemTime,
    ) {
        if plan
            .toolchains
            .iter()
            .filter_map(|toolchain| toolchain.get_cache_directory())
            .all(|path| root.join(path).exists())
        {
            return;
        }
        let _cache_source_lock = self.check_pool.cache_source_lock.lock().await;
        let cache_source = self.check_pool.take_idle_checkout().await;
        self.copy_caches(
            root,
            plan,
            cache_source
                .as_ref()
                .map(|cache_source| &*cache_source.workspace.root),
            checked_out_at,
        )
        .await;
        if let Some(checkout) = cache_source {
            let idle_task = tokio::spawn(async { Some(checkout) });
            self.check_pool.idle.borrow_mut().push(idle_task);
        }
    }

    /// Runs setup in `checkout`.
    pub async fn set_up_checkout(&self, checkout: &mut CleanCheckout) -> Result<SetupOutcome> {
        let plan = self.create_setup_plan(&checkout.workspace.root);
        checkout.preserve_dependency_directories(&plan);
        let workspace = &checkout.workspace;
        workspace.set_head(&self.branch.name, &checkout.commit)?;
        self.reuse_caches(&workspace.root, &plan, checkout.created_at)
            .await;
        let isolation = self.create_isolation(&workspace.root, &checkout.resources, &plan);
        let failure = self.run_setup(workspace, &plan, &isolation).await?;
        if self.has_setup(&plan) {
            revert_setup_modifications(workspace, &checkout.commit, &WorkspaceStatus::default())
                .await?;
        }
        Ok(match failure {
            Some(failure) => SetupOutcome::Failed(failure),
            None => SetupOutcome::Ready(isolation),
        })
    }

    /// Runs setup and the checks that `filter` selects on a clean checkout of `commit`, or only
    /// setup for `None`.
    ///
    /// After a failure they run once more, with no other check running.
    pub async fn run_checks(
        &self,
        commit: &ObjectId,
        filter: Option<CheckFilter>,
        on_progress: ProgressCallback<'_>,
    ) -> Result<Vec<CheckResult>> {
        let checks = filter
            .map(|filter| checks::list_checks(self.dispatcher, filter))
            .unwrap_or_default();
        let shared_lock = self.check_pool.running_checks.read().await;
        let mut results = self.run_checks_once(commit, &checks, on_progress).await?;
        drop(shared_lock);
        if let Some(index) = results.iter().rposition(|result| !result.passed) {
            on_progress(ProgressEvent::Recheck(&results[index]));
            let _exclusive_lock = self.check_pool.running_checks.write().await;
            // An earlier check may build what a later one needs.
            let is_setup_failure = checks
                .get(index)
                .is_none_or(|(_, command)| *command != results[index].command);
            let retry_results = self
                .run_checks_once(
                    commit,
                    if is_setup_failure {
                        &checks
                    } else {
                        &checks[..=index]
                    },
                    on_progress,
                )
                .await?;
            if is_setup_failure {
                results = retry_results;
            } else {
                for retry_result in retry_results {
                    if let Some(result) = results
                        .iter_mut()
                        .find(|result| !result.passed && result.name == retry_result.name)
                    {
                        *result = retry_result;
                    }
                }
            }
        }
        if filter == Some(CheckFilter::All) {
            let tree = self.get_git().get_tree(commit).await?;
            self.check_pool
                .results_by_tree
                .borrow_mut()
                .insert(tree, results.clone());
        }
        Ok(results)
    }

    /// Returns the results of all checks on `tree`, if they have run on it in this run.
    pub fn find_check_results(&self, tree: &ObjectId) -> Option<Vec<CheckResult>> {
        self.check_pool.results_by_tree.borrow().get(tree).cloned()
    }

    async fn run_checks_once(
        &self,
        commit: &ObjectId,
        checks: &[(&str, &str)],
        on_progress: ProgressCallback<'_>,
    ) -> Result<Vec<CheckResult>> {
        let run = async |checkout: &mut CleanCheckout| {
            let isolation = match self.set_up_checkout(checkout).await? {
                SetupOutcome::Ready(isolation) => isolation,
                SetupOutcome::Failed(failure) => {
                    on_progress(ProgressEvent::Check(&failure));
                    return Ok(vec![failure]);
                }
            };
            let results = CommandRunner::from_isolation(self.dispatcher, &isolation)
                .run_checks(checks, on_progress)
                .await?;
            let status = checkout.workspace.get_status(commit).await?;
            self.artifacts.lock().record_changes(
                &checkout.workspace.root,
                &WorkspaceStatus::default(),
                &status,
            );
            Ok(results)
        };
        self.with_checkout(commit, run).await
    }
}
