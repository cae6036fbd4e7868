//! The tools that read a task's diff, and pass on the user's decision about it.

use rowel_plan::TaskId;
use rowel_runner::{TaskAnswer, TaskRejection};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::context::ToolCallContext;
use crate::response::ItemLimit;
use crate::tool::{Result, Tool};

/// Read the change that a feature run has made for a task, merged or not, as one patch for each
/// file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskDiffTool {
    /// Such as 0101
    #[schemars(with = "String")]
    id: TaskId,
    /// Only the files whose paths start with this
    #[serde(default)]
    path: String,
    #[serde(default)]
    limit: ItemLimit,
}

impl Tool for TaskDiffTool {
    const NAME: &str = "task_diff";

    fn get_item_limit(&self) -> ItemLimit {
        self.limit
    }

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let app = context.load_app()?;
        let diff = context.run_future(app.get_task_diff(self.id))??;
        let files: Vec<_> = (diff.files.iter())
            .filter(|file| file.path.starts_with(&self.path))
            .map(|file| json!({"path": file.path, "patch": file.patch}))
            .collect();
        Ok(json!({"wbs": diff.task, "source": diff.source, "total": files.len(), "files": files}))
    }
}

/// Answer the question of a parked task. Give the user's answer, and do not decide for them. A live
/// run takes it up at once, and otherwise the next one does.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskAnswerTool {
    /// Such as 0101
    #[schemars(with = "String")]
    id: TaskId,
    /// The coder gets it verbatim
    text: String,
}

impl Tool for TaskAnswerTool {
    const NAME: &str = "task_answer";
    const IS_READ_ONLY: bool = false;

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let app = context.load_app()?;
        let answer = TaskAnswer {
            task: self.id,
            text: self.text,
            ..TaskAnswer::default()
        };
        let submission = app.answer_task(&answer, context.create_run_control());
        Ok(json!(context.run_future(submission)??))
    }
}

/// Return a task of a feature run to its coder, merged or not, with what must change. A live run
/// takes it up at once, and otherwise the next one does.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskRejectTool {
    /// Such as 0101
    #[schemars(with = "String")]
    id: TaskId,
    /// The coder gets it verbatim
    comment: String,
}

impl Tool for TaskRejectTool {
    const NAME: &str = "task_reject";
    const IS_READ_ONLY: bool = false;

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let app = context.load_app()?;
        let rejection = TaskRejection {
            task: self.id,
            comment: self.comment,
            ..TaskRejection::default()
        };
        let submission = app.reject_task(&rejection, context.create_run_control());
        Ok(json!(context.run_future(submission)??))
    }
}
