//! Runs the steps that the router selects, until a stop condition.

use std::collections::HashMap;

use rowel_plan::router::{
    self, NextStep, RouterInput, SelectedStep, StopCondition, StopKind, TaskPhase,
};
use rowel_plan::{PlanDocument, PlanItem, Status, TaskId};
use serde::{Deserialize, Serialize};
use tracing::Instrument;

use super::baseline::QUESTION_PREFIX;
use super::retry_policy::{MAX_STEPS_PER_TASK, TaskCounters};
use super::{AttemptDecision, MAX_ATTEMPTS, StepRecord, StepRunner};
use crate::Result;
use crate::checks::CheckFilter;
use crate::error::check_cancelled;
use crate::journal_key::JournalKeySegment;

#[derive(Default)]
pub struct StepLoopOptions {
    pub once: bool,
    pub full: bool,
    pub is_planning_only: bool,
    pub confirm: Option<fn(&SelectedStep) -> bool>,
}

/// The result of a sequence of steps. If `stop` and `failure` are both `None`, the user ended it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StepLoopResult {
    /// The attempts, oldest first.
    pub steps: Vec<StepRecord>,
    /// The stop condition that ended the loop.
    pub stop: Option<StopCondition>,
    /// The error message, if a step or a review failed too often.
    pub failure: Option<String>,
}

/// Returns the last entry of the Q&A section of a task, if it is an agent's question.
pub fn find_open_question(document: &PlanDocument) -> Option<String> {
    let section = format!("\n{}", document.get_section_text("Q&A"));
    let (_, entry) = section.rsplit_once(&format!("\n{QUESTION_PREFIX}"))?;
    let is_answered = entry
        .lines()
        .skip(1)
        .any(|line| !line.is_empty() && !line.starts_with("  "));
    (!is_answered).then(|| entry.replace("\n  ", "\n"))
}

fn create_stop(kind: StopKind, reason: String) -> StopCondition {
    StopCondition {
        kind,
        reason,
        options: Vec::new(),
    }
}

/// Returns the stop condition for an agent's question. `resume_status` is the status in which the
/// task can continue.
fn create_question_stop(
    next_step: &SelectedStep,
    reason: String,
    resume_status: Status,
) -> StopCondition {
    let options = next_step.task.iter().flat_map(|task_id| {
        [
            format!("Answer: rowel task update {task_id} --section 'Q&A' --append --text ANSWER"),
            format!("Then unblock it: rowel task update {task_id} {resume_status}"),
        ]
    });
    StopCondition {
        kind: StopKind::Decision,
        reason,
        options: options.collect(),
    }
}

impl StepLoopResult {
    /// Sets the stop or the failure if `decision` ends the work on the subject of `next_step`.
    pub(crate) fn record_decision(&mut self, next_step: &SelectedStep, decision: &AttemptDecision) {
        let step = next_step.phase;
        let subject = next_step.format_subject();
        match (decision, step) {
            (AttemptDecision::Passed, TaskPhase::Handover) => {
                self.stop = Some(create_stop(
                    StopKind::Waiting,
                    format!("{subject} is blocked; its Notes have a handover"),
                ))
            }
            (AttemptDecision::Passed, TaskPhase::Wrap) => {
                self.stop = Some(create_stop(
                    StopKind::Finished,
                    format!("{subject} is wrapped up"),
                ))
            }
            (AttemptDecision::Passed | AttemptDecision::ChangesRequested(_), _) => {}
            (AttemptDecision::Question(question), _) => {
                let status = if step == TaskPhase::Refine {
                    Status::Todo
                } else {
                    Status::Wip
                };
                self.stop = Some(create_question_stop(
                    next_step,
                    format!("{subject} asks: {question}"),
                    status,
                ))
            }
            (AttemptDecision::Abandoned(reason), _) => {
                self.failure = Some(format!("{step} failed on {subject}: {reason}"))
            }
            (AttemptDecision::Failed(reason) | AttemptDecision::InvalidOutput(reason), _) => {
                self.failure = Some(format!(
                    "{step} failed {MAX_ATTEMPTS} times on {subject}: {reason}"
                ))
            }
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.stop.is_some() || self.failure.is_some()
    }
}

impl StepRunner<'_> {
    /// Runs the steps of `target`. `result` is updated after each attempt, so that an error loses
    /// no record.
    pub async fn run_steps(
        &self,
        key: &str,
        target: &str,
        options: &StepLoopOptions,
        result: &mut StepLoopResult,
    ) -> Result<()> {
        let journal = self.context.journal;
        let mut counters_by_task = HashMap::<Option<TaskId>, TaskCounters>::new();
        for index in 0.. {
            let key = format!("{key}/{index}");
            let next_step = journal
                .run_step(&JournalKeySegment::NextStep.append_to(&key), async || {
                    self.select_next_step(target, options, index == 0).await
                })
                .await?;
            let next_step = match next_step {
                NextStep::Run(next_step) => next_step,
                NextStep::Stop(stop) => {
                    result.stop = Some(stop.condition);
                    break;
                }
            };
            let step = next_step.phase;
            let subject = next_step.format_subject();
            let counters = counters_by_task.entry(next_step.task).or_default();
            let Some(min_tier_offset) = counters.start_step(step) else {
                result.failure = Some(format!(
                    "{subject} is not done after {MAX_STEPS_PER_TASK} steps"
                ));
                break;
            };
            if let Some(confirm) = options.confirm.filter(|_| index > 0)
                && !journal
                    .run_step(
                        &JournalKeySegment::Confirmation.append_to(&key),
                        async || self.request_confirmation(confirm, &next_step).await,
                    )
                    .await?
            {
                break;
            }
            tracing::debug!(subject, %step, min_tier_offset, "starting a step");
            let decision = self
                .run_step(
                    &format!("{key}/{step}"),
                    &next_step,
                    min_tier_offset,
                    &mut result.steps,
                )
                .instrument(tracing::debug_span!("step", subject))
                .await?;
            result.record_decision(&next_step, &decision);
            let is_last_step = options.once && step != TaskPhase::Full;
            if let AttemptDecision::ChangesRequested(reason) = decision {
                counters.record_rejected_review();
                if is_last_step || !counters.has_remaining_reviews() {
                    result.failure = Some(format!("{subject} did not pass its review: {reason}"));
                }
            }
            if is_last_step || result.has_ended() {
                break;
            }
        }
        Ok(())
    }

