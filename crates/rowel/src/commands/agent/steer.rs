use crate::context::CommandContext;
use crate::error::Result;
use crate::input::read_argument_or_stdin;

/// Interrupt a running agent, and resume it with an instruction added
#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or a prefix of it
    run: String,
    /// The instruction, or - to read it from stdin
    text: String,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let text = read_argument_or_stdin(self.text)?;
        let run = context.app.steer_agent_run(&self.run, &text, None)?;
        context.print_value(&run, |out, run| {
            writeln!(out, "Run {} continues with your instruction.", run.id)
        })
    }
}
