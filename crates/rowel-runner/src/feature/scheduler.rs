//! Starts each task once its dependencies are merged, and again after the user's feedback.

use std::collections::BTreeMap;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rowel_core::format::format_weekday_time;
use rowel_git::ObjectId;
use rowel_plan::{Backlog, Status, Task, TaskId};

use super::branch_decisions::{create_reverted_outcome, needs_reopening};
use super::schedule::{TaskSchedule, get_answer_deadline};
use super::task_round::TaskRound;
use super::task_worker::{TaskWorker, WorkerResult};
use super::{FeatureRunContext, FeatureRunReport, HaltReason, RunPhase, TaskOutcome, TaskState};
use crate::decision::PendingDecisions;
use crate::error::check_cancelled;
use crate::{Error, ProgressEvent, Result};

enum JobResult {
    Task(Box<Result<WorkerResult>>),
    /// The decisions on this task that change the branch have ended.
    BranchUpdate(TaskId, Result<()>),
}

struct Scheduler<'s> {
    context: &'s FeatureRunContext<'s>,
    schedule: TaskSchedule<'s>,
    jobs: FuturesUnordered<LocalBoxFuture<'s, JobResult>>,
    /// The plan on the branch, and the commit that it was read from.
    plan: Backlog,
    plan_commit: ObjectId,
    outcomes: BTreeMap<TaskId, TaskOutcome>,
    halted: Option<HaltReason>,
}

impl FeatureRunContext<'_> {
    /// Runs the feature's tasks in `plan`, and sets `report.tasks` and `report.halted`.
    pub(super) async fn run_tasks(
        &self,
        plan: Backlog,
        report: &mut FeatureRunReport,
    ) -> Result<()> {
        let mut scheduler = Scheduler {
            context: self,
            schedule: TaskSchedule::new(&self.budget.tasks, self.options.parallel),
            jobs: FuturesUnordered::new(),
            plan,
            plan_commit: self.workspaces.branch.get_tip(),
            outcomes: BTreeMap::new(),
            halted: report.halted.take(),
        };
        scheduler.recover_merges().await?;
        scheduler.run_jobs().await?;
        scheduler.record_waiting_tasks().await?;
        report.halted = scheduler.halted;
        report.tasks = scheduler.outcomes.into_values().collect();
        Ok(())
    }
}

