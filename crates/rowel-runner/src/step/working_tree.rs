//! What differs between a step in the user's checkout and one in a workspace.

use itertools::Itertools;
use rowel_git::{ChangeKind, DiffEntry, FilePatch, GitContext, ObjectId, Repository};
use rowel_plan::TaskId;
use rowel_plan::router::{ProjectCheckResults, SelectedStep};

use super::StepRunner;
use crate::budget::BudgetGuard;
use crate::checks::{self, CheckFilter, CommandRunner};
use crate::gate::{self, CommitCandidate, CommitValidationResult};
use crate::workspace::TaskWorkspace;
use crate::{CheckResult, ProgressEvent, Result};

const MAX_LISTED_PATHS: usize = 20;

#[derive(Clone, Copy)]
pub enum WorkingTree<'w> {
    /// An interactive run. The user may be editing files concurrently.
    Checkout(&'w Repository),
    /// An unattended run.
    Workspace {
        workspace: &'w TaskWorkspace<'w>,
        budget: &'w BudgetGuard,
    },
}

impl<'r> StepRunner<'r> {
    pub(super) fn get_workspace(&self) -> Option<&'r TaskWorkspace<'r>> {
        match self.working_tree {
            WorkingTree::Checkout(_) => None,
            WorkingTree::Workspace { workspace, .. } => Some(workspace),
        }
    }

    pub(super) fn get_git(&self) -> &GitContext {
        match self.working_tree {
            WorkingTree::Checkout(repository) => &repository.git,
            WorkingTree::Workspace { workspace, .. } => workspace.get_git(),
        }
    }

    /// Writes the working tree as a tree object.
    pub(super) async fn create_snapshot(&self) -> Result<ObjectId> {
        match self.working_tree {
            WorkingTree::Checkout(repository) => Ok(repository.create_snapshot(&[]).await?),
            WorkingTree::Workspace { workspace, .. } => Ok(workspace.create_snapshot().await?.tree),
        }
    }

    /// Returns a tree like [`Self::create_snapshot`], in which only the files outside the plan must
    /// be current.
    pub(super) async fn get_code_snapshot(&self) -> Result<ObjectId> {
        match self.get_workspace().and_then(TaskWorkspace::get_last_tree) {
            Some(tree) => Ok(tree),
            None => self.create_snapshot().await,
        }
    }

    /// Lists the changes outside the plan.
    pub(super) async fn list_code_changes(
        &self,
        old: &ObjectId,
        new: &ObjectId,
    ) -> Result<Vec<DiffEntry>> {
        let mut changes = self.get_git().list_changes(old, new).await?;
        changes.retain(|change| !self.context.paths.is_plan_file(&change.path));
        Ok(changes)
    }

    pub async fn list_code_patches(
        &self,
        old: &ObjectId,
        new: &ObjectId,
    ) -> Result<Vec<FilePatch>> {
        let mut patches = self.get_git().list_patches(old, new).await?;
        patches.retain(|patch| !self.context.paths.is_plan_file(&patch.change.path));
        Ok(patches)
    }

    /// Returns `file:line` of the first changed line.
    pub(super) fn format_location(&self, patch: &FilePatch) -> String {
        let path = self.context.paths.to_project_path(&patch.change.path);
        format!(
            "{}:{}",
            path.display(),
            patch.find_first_changed_line().unwrap_or(1)
        )
    }

    /// Handles the plan files, other than those of `task`, that differ between `baseline` and
    /// `tree`.
    ///
    /// In a workspace they are restored. In the checkout the user may have changed them, so they
    /// are only named.
    pub(super) async fn protect_plan_files(
        &self,
        task: Option<TaskId>,
        baseline: &ObjectId,
        tree: &ObjectId,
    ) -> Result<()> {
        let paths = &self.context.paths;
        let mut reverts = self.get_git().list_changes(tree, baseline).await?;
        reverts.retain(|revert| {
            revert.get_kind() != ChangeKind::Deleted
                && paths.is_plan_file(&revert.path)
                && task.is_none_or(|task_id| !paths.belongs_to_task(&revert.path, task_id))
        });
        if let Some(workspace) = self.get_workspace().filter(|_| !reverts.is_empty()) {
            if workspace.has_diverged_from_base() {
                // The files are those of another commit. Editing them would keep git from switching
                // back.
                return Ok(());
            }
            // A file that equals the base has come with a merge of the feature's branch.
            let own_changes = self
                .get_git()
                .list_changes(&workspace.get_base(), tree)
                .await?;
            reverts.retain(|revert| own_changes.iter().any(|change| change.path == revert.path));
            return workspace.apply_changes(&reverts).await;
        }
        for revert in reverts.iter().filter(|_| task.is_some()) {
            let path = paths.to_project_path(&revert.path);
            let note = format!(
                "{} changed during this step; check it unless that was you",
                path.display()
            );
            (self.on_progress)(ProgressEvent::Note(&note));
        }
        Ok(())
    }

