//! Dispatches one attempt at a step.

use std::time::Duration;

use jiff::Timestamp;
use rowel_dispatch::{Error as DispatchError, Job, RunReport, StopReason};
use rowel_plan::PlanItem;
use rowel_plan::router::{SelectedStep, TaskPhase};
use rowel_policy::AgentOutcome;
use rowel_store::RunId;
use serde::{Deserialize, Serialize};

use super::{StepRunner, WorkingTree};
use crate::budget::BudgetGuard;
use crate::error::check_cancelled;
use crate::{Error, HaltError, ProgressEvent, Result};

const MAX_OUTPUT_BYTES: usize = 4 << 20;
/// Prevents a busy loop if a reset time has already passed.
const MIN_COOLDOWN_SLEEP: Duration = Duration::from_secs(1);

pub struct AgentRequest<'r> {
    pub next_step: &'r SelectedStep,
    pub attempt: usize,
    pub notes: Vec<String>,
    pub tier_offset: usize,
    /// The text of each `rowel agent steer` in the step's earlier attempts.
    pub instructions: Vec<String>,
    /// The run whose session is resumed, so that its agent corrects its output.
    pub resumed_run_id: Option<RunId>,
}

#[derive(Serialize, Deserialize)]
pub struct AgentResult {
    #[serde(rename = "run")]
    pub run_id: RunId,
    /// Not redacted, because it is evaluated and written to the plan.
    #[serde(rename = "answer")]
    pub output: String,
    pub error: Option<String>,
    /// True if the agent hung or kept looping, so that another attempt would only repeat the cost.
    #[serde(default)]
    pub is_final_failure: bool,
    /// The text of each `rowel agent steer` in this and the step's earlier attempts.
    #[serde(default)]
    pub instructions: Vec<String>,
}

impl AgentResult {
    fn from_report(report: RunReport, step: TaskPhase, instructions: Vec<String>) -> Self {
        let byte_count = report.stdout.get_byte_count();
        let error = match report.outcome {
            // A finding may be anywhere in a review, so its tail is not enough.
            AgentOutcome::Ok if step == TaskPhase::Verify && byte_count > MAX_OUTPUT_BYTES => Some(
                format!("the answer is {byte_count} bytes; maximum is {MAX_OUTPUT_BYTES}"),
            ),
            AgentOutcome::Ok => None,
            // The denied tools may not have been needed; validation decides.
            AgentOutcome::Failed if !report.denied_tools.is_empty() => None,
            outcome => Some(report.error.unwrap_or_else(|| outcome.to_string())),
        };
        Self {
            run_id: report.run_id,
            output: report.stdout.read_tail(MAX_OUTPUT_BYTES),
            error,
            is_final_failure: report.is_hung || report.outcome == AgentOutcome::Looping,
            instructions,
        }
    }
}

/// Returns the error for the run `run_id`, which the supervisor has stopped.
fn create_stop_error(reason: StopReason, run_id: RunId) -> Error {
    match reason {
        StopReason::Budget(violation) => HaltError::from(violation).into(),
        StopReason::DeadlinePassed { deadline } => HaltError::DeadlinePassed { deadline }.into(),
        StopReason::Requested => Error::AgentStopped { run_id },
    }
}

