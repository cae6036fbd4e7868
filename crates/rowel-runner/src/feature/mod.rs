//! `rowel feature run`: a feature's tasks in dependency order, each in its own workspace.

mod advice;
mod base_merge;
mod branch_decisions;
mod branch_plan;
mod feedback;
mod merge_queue;
mod monitor;
mod outcome;
mod outcome_history;
mod plan_sync;
mod planning;
mod review;
mod run_files;
mod run_log;
mod run_record;
mod schedule;
mod scheduler;
mod status;
mod status_reader;
mod stop;
mod task_evidence;
mod task_round;
mod task_worker;

use itertools::Itertools;
use rowel_core::{Diagnostic, ErrorCategory};
use rowel_dispatch::Dispatcher;
use rowel_git::{ObjectId, Repository};
use rowel_plan::{Backlog, FeatureId, FeatureStatus, PlanLayout};
use rowel_store::state::{JournalKind, JournalStatus};
use serde::Serialize;
use tokio::sync::Mutex;

pub use self::advice::{AttentionItem, AttentionKind, add_run_states};
pub use self::branch_decisions::{BranchDecisions, format_refusal};
use self::monitor::RunMonitor;
pub use self::outcome::{TaskOutcome, TaskState};
pub use self::outcome_history::load_outcomes;
pub use self::review::{FeatureReview, ReviewedTask};
pub use self::run_files::{FEATURE_RUNS_DIRECTORY, FeatureRunFiles, erase_forgotten_run_text};
pub use self::run_log::RunLog;
pub use self::run_record::{RecordedRunOptions, RunPhase};
pub use self::status::{FeatureRunStatus, StatusCost, StepStatus, TaskRunStatus};
pub use self::status_reader::{FeatureStatusReader, RunChangeMarker};
pub use self::stop::{StopOutcome, stop_feature_run};
use crate::budget::BudgetGuard;
use crate::checks::{self, CheckFilter, SETUP_CHECK_NAME};
use crate::project_paths::ProjectPaths;
use crate::prompt::StepInstructions;
use crate::step::StepContext;
use crate::workspace::{WorkspaceManager, create_sandbox};
use crate::{
    CheckResult, Error, HaltError, ProgressCallback, ProgressEvent, Result, RunLimits, StepRecord,
    journal,
};

const PREFLIGHT_OUTPUT_LINE_COUNT: usize = 20;

/// The options of `rowel feature run`.
pub struct FeatureRunOptions {
    /// The feature whose tasks are run.
    pub feature: FeatureId,
    /// The maximum number of concurrent tasks.
    pub parallel: usize,
    /// The executor for every step. `None` selects one by role.
    pub agent: Option<String>,
    /// The budget and the deadline.
    pub limits: RunLimits,
    /// Whether to continue if checks fail in the preflight.
    pub allow_failing_checks: bool,
    /// Whether the run ends as soon as the feature has tasks.
    pub is_planning_only: bool,
    /// Whether the run waits for answers while a task is parked, as a detached run does.
    pub waits_for_answers: bool,
}

/// The result of a feature run.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FeatureRunReport {
    /// The name of the feature's branch.
    pub branch: String,
    /// The outcomes, in order of task id.
    pub tasks: Vec<TaskOutcome>,
    /// The steps that wrote the feature's criteria and tasks.
    pub planning_steps: Vec<StepRecord>,
    /// The steps that merged the base branch.
    pub base_merge_steps: Vec<StepRecord>,
    /// Why the run stopped early. It is serialized as its reason.
    pub halted: Option<HaltReason>,
}

/// The error that stopped a feature run early.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct HaltReason {
    /// The message of the error and its causes, with secrets redacted.
    pub reason: String,
    /// The category that determines the exit code.
    #[serde(skip)]
    pub category: ErrorCategory,
    /// The suggested fix, if there is one.
    #[serde(skip)]
    pub hint: Option<String>,
    /// Whether the budget or the deadline stopped the run.
    #[serde(skip)]
    pub is_limit: bool,
}

