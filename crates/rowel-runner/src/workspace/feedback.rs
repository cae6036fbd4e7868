//! The user's answers and comments, which every agent of the task receives until it is merged.

use serde::{Deserialize, Serialize};

use super::TaskWorkspace;
use crate::Result;

/// One answer or comment. It is stored in the workspace's state.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Feedback {
    /// Identifies the decision, also in the task's file.
    pub key: String,
    pub kind: FeedbackKind,
    /// Not redacted, because it is part of the agents' job.
    pub text: String,
    /// Whether a coder has completed an attempt with it.
    pub is_delivered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FeedbackKind {
    Answer,
    Rejection,
}

impl TaskWorkspace<'_> {
    /// Stores `feedback`, unless its key is known. `history_note` tells agents about the task's
    /// commits on the feature's branch.
    pub fn add_feedback(&self, feedback: Feedback, history_note: Option<String>) -> Result<()> {
        self.update_state(|state| {
            if state.feedback.iter().all(|known| known.key != feedback.key) {
                state.feedback.push(feedback);
            }
            state.history_note = history_note;
        })
    }

    /// Returns the feedback, oldest first.
    pub fn list_feedback(&self) -> Vec<Feedback> {
        self.state.borrow().feedback.clone()
    }

    pub fn get_history_note(&self) -> Option<String> {
        self.state.borrow().history_note.clone()
    }

    pub fn has_undelivered_feedback(&self) -> bool {
        let state = self.state.borrow();
        state.feedback.iter().any(|feedback| !feedback.is_delivered)
    }

    pub fn mark_feedback_delivered(&self) -> Result<()> {
        if !self.has_undelivered_feedback() {
            return Ok(());
        }
        self.update_state(|state| {
            for feedback in &mut state.feedback {
                feedback.is_delivered = true;
            }
        })
    }
}
