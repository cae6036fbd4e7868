//! Why a decision on a task is refused.

use itertools::Itertools;
use rowel_core::{Diagnostic, ErrorCategory};
use rowel_plan::{FeatureId, TaskId};

use super::MAX_FEEDBACK_BYTES;

/// The refusal of an answer, a rejection or a revert. Nothing has changed.
#[derive(Debug, thiserror::Error)]
pub enum DecisionError {
    /// The answer or comment has only whitespace.
    #[error("the {0} is empty")]
    EmptyText(&'static str),
    /// The answer or comment exceeds [`MAX_FEEDBACK_BYTES`].
    #[error("the {name} is {byte_count} bytes; maximum is {MAX_FEEDBACK_BYTES}")]
    TextTooLarge {
        /// `answer` or `comment`.
        name: &'static str,
        /// The size of the text.
        byte_count: usize,
    },
    /// An agent of a run has called the command.
    #[error(
        "only a person can answer, reject or revert task {0}, and an agent run started this process"
    )]
    CalledByAgent(TaskId),
    /// No feature run can include the task.
    #[error("task {0} belongs to no feature")]
    NoFeature(TaskId),
    /// The task has neither a workspace nor a commit.
    #[error("no run of feature {feature} has started task {task}")]
    NotStarted {
        /// The task's id.
        task: TaskId,
        /// The feature's id.
        feature: FeatureId,
    },
    /// The task or its feature is cancelled.
    #[error("{0} is cancelled")]
    Cancelled(String),
    /// An answer is for a task that is merged.
    #[error("task {0} has no open question: it is merged")]
    AnswerAfterMerge(TaskId),
    /// An answer is for a task on which agents are working.
    #[error("task {0} has no open question: it is running")]
    AnswerWhileRunning(TaskId),
    /// The expected question is answered, or another one has replaced it.
    #[error("the question of task {0} has been answered or has changed since it was shown")]
    StaleQuestion(TaskId),
    /// The diff differs from the expected one.
    #[error(
        "the diff of task {task} has changed since it was shown: its revision is {actual}, not {expected:.40}"
    )]
    StaleRevision {
        /// The task's id.
        task: TaskId,
        /// The revision in the request.
        expected: String,
        /// The current revision.
        actual: String,
    },
    /// A revert is for a task that has no commit on the branch.
    #[error("task {task} has no commit of its own on {branch}")]
    NotMerged {
        /// The task's id.
        task: TaskId,
        /// The name of the feature's branch.
        branch: String,
    },
    /// A revert is for a task on which agents are working.
    #[error("cannot revert task {0} while it is running")]
    TaskRunning(TaskId),
    /// Merged or running tasks depend on the task to revert.
    #[error("cannot revert task {task}: it is a dependency of {}, merged or running", dependents.iter().join(", "))]
    HasDependents {
        /// The task's id.
        task: TaskId,
        /// The tasks that depend on it.
        dependents: Vec<TaskId>,
    },
    /// Later commits have changed the lines to revert.
    #[error("cannot revert task {task}: later commits have changed the same lines in {}", paths.join(", "))]
    RevertConflict {
        /// The task's id.
        task: TaskId,
        /// The conflicted paths.
        paths: Vec<String>,
    },
    /// A check passes on the branch, and fails without the task's change.
    #[error("cannot revert task {task}: without its change, {failure}")]
    RevertFailsChecks {
        /// The task's id.
        task: TaskId,
        /// The failed commands and their output.
        failure: String,
    },
    /// The process that took up the decision has refused it.
    #[error("{0}")]
    Refused(String),
}

impl Diagnostic for DecisionError {
    fn category(&self) -> ErrorCategory {
        match self {
            Self::EmptyText(_) | Self::TextTooLarge { .. } => ErrorCategory::Usage,
            _ => ErrorCategory::Failed,
        }
    }

    fn hint(&self) -> Option<String> {
        let format_reject = |task| format!("`rowel task reject {task} --comment TEXT`");
        Some(match self {
            Self::EmptyText(_) | Self::Cancelled(_) | Self::Refused(_) => return None,
            Self::TextTooLarge { .. } => "commit the details as a file, and name its path".into(),
            Self::CalledByAgent(_) => "end the output with `QUESTION: …` to ask the user".into(),
            Self::NoFeature(task) | Self::NotStarted { task, .. } => format!(
                "edit it in your checkout, for example with `rowel task update {task} --section 'Q&A' --append --text TEXT`"
            ),
            Self::AnswerAfterMerge(task) | Self::AnswerWhileRunning(task) => {
                format!("{} gives the coder a comment", format_reject(task))
            }
            Self::StaleQuestion(_) => "`rowel feature status` shows the open questions".into(),
            Self::StaleRevision { task, .. } | Self::NotMerged { task, .. } => {
                format!("`rowel task diff {task}` shows its current work")
            }
            Self::TaskRunning(_) => "wait for it, or end its agent with `rowel agent stop`".into(),
            Self::HasDependents { task, .. } | Self::RevertConflict { task, .. } => format!(
                "revert the later tasks first, or have the coder remove the change with {}",
                format_reject(task)
            ),
            Self::RevertFailsChecks { task, .. } => format!(
                "add --allow-failing-checks, or have the coder remove the change with {}",
                format_reject(task)
            ),
        })
    }
}
