use std::time::Duration;

use rowel_app::messages::{Recipient, SendMessageRequest, SendMessageResult};
use rowel_core::ErrorCategory;
use rowel_store::state::MessageStatus;

use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::input::read_argument_or_stdin;
use crate::runtime::run_cancellable;
use crate::ui::{self, text};
use crate::value_parsers::parse_timeout;

/// Put a message into an inbox
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("recipient").required(true))]
pub struct Args {
    /// The message, or - to read it from stdin
    body: String,
    /// The inbox
    #[arg(long, value_name = "NAME", group = "recipient")]
    to: Option<String>,
    /// The one member that has this role
    #[arg(long, group = "recipient")]
    role: Option<String>,
    /// The inbox for the reply [default: the calling member's, or `user`]
    #[arg(long, value_name = "NAME")]
    from: Option<String>,
    /// Wait for the reply, and print it
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = parse_timeout, requires = "wait")]
    timeout: Duration,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let request = SendMessageRequest {
            recipient: match self.role {
                Some(role) => Recipient::Role(role),
                None => Recipient::Inbox(self.to.unwrap_or_default()),
            },
            sender: self.from,
            body: read_argument_or_stdin(self.body)?,
            reply_timeout: self.wait.then_some(self.timeout),
        };
        let output = run_cancellable(async |control| {
            Ok(context
                .app
                .send_message(&request, control, warn_no_worker)
                .await?)
        })?;
        context.print_value(
            &output,
            |out, SendMessageResult { message, reply }| match reply {
                Some(reply) => writeln!(out, "{}", text::sanitize_text(&reply.body)),
                None => writeln!(
                    out,
                    "Message {} is in the inbox of {}.",
                    message.id, message.to
                ),
            },
        )?;
        match output {
            SendMessageResult { reply: None, .. } if self.wait => Err(CommandError::new(
                ErrorCategory::Agent,
                "no reply arrived within --timeout",
                Some("`rowel message inbox` will show it"),
            )),
            SendMessageResult { message, .. }
                if self.wait && message.status == MessageStatus::Failed =>
            {
                Err(CommandError::new(
                    ErrorCategory::Agent,
                    "the recipient failed to process the message",
                    None,
                ))
            }
            _ => Ok(()),
        }
    }
}

fn warn_no_worker(inbox: &str) {
    ui::print_warning(&format!(
        "no worker loop is running for {inbox}; `rowel team up` or `rowel agent loop --spec {inbox}` starts one"
    ));
}
