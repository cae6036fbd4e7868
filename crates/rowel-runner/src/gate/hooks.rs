//! Runs the repository's `pre-commit` and `commit-msg` hooks, in the sandbox and on a clean
//! checkout.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use itertools::Itertools;
use rowel_git::{ObjectId, StagingRepository};

use crate::agent_output::COMMIT_MESSAGE_LABEL;
use crate::checks::{CommandRunner, quote_word};
use crate::workspace::{CleanCheckout, SetupOutcome, WorkspaceManager};
use crate::{CheckResult, Error, Result};

const PRE_COMMIT: &str = "pre-commit";
const COMMIT_MSG: &str = "commit-msg";
const MESSAGE_FILE: &str = ".git/COMMIT_EDITMSG";
const MAX_LISTED_PATH_COUNT: usize = 20;

pub struct HookRequest<'r> {
    pub parent: &'r ObjectId,
    pub tree: &'r ObjectId,
    /// At least one. The first that `commit-msg` accepts is used.
    pub messages: Vec<String>,
    pub runs_pre_commit: bool,
}

pub enum HookOutcome {
    /// Both may have been edited by the hooks.
    Accepted {
        tree: ObjectId,
        message: String,
    },
    Rejected(String),
    SetupFailed(CheckResult),
}

/// Lists the installed hooks that rowel runs, by their path for the user's checkout.
pub fn list_hooks(staging: &StagingRepository) -> Vec<PathBuf> {
    let directory = staging.get_hooks_directory(&staging.repository.root);
    let is_executable = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|metadata| metadata.permissions().mode() & 0o111 != 0)
    };
    [PRE_COMMIT, COMMIT_MSG]
        .map(|name| directory.join(name))
        .into_iter()
        .filter(is_executable)
        .collect()
}

/// Returns `subject`, and the same in the style of Conventional Commits.
pub fn list_commit_message_variants(subject: &str) -> Vec<String> {
    let (verb, object) = subject.split_once(' ').unwrap_or((subject, ""));
    vec![
        subject.to_owned(),
        format!("chore: {} {object}", verb.to_lowercase()),
    ]
}

/// Returns the form of `subject` that the `commit-msg` hook accepts, for a commit that rowel makes
/// by itself.
pub async fn select_commit_message(
    workspaces: &WorkspaceManager<'_>,
    parent: &ObjectId,
    tree: &ObjectId,
    subject: &str,
) -> Result<String> {
    let request = HookRequest {
        parent,
        tree,
        messages: list_commit_message_variants(subject),
        runs_pre_commit: false,
    };
    match run_hooks(workspaces, &request).await? {
        HookOutcome::Accepted { message, .. } => Ok(message),
        HookOutcome::Rejected(_) | HookOutcome::SetupFailed(_) => {
            tracing::debug!(
                subject,
                "the commit-msg hook did not accept rowel's own message"
            );
            Ok(subject.to_owned())
        }
    }
}

/// Returns `tree` as the `pre-commit` hook formats its plan files, and the form of `subject` that
/// `commit-msg` accepts.
pub async fn format_plan_commit(
    workspaces: &WorkspaceManager<'_>,
    parent: &ObjectId,
    tree: &ObjectId,
    subject: &str,
) -> Result<(ObjectId, String)> {
    let request = HookRequest {
        parent,
        tree,
        messages: list_commit_message_variants(subject),
        runs_pre_commit: true,
    };
    if let HookOutcome::Accepted {
        tree: formatted,
        message,
    } = run_hooks(workspaces, &request).await?
    {
        // No check would run on a change to the code.
        let changes = workspaces.get_git().list_changes(tree, &formatted).await?;
        let changes_only_plan = changes
            .iter()
            .all(|change| workspaces.paths.is_plan_file(&change.path));
        return Ok((
            if changes_only_plan {
                formatted
            } else {
                tree.clone()
            },
            message,
        ));
    }
    Ok((
        tree.clone(),
        select_commit_message(workspaces, parent, tree, subject).await?,
    ))
}

