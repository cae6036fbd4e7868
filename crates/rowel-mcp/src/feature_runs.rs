//! The tools that start, follow and stop a feature run.

use std::num::NonZeroUsize;
use std::time::Duration;

use rowel_app::feature_runs::{StartWait, StatusDetail, parse_deadline};
use rowel_plan::FeatureId;
use rowel_runner::{FeatureRunOptions, RunLimits};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::context::ToolCallContext;
use crate::dispatch::create_budget;
use crate::response::ItemLimit;
use crate::tool::{Result, Tool};

/// How long a call waits for a preflight. Many clients time out after a minute.
const PREFLIGHT_TIMEOUT: Duration = Duration::from_secs(30);

/// Show a feature's run: whether it is alive, its cost, what needs a person, and each task's state,
/// step, runId and question.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FeatureStatusTool {
    /// Such as B2; every feature that has had a run if left out
    #[schemars(with = "Option<String>")]
    id: Option<FeatureId>,
    #[serde(default)]
    limit: ItemLimit,
}

impl Tool for FeatureStatusTool {
    const NAME: &str = "feature_status";

    fn get_item_limit(&self) -> ItemLimit {
        self.limit
    }

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let app = context.load_app()?;
        Ok(match &self.id {
            Some(id) => {
                json!(context.take_result(app.get_feature_status(id, StatusDetail::WithCost))?)
            }
            None => {
                let statuses = app.list_feature_statuses(StatusDetail::WithCost);
                json!({"features": context.take_result(statuses)?})
            }
        })
    }
}

/// Start or resume building a feature's tasks in the background, in sandboxes, onto the branch
/// rowel/ID. It costs money and outlives this session, so start it only when the user asks. Follow
/// it with feature_status.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FeatureRunTool {
    /// Such as B2
    #[schemars(with = "String")]
    id: FeatureId,
    /// Stop the agents at this many USD
    budget: Option<f64>,
    /// Stop the agents at this time, such as 07:30 or 8h
    until: Option<String>,
    /// How many tasks run at once; 1 if left out
    parallel: Option<NonZeroUsize>,
}

impl Tool for FeatureRunTool {
    const NAME: &str = "feature_run";
    const IS_READ_ONLY: bool = false;

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let app = context.load_app()?;
        let deadline = self.until.map(|text| parse_deadline(&text, app.now()));
        let options = FeatureRunOptions {
            parallel: self.parallel.map_or(1, NonZeroUsize::get),
            limits: RunLimits {
                budget: self.budget.map(create_budget).transpose()?,
                deadline: deadline.transpose()?,
            },
            ..FeatureRunOptions::new(self.id)
        };
        let wait = StartWait {
            timeout: Some(PREFLIGHT_TIMEOUT),
            cancellation: context.cancellation.clone(),
            on_line: &|line| context.progress.send_message(line.to_owned()),
        };
        Ok(json!(app.start_feature_run(&options, wait)?))
    }
}

/// End a feature's run and its agents. Their work is kept, and feature_run resumes it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FeatureStopTool {
    /// Such as B2
    #[schemars(with = "String")]
    id: FeatureId,
}

impl Tool for FeatureStopTool {
    const NAME: &str = "feature_stop";
    const IS_READ_ONLY: bool = false;

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let outcome = context.load_app()?.stop_feature_run(&self.id, None)?;
        Ok(json!({"feature": self.id, "outcome": outcome}))
    }
}
