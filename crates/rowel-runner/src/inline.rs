//! A step that the calling agent performs itself.

use rowel_plan::Backlog;
use rowel_plan::router::{NextStep, StopCondition, StopKind, TaskPhase};
use serde::Serialize;

use crate::Result;
use crate::prompt::StepInstructions;

/// The next step, with a prompt for the agent that invoked rowel.
#[derive(Debug, Serialize)]
pub struct InlineStep {
    /// The step, or the stop condition.
    #[serde(flatten)]
    pub next_step: NextStep,
    /// `None` if there is no step to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
}

impl InlineStep {
    /// Renders the prompt of `next_step`. `verify` becomes a stop condition, because no agent may
    /// review its own work.
    pub fn from_next_step(plan: &Backlog, next_step: NextStep, target: &str) -> Result<Self> {
        match next_step {
            NextStep::Run(step) if step.phase == TaskPhase::Verify => {
                let condition = StopCondition {
                    kind: StopKind::Decision,
                    reason: "verify needs a reviewer in a fresh session".into(),
                    options: vec![format!("rowel next {target} --agent auto")],
                };
                Ok(Self {
                    next_step: step.into_stop(condition),
                    prompt: None,
                })
            }
            NextStep::Run(step) => {
                let prompt =
                    StepInstructions::load(&plan.layout.root)?.render_inline_prompt(plan, &step)?;
                Ok(Self {
                    next_step: NextStep::Run(step),
                    prompt: Some(prompt),
                })
            }
            NextStep::Stop(_) => Ok(Self {
                next_step,
                prompt: None,
            }),
        }
    }
}
