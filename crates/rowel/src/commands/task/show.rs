use rowel_app::plan::TaskDetail;
use rowel_core::format::join_with_commas;
use rowel_runner::TaskCost;
use serde::Serialize;

use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::plan::{format_task_cost, write_document};

/// Show a task, with what it has cost
#[derive(clap::Args)]
pub struct Args {
    /// Its id, or the path of its file
    id: String,
}

#[derive(Serialize)]
struct TaskOutput<'t> {
    #[serde(flatten)]
    detail: TaskDetail<'t>,
    spending: Option<TaskCost>,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let backlog = take_result(context.app.load_backlog())?;
        let task = backlog.resolve_task(&self.id)?;
        let output = TaskOutput {
            detail: TaskDetail::load(&backlog, task)?,
            spending: take_result(context.app.load_task_cost(&[task.wbs]))?,
        };
        context.print_value(&output, |out, output| {
            let fields = [
                ("File", task.path.display().to_string()),
                ("Status", task.format_status()),
                (
                    "Run",
                    join_with_commas(task.run.iter().map(|run| &run.reason)),
                ),
                (
                    "Next",
                    join_with_commas(task.run.iter().filter_map(|run| run.commands.first())),
                ),
                ("Feature", join_with_commas(&task.feature)),
                ("Waits on", join_with_commas(&output.detail.blockers)),
                (
                    "Verdict",
                    join_with_commas(output.detail.verdict.iter().map(|verdict| verdict.verdict)),
                ),
                (
                    "Spent",
                    join_with_commas(output.spending.iter().map(format_task_cost)),
                ),
            ];
            write_document(out, &fields, &output.detail.content)
        })
    }
}
