//! Merges one reviewed task at a time into the feature's branch, as one commit that has passed the
//! checks.
//!
//! A task holds the merge lock while it resolves a conflict, so that no other merge can cause a
//! second one.

use rowel_git::MergeResult;
use rowel_plan::router::TaskPhase;
use serde::{Deserialize, Serialize};

use super::TaskOutcome;
use super::task_worker::{TaskExecutionContext, TaskWorker};
use crate::checks::CheckFilter;
use crate::gate::{self, CommitCandidate};
use crate::journal_key::JournalKeySegment;
use crate::step::{AttemptDecision, AttemptEvaluation};
use crate::{CheckResult, Result};

const MAX_MERGE_ATTEMPTS: usize = 3;

#[derive(Serialize, Deserialize)]
enum MergeOutcome {
    Merged,
    /// The workspace is rebased onto the tip, and these paths are in conflict.
    Conflict(Vec<String>),
    /// The workspace is rebased onto the tip, where its work fails the diff gate or a check.
    Rejected {
        violations: Vec<String>,
        checks: Vec<CheckResult>,
    },
    /// The code passed the checks, but fails them with rowel's changes to the plan.
    PlanFailsChecks(Vec<CheckResult>),
}

impl TaskWorker<'_> {
    /// Merges the task, or sets `outcome.reason` if it cannot be merged.
    pub async fn merge_task(
        &self,
        session: &TaskExecutionContext<'_>,
        outcome: &mut TaskOutcome,
    ) -> Result<()> {
        let _merge_lock = self.context.merge_lock.lock().await;
        for attempt in 1..=MAX_MERGE_ATTEMPTS {
            let key = self.get_key(JournalKeySegment::MergeAttempt(attempt));
            tracing::debug!(task = %self.task.wbs, attempt, "merging a task");
            let try_merge = async || self.try_merge(session, outcome).await;
            let conflicts = match self
                .get_journal()
                .run_step(&JournalKeySegment::MergeResult.append_to(&key), try_merge)
                .await?
            {
                MergeOutcome::Merged => return Ok(()),
                MergeOutcome::Conflict(paths) => paths,
                MergeOutcome::Rejected { violations, checks } => {
                    let reason = format!(
                        "once merged, {}",
                        gate::format_failure(&violations, &checks).unwrap_or_default()
                    );
                    let next_step = self.create_next_step(TaskPhase::Verify, reason.clone());
                    let evaluation = AttemptEvaluation {
                        checks,
                        violations,
                        ..AttemptDecision::ChangesRequested(reason).into()
                    };
                    session
                        .runner
                        .reject_without_review(&key, &next_step, evaluation, &mut outcome.steps)
                        .await?;
                    Vec::new()
                }
                MergeOutcome::PlanFailsChecks(checks) => {
                    let failure = gate::format_failure(&[], &checks).unwrap_or_default();
                    outcome.reason = Some(format!(
                        "its code passes, but with rowel's changes to the task and its verdict, {failure}"
                    ));
                    outcome.options = vec!["Exclude the plan's directories and .rowel from that check, and commit that in your checkout".into()];
                    return Ok(());
                }
            };
            if attempt < MAX_MERGE_ATTEMPTS {
                outcome.merge_checks.clear();
                self.run_steps(session, &key, &conflicts, outcome).await?;
            }
            if outcome.reason.is_some() {
                return Ok(());
            }
        }
        outcome.set_failure(format!("the merge failed in {MAX_MERGE_ATTEMPTS} attempts"));
        Ok(())
    }

    async fn try_merge(
        &self,
        session: &TaskExecutionContext<'_>,
        outcome: &mut TaskOutcome,
    ) -> Result<MergeOutcome> {
        let workspace = session.workspace;
        let branch = &self.context.workspaces.branch;
        session.runner.check_pending_feedback(Some(self.task.wbs))?;
        let tip = branch.refresh_tip().await?;
        let mut snapshot = workspace.create_snapshot().await?;
        let task_tree = snapshot.tree.clone();
        // After a crash, the workspace may already be rebased.
        if workspace.list_conflicts().is_empty() {
            if !snapshot.violations.is_empty() {
                return Ok(MergeOutcome::Rejected {
                    violations: snapshot.violations,
                    checks: Vec::new(),
                });
            }
            let merge = workspace.merge_onto(&task_tree, &tip).await?;
            if !merge.conflicted_paths.is_empty() {
                workspace.rebase_onto(&task_tree, &tip, &merge).await?;
            }
            snapshot.tree = merge.tree;
        }
        if let conflicts @ [_, ..] = &*workspace.list_conflicts() {
            self.require_new_review(session)?;
            return Ok(MergeOutcome::Conflict(conflicts.to_vec()));
        }

        let task = session.runner.read_task(self.task.wbs)?;
        let candidate = CommitCandidate {
            workspace,
            snapshot: &snapshot,
            parent: tip.clone(),
            task: Some(&task),
        };
        let validation = gate::validate_candidate(
            &candidate,
            Some(CheckFilter::All),
            session.runner.on_progress,
        )
        .await?;
        outcome.merge_checks = validation.checks.clone();
        if let Some(commit) = validation
            .commit
            .as_ref()
            .filter(|_| validation.format_failure().is_none())
        {
            self.record_commit_summary(session, &tip, commit, outcome)
                .await?;
            session.runner.check_pending_feedback(Some(self.task.wbs))?;
            self.get_journal()
                .set_step_value(&self.get_key(JournalKeySegment::Merging), outcome)?;
            branch.advance_tip(commit).await?;
            return Ok(MergeOutcome::Merged);
        }
        if validation.violations.is_empty()
            && session
                .runner
                .find_passed_checks(&snapshot.tree)
                .await?
                .is_some()
        {
            return Ok(MergeOutcome::PlanFailsChecks(validation.checks));
        }
        workspace
            .rebase_onto(
                &task_tree,
                &tip,
                &MergeResult {
                    tree: snapshot.tree,
                    conflicted_paths: Vec::new(),
                },
            )
            .await?;
        Ok(MergeOutcome::Rejected {
            violations: validation.violations,
            checks: validation.checks,
        })
    }
}
