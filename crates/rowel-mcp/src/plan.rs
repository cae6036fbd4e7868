//! The tools that read the plan.

use rowel_app::plan::{
    StepScope, TaskDetail, build_inline_step, find_next_step, list_open_blockers,
};
use rowel_plan::{Backlog, FeatureId, Status, Task, TaskFilter};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::context::ToolCallContext;
use crate::response::ItemLimit;
use crate::tool::{Result, Tool, build_enum_list_schema};

/// Name the step that a task or feature needs next, with the prompt for doing it yourself, or the
/// reason to stop. Runs nothing. Call it again after each step.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NextStepTool {
    /// A task such as 0101, or a feature such as B2
    id: String,
}

impl Tool for NextStepTool {
    const NAME: &str = "next_step";

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let backlog = load_backlog(context)?;
        let next_step = find_next_step(&backlog, &self.id, StepScope::default())?;
        Ok(json!(build_inline_step(&backlog, next_step, &self.id)?))
    }
}

/// Rank the project's open features, with the evidence for each and why others cannot start. Use it
/// to decide what to work on, then give the `winner` to next_step.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RankingTool {
    #[serde(default)]
    limit: ItemLimit,
}

impl Tool for RankingTool {
    const NAME: &str = "ranking";

    fn get_item_limit(&self) -> ItemLimit {
        self.limit
    }

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        Ok(json!(load_backlog(context)?.rank_features()))
    }
}

/// List the project's tasks, those nearest to done first, with what each waits on.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListTasksTool {
    /// Only these statuses
    #[schemars(schema_with = "build_statuses_schema")]
    status: Vec<Status>,
    /// Only this feature's tasks
    #[schemars(with = "Option<String>")]
    feature: Option<FeatureId>,
    /// How many tasks to skip
    offset: usize,
    limit: ItemLimit,
}

fn build_statuses_schema(_: &mut SchemaGenerator) -> Schema {
    build_enum_list_schema(Status::ALL)
}

impl Tool for ListTasksTool {
    const NAME: &str = "tasks";

    fn get_item_limit(&self) -> ItemLimit {
        self.limit
    }

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let filter = TaskFilter {
            statuses: self.status,
            feature: self.feature,
            ..TaskFilter::default()
        };
        let backlog = load_backlog(context)?;
        let mut tasks = backlog.filter_tasks(&filter)?;
        tasks.sort_by_key(|task| task.get_effective_status());
        let rows: Vec<_> = tasks
            .iter()
            .skip(self.offset)
            .map(|task| summarize_task(&backlog, task))
            .collect();
        Ok(json!({"total": tasks.len(), "tasks": rows}))
    }
}

/// Read one task: its text, its file, what it waits on and its review's verdict.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowTaskTool {
    /// Such as 0101
    id: String,
}

impl Tool for ShowTaskTool {
    const NAME: &str = "task";

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let backlog = load_backlog(context)?;
        let detail = TaskDetail::load(&backlog, backlog.resolve_task(&self.id)?)?;
        let mut response = summarize_task(&backlog, detail.task);
        response["filePath"] = detail.task.path.to_string_lossy().into();
        response["content"] = detail.content.trim().into();
        response["verdict"] = json!(detail.verdict);
        Ok(response)
    }
}

fn summarize_task(backlog: &Backlog, task: &Task) -> Value {
    let blockers = Some(list_open_blockers(backlog, task)).filter(|blockers| !blockers.is_empty());
    json!({"wbs": task.wbs, "name": task.name, "status": task.get_effective_status(), "run": task.run, "feature": task.feature, "waitsOn": blockers})
}

fn load_backlog(context: &ToolCallContext) -> Result<Backlog> {
    Ok(context.take_result(context.load_app()?.load_backlog())?)
}
