mod inbox;
mod reply;
mod send;

use crate::context::CommandContext;
use crate::error::Result;

/// Send messages to a team's members, and read their replies
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    Send(send::Args),
    Inbox(inbox::Args),
    Reply(reply::Args),
}

impl Command {
    pub fn run(self, context: &CommandContext) -> Result {
        match self {
            Self::Send(args) => args.run(context),
            Self::Inbox(args) => args.run(context),
            Self::Reply(args) => args.run(context),
        }
    }
}