impl From<&Error> for HaltReason {
    fn from(error: &Error) -> Self {
        let category = if error.category() == ErrorCategory::Decision {
            ErrorCategory::Decision
        } else if matches!(error, Error::PlanningFailed { .. }) {
            ErrorCategory::Agent
        } else {
            ErrorCategory::Failed
        };
        Self {
            reason: rowel_core::redact_secrets(&rowel_core::format_error_chain(error)).into_owned(),
            category,
            hint: error.hint(),
            is_limit: matches!(
                error,
                Error::Halted(
                    HaltError::BudgetExhausted { .. }
                        | HaltError::UnknownCost { .. }
                        | HaltError::DeadlinePassed { .. }
                        | HaltError::CooldownExceedsDeadline { .. }
                )
            ),
        }
    }
}

/// How far a feature run got.
#[derive(Clone, Copy, Debug)]
enum RunStage {
    /// It was halted before it scheduled a task.
    HaltedAtStart,
    /// It was halted after scheduling had begun.
    Halted,
    Completed,
}

/// Returns the final status of a run's journal, or `None` to leave it resumable.
///
/// `stage` is `None` if the run failed with an error.
fn select_final_status(stage: Option<RunStage>, is_resumed: bool) -> Option<JournalStatus> {
    match stage? {
        RunStage::Completed => Some(JournalStatus::Done),
        // Only the interrupted run's journal can undo what its killed agents did to the plan.
        RunStage::HaltedAtStart if is_resumed => None,
        RunStage::HaltedAtStart | RunStage::Halted => Some(JournalStatus::Cancelled),
    }
}

/// When the base branch is merged.
#[derive(Clone, Copy, PartialEq, Eq)]
enum BaseMergeTiming {
    /// The result may fail the checks that the preflight tolerates.
    BeforeTasks,
    AfterTasks,
}

/// The state that the tasks of one run share.
struct FeatureRunContext<'c> {
    options: &'c FeatureRunOptions,
    steps: StepContext<'c>,
    workspaces: &'c WorkspaceManager<'c>,
    budget: BudgetGuard,
    monitor: &'c RunMonitor<'c>,
    /// Held by the one task that is being merged.
    merge_lock: Mutex<()>,
    on_progress: ProgressCallback<'c>,
}

impl FeatureRunOptions {
    /// Returns the default options for `feature`: one task at a time, without limits.
    pub fn new(feature: FeatureId) -> Self {
        Self {
            feature,
            parallel: 1,
            agent: None,
            limits: RunLimits::default(),
            allow_failing_checks: false,
            waits_for_answers: false,
            is_planning_only: false,
        }
    }

    /// Runs the open tasks of the feature in the plan at `layout`, or resumes an interrupted run.
    pub async fn run(
        &self,
        dispatcher: &Dispatcher,
        layout: PlanLayout,
        on_progress: ProgressCallback<'_>,
    ) -> Result<FeatureRunReport> {
        let checkout_plan = Backlog::load(layout.clone())?;
        let repository = Repository::discover(dispatcher.create_git_context(&layout.root)).await?;
        let paths = ProjectPaths {
            prefix: repository.prefix.clone(),
            layout,
        };
        self.check_preconditions(dispatcher, &checkout_plan, &repository, &paths)
            .await?;
        let monitor = RunMonitor::start_run(dispatcher, self, on_progress)?;
        let result = tokio::select! {
            result = self.run_with_lock(dispatcher, &monitor, checkout_plan, repository, paths) => result,
            never = monitor.watch_stop_requests() => match never {},
        };
        monitor.end_run(&result).await;
        result
    }

