use std::io::{self, IsTerminal, Read};

use jiff::Timestamp;
use rowel_core::StrExt;
use rowel_history::{StatusLine, StatusLineInput};

use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::ui::{format, text};

const MAX_STDIN_BYTES: u64 = 1 << 20;

/// Print one line for Claude Code's status bar: session cost, today and the 5-hour window
///
/// Add this to ~/.claude/settings.json:
///
///   "statusLine": { "type": "command", "command": "rowel statusline" }
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let status = context.app.get_status_line(read_input()?)?;
        context.print_value(&status, |out, status| {
            writeln!(
                out,
                "{}",
                format_segments(status, context.app.now().timestamp()).join(" · ")
            )
        })
    }
}

fn read_input() -> Result<StatusLineInput> {
    let mut json = String::new();
    if !io::stdin().is_terminal() {
        io::stdin()
            .take(MAX_STDIN_BYTES)
            .read_to_string(&mut json)?;
    }
    match json.strip_bom().trim() {
        "" => Ok(StatusLineInput::default()),
        json => serde_json::from_str(json).map_err(|error| {
            CommandError::usage(
                format!("cannot parse stdin as Claude Code's status JSON: {error}"),
                "see `rowel statusline --help`",
            )
        }),
    }
}

fn format_segments(status: &StatusLine, now: Timestamp) -> Vec<String> {
    let window = status.window.as_ref().map(|window| {
        let remaining =
            format::format_duration(window.resets.duration_since(now).as_mins().max(1) * 60_000);
        match window.used_percent {
            Some(percent) => format!(
                "5h {} {percent:.0}% ({remaining} left)",
                format::format_cost(&window.usage)
            ),
            None => format!(
                "5h {} (~{remaining} left)",
                format::format_cost(&window.usage)
            ),
        }
    });
    let segments = [
        status.model.as_deref().map(text::sanitize_line),
        status.route.as_ref().map(|route| format!("via {route}")),
        status
            .session
            .as_ref()
            .map(|usage| format!("session {}", format::format_cost(usage))),
        Some(format!("today {}", format::format_cost(&status.today))),
        window,
        status
            .context_percent
            .map(|percent| format!("context {percent:.0}%")),
    ];
    segments.into_iter().flatten().collect()
}
