//! The errors of `gh`, and of publishing a feature's branch.

use std::time::Duration;

use rowel_core::{Diagnostic, ErrorCategory};
use rowel_plan::FeatureId;

/// Why an issue cannot be read, or a pull request cannot be opened or updated.
#[derive(Debug, thiserror::Error)]
pub enum GitHubError {
    /// The program is not installed.
    #[error("{0} is not on PATH")]
    ProgramNotFound(&'static str),
    /// `gh` has no login.
    #[error("gh is not logged in")]
    NotLoggedIn,
    /// The command exited with an error.
    #[error("{command} failed: {stderr}")]
    CommandFailed {
        /// The program and its subcommand.
        command: String,
        /// The tail of stderr, with secrets redacted.
        stderr: String,
    },
    /// The command was killed.
    #[error("{command} exceeded its timeout of {timeout:?}")]
    Timeout {
        /// The program and its subcommand.
        command: String,
        /// The limit.
        timeout: Duration,
    },
    /// The output of this command does not have the documented form.
    #[error("{0} printed an unexpected result")]
    InvalidOutput(String),
    /// The issue with this URL is closed, or is a pull request.
    #[error("{0} is not an open issue")]
    IssueNotOpen(String),
    /// The feature has not been run.
    #[error("feature {0} has no branch")]
    NoBranch(FeatureId),
    /// Another process holds the lock of the feature's pull request.
    #[error("`rowel feature pr {0}` is already running")]
    AlreadyPublishing(FeatureId),
    /// No remote can be selected.
    #[error("remote {name} does not exist; the remotes are: [{}]", remotes.join(", "))]
    UnknownRemote {
        /// The requested or default name.
        name: String,
        /// The names of all remotes.
        remotes: Vec<String>,
    },
    /// The pull request would have no base.
    #[error("remote {remote} has no base branch \"{branch}\"")]
    UnknownBase {
        /// The name of the remote.
        remote: String,
        /// The name of the base branch.
        branch: String,
    },
    /// The remote branch of this name does not have the feature's file.
    #[error("{0} exists, and belongs to another feature")]
    ForeignBranch(String),
    /// Someone has force-pushed the remote branch, and the local one has new commits.
    #[error("{remote}/{branch} was rewritten, and {branch} has commits that were not pushed")]
    BranchRewritten {
        /// The name of the remote.
        remote: String,
        /// The name of the feature's branch.
        branch: String,
    },
    /// Someone has pushed commits that conflict with the local ones.
    #[error("{remote}/{branch} conflicts with {branch} in {}", paths.join(", "))]
    BranchConflict {
        /// The name of the remote.
        remote: String,
        /// The name of the feature's branch.
        branch: String,
        /// The conflicted paths.
        paths: Vec<String>,
    },
}

impl Diagnostic for GitHubError {
    fn category(&self) -> ErrorCategory {
        match self {
            Self::ProgramNotFound(_)
            | Self::NotLoggedIn
            | Self::UnknownRemote { .. }
            | Self::UnknownBase { .. } => ErrorCategory::Usage,
            Self::ForeignBranch(_) | Self::BranchRewritten { .. } | Self::BranchConflict { .. } => {
                ErrorCategory::Decision
            }
            Self::CommandFailed { .. }
            | Self::Timeout { .. }
            | Self::InvalidOutput(_)
            | Self::IssueNotOpen(_)
            | Self::NoBranch(_)
            | Self::AlreadyPublishing(_) => ErrorCategory::Failed,
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::ProgramNotFound(program) => format!("install {program}"),
            Self::NotLoggedIn => "run `gh auth login`".into(),
            Self::CommandFailed { .. } | Self::Timeout { .. } => {
                "fix the cause, and run the command again".into()
            }
            Self::InvalidOutput(_) => "upgrade gh".into(),
            Self::IssueNotOpen(_) => return None,
            Self::NoBranch(feature) => format!("build it with `rowel feature run {feature}`"),
            Self::AlreadyPublishing(_) => "that process pushes new commits by itself".into(),
            Self::UnknownRemote { .. } => "pass --remote, or add one with `git remote add`".into(),
            Self::UnknownBase { .. } => "push that branch first, or pass --base".into(),
            Self::ForeignBranch(_) => {
                "delete that branch if its work is finished, or pass another --remote".into()
            }
            Self::BranchRewritten { remote, branch } => format!(
                "move the new commits onto {remote}/{branch} with `git rebase`, leave {branch}, and run the command again"
            ),
            Self::BranchConflict { remote, branch, .. } => format!(
                "switch to {branch}, run `git merge {remote}/{branch}`, switch back, and run the command again"
            ),
        })
    }
}