pub async fn run_hooks(
    workspaces: &WorkspaceManager<'_>,
    request: &HookRequest<'_>,
) -> Result<HookOutcome> {
    let hooks = list_hooks(&workspaces.staging);
    let has_hook = |name| hooks.iter().any(|hook| hook.ends_with(name));
    let runs_pre_commit = request.runs_pre_commit && has_hook(PRE_COMMIT);
    let runs_commit_msg = has_hook(COMMIT_MSG);
    if !runs_pre_commit && !runs_commit_msg {
        return Ok(HookOutcome::Accepted {
            tree: request.tree.clone(),
            message: request.messages[0].clone(),
        });
    }
    let run = async |checkout: &mut CleanCheckout| {
        let mut isolation = match workspaces.set_up_checkout(checkout).await? {
            SetupOutcome::Ready(isolation) => isolation,
            SetupOutcome::Failed(failure) => return Ok(HookOutcome::SetupFailed(failure)),
        };
        isolation.environment.cwd = checkout.workspace.root.clone();
        let mut hooks = HookRunner {
            workspaces,
            request,
            checkout,
            commands: CommandRunner::from_isolation(workspaces.dispatcher, &isolation),
        };
        let mut tree = request.tree.clone();
        if runs_pre_commit && let Some(reason) = hooks.run_pre_commit(&mut tree).await? {
            return Ok(HookOutcome::Rejected(reason));
        }
        if runs_commit_msg {
            hooks.run_commit_msg(tree).await
        } else {
            Ok(HookOutcome::Accepted {
                tree,
                message: request.messages[0].clone(),
            })
        }
    };
    let commit = workspaces
        .get_git()
        .create_commit(request.tree, &[request.parent], &request.messages[0])
        .await?;
    match workspaces.with_checkout(&commit, &run).await? {
        HookOutcome::SetupFailed(_) => workspaces.with_checkout(&commit, &run).await,
        outcome => Ok(outcome),
    }
}

struct HookRunner<'r> {
    workspaces: &'r WorkspaceManager<'r>,
    request: &'r HookRequest<'r>,
    checkout: &'r mut CleanCheckout,
    commands: CommandRunner<'r>,
}

impl HookRunner<'_> {
    /// Runs a hook as `git commit` would: HEAD is the parent, and the change is staged.
    async fn run_hook(&self, name: &str, arguments: &str) -> Result<CheckResult> {
        let workspace = &self.checkout.workspace;
        workspace.set_head(&self.workspaces.branch.name, self.request.parent)?;
        // Setup may have configured other hooks than the user's.
        let directory = self.workspaces.staging.get_hooks_directory(&workspace.root);
        let config = quote_word(&format!("core.hooksPath={}", directory.display()));
        self.commands
            .run_check(
                name,
                &format!(
                    "GIT_EDITOR=: git -c {config} hook run --ignore-missing {name} -- {arguments}"
                ),
            )
            .await
    }

    /// Runs `pre-commit` and adds its changes to `tree`. Returns the reason if the hook rejects the
    /// commit.
    async fn run_pre_commit(&mut self, tree: &mut ObjectId) -> Result<Option<String>> {
        let mut result = self.run_hook(PRE_COMMIT, "").await?;
        // Some formatters fail the hook whenever they change a file, and pass on the next run.
        if self.stage_hook_changes(tree).await? && !result.passed {
            result = self.run_hook(PRE_COMMIT, "").await?;
            self.stage_hook_changes(tree).await?;
        }
        if result.passed {
            return Ok(None);
        }
        let changes = self
            .workspaces
            .get_git()
            .list_changes(self.request.parent, tree)
            .await?;
        let paths = &self.workspaces.paths;
        let mut names = changes
            .iter()
            .filter(|change| !paths.is_plan_file(&change.path))
            .take(MAX_LISTED_PATH_COUNT)
            .map(|change| change.path.display());
        Ok(Some(format!(
            "the pre-commit hook refuses the change to {}:\n{}",
            names.join(", "),
            result.output
        )))
    }

    /// Returns true if the hook has changed `tree`.
    async fn stage_hook_changes(&mut self, tree: &mut ObjectId) -> Result<bool> {
        let CleanCheckout {
            workspace, commit, ..
        } = &*self.checkout;
        let modified = workspace.get_status(commit).await?.modified;
        let new_tree = workspace.write_tree(commit, &modified, &[]).await?;
        if new_tree == *tree {
            return Ok(false);
        }
        workspace
            .restore_files(modified.iter().map(|change| &*change.path).collect())
            .await?;
        let new_commit = self
            .workspaces
            .get_git()
            .create_commit(&new_tree, &[self.request.parent], &self.request.messages[0])
            .await?;
        self.checkout.check_out_commit(&new_commit).await?;
        *tree = new_tree;
        Ok(true)
    }

    async fn run_commit_msg(&self, tree: ObjectId) -> Result<HookOutcome> {
        let path = self.checkout.workspace.root.join(MESSAGE_FILE);
        let mut first_output = None;
        for message in &self.request.messages {
            rowel_store::file::replace_atomically(&path, format!("{message}\n").as_bytes())
                .map_err(Error::map_io(format!("write {}", path.display())))?;
            let result = self.run_hook(COMMIT_MSG, MESSAGE_FILE).await?;
            if result.passed {
                let message = fs::read_to_string(&path)
                    .map_err(Error::map_io(format!("read {}", path.display())))?;
                return Ok(HookOutcome::Accepted { tree, message });
            }
            first_output.get_or_insert(result.output);
        }
        Ok(HookOutcome::Rejected(format!(
            "the commit-msg hook refuses the message \"{}\":\n{}\nPropose another in a line that starts with `{COMMIT_MESSAGE_LABEL}:`.",
            self.request.messages[0],
            first_output.unwrap_or_default().trim_end()
        )))
    }
}
