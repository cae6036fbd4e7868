//! Decides whether a tree may become a commit: the diff gate, the repository's hooks, then the
//! checks.

mod diff_gate;
mod hooks;
mod ignore_rules;
mod makefile;
mod protected_paths;
mod scripts;

use rowel_git::ObjectId;
use rowel_plan::{PlanDocument, Task};

use self::hooks::{HookOutcome, HookRequest};
pub use self::hooks::{format_plan_commit, select_commit_message};
pub use self::protected_paths::compile_globs;
use crate::checks::{self, CheckFilter, SETUP_CHECK_NAME};
use crate::workspace::{TaskWorkspace, WorkspaceSnapshot};
use crate::{CheckResult, HaltError, ProgressCallback, Result};

const MAX_LISTED_VIOLATIONS: usize = 30;

/// A change that is to be committed on top of `parent`.
pub struct CommitCandidate<'c> {
    pub workspace: &'c TaskWorkspace<'c>,
    pub snapshot: &'c WorkspaceSnapshot,
    pub parent: ObjectId,
    /// `None` for the merge of the base branch.
    pub task: Option<&'c (Task, PlanDocument)>,
}

pub struct CommitValidationResult {
    /// The candidate's tree, with any changes that the `pre-commit` hook made.
    pub tree: ObjectId,
    /// The commit on which the checks ran. `None` if there are violations, and in the user's
    /// checkout.
    pub commit: Option<ObjectId>,
    pub violations: Vec<String>,
    pub checks: Vec<CheckResult>,
}

impl CommitValidationResult {
    pub fn format_failure(&self) -> Option<String> {
        format_failure(&self.violations, &self.checks)
    }
}

/// Describes `violations`, or else the failed `checks`, for an agent. Returns `None` if there are
/// neither.
pub fn format_failure(violations: &[String], checks: &[CheckResult]) -> Option<String> {
    match violations {
        [] => checks::format_failures(checks),
        _ => Some(format!(
            "the change cannot be committed: {}",
            violations[..violations.len().min(MAX_LISTED_VIOLATIONS)].join("\n")
        )),
    }
}

/// Commits `candidate` if the diff gate and the hooks accept it, and runs the checks that `filter`
/// selects on that commit.
pub async fn validate_candidate(
    candidate: &CommitCandidate<'_>,
    filter: Option<CheckFilter>,
    on_progress: ProgressCallback<'_>,
) -> Result<CommitValidationResult> {
    let CommitCandidate {
        workspace,
        snapshot,
        parent,
        ..
    } = candidate;
    let workspaces = workspace.workspaces;
    let mut validation = CommitValidationResult {
        tree: snapshot.tree.clone(),
        commit: None,
        violations: snapshot.violations.clone(),
        checks: Vec::new(),
    };
    validation
        .violations
        .extend(diff_gate::list_violations(candidate).await?);
    if !validation.violations.is_empty() {
        tracing::debug!(
            workspace = workspace.name,
            violation_count = validation.violations.len(),
            "the diff gate rejected the change"
        );
        return Ok(validation);
    }
    let request = HookRequest {
        parent,
        tree: &snapshot.tree,
        messages: list_commit_messages(candidate),
        runs_pre_commit: true,
    };
    match hooks::run_hooks(workspaces, &request).await? {
        HookOutcome::Rejected(reason) => validation.violations.push(reason),
        HookOutcome::SetupFailed(failure) => validation.checks.push(failure),
        HookOutcome::Accepted { tree, message } => {
            let merge_parents = workspace.get_merge_parents();
            let parents = if merge_parents.is_empty() {
                vec![parent]
            } else {
                merge_parents.iter().collect()
            };
            let commit = workspaces
                .get_git()
                .create_commit(&tree, &parents, &message)
                .await?;
            if filter.is_some_and(|filter| {
                !checks::list_checks(workspaces.dispatcher, filter).is_empty()
            }) {
                validation.checks = workspaces.run_checks(&commit, filter, on_progress).await?;
            }
            validation.tree = tree;
            validation.commit = Some(commit);
        }
    }
    // If setup also fails on the tip, as in a registry outage, the change is not the cause.
    if validation
        .checks
        .iter()
        .any(|check| !check.passed && check.name == SETUP_CHECK_NAME)
        && let Some(failure) = checks::format_failures(
            &workspaces
                .run_checks(&workspaces.branch.get_tip(), None, on_progress)
                .await?,
        )
    {
        let branch = workspaces.branch.name.clone();
        return Err(HaltError::SetupFailedOnTip { branch, failure }.into());
    }
    Ok(validation)
}

/// Returns the messages to offer to the `commit-msg` hook, in order of preference.
fn list_commit_messages(
    CommitCandidate {
        workspace, task, ..
    }: &CommitCandidate,
) -> Vec<String> {
    let defaults = match task {
        Some((task, _)) => {
            let mut characters = task.name.trim_end_matches('.').chars();
            let subject: String = characters
                .next()
                .into_iter()
                .flat_map(char::to_lowercase)
                .chain(characters)
                .collect();
            vec![
                format!("{}: {}", task.wbs, task.name),
                format!("feat: {subject}\n\nTask: {}", task.wbs),
            ]
        }
        None => hooks::list_commit_message_variants(
            &workspace.workspaces.branch.format_base_merge_subject(),
        ),
    };
    workspace
        .get_commit_message()
        .into_iter()
        .chain(defaults)
        .collect()
}
