//! Locates the work on a task, without a lock and without a change to any file.

use rowel_git::{GitContext, ObjectId, Repository};
use rowel_plan::{Backlog, FeatureId, Status, TaskId};
use rowel_store::{DataDirectory, Environment};

use super::{DecisionError, TaskCommits};
use crate::Result;
use crate::branch::get_branch_name;
use crate::feature::load_outcomes;
use crate::project_paths::ProjectPaths;
use crate::workspace::StoredWorkspace;

/// What the runs of a feature have produced for one task.
pub struct TaskWork {
    pub task_id: TaskId,
    pub feature: FeatureId,
    pub repository: Repository,
    pub paths: ProjectPaths,
    /// The tip of the feature's branch, or HEAD if the branch is gone.
    pub tip: ObjectId,
    pub commits: TaskCommits,
    pub workspace: Option<StoredWorkspace>,
    /// The tip of the task's own branch, which holds a copy of its unmerged work.
    pub saved_commit: Option<ObjectId>,
}

/// Returns the feature of `task_id`. A task that an agent has added exists only on its branch.
pub fn find_feature(
    environment: &Environment,
    plan: &Backlog,
    task_id: TaskId,
) -> Result<FeatureId> {
    let error = match plan.get_task(task_id) {
        Ok(task) => {
            return Ok(task
                .feature
                .clone()
                .ok_or(DecisionError::NoFeature(task_id))?);
        }
        Err(error) => error,
    };
    for feature in plan.features() {
        if load_outcomes(environment, &feature.id)?.contains_key(&task_id) {
            return Ok(feature.id.clone());
        }
    }
    Err(error.into())
}

impl TaskWork {
    /// `plan` is that of the user's checkout. Fails with [`DecisionError::NotStarted`] if the task
    /// has no work.
    pub async fn load(environment: &Environment, plan: &Backlog, task_id: TaskId) -> Result<Self> {
        let feature = find_feature(environment, plan, task_id)?;
        let not_started = || DecisionError::NotStarted {
            task: task_id,
            feature: feature.clone(),
        };
        let repository =
            Repository::discover(GitContext::new(environment, &plan.layout.root)).await?;
        let paths = ProjectPaths {
            prefix: repository.prefix.clone(),
            layout: plan.layout.clone(),
        };
        let branch = get_branch_name(feature.as_str());
        let task_branch = format!("{branch}-{task_id}");
        let (branch_tip, saved_commit, head) = tokio::try_join!(
            repository.get_branch_tip(&branch),
            repository.get_branch_tip(&task_branch),
            repository.git.resolve_revision("HEAD"),
        )?;
        let tip = branch_tip.or(head).ok_or_else(not_started)?;
        let task = plan.get_task(task_id).ok();
        let file = task.map(|task| &*task.path);
        let commits = TaskCommits::load(&repository.git, &paths, &tip, task_id, file).await?;
        let workspace = StoredWorkspace::find(
            &DataDirectory::from_environment(environment),
            &plan.layout.root,
            &feature,
            task_id,
        )?;
        let has_work = workspace.is_some() || saved_commit.is_some() || !commits.merges.is_empty();
        // After a squash merge, the checkout has the work and no commit is the task's own.
        if !has_work && task.is_none_or(|task| task.status != Status::Done) {
            return Err(not_started().into());
        }
        Ok(Self {
            task_id,
            feature,
            repository,
            paths,
            tip,
            commits,
            workspace,
            saved_commit,
        })
    }

    pub fn has_unmerged_work(&self) -> bool {
        self.workspace.is_some() || self.saved_commit.is_some()
    }

    /// Fails unless a merge of the task is in the history of the branch.
    pub fn require_merge(&self) -> Result<()> {
        if !self.commits.merges.is_empty() {
            return Ok(());
        }
        Err(DecisionError::NotMerged {
            task: self.task_id,
            branch: get_branch_name(self.feature.as_str()),
        }
        .into())
    }
}
