//! Passes the user's answers and comments to the agents of a task.

use rowel_plan::TaskId;
use rowel_plan::router::TaskPhase;

use super::StepRunner;
use crate::decision::PendingDecisions;
use crate::workspace::FeedbackKind;
use crate::{Error, Result};

impl StepRunner<'_> {
    /// Returns the part of the prompt of `step` that quotes the user.
    pub(super) fn create_feedback_notes(&self, step: TaskPhase) -> Vec<String> {
        let Some(workspace) = self.get_workspace() else {
            return Vec::new();
        };
        let mut notes = Vec::from_iter(workspace.get_history_note());
        for feedback in workspace.list_feedback() {
            let introduction = match (feedback.kind, step) {
                (FeedbackKind::Answer, _) => "The user has answered:",
                (FeedbackKind::Rejection, TaskPhase::Verify) => {
                    "The user rejected an earlier version with this comment. Work that does not address it is a P1 finding."
                }
                (FeedbackKind::Rejection, _) => {
                    "The user has rejected the work with this comment. Address all of it; it takes precedence over the task's text."
                }
            };
            notes.push(format!(
                "{introduction}\n<user>\n{}\n</user>",
                feedback.text
            ));
        }
        notes
    }

    /// Fails with [`Error::FeedbackPending`] if the user has answered or rejected the task since its
    /// round began.
    pub fn check_pending_feedback(&self, task: Option<TaskId>) -> Result<()> {
        match task.filter(|_| self.get_workspace().is_some()) {
            Some(task) if PendingDecisions::load(self.context.dispatcher)?.has_feedback(task) => {
                Err(Error::FeedbackPending { task })
            }
            _ => Ok(()),
        }
    }
}
