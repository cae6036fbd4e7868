//! Merges new commits of the base branch into the feature's branch.

use rowel_core::{Diagnostic, ErrorCategory};
use rowel_git::ObjectId;
use rowel_plan::router::{SelectedStep, TaskPhase};

use super::{BaseMergeTiming, FeatureRunContext};
use crate::checks::{self, CheckFilter};
use crate::gate::{self, CommitCandidate};
use crate::journal_key::JournalKeySegment;
use crate::step::{AttemptDecision, MAX_ATTEMPTS, StepRunner, WorkingTree};
use crate::workspace::{CleanCheckout, PendingMerge, TaskWorkspace};
use crate::{Error, ProgressEvent, Result, StepRecord};

/// The suffix of the workspace's name, and the label of its progress.
const LABEL: &str = "base";

enum AutomaticMergeOutcome {
    /// The branch has advanced to the merge commit.
    Merged,
    /// The incoming commit fails the checks, and is left unmerged.
    Skipped,
    /// An agent must complete the merge.
    Incomplete {
        merge: PendingMerge,
        /// The failure of the checks, if the merge has no conflict.
        check_failure: Option<String>,
    },
}

impl FeatureRunContext<'_> {
    /// Merges the base branch. Fails with [`ErrorCategory::Decision`] if that requires the user.
    pub(super) async fn merge_base_branch(
        &self,
        timing: BaseMergeTiming,
        records: &mut Vec<StepRecord>,
    ) -> Result<()> {
        let workspaces = self.workspaces;
        let name = self.workspaces.get_name(LABEL);
        let mut incoming = workspaces.branch.find_new_base_commit().await?;
        while let Some(commit) = incoming.take() {
            let (merge, failure) = if workspaces.has_workspace(&name)? {
                (None, None)
            } else {
                match self.merge_automatically(&commit, timing).await? {
                    AutomaticMergeOutcome::Merged | AutomaticMergeOutcome::Skipped => break,
                    AutomaticMergeOutcome::Incomplete {
                        merge,
                        check_failure,
                    } => (Some(merge), check_failure),
                }
            };
            let workspace = workspaces.open_workspace(&name, merge).await?;
            let resolved = self.resolve_merge(&workspace, failure, records).await?;
            if workspace.get_merge_parents().first() == Some(&workspaces.branch.get_tip()) {
                workspaces.branch.advance_tip(&resolved).await?;
                // The workspace of an earlier run may have merged an older commit.
                incoming = workspaces
                    .branch
                    .find_new_base_commit()
                    .await?
                    .filter(|_| !workspace.is_new);
            } else {
                incoming = Some(resolved);
            }
            workspaces.discard_workspace(&name).await?;
        }
        if workspaces.has_workspace(&name)? {
            // The user has merged the base branch instead.
            workspaces.discard_workspace(&name).await?;
        }
        Ok(())
    }

    /// Advances the branch if git merges `incoming` and the result passes the checks.
    async fn merge_automatically(
        &self,
        incoming: &ObjectId,
        timing: BaseMergeTiming,
    ) -> Result<AutomaticMergeOutcome> {
        let is_start = timing == BaseMergeTiming::BeforeTasks;
        let workspaces = self.workspaces;
        let branch = &self.workspaces.branch;
        let tip = branch.get_tip();
        let base_branch = branch.base_branch.as_deref().unwrap_or_default();
        self.report_note(&format!(
            "merging new commits of {base_branch} into {}",
            branch.name
        ));
        let merge = async |checkout: &mut CleanCheckout| {
            Ok(checkout.workspace.merge_commits(&tip, incoming).await?)
        };
        let merge = workspaces.with_checkout(&tip, merge).await?;
        let message = gate::select_commit_message(
            workspaces,
            &tip,
            &merge.tree,
            &branch.format_base_merge_subject(),
        )
        .await?;
        let commit = workspaces
            .get_git()
            .create_commit(&merge.tree, &[&tip, incoming], &message)
            .await?;
        let mut failure = None;
        if merge.conflicted_paths.is_empty() {
            let results = self.get_check_results(&commit, LABEL).await?;
            failure = checks::format_failures(&if is_start {
                self.list_blocking_failures(results)
            } else {
                results
            });
            if failure.is_none() {
                branch.advance_tip(&commit).await?;
                return Ok(AutomaticMergeOutcome::Merged);
            }
        }
        // If the base branch itself fails the checks, no coder is dispatched.
        let base_failure = self.run_preflight(incoming, base_branch).await.err();
        let fails_only_lint = || {
            self.workspaces
                .find_check_results(&merge.tree)
                .is_some_and(|results| self.list_blocking_failures(results).is_empty())
        };
        match base_failure {
            Some(error) if is_start || error.category() != ErrorCategory::Decision => Err(error),
            None if failure.is_none() || !fails_only_lint() => {
                Ok(AutomaticMergeOutcome::Incomplete {
                    merge: PendingMerge {
                        commit,
                        parents: vec![tip, incoming.clone()],
                        conflicted_paths: merge.conflicted_paths,
                    },
                    check_failure: failure,
                })
            }
            _ => {
                self.report_note(&format!(
                    "the new commits of {base_branch} fail the checks, so they were not merged"
                ));
                Ok(AutomaticMergeOutcome::Skipped)
            }
        }
    }

    /// Dispatches a coder to complete the merge, and a reviewer to verify it. Returns the merge
    /// commit.
    async fn resolve_merge(
        &self,
        workspace: &TaskWorkspace<'_>,
        failure: Option<String>,
        records: &mut Vec<StepRecord>,
    ) -> Result<ObjectId> {
        let on_progress = |progress: ProgressEvent| {
            (self.on_progress)(ProgressEvent::Labeled(LABEL, progress.into()))
        };
        let runner = StepRunner::new(
            &self.steps,
            WorkingTree::Workspace {
                workspace,
                budget: &self.budget,
            },
            &on_progress,
        );
        let base_branch = self
            .workspaces
            .branch
            .base_branch
            .as_deref()
            .unwrap_or_default();
        // A resumed run must not replay a merge that has failed: the user may have finished it
        // since.
        let journal = self.steps.journal;
        let mut key = format!("{LABEL}/{}", workspace.get_base());
        while journal
            .get_step_value::<bool>(&JournalKeySegment::Failed.append_to(&key))?
            .is_some()
        {
            key = JournalKeySegment::Retry.append_to(&key);
        }
        let mut run_step = async |round: usize, step: TaskPhase, reason: String| {
            let next_step =
                SelectedStep::new(None, Some(self.options.feature.clone()), step, reason);
            runner
                .run_step(&format!("{key}/{round}/{step}"), &next_step, 0, records)
                .await
        };
        let mut rejection_reason = match workspace.list_conflicts() {
            conflicts if conflicts.is_empty() => {
                failure.map(|failure| format!("once {base_branch} is merged, {failure}"))
            }
            conflicts => Some(format!(
                "the work conflicts with {base_branch} in {}",
                conflicts.join(", ")
            )),
        };
        for round in 0..MAX_ATTEMPTS {
            let mut decision = match rejection_reason.take() {
                Some(reason) => run_step(round, TaskPhase::Resolve, reason).await?,
                None => AttemptDecision::Passed,
            };
            if let AttemptDecision::Passed = decision {
                decision = run_step(
                    round,
                    TaskPhase::Verify,
                    format!("{base_branch} has been merged"),
                )
                .await?;
            }
            rejection_reason = decision.get_reason().map(str::to_owned);
            if let AttemptDecision::Passed = decision {
                let snapshot = workspace.create_snapshot().await?;
                let candidate = CommitCandidate {
                    workspace,
                    snapshot: &snapshot,
                    parent: workspace.get_base(),
                    task: None,
                };
                let validation =
                    gate::validate_candidate(&candidate, Some(CheckFilter::All), &on_progress)
                        .await?;
                rejection_reason = validation.format_failure();
                if let (None, Some(commit)) = (&rejection_reason, validation.commit) {
                    return Ok(commit);
                }
            } else if !matches!(decision, AttemptDecision::ChangesRequested(_)) {
                break;
            }
        }
        journal.set_step_value(&JournalKeySegment::Failed.append_to(&key), &true)?;
        Err(Error::BaseMergeFailed {
            base_branch: base_branch.to_owned(),
            branch: self.workspaces.branch.name.clone(),
            reason: rejection_reason.unwrap_or_default(),
            workspace: workspace.get_root().to_owned(),
        })
    }
}
