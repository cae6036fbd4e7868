use std::io::{self, Write};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use rowel_history::{GroupDimension, Usage, UsageAnalysis, UsageGroup};

use super::import::write_searched_roots;
use super::select::SelectionArgs;
use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::response::{check_parse_error, take_result};
use crate::ui::table::{ColumnSpec, Table};
use crate::ui::{self, DIM, apply_style, format, text};

/// The minimum width per key. Below it, truncated labels are indistinguishable.
const MIN_KEY_WIDTH: usize = 10;
const METRICS_WIDTH: usize = 18;

/// Show usage and its cost at API prices, in total and by group
#[derive(clap::Args)]
pub struct Args {
    /// Group by one or more keys
    #[arg(
        long,
        value_name = "KEY",
        value_delimiter = ',',
        default_value = "day",
        ignore_case = true
    )]
    #[arg(value_parser = build_key_parser())]
    by: Vec<GroupDimension>,
    /// Print CSV, with exact numbers
    #[arg(long)]
    csv: bool,
    /// Query the team's database in ROWEL_TEAM_URL, which also has the keys user and machine
    #[arg(long, conflicts_with_all = SelectionArgs::LOCAL_ONLY_FLAGS)]
    team: bool,
    #[command(flatten)]
    select: SelectionArgs,
}

/// Accepts `agent` as an alias of `source`, since tables use that title.
fn build_key_parser() -> impl TypedValueParser<Value = GroupDimension> {
    let value = |(name, key)| {
        PossibleValue::new(name).aliases((key == GroupDimension::Source).then_some("agent"))
    };
    PossibleValuesParser::new(
        GroupDimension::LOCAL_KEYS
            .into_iter()
            .chain(GroupDimension::SHARED_ONLY_KEYS)
            .map(value),
    )
    .try_map(|name| name.parse())
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        // clap does not detect a conflict with a --json that precedes the subcommand.
        if self.csv && context.json {
            return Err(CommandError::usage(
                "--csv cannot be used with --json",
                "remove one of the two flags",
            ));
        }
        if !self.csv
            && !context.json
            && self.by.len() * MIN_KEY_WIDTH + METRICS_WIDTH > ui::get_terminal_width()
        {
            let message = format!(
                "{} keys do not fit a table of {} columns",
                self.by.len(),
                ui::get_terminal_width()
            );
            return Err(CommandError::usage(
                message,
                "add --csv or --json, or group by fewer keys",
            ));
        }
        let selection = self.select.into_request();
        if self.team {
            let analysis = context.app.analyze_shared_usage(&selection, &self.by)?;
            context.print_value(&analysis, |out, analysis| {
                write_analysis(out, analysis, &self.by, self.csv, context)
            })?;
            context.print_warnings(&analysis.warnings);
            return Ok(());
        }
        let result = take_result(context.app.analyze_usage(&selection, &self.by))?;
        let analysis = result.value;
        let searched_all =
            result.selection.is_unfiltered() && !result.import_summary.searched.is_empty();
        context.print_value(&analysis, |out, analysis| match analysis.groups[..] {
            [] if searched_all && !self.csv => {
                write_searched_roots(out, &result.import_summary, context)
            }
            _ => write_analysis(out, analysis, &self.by, self.csv, context),
        })?;
        context.print_warnings(&analysis.warnings);
        check_parse_error(result.parse_error)
    }
}

fn write_analysis(
    out: &mut dyn Write,
    analysis: &UsageAnalysis,
    by: &[GroupDimension],
    csv: bool,
    context: &CommandContext,
) -> io::Result<()> {
    match &analysis.groups[..] {
        groups if csv => write_csv(out, groups, by),
        [] => writeln!(out, "No usage matches the selection."),
        _ => write_table(out, analysis, by, context),
    }
}

