//! `rowel` without a subcommand.

use std::io::{self, Write};

use rowel_app::history::QueryResult;
use rowel_history::{Usage, UsageGroup, UsageOverview};

use super::history::write_searched_roots;
use crate::context::CommandContext;
use crate::error::Result;
use crate::response::{check_parse_error, take_result};
use crate::ui::table::{ColumnSpec, Table};
use crate::ui::{self, ACCENT, BOLD, DIM, apply_style, chart, format};

const CHART_HEIGHT: usize = 6;
const MAX_TOP_GROUP_COUNT: usize = 5;

pub fn run(context: &CommandContext) -> Result {
    let QueryResult {
        value: overview,
        import_summary,
        mut parse_error,
        ..
    } = take_result(context.app.build_overview())?;
    if overview.totals == Usage::default() {
        // An empty overview would suggest that there was no usage.
        check_parse_error(parse_error.take())?;
    }
    context.print_value(&overview, |out, overview| {
        if overview.totals == Usage::default() {
            write_searched_roots(out, &import_summary, context)?;
            return write_feature_runs(out, context);
        }
        write_summary(out, overview, context)?;
        write_chart(out, overview)?;
        write_top_groups(out, overview)?;
        write_finding_groups(out, overview)?;
        write_feature_runs(out, context)
    })?;
    context.print_warnings(&overview.warnings);
    check_parse_error(parse_error)
}

/// Writes a line for each feature of the current project that has a live run or unmerged work.
fn write_feature_runs(out: &mut dyn Write, context: &CommandContext) -> io::Result<()> {
    for (index, (id, run)) in context.app.list_open_feature_runs().iter().enumerate() {
        let separator = if index == 0 { "\n" } else { "" };
        let advice = ui::text::sanitize_line(&run.format_advice());
        writeln!(
            out,
            "{separator}{} has {advice}",
            apply_style(BOLD, format!("Feature {id}"))
        )?;
    }
    Ok(())
}

fn write_summary(
    out: &mut dyn Write,
    overview: &UsageOverview,
    context: &CommandContext,
) -> io::Result<()> {
    let totals = &overview.totals;
    let period = match overview.last_day {
        today if today == context.app.now().date() => "the last 30 days".to_owned(),
        day => format!("the 30 days up to {day}, the last with any usage"),
    };
    writeln!(
        out,
        "{} at API prices in {period}",
        apply_style(BOLD, format::format_cost(totals))
    )?;
    let counts = [
        format::pluralize(totals.requests, "request"),
        format!(
            "{} tokens",
            format::format_tokens(totals.tokens.get_total())
        ),
        format::pluralize(totals.tool_calls, "tool call"),
    ];
    writeln!(out, "{}\n", apply_style(DIM, counts.join(" · ")))
}

fn write_chart(out: &mut dyn Write, overview: &UsageOverview) -> io::Result<()> {
    let days = || overview.trend.iter().map(|day| day.usage);
    let max_cost = days().map(|usage| usage.cost).max().unwrap_or_default();
    // If no request is priced, the chart shows tokens instead.
    let shows_cost = max_cost.to_dollars() > 0.0;
    let (values, axis_label): (Vec<_>, _) = if shows_cost {
        (
            days().map(|usage| usage.cost.to_dollars()).collect(),
            format::format_usd(max_cost),
        )
    } else {
        let tokens = || days().map(|usage| usage.tokens.get_total());
        (
            tokens().map(|count| count as f64).collect(),
            format::format_tokens(tokens().max().unwrap_or(0)) + " tokens",
        )
    };
    let margin = axis_label.len();
    let gap = if ui::get_terminal_width() >= margin + 2 + 2 * values.len() {
        " "
    } else {
        ""
    };
    let mut rows = chart::render_columns(&values, CHART_HEIGHT);
    let mut legend = "";
    for (bar, usage) in rows[CHART_HEIGHT - 1].iter_mut().zip(days()) {
        if shows_cost && usage.get_known_cost().is_none() {
            *bar = '?';
            legend = "  ? unpriced";
        }
    }
    for (index, row) in rows.iter().enumerate() {
        let axis = if index == 0 {
            format!("{axis_label} ┤")
        } else {
            format!("{:margin$} │", "")
        };
        let bars: String = row.iter().map(|bar| format!("{bar}{gap}")).collect();
        writeln!(
            out,
            "{}{}",
            apply_style(DIM, axis),
            apply_style(ACCENT, bars.trim_end())
        )?;
    }
    let [first, last] =
        [overview.first_day, overview.last_day].map(|day| day.strftime("%b %-d").to_string());
    let axis_line =
        "─".repeat(values.len() * (1 + gap.len()) - gap.len() - first.len() - last.len() - 2);
    writeln!(
        out,
        "{}\n",
        apply_style(
            DIM,
            format!("{:margin$} └{first} {axis_line} {last}{legend}", "")
        )
    )
}

/// Writes the most expensive agents, models and projects side by side.
fn write_top_groups(out: &mut dyn Write, overview: &UsageOverview) -> io::Result<()> {
    let lists = [
        format_top_groups(&overview.by_source, |name| name),
        format_top_groups(&overview.by_model, strip_date_suffix),
        format_top_groups(&overview.by_project, |project| {
            project
                .rsplit('/')
                .find(|part| !part.is_empty())
                .unwrap_or(project)
        }),
    ];
    let mut table = Table::new(
        ["Agent", "Model", "Project"]
            .into_iter()
            .flat_map(|title| [ColumnSpec::Text(title), ColumnSpec::Numeric("Cost")]),
    );
    for index in 0..lists.iter().map(Vec::len).max().unwrap_or(0) {
        table.add_row(
            lists
                .iter()
                .flat_map(|list| list.get(index).cloned().unwrap_or_default()),
        );
    }
    table.write_text(out)
}

fn format_top_groups(groups: &[UsageGroup], label: fn(&str) -> &str) -> Vec<[String; 2]> {
    let (top_groups, rest) = groups.split_at(if groups.len() > MAX_TOP_GROUP_COUNT {
        MAX_TOP_GROUP_COUNT - 1
    } else {
        groups.len()
    });
    let others = (!rest.is_empty()).then(|| {
        [
            format!("{} others", rest.len()),
            format::format_cost(&rest.iter().map(|group| group.usage).sum()),
        ]
    });
    top_groups
        .iter()
        .map(|group| {
            [
                label(&group.key).to_owned(),
                format::format_cost(&group.usage),
            ]
        })
        .chain(others)
        .collect()
}

fn write_finding_groups(out: &mut dyn Write, overview: &UsageOverview) -> io::Result<()> {
    if overview.habits.is_empty() {
        return Ok(());
    }
    let mut table = Table::new([
        ColumnSpec::Text("Waste"),
        ColumnSpec::Numeric("Found"),
        ColumnSpec::Text("Lost"),
    ]);
    for group in &overview.habits {
        table.add_row([
            group.kind.title.to_owned(),
            format::format_count(group.findings as i64),
            format::format_waste(&group.waste),
        ]);
    }
    writeln!(out)?;
    table.write_text(out)?;
    writeln!(
        out,
        "{}",
        apply_style(
            DIM,
            "`rowel history report` has the evidence and the remedies."
        )
    )
}

fn strip_date_suffix(model: &str) -> &str {
    let is_date = |text: &str| text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit());
    model
        .rsplit_once('-')
        .filter(|(_, last)| is_date(last))
        .map_or(model, |(name, _)| name)
}