impl Scheduler<'_> {
    async fn recover_merges(&mut self) -> Result<()> {
        let context = self.context;
        for task in self.plan.iter_feature_tasks(&context.options.feature) {
            if task.status == Status::Done
                && let Some(outcome) = TaskRound::load(context.steps.journal, task.wbs)?
                    .recover_merge(context.workspaces)
                    .await?
            {
                context.monitor.end_task(task, &outcome);
                self.outcomes.insert(task.wbs, outcome);
            }
        }
        Ok(())
    }

    async fn run_jobs(&mut self) -> Result<()> {
        let dispatcher = self.context.steps.dispatcher;
        let mut answer_deadline = None;
        loop {
            self.refresh_plan().await;
            let pending = PendingDecisions::load(dispatcher)?;
            self.start_branch_updates(&pending);
            self.start_tasks(&pending).await?;
            let new_decision =
                PendingDecisions::wait_until(dispatcher, |later| later.has_additions(&pending));
            if !self.jobs.is_empty() {
                answer_deadline = None;
                let result = tokio::select! {
                    result = self.jobs.next() => result,
                    () = new_decision => None,
                };
                if let Some(result) = result {
                    self.finish_job(result)?;
                }
            } else if self.should_wait_for_answers() {
                let deadline = *answer_deadline.get_or_insert_with(|| self.begin_waiting());
                tokio::select! {
                    () = new_decision => {}
                    _ = rowel_process::sleep_until(deadline, &dispatcher.cancellation) => {
                        if let Err(error) = check_cancelled(&dispatcher.cancellation) {
                            self.halt(&error);
                        }
                        return Ok(());
                    }
                }
            } else {
                return Ok(());
            }
        }
    }

    fn halt(&mut self, error: &Error) {
        self.halted.get_or_insert_with(|| HaltReason::from(error));
    }

    async fn refresh_plan(&mut self) {
        let workspaces = self.context.workspaces;
        let tip = workspaces.branch.get_tip();
        if tip == self.plan_commit {
            return;
        }
        self.plan_commit = tip;
        match workspaces.read_branch_plan().await {
            Ok(plan) => self.plan = plan,
            Err(error) => self.halt(&error),
        }
    }

    fn start_branch_updates(&mut self, pending: &PendingDecisions) {
        let context = self.context;
        if self.halted.is_some() {
            return;
        }
        for task in self.plan.iter_feature_tasks(&context.options.feature) {
            let task_id = task.wbs;
            let needs_update = pending.find_revert(task_id).is_some()
                || pending.has_feedback(task_id)
                    && needs_reopening(task.status)
                    && !self.schedule.running.contains(&task_id);
            if needs_update && self.schedule.begin_update(task_id) {
                let update = context.apply_branch_decisions(task_id, self.schedule.running.clone());
                let job = update.map(move |result| JobResult::BranchUpdate(task_id, result));
                self.jobs.push(job.boxed_local());
            }
        }
    }

    async fn start_tasks(&mut self, pending: &PendingDecisions) -> Result<()> {
        let context = self.context;
        let mut ready_tasks = self.plan.list_ready_tasks(&context.options.feature);
        ready_tasks.sort_by_key(|task| !pending.has_feedback(task.wbs));
        for task in ready_tasks {
            let feedback = pending.get_newest_feedback_id(task.wbs);
            if !self
                .schedule
                .can_start(task.wbs, &task.dependencies, feedback)
            {
                continue;
            }
            if self.halted.is_none()
                && let Err(error) = context.budget.check_limits(context.steps.dispatcher).await
            {
                self.halted = Some(HaltReason::from(&error));
            }
            let worker = TaskWorker::new(context, task)?;
            let is_replay = worker.round.has_begun()?;
            // Even after a halt, because only this run's journal can undo what a killed agent did.
            if self.halted.is_none() || is_replay {
                tracing::info!(task = %task.wbs, "starting a task");
                // A replayed round leaves the feedback for the next one.
                self.schedule
                    .mark_running(task.wbs, feedback.filter(|_| !is_replay));
                let job = worker
                    .run_task()
                    .map(|result| JobResult::Task(Box::new(result)));
                self.jobs.push(job.boxed_local());
            }
        }
        Ok(())
    }

    fn finish_job(&mut self, result: JobResult) -> Result<()> {
        match result {
            JobResult::Task(result) => {
                let WorkerResult { mut outcome, halt } = (*result)?;
                tracing::info!(task = %outcome.wbs, state = %outcome.state, "a task ended");
                (self.context.on_progress)(ProgressEvent::Labeled(
                    &outcome.wbs.to_string(),
                    ProgressEvent::Note(&outcome.state.to_string()).into(),
                ));
                self.halted = self.halted.take().or(halt);
                self.schedule.mark_finished(outcome.wbs);
                if let Some(earlier) = self.outcomes.remove(&outcome.wbs) {
                    outcome.steps.splice(..0, earlier.steps);
                }
                self.outcomes.insert(outcome.wbs, outcome);
            }
            JobResult::BranchUpdate(task_id, result) => {
                self.schedule.end_update(task_id);
                if let Err(error) = result {
                    self.halt(&error);
                }
            }
        }
        Ok(())
    }

    fn should_wait_for_answers(&self) -> bool {
        let is_parked = |outcome: &TaskOutcome| {
            // A task is blocked on the branch once it is reverted.
            let task = self.plan.get_task(outcome.wbs);
            outcome.state == TaskState::Parked
                && task.is_ok_and(|task| !needs_reopening(task.status))
        };
        self.context.options.waits_for_answers
            && self.halted.is_none()
            && self.outcomes.values().any(is_parked)
    }

    /// Reports that the run is idle, and returns the time at which it ends without an answer.
    fn begin_waiting(&self) -> Timestamp {
        let deadline = get_answer_deadline(self.context.options.limits.deadline, Timestamp::now());
        let time = format_weekday_time(deadline, &TimeZone::system());
        self.context.monitor.set_phase(RunPhase::WaitingForAnswers);
        self.context
            .report_note(&format!("waiting for `rowel task answer` until {time}"));
        deadline
    }

    /// Records why each open task without an outcome was not started.
    async fn record_waiting_tasks(&mut self) -> Result<()> {
        let context = self.context;
        for task in self.plan.iter_feature_tasks(&context.options.feature) {
            let earlier = self.outcomes.get(&task.wbs);
            // A task that is open after its merge has been reverted or rejected since.
            let is_current = earlier.is_some_and(|outcome| {
                outcome.state != TaskState::Merged && task.status != Status::Blocked
            });
            if !task.status.is_open() || is_current {
                continue;
            }
            let outcome = self.create_waiting_outcome(task).await?;
            let mut outcome =
                TaskRound::load(context.steps.journal, task.wbs)?.record_outcome(&outcome)?;
            context.monitor.end_task(task, &outcome);
            outcome.steps = earlier
                .map(|earlier| earlier.steps.clone())
                .unwrap_or_default();
            self.outcomes.insert(task.wbs, outcome);
        }
        Ok(())
    }

    async fn create_waiting_outcome(&self, task: &Task) -> Result<TaskOutcome> {
        let blockers = self.plan.list_blockers(task).iter().join(", ");
        let reason = if task.status == Status::Blocked {
            let commits = self.context.workspaces.load_task_commits(task).await?;
            if commits.revert.is_some() {
                return Ok(create_reverted_outcome(task));
            }
            "the task is blocked".into()
        } else if !blockers.is_empty() {
            format!("blocked by {blockers}")
        } else if !self.schedule.initial_tasks.contains(&task.wbs) {
            "an agent added it during this run".into()
        } else {
            "the run stopped before the task started".into()
        };
        Ok(TaskOutcome::new(task, TaskState::Waiting, Some(reason)))
    }
}
