//! Stores a decision in the control channel, and determines its result.

use std::fmt;
use std::time::{Duration, Instant};

use rowel_dispatch::Dispatcher;
use rowel_git::Repository;
use rowel_plan::{Backlog, FeatureId, FeatureStatus, Status, TaskId};
use rowel_store::state::{
    Control, ControlAction, ControlResult, JournalKind, JournalStatus, NewControl,
};
use rowel_store::{Journal, JournalId};
use serde::Serialize;

use super::work::find_feature;
use super::{DecisionError, PendingDecisions};
use crate::feature::{BranchDecisions, FeatureRunFiles, format_refusal};
use crate::journal_key::JournalKeySegment;
use crate::project_paths::ProjectPaths;
use crate::workspace::{WorkspaceManager, create_sandbox};
use crate::{Error, ProgressCallback, ProgressEvent, Result, journal};

/// How long to wait for a live run to apply feedback. It takes longer if all its slots are in use.
const FEEDBACK_TIMEOUT: Duration = Duration::from_secs(3);
/// How long to wait for a live run to apply a revert, which waits for a merge and runs the checks.
const REVERT_TIMEOUT: Duration = Duration::from_secs(60);
const RESULT_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The result of a decision that was not refused.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DecisionReport {
    /// The task's id.
    #[serde(rename = "wbs")]
    pub task: TaskId,
    /// The task's feature.
    pub feature: FeatureId,
    /// The kind of the decision.
    pub action: ControlAction,
    /// Whether it has taken effect.
    pub status: DecisionStatus,
    /// True if the request has repeated an earlier one, and so has added nothing.
    pub is_repeat: bool,
}

/// Whether a decision has taken effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DecisionStatus {
    /// It has taken effect.
    Applied,
    /// It is stored, and a live run has not reached it yet.
    Queued,
    /// It is stored for the next `feature run`.
    Deferred,
}

impl fmt::Display for DecisionReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { task, feature, .. } = self;
        let noun = match self.action {
            ControlAction::AnswerTask => "answer",
            ControlAction::RejectTask => "comment",
            _ => "revert",
        };
        match (self.status, self.action) {
            (DecisionStatus::Applied, ControlAction::RevertTask) => {
                write!(
                    formatter,
                    "{task} is reverted on rowel/{feature}, and blocked."
                )
            }
            (DecisionStatus::Applied, _) => write!(formatter, "{task} continues with your {noun}."),
            (DecisionStatus::Queued, _) => write!(
                formatter,
                "The {noun} for {task} is stored. The run of {feature} applies it as soon as it can, or else the next one."
            ),
            (DecisionStatus::Deferred, _) => write!(
                formatter,
                "The {noun} for {task} is stored. `rowel feature run {feature}` applies it."
            ),
        }
    }
}

/// One decision on its way into the control channel.
pub struct Submission<'s> {
    dispatcher: &'s Dispatcher,
    plan: &'s Backlog,
    action: ControlAction,
    task_id: TaskId,
    feature: FeatureId,
    idempotency_key: Option<String>,
}

impl<'s> Submission<'s> {
    pub fn new(
        dispatcher: &'s Dispatcher,
        plan: &'s Backlog,
        action: ControlAction,
        task_id: TaskId,
        idempotency_key: Option<&str>,
    ) -> Result<Self> {
        Ok(Self {
            feature: find_feature(&dispatcher.environment, plan, task_id)?,
            idempotency_key: idempotency_key.map(|key| format!("{action}/{task_id}/{key}")),
            dispatcher,
            plan,
            action,
            task_id,
        })
    }

    /// Stores the text that `validate` returns, unless the idempotency key is in use.
    pub async fn submit(
        &self,
        validate: impl AsyncFnOnce() -> Result<String>,
        on_progress: ProgressCallback<'_>,
    ) -> Result<DecisionReport> {
        let (control, is_repeat) = match self.find_control_by_key()? {
            Some(control) => (control, true),
            None => match validate().await {
                Ok(text) => self.add_control(&text)?,
                // A concurrent request with the same key may have caused the error.
                Err(error) => (self.find_control_by_key()?.ok_or(error)?, true),
            },
        };
        Ok(DecisionReport {
            task: self.task_id,
            feature: self.feature.clone(),
            action: self.action,
            status: self.wait_for_result(&control, on_progress).await?,
            is_repeat,
        })
    }

    fn find_control_by_key(&self) -> Result<Option<Control>> {
        let Some(key) = &self.idempotency_key else {
            return Ok(None);
        };
        let project = self.dispatcher.environment.get_project_key();
        Ok(self.dispatcher.state.find_control_by_key(&project, key)?)
    }

    /// Fails if no run will ever apply feedback for the task.
    fn check_not_cancelled(&self) -> Result<()> {
        let task = self.plan.get_task(self.task_id);
        if task.is_ok_and(|task| task.status == Status::Cancelled) {
            return Err(DecisionError::Cancelled(format!("task {}", self.task_id)).into());
        }
        if self.plan.get_feature(&self.feature)?.status == FeatureStatus::Cancelled {
            return Err(DecisionError::Cancelled(format!("feature {}", self.feature)).into());
        }
        Ok(())
    }

