//! Use cases that start, follow and stop feature runs in other processes. All of them block.

mod limits;
mod start;
mod status;

use jiff::Timestamp;
use rowel_plan::FeatureId;
use rowel_runner::{Notification, NotificationEvent, Notifier, StopOutcome};
use rowel_store::state::JournalStatus;
use rowel_workflow::WorkflowRun;

pub use self::limits::{parse_budget, parse_deadline};
pub use self::start::{StartFailure, StartMessage, StartWait, StartedRun};
pub use self::status::StatusDetail;
use crate::app::App;
use crate::error::Result;

impl App {
    /// Returns a copy for the user's checkout if the working directory is inside one of rowel's
    /// workspaces, and otherwise for the working directory.
    pub fn resolve_checkout(&self) -> Self {
        self.with_directory(rowel_runner::find_linked_checkout(&self.environment).as_deref())
    }

    /// Ends the live run of `feature` and its agents, and waits for their exit. The work is kept.
    ///
    /// If `expected_start` is set, only the run with that start time is stopped.
    pub fn stop_feature_run(
        &self,
        feature: &FeatureId,
        expected_start: Option<Timestamp>,
    ) -> Result<StopOutcome> {
        let app = self.resolve_checkout();
        Ok(rowel_runner::stop_feature_run(
            &app.environment,
            feature,
            expected_start,
        )?)
    }

    /// Sends the event `paused` if `run` has that status, and waits for its delivery.
    pub fn notify_if_workflow_paused(&self, run: &WorkflowRun) {
        if run.status != JournalStatus::Paused {
            return;
        }
        let mut text = format!(
            "workflow {} is paused in state {}",
            run.workflow, run.progress.final_state
        );
        let mut command = format!("rowel workflow continue {}", run.run_id);
        if let Some(question) = &run.progress.question
            && let Some(prompt) = &question.prompt
        {
            text += &format!(": {}", prompt.trim());
            text.extend(
                question
                    .choices
                    .iter()
                    .map(|choice| format!("\n- {choice}")),
            );
            command += " --answer \"ANSWER\"";
        }
        Notifier::new(&self.environment, &self.settings.notify).send_notification(Notification {
            event: NotificationEvent::Paused,
            feature: None,
            task: None,
            text,
            command,
        });
    }
}
