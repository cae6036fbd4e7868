use std::io::{self, Write};

use rowel_app::history::{ImportFreshness, PushEvent};
use rowel_history_postgres::{PushCounts, PushIdentity, PushSummary};

use crate::context::CommandContext;
use crate::error::Result;
use crate::response::{check_parse_error, take_result};
use crate::ui::{self, format, text};

/// Send counts, costs, project names and kinds of finding to the PostgreSQL in ROWEL_TEAM_URL
///
/// What `history forget` has removed since it was pushed is withdrawn.
#[derive(clap::Args)]
pub struct Args {
    /// Print exactly what would be sent, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not import new logs first
    #[arg(long)]
    no_import: bool,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let freshness = ImportFreshness::from_no_import(self.no_import);
        let result = take_result(match self.dry_run {
            true => context.app.preview_push(freshness),
            false => context.app.push_history(freshness),
        })?;
        context.print_value(&result.value, write_push_result)?;
        check_parse_error(result.parse_error)
    }
}

fn write_push_result(out: &mut dyn Write, result: &PushSummary) -> io::Result<()> {
    let withdrawals = result
        .withdrawals
        .iter()
        .flatten()
        .map(serde_json::to_string);
    for record in withdrawals.chain(result.copies.iter().flatten().map(serde_json::to_string)) {
        writeln!(out, "{}", text::sanitize_json(record?))?;
    }
    writeln!(out, "{}", text::sanitize_line(&format_summary(result)))
}

fn format_summary(result: &PushSummary) -> String {
    if result.is_empty() {
        return "There is nothing new to push.".into();
    }
    let PushSummary {
        identity: PushIdentity { user, machine },
        sent,
        withdrawn,
        ..
    } = result;
    let (withdraw_verb, push_verb) = if result.copies.is_some() {
        ("Would withdraw", "Would push")
    } else {
        ("Withdrew", "Pushed")
    };
    let format_sentence = |verb: &str, counts: &PushCounts, suffix: &str| {
        let sessions = format::pluralize(counts.sessions, "session");
        let requests = format::pluralize(counts.requests, "request");
        let calls = format::pluralize(counts.tool_calls, "tool call");
        (counts.sessions > 0).then(|| {
            format!("{verb} {sessions} as {user} on {machine}: {requests}, {calls}{suffix}.")
        })
    };
    let findings = format!(", {}", format::pluralize(result.findings, "finding"));
    let sentences = [
        format_sentence(&format!("{withdraw_verb} from"), withdrawn, ""),
        format_sentence(push_verb, sent, &findings),
    ];
    sentences
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
}

/// Logs an event of the periodic push of `rowel serve`.
pub fn log_push_event(event: PushEvent) {
    ui::print_log_line(&match event {
        PushEvent::Pushed(summary) => format_summary(summary),
        PushEvent::Warning(message) => format!("the push may be incomplete: {message}"),
        PushEvent::Failed(message) => {
            format!("cannot push to the shared history, will retry: {message}")
        }
    });
}
