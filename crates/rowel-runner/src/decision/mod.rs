//! The user's decisions on the tasks of a feature run: answer, reject and revert.
//!
//! A decision is validated, and stored in the control channel. The feature's run applies it. With no
//! live run, a revert is applied by the process that requests it, and the others stay pending.

mod commits;
mod diff;
mod error;
mod pending;
mod requests;
mod submission;
mod work;

pub use self::commits::{REVERT_ENTRY_SUFFIX, TaskCommits, TaskMerge};
pub use self::diff::{DiffSource, FileDiff, TaskDiff};
pub use self::error::DecisionError;
pub use self::pending::{PendingDecisions, has_open_decisions};
pub use self::requests::{DiffSide, LineComment, TaskAnswer, TaskRejection, TaskRevert};
pub use self::submission::{DecisionReport, DecisionStatus};

/// The limit on an answer, and on a comment together with its line comments. Some agents take their
/// prompt as one argument of at most 120 KB.
pub const MAX_FEEDBACK_BYTES: usize = 32 << 10;

/// The text of a revert's control if no check may refuse it.
pub const ALLOW_FAILING_CHECKS: &str = "allow-failing-checks";
