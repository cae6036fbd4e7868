//! The named segments of journal keys, such as `0001/0/2/verify/1/gate`.
//!
//! The other segments are task ids, indexes and step names. Keys are stored data: a run that an
//! earlier release left unfinished must resume.

use std::fmt;

#[derive(Clone, Copy, Debug)]
pub enum JournalKeySegment {
    /// The step that the router selected.
    NextStep,
    /// Whether the user confirmed the step.
    Confirmation,
    /// The state at the start of a step.
    Baseline,
    /// The agent's output in one attempt.
    AgentResult,
    /// The evaluation of one attempt.
    Evaluation,
    /// Marks an interrupted review whose code has changed since.
    Superseded,
    /// Groups the steps that replace a superseded review.
    Restart,
    /// A rejection was written into the task.
    ChangeRequest,
    /// The provisional outcome of a task's round, for a run that is killed.
    Begun,
    /// The base commit after the workspace was rebased onto the tip.
    Start,
    /// The conflicted paths after that rebase.
    Conflicts,
    /// The validation of work that an earlier run rejected.
    Recheck,
    /// Groups the steps that resolve a conflict.
    Resolve,
    /// The outcome after the task's last step.
    Built,
    /// The result of one merge attempt.
    MergeResult,
    /// The outcome just before the feature's branch advances.
    Merging,
    /// The final outcome, which ends the round.
    Outcome,
    /// Marks a failed merge of the base branch.
    Failed,
    /// Groups the steps that follow such a failure.
    Retry,
    /// Marks a step of the planner that was not killed.
    Ended,
    /// Groups the steps of one merge attempt, numbered from one.
    MergeAttempt(usize),
}

impl fmt::Display for JournalKeySegment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::NextStep => "route",
            Self::Confirmation => "approve",
            Self::Baseline => "prepare",
            Self::AgentResult => "agent",
            Self::Evaluation => "gate",
            Self::Superseded => "superseded",
            Self::Restart => "restart",
            Self::ChangeRequest => "send-back",
            Self::Begun => "begun",
            Self::Start => "start",
            Self::Conflicts => "conflicts",
            Self::Recheck => "recheck",
            Self::Resolve => "resolve",
            Self::Built => "built",
            Self::MergeResult => "result",
            Self::Merging => "merging",
            Self::Outcome => "outcome",
            Self::Failed => "failed",
            Self::Retry => "retry",
            Self::Ended => "ended",
            Self::MergeAttempt(number) => return write!(formatter, "merge-{number}"),
        })
    }
}

impl JournalKeySegment {
    /// Returns the key that consists of `parent` and this segment.
    pub fn append_to(self, parent: &str) -> String {
        format!("{parent}/{self}")
    }

    /// Returns true if this is the last segment of `key`.
    pub fn is_last_segment_of(self, key: &str) -> bool {
        key.ends_with(&self.append_to(""))
    }
}
