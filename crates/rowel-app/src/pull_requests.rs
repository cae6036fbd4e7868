//! Opens a feature's pull request, and returns the feedback on it to the coders.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use rowel_core::{Diagnostic, ErrorCategory, format_error_chain, redact_secrets};
use rowel_plan::{Backlog, FeatureId};
use rowel_runner::{
    Error as RunnerError, FeatureRunFiles, FeatureRunOptions, Feedback, GitHubError, HaltError,
    HaltReason, ProgressCallback, ProgressEvent, PullRequestPublisher, PullRequestState,
    PullRequestSummary, PullRequestTarget, TaskRejection,
};
use serde::Serialize;

use crate::app::App;
use crate::dispatch::RunControl;
use crate::error::Result;

/// With the default interval, an outage of half an hour is tolerated.
const MAX_CONSECUTIVE_FAILURES: usize = 60;

/// The request of `rowel feature pr`.
pub struct PullRequestRequest {
    /// The feature, its remote and its base.
    pub target: PullRequestTarget,
    /// `None` returns once the pull request is up to date.
    pub watch: Option<WatchOptions>,
}

/// How feedback is returned to the coders.
pub struct WatchOptions {
    /// The options of each run. All runs share its limits.
    pub run: FeatureRunOptions,
    /// The time between two polls.
    pub interval: Duration,
    /// How many batches of feedback are acted on.
    pub max_round_count: usize,
}

/// The result of `rowel feature pr`.
#[derive(Debug, Serialize)]
pub struct PullRequestReport {
    /// The pull request, as it was last seen.
    #[serde(flatten)]
    pub pull_request: PullRequestSummary,
    /// How many batches of feedback were acted on.
    #[serde(rename = "rounds")]
    pub round_count: usize,
    /// Why watching ended while the pull request was open.
    pub halted: Option<HaltReason>,
}

impl App {
    /// Pushes the feature's branch, opens or updates its pull request, and optionally watches it
    /// until it is merged or closed.
    pub async fn publish_feature(
        &self,
        request: &PullRequestRequest,
        backlog: &Backlog,
        control: RunControl,
        on_progress: ProgressCallback<'_>,
    ) -> Result<PullRequestReport> {
        let target = &request.target;
        let dispatcher = self.create_dispatcher(control.clone())?;
        let mut publisher =
            PullRequestPublisher::open(&dispatcher, backlog, target, on_progress).await?;
        let report = PullRequestReport {
            pull_request: self
                .publish_with_review(&mut publisher, &target.feature, on_progress)
                .await?,
            round_count: 0,
            halted: None,
        };
        let Some(options) = &request.watch else {
            return Ok(report);
        };
        let mut watcher = PullRequestWatcher {
            app: self,
            backlog,
            options,
            control,
            on_progress,
            publisher,
            report,
            skipped_keys: HashSet::new(),
            decision_count: None,
        };
        watcher.report.halted = watcher.watch_until_closed().await.err();
        Ok(watcher.report)
    }

    /// Without the records of the runs, the description has only what the branch holds.
    async fn publish_with_review(
        &self,
        publisher: &mut PullRequestPublisher<'_>,
        feature: &FeatureId,
        on_progress: ProgressCallback<'_>,
    ) -> std::result::Result<PullRequestSummary, RunnerError> {
        let report_note = |note: String| on_progress(ProgressEvent::Note(&note));
        let review = self.review_feature(feature).into_result(|warnings| {
            for warning in warnings {
                report_note(warning.to_string());
            }
        });
        if let Err(error) = &review {
            report_note(format!(
                "checks and costs are not shown: {}",
                format_error_chain(error)
            ));
        }
        publisher.publish_branch(review.as_ref().ok()).await
    }
}

struct PullRequestWatcher<'w> {
    app: &'w App,
    backlog: &'w Backlog,
    options: &'w WatchOptions,
    control: RunControl,
    on_progress: ProgressCallback<'w>,
    publisher: PullRequestPublisher<'w>,
    report: PullRequestReport,
    /// The feedback that no task could take. The next process tries it again.
    skipped_keys: HashSet<String>,
    /// The number of answers, rejections and reverts at the last poll.
    decision_count: Option<usize>,
}

/// Why one poll, with the run that follows it, did not complete.
enum PollFailure {
    /// The network or GitHub may recover.
    Transient(HaltReason),
    Final(HaltReason),
}

impl From<RunnerError> for PollFailure {
    fn from(error: RunnerError) -> Self {
        match error {
            RunnerError::GitHub(
                GitHubError::CommandFailed { .. } | GitHubError::Timeout { .. },
            )
            | RunnerError::Git(_) => Self::Transient(HaltReason::from(&error)),
            _ => Self::Final(HaltReason::from(&error)),
        }
    }
}

impl From<crate::Error> for PollFailure {
    fn from(error: crate::Error) -> Self {
        Self::Final(create_halt(
            error.category(),
            format_error_chain(&error),
            error.hint(),
        ))
    }
}

fn create_halt(category: ErrorCategory, reason: String, hint: Option<String>) -> HaltReason {
    HaltReason {
        reason: redact_secrets(&reason).into_owned(),
        category,
        hint,
        is_limit: false,
    }
}

