use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};

use anstream::AutoStream;
use jiff::ZonedDateTime;
use rowel_app::feature_runs::StatusDetail;
use rowel_plan::FeatureId;
use rowel_runner::FeatureRunStatus;

use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::feature_status::StatusFormatter;
use crate::ui::{self, RawStdout, text};

/// Show what a feature's run is doing, what it has cost, and what needs you
#[derive(clap::Args)]
pub struct Args {
    /// The feature, such as A1 [default: all features that have had a run]
    id: Option<FeatureId>,
    /// Follow the run until it ends; with --json, print only its final status
    #[arg(long)]
    watch: bool,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let app = &context.app;
        let mut display = WatchDisplay::new(context);
        let statuses = match (&self.id, self.watch) {
            (id, true) => {
                let show_statuses =
                    |statuses: &[FeatureRunStatus]| context.json || display.show_statuses(statuses);
                let response = app.watch_feature_statuses(id.as_ref(), show_statuses);
                display.erase_frame()?;
                take_result(response)?
            }
            (Some(id), false) => vec![take_result(
                app.get_feature_status(id, StatusDetail::WithCost),
            )?],
            (None, false) => take_result(app.list_feature_statuses(StatusDetail::WithCost))?,
        };
        let write_text = |out: &mut dyn Write| {
            if statuses.is_empty() {
                return writeln!(
                    out,
                    "No feature has had a run. Start one with `rowel feature run ID`."
                );
            }
            let separator = if display.printed_blocks.is_empty() {
                ""
            } else {
                "\n"
            };
            writeln!(out, "{separator}{}", format_page(context, &statuses))
        };
        match self.id {
            Some(_) => context.print_value(&statuses[0], |out, _| write_text(out)),
            None => context.print_value(&statuses, |out, _| write_text(out)),
        }
    }
}

fn format_blocks(
    context: &CommandContext,
    status: &FeatureRunStatus,
    shows_age: bool,
) -> Vec<String> {
    let log_path = status
        .log_path
        .as_ref()
        .map(|path| context.abbreviate_path(path));
    StatusFormatter {
        now: &ZonedDateTime::now(),
        shows_age,
    }
    .format_blocks(status, log_path)
}

fn format_page(context: &CommandContext, statuses: &[FeatureRunStatus]) -> String {
    let sections: Vec<_> = statuses
        .iter()
        .map(|status| format_blocks(context, status, true).join("\n"))
        .collect();
    sections.join("\n\n")
}

/// Redraws the status on a terminal, and otherwise prints what has changed.
struct WatchDisplay<'d> {
    context: &'d CommandContext,
    is_terminal: bool,
    /// The rows that are on the terminal.
    frame: Vec<String>,
    /// The blocks of the latest statuses, if stdout is not a terminal.
    printed_blocks: HashSet<String>,
}

impl<'d> WatchDisplay<'d> {
    fn new(context: &'d CommandContext) -> Self {
        Self {
            context,
            is_terminal: io::stdout().is_terminal()
                && context.app.environment().get_variable("TERM") != Some("dumb"),
            frame: Vec::new(),
            printed_blocks: HashSet::new(),
        }
    }

    /// Returns false if stdout is closed or unwritable.
    fn show_statuses(&mut self, statuses: &[FeatureRunStatus]) -> bool {
        let mut out = RawStdout::lock();
        let output = if self.is_terminal {
            self.replace_frame(fit_to_terminal(&format_page(self.context, statuses)))
        } else {
            self.format_changes(statuses)
        };
        out.write_all(output.as_bytes())
            .and_then(|()| out.flush())
            .is_ok()
            && !out.is_closed()
    }

    fn format_changes(&mut self, statuses: &[FeatureRunStatus]) -> String {
        let blocks: Vec<_> = statuses
            .iter()
            .flat_map(|status| format_blocks(self.context, status, false))
            .collect();
        let changed_blocks = blocks
            .iter()
            .filter(|block| !self.printed_blocks.contains(*block));
        let changes = changed_blocks
            .map(|block| text::sanitize_text(block) + "\n")
            .collect();
        self.printed_blocks = blocks.into_iter().collect();
        changes
    }

    /// Returns the output that replaces the rows on the terminal with `frame`.
    fn replace_frame(&mut self, frame: Vec<String>) -> String {
        if frame == self.frame {
            return String::new();
        }
        // Moves the cursor to the first row, and erases the rest of the screen.
        let erase = match self.frame.len() {
            0 => String::new(),
            row_count => format!("\u{1b}[{row_count}A\r\u{1b}[J"),
        };
        self.frame = frame;
        self.frame
            .iter()
            .fold(erase, |output, row| output + row + "\n")
    }

    fn erase_frame(&mut self) -> io::Result<()> {
        RawStdout::lock().write_all(self.replace_frame(Vec::new()).as_bytes())
    }
}

/// Wraps `page`, and keeps the rows that fit, since the cursor cannot reach those that scroll away.
fn fit_to_terminal(page: &str) -> Vec<String> {
    let page = match AutoStream::choice(&io::stdout()) {
        anstream::ColorChoice::Never => text::sanitize_text(page),
        _ => page.to_owned(),
    };
    let (width, height) = terminal_size::terminal_size_of(io::stdout())
        .map_or((80, 24), |(width, height)| {
            (usize::from(width.0), usize::from(height.0))
        });
    let mut rows: Vec<_> = text::wrap_text(&page, width.max(1))
        .into_iter()
        .map(String::from)
        .collect();
    let max_row_count = height.saturating_sub(1).max(2);
    if rows.len() > max_row_count {
        let hidden_count = rows.split_off(max_row_count - 1).len();
        rows.push(ui::apply_style(ui::DIM, format!("… {hidden_count} more")));
    }
    rows
}