    /// Calls `confirm` on its own thread, so that cancellation does not wait for the user.
    async fn request_confirmation(
        &self,
        confirm: fn(&SelectedStep) -> bool,
        next_step: &SelectedStep,
    ) -> Result<bool> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let next_step = next_step.clone();
        let cancellation = &self.context.dispatcher.cancellation;
        std::thread::spawn(move || sender.send(confirm(&next_step)));
        tokio::select! {
            response = receiver => Ok(response == Ok(true)),
            () = cancellation.cancelled() => check_cancelled(cancellation).map(|()| false),
        }
    }

    async fn select_next_step(
        &self,
        target: &str,
        options: &StepLoopOptions,
        is_first: bool,
    ) -> Result<NextStep> {
        let plan = self.read_plan()?;
        let target = plan.resolve_target(target)?;
        if let (true, PlanItem::Feature(feature)) = (options.is_planning_only, target) {
            return Ok(router::select_planning_step(&plan, feature)?);
        }
        let mut router_input = RouterInput {
            is_full_requested: options.full,
            ..RouterInput::load(&plan, target)?
        };
        let next_step = router::select_next_step(&plan, &router_input);
        let NextStep::Run(selected) = &next_step else {
            return Ok(next_step);
        };
        let stop_with = |condition| Ok(selected.clone().into_stop(condition));
        let is_unattended = self.get_workspace().is_some();
        match (selected.phase, &router_input.task) {
            (TaskPhase::Wrap, Some((task, ..))) if !is_first || is_unattended => stop_with(
                create_stop(StopKind::Finished, format!("{} is done", task.wbs)),
            ),
            (TaskPhase::Handover, Some((task, document, _))) if is_unattended => {
                let question = find_open_question(document);
                let reason =
                    question.map_or("is blocked".into(), |question| format!("asks: {question}"));
                stop_with(create_question_stop(
                    selected,
                    format!("{} {reason}", task.wbs),
                    Status::Wip,
                ))
            }
            // After the first step, the task's sections hold what the checks found.
            (
                TaskPhase::Implement | TaskPhase::Full | TaskPhase::Verify,
                Some((task, document, _)),
            ) if is_first => {
                let filter = match task.status {
                    // In a workspace, a task in progress always goes to the coder, whichever
                    // checks fail.
                    Status::Wip if is_unattended => return Ok(next_step),
                    Status::Wip => CheckFilter::LintAndTests,
                    Status::Testing if document.get_section("Testing").is_none() => {
                        CheckFilter::Tests
                    }
                    Status::Testing => return Ok(next_step),
                    _ => CheckFilter::Lint,
                };
                router_input.probes = self.run_probe_checks(filter).await?;
                Ok(router::select_next_step(&plan, &router_input))
            }
            _ => Ok(next_step),
        }
    }
}
