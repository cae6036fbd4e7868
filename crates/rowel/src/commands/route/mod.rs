mod clear;
mod deadline;
mod explain;
mod status;

use crate::context::CommandContext;
use crate::error::Result;

/// See where the gateway sends requests, and clear cooldowns
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    Status(status::Args),
    Explain(explain::Args),
    Clear(clear::Args),
}

impl Command {
    pub fn run(self, context: &CommandContext) -> Result {
        match self {
            Self::Status(args) => args.run(context),
            Self::Explain(args) => args.run(context),
            Self::Clear(args) => args.run(context),
        }
    }
}