    /// Performs the part of [`Self::run`] during which `monitor` holds the feature's lock.
    async fn run_with_lock(
        &self,
        dispatcher: &Dispatcher,
        monitor: &RunMonitor<'_>,
        checkout_plan: Backlog,
        repository: Repository,
        paths: ProjectPaths,
    ) -> Result<FeatureRunReport> {
        let id = &self.feature;
        let on_progress: ProgressCallback = &|event| monitor.report_progress(event);
        let prompts = StepInstructions::load(&paths.layout.root)?;
        let sandbox = create_sandbox(dispatcher).await?;

        let resumed = journal::resume_latest_run(dispatcher, JournalKind::Feature, id.as_str())?;
        let is_resumed = resumed.is_some();
        let journal = journal::get_or_create_journal(
            resumed,
            dispatcher,
            JournalKind::Feature,
            id.as_str(),
            on_progress,
        )?;
        monitor.set_journal(&journal.get_run()?);
        dispatcher
            .attach_journal(&journal, |note| on_progress(ProgressEvent::Note(note)))
            .await?;

        let run = async {
            let workspaces =
                WorkspaceManager::open(dispatcher, repository, paths.clone(), id, sandbox).await?;
            let tasks = checkout_plan
                .iter_feature_tasks(id)
                .map(|task| task.wbs)
                .collect();
            let mut context = FeatureRunContext {
                options: self,
                steps: StepContext {
                    dispatcher,
                    journal: &journal,
                    prompts,
                    paths,
                    agent: self.agent.as_deref(),
                },
                workspaces: &workspaces,
                budget: BudgetGuard {
                    limits: self.limits.clone(),
                    feature: id.clone(),
                    tasks,
                    started_at: journal.get_run()?.started_at,
                },
                monitor,
                merge_lock: Mutex::new(()),
                on_progress,
            };
            let outcome = context.run_feature().await;
            if let Err(error) = workspaces.close().await {
                tracing::warn!(
                    error = rowel_core::format_error_chain(&error),
                    "cannot clean up the workspaces"
                );
            }
            outcome
        };
        let outcome = run.await;
        let stage = outcome.as_ref().ok().map(|(_, stage)| *stage);
        tracing::debug!(feature = %id, ?stage, is_resumed, "the feature run ended");
        if let Some(status) = select_final_status(stage, is_resumed) {
            journal.end_run(status)?;
        }
        Ok(outcome?.0)
    }

    async fn check_preconditions(
        &self,
        dispatcher: &Dispatcher,
        plan: &Backlog,
        repository: &Repository,
        paths: &ProjectPaths,
    ) -> Result<()> {
        let id = &self.feature;
        let feature = plan.get_feature(&self.feature)?;

        let is_blocked = feature.status == FeatureStatus::Blocked;
        // Merging a branch with a reverted task makes its feature blocked in the checkout.
        let has_blocked_task =
            (plan.iter_feature_tasks(id)).any(|task| task.status == rowel_plan::Status::Blocked);
        let is_reopened = (feature.status == FeatureStatus::Done || is_blocked && has_blocked_task)
            && crate::decision::has_open_decisions(dispatcher, plan, id)?;
        if (!feature.status.is_open() || is_blocked) && !is_reopened {
            return Err(Error::FeatureNotRunnable {
                feature: id.clone(),
                status: feature.status,
            });
        }
        planning::require_plannable(plan, feature)?;
        crate::next::require_no_live_steps(&dispatcher.environment, plan, id)?;
        crate::gate::compile_globs(
            dispatcher
                .settings
                .plan
                .as_ref()
                .map_or(&[][..], |plan| &plan.protected),
        )?;
        let files = plan
            .iter_feature_tasks(id)
            .map(|task| &task.path)
            .chain([&feature.path])
            .map(|path| paths.prefix.join(path));
        match repository
            .filter_ignored(&files.collect_vec())
            .await?
            .first()
        {
            Some(path) => Err(Error::IgnoredPlanFile { path: path.clone() }),
            None => Ok(()),
        }
    }
}

