use super::output::format_run_summary;
use crate::context::CommandContext;
use crate::error::Result;

/// Cancel a run permanently, and stop its process
#[derive(clap::Args)]
pub struct Args {
    /// The run's id or a prefix
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: String,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let run = context.app.cancel_workflow(&self.id)?;
        context.print_value(&run, |out, run| {
            writeln!(out, "{}", format_run_summary(run))
        })
    }
}
