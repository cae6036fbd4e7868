use crate::context::CommandContext;
use crate::error::Result;

/// Stop a running agent, and keep its work
#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or a prefix of it
    run: String,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let run = context.app.stop_agent_run(&self.run, None)?;
        context.print_value(&run, |out, run| {
            writeln!(out, "Stopped run {}. Its changes are kept.", run.id)
        })
    }
}
