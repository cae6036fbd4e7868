//! The decisions that change the feature's branch: a revert, and reopening a task for its feedback.
//!
//! Each is one commit. After a crash, the branch itself shows whether that commit was made.

use std::collections::BTreeSet;

use rowel_core::Diagnostic;
use rowel_git::ObjectId;
use rowel_plan::sync::FeatureSyncMode;
use rowel_plan::{Backlog, PlanEditor, PlanLayout, Status, Task, TaskId, WriteMode};
use rowel_store::Journal;
use rowel_store::state::{Control, ControlResult};

use super::task_round::TaskRound;
use super::{TaskOutcome, TaskState};
use crate::checks::{self, CheckFilter};
use crate::decision::{
    ALLOW_FAILING_CHECKS, DecisionError, PendingDecisions, REVERT_ENTRY_SUFFIX, TaskMerge,
};
use crate::step::edit_plan;
use crate::workspace::{CleanCheckout, WorkspaceManager};
use crate::{Error, ProgressCallback, ProgressEvent, Result, gate};

/// Applies decisions to the branch. The caller excludes all other changes of its tip.
pub struct BranchDecisions<'d> {
    pub workspaces: &'d WorkspaceManager<'d>,
    pub journal: &'d Journal,
    /// The tasks that agents are working on.
    pub running: BTreeSet<TaskId>,
    pub on_progress: ProgressCallback<'d>,
}

/// Returns true if a task in `status` on the branch cannot start, and so cannot receive feedback.
pub fn needs_reopening(status: Status) -> bool {
    matches!(status, Status::Done | Status::Blocked | Status::Cancelled)
}

/// Returns the outcome of the reverted `task`.
pub fn create_reverted_outcome(task: &Task) -> TaskOutcome {
    TaskOutcome {
        options: vec![format!(
            "Build it again: rowel task reject {} --comment TEXT",
            task.wbs
        )],
        ..TaskOutcome::new(task, TaskState::Waiting, Some("it was reverted".into()))
    }
}

/// Reopens the feature of `task` if it is done, and updates its table of tasks.
fn update_feature(
    editor: &mut PlanEditor,
    task: &Task,
) -> std::result::Result<(), rowel_plan::Error> {
    if let Some(feature) = &task.feature {
        editor.sync_feature_status(feature, FeatureSyncMode::ReopenDone)?;
        editor.refresh_feature(feature)?;
    }
    Ok(())
}

