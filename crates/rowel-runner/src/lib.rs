//! Executes a plan: the router selects a step, an agent performs it, and rowel validates the
//! result.
//!
//! [`NextOptions`] runs the steps of one task or feature in the user's checkout. [`FeatureRunOptions`] does
//! the same for each task of a feature, unattended:
//!
//! ```text
//! preflight → workspace → coder → diff gate → checks → reviewer → merge queue → rowel/ID
//! ```
//!
//! Both record their steps in a [`Journal`](rowel_store::Journal), and resume from it after a
//! crash. [`FeatureReview`] reads those records. A feature run also publishes its progress, which
//! [`FeatureStatusReader`] combines with the branches and workspaces into a [`FeatureRunStatus`].

mod agent_output;
mod branch;
mod budget;
mod checks;
mod cost;
mod decision;
mod error;
mod feature;
mod gate;
mod github;
mod inline;
mod journal;
mod journal_key;
mod next;
mod notification;
mod optional_file;
mod project_paths;
mod prompt;
mod pull_request;
mod secrets;
mod step;
mod test_flags;
#[cfg(test)]
mod tests;
mod toolchain;
mod workspace;

use rowel_dispatch::DispatchEvent;
pub use rowel_git::{ChangeKind, DiffHunk, DiffLine, DiffLineKind};
use rowel_plan::router::SelectedStep;

pub use rowel_dispatch::RunBudget;

pub use self::budget::RunLimits;
pub use self::checks::CheckResult;
pub use self::cost::TaskCost;
pub use self::decision::{
    DecisionError, DecisionReport, DecisionStatus, DiffSide, DiffSource, FileDiff, LineComment,
    MAX_FEEDBACK_BYTES, TaskAnswer, TaskDiff, TaskRejection, TaskRevert,
};
use self::error::Result;
pub use self::error::{Error, HaltError};
pub use self::feature::{
    AttentionItem, AttentionKind, FEATURE_RUNS_DIRECTORY, FeatureReview, FeatureRunFiles,
    FeatureRunOptions, FeatureRunReport, FeatureRunStatus, FeatureStatusReader, HaltReason,
    RecordedRunOptions, ReviewedTask, RunChangeMarker, RunLog, RunPhase, StatusCost, StepStatus,
    StopOutcome, TaskOutcome, TaskRunStatus, TaskState, add_run_states, erase_forgotten_run_text,
    stop_feature_run,
};
pub use self::github::{GitHubClient, GitHubError, Issue, PullRequestState};
pub use self::inline::InlineStep;
pub use self::next::NextOptions;
pub use self::notification::{Notification, NotificationEvent, Notifier};
pub use self::pull_request::{
    Feedback, PullRequestAction, PullRequestPoll, PullRequestPublisher, PullRequestSummary,
    PullRequestTarget,
};
pub use self::step::{StepLoopResult, StepRecord};
pub use self::test_flags::{TestFileChange, TestFileChangeKind};
pub use self::toolchain::propose_checks;
pub use self::workspace::find_linked_checkout;

/// A progress event of a run.
pub enum ProgressEvent<'p> {
    /// An attempt at a step starts.
    Step {
        /// The step and its subject.
        next_step: &'p SelectedStep,
        /// The zero-based index of the attempt.
        attempt: usize,
    },
    /// An event of the dispatched agent.
    Agent(DispatchEvent<'p>),
    /// A check has finished.
    Check(&'p CheckResult),
    /// This failed check runs again, with no other check running.
    Recheck(&'p CheckResult),
    /// An attempt was not accepted, for this reason.
    Rejection(&'p str),
    /// A feature run enters this phase. The first such event follows the locking of the feature.
    Phase(RunPhase),
    /// A step waits until this time, because all executors are in cooldown.
    Cooldown(jiff::Timestamp),
    /// An informational message.
    Note(&'p str),
    /// Progress of one of several concurrent parts, with the part's label.
    Labeled(&'p str, Box<ProgressEvent<'p>>),
}

/// The callback that receives each [`ProgressEvent`].
pub type ProgressCallback<'p> = &'p dyn Fn(ProgressEvent);
