//! Runs the attempts at one step, until one is accepted or `MAX_ATTEMPTS` is reached.

use itertools::Itertools;
use rowel_core::StrExt;
use rowel_plan::router::{SelectedStep, TaskPhase};
use rowel_plan::verdict::ReviewGrade;
use serde::de::IgnoredAny;

use super::agent::{AgentRequest, AgentResult};
use super::retry_policy::{self, AttemptOptions};
use super::{
    AttemptDecision, AttemptEvaluation, MAX_ATTEMPTS, StepBaseline, StepRecord, StepRunner,
};
use crate::checks::{self, CheckFilter};
use crate::journal_key::JournalKeySegment;
use crate::{Error, ProgressEvent, Result, agent_output, gate};

/// The maximum length of invalid output that the retry prompt quotes.
const MAX_QUOTED_OUTPUT_BYTES: usize = 16 << 10;

impl StepRunner<'_> {
    /// Runs `step` of `next_step`, adds a record of each attempt to `records`, and returns the last
    /// decision.
    pub async fn run_step(
        &self,
        key: &str,
        next_step: &SelectedStep,
        min_tier_offset: usize,
        records: &mut Vec<StepRecord>,
    ) -> Result<AttemptDecision> {
        let step = next_step.phase;
        let journal = self.context.journal;
        let baseline_key = JournalKeySegment::Baseline.append_to(key);
        let mut may_be_outdated = step == TaskPhase::Verify
            && self.get_workspace().is_some()
            && journal
                .get_step_value::<IgnoredAny>(&baseline_key)?
                .is_some();
        let baseline = journal
            .run_step(&baseline_key, async || self.prepare_step(next_step).await)
            .await?;
        if let Some(reason) = gate::format_failure(&baseline.violations, &baseline.checks) {
            let StepBaseline {
                checks, violations, ..
            } = baseline;
            let evaluation = AttemptEvaluation {
                checks,
                violations,
                ..AttemptDecision::ChangesRequested(reason).into()
            };
            return self
                .reject_without_review(key, next_step, evaluation, records)
                .await;
        }
        let mut previous: Option<(AttemptDecision, AgentResult)> = None;
        for attempt in 0..MAX_ATTEMPTS {
            let attempt_key = format!("{key}/{attempt}");
            let evaluation_key = JournalKeySegment::Evaluation.append_to(&attempt_key);
            if may_be_outdated
                && journal
                    .get_step_value::<IgnoredAny>(&evaluation_key)?
                    .is_none()
            {
                if self.is_review_superseded(key, next_step, &baseline).await? {
                    return Box::pin(self.run_step(
                        &JournalKeySegment::Restart.append_to(key),
                        next_step,
                        min_tier_offset,
                        records,
                    ))
                    .await;
                }
                may_be_outdated = false;
            }

            let run_agent = async || {
                let previous_decision = previous.as_ref().map(|(decision, _)| decision);
                let options = AttemptOptions::new(attempt, min_tier_offset, previous_decision);
                let request = AgentRequest {
                    next_step,
                    attempt,
                    notes: self
                        .create_prompt_notes(step, &baseline, previous.as_ref())
                        .await?,
                    tier_offset: options.tier_offset,
                    instructions: previous
                        .as_ref()
                        .map(|(_, agent_result)| agent_result.instructions.clone())
                        .unwrap_or_default(),
                    resumed_run_id: previous
                        .as_ref()
                        .filter(|_| options.resumes_session)
                        .map(|(_, agent_result)| agent_result.run_id.clone()),
                };
                let agent_result = self.run_agent(request).await;
                // An interrupted attempt is never evaluated, so the next run would trust its edits
                // to the plan.
                if agent_result.is_err() {
                    self.revert_forbidden_changes(next_step, &baseline, None)
                        .await?;
                }
                agent_result
            };
            let agent_result = journal
                .run_step(
                    &JournalKeySegment::AgentResult.append_to(&attempt_key),
                    run_agent,
                )
                .await?;
            let evaluate = async || {
                let evaluation = self
                    .evaluate_attempt(next_step, &baseline, &agent_result)
                    .await?;
                if let Some(reason) = evaluation
                    .decision
                    .get_reason()
                    .filter(|_| !matches!(evaluation.decision, AttemptDecision::Question(_)))
                {
                    (self.on_progress)(ProgressEvent::Rejection(reason));
                }
                Ok::<_, Error>(evaluation)
            };
            let evaluation = journal.run_step(&evaluation_key, evaluate).await?;
            let decision = evaluation.decision.clone();
            records.push(StepRecord::new(
                next_step.task,
                step,
                Some(agent_result.run_id.clone()),
                evaluation,
            ));
            let is_retried = retry_policy::should_retry(attempt, &decision);
            tracing::debug!(key = attempt_key, run_id = %agent_result.run_id, is_accepted = decision.get_reason().is_none(), reason = decision.get_code(), is_retried, "evaluated an attempt");
            if !is_retried {
                return Ok(decision);
            }
            previous = Some((decision, agent_result));
        }
        unreachable!("the last attempt returns")
    }

    /// Returns true if the code has changed since a review was interrupted.
    ///
    /// The change may be the user's, so it is checked and reviewed instead of undone.
    async fn is_review_superseded(
        &self,
        key: &str,
        next_step: &SelectedStep,
        baseline: &StepBaseline,
    ) -> Result<bool> {
        let journal = self.context.journal;
        let key = JournalKeySegment::Superseded.append_to(key);
        if journal.get_step_value::<bool>(&key)?.is_some() {
            return Ok(true);
        }
        if self
            .list_code_changes(&baseline.tree, &self.create_snapshot().await?)
            .await?
            .is_empty()
        {
            return Ok(false);
        }
        self.restore_plan(next_step, baseline, None).await?;
        journal.set_step_value(&key, &true)?;
        Ok(true)
    }

    /// Returns the task to the coder because the diff gate or a check rejected it.
    pub async fn reject_without_review(
        &self,
        key: &str,
        next_step: &SelectedStep,
        evaluation: AttemptEvaluation,
        records: &mut Vec<StepRecord>,
    ) -> Result<AttemptDecision> {
        let decision = evaluation.decision.clone();
        let reason = decision.get_reason().unwrap_or_default();
        (self.on_progress)(ProgressEvent::Rejection(reason));
        if let Some(task_id) = next_step.task {
            let request_changes =
                async || self.request_changes(task_id, ReviewGrade::Fail, reason, "");
            self.context
                .journal
                .run_step(
                    &JournalKeySegment::ChangeRequest.append_to(key),
                    request_changes,
                )
                .await?;
        }
        records.push(StepRecord::new(
            next_step.task,
            TaskPhase::Verify,
            None,
            evaluation,
        ));
        Ok(decision)
    }

    async fn create_prompt_notes(
        &self,
        step: TaskPhase,
        baseline: &StepBaseline,
        previous: Option<&(AttemptDecision, AgentResult)>,
    ) -> Result<Vec<String>> {
        let checks = checks::list_checks(self.context.dispatcher, CheckFilter::All);
        let commands = checks
            .iter()
            .map(|(_, command)| format!("`{command}`"))
            .join(", ");
        let mut notes = match step {
            TaskPhase::Verify => self.create_review_notes(baseline).await?,
            TaskPhase::Refine | TaskPhase::Specify | TaskPhase::Plan | TaskPhase::Handover => {
                Vec::new()
            }
            _ => Vec::from_iter(
                (!checks.is_empty()).then(|| format!("These checks must pass: {commands}.")),
            ),
        };
        match previous {
            Some((AttemptDecision::InvalidOutput(reason), AgentResult { output, .. })) => notes.push(format!(
                "Your last answer cannot be used, since {reason}\nGive the whole answer again. It was:\n<answer>\n{}\n</answer>",
                output.truncate_start(MAX_QUOTED_OUTPUT_BYTES).trim()
            )),
            Some((decision, _)) => {
                notes.extend(decision.get_reason().map(|reason| format!("The last attempt was not accepted, since {reason}")))
            }
            None => {}
        }
        Ok(notes)
    }

    async fn evaluate_attempt(
        &self,
        next_step: &SelectedStep,
        baseline: &StepBaseline,
        agent_result: &AgentResult,
    ) -> Result<AttemptEvaluation> {
        let step = next_step.phase;
        let output = &agent_result.output;
        let question = agent_output::find_question(&agent_result.output);
        let tree = match self
            .revert_forbidden_changes(next_step, baseline, question.as_deref())
            .await
        {
            Err(Error::Plan(error @ rowel_plan::Error::Unreadable { .. })) => {
                return Ok(AttemptDecision::Question(error.to_string()).into());
            }
            tree => tree?,
        };
        let evaluation = match (question, &agent_result.error, step) {
            (Some(question), ..) => Ok(AttemptDecision::Question(question).into()),
            (_, Some(error), _) if agent_result.is_final_failure => {
                Ok(AttemptDecision::Abandoned(format!("the agent failed: {error}")).into())
            }
            (_, Some(error), _) => {
                Ok(AttemptDecision::Failed(format!("the agent failed: {error}")).into())
            }
            (.., TaskPhase::Specify | TaskPhase::Plan) => self
                .evaluate_feature_step(next_step, output)
                .await
                .map(AttemptEvaluation::from),
            (.., TaskPhase::Refine) => self
                .evaluate_refinement(next_step, output)
                .map(AttemptEvaluation::from),
            (.., TaskPhase::Handover) => self
                .evaluate_handover(next_step, output)
                .map(AttemptEvaluation::from),
            (.., TaskPhase::Verify) => {
                self.evaluate_review(next_step, baseline, &tree, output)
                    .await
            }
            // These steps may change nothing, but must pass validation.
            (.., TaskPhase::Wrap | TaskPhase::Resolve) => {
                self.evaluate_optional_change(next_step, output).await
            }
            (.., TaskPhase::Implement | TaskPhase::Full | TaskPhase::Unit | TaskPhase::Fix) => {
                self.evaluate_implementation(next_step, baseline, &tree, output)
                    .await
            }
        };
        match evaluation {
            Err(Error::Plan(
                error @ (rowel_plan::Error::Rejected { .. } | rowel_plan::Error::Usage { .. }),
            )) => {
                let decide = if step.get_role() == "coder" {
                    AttemptDecision::Failed
                } else {
                    AttemptDecision::InvalidOutput
                };
                Ok(decide(error.to_string()).into())
            }
            evaluation => evaluation,
        }
    }
}