type UsageColumn = (&'static str, fn(&Usage) -> String);

const REQUESTS: UsageColumn = ("Requests", |usage| format::format_count(usage.requests));
const TOKENS: UsageColumn = ("Tokens", |usage| {
    format::format_tokens(usage.tokens.get_total())
});
const CALLS: UsageColumn = ("Calls", |usage| format::format_count(usage.tool_calls));
const COST: UsageColumn = ("Cost", format::format_cost);

/// Ordered from most metrics to fewest. The first that fits without truncating labels is used.
const LAYOUTS: [&[UsageColumn]; 3] = [
    &[
        REQUESTS,
        ("Input", |usage| format::format_tokens(usage.tokens.input)),
        ("Output", |usage| format::format_tokens(usage.tokens.output)),
        ("Cache read", |usage| {
            format::format_tokens(usage.tokens.cache_read)
        }),
        ("write", |usage| {
            format::format_tokens(usage.tokens.cache_write)
        }),
        CALLS,
        COST,
    ],
    &[REQUESTS, TOKENS, CALLS, COST],
    &[TOKENS, COST],
];

fn write_table(
    out: &mut dyn Write,
    analysis: &UsageAnalysis,
    by: &[GroupDimension],
    context: &CommandContext,
) -> io::Result<()> {
    let title = |key: &GroupDimension| match key {
        GroupDimension::Source => "Agent".to_owned(),
        _ => key.as_str()[..1].to_uppercase() + &key.as_str()[1..],
    };
    let mut titles: Vec<_> = by.iter().map(title).collect();
    if by == [GroupDimension::Session] {
        titles.extend(["Agent", "First prompt"].map(String::from));
    }
    let rows: Vec<_> = analysis
        .groups
        .iter()
        .map(|group| (format_labels(group, by, context), &group.usage))
        .collect();
    let build_table = |metrics: &[UsageColumn]| {
        let columns = titles.iter().map(|title| ColumnSpec::Text(title));
        let mut table =
            Table::new(columns.chain(metrics.iter().map(|(title, _)| ColumnSpec::Numeric(title))));
        let cells = |mut labels: Vec<String>, usage| {
            labels.resize(titles.len(), String::new());
            labels.into_iter().chain(
                metrics
                    .iter()
                    .map(move |(_, format_metric)| format_metric(usage)),
            )
        };
        for (labels, usage) in &rows {
            table.add_row(cells(labels.clone(), usage));
        }
        table.add_total_row(cells(vec!["Total".into()], &analysis.totals));
        table
    };
    let [wide @ .., narrowest] = LAYOUTS;
    let fitting = wide
        .into_iter()
        .map(build_table)
        .find(|table| table.measure_width() <= ui::get_terminal_width());
    fitting
        .unwrap_or_else(|| build_table(narrowest))
        .write_text(out)?;
    let unpriced_note = if analysis.totals.unpriced_requests > 0 {
        " A + marks a sum with unpriced requests."
    } else {
        ""
    };
    writeln!(
        out,
        "{}",
        apply_style(DIM, format!("Cost is at API prices.{unpriced_note}"))
    )
}

fn format_labels(
    group: &UsageGroup,
    by: &[GroupDimension],
    context: &CommandContext,
) -> Vec<String> {
    let label = |(key, label): (&GroupDimension, &String)| match (key, &group.session) {
        (GroupDimension::Session, Some(session)) => session.short_id.clone(),
        (GroupDimension::Project, _) => context.abbreviate_path(label),
        (GroupDimension::Window, _) => label[.."2026-03-01T10:00".len()].replace('T', " "),
        _ => label.clone(),
    };
    let session_details = group
        .session
        .iter()
        .filter(|_| by.len() == 1)
        .flat_map(|session| {
            let mark = if session.parent.is_some() { "↳ " } else { "" };
            [
                session.source.to_string(),
                format!("{mark}{}", session.title.as_deref().unwrap_or_default()),
            ]
        });
    by.iter()
        .zip(&group.keys)
        .map(label)
        .chain(session_details)
        .collect()
}

fn write_csv(out: &mut dyn Write, groups: &[UsageGroup], by: &[GroupDimension]) -> io::Result<()> {
    let metrics: [UsageColumn; 8] = [
        ("requests", |usage| usage.requests.to_string()),
        ("inputTokens", |usage| usage.tokens.input.to_string()),
        ("outputTokens", |usage| usage.tokens.output.to_string()),
        ("cacheReadTokens", |usage| {
            usage.tokens.cache_read.to_string()
        }),
        ("cacheWriteTokens", |usage| {
            usage.tokens.cache_write.to_string()
        }),
        ("toolCalls", |usage| usage.tool_calls.to_string()),
        ("costUsd", |usage| usage.cost.to_dollars().to_string()),
        ("unpricedRequests", |usage| {
            usage.unpriced_requests.to_string()
        }),
    ];
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(
        by.iter()
            .map(|key| key.as_str())
            .chain(metrics.map(|(name, _)| name)),
    )?;
    for group in groups {
        let labels = group
            .keys
            .iter()
            .map(|label| text::sanitize_csv_field(label));
        csv.write_record(
            labels.chain(metrics.map(|(_, format_metric)| format_metric(&group.usage))),
        )?;
    }
    out.write_all(&csv.into_inner().map_err(|error| error.into_error())?)
}
