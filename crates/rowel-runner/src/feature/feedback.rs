//! Moves pending answers and rejections from the control channel into a task's workspace.
//!
//! The task's file, the workspace's state and the control are written in that order, and before any
//! agent starts. The first two writes are idempotent, so a crash neither loses nor repeats one.

use std::cell::RefCell;
use std::convert::Infallible;

use rowel_plan::router::TaskPhase;
use rowel_plan::verdict::ReviewGrade;
use rowel_plan::{Status, WriteMode};
use rowel_store::RunId;
use rowel_store::state::{ControlAction, ControlResult, NewControl};

use super::outcome_history::load_outcomes;
use super::task_worker::{TaskExecutionContext, TaskWorker};
use crate::decision::{DecisionError, PendingDecisions, TaskCommits};
use crate::step::{format_change_request, has_change_request};
use crate::workspace::{Feedback, FeedbackKind};
use crate::{ProgressEvent, Result};

/// Returns what agents must know about the task's `commits`, which their diff lacks.
fn format_history_note(commits: &TaskCommits) -> Option<String> {
    let ids = rowel_core::format::join_with_commas(
        commits
            .merges
            .iter()
            .map(|merge| merge.commit.to_short_hex()),
    );
    match &commits.revert {
        _ if commits.merges.is_empty() => None,
        Some(_) => Some(format!(
            "The user has reverted the earlier work on this task, so the files lack it. `git show` prints it: {ids}."
        )),
        None => Some(format!(
            "Earlier work on this task is already committed, and is part of the task. `git show` prints it: {ids}."
        )),
    }
}

impl TaskWorker<'_> {
    /// Applies the task's pending answers and rejections. The round must not have begun.
    pub(super) async fn apply_feedback(&self, session: &TaskExecutionContext<'_>) -> Result<()> {
        let dispatcher = self.context.steps.dispatcher;
        let task_id = self.task.wbs;
        let pending = PendingDecisions::load(dispatcher)?;
        if !pending.has_feedback(task_id) {
            return Ok(());
        }
        let commits = self
            .context
            .workspaces
            .load_task_commits(&self.task)
            .await?;
        for control in pending.iter_feedback(task_id) {
            let (kind, noun) = match control.action {
                ControlAction::AnswerTask => (FeedbackKind::Answer, "answer"),
                _ => (FeedbackKind::Rejection, "comment"),
            };
            let (result, note) = if session.runner.read_task(task_id)?.0.status == Status::Cancelled
            {
                let reason = DecisionError::Cancelled(format!("task {task_id}")).to_string();
                let note = format!("your {noun} has no effect: {reason}");
                (ControlResult::Refused(reason), note)
            } else {
                let feedback = Feedback {
                    key: format!("{:.3}/{}", control.created, control.id),
                    kind,
                    text: control.text.clone(),
                    is_delivered: false,
                };
                self.record_feedback(session, &feedback)?;
                session
                    .workspace
                    .add_feedback(feedback, format_history_note(&commits))?;
                (
                    ControlResult::Applied,
                    format!("continuing with your {noun}"),
                )
            };
            dispatcher.state.end_control(control.id, &result)?;
            (session.runner.on_progress)(ProgressEvent::Note(&note));
        }
        Ok(())
    }

    /// Writes `feedback` into the task's file, and sets a status in which an agent continues.
    fn record_feedback(
        &self,
        session: &TaskExecutionContext<'_>,
        feedback: &Feedback,
    ) -> Result<()> {
        let task_id = self.task.wbs;
        let (task, document) = session.runner.read_task(task_id)?;
        let label = match feedback.kind {
            FeedbackKind::Answer => format!("- A ({}):", feedback.key),
            FeedbackKind::Rejection => format!("- Rejected ({}):", feedback.key),
        };
        if document.text().contains(&label) {
            return Ok(());
        }
        // The file is committed, and the diff gate would return a secret in it to the coder.
        let text = self
            .context
            .workspaces
            .known_secrets
            .mask_secrets(&feedback.text);
        let status = match task.status {
            Status::Backlog | Status::Todo => task.status,
            Status::Blocked if self.was_last_step_refine()? => Status::Todo,
            _ => Status::Wip,
        };
        session.runner.edit_plan(|editor| {
            let entry = format!("{label} {}", text.replace('\n', "\n  "));
            editor.write_section(task_id, "Q&A", &entry, WriteMode::Append)?;
            if feedback.kind == FeedbackKind::Rejection {
                let mode = if has_change_request(&document) {
                    WriteMode::Append
                } else {
                    WriteMode::Replace
                };
                let request =
                    format_change_request(ReviewGrade::Fail, &format!("The user: {text}"));
                editor.write_section(task_id, "Review", &request, mode)?;
            }
            editor.force_status(task_id, status)
        })
    }

    fn was_last_step_refine(&self) -> Result<bool> {
        let environment = &self.context.steps.dispatcher.environment;
        let outcomes = load_outcomes(environment, &self.context.options.feature)?;
        let last_step = outcomes
            .get(&self.task.wbs)
            .and_then(|outcome| outcome.steps.last());
        Ok(last_step.is_some_and(|step| step.step == TaskPhase::Refine))
    }

    /// Stops the agent run in `active_run` whenever the task has pending feedback, which makes that
    /// agent's job obsolete.
    pub(super) async fn stop_obsolete_agents(
        &self,
        active_run: &RefCell<Option<RunId>>,
    ) -> Infallible {
        let dispatcher = self.context.steps.dispatcher;
        loop {
            PendingDecisions::wait_until(dispatcher, |pending| pending.has_feedback(self.task.wbs))
                .await;
            let Some(run_id) = active_run.take() else {
                continue;
            };
            let control = NewControl {
                project: &dispatcher.environment.get_project_key(),
                action: ControlAction::StopRun,
                target: &run_id,
                text: "",
                idempotency_key: None,
            };
            if let Err(error) = dispatcher.state.add_control(&control) {
                tracing::debug!(%run_id, %error, "cannot stop the agent of a rejected task");
            }
        }
    }
}
