//! The errors of a run, with their categories and hints.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use rowel_core::format::format_dollars;
use rowel_core::{Diagnostic, ErrorCategory};
use rowel_plan::router::TaskPhase;
use rowel_plan::{FeatureId, FeatureStatus};
use rowel_store::RunId;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// The failure of a run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The state database or the journal failed.
    #[error(transparent)]
    Store(#[from] rowel_store::Error),
    /// An agent could not be dispatched.
    #[error(transparent)]
    Dispatch(#[from] rowel_dispatch::Error),
    /// The usage history could not be read.
    #[error(transparent)]
    History(#[from] rowel_history::Error),
    /// The plan could not be read or edited.
    #[error(transparent)]
    Plan(#[from] rowel_plan::Error),
    /// A git operation failed.
    #[error(transparent)]
    Git(#[from] rowel_git::Error),
    /// A call to GitHub, or a push, failed.
    #[error(transparent)]
    GitHub(#[from] crate::GitHubError),
    /// The run must stop.
    #[error(transparent)]
    Halted(#[from] HaltError),
    /// An answer, a rejection or a revert was refused.
    #[error(transparent)]
    Decision(#[from] crate::DecisionError),
    /// The user's feedback has made the current round of a task obsolete. Other tasks continue.
    #[error("task {task} was interrupted to apply your feedback")]
    FeedbackPending {
        /// The task's id.
        task: rowel_plan::TaskId,
    },
    /// A file or process operation failed.
    #[error("cannot {action}")]
    Io {
        /// The failed operation and its object.
        action: String,
        /// The error of the operating system.
        source: io::Error,
    },
    /// HEAD does not name a commit.
    #[error("repository {} has no commits", root.display())]
    NoCommits {
        /// The repository's root directory.
        root: PathBuf,
    },
    /// The feature is closed or blocked.
    #[error("cannot run feature {feature}: status is {status}")]
    FeatureNotRunnable {
        /// The feature's id.
        feature: FeatureId,
        /// Its current status.
        status: FeatureStatus,
    },
    /// Another process is running the feature.
    #[error("feature {feature} is already running, in process {pid}")]
    AlreadyRunning {
        /// The feature's id.
        feature: FeatureId,
        /// The PID of its live run.
        pid: u32,
    },
    /// `rowel next` is working on the feature in the checkout.
    #[error(
        "`rowel next {subject}` is running in the checkout, so a feature run would build the same work twice"
    )]
    BusyInCheckout {
        /// The id of its task or feature.
        subject: String,
    },
    /// A run is still alive after all attempts to stop it.
    #[error("the run of feature {feature}, process {pid}, did not exit within {timeout:?}")]
    StopTimeout {
        /// The feature's id.
        feature: FeatureId,
        /// The PID of the run, in its own PID namespace.
        pid: u32,
        /// How long the run had to exit by itself.
        timeout: std::time::Duration,
    },
    /// The planner cannot continue without the user.
    #[error("{reason}")]
    PlanningStopped {
        /// Its question, or what the feature lacks.
        reason: String,
        /// The user's possible actions.
        options: Vec<String>,
    },
    /// No attempt of the planner was accepted.
    #[error(
        "{step} failed {} times on {feature}: {reason}",
        crate::step::MAX_ATTEMPTS
    )]
    PlanningFailed {
        /// `specify` or `plan`.
        step: TaskPhase,
        /// The feature's id.
        feature: FeatureId,
        /// Why the last attempt was not accepted.
        reason: String,
    },
    /// The feature has nothing to build or to plan from.
    #[error("feature {feature} has no goal, criteria or tasks")]
    NoTasks {
        /// The feature's id.
        feature: FeatureId,
    },
    /// The feature has no journal to review.
    #[error("feature {feature} has no recorded runs")]
    NoRecordedRuns {
        /// The feature's id.
        feature: FeatureId,
    },
    /// The file of the feature or of one of its tasks cannot be committed.
    #[error("git ignores {}, but a run records its progress in the plan on its branch", path.display())]
    IgnoredPlanFile {
        /// The ignored file, relative to the root of the repository.
        path: PathBuf,
    },
    /// A glob in `plan.protected` does not compile.
    #[error("plan.protected is invalid: {0}")]
    InvalidProtectedGlob(ignore::Error),
    /// The sandbox is enabled, and the probe of every backend failed.
    #[error("no sandbox backend is available ({})", errors.join("; "))]
    NoSandboxBackend {
        /// The error of each backend.
        errors: Vec<String>,
    },
    /// Setup or a check failed before any agent had changed the code.
    #[error("preflight: {} failed in a fresh workspace of {branch}: `{command}`\n{output}", check_names.join(" and "))]
    PreflightFailed {
        /// The name of the branch.
        branch: String,
        /// The names of the failed checks.
        check_names: Vec<String>,
        /// The command of the first failed check.
        command: String,
        /// The last lines of that command's output.
        output: String,
        /// Whether that command is setup instead of a check.
        is_setup_failure: bool,
    },
    /// The agents could not complete the merge of the base branch.
    #[error("cannot merge {base_branch} into {branch}: {reason}")]
    BaseMergeFailed {
        /// The branch from which the feature started.
        base_branch: String,
        /// The name of the branch.
        branch: String,
        /// Why the last attempt failed.
        reason: String,
        /// The root of the workspace.
        workspace: PathBuf,
    },
    /// A workspace has no stored state, and no history in common with the feature's branch.
    #[error("cannot determine the base commit of workspace {}", workspace.display())]
    UnknownBaseCommit {
        /// The root of the workspace.
        workspace: PathBuf,
    },
    /// Setup failed twice in a task's workspace.
    #[error("setup failed in the task's workspace: `{command}`\n{output}")]
    SetupFailed {
        /// The failed command.
        command: String,
        /// The tail of its output.
        output: String,
    },
    /// The user stopped the agent of one step. Other tasks continue.
    #[error("`rowel agent stop` stopped run {run_id}")]
    AgentStopped {
        /// The id of the agent run.
        run_id: RunId,
    },
    /// Every executor is in cooldown, in a run that does not wait.
    #[error("no executor is available for step {step}: {reason}")]
    NoExecutor {
        /// The step that was to run.
        step: TaskPhase,
        /// Why the last attempt failed.
        reason: String,
    },
}

/// A signal, a limit or an environment failure that stops every task. The run can be resumed.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum HaltError {
    /// A signal cancelled the run.
    #[error("interrupted")]
    Cancelled,
    /// The deadline was reached before the next step.
    #[error("the --until deadline has passed: {deadline:.0}")]
    DeadlinePassed {
        /// The value of `--until`.
        deadline: Timestamp,
    },
    /// No cooldown ends before the deadline.
    #[error(
        "all executors are in cooldown until {reset_time:.0}, after the --until deadline {deadline:.0}"
    )]
    CooldownExceedsDeadline {
        /// When the earliest cooldown ends.
        reset_time: Timestamp,
        /// The value of `--until`.
        deadline: Timestamp,
    },
    /// The cost of the run is not below its budget.
    #[error("cost {} has reached the --budget limit of {}", format_dollars(*cost_usd), format_dollars(*budget_usd))]
    BudgetExhausted {
        /// The cost so far.
        cost_usd: f64,
        /// The limit.
        budget_usd: f64,
    },
    /// The run has a budget, and the cost of an agent run is unknown.
    #[error("run {run_id} has unpriced usage or no session log, so --budget cannot be enforced")]
    UnknownCost {
        /// The id of the agent run.
        run_id: RunId,
    },
    /// The feature's branch no longer exists.
    #[error("branch {branch} was deleted during the run")]
    BranchDeleted {
        /// The name of the branch.
        branch: String,
    },
    /// Setup fails without the task's change too.
    #[error("setup now fails on branch {branch}: {failure}")]
    SetupFailedOnTip {
        /// The name of the branch.
        branch: String,
        /// The failed command and its output.
        failure: String,
    },
}

