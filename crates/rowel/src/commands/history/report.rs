use std::io;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rowel_app::history::{QueryResult, SelectionRequest};
use rowel_history::GroupDimension;
use rowel_history::format::format_waste;
use rowel_history::report::{
    FindingGroup, HistoryReport, LogLocation, ReportStatus, TimeBreakdown,
};

use super::select::SelectionArgs;
use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::document::DocumentWriter;
use crate::ui::plan::write_task_summary;
use crate::ui::table::ColumnSpec::{Numeric, Text};
use crate::ui::table::Table;
use crate::ui::{self, chart, format};

const MAX_EXAMPLE_COUNT: usize = 3;

/// Show where the time went, and the habits that waste time and money
#[derive(clap::Args)]
pub struct Args {
    /// The kind of report
    #[arg(long, value_enum, default_value = "forensics")]
    mode: ReportMode,
    /// Only sessions whose id or log matches this glob, and their subagents
    #[arg(long, value_name = "GLOB")]
    sessions: Option<String>,
    /// How many tools, steps and phases to list
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Turn the costliest habit, or the one of this kind, into a task of the current project
    #[arg(long, value_name = "KIND", num_args = 0..=1, conflicts_with = "markdown")]
    create_task: Option<Option<String>>,
    /// Report on the team's database in ROWEL_TEAM_URL
    #[arg(long, conflicts_with_all = SelectionArgs::LOCAL_ONLY_FLAGS, conflicts_with_all = ["sessions", "top", "create_task"])]
    team: bool,
    /// With --team, the key to attribute cost and waste to [default: user]
    #[arg(long, value_name = "KEY", requires = "team")]
    #[arg(value_parser = PossibleValuesParser::new(["user", "machine"]).try_map(|key| key.parse::<GroupDimension>()))]
    by: Option<GroupDimension>,
    #[command(flatten)]
    select: Box<SelectionArgs>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportMode {
    Forensics,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let selection = SelectionRequest {
            session_glob: self.sessions,
            ..self.select.into_request()
        };
        if self.team {
            let group_key = self.by.unwrap_or(GroupDimension::User);
            return super::shared_report::run(context, &selection, group_key, self.markdown);
        }
        let QueryResult {
            value: report,
            selection,
            ..
        } = take_result(context.app.build_report(&selection, self.top))?;
        if let Some(kind) = &self.create_task {
            // The task's JSON has no field for the report's warnings.
            for warning in &report.warnings {
                ui::print_warning(warning);
            }
            let task = take_result(context.app.create_finding_task(&report, kind.as_deref()))?;
            return context.print_value(&task, write_task_summary);
        }
        context.print_value(&report, |out, report| {
            let page = DocumentWriter {
                out,
                is_markdown: self.markdown,
            };
            ReportWriter {
                page,
                report,
                context,
                zone: &selection.zone,
            }
            .write_report()
        })?;
        context.print_warnings(&report.warnings);
        Ok(())
    }
}

struct ReportWriter<'a> {
    page: DocumentWriter<'a>,
    report: &'a HistoryReport,
    context: &'a CommandContext,
    zone: &'a TimeZone,
}

