use rowel_app::messages::InboxFilter;
use rowel_core::format::format_date_time;
use rowel_dispatch::inbox::USER_INBOX;

use crate::context::CommandContext;
use crate::error::Result;
use crate::ui::{self, ACCENT, DIM, apply_style, text};

/// Show an inbox, oldest first
#[derive(clap::Args)]
pub struct Args {
    /// The inbox [default: the calling member's, or `user`]
    #[arg(long, visible_alias = "to", alias = "spec", value_name = "NAME")]
    agent: Option<String>,
    /// Every inbox of this project
    #[arg(long, conflicts_with = "agent")]
    all: bool,
    /// How many of the latest messages to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: u32,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let filter = match &self.agent {
            Some(name) => InboxFilter::Named(name),
            None if self.all => InboxFilter::All,
            None => InboxFilter::Own,
        };
        let mut messages = context.app.list_messages(filter, self.limit)?;
        messages.reverse();
        context.print_value(&messages, |out, messages| {
            for message in messages {
                let time = format_date_time(message.time, context.app.now().time_zone());
                let reply_suffix = message
                    .in_reply_to
                    .map_or(String::new(), |id| format!(", answers {id}"));
                let title = apply_style(
                    ACCENT,
                    format!("{} {} → {}", message.id, message.from, message.to),
                );
                // No worker processes the user's inbox, so its messages have no meaningful status.
                let status = if message.to == USER_INBOX {
                    String::new()
                } else {
                    format!(", {}", message.status)
                };
                writeln!(
                    out,
                    "{title} {}",
                    apply_style(DIM, format!("{time}{status}{reply_suffix}"))
                )?;
                text::wrap_text(
                    text::sanitize_text(&message.body).trim_end(),
                    ui::get_terminal_width() - 2,
                )
                .iter()
                .try_for_each(|line| writeln!(out, "  {line}"))?;
            }
            if messages.is_empty() {
                writeln!(out, "No messages.")
            } else {
                Ok(())
            }
        })
    }
}
