//! Reads and edits the plan on the feature's branch.

use rowel_git::ObjectId;
use rowel_plan::{Backlog, PlanLayout, Task};

use crate::decision::TaskCommits;
use crate::workspace::{CleanCheckout, WorkspaceManager};
use crate::{Result, gate};

impl WorkspaceManager<'_> {
    /// Reads the plan at the tip. Only its front matter is usable, because the checkout is reused.
    pub async fn read_branch_plan(&self) -> Result<Backlog> {
        let read = async |checkout: &mut CleanCheckout| {
            Ok(Backlog::load(
                self.paths.get_layout_at(&checkout.workspace.root),
            )?)
        };
        self.with_checkout(&self.branch.get_tip(), read).await
    }

    /// Finds the commits of `task` in the history of the tip.
    pub async fn load_task_commits(&self, task: &Task) -> Result<TaskCommits> {
        let git = &self.staging.repository.git;
        TaskCommits::load(
            git,
            &self.paths,
            &self.branch.get_tip(),
            task.wbs,
            Some(&task.path),
        )
        .await
    }

    /// Applies `edit` to a checkout of `commit`, and returns the resulting tree and plan.
    pub async fn edit_plan_at(
        &self,
        commit: &ObjectId,
        edit: impl FnOnce(&PlanLayout) -> Result<()>,
    ) -> Result<(ObjectId, Backlog)> {
        let apply = async |checkout: &mut CleanCheckout| {
            let workspace = &checkout.workspace;
            let layout = self.paths.get_layout_at(&workspace.root);
            edit(&layout)?;
            let mut status = workspace.get_status(commit).await?;
            status
                .untracked
                .retain(|path| self.paths.is_plan_file(path));
            let tree = workspace
                .write_tree(commit, &status.modified, &status.untracked)
                .await?;
            Ok((tree, Backlog::load(layout)?))
        };
        self.with_checkout(commit, apply).await
    }

    /// Applies `edit` to a checkout of the tip, commits any change, and returns the resulting plan.
    pub async fn edit_branch_plan(
        &self,
        subject: &str,
        edit: impl FnOnce(&PlanLayout) -> Result<()>,
    ) -> Result<Backlog> {
        let (tree, plan) = self.edit_plan_at(&self.branch.get_tip(), edit).await?;
        self.commit_plan(&tree, subject).await?;
        Ok(plan)
    }

    /// Advances the branch to a commit of `tree`, unless the tip has that tree.
    pub async fn commit_plan(&self, tree: &ObjectId, subject: &str) -> Result<()> {
        let git = self.get_git();
        let tip = self.branch.get_tip();
        let tip_tree = git.get_tree(&tip).await?;
        if tip_tree == *tree {
            return Ok(());
        }
        let (tree, message) = gate::format_plan_commit(self, &tip, tree, subject).await?;
        if tip_tree != tree {
            let commit = git.create_commit(&tree, &[&tip], &message).await?;
            self.branch.advance_tip(&commit).await?;
        }
        Ok(())
    }
}