impl Error {
    /// Returns a function for `map_err` that names the failed action.
    pub(crate) fn map_io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            action: action.into(),
            source,
        }
    }

    /// Returns true if the error would affect every task, so that the run must stop.
    pub(crate) fn is_fatal(&self) -> bool {
        use rowel_git::Error::{BranchCheckedOut, Cancelled};
        match self {
            Self::Halted(_)
            | Self::Dispatch(_)
            | Self::Store(_)
            | Self::History(_)
            | Self::Git(Cancelled | BranchCheckedOut { .. }) => true,
            _ => self.category() == ErrorCategory::Agent,
        }
    }
}

impl Diagnostic for Error {
    fn category(&self) -> ErrorCategory {
        match self {
            Self::Store(error) => error.category(),
            Self::Dispatch(error) => error.category(),
            Self::History(error) => error.category(),
            Self::Plan(error) => error.category(),
            Self::Git(error) => error.category(),
            Self::GitHub(error) => error.category(),
            Self::PlanningStopped { .. } => ErrorCategory::Decision,
            Self::PlanningFailed { .. } => ErrorCategory::Agent,
            Self::Decision(error) => error.category(),
            Self::FeedbackPending { .. } => ErrorCategory::Failed,
            Self::InvalidProtectedGlob(_) | Self::NoSandboxBackend { .. } => ErrorCategory::Usage,
            Self::PreflightFailed { .. } | Self::BaseMergeFailed { .. } => ErrorCategory::Decision,
            Self::NoExecutor { .. } => ErrorCategory::Agent,
            Self::Halted(_)
            | Self::AgentStopped { .. }
            | Self::Io { .. }
            | Self::AlreadyRunning { .. }
            | Self::BusyInCheckout { .. }
            | Self::StopTimeout { .. }
            | Self::NoCommits { .. }
            | Self::FeatureNotRunnable { .. }
            | Self::NoTasks { .. }
            | Self::NoRecordedRuns { .. }
            | Self::IgnoredPlanFile { .. }
            | Self::UnknownBaseCommit { .. }
            | Self::SetupFailed { .. } => ErrorCategory::Failed,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Store(error) => return error.hint(),
            Self::Dispatch(error) => return error.hint(),
            Self::History(error) => return error.hint(),
            Self::Plan(error) => return error.hint(),
            Self::Git(error) => return error.hint(),
            Self::GitHub(error) => return error.hint(),
            Self::PlanningStopped { options, .. } => {
                &format!("{}; then run the command again", options.join("; or "))
            }
            Self::PlanningFailed { .. } => "make the goal more specific, or pass another --agent",
            Self::Decision(error) => return error.hint(),
            Self::FeedbackPending { .. } => return None,
            Self::Io { .. } => return None,
            Self::Halted(HaltError::UnknownCost { .. }) => {
                "give the executor's model a price, or run the command without --budget"
            }
            Self::Halted(_) | Self::AgentStopped { .. } => "run the command again to resume",
            Self::AlreadyRunning { feature, .. } => &format!(
                "follow it with `rowel feature status {feature} --watch`, or end it with `rowel feature stop {feature}`"
            ),
            Self::BusyInCheckout { .. } => "wait for it or stop it, and commit its work",
            Self::StopTimeout { .. } => {
                "end the process from the container or account that started it"
            }
            Self::NoCommits { .. } => {
                "create an initial commit for the feature branch to start from"
            }
            Self::FeatureNotRunnable { feature, .. } => {
                &format!("reopen it with `rowel feature update {feature} active`")
            }
            Self::NoTasks { feature } => &format!(
                "write one with `rowel feature update {feature} --section Goal --text GOAL`"
            ),
            Self::NoRecordedRuns { feature } => {
                &format!("start it with `rowel feature run {feature}`")
            }
            Self::IgnoredPlanFile { .. } => {
                "remove the plan from .gitignore, or track its files with `git add --force`"
            }
            Self::InvalidProtectedGlob(_) => "fix the glob in .rowel/config.toml",
            Self::NoSandboxBackend { .. } => {
                "install bubblewrap, or set `enabled = false` under [sandbox] to run agents and \
                 checks with your full permissions"
            }
            Self::PreflightFailed {
                is_setup_failure, ..
            } => {
                let suggestion = if *is_setup_failure {
                    "Set `plan.setup`, or `pass_env` under [sandbox] if it needs a token"
                } else {
                    "If the tests were written first, add --allow-failing-checks"
                };
                &format!(
                    "a workspace has only committed files and the ignored ones that \
                     .worktreeinclude names, can write elsewhere only to the paths in `write` \
                     under [sandbox], and can read credential files only if `read` names them. \
                     {suggestion}"
                )
            }
            Self::BaseMergeFailed { workspace, .. } => &format!(
                "finish the merge by editing the files in {}, and run the command again",
                workspace.display()
            ),
            Self::UnknownBaseCommit { .. } => {
                "move that directory to another path, and run the command again"
            }
            Self::SetupFailed { .. } => "fix the cause or `plan.setup`, and run the command again",
            Self::NoExecutor { .. } => "`rowel agent list` shows when each cooldown ends",
        };
        Some(hint.to_owned())
    }
}

/// Fails if `token` is cancelled. The result of an interrupted operation is invalid, so it must not
/// be recorded.
pub(crate) fn check_cancelled(token: &rowel_process::CancellationToken) -> Result<()> {
    if token.is_cancelled() {
        return Err(HaltError::Cancelled.into());
    }
    Ok(())
}