impl BranchDecisions<'_> {
    /// Applies the pending reverts of `task_id`, and reopens it if it has pending feedback.
    pub async fn apply_decisions(&self, task_id: TaskId) -> Result<()> {
        let dispatcher = self.workspaces.dispatcher;
        loop {
            let pending = PendingDecisions::load(dispatcher)?;
            let Some(control) = pending.find_revert(task_id) else {
                if pending.has_feedback(task_id) && !self.running.contains(&task_id) {
                    self.reopen_task(task_id, &pending).await?;
                }
                return Ok(());
            };
            match self.apply_revert(task_id, control).await {
                Ok(()) => self.report_note(task_id, "reverted"),
                // It stays pending for the next run.
                Err(error) if dispatcher.cancellation.is_cancelled() => return Err(error),
                Err(error) => self.refuse(task_id, control, &error)?,
            }
        }
    }

    fn report_note(&self, task_id: TaskId, note: &str) {
        let note = ProgressEvent::Note(note);
        (self.on_progress)(ProgressEvent::Labeled(&task_id.to_string(), note.into()));
    }

    fn refuse(&self, task_id: TaskId, control: &Control, error: &Error) -> Result<()> {
        let reason = format_refusal(error);
        let state = &self.workspaces.dispatcher.state;
        state.end_control(control.id, &ControlResult::Refused(reason.clone()))?;
        let note = format!("your decision has no effect: {reason}");
        self.report_note(task_id, &rowel_core::redact_secrets(&note));
        Ok(())
    }

    /// Returns the plan at the tip and its task `task_id`, whose merge is completed if a crash has
    /// interrupted it.
    async fn load_task(&self, task_id: TaskId) -> Result<(Backlog, Task)> {
        self.workspaces.branch.refresh_tip().await?;
        let plan = self.workspaces.read_branch_plan().await?;
        let task = plan.get_task(task_id)?.clone();
        if task.status == Status::Done {
            TaskRound::load(self.journal, task_id)?
                .recover_merge(self.workspaces)
                .await?;
        }
        Ok((plan, task))
    }

    /// Records `outcome`, unless that would end a round that must be replayed.
    fn record_outcome(&self, outcome: &TaskOutcome) -> Result<()> {
        let round = TaskRound::load(self.journal, outcome.wbs)?;
        if !round.has_begun()? {
            round.record_outcome(outcome)?;
        }
        Ok(())
    }

    async fn reopen_task(&self, task_id: TaskId, pending: &PendingDecisions) -> Result<()> {
        let (_, task) = self.load_task(task_id).await?;
        if task.status == Status::Cancelled {
            let error = Error::from(DecisionError::Cancelled(format!("task {task_id}")));
            return pending
                .iter_feedback(task_id)
                .try_for_each(|control| self.refuse(task_id, control, &error));
        }
        if !needs_reopening(task.status) {
            return Ok(());
        }
        let reopen = |layout: &PlanLayout| {
            edit_plan(layout.clone(), |editor| {
                editor.force_status(task_id, Status::Wip)?;
                update_feature(editor, &task)
            })
        };
        let subject = format!("Reopen {task_id}: {}", task.name);
        self.workspaces.edit_branch_plan(&subject, reopen).await?;
        let reason = Some("it was returned to the coder".into());
        self.record_outcome(&TaskOutcome::new(&task, TaskState::Waiting, reason))
    }

    /// Applies the revert `control`, and ends it. After an error it is still pending.
    pub async fn apply_revert(&self, task_id: TaskId, control: &Control) -> Result<()> {
        if self.running.contains(&task_id) {
            return Err(DecisionError::TaskRunning(task_id).into());
        }
        let (plan, task) = self.load_task(task_id).await?;
        let commits = self.workspaces.load_task_commits(&task).await?;
        if commits.revert.is_none() || task.status != Status::Blocked {
            let merges = commits.get_effective_merges();
            if merges.is_empty() {
                let branch = self.workspaces.branch.name.clone();
                return Err(DecisionError::NotMerged {
                    task: task_id,
                    branch,
                }
                .into());
            }
            self.check_dependents(&plan, task_id)?;
            let commit = self.create_revert_commit(&task, merges, control).await?;
            if control.text != ALLOW_FAILING_CHECKS {
                self.check_revert(task_id, &commit).await?;
            }
            self.workspaces.branch.advance_tip(&commit).await?;
        }
        self.record_outcome(&create_reverted_outcome(&task))?;

        // Earlier feedback would bring the task back.
        let dispatcher = self.workspaces.dispatcher;
        let superseded = ControlResult::Refused(format!("task {task_id} was reverted afterwards"));
        for feedback in PendingDecisions::load(dispatcher)?.iter_feedback(task_id) {
            if feedback.id < control.id {
                dispatcher.state.end_control(feedback.id, &superseded)?;
            }
        }
        dispatcher
            .state
            .end_control(control.id, &ControlResult::Applied)?;
        Ok(())
    }

    fn check_dependents(&self, plan: &Backlog, task_id: TaskId) -> Result<()> {
        let dependents: Vec<_> = plan
            .tasks()
            .iter()
            .filter(|task| task.dependencies.contains(&task_id))
            .filter(|task| task.status == Status::Done || self.running.contains(&task.wbs))
            .map(|task| task.wbs)
            .collect();
        if dependents.is_empty() {
            return Ok(());
        }
        Err(DecisionError::HasDependents {
            task: task_id,
            dependents,
        }
        .into())
    }

    /// Returns a child of the tip that lacks the changes of `merges`, and in which `task` is blocked.
    async fn create_revert_commit(
        &self,
        task: &Task,
        merges: &[TaskMerge],
        control: &Control,
    ) -> Result<ObjectId> {
        let workspaces = self.workspaces;
        let git = workspaces.get_git();
        let tip = workspaces.branch.get_tip();
        let revert_merges = async |checkout: &mut CleanCheckout| {
            let mut tree = git.get_tree(&tip).await?;
            for merge in merges.iter().rev() {
                let result = (checkout.workspace)
                    .revert_changes(&merge.commit, &merge.changes, &tree)
                    .await?;
                if !result.conflicted_paths.is_empty() {
                    let paths = result.conflicted_paths.iter();
                    let paths = paths.map(|path| path.display().to_string()).collect();
                    return Err(DecisionError::RevertConflict {
                        task: task.wbs,
                        paths,
                    }
                    .into());
                }
                tree = result.tree;
            }
            Ok(tree)
        };
        let tree = workspaces.with_checkout(&tip, revert_merges).await?;

        let block_task = |layout: &PlanLayout| {
            edit_plan(layout.clone(), |editor| {
                // By way of `wip`, which removes the verdict.
                editor.force_status(task.wbs, Status::Wip)?;
                editor.force_status(task.wbs, Status::Blocked)?;
                let entry = format!("- {:.3}{REVERT_ENTRY_SUFFIX}", control.created);
                editor.write_section(task.wbs, "History", &entry, WriteMode::Append)?;
                update_feature(editor, task)
            })
        };
        let subject = format!("Revert {}: {}", task.wbs, task.name);
        let draft = git.create_commit(&tree, &[&tip], &subject).await?;
        let (tree, _) = workspaces.edit_plan_at(&draft, block_task).await?;
        let (tree, message) = gate::format_plan_commit(workspaces, &tip, &tree, &subject).await?;
        Ok(git.create_commit(&tree, &[&tip], &message).await?)
    }

    /// Fails if a check that passes on the tip fails on `commit`.
    async fn check_revert(&self, task_id: TaskId, commit: &ObjectId) -> Result<()> {
        let workspaces = self.workspaces;
        if checks::list_checks(workspaces.dispatcher, CheckFilter::All).is_empty() {
            return Ok(());
        }
        let label = task_id.to_string();
        let on_progress = |progress: ProgressEvent| {
            (self.on_progress)(ProgressEvent::Labeled(&label, progress.into()))
        };
        let filter = Some(CheckFilter::All);
        let mut results = workspaces.run_checks(commit, filter, &on_progress).await?;
        if results.iter().all(|result| result.passed) {
            return Ok(());
        }
        let tip = workspaces.branch.get_tip();
        let tip_results = workspaces.run_checks(&tip, filter, &|_| {}).await?;
        results.retain(|result| {
            tip_results
                .iter()
                .all(|old| old.passed || old.name != result.name)
        });
        match checks::format_failures(&results) {
            Some(failure) => Err(DecisionError::RevertFailsChecks {
                task: task_id,
                failure: rowel_core::redact_secrets(&failure).into_owned(),
            }
            .into()),
            None => Ok(()),
        }
    }
}

/// Returns the message and the hint of `error`, for the process that has sent the decision.
pub fn format_refusal(error: &Error) -> String {
    let message = rowel_core::format_error_chain(error);
    match error.hint() {
        Some(hint) => format!("{}\nhint: {hint}", message.trim_end()),
        None => message,
    }
}