impl StepRunner<'_> {
    /// Dispatches the agent. In a workspace, sleeps and retries while all executors are in
    /// cooldown.
    pub(super) async fn run_agent(&self, request: AgentRequest<'_>) -> Result<AgentResult> {
        let dispatcher = self.context.dispatcher;
        let step = request.next_step.phase;
        let mut start_event = Some(ProgressEvent::Step {
            next_step: request.next_step,
            attempt: request.attempt,
        });
        let task = request.next_step.task;
        let mut job = self.create_job(request)?;
        match dispatcher.list_interrupted_instructions(&job) {
            Ok(texts) => job.instructions.extend(texts),
            Err(error) => {
                tracing::warn!(%error, "cannot load the steering text of an interrupted step")
            }
        }
        let mut instructions = job.instructions.clone();
        let budget = match self.working_tree {
            WorkingTree::Workspace { budget, .. } => Some(budget),
            WorkingTree::Checkout(_) => None,
        };
        job.deadline = budget.and_then(|budget| budget.limits.deadline);
        job.budget = budget.and_then(|budget| budget.limits.budget.clone());
        loop {
            if let Some(budget) = budget {
                budget.check_limits(dispatcher).await?;
            }
            self.check_pending_feedback(task)?;
            if let Some(event) = start_event.take() {
                (self.on_progress)(event);
            }
            let result = dispatcher
                .run_job(&job, &mut |event| {
                    (self.on_progress)(ProgressEvent::Agent(event))
                })
                .await;
            check_cancelled(&dispatcher.cancellation)?;
            if let Ok(report) = &result {
                if let Some(reason) = report.stop_reason.clone() {
                    return Err(create_stop_error(reason, report.run_id.clone()));
                }
                instructions.extend_from_slice(&report.instructions);
                job.instructions.clone_from(&instructions);
            }
            match (result, budget) {
                // No higher tier is usable.
                (Err(DispatchError::NoExecutor { retry_at: None, .. }), _)
                    if job.tier_offset > 0 =>
                {
                    tracing::debug!(%step, "no higher tier is usable; using the role's default tier");
                    job.tier_offset = 0;
                }
                (
                    Err(DispatchError::NoExecutor {
                        retry_at: Some(time),
                        ..
                    })
                    | Ok(RunReport {
                        resumes: Some(time),
                        ..
                    }),
                    Some(budget),
                ) => self.wait_for_cooldown(time, budget).await?,
                (
                    Ok(RunReport {
                        resumes: Some(_),
                        error,
                        ..
                    }),
                    None,
                ) => {
                    let reason = error.unwrap_or_default();
                    return Err(Error::NoExecutor { step, reason });
                }
                (result, _) => return Ok(AgentResult::from_report(result?, step, instructions)),
            }
        }
    }

    fn create_job(
        &self,
        AgentRequest {
            next_step,
            notes,
            tier_offset,
            instructions,
            resumed_run_id,
            ..
        }: AgentRequest,
    ) -> Result<Job> {
        let step = next_step.phase;
        let plan = self.read_plan()?;
        let subject = next_step.format_subject();
        let notes = [notes, self.create_feedback_notes(step)].concat();
        let name = match plan.resolve_target(&subject)? {
            PlanItem::Task(task) => &task.name,
            PlanItem::Feature(feature) => &feature.name,
        };
        let workspace = self.get_workspace();
        Ok(Job {
            prompt: self
                .context
                .prompts
                .render_prompt(&plan, next_step, &notes)?,
            title: Some(format!("{step}: {name}")),
            agent: self.context.agent.map(str::to_owned),
            role: Some(step.get_role().into()),
            // The merge of the base branch is attributed to the feature, so that the budget covers
            // it.
            task: (next_step.task.is_some() || workspace.is_some()).then(|| subject.clone()),
            cwd: Some(self.layout.root.clone()),
            tier_offset,
            resumed_run_id,
            instructions,
            env: vec![("ROWEL_TASK", subject), ("ROWEL_STEP", step.to_string())],
            isolation: workspace.map(|workspace| workspace.get_isolation()),
            ..Job::default()
        })
    }

    async fn wait_for_cooldown(&self, reset_time: Timestamp, budget: &BudgetGuard) -> Result<()> {
        if let Some(deadline) = budget.limits.deadline
            && budget.limits.is_past_deadline(reset_time)
        {
            return Err(HaltError::CooldownExceedsDeadline {
                reset_time,
                deadline,
            }
            .into());
        }
        (self.on_progress)(ProgressEvent::Cooldown(reset_time));
        let cancellation = &self.context.dispatcher.cancellation;
        rowel_process::sleep_until(
            reset_time.max(Timestamp::now() + MIN_COOLDOWN_SLEEP),
            cancellation,
        )
        .await;
        check_cancelled(cancellation)
    }
}
