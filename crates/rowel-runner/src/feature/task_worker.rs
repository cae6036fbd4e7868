//! One task of a feature run: built in its workspace, then merged.

use std::cell::RefCell;

use itertools::Itertools;
use rowel_core::Diagnostic;
use rowel_dispatch::DispatchEvent;
use rowel_git::ObjectId;
use rowel_plan::router::{SelectedStep, StopKind, TaskPhase};
use rowel_plan::{Backlog, Status, Task, WriteMode};
use rowel_store::Journal;
use tracing::Instrument;

use super::task_round::TaskRound;
use super::{FeatureRunContext, HaltReason, TaskOutcome, TaskState, outcome_history};
use crate::gate::{self, CommitCandidate};
use crate::journal_key::JournalKeySegment;
use crate::step::{AttemptDecision, StepLoopOptions, StepRunner, WorkingTree};
use crate::workspace::TaskWorkspace;
use crate::{Error, ProgressCallback, ProgressEvent, Result, StepLoopResult, StepRecord};

pub struct TaskWorker<'w> {
    pub context: &'w FeatureRunContext<'w>,
    pub task: Task,
    pub round: TaskRound<'w>,
}

/// The result of one task, and its effect on the run.
pub struct WorkerResult {
    pub outcome: TaskOutcome,
    /// The reason to stop the whole run.
    pub halt: Option<HaltReason>,
}

/// A task's open workspace, and the runner of its steps.
pub struct TaskExecutionContext<'s> {
    pub workspace: &'s TaskWorkspace<'s>,
    pub runner: StepRunner<'s>,
}

impl<'w> TaskWorker<'w> {
    pub fn new(context: &'w FeatureRunContext<'w>, task: &Task) -> Result<Self> {
        Ok(Self {
            context,
            task: task.clone(),
            round: TaskRound::load(context.steps.journal, task.wbs)?,
        })
    }

