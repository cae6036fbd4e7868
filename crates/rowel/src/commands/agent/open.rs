use rowel_core::ErrorCategory;
use rowel_core::format::format_date_time;
use rowel_dispatch::interactive::{InteractiveLaunch, InteractiveRequest};

use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::runtime::block_on;
use crate::ui::{self, ACCENT, DIM, apply_style, format, text};

/// Open an agent's own interface through a gateway, optionally continuing another agent's session
#[derive(clap::Args)]
pub struct Args {
    /// An agent or an executor
    agent: String,
    /// Continue this session; `last` is the latest of another agent in this project
    #[arg(long, value_name = "last|SESSION")]
    from: Option<String>,
    /// Let the agent use its own provider and login, with no gateway
    #[arg(long)]
    direct: bool,
    /// Print the agent's prompt, and open nothing
    #[arg(long)]
    dry_run: bool,
    /// More arguments for the agent
    #[arg(last = true)]
    args: Vec<String>,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let session = context.app.prepare_session(InteractiveRequest {
            agent: &self.agent,
            from: self.from.as_deref(),
            bypasses_gateway: self.direct,
            args: self.args,
        })?;
        print_launch_summary(&session.launch, context);
        if self.dry_run {
            return context.print_value(&session.launch, |out, launch| match &launch.from {
                Some(from) => write!(out, "{}", text::sanitize_text(&from.prompt)),
                None => Ok(()),
            });
        }
        let executor = session.launch.executor.clone();
        match block_on(async { Ok(session.run().await?) })? {
            status if status.success() => Ok(()),
            status => Err(CommandError::new(
                ErrorCategory::Agent,
                format!("{executor} ended with {status}"),
                None,
            )),
        }
    }
}

/// Prints the executor and the resumed session, so that the user can verify both.
fn print_launch_summary(launch: &InteractiveLaunch, context: &CommandContext) {
    let connection = if launch.gateway {
        "through the gateway"
    } else {
        "with its own provider"
    };
    let model = launch.model.as_ref().map_or(String::new(), |model| {
        format!(", on {}", text::sanitize_line(model))
    });
    ui::print_progress(&format!(
        "{} opens {connection}{model}",
        apply_style(ACCENT.bold(), &launch.executor)
    ));
    let Some(from) = &launch.from else { return };
    let print_field = |label: &str, value: &str| {
        ui::print_progress(&format!(
            "  {} {}",
            apply_style(DIM, format!("{label:7}")),
            text::truncate_line(&text::sanitize_line(value), ui::get_terminal_width() - 10)
        ))
    };
    let last_active_suffix = from.last_active.map_or(String::new(), |time| {
        format!(
            ", {}",
            format_date_time(time, context.app.now().time_zone())
        )
    });
    print_field(
        "from",
        &format!("{} {}{last_active_suffix}", from.source, from.session),
    );
    print_field("job", &from.subject);
    let [files, commands] = [(from.edited_files, "file"), (from.commands, "command")]
        .map(|(count, noun)| format::pluralize(count, noun));
    print_field("so far", &format!("{files} edited, {commands} run"));
    if let Some(reason) = &from.stopped_by {
        print_field("stopped", reason);
    }
}
