//! Holds the lock of a live run, and publishes its progress: in its record and as notifications.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rowel_core::format::format_weekday_time;
use rowel_dispatch::{DispatchEvent, Dispatcher};
use rowel_plan::{FeatureId, Task, TaskId};
use rowel_store::FileLock;
use rowel_store::state::{ControlAction, ControlResult, JournaledRun};

use super::advice::{format_answer_command, format_status_command};
use super::run_record::{FeatureRunRecord, StepProgress, mask_reason};
use super::task_evidence::read_workspace_question;
use super::{
    FeatureRunFiles, FeatureRunOptions, FeatureRunReport, HaltReason, RunPhase, TaskOutcome,
    TaskState,
};
use crate::notification::{Notification, NotificationEvent, Notifier};
use crate::{ProgressCallback, ProgressEvent, Result};

const STOP_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The reason of a task whose run exited without recording an outcome.
pub const KILLED_REASON: &str = "the run's process was killed";

pub struct RunMonitor<'m> {
    dispatcher: &'m Dispatcher,
    feature: FeatureId,
    files: FeatureRunFiles,
    record: RefCell<FeatureRunRecord>,
    /// The latest cooldown for which a notification was sent.
    notified_cooldown_end: Cell<Option<Timestamp>>,
    lock: FileLock,
    notifier: Notifier,
    on_progress: ProgressCallback<'m>,
}

impl<'m> RunMonitor<'m> {
    /// Locks the feature, and records the start of a run. Fails if another run is alive.
    pub fn start_run(
        dispatcher: &'m Dispatcher,
        options: &FeatureRunOptions,
        on_progress: ProgressCallback<'m>,
    ) -> Result<Self> {
        let environment = &dispatcher.environment;
        let files = FeatureRunFiles::new(environment, &options.feature);
        // Before the lock, so that no request to stop this run is older.
        let started = Timestamp::from_millisecond(Timestamp::now().as_millisecond())
            .unwrap_or(Timestamp::UNIX_EPOCH);
        let lock = files.acquire_lock()?;
        let mut previous = match files.load_record() {
            Some(record) => record,
            None => {
                FeatureRunRecord::from_journals(environment, &options.feature)?.unwrap_or_default()
            }
        };
        previous.stop_running_tasks(KILLED_REASON);
        let record = FeatureRunRecord {
            project: environment.get_project_key(),
            pid_namespace: rowel_process::get_pid_namespace(),
            started,
            options: options.into(),
            tasks: previous.tasks,
            ..FeatureRunRecord::default()
        };
        if let Err(error) = files.rotate_log() {
            tracing::debug!(%error, "cannot rotate the log of the previous run");
        }
        files.save_record(&record)?;
        on_progress(ProgressEvent::Phase(record.phase));
        Ok(Self {
            dispatcher,
            feature: options.feature.clone(),
            files,
            record: record.into(),
            notified_cooldown_end: Cell::new(None),
            lock,
            notifier: Notifier::new(environment, &dispatcher.settings.notify),
            on_progress,
        })
    }

    /// Applies `change`, and saves the record. A failure to save does not stop the run.
    fn update_record<T>(&self, change: impl FnOnce(&mut FeatureRunRecord) -> T) -> T {
        let value = change(&mut self.record.borrow_mut());
        if let Err(error) = self.files.save_record(&self.record.borrow()) {
            tracing::warn!(
                error = rowel_core::format_error_chain(&error),
                "cannot save the status of the run"
            );
        }
        value
    }

    fn send_notification(&self, event: NotificationEvent, task: Option<TaskId>, text: String) {
        let command = match (event, task) {
            (NotificationEvent::Question, Some(task_id)) => format_answer_command(task_id),
            _ => format_status_command(&self.feature),
        };
        let feature = Some(self.feature.clone());
        self.notifier.send_notification(Notification {
            event,
            feature,
            task,
            text,
            command,
        });
    }

    pub fn set_journal(&self, run: &JournaledRun) {
        self.update_record(|record| {
            record.journal_id = Some(run.id.clone());
            record.journal_started = Some(run.started_at);
        });
    }

    /// Records `phase`. A change to [`RunPhase::WaitingForAnswers`] sends the event `paused`.
    pub fn set_phase(&self, phase: RunPhase) {
        if self.record.borrow().phase == phase {
            return;
        }
        self.update_record(|record| {
            record.phase = phase;
            record.progress = StepProgress::default();
        });
        (self.on_progress)(ProgressEvent::Phase(phase));
        if phase == RunPhase::WaitingForAnswers {
            let record = self.record.borrow();
            let parked = record
                .tasks
                .iter()
                .filter(|(_, task)| task.state == TaskState::Parked);
            let text = format!(
                "the run waits for you; parked: {}",
                parked.map(|(id, _)| id).join(", ")
            );
            self.send_notification(NotificationEvent::Paused, None, text);
        }
    }

    pub fn start_task(&self, task_id: TaskId) {
        self.set_phase(RunPhase::Building);
        self.update_record(|record| {
            let task = record.get_or_add_task(task_id);
            task.state = TaskState::Running;
            task.reason = None;
            task.has_workspace = true;
            task.progress = StepProgress {
                updated: Timestamp::now(),
                ..StepProgress::default()
            };
        });
    }

