//! The tool that starts another agent.

use rowel_app::feature_runs::parse_budget;
use rowel_core::{StrExt, parse_duration};
use rowel_dispatch::{DispatchEvent, Job, RunBudget, RunReport};
use rowel_policy::AgentOutcome;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::context::ToolCallContext;
use crate::tool::{Result, Tool, ToolError};

/// An agent's output may be of any size, so only this many bytes at its end are read.
const MAX_OUTPUT_BYTES: usize = 16_000;

/// Hand a job to another coding agent in this project, and wait for its answer. It may edit files
/// and costs money. Use it when the job needs another agent or model, or a run on record; otherwise
/// prefer your own subagent. Cancelling the call ends the agent.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DispatchTool {
    /// The whole job: the agent sees nothing of your conversation
    prompt: String,
    /// A role such as scout, coder, reviewer or planner; or an executor or agent by name
    agent: Option<String>,
    /// The task that the cost belongs to
    task: Option<String>,
    /// Go on in the last session that rowel ran in this directory
    #[serde(default, rename = "continue")]
    continues: bool,
    /// For each attempt, such as 90s; 30m if left out
    timeout: Option<String>,
    /// Stop the agent at this many USD
    budget: Option<f64>,
}

impl Tool for DispatchTool {
    const NAME: &str = "dispatch";
    const IS_READ_ONLY: bool = false;

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let Self {
            prompt,
            agent,
            task,
            continues,
            timeout,
            budget,
        } = self;
        let timeout = timeout.as_deref().map(parse_duration).transpose();
        let timeout = timeout
            .map_err(|error| ToolError::new(error, None))?
            .map(|timeout| timeout.unsigned_abs());
        let job = Job {
            prompt,
            agent,
            task,
            resumes_last_session: continues,
            timeout,
            budget: budget.map(create_budget).transpose()?,
            ..Job::default()
        };
        let app = context.load_app()?;
        let control = context.create_run_control();

        let mut warnings = Vec::new();
        let mut on_event = |event: DispatchEvent| match event {
            DispatchEvent::Warning(warning) | DispatchEvent::Notice(warning) => {
                warnings.push(warning.to_owned())
            }
            DispatchEvent::Started {
                resolved,
                run_id: run,
            } => context
                .progress
                .send_message(format!("{} starts run {run}", resolved.executor)),
            DispatchEvent::ToolCall(action) => context
                .progress
                .send_message(action.truncate_end(200).to_owned()),
            DispatchEvent::Ended {
                executor, outcome, ..
            } => context
                .progress
                .send_message(format!("{executor} ends: {outcome}")),
        };
        let report = context.run_future(app.run_job(&job, control, &mut on_event))??;
        let response = build_response(&report, &warnings);
        if report.outcome == AgentOutcome::Ok {
            Ok(response)
        } else {
            Err(ToolError(response))
        }
    }
}

/// Fails unless `budget_usd` is an amount that `--budget` accepts.
pub fn create_budget(budget_usd: f64) -> Result<RunBudget> {
    parse_budget(&budget_usd.to_string())
        .map(RunBudget::new)
        .map_err(|reason| ToolError::new(format!("invalid budget {budget_usd}: {reason}"), None))
}

fn build_response(report: &RunReport, warnings: &[String]) -> Value {
    let mut output = report.stdout.read_tail(MAX_OUTPUT_BYTES);
    if report.stdout.get_byte_count() > MAX_OUTPUT_BYTES {
        output.insert_str(
            0,
            &format!(
                "[cut: {} bytes]",
                report.stdout.get_byte_count() - MAX_OUTPUT_BYTES
            ),
        );
    }
    json!({
        "runId": report.run_id,
        "outcome": report.outcome,
        "answer": output,
        "error": report.error,
        "hint": report.get_hint(),
        "role": report.resolved.role,
        "attempts": report.attempts,
        "refused": report.denied_tools,
        "resumes": report.resumes,
        "durationMs": report.duration_ms,
        "warnings": warnings,
    })
}