impl PullRequestWatcher<'_> {
    fn report_note(&self, note: &str) {
        (self.on_progress)(ProgressEvent::Note(&redact_secrets(note)));
    }

    async fn watch_until_closed(&mut self) -> std::result::Result<(), HaltReason> {
        let limits = &self.options.run.limits;
        let to_halt = |error: HaltError| HaltReason::from(&RunnerError::from(error));
        let mut failure_count = 0;
        if self.report.pull_request.state == PullRequestState::Open {
            self.report_note(&format!("watching {}", self.report.pull_request.url));
        }
        while self.report.pull_request.state == PullRequestState::Open {
            match self.poll_and_act().await {
                Ok(()) if self.report.pull_request.state != PullRequestState::Open => break,
                Ok(()) => failure_count = 0,
                Err(PollFailure::Transient(failure))
                    if failure_count < MAX_CONSECUTIVE_FAILURES =>
                {
                    if failure_count == 0 {
                        self.report_note(&format!("trying again, since {}", failure.reason));
                    }
                    failure_count += 1;
                }
                Err(PollFailure::Transient(halt) | PollFailure::Final(halt)) => return Err(halt),
            }
            let next_poll = Timestamp::now()
                .checked_add(self.options.interval)
                .unwrap_or(Timestamp::MAX);
            let wake_time = next_poll.min(limits.deadline.unwrap_or(Timestamp::MAX));
            if !rowel_process::sleep_until(wake_time, &self.control.cancellation).await {
                return Err(to_halt(HaltError::Cancelled));
            }
            limits.check_limits().map_err(to_halt)?;
        }
        Ok(())
    }

    async fn poll_and_act(&mut self) -> std::result::Result<(), PollFailure> {
        let mut poll = self
            .publisher
            .poll_pull_request(&self.report.pull_request)
            .await?;
        self.report.pull_request.state = poll.state;
        if poll.state != PullRequestState::Open {
            return Ok(());
        }
        // A coder must start from the commits that others have pushed.
        if poll.is_outdated {
            self.update_pull_request().await?;
        }
        poll.feedback
            .retain(|feedback| !self.skipped_keys.contains(&feedback.key));
        if !poll.feedback.is_empty() {
            self.start_round(poll.feedback).await?;
        }
        if self.has_new_decisions()? {
            self.publisher.set_needs_run(true)?;
        }
        let run_files = FeatureRunFiles::new(&self.app.environment, &self.options.run.feature);
        // A live run takes up the feedback by itself.
        if !self.publisher.needs_run() || run_files.get_owner_pid()?.is_some() {
            return Ok(());
        }
        let backlog = Backlog::load(self.backlog.layout.clone()).map_err(RunnerError::from)?;
        let run = self.app.run_feature(
            &self.options.run,
            backlog,
            self.control.clone(),
            self.on_progress,
        );
        let halt = run.await?.halted;
        self.publisher.set_needs_run(halt.is_some())?;
        let update = self.update_pull_request().await;
        match halt {
            Some(halt) => Err(PollFailure::Final(halt)),
            None => Ok(update?),
        }
    }

    async fn update_pull_request(&mut self) -> std::result::Result<(), RunnerError> {
        // It may have been merged or closed during a run, and no second one is to be opened then.
        self.report.pull_request.state =
            self.publisher.get_state(&self.report.pull_request).await?;
        if self.report.pull_request.state == PullRequestState::Open {
            let feature = &self.options.run.feature;
            let publish =
                self.app
                    .publish_with_review(&mut self.publisher, feature, self.on_progress);
            self.report.pull_request = publish.await?;
        }
        Ok(())
    }

    /// Rejects the task of each feedback with its text.
    async fn start_round(
        &mut self,
        feedback: Vec<Feedback>,
    ) -> std::result::Result<(), PollFailure> {
        let max_round_count = self.options.max_round_count;
        if self.report.round_count >= max_round_count {
            return Err(PollFailure::Final(create_halt(
                ErrorCategory::Decision,
                format!("the pull request has more feedback after --max-rounds {max_round_count}"),
                Some("read it, and run the command again to continue".into()),
            )));
        }
        self.report.round_count += 1;
        for feedback in feedback {
            let Feedback { key, origin, .. } = &feedback;
            let Some(task) = feedback.task else {
                self.report_note(&format!(
                    "skipping {origin}: no task has a commit on the branch"
                ));
                self.skipped_keys.insert(key.clone());
                continue;
            };
            let rejection = TaskRejection {
                task,
                comment: feedback.text.clone(),
                line_comments: Vec::new(),
                expected_revision: None,
                idempotency_key: Some(key.clone()),
            };
            self.publisher.set_needs_run(true)?;
            match self.app.reject_task(&rejection, self.control.clone()).await {
                Ok(decision) if decision.is_repeat => self.publisher.mark_handled(&feedback)?,
                Ok(_) => {
                    self.publisher.mark_handled(&feedback)?;
                    self.report_note(&format!("{origin} goes to the coder of {task}"));
                }
                Err(error) => {
                    self.report_note(&format!(
                        "skipping {origin}: {}",
                        format_error_chain(&error)
                    ));
                    self.skipped_keys.insert(key.clone());
                }
            }
        }
        Ok(())
    }

    /// Returns true if a task has been answered, rejected or reverted since the last call, and no
    /// run has taken that up.
    fn has_new_decisions(&mut self) -> Result<bool> {
        let mut decisions = Vec::new();
        for task in self.backlog.iter_feature_tasks(&self.options.run.feature) {
            decisions.extend(self.app.list_task_decisions(task.wbs)?);
        }
        let is_changed = self.decision_count.replace(decisions.len()) != Some(decisions.len());
        Ok(is_changed && decisions.iter().any(|decision| decision.result.is_none()))
    }
}
