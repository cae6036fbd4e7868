//! The commits with which rowel itself updates the plan on the feature's branch.

use std::collections::BTreeSet;
use std::fs;

use rowel_plan::sync::FeatureSyncMode;
use rowel_plan::{Backlog, PlanLayout, Status, Task, TaskId};
use rowel_store::file::{AtomicFile, NewFilePermissions};

use super::planning::list_other_builds_files;
use super::{BranchDecisions, FeatureRunContext};
use crate::branch::get_branch_name;
use crate::decision::PendingDecisions;
use crate::step::edit_plan;
use crate::{Error, Result};

impl FeatureRunContext<'_> {
    /// Adds the plan as it is on disk to a new branch, and reports the changes that the run will
    /// not have.
    pub(super) async fn commit_uncommitted_plan(&self, checkout_plan: &Backlog) -> Result<()> {
        let staging = &self.workspaces.staging;
        let paths = &self.steps.paths;
        let (mut plan_paths, other_paths): (Vec<_>, Vec<_>) = staging
            .repository
            .list_uncommitted_paths()
            .await?
            .into_iter()
            .partition(|path| paths.is_plan_file(path) && !paths.is_verdict(path));
        let foreign_paths = list_other_builds_files(checkout_plan, &self.options.feature);
        plan_paths.retain(|path| !foreign_paths.contains(&&*paths.to_project_path(path)));
        // These are read from the checkout.
        if other_paths
            .iter()
            .any(|path| !paths.is_rowel_directory(path) && !path.ends_with(".worktreeinclude"))
        {
            self.report_note("your uncommitted changes outside the plan are not part of this run");
        }
        if plan_paths.is_empty() {
            return Ok(());
        }
        self.report_note(
            "the plan has uncommitted files; `rowel feature review` gives the command that merges over them",
        );
        if self.workspaces.branch.is_new {
            let tree = staging
                .snapshot_checkout_files(&self.workspaces.branch.get_tip(), &plan_paths)
                .await?;
            let subject = format!("Plan {}", self.options.feature);
            self.workspaces.commit_plan(&tree, &subject).await?;
        }
        Ok(())
    }

    /// Copies to the branch the tasks that the user has added or cancelled, or has edited before
    /// they began, and applies the pending decisions that change the branch.
    pub(super) async fn import_task_edits(&self, checkout_plan: &Backlog) -> Result<Backlog> {
        let workspaces = self.workspaces;
        let branches = workspaces
            .staging
            .repository
            .list_branches(&format!("{}-*", workspaces.branch.name))
            .await?;
        let feature = &self.options.feature;
        let branch_plan = workspaces.read_branch_plan().await?;
        let mut imported_tasks = Vec::new();
        // The code of a task that was built in the checkout is not on the branch.
        for task in checkout_plan
            .iter_feature_tasks(feature)
            .filter(|task| !task.status.is_implemented())
        {
            let old = branch_plan.get_task(task.wbs).ok();
            let name = workspaces.get_name(task.wbs);
            let is_kept = match old {
                None => false,
                Some(old) if old.status == Status::Done => true,
                Some(_) if task.status == Status::Cancelled => false,
                Some(old) => {
                    workspaces.has_workspace(&name)?
                        || branches.contains(&get_branch_name(&name))
                        // It was merged, and then rejected or reverted.
                        || matches!(old.status, Status::Wip | Status::Blocked)
                            && !workspaces.load_task_commits(old).await?.merges.is_empty()
                }
            };
            if !is_kept {
                imported_tasks.push((task, old));
            }
        }
        let import = |layout: &PlanLayout| {
            imported_tasks.iter().try_for_each(|&(task, old)| {
                copy_task_file(task, &checkout_plan.layout, old, layout)
            })
        };
        let plan = workspaces
            .edit_branch_plan(&format!("Plan {feature}"), import)
            .await?;

        // Before the preflight, which is skipped if no task is ready.
        let pending = PendingDecisions::load(self.steps.dispatcher)?;
        let tip = workspaces.branch.get_tip();
        for task in plan.iter_feature_tasks(feature) {
            if pending.iter_controls(task.wbs).next().is_some() {
                self.apply_branch_decisions(task.wbs, BTreeSet::new())
                    .await?;
            }
        }
        if workspaces.branch.get_tip() == tip {
            Ok(plan)
        } else {
            workspaces.read_branch_plan().await
        }
    }

    /// Applies the pending decisions on `task_id` that change the branch, between two merges.
    pub(super) async fn apply_branch_decisions(
        &self,
        task_id: TaskId,
        running: BTreeSet<TaskId>,
    ) -> Result<()> {
        let _merge_lock = self.merge_lock.lock().await;
        let decisions = BranchDecisions {
            workspaces: self.workspaces,
            journal: self.steps.journal,
            running,
            on_progress: self.on_progress,
        };
        decisions.apply_decisions(task_id).await
    }

    /// Writes the feature's own file once, at the end, so that tasks never conflict over it.
    pub(super) async fn update_feature_file(&self) -> Result<()> {
        let id = &self.options.feature;
        let update = |layout: &PlanLayout| {
            edit_plan(layout.clone(), |editor| {
                editor
                    .sync_feature_status(id, FeatureSyncMode::KeepDone)
                    .and_then(|_| editor.refresh_feature(id))
            })
        };
        self.workspaces
            .edit_branch_plan(&format!("Update {id}"), update)
            .await
            .map(drop)
    }
}

/// Replaces the file of `old` in `target` with that of `task` in `source`, unless they are the
/// same.
fn copy_task_file(
    task: &Task,
    source: &PlanLayout,
    old: Option<&Task>,
    target: &PlanLayout,
) -> Result<()> {
    let source_path = source.root.join(&task.path);
    let target_path = target.resolve_write_target(&task.path)?;
    let copy = || {
        let content = fs::read(&source_path)?;
        if fs::read(&target_path).is_ok_and(|old_content| old_content == content) {
            return Ok(());
        }
        AtomicFile::with_content(&target_path, &content, NewFilePermissions::Anyone)?.persist()?;
        match old {
            Some(old) if old.path != task.path => fs::remove_file(target.root.join(&old.path)),
            _ => Ok(()),
        }
    };
    copy().map_err(Error::map_io(format!("copy {}", source_path.display())))
}
