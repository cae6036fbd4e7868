//! `report --team`.

use std::io;

use rowel_app::history::SelectionRequest;
use rowel_history::GroupDimension;
use rowel_history::format::format_waste;
use rowel_history::report::Waste;
use rowel_history_postgres::SharedHistoryReport;

use crate::context::CommandContext;
use crate::error::Result;
use crate::ui::document::DocumentWriter;
use crate::ui::format;
use crate::ui::table::ColumnSpec::{Numeric, Text};
use crate::ui::table::Table;

pub fn run(
    context: &CommandContext,
    selection: &SelectionRequest,
    by: GroupDimension,
    is_markdown: bool,
) -> Result {
    let report = context.app.build_shared_report(selection, by)?;
    context.print_value(&report, |out, report| {
        write_report(DocumentWriter { out, is_markdown }, report, by)
    })?;
    context.print_warnings(&report.warnings);
    Ok(())
}

fn write_report(
    mut page: DocumentWriter,
    report: &SharedHistoryReport,
    by: GroupDimension,
) -> io::Result<()> {
    if report.sessions == 0 {
        return page.write_paragraph("There are no sessions to report on.");
    }
    let sessions = format::pluralize(report.sessions, "session");
    page.write_heading(
        1,
        &format!(
            "{sessions}, {}",
            format::pluralize(report.groups.len(), by.as_str())
        ),
    )?;
    let conclusion = match report.habits[..] {
        [] => "No findings were pushed.".to_owned(),
        _ => format!("Wasted: {}.", format_waste(&report.waste)),
    };
    page.write_paragraph(&format!(
        "Cost at API prices: {}. {conclusion}",
        format::format_cost(&report.totals)
    ))?;

    let table = Table::new([
        Text("Name"),
        Numeric("Cost"),
        Numeric("Wasted"),
        Numeric("Time lost"),
        Text("Worst habit"),
    ]);
    let rows = report.groups.iter().map(|member| {
        let [cost, time] = format_waste_cells(&member.waste);
        let costliest_kind = member
            .habits
            .first()
            .map(|group| group.kind.clone())
            .unwrap_or_default();
        [
            member.key.clone(),
            format::format_cost(&member.usage),
            cost,
            time,
            costliest_kind,
        ]
    });
    page.write_table_section(&format!("By {}", by.as_str()), table, rows)?;

    let table = Table::new([
        Text("Kind"),
        Numeric("Findings"),
        Numeric("Wasted"),
        Numeric("Time lost"),
    ]);
    let rows = report.habits.iter().map(|group| {
        let [cost, time] = format_waste_cells(&group.waste);
        [
            group.kind.clone(),
            format::format_count(group.findings),
            cost,
            time,
        ]
    });
    page.write_table_section("Habits, by what they cost", table, rows)
}

fn format_waste_cells(waste: &Waste) -> [String; 2] {
    [
        format::format_waste_cost(waste),
        waste.milliseconds.map(format::format_duration),
    ]
    .map(|cell| cell.unwrap_or("-".into()))
}
