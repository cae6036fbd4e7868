//! The tools that steer and stop a running agent.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::context::ToolCallContext;
use crate::tool::{Result, Tool};

/// Interrupt a running agent, and resume it with an instruction added.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentSteerTool {
    /// A runId, as feature_status gives it
    run: String,
    /// The agent gets it verbatim
    text: String,
}

impl Tool for AgentSteerTool {
    const NAME: &str = "agent_steer";
    const IS_READ_ONLY: bool = false;

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let app = context.load_app()?;
        Ok(json!(app.steer_agent_run(&self.run, &self.text, None)?))
    }
}

/// End one running agent, and keep its work. The feature's other tasks go on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentStopTool {
    /// A runId, as feature_status gives it
    run: String,
}

impl Tool for AgentStopTool {
    const NAME: &str = "agent_stop";
    const IS_READ_ONLY: bool = false;

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        Ok(json!(context.load_app()?.stop_agent_run(&self.run, None)?))
    }
}
