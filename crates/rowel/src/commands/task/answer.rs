use rowel_plan::TaskId;
use rowel_runner::TaskAnswer;

use crate::context::CommandContext;
use crate::error::Result;
use crate::input::read_argument_or_stdin;
use crate::runtime::run_cancellable;

/// Answer a task's question, or tell the coder of a parked task how to continue
///
/// A live `feature run` takes it up at once; otherwise the next one does.
#[derive(clap::Args)]
pub struct Args {
    /// The task, such as 0001
    id: TaskId,
    /// The answer, or - to read it from stdin
    text: String,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let request = TaskAnswer {
            task: self.id,
            text: read_argument_or_stdin(self.text)?,
            ..TaskAnswer::default()
        };
        let report = run_cancellable(async |control| {
            Ok(context.app.answer_task(&request, control).await?)
        })?;
        context.print_value(&report, |out, report| writeln!(out, "{report}"))
    }
}