    /// Records the `outcome` of `task`. If it is parked, sends `question` or `parked`, unless the
    /// same event was sent and no agent has worked on the task since.
    pub fn end_task(&self, task: &Task, outcome: &TaskOutcome) {
        let notification = (outcome.state == TaskState::Parked).then(|| {
            let directory = outcome.workspace.as_deref();
            match directory.and_then(|directory| read_workspace_question(directory, &task.path)) {
                Some(question) => (NotificationEvent::Question, question),
                None => (
                    NotificationEvent::Parked,
                    outcome.reason.clone().unwrap_or_default(),
                ),
            }
        });
        let unsent_notification = self.update_record(|record| {
            record.set_outcome(outcome, Timestamp::now());
            let (event, text) = notification?;
            let hash = xxhash_rust::xxh3::xxh3_64(text.as_bytes());
            let previous_hash = record
                .get_or_add_task(task.wbs)
                .notification_hash
                .replace(hash);
            (previous_hash != Some(hash)).then_some((event, text))
        });
        if let Some((event, text)) = unsent_notification {
            self.send_notification(event, Some(task.wbs), text);
        }
    }

    /// Records the step, agent run or cooldown that `event` starts, and passes it on.
    pub fn report_progress(&self, event: ProgressEvent) {
        self.record_progress(None, &event);
        (self.on_progress)(event);
    }

    fn record_progress(&self, task_id: Option<TaskId>, event: &ProgressEvent) {
        let update_progress = |change: &dyn Fn(&mut StepProgress)| {
            self.update_record(|record| {
                let progress = match task_id {
                    Some(task_id) => {
                        let task = record.get_or_add_task(task_id);
                        task.notification_hash = None;
                        &mut task.progress
                    }
                    None => &mut record.progress,
                };
                progress.updated = Timestamp::now();
                progress.cooldown_until = None;
                change(progress);
            })
        };
        match event {
            ProgressEvent::Labeled(label, event) => {
                self.record_progress(label.parse().ok().or(task_id), event)
            }
            ProgressEvent::Step { next_step, .. } => update_progress(&|progress| {
                progress.step = Some(next_step.phase);
                progress.run_id = None;
            }),
            ProgressEvent::Agent(DispatchEvent::Started { run_id, .. }) => {
                update_progress(&|progress| progress.run_id = Some((*run_id).clone()))
            }
            ProgressEvent::Cooldown(end) => {
                update_progress(&|progress| progress.cooldown_until = Some(*end));
                // Concurrent tasks wait for the same cooldown.
                if self.notified_cooldown_end.replace(Some(*end)) != Some(*end) {
                    let time = format_weekday_time(*end, &TimeZone::system());
                    let text = format!("all executors are in cooldown until {time}");
                    self.send_notification(NotificationEvent::Limit, task_id, text);
                }
            }
            _ => {}
        }
    }

    /// Cancels the dispatcher when `feature stop` requests it. Never returns.
    pub async fn watch_stop_requests(&self) -> Infallible {
        loop {
            if let Err(error) = self.apply_stop_requests() {
                tracing::debug!(%error, "cannot read the requests to stop the run");
            }
            tokio::time::sleep(STOP_POLL_INTERVAL).await;
        }
    }

    fn apply_stop_requests(&self) -> Result<()> {
        let state = &self.dispatcher.state;
        let record = self.record.borrow();
        for control in state.list_pending_controls(&record.project)? {
            if control.action != ControlAction::StopFeature
                || control.target != self.feature.as_str()
            {
                continue;
            }
            let result = if control.created < record.started {
                ControlResult::Refused("the run had already ended".into())
            } else {
                self.dispatcher.cancellation.cancel();
                ControlResult::Applied
            };
            state.end_control(control.id, &result)?;
        }
        Ok(())
    }

    fn has_waited_until_deadline(&self, report: &FeatureRunReport) -> bool {
        let options = &self.record.borrow().options;
        options.waits_for_answers
            && options
                .deadline
                .is_some_and(|deadline| deadline <= Timestamp::now())
            && report
                .tasks
                .iter()
                .any(|task| task.state == TaskState::Parked)
    }

    /// Records `result`, releases the lock, and waits until the last notifications are delivered.
    pub async fn end_run(self, result: &Result<FeatureRunReport>) {
        let failure = result.as_ref().err().map(HaltReason::from);
        let report = result.as_ref().ok();
        let halt = report
            .and_then(|report| report.halted.as_ref())
            .or(failure.as_ref());
        self.update_record(|record| {
            record.ended = Some(Timestamp::now());
            record.halted = halt.map(|halt| mask_reason(&halt.reason));
            record.hint = halt.and_then(|halt| halt.hint.as_deref().map(mask_reason));
            let reason = record.halted.clone().unwrap_or_default();
            record.stop_running_tasks(&reason);
        });
        if let Some(halt) = halt.filter(|halt| halt.is_limit) {
            self.send_notification(NotificationEvent::Limit, None, halt.reason.clone());
        } else if halt.is_none()
            && report.is_some_and(|report| self.has_waited_until_deadline(report))
        {
            let text = "the --until deadline has passed without an answer".into();
            self.send_notification(NotificationEvent::Limit, None, text);
        }
        let summary = report.and_then(format_task_counts);
        let halt_text = halt.map(|halt| format!("stopped early: {}", halt.reason));
        let text = summary.into_iter().chain(halt_text).join("; ");
        let is_planned = report.is_some_and(|report| !report.planning_steps.is_empty());
        let text = if text.is_empty() && is_planned {
            "the plan is ready to be built".into()
        } else if text.is_empty() {
            "no task is left to do".into()
        } else {
            text
        };
        self.send_notification(NotificationEvent::Finished, None, text);
        let Self { lock, notifier, .. } = self;
        drop(lock);
        rowel_process::run_blocking(move || drop(notifier)).await;
    }
}

/// Returns `None` if `report` has no task.
fn format_task_counts(report: &FeatureRunReport) -> Option<String> {
    let states = report.tasks.iter().map(|task| task.state).sorted();
    let counts = states
        .dedup_with_count()
        .map(|(count, state)| format!("{count} {state}"))
        .join(", ");
    (!counts.is_empty()).then(|| format!("{counts} on {} in this run", report.branch))
}
