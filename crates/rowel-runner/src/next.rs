//! `rowel next ID`: the steps of one task or feature, in the user's checkout.

use rowel_dispatch::Dispatcher;
use rowel_git::Repository;
use rowel_plan::router::{NextStep, SelectedStep, TaskPhase};
use rowel_plan::sync::FeatureSyncMode;
use rowel_plan::{Backlog, FeatureId, PlanItem};
use rowel_store::state::{JournalKind, JournalStatus};
use rowel_store::{Environment, Journal, JournalStep};
use serde::de::DeserializeOwned;

use crate::journal_key::JournalKeySegment;
use crate::project_paths::ProjectPaths;
use crate::prompt::StepInstructions;
use crate::step::{StepBaseline, StepContext, StepLoopOptions, StepRunner, WorkingTree};
use crate::{Error, ProgressCallback, ProgressEvent, Result, StepLoopResult, journal};

/// The options of `rowel next ID`.
pub struct NextOptions {
    /// Ends the run after one step.
    pub once: bool,
    /// Prefers the step `full` to `implement`.
    pub full: bool,
    /// Plans a feature and refines its tasks, but implements nothing.
    pub is_planning_only: bool,
    /// The executor for every step. `None` selects one by role.
    pub agent: Option<String>,
    /// Called before each step except the first. If it returns false, the run ends.
    pub confirm: Option<fn(&SelectedStep) -> bool>,
}

impl NextOptions {
    /// Runs the steps of `target`, a task or feature id, until a stop condition or a failure.
    /// Secrets in the result are redacted.
    pub async fn run(
        &self,
        dispatcher: &Dispatcher,
        plan: &Backlog,
        target: &str,
        on_progress: ProgressCallback<'_>,
    ) -> Result<StepLoopResult> {
        let (subject, feature) = match plan.resolve_target(target)? {
            PlanItem::Task(task) => (task.wbs.to_string(), task.feature.clone()),
            PlanItem::Feature(feature) => (feature.id.to_string(), Some(feature.id.clone())),
        };
        let repository =
            Repository::discover(dispatcher.create_git_context(&plan.layout.root)).await?;
        let prompts = StepInstructions::load(&plan.layout.root)?;
        let journal = open_journal(dispatcher, plan, &subject, on_progress).await?;
        let paths = ProjectPaths {
            prefix: repository.prefix.clone(),
            layout: plan.layout.clone(),
        };
        let context = StepContext {
            dispatcher,
            journal: &journal,
            prompts,
            paths,
            agent: self.agent.as_deref(),
        };
        let runner = StepRunner::new(&context, WorkingTree::Checkout(&repository), on_progress);
        let Self {
            once,
            full,
            is_planning_only,
            confirm,
            ..
        } = *self;
        let options = StepLoopOptions {
            once,
            full,
            is_planning_only,
            confirm,
        };
        let mut result = StepLoopResult::default();
        let outcome = runner
            .run_steps(&subject, &subject, &options, &mut result)
            .await;
        // Never left resumable: after a stop, the user may edit the files from which the router
        // decides.
        let is_done = outcome.is_ok() && result.failure.is_none();
        journal.end_run(if is_done {
            JournalStatus::Done
        } else {
            JournalStatus::Failed
        })?;
        outcome?;

        let is_wrapped = result
            .steps
            .last()
            .is_some_and(|last| last.step == TaskPhase::Wrap && last.rejection_reason.is_none());
        if let Some(id) = feature.filter(|id| plan.get_feature(id).is_ok()) {
            runner.edit_plan(|editor| {
                // A feature closes only after `wrap`.
                if is_wrapped
                    || editor
                        .plan()
                        .propose_status(editor.plan().get_feature(&id)?)
                        .to
                        .is_open()
                {
                    editor.sync_feature_status(&id, FeatureSyncMode::KeepDone)?;
                }
                editor.refresh_feature(&id)
            })?;
        }
        Ok(journal::redact_value(&result))
    }
}

/// Fails if a live `rowel next` is working on `feature` or on one of its tasks in `plan`.
pub(crate) fn require_no_live_steps(
    environment: &Environment,
    plan: &Backlog,
    feature: &FeatureId,
) -> Result<()> {
    for run in Journal::list_runs(environment, JournalKind::Next, None)? {
        if run.status == JournalStatus::Running
            && (run.subject == feature.as_str()
                || plan
                    .iter_feature_tasks(feature)
                    .any(|task| task.wbs.to_string() == run.subject))
            && !Journal::is_interrupted(environment, &run)?
        {
            return Err(Error::BusyInCheckout {
                subject: run.subject,
            });
        }
    }
    Ok(())
}

/// Resumes a killed run, unless the status of its task has changed since.
async fn open_journal(
    dispatcher: &Dispatcher,
    plan: &Backlog,
    subject: &str,
    on_progress: ProgressCallback<'_>,
) -> Result<Journal> {
    let mut resumed = journal::resume_latest_run(dispatcher, JournalKind::Next, subject)?;
    let on_wait = |note: &str| on_progress(ProgressEvent::Note(note));
    if let Some(journal) = &resumed {
        dispatcher.attach_journal(journal, on_wait).await?;
        let steps = Journal::list_steps(&dispatcher.environment, journal.id())?;
        if !is_task_status_unchanged(&steps, plan) {
            tracing::debug!(run_id = %journal.id(), "the task has changed; not resuming the killed run");
            journal.end_run(JournalStatus::Cancelled)?;
            resumed = None;
        }
    }
    let journal = journal::get_or_create_journal(
        resumed,
        dispatcher,
        JournalKind::Next,
        subject,
        on_progress,
    )?;
    dispatcher.attach_journal(&journal, on_wait).await?;
    Ok(journal)
}

/// Returns true if the task of the last step in `steps` still has the status that the step set.
fn is_task_status_unchanged(steps: &[JournalStep], plan: &Backlog) -> bool {
    let next_step = find_last_value::<NextStep>(steps, JournalKeySegment::NextStep);
    let baseline = find_last_value::<StepBaseline>(steps, JournalKeySegment::Baseline);
    let Some(task_id) = next_step.and_then(|next_step| next_step.get_task_id()) else {
        return false;
    };
    let Some((_, status)) = baseline.and_then(|baseline| baseline.statuses) else {
        return false;
    };
    plan.get_task(task_id)
        .is_ok_and(|task| task.status == status)
}

/// Returns the value of the last step whose key ends with `segment`, if it finished and is valid.
fn find_last_value<T: DeserializeOwned>(
    steps: &[JournalStep],
    segment: JournalKeySegment,
) -> Option<T> {
    let step = steps
        .iter()
        .rfind(|step| segment.is_last_segment_of(&step.key))?;
    match T::deserialize(step.value.as_ref()?) {
        Ok(value) => Some(value),
        Err(error) => {
            tracing::debug!(key = step.key, category = ?error.classify(), "cannot decode a journal step");
            None
        }
    }
}