impl ReportWriter<'_> {
    fn write_report(mut self) -> io::Result<()> {
        let report = self.report;
        let (Some(first), Some(last)) = (report.first, report.last) else {
            return self
                .page
                .write_paragraph("There are no sessions to report on.");
        };
        let sessions = format::pluralize(report.sessions, "session");
        self.page.write_heading(
            1,
            &format!(
                "{sessions}, {} to {}",
                self.format_date(first),
                self.format_date(last)
            ),
        )?;
        self.write_summary()?;
        self.write_time_split()?;
        self.write_slowest_tools()?;
        self.write_costliest_requests()?;
        self.write_phases()?;
        if !report.habits.is_empty() {
            self.page.write_heading(2, "Habits, by what they cost")?;
        }
        report
            .habits
            .iter()
            .zip(1..)
            .try_for_each(|(group, rank)| self.write_finding_group(rank, group))
    }

    fn format_date(&self, time: Timestamp) -> String {
        self.zone.to_datetime(time).date().to_string()
    }

    fn format_location(&self, location: &LogLocation) -> String {
        format!(
            "{}:{}",
            self.context.abbreviate_path(&location.file),
            location.line
        )
    }

    fn write_summary(&mut self) -> io::Result<()> {
        let report = self.report;
        let share = report
            .waste
            .cost
            .and_then(|cost| cost.compute_ratio(report.totals.cost));
        let share = share.map_or(String::new(), |share| {
            format!(" ({:.1}% of the cost)", share * 100.0)
        });
        let conclusion = match report.verdict {
            ReportStatus::Findings => format!("Wasted: {}{share}.", format_waste(&report.waste)),
            ReportStatus::Clean => "No waste was found.".to_owned(),
            ReportStatus::Unknown => {
                "Whether any was wasted is unknown: some logs show no tool calls.".to_owned()
            }
        };
        self.page.write_paragraph(&format!(
            "Cost at API prices: {}. {conclusion}",
            format::format_cost(&report.totals)
        ))
    }

    fn write_time_split(&mut self) -> io::Result<()> {
        let TimeBreakdown {
            model_ms,
            tools_ms,
            idle_ms,
            unknown_ms,
            breaks_ms,
        } = self.report.time;
        let parts = [
            ("Model", model_ms),
            ("Tools", tools_ms),
            ("Idle", idle_ms),
            ("Unknown", unknown_ms),
        ];
        let total_ms = parts.iter().map(|(_, time)| time).sum::<i64>().max(1);
        let mut table = Table::new([
            Text("Spent on"),
            Numeric("Time"),
            Numeric("Share"),
            Text(""),
        ]);
        for (name, time) in parts {
            let share = time as f64 / total_ms as f64;
            table.add_row([
                name.to_owned(),
                format::format_duration(time),
                format!("{:.0}%", share * 100.0),
                chart::render_gauge(share, 30),
            ]);
        }
        self.page.write_heading(2, "Where the time went")?;
        self.page.write_table(&table)?;
        if breaks_ms > 0 {
            self.page.write_paragraph(&format!(
                "Pauses of over an hour are left out: {} in all.",
                format::format_duration(breaks_ms)
            ))?;
        }
        Ok(())
    }

    fn write_slowest_tools(&mut self) -> io::Result<()> {
        let table = Table::new([
            Text("Tool"),
            Numeric("Time"),
            Numeric("Calls"),
            Numeric("Failed"),
            Numeric("Longest"),
        ]);
        let rows = self.report.slowest_tools.iter().map(|tool| {
            let time =
                format::format_duration(tool.total_ms) + if tool.unmeasured > 0 { "+" } else { "" };
            [
                tool.tool.clone(),
                time,
                format::format_count(tool.calls),
                format::format_count(tool.failed),
                format::format_duration(tool.longest_ms),
            ]
        });
        self.page.write_table_section("Slowest tools", table, rows)
    }

    fn write_costliest_requests(&mut self) -> io::Result<()> {
        let table = Table::new([
            Text("Session"),
            Numeric("Cost"),
            Numeric("Uncached"),
            Numeric("Output"),
            Text("What it did"),
        ]);
        let rows = self.report.costliest_steps.iter().map(|step| {
            [
                step.session.short_id.clone(),
                format::format_usd(step.cost_usd),
                format::format_tokens(step.tokens.get_prompt_total() - step.tokens.cache_read),
                format::format_tokens(step.tokens.output),
                step.action.clone().unwrap_or("answered".into()),
            ]
        });
        self.page
            .write_table_section("Costliest steps", table, rows)
    }

    fn write_phases(&mut self) -> io::Result<()> {
        let table = Table::new([
            Text("Session"),
            Numeric("Time"),
            Numeric("Cost"),
            Text("Todo item"),
        ]);
        let rows = self.report.phases.iter().map(|phase| {
            [
                phase.session.short_id.clone(),
                format::format_duration(phase.duration_ms),
                format::format_cost(&phase.usage),
                phase.name.clone(),
            ]
        });
        self.page.write_table_section("Phases", table, rows)
    }

    fn write_finding_group(&mut self, rank: usize, habit: &FindingGroup) -> io::Result<()> {
        self.page.write_heading(
            3,
            &format!(
                "{rank}. {}: {}",
                habit.kind.title,
                format_waste(&habit.waste)
            ),
        )?;
        let findings = format::pluralize(habit.findings, "finding");
        self.page.write_paragraph(&match habit.get_weekly_trend() {
            Some(counts) if counts.iter().all(|&count| count == 0) => {
                format!("{findings}, none of them in the last {} weeks.", counts.len())
            }
            Some(counts @ [.., previous, last]) => {
                let values: Vec<_> = counts.iter().map(|&count| count as f64).collect();
                let weeks = chart::render_sparkline(&values);
                format!("{findings}. By week: {weeks} ({last} in the last, {previous} in the one before).")
            }
            _ => format!("{findings}."),
        })?;
        for finding in self
            .report
            .findings
            .iter()
            .filter(|finding| finding.kind == habit.kind)
            .take(MAX_EXAMPLE_COUNT)
        {
            let subject = finding
                .command
                .as_deref()
                .map_or(String::new(), |subject| format!(": {subject}"));
            let description = format!(
                "{} in {}, {}{subject}",
                format_waste(&finding.waste),
                finding.session.short_id,
                finding.detail
            );
            self.page
                .write_list_item(&description, &self.format_location(&finding.evidence[0]))?;
        }
        self.page
            .write_paragraph(&format!("Remedy: {}", habit.kind.advice))
    }
}
