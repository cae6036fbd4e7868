use std::io::{self, Write};
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use rowel_history::{ImportDepth, ImportMode, ImportRequest, ImportSummary};

use crate::context::CommandContext;
use crate::error::Result;
use crate::ui::table::{ColumnSpec, Table};
use crate::ui::{DIM, apply_style, format};
use crate::value_parsers::list_agent_values;

/// The maximum number of lines per agent in the list of searched directories.
const MAX_LISTED_ROOT_COUNT: usize = 3;
/// Lowers the scheduling priority, but not so far that the import lock is held for long under load.
const BACKGROUND_NICENESS: i32 = 10;

/// Read agents' logs into the history, with the text of their conversations
#[derive(clap::Args)]
pub struct Args {
    /// The agent whose logs to read
    #[arg(
        long,
        visible_alias = "agent",
        value_name = "AGENT",
        default_value = "auto",
        ignore_case = true
    )]
    #[arg(value_parser = PossibleValuesParser::new(list_agent_values().chain(["auto".into()])))]
    source: String,
    /// Search this directory: one agent's logs, or a copy of a home directory
    #[arg(long, value_name = "DIR", conflicts_with = "file")]
    root: Option<PathBuf>,
    /// Read this one log
    #[arg(long, required_if_eq("mode", "force-file"))]
    file: Option<PathBuf>,
    /// What to read
    #[arg(long, value_enum, default_value_t = ImportModeArg::Incremental)]
    mode: ImportModeArg,
    /// Store the text that other commands have left to a background process
    #[arg(long, hide = true)]
    pending_text: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ImportModeArg {
    /// Read what is new
    Incremental,
    /// Read every log again; records of deleted logs are kept
    Full,
    /// Read --file again from its start
    ForceFile,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        if self.pending_text {
            if let Err(error) = rustix::process::nice(BACKGROUND_NICENESS) {
                tracing::debug!(%error, "cannot lower the process priority");
            }
            return Ok(context.app.store_pending_text()?);
        }
        let request = ImportRequest {
            source: self.source.parse().ok(),
            root: self.root,
            file: self.file,
            mode: if self.mode == ImportModeArg::Incremental {
                ImportMode::Incremental
            } else {
                ImportMode::Full
            },
            ..ImportRequest::new(ImportDepth::Text)
        };
        let summary = context.app.import_logs(&request)?;
        context.print_value(&summary, |out, summary| {
            if summary.sources.is_empty() {
                write_searched_roots(out, summary, context)
            } else {
                write_counts(out, summary)
            }
        })?;
        context.print_warnings(&summary.warnings);
        Ok(summary.check_formats_recognized(&[])?)
    }
}

fn write_counts(out: &mut dyn Write, summary: &ImportSummary) -> io::Result<()> {
    let numeric_columns =
        ["Logs", "Read", "New requests", "New tool calls"].map(ColumnSpec::Numeric);
    let mut table = Table::new(
        [ColumnSpec::Text("Agent")]
            .into_iter()
            .chain(numeric_columns),
    );
    for (source, counts) in &summary.sources {
        let counts = [
            counts.logs as i64,
            counts.logs_read as i64,
            counts.new_requests,
            counts.new_tool_calls,
        ];
        table.add_row(
            [source.to_string()]
                .into_iter()
                .chain(counts.map(format::format_count)),
        );
    }
    table.write_text(out)
}

/// Writes the directories that were searched for logs, for when the history has no usage.
pub fn write_searched_roots(
    out: &mut dyn Write,
    summary: &ImportSummary,
    context: &CommandContext,
) -> io::Result<()> {
    let message = if summary.sources.is_empty() {
        "No agent's logs were found"
    } else {
        "The logs hold no usage yet"
    };
    writeln!(out, "{message}. rowel looked in:\n")?;
    for (source, roots) in &summary.searched {
        let mut roots: Vec<_> = roots
            .iter()
            .map(|root| crate::ui::text::sanitize_line(&context.abbreviate_path(root)))
            .collect();
        roots.dedup();
        if roots.len() > MAX_LISTED_ROOT_COUNT {
            let hidden_count = roots.split_off(MAX_LISTED_ROOT_COUNT - 1).len();
            roots.push(apply_style(
                DIM,
                format!("and {hidden_count} more, which `rowel history import --json` lists"),
            ));
        }
        for (index, root) in roots.iter().enumerate() {
            writeln!(
                out,
                "  {:13}{root}",
                if index == 0 { source.as_str() } else { "" }
            )?;
        }
    }
    writeln!(
        out,
        "\n{}",
        apply_style(
            DIM,
            "For logs elsewhere, run `rowel history import --source AGENT --root DIR`."
        )
    )
}
