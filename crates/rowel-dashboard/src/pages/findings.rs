//! The time and cost breakdown, and the findings grouped by kind.

use maud::{Html, html};
use rowel_app::history::SelectionRequest;
use rowel_history::report::{Finding, FindingGroup, HistoryReport, TimeBreakdown, Waste};
use rowel_history::{HistorySelection, format};

use crate::charts::{render_meter, render_sparkline, render_stacked_bar};
use crate::components::{
    build_finding_url, build_step_url, render_agent_label, render_card, render_empty_state,
    render_legend_item, render_table, render_tooltip, truncate_text,
};
use crate::context::RequestContext;
use crate::error::Result;
use crate::layout::Page;
use crate::markdown::render_markdown;
use crate::pagination::Pagination;
use crate::period::{
    DEFAULT_PERIOD, build_figure_url, format_days, parse_period, render_invalid_period,
    render_period_form,
};

const MAX_ITEM_COUNT: usize = 5;

pub fn render_page(context: &RequestContext) -> Result<Page> {
    let period = match parse_period(&context.parameters, DEFAULT_PERIOD) {
        Ok(period) => period,
        Err(error) => {
            return Ok(render_invalid_period(
                context, "findings", "Findings", &error,
            ));
        }
    };
    let request = SelectionRequest {
        period: period.clone(),
        ..SelectionRequest::default()
    };
    let result = context.take_result(context.app.build_report(&request, MAX_ITEM_COUNT))?;
    let (report, selection) = (result.value, result.selection);
    context.add_warnings(&report.warnings);
    let get_day = |time| selection.zone.to_datetime(time).date();
    let subtitle = html! {
        @if let (Some(first), Some(last)) = (report.first, report.last) {
            @if report.findings.is_empty() { "No waste found" } @else { (render_waste_link(&selection, "all", &report.waste)) " wasted" }
            ", " (format_days(get_day(first), get_day(last)))
        } @else { "The habits that waste time and money" }
    };
    let body = html! {
        (render_period_form(context, "findings", &period, &selection))
        @if report.sessions > 0 {
            div.columns.narrow {
                (render_card("Where the time went", render_time_split(&report.time)))
                (render_card("Slowest tools", render_slowest_tools(&report)))
                (render_card("Costliest steps", render_costliest_requests(context, &report)))
            }
        }
        @for group in &report.habits { (render_finding_group(context, &selection, &report, group)) }
        @if report.habits.is_empty() && !context.refresh_state.is_importing {
            (render_empty_state("No findings", html! {
                "Loops, repeated failures, cache misses and other waste appear here, each with its location in the log."
                @if report.sessions == 0 { " " code { "rowel doctor" } " says where rowel looks for logs." }
            }))
        }
    };
    Ok(Page {
        section: "findings",
        title: "Findings".into(),
        subtitle,
        body,
    })
}

/// Renders `waste` as a link to the sessions with findings of `kind`, which may be `all`.
fn render_waste_link(selection: &HistorySelection, kind: &str, waste: &Waste) -> Html {
    html! { a href=(build_figure_url(selection.get_days(), &[("waste", kind)])) { b { (format::format_waste(waste)) } } }
}

fn render_weekly_trend(counts: &[usize]) -> Html {
    let labels: Vec<_> = counts.iter().map(usize::to_string).collect();
    let sparkline = render_sparkline(counts.iter().map(|&count| Some(count as f64)), "bad");
    render_tooltip(
        sparkline,
        format!(
            "Findings in each of the last {} whole weeks, oldest first: {}",
            counts.len(),
            labels.join(", ")
        ),
    )
}

fn render_time_split(time: &TimeBreakdown) -> Html {
    let parts = [
        ("model", "Model", time.model_ms),
        ("good", "Tools", time.tools_ms),
        ("you", "Idle", time.idle_ms),
        ("idle", "Unknown", time.unknown_ms),
    ];
    let total_ms = parts
        .iter()
        .map(|(.., milliseconds)| milliseconds)
        .sum::<i64>();
    html! {
        strong.total { (format::format_duration(total_ms)) }
        (render_stacked_bar(&parts.map(|(color_class, _, milliseconds)| (color_class, milliseconds as f64))))
        @for (color_class, name, milliseconds) in parts.into_iter().filter(|(.., milliseconds)| *milliseconds > 0) {
            div.entry {
                (render_legend_item(color_class, html! { (name) " " small { (format!("{:.0}%", 100.0 * milliseconds as f64 / total_ms as f64)) } }))
                b { (format::format_duration(milliseconds)) }
            }
        }
    }
}

fn render_slowest_tools(report: &HistoryReport) -> Html {
    html! {
        @for tool in &report.slowest_tools {
            @let name = html! { (truncate_text(&tool.tool, 60)) " " small { (format::pluralize(tool.calls, "call")) } };
            (render_meter(name, format::format_duration(tool.total_ms), tool.total_ms as f64 / report.slowest_tools[0].total_ms as f64, "good"))
        }
        @if report.slowest_tools.is_empty() { small { "No tool call has a logged duration." } }
    }
}

fn render_costliest_requests(context: &RequestContext, report: &HistoryReport) -> Html {
    html! {
        @for step in &report.costliest_steps {
            @let name = html! { a href=(build_step_url(&context.parameters, &step.session, &step.location)) { (step.action.as_ref().map_or_else(|| format!("{} answered", truncate_text(&step.model, 60)), |action| truncate_text(action, 80))) } };
            (render_meter(name, format::format_usd(step.cost_usd), step.cost_usd.compute_ratio(report.costliest_steps[0].cost_usd).unwrap_or(0.0), ""))
        }
        @if report.costliest_steps.is_empty() { small { "No request has a known price." } }
    }
}

fn render_finding_group(
    context: &RequestContext,
    selection: &HistorySelection,
    report: &HistoryReport,
    group: &FindingGroup,
) -> Html {
    let findings: Vec<_> = report
        .findings
        .iter()
        .filter(|finding| finding.kind.name == group.kind.name)
        .collect();
    let pagination = Pagination::new(
        &context.parameters,
        group.kind.name,
        MAX_ITEM_COUNT,
        findings.len(),
    );
    let rows = html! { @for finding in pagination.get_page_items(&findings) { (render_finding_row(context, finding)) } };
    let body = html! {
        header {
            h2 { (group.kind.title) " " small { (format::pluralize(group.findings, "finding")) } }
            span.summary {
                @if let Some(counts) = group.get_weekly_trend() { (render_weekly_trend(counts)) }
                (render_waste_link(selection, group.kind.name, &group.waste))
            }
        }
        div.advice { (render_markdown(group.kind.advice)) }
        (render_table(&["What happened", "Agent", "Session", "When", "#Wasted"], rows))
    };
    html! { section.card { (pagination.render_list(&context.parameters, body)) } }
}

fn render_finding_row(context: &RequestContext, finding: &Finding) -> Html {
    let session = &finding.session;
    let time = finding.evidence.first().map(|location| location.time);
    html! {
        tr {
            td.wide {
                a href=(build_finding_url(&context.parameters, finding)) {
                    @if let Some(command) = &finding.command { code { (truncate_text(command, 160)) } " " }
                    (truncate_text(&finding.detail, 300))
                }
            }
            td { (render_agent_label(session.source)) }
            td.dim { (truncate_text(&session.short_id, 16)) }
            td.dim { (time.map(|time| context.format_date_time(time)).unwrap_or_default()) }
            td.number { (format::format_waste(&finding.waste)) }
        }
    }
}
