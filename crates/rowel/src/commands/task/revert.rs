use rowel_plan::TaskId;
use rowel_runner::TaskRevert;

use crate::context::CommandContext;
use crate::error::Result;
use crate::runtime::run_cancellable;
use crate::ui::task_progress::print_task_progress;

/// Take a merged task's change off the branch rowel/ID with a new commit, and block the task
///
/// `rowel task reject` has it built again.
#[derive(clap::Args)]
pub struct Args {
    /// The task, such as 0001
    id: TaskId,
    /// Revert it even if a check then fails
    #[arg(long)]
    allow_failing_checks: bool,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let request = TaskRevert {
            task: self.id,
            allow_failing_checks: self.allow_failing_checks,
            ..TaskRevert::default()
        };
        let report = run_cancellable(async |control| {
            let app = &context.app;
            Ok(app
                .revert_task_with_progress(&request, control, &print_task_progress)
                .await?)
        })?;
        context.print_value(&report, |out, report| writeln!(out, "{report}"))
    }
}
