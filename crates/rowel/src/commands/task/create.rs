use std::path::PathBuf;

use rowel_plan::{FeatureId, NewTask, Priority, TaskId, Template};

use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::input::read_file_or_stdin;
use crate::response::take_result;
use crate::ui::plan::write_task_summary;

const MAX_BATCH_TASK_COUNT: usize = 1000;

/// Create a task
#[derive(clap::Args)]
pub struct CreateArgs {
    /// Its name
    title: String,
    /// The feature that it belongs to
    #[arg(long, value_name = "ID")]
    feature: Option<FeatureId>,
    /// Its parent task
    #[arg(long, value_name = "ID")]
    parent: Option<TaskId>,
    /// standard, feature-impl, issue, review, meta or brainstorm
    #[arg(long)]
    template: Option<Template>,
    /// From P0 to P3 [default: P2]
    #[arg(long)]
    priority: Option<Priority>,
    /// All of its tags, comma-separated
    #[arg(long, value_delimiter = ',')]
    tags: Vec<String>,
    /// Why it is needed
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    background: Option<String>,
}

/// Create all the tasks of a JSON array, or none
#[derive(clap::Args)]
pub struct BatchCreateArgs {
    /// The array, or - for stdin
    #[arg(long)]
    file: PathBuf,
}

impl CreateArgs {
    pub fn run(self, context: &CommandContext) -> Result {
        let Self {
            title: name,
            feature: feature_id,
            parent: parent_wbs,
            template,
            priority,
            tags,
            background,
        } = self;
        let new_task = NewTask {
            name,
            feature_id,
            parent_wbs,
            template,
            priority,
            tags,
            background,
            ..NewTask::default()
        };
        context.print_value(
            &take_result(context.app.create_task(new_task))?,
            write_task_summary,
        )
    }
}

impl BatchCreateArgs {
    pub fn run(self, context: &CommandContext) -> Result {
        let invalid_batch_error = |reason: String| {
            CommandError::usage(
                format!("{}: {reason}", self.file.display()),
                "pass a JSON array such as [{\"name\": \"Sum the cart\"}]",
            )
        };
        let batch: Vec<NewTask> =
            serde_json::from_str(&read_file_or_stdin(&self.file, context.app.environment())?)
                .map_err(|error| invalid_batch_error(error.to_string()))?;
        if !(1..=MAX_BATCH_TASK_COUNT).contains(&batch.len()) {
            return Err(invalid_batch_error(format!(
                "the batch has {} tasks; expected 1 to {MAX_BATCH_TASK_COUNT}",
                batch.len()
            )));
        }
        let tasks = take_result(context.app.create_tasks(batch))?;
        context.print_value(&tasks, |out, tasks| {
            tasks
                .iter()
                .try_for_each(|task| write_task_summary(out, task))
        })
    }
}
