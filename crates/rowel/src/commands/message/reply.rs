use rowel_store::MessageId;

use crate::context::CommandContext;
use crate::error::Result;
use crate::input::read_argument_or_stdin;

/// Reply to a message
#[derive(clap::Args)]
pub struct Args {
    /// The message to reply to
    id: MessageId,
    /// The reply, or - to read it from stdin
    body: String,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let reply = context
            .app
            .send_reply(self.id, &read_argument_or_stdin(self.body)?)?;
        context.print_value(&reply, |out, reply| {
            writeln!(out, "Message {} is in the inbox of {}.", reply.id, reply.to)
        })
    }
}
