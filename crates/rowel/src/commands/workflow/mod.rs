mod cancel;
mod list;
mod output;
mod resume;
mod run;
mod trace;
mod validate;

use crate::context::CommandContext;
use crate::error::Result;

/// Run state machines of shell commands, agents and questions, written in YAML
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    Validate(validate::Args),
    Run(run::Args),
    Continue(resume::Args),
    Cancel(cancel::Args),
    List(list::Args),
    Trace(trace::Args),
}

impl Command {
    pub fn run(self, context: &CommandContext) -> Result {
        match self {
            Self::Validate(args) => args.run(context),
            Self::Run(args) => args.run(context),
            Self::Continue(args) => args.run(context),
            Self::Cancel(args) => args.run(context),
            Self::List(args) => args.run(context),
            Self::Trace(args) => args.run(context),
        }
    }
}