    /// Runs the checks that `filter` selects. In a workspace, the diff gate comes first.
    pub(super) async fn validate_changes(
        &self,
        next_step: &SelectedStep,
        filter: CheckFilter,
    ) -> Result<CommitValidationResult> {
        let validation = match self.get_workspace() {
            None => {
                let checks = self.run_checks_in_checkout(filter).await?;
                CommitValidationResult {
                    tree: self.create_snapshot().await?,
                    commit: None,
                    violations: Vec::new(),
                    checks,
                }
            }
            Some(workspace) => {
                let snapshot = workspace.create_snapshot().await?;
                let task = next_step
                    .task
                    .map(|task_id| self.read_task(task_id))
                    .transpose()?;
                let candidate = CommitCandidate {
                    workspace,
                    snapshot: &snapshot,
                    parent: workspace.get_base(),
                    task: task.as_ref(),
                };
                let validation =
                    gate::validate_candidate(&candidate, Some(filter), self.on_progress).await?;
                // A hook may have reformatted files.
                workspace
                    .apply_changes(
                        &self
                            .get_git()
                            .list_changes(&snapshot.tree, &validation.tree)
                            .await?,
                    )
                    .await?;
                validation
            }
        };
        if filter == CheckFilter::All && validation.format_failure().is_none() {
            self.last_passed_checks
                .replace(Some((validation.tree.clone(), validation.checks.clone())));
        }
        Ok(validation)
    }

    /// Returns the results with which all checks last passed, if `tree` differs from that tree only
    /// in the plan.
    pub async fn find_passed_checks(&self, tree: &ObjectId) -> Result<Option<Vec<CheckResult>>> {
        let Some((passed_tree, checks)) = self.last_passed_checks.borrow().clone() else {
            return Ok(None);
        };
        Ok(self
            .list_code_changes(&passed_tree, tree)
            .await?
            .is_empty()
            .then_some(checks))
    }

    async fn run_checks_in_checkout(&self, filter: CheckFilter) -> Result<Vec<CheckResult>> {
        let dispatcher = self.context.dispatcher;
        let environment = dispatcher.environment.with_cwd(&self.layout.root);
        let runner = CommandRunner {
            dispatcher,
            environment: &environment,
            sandbox: None,
        };
        runner
            .run_checks(&checks::list_checks(dispatcher, filter), self.on_progress)
            .await
    }

    /// Runs the checks whose results the router takes into account.
    pub(super) async fn run_probe_checks(
        &self,
        filter: CheckFilter,
    ) -> Result<ProjectCheckResults> {
        let results = match self.get_workspace() {
            _ if checks::list_checks(self.context.dispatcher, filter).is_empty() => Vec::new(),
            Some(workspace) => workspace.run_probe_checks(filter, self.on_progress).await?,
            None => self.run_checks_in_checkout(filter).await?,
        };
        let fails = |kind: CheckFilter| {
            results.iter().any(|check| {
                !check.passed
                    && filter.matches_check(&check.name)
                    && kind.matches_check(&check.name)
            })
        };
        Ok(ProjectCheckResults {
            lint_fails: fails(CheckFilter::Lint),
            tests_fail: fails(CheckFilter::Tests),
        })
    }

    /// Returns a note that lists the new ignored files, which a clean checkout lacks, or `None` if
    /// there are none.
    pub(super) fn format_uncommitted_paths_note(&self) -> Option<String> {
        let paths = self.get_workspace()?.list_uncommitted_paths();
        let list = paths
            .iter()
            .take(MAX_LISTED_PATHS)
            .map(|path| format!("`{}`", path.display()))
            .join(", ");
        (!paths.is_empty()).then(|| format!(
            "The checks run on a clean checkout of the commit. It lacks these new paths, because git ignores them: {list}. \
             Source files must be at a path that `.gitignore` does not match."
        ))
    }
}