    /// Returns the control, and true if an identical one already existed.
    fn add_control(&self, text: &str) -> Result<(Control, bool)> {
        let dispatcher = self.dispatcher;
        if self.action != ControlAction::RevertTask {
            self.check_not_cancelled()?;
        }
        let _lock = dispatcher.data_directory.lock_exclusive("decisions.lock")?;
        let identical = match &self.idempotency_key {
            Some(_) => self.find_control_by_key()?,
            None => PendingDecisions::load(dispatcher)?
                .iter_controls(self.task_id)
                .last()
                .filter(|control| control.action == self.action && control.text == text)
                .cloned(),
        };
        if let Some(control) = identical {
            return Ok((control, true));
        }
        let control = dispatcher.state.add_control(&NewControl {
            project: &dispatcher.environment.get_project_key(),
            action: self.action,
            target: &self.task_id.to_string(),
            text,
            idempotency_key: self.idempotency_key.as_deref(),
        })?;
        Ok((control, false))
    }

    fn find_live_run(&self) -> Result<Option<JournalId>> {
        let environment = &self.dispatcher.environment;
        let runs = Journal::list_runs(
            environment,
            JournalKind::Feature,
            Some(self.feature.as_str()),
        )?;
        Ok(match runs.into_iter().next() {
            Some(run)
                if run.status == JournalStatus::Running
                    && !Journal::is_interrupted(environment, &run)? =>
            {
                Some(run.id)
            }
            _ => None,
        })
    }

    /// Returns true if a live run has begun a round of the task, and has not ended it.
    pub fn is_task_running(&self) -> Result<bool> {
        let Some(run_id) = self.find_live_run()? else {
            return Ok(false);
        };
        let prefix = format!("{}/", self.task_id);
        let steps = Journal::list_steps(&self.dispatcher.environment, &run_id)?;
        let last_step = steps.iter().rfind(|step| step.key.starts_with(&prefix));
        Ok(last_step.is_some_and(|step| !JournalKeySegment::Outcome.is_last_segment_of(&step.key)))
    }

    async fn wait_for_result(
        &self,
        control: &Control,
        on_progress: ProgressCallback<'_>,
    ) -> Result<DecisionStatus> {
        let dispatcher = self.dispatcher;
        let is_revert = self.action == ControlAction::RevertTask;
        let deadline = Instant::now()
            + if is_revert {
                REVERT_TIMEOUT
            } else {
                FEEDBACK_TIMEOUT
            };
        loop {
            // First, so that a run that applies the decision and then exits is not missed.
            // A run holds the feature's lock before it has a journal.
            let files = FeatureRunFiles::new(&dispatcher.environment, &self.feature);
            let has_live_run = files.get_owner_pid()?.is_some() || self.find_live_run()?.is_some();
            let stored = dispatcher.state.get_control(control.id)?;
            let stored = stored.ok_or_else(|| {
                DecisionError::Refused("the decision was deleted from state.db".into())
            })?;
            match stored.result {
                Some(ControlResult::Applied) => return Ok(DecisionStatus::Applied),
                Some(ControlResult::Refused(reason)) => {
                    return Err(DecisionError::Refused(reason).into());
                }
                None if has_live_run => {}
                None if !is_revert => return Ok(DecisionStatus::Deferred),
                None => match self.revert_without_run(control, on_progress).await {
                    Ok(()) => continue,
                    Err(
                        Error::AlreadyRunning { .. }
                        | Error::Store(rowel_store::Error::RunLocked { .. }),
                    ) => {}
                    Err(error) => return Err(error),
                },
            }
            if Instant::now() >= deadline || dispatcher.cancellation.is_cancelled() {
                return Ok(DecisionStatus::Queued);
            }
            tokio::time::sleep(RESULT_POLL_INTERVAL).await;
        }
    }

    /// Locks the feature as a run does, and ends `control`. An interrupted run stays resumable.
    async fn revert_without_run(
        &self,
        control: &Control,
        on_progress: ProgressCallback<'_>,
    ) -> Result<()> {
        let dispatcher = self.dispatcher;
        let subject = self.feature.as_str();
        let _run_lock =
            FeatureRunFiles::new(&dispatcher.environment, &self.feature).acquire_lock()?;
        let resumed = journal::resume_latest_run(dispatcher, JournalKind::Feature, subject)?;
        let is_resumed = resumed.is_some();
        let journal = journal::get_or_create_journal(
            resumed,
            dispatcher,
            JournalKind::Feature,
            subject,
            &|_| {},
        )?;
        let result = self.apply_revert(&journal, control, on_progress).await;
        if let Err(error) = &result {
            let refusal = ControlResult::Refused(format_refusal(error));
            dispatcher.state.end_control(control.id, &refusal)?;
        }
        if !is_resumed {
            journal.end_run(JournalStatus::Done)?;
        }
        result
    }

    async fn apply_revert(
        &self,
        journal: &Journal,
        control: &Control,
        on_progress: ProgressCallback<'_>,
    ) -> Result<()> {
        let dispatcher = self.dispatcher;
        // Another process may have ended it before this one had the lock.
        let stored = dispatcher.state.get_control(control.id)?;
        if stored.is_none_or(|stored| stored.result.is_some()) {
            return Ok(());
        }
        dispatcher
            .attach_journal(journal, |note| on_progress(ProgressEvent::Note(note)))
            .await?;
        let layout = self.plan.layout.clone();
        let repository = Repository::discover(dispatcher.create_git_context(&layout.root)).await?;
        let paths = ProjectPaths {
            prefix: repository.prefix.clone(),
            layout,
        };
        let sandbox = create_sandbox(dispatcher).await?;
        let workspaces =
            WorkspaceManager::open(dispatcher, repository, paths, &self.feature, sandbox).await?;
        let decisions = BranchDecisions {
            workspaces: &workspaces,
            journal,
            running: Default::default(),
            on_progress,
        };
        let result = decisions.apply_revert(self.task_id, control).await;
        if let Err(error) = workspaces.close().await {
            tracing::warn!(%error, "cannot clean up the workspaces");
        }
        result
    }
}