impl FeatureRunContext<'_> {
    /// Runs the preflight and the tasks, and updates the feature.
    async fn run_feature(&mut self) -> Result<(FeatureRunReport, RunStage)> {
        let mut report = FeatureRunReport {
            branch: self.workspaces.branch.name.clone(),
            tasks: Vec::new(),
            planning_steps: Vec::new(),
            base_merge_steps: Vec::new(),
            halted: None,
        };
        let plan = match self.start_run(&mut report).await {
            Ok(Some(plan)) => plan,
            Ok(None) => return Ok((report, RunStage::Completed)),
            Err(error) if error.is_fatal() || error.category() == ErrorCategory::Decision => {
                report.halted = Some(HaltReason::from(&error));
                return Ok((report, RunStage::HaltedAtStart));
            }
            Err(error) => return Err(error),
        };
        // Tasks that agents add are left for the next run, so that this one ends.
        self.budget.tasks = plan
            .iter_feature_tasks(&self.options.feature)
            .map(|task| task.wbs)
            .collect();
        self.monitor.set_phase(RunPhase::Building);
        self.run_tasks(plan, &mut report).await?;
        self.monitor.set_phase(RunPhase::Finishing);
        if let Err(error) = self.finish_run(&mut report).await {
            report.halted.get_or_insert(HaltReason::from(&error));
        }
        report.base_merge_steps = journal::redact_value(&report.base_merge_steps);
        let stage = match report.halted {
            Some(_) => RunStage::Halted,
            None => RunStage::Completed,
        };
        Ok((report, stage))
    }

    /// Plans the feature if it has no tasks, brings the branch up to date, and runs the preflight.
    /// Returns the plan on the branch, or `None` if the run only plans.
    async fn start_run(&self, report: &mut FeatureRunReport) -> Result<Option<Backlog>> {
        let checkout_plan = &self.plan_feature(&mut report.planning_steps).await?;
        if self.options.is_planning_only {
            return Ok(None);
        }
        if checks::list_checks(self.steps.dispatcher, CheckFilter::All).is_empty() {
            self.report_note("the project has no [plan] checks, so only a reviewer validates the changes; `rowel init` proposes some");
        }
        self.commit_uncommitted_plan(checkout_plan).await?;
        self.merge_base_branch(BaseMergeTiming::BeforeTasks, &mut report.base_merge_steps)
            .await?;
        let plan = self.import_task_edits(checkout_plan).await?;
        if !plan.list_ready_tasks(&self.options.feature).is_empty() {
            self.run_preflight(
                &self.workspaces.branch.get_tip(),
                &self.workspaces.branch.name,
            )
            .await?;
        }
        Ok(Some(plan))
    }

    async fn finish_run(&self, report: &mut FeatureRunReport) -> Result<()> {
        self.workspaces.branch.refresh_tip().await?;
        if report.halted.is_none() {
            self.merge_base_branch(BaseMergeTiming::AfterTasks, &mut report.base_merge_steps)
                .await?;
        }
        self.update_feature_file().await
    }

    fn report_note(&self, note: &str) {
        (self.on_progress)(ProgressEvent::Note(note));
    }

    /// Runs setup and all checks on `commit`, unless they have run on its tree. Progress gets
    /// `label`.
    async fn get_check_results(&self, commit: &ObjectId, label: &str) -> Result<Vec<CheckResult>> {
        match self
            .workspaces
            .find_check_results(&self.workspaces.get_git().get_tree(commit).await?)
        {
            Some(results) => Ok(results),
            None => {
                let on_progress = |progress: ProgressEvent| {
                    (self.on_progress)(ProgressEvent::Labeled(label, progress.into()))
                };
                self.workspaces
                    .run_checks(commit, Some(CheckFilter::All), &on_progress)
                    .await
            }
        }
    }

    /// Returns the failures that a run cannot start with. The step `fix` repairs a failing `lint`.
    fn list_blocking_failures(&self, mut results: Vec<CheckResult>) -> Vec<CheckResult> {
        let is_tolerated = |name: &str| {
            CheckFilter::Lint.matches_check(name)
                || self.options.allow_failing_checks && name != SETUP_CHECK_NAME
        };
        results.retain(|result| !result.passed && !is_tolerated(&result.name));
        results
    }

    /// Fails with [`ErrorCategory::Decision`] if setup or a check fails on `commit`, the tip of
    /// `branch`.
    async fn run_preflight(&self, commit: &ObjectId, branch: &str) -> Result<()> {
        let failures =
            self.list_blocking_failures(self.get_check_results(commit, "preflight").await?);
        let Some(failure) = failures.first() else {
            return Ok(());
        };

        let output = failure
            .output
            .trim_end()
            .lines()
            .tail(PREFLIGHT_OUTPUT_LINE_COUNT)
            .join("\n");
        Err(Error::PreflightFailed {
            branch: branch.to_owned(),
            check_names: failures.iter().map(|check| check.name.clone()).collect(),
            command: failure.command.clone(),
            output,
            is_setup_failure: failure.name == SETUP_CHECK_NAME,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn journal_stays_resumable_until_killed_agents_are_evaluated() {
        use JournalStatus::{Cancelled, Done};
        for (stage, expected_if_new, expected_if_resumed) in [
            (None, None, None),
            (Some(RunStage::HaltedAtStart), Some(Cancelled), None),
            (Some(RunStage::Halted), Some(Cancelled), Some(Cancelled)),
            (Some(RunStage::Completed), Some(Done), Some(Done)),
        ] {
            assert_eq!(
                select_final_status(stage, false),
                expected_if_new,
                "{stage:?}"
            );
            assert_eq!(
                select_final_status(stage, true),
                expected_if_resumed,
                "{stage:?}"
            );
        }
    }
}
