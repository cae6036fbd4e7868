//! The branch in the user's repository that shows a task's unmerged work. The user may commit to it
//! too.

use rowel_git::ObjectId;

use super::TaskWorkspace;
use crate::Result;

impl TaskWorkspace<'_> {
    async fn get_branch_tip(&self) -> Result<Option<ObjectId>> {
        Ok(self
            .workspaces
            .staging
            .repository
            .get_branch_tip(&self.get_branch())
            .await?)
    }

    fn is_known_commit(&self, commit: &ObjectId) -> bool {
        self.state.borrow().known_branch_commits.contains(commit)
    }

    /// Merges into the files what the user has committed to the branch.
    pub(super) async fn import_branch_commits(&self) -> Result<()> {
        let Some(tip) = self
            .get_branch_tip()
            .await?
            .filter(|tip| !self.is_known_commit(tip))
        else {
            return Ok(());
        };
        // With no known commit, the files have come from the branch.
        let known_commits = self.state.borrow().known_branch_commits.clone();
        if let Some((newest, oldest)) = known_commits.first().zip(known_commits.last()) {
            // A crash can keep the newest from being published.
            let is_from_oldest = !self.get_git().is_ancestor(newest, &tip).await?
                && self.get_git().is_ancestor(oldest, &tip).await?;
            let tree = self.create_snapshot().await?.tree;
            let merge = self
                .workspace
                .merge_change(if is_from_oldest { oldest } else { newest }, &tree, &tip)
                .await?;
            self.rebase_onto(&tree, &self.get_base(), &merge).await?;
        }
        self.update_state(|state| state.known_branch_commits = vec![tip])
    }

    /// Moves the branch to `commit`, unless it has a commit of the user's that the workspace lacks.
    pub async fn publish_commit(&self, commit: &ObjectId) -> Result<()> {
        let staging = &self.workspaces.staging;
        let branch = self.get_branch();
        let tip = self.get_branch_tip().await?;
        if tip.as_ref().is_some_and(|tip| !self.is_known_commit(tip)) {
            return Ok(());
        }
        self.update_state(|state| {
            state.known_branch_commits = [commit].into_iter().chain(&tip).cloned().collect()
        })?;
        staging.repository.remove_stale_branch_lock(&branch)?;
        staging
            .publish_commit(&branch, commit, tip.as_ref())
            .await?;
        self.update_state(|state| state.known_branch_commits.truncate(1))
    }
}
