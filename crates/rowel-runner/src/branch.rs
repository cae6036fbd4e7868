//! A feature's branch in the user's repository, and the branches of its unmerged tasks.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rowel_git::{ObjectId, StagingRepository};
use rowel_plan::FeatureId;

use crate::{Error, HaltError, Result};

const BRANCH_PREFIX: &str = "rowel/";

pub struct FeatureBranch {
    pub name: String,
    /// The branch from which the feature started. `None` if HEAD was detached.
    pub base_branch: Option<String>,
    /// Whether the branch has just been created at HEAD, or reset to it.
    pub is_new: bool,
    staging: Arc<StagingRepository>,
    tip: RefCell<ObjectId>,
}

/// Returns the branch of `name`, which is a feature's id or a workspace's name.
pub fn get_branch_name(name: &str) -> String {
    format!("{BRANCH_PREFIX}{name}")
}

fn get_base_file(project_directory: &Path, feature: &FeatureId) -> PathBuf {
    project_directory.join(format!("{feature}.base-branch"))
}

/// Returns the branch from which `feature` started, or `None` if that is unknown.
pub fn read_base_branch(project_directory: &Path, feature: &FeatureId) -> Option<String> {
    fs::read_to_string(get_base_file(project_directory, feature))
        .inspect_err(|error| tracing::debug!(%error, "cannot read the name of the base branch"))
        .ok()
        .filter(|name| !name.is_empty())
}

impl FeatureBranch {
    /// Starts the branch from HEAD if it does not exist, or if HEAD contains it.
    ///
    /// The name of the base branch is kept in `project_directory`. The caller must hold the
    /// feature's run lock.
    pub async fn open(
        staging: &Arc<StagingRepository>,
        feature: &FeatureId,
        project_directory: &Path,
    ) -> Result<Self> {
        let repository = &staging.repository;
        let name = get_branch_name(feature.as_str());
        let head = repository
            .git
            .resolve_revision("HEAD")
            .await?
            .ok_or_else(|| Error::NoCommits {
                root: repository.root.clone(),
            })?;
        repository.require_branch_not_checked_out(&name).await?;
        repository.remove_stale_branch_lock(&name)?;
        let old_tip = repository.get_branch_tip(&name).await?;
        let unmerged_tip = match &old_tip {
            Some(tip) if !repository.git.is_ancestor(tip, &head).await? => Some(tip.clone()),
            _ => None,
        };
        let base_file = get_base_file(project_directory, feature);
        let base_branch = match fs::read_to_string(&base_file) {
            Ok(base_branch) if unmerged_tip.is_some() => base_branch,
            _ => {
                let base_branch = repository.get_current_branch().await?.unwrap_or_default();
                rowel_store::file::replace_atomically(&base_file, base_branch.as_bytes())
                    .map_err(Error::map_io(format!("write {}", base_file.display())))?;
                base_branch
            }
        };
        if unmerged_tip.is_none() && old_tip.as_ref() != Some(&head) {
            repository
                .update_branch(&name, &head, old_tip.as_ref())
                .await?;
        }
        Ok(Self {
            name,
            base_branch: Some(base_branch).filter(|name| !name.is_empty()),
            is_new: unmerged_tip.is_none(),
            staging: staging.clone(),
            tip: RefCell::new(unmerged_tip.unwrap_or(head)),
        })
    }

    /// Returns the subject of a commit that merges the base branch.
    pub fn format_base_merge_subject(&self) -> String {
        format!(
            "Merge branch '{}' into {}",
            self.base_branch.as_deref().unwrap_or_default(),
            self.name
        )
    }

    pub fn get_tip(&self) -> ObjectId {
        self.tip.borrow().clone()
    }

    /// Reads the tip again, because the user may have moved the branch.
    pub async fn refresh_tip(&self) -> Result<ObjectId> {
        let tip = self.staging.repository.get_branch_tip(&self.name).await?;
        let tip = tip.ok_or_else(|| HaltError::BranchDeleted {
            branch: self.name.clone(),
        })?;
        self.tip.replace(tip.clone());
        Ok(tip)
    }

    /// Moves the branch from its tip to `commit`.
    pub async fn advance_tip(&self, commit: &ObjectId) -> Result<()> {
        self.staging
            .publish_commit(&self.name, commit, Some(&self.get_tip()))
            .await?;
        self.tip.replace(commit.clone());
        tracing::debug!(branch = self.name, %commit, "advanced the feature branch");
        Ok(())
    }

    /// Returns the tip of the base branch, unless this branch contains it.
    pub async fn find_new_base_commit(&self) -> Result<Option<ObjectId>> {
        let repository = &self.staging.repository;
        let Some(base_branch) = &self.base_branch else {
            return Ok(None);
        };
        match repository.get_branch_tip(base_branch).await? {
            Some(commit) if !repository.git.is_ancestor(&commit, &self.get_tip()).await? => {
                Ok(Some(commit))
            }
            _ => Ok(None),
        }
    }
}