    pub fn get_journal(&self) -> &'w Journal {
        self.context.steps.journal
    }

    pub fn get_key(&self, segment: JournalKeySegment) -> String {
        self.round.get_key(segment)
    }

    fn get_workspace_name(&self) -> String {
        self.context.workspaces.get_name(self.task.wbs)
    }

    /// Builds and merges the task, and records its outcome.
    pub async fn run_task(mut self) -> Result<WorkerResult> {
        let mut outcome = TaskOutcome::new(&self.task, TaskState::Parked, None);
        if self.round.has_begun()?
            && !self
                .context
                .workspaces
                .has_workspace(&self.get_workspace_name())?
        {
            // The recorded steps describe files that are gone.
            self.round.record_outcome(&TaskOutcome::new(
                &self.task,
                TaskState::Stopped,
                Some("the task's workspace was deleted".into()),
            ))?;
            self = Self::new(self.context, &self.task)?;
        }
        self.context.monitor.start_task(self.task.wbs);
        let label = self.task.wbs.to_string();
        let active_run = RefCell::new(None);
        let on_progress = |progress: ProgressEvent| {
            match &progress {
                ProgressEvent::Agent(DispatchEvent::Started { run_id, .. }) => {
                    active_run.replace(Some((*run_id).clone()));
                }
                ProgressEvent::Agent(DispatchEvent::Ended { .. }) => {
                    active_run.replace(None);
                }
                _ => {}
            }
            (self.context.on_progress)(ProgressEvent::Labeled(&label, progress.into()))
        };
        let span = tracing::debug_span!("task", id = %self.task.wbs);
        let result = tokio::select! {
            result = self.build_and_merge(&mut outcome, &on_progress).instrument(span) => result,
            never = self.stop_obsolete_agents(&active_run) => match never {},
        };
        let mut halt = None;
        match result {
            Ok(()) if outcome.reason.is_none() => {
                let outcome = self
                    .round
                    .finish_merge(self.context.workspaces, outcome)
                    .await?;
                self.context.monitor.end_task(&self.task, &outcome);
                return Ok(WorkerResult { outcome, halt });
            }
            Ok(()) => {}
            Err(error) => {
                if error.is_fatal() {
                    outcome.state = TaskState::Stopped;
                    halt = Some(HaltReason::from(&error));
                } else if matches!(
                    error,
                    Error::AgentStopped { .. } | Error::FeedbackPending { .. }
                ) {
                    outcome.state = TaskState::Stopped;
                } else {
                    outcome.options = Vec::from_iter(error.hint());
                }
                outcome.reason = Some(rowel_core::format_error_chain(&error));
            }
        }
        let outcome = self.round.record_outcome(&outcome)?;
        self.context.monitor.end_task(&self.task, &outcome);
        Ok(WorkerResult { outcome, halt })
    }

    /// Sets `outcome.reason` unless the task is merged.
    async fn build_and_merge(
        &self,
        outcome: &mut TaskOutcome,
        on_progress: ProgressCallback<'_>,
    ) -> Result<()> {
        let context = self.context;
        let workspace = &context
            .workspaces
            .open_workspace(&self.get_workspace_name(), None)
            .await?;
        outcome.workspace = Some(context.steps.paths.get_layout_at(workspace.get_root()).root);
        let runner = StepRunner::new(
            &context.steps,
            WorkingTree::Workspace {
                workspace,
                budget: &context.budget,
            },
            on_progress,
        );
        let session = TaskExecutionContext { workspace, runner };
        // An interrupted round is replayed until it would start an agent, and the next one has the
        // feedback.
        if !self.round.has_begun()? {
            self.apply_feedback(&session).await?;
        }
        let reason = Some(super::monitor::KILLED_REASON.into());
        self.get_journal().set_step_value(
            &self.get_key(JournalKeySegment::Begun),
            &TaskOutcome {
                state: TaskState::Stopped,
                reason,
                ..outcome.clone()
            },
        )?;

        let result = async {
            let build = async || {
                self.build_task(&session, outcome).await?;
                Ok::<_, Error>(outcome.clone())
            };
            *outcome = self
                .get_journal()
                .run_step(&self.get_key(JournalKeySegment::Built), build)
                .await?;
            if outcome.reason.is_some() {
                Ok(())
            } else {
                self.merge_task(&session, outcome).await
            }
        };
        let result = result.await;
        if (result.is_err() || outcome.reason.is_some())
            && let Err(error) = self.commit_unmerged_changes(&session, outcome).await
        {
            tracing::debug!(task = %self.task.wbs, %error, "the work stays only in its workspace");
        }
        result
    }

    /// Runs the task's steps. Sets `outcome.reason`, unless the task is ready to be merged.
    async fn build_task(
        &self,
        session: &TaskExecutionContext<'_>,
        outcome: &mut TaskOutcome,
    ) -> Result<()> {
        self.get_journal()
            .run_step(&self.get_key(JournalKeySegment::Start), async || {
                self.rebase_onto_tip(session).await
            })
            .await?;
        let list_conflicts = async || {
            Ok::<_, Error>(if self.is_paused(session)? {
                Vec::new()
            } else {
                session.workspace.list_conflicts()
            })
        };
        let conflicts = self
            .get_journal()
            .run_step(&self.get_key(JournalKeySegment::Conflicts), list_conflicts)
            .await?;
        if conflicts.is_empty() {
            let recheck = self
                .get_journal()
                .run_step(&self.get_key(JournalKeySegment::Recheck), async || {
                    self.revalidate_rejected_changes(session).await
                })
                .await?;
            outcome.steps.extend(recheck);
        }
        self.run_steps(session, &self.round.key, &conflicts, outcome)
            .await
    }

    /// Resolves `conflicts`, then runs the router's steps. Sets `outcome.reason` unless the task
    /// ends as done.
    pub async fn run_steps(
        &self,
        session: &TaskExecutionContext<'_>,
        key: &str,
        conflicts: &[String],
        outcome: &mut TaskOutcome,
    ) -> Result<()> {
        let runner = &session.runner;
        let mut result = StepLoopResult::default();
        let run = async {
            if !conflicts.is_empty() {
                let reason = format!(
                    "the work conflicts with {} in {}",
                    self.context.workspaces.branch.name,
                    conflicts.join(", ")
                );
                let next_step = self.create_next_step(TaskPhase::Resolve, reason);
                let decision = runner
                    .run_step(
                        &JournalKeySegment::Resolve.append_to(key),
                        &next_step,
                        0,
                        &mut result.steps,
                    )
                    .await?;
                result.record_decision(&next_step, &decision);
            }
            if result.has_ended() {
                Ok(())
            } else {
                runner
                    .run_steps(
                        key,
                        &self.task.wbs.to_string(),
                        &StepLoopOptions::default(),
                        &mut result,
                    )
                    .await
            }
        };
        let run = run.await;
        outcome.steps.append(&mut result.steps);
        run?;
        match (result.failure, result.stop) {
            (Some(failure), _) => outcome.set_failure(failure),
            (None, Some(stop))
                if stop.kind != StopKind::Finished
                    || runner.read_task(self.task.wbs)?.0.status == Status::Cancelled =>
            {
                outcome.reason = Some(stop.reason);
                let task_id = self.task.wbs;
                outcome.options = match runner.read_task(task_id)?.0.status {
                    Status::Blocked => vec![format!("Answer: rowel task answer {task_id} ANSWER")],
                    _ => stop.options,
                };
            }
            (None, _) => {}
        }
        Ok(())
    }

    pub fn create_next_step(&self, step: TaskPhase, reason: String) -> SelectedStep {
        SelectedStep::new(Some(self.task.wbs), self.task.feature.clone(), step, reason)
    }

    /// Returns true if the task is blocked or cancelled, so that no agent may work on it.
    fn is_paused(&self, session: &TaskExecutionContext<'_>) -> Result<bool> {
        Ok(matches!(
            session.runner.read_task(self.task.wbs)?.0.status,
            Status::Blocked | Status::Cancelled
        ))
    }

    /// Rebases earlier work onto the tip, which may have a fixed check. Returns the base.
    async fn rebase_onto_tip(&self, session: &TaskExecutionContext<'_>) -> Result<ObjectId> {
        let workspace = session.workspace;
        let tip = self.context.workspaces.branch.get_tip();
        self.import_user_answer(session)?;
        if workspace.get_base() != tip
            && workspace.list_conflicts().is_empty()
            && !self.is_paused(session)?
        {
            let snapshot = workspace.create_snapshot().await?;
            if snapshot.violations.is_empty() {
                workspace
                    .rebase_onto(
                        &snapshot.tree,
                        &tip,
                        &workspace.merge_onto(&snapshot.tree, &tip).await?,
                    )
                    .await?;
            }
        }
        if !workspace.list_conflicts().is_empty() {
            self.require_new_review(session)?;
        }
        Ok(workspace.get_base())
    }

    /// Unblocks the task if the user has answered its question in the checkout instead of the
    /// workspace.
    fn import_user_answer(&self, session: &TaskExecutionContext<'_>) -> Result<()> {
        let task_id = self.task.wbs;
        let (task, document) = session.runner.read_task(task_id)?;
        if task.status != Status::Blocked {
            return Ok(());
        }
        let checkout_plan = Backlog::load(self.context.steps.paths.layout.clone())?;
        let Ok(checkout_task) = checkout_plan.get_task(task_id) else {
            return Ok(());
        };
        let known = document.get_section_text("Q&A");
        let edited = checkout_plan
            .read_document(checkout_task)?
            .get_section_text("Q&A");
        let answer = edited
            .lines()
            .filter(|line| !known.lines().any(|old| old.trim() == line.trim()))
            .join("\n");
        if answer.trim().is_empty() || checkout_task.status == Status::Blocked {
            return Ok(());
        }
        session.runner.edit_plan(|editor| {
            editor.write_section(task_id, "Q&A", &answer, WriteMode::Append)?;
            editor.force_status(task_id, Status::Wip)
        })
    }

    /// Resets the status `done` to `testing`, because the reviewed code is about to change.
    pub fn require_new_review(&self, session: &TaskExecutionContext<'_>) -> Result<()> {
        let task_id = self.task.wbs;
        session
            .runner
            .edit_plan(|editor| match editor.plan().get_task(task_id)?.status {
                Status::Done => editor.force_status(task_id, Status::Testing),
                _ => Ok(()),
            })
    }

    /// If only the diff gate or a check rejected the work in an earlier run, validates it again
    /// without a coder.
    async fn revalidate_rejected_changes(
        &self,
        session: &TaskExecutionContext<'_>,
    ) -> Result<Option<StepRecord>> {
        let context = self.context;
        let task_id = self.task.wbs;
        if session.workspace.is_new
            || session.workspace.has_undelivered_feedback()
            || session.runner.read_task(task_id)?.0.status != Status::Wip
        {
            return Ok(None);
        }
        let outcome = outcome_history::load_outcomes(
            &context.steps.dispatcher.environment,
            &context.options.feature,
        )?
        .remove(&task_id);
        // An attempt that changed nothing leaves the earlier rejection in force.
        let last_step = outcome.and_then(|outcome| {
            outcome
                .steps
                .into_iter()
                .rfind(|step| step.output.is_none())
        });
        if !last_step.is_some_and(|step| {
            step.step != TaskPhase::Fix
                && gate::format_failure(&step.violations, &step.checks).is_some()
        }) {
            return Ok(None);
        }
        let next_step = self.create_next_step(
            TaskPhase::Implement,
            "the task's checks failed in an earlier run".into(),
        );
        let evaluation = session
            .runner
            .accept_if_valid(
                &next_step,
                task_id,
                &session.workspace.get_base(),
                Some(Status::Testing),
            )
            .await?;
        if let AttemptDecision::Failed(reason) = &evaluation.decision {
            session.runner.add_rejection(task_id, reason)?;
        }
        Ok(Some(StepRecord::new(
            Some(task_id),
            TaskPhase::Implement,
            None,
            evaluation,
        )))
    }

    /// Commits unmerged work in its workspace, and on the task's branch if the diff gate accepts
    /// it.
    async fn commit_unmerged_changes(
        &self,
        session: &TaskExecutionContext<'_>,
        outcome: &mut TaskOutcome,
    ) -> Result<()> {
        let workspace = session.workspace;
        let staging = &self.context.workspaces.staging;
        let snapshot = workspace.create_snapshot().await?;
        let parent = workspace.get_base();
        let commit = staging
            .git
            .create_commit(
                &snapshot.tree,
                &[&parent],
                &format!("{}: {}", self.task.wbs, self.task.name),
            )
            .await?;
        workspace.reset_head_to_commit(&snapshot, &commit).await?;
        self.record_commit_summary(session, &parent, &commit, outcome)
            .await?;

        let task = session.runner.read_task(self.task.wbs)?;
        let candidate = CommitCandidate {
            workspace,
            snapshot: &snapshot,
            parent: parent.clone(),
            task: Some(&task),
        };
        if let Some(commit) = gate::validate_candidate(&candidate, None, session.runner.on_progress)
            .await?
            .commit
        {
            workspace.publish_commit(&commit).await?;
            self.record_commit_summary(session, &parent, &commit, outcome)
                .await?;
        }
        Ok(())
    }

    pub async fn record_commit_summary(
        &self,
        session: &TaskExecutionContext<'_>,
        parent: &ObjectId,
        commit: &ObjectId,
        outcome: &mut TaskOutcome,
    ) -> Result<()> {
        outcome.set_diff(
            parent,
            commit,
            &session.runner.list_code_patches(parent, commit).await?,
        );
        outcome.uncommitted_paths = session
            .workspace
            .list_uncommitted_paths()
            .iter()
            .map(|path| path.to_string_lossy().into_owned())
            .collect();
        Ok(())
    }
}
