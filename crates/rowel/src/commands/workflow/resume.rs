use rowel_workflow::{UserInput, WorkflowEvent};

use super::output::{ProgressPrinter, print_final_status};
use crate::context::CommandContext;
use crate::error::Result;
use crate::runtime::run_cancellable;

/// Resume a run that has paused, or was interrupted or killed
#[derive(clap::Args)]
pub struct Args {
    /// The run's id or a prefix [default: the only resumable run]
    id: Option<String>,
    /// The answer to its question: yes, no, one of its choices, or the text that it asks for
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    answer: Option<String>,
    /// Leave a paused run paused; the dashboard resumes a run so, after it has stored the answer
    #[arg(long, hide = true, conflicts_with = "answer")]
    no_input: bool,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let user_input = match self.answer {
            Some(answer) => UserInput::Answer(answer),
            None if self.no_input => UserInput::None,
            None => UserInput::Proceed,
        };
        let printer = ProgressPrinter::default();
        let on_event = |event: WorkflowEvent| printer.print_event(event);
        let run = run_cancellable(async |control| {
            Ok(context
                .app
                .resume_workflow(self.id.as_deref(), user_input, control, &on_event)
                .await?)
        })?;
        print_final_status(&run, context)
    }
}
