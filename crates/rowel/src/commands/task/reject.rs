use rowel_plan::TaskId;
use rowel_runner::TaskRejection;

use crate::context::CommandContext;
use crate::error::Result;
use crate::input::read_argument_or_stdin;
use crate::runtime::run_cancellable;

/// Return a task of `feature run` to the coder with a comment, even if it is merged
///
/// A live `feature run` takes it up at once; otherwise the next one does.
#[derive(clap::Args)]
pub struct Args {
    /// The task, such as 0001
    id: TaskId,
    /// What must change, or - to read it from stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    comment: String,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let request = TaskRejection {
            task: self.id,
            comment: read_argument_or_stdin(self.comment)?,
            ..TaskRejection::default()
        };
        let report = run_cancellable(async |control| {
            Ok(context.app.reject_task(&request, control).await?)
        })?;
        context.print_value(&report, |out, report| writeln!(out, "{report}"))
    }
}
