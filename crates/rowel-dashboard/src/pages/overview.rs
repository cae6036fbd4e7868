//! The cost of a period, the remaining quota, and the costliest findings.

use jiff::Timestamp;
use maud::{Html, html};
use rowel_app::history::{OverviewDetail, QueryPeriod};
use rowel_core::format::format_weekday_time;
use rowel_core::price::Usd;
use rowel_history::report::{ReportStatus, Waste};
use rowel_history::{HistorySelection, QuotaStatus, Usage, UsageGroup, UsageOverview, format};

use super::daily_chart;
use super::review::render_attention_banner;
use crate::charts::{
    get_usage_class, render_bar, render_meter, render_sparkline, render_stacked_bar,
};
use crate::components::{
    format_logged_cost, get_last_segment, render_card, render_card_with_aside, render_empty_state,
    render_metric, truncate_text,
};
use crate::context::RequestContext;
use crate::error::Result;
use crate::layout::Page;
use crate::markdown::render_markdown;
use crate::period::{
    DEFAULT_PERIOD, build_figure_url, build_url_with_period, format_days, parse_period,
    render_invalid_period, render_period_form,
};

const MAX_TOP_GROUP_COUNT: usize = 5;
/// The maximum number of groups behind a card's `more` control.
const MAX_COLLAPSED_GROUP_COUNT: usize = 100;
const MAX_LIMIT_COUNT: usize = 6;

pub fn render_page(context: &RequestContext) -> Result<Page> {
    let period = match parse_period(&context.parameters, DEFAULT_PERIOD) {
        Ok(period) => period,
        Err(error) => return Ok(render_invalid_period(context, "./", "Overview", &error)),
    };
    let result = context.take_result(context.app.build_overview_detail(period.clone()))?;
    let (OverviewDetail { overview, quota }, selection) = (result.value, result.selection);
    context.add_warnings(&overview.warnings);
    let subtitle = html! { (format_days(overview.first_day, overview.last_day)) ", at API prices" };
    let has_usage = overview.totals.requests > 0;
    // A preset moves to the last day with usage, so it is empty only if the whole history is.
    let is_custom_period = matches!(period, QueryPeriod::Days { .. });
    let findings_url = build_url_with_period(&context.parameters, "findings", &[]);
    let body = html! {
        (render_attention_banner(context))
        @if has_usage || is_custom_period { (render_period_form(context, "./", &period, &selection)) }
        @if has_usage {
            (render_metrics(&selection, &overview))
            div.beside {
                (daily_chart::render_daily_chart(context, &overview))
                (render_card_with_aside("Top waste", html! { a.more href=(findings_url) { "All findings" } }, render_finding_groups(&selection, &overview, &findings_url)))
            }
            div.columns.narrow {
                (render_card("Agents", render_top_groups(&selection, "agent", &overview.by_source, |agent| agent)))
                (render_card("Models", render_top_groups(&selection, "model", &overview.by_model, |_| "")))
                (render_card("Projects", render_top_groups(&selection, "project", &overview.by_project, |_| "violet")))
                @if let Some(quota) = &quota { (render_card("Quota windows", render_quota(context, quota))) }
            }
        } @else if is_custom_period {
            (render_empty_state("No usage in this period", html! { "No log has a request on these days." }))
        } @else if !context.refresh_state.is_importing {
            (render_empty_state("No usage yet", html! { "Work with a coding agent and its spend appears here. " code { "rowel doctor" } " says where rowel looks for logs." }))
        }
    };
    Ok(Page {
        section: "./",
        title: "Overview".into(),
        subtitle,
        body,
    })
}

fn render_metrics(selection: &HistorySelection, overview: &UsageOverview) -> Html {
    let UsageOverview { totals, trend, .. } = overview;
    let render_trend = |measure: fn(&Usage) -> Option<f64>, color_class| {
        let values = trend
            .iter()
            .map(|bucket| measure(&bucket.usage).filter(|_| !bucket.is_before_first_log));
        render_sparkline(values, color_class)
    };
    let active_count = trend
        .iter()
        .filter(|bucket| bucket.usage.requests > 0)
        .count();
    let active_buckets = format::pluralize(active_count, overview.trend_unit.as_str());
    let cached =
        100.0 * totals.tokens.cache_read as f64 / totals.tokens.get_prompt_total().max(1) as f64;
    let url = build_figure_url(selection.get_days(), &[]);
    html! {
        div.figures {
            a href=(url) { (render_metric("Spend", format::format_cost(totals), html! { (active_buckets) " with usage" (render_trend(|usage| usage.get_known_cost().map(Usd::to_dollars), "you")) })) }
            a href=(url) { (render_metric("Requests", format::format_count(totals.requests), html! { (format::pluralize(totals.tool_calls, "tool call")) (render_trend(|usage| Some(usage.requests as f64), "")) })) }
            a href=(url) { (render_metric("Tokens", format::format_tokens(totals.tokens.get_total()), html! { (format!("{cached:.0}% of input cached")) (render_trend(|usage| Some(usage.tokens.get_total() as f64), "violet")) })) }
            @match overview.waste_status {
                ReportStatus::Findings => a href=(build_figure_url(selection.get_days(), &[("waste", "all")])) { (render_waste_metric(&overview.waste, totals)) },
                ReportStatus::Clean => (render_metric("Waste", "None", "no findings")),
                ReportStatus::Unknown => (render_metric("Waste", "Unknown", "some logs show no tool calls")),
            }
        }
    }
}

fn render_waste_metric(waste: &Waste, totals: &Usage) -> Html {
    let lost_time = waste
        .milliseconds
        .filter(|&time| time > 0)
        .map(format::format_duration);
    let Some(cost) = format::format_waste_cost(waste) else {
        return render_metric(
            "Waste",
            lost_time.unwrap_or("Unknown".into()),
            "with no known cost",
        );
    };
    let share = waste.cost.and_then(|cost| cost.compute_ratio(totals.cost));
    let note = html! {
        @match share {
            Some(share) => { (format!("{:.0}% of spend", 100.0 * share)) },
            None => { (format::format_tokens(waste.tokens)) " tokens" },
        }
        @if let Some(time) = lost_time { ", " (time) }
        @if let Some(share) = share { (render_stacked_bar(&[("bad", share), ("idle", 1.0 - share)])) }
    };
    render_metric("Waste", cost, note)
}

/// Renders `groups`, the most expensive first, as links that filter sessions by `parameter`.
fn render_top_groups(
    selection: &HistorySelection,
    parameter: &str,
    groups: &[UsageGroup],
    get_color_class: fn(&str) -> &str,
) -> Html {
    let max_cost = groups
        .iter()
        .map(|group| group.usage.cost)
        .max()
        .unwrap_or_default();
    let render_group = |UsageGroup { key, usage, .. }: &UsageGroup| {
        let share = usage.cost.compute_ratio(max_cost).unwrap_or(0.0);
        html! {
            a.meter href=(build_figure_url(selection.get_days(), &[(parameter, key)])) title=(key) {
                (render_meter(get_last_segment(key), format_logged_cost(Some(usage)), share, get_color_class(key)))
            }
        }
    };
    let format_rest = |rest: &[UsageGroup]| {
        let usage: Usage = rest.iter().map(|group| group.usage).sum();
        format!("{} more: {}", rest.len(), format_logged_cost(Some(&usage)))
    };
    let (top, rest) = groups.split_at(groups.len().min(MAX_TOP_GROUP_COUNT));
    let (collapsed, omitted) = rest.split_at(rest.len().min(MAX_COLLAPSED_GROUP_COUNT));
    html! {
        @for group in top { (render_group(group)) }
        @if !rest.is_empty() {
            details.rest id={ "more-" (parameter) } {
                summary { (format_rest(rest)) }
                @for group in collapsed { (render_group(group)) }
                @if !omitted.is_empty() { small { (format_rest(omitted)) } }
            }
        }
    }
}

fn render_quota(context: &RequestContext, quota: &QuotaStatus) -> Html {
    let gauge = |name: String, used: Option<f64>, note: String, resets: Option<Timestamp>| {
        let share = used.unwrap_or(0.0) / 100.0;
        html! {
            div.entry {
                span { (name) }
                b { (used.map_or("–".into(), |used| format!("{used:.0}%"))) }
                (render_bar(share, get_usage_class(share)))
                small { (note) @if let Some(time) = resets { " · resets " (format_weekday_time(time, context.app.now().time_zone())) } }
            }
        }
    };
    // Estimates are omitted first, so that each account keeps its provider's figure.
    let mut windows: Vec<_> = quota.windows.iter().collect();
    windows.sort_by_key(|window| window.estimated);
    html! {
        @for window in windows.iter().take(MAX_LIMIT_COUNT) {
            @let basis = if window.estimated { " · estimate" } else { "" };
            (gauge(format!("{} · {}", window.format_name(), format::format_duration(window.minutes * 60_000)), window.used_percent, format::format_cost(&window.usage) + basis, window.resets))
        }
        @for limit in quota.providers.iter().take(MAX_LIMIT_COUNT) {
            (gauge(format!("{} · {}", limit.provider, truncate_text(&limit.name, 40)), Some(limit.used_percent), "Seen by the gateway".into(), limit.resets))
        }
        @if quota.windows.iter().any(|window| window.estimated) { p.note { "An estimate is a share of your costliest earlier window." } }
        @if quota.windows.len().max(quota.providers.len()) > MAX_LIMIT_COUNT { small { code { "rowel quota" } " lists them all." } }
        @if quota.windows.is_empty() && quota.providers.is_empty() {
            (render_empty_state("No window is open", html! { "One opens with the next request of Claude Code or Codex." }))
        }
    }
}

fn render_finding_groups(
    selection: &HistorySelection,
    overview: &UsageOverview,
    findings_url: &str,
) -> Html {
    html! {
        @for group in &overview.habits {
            @let amount = group.waste.cost.and_then(|_| format::format_waste_cost(&group.waste));
            div.entry.habit {
                a href={ (findings_url) "#" (group.kind.name) } { (group.kind.title) }
                a href=(build_figure_url(selection.get_days(), &[("waste", group.kind.name)])) { (amount.unwrap_or_else(|| format::format_waste(&group.waste))) }
                (render_markdown(group.kind.advice))
            }
        }
        @if overview.habits.is_empty() { (render_empty_state("Nothing found", html! { "No wasteful habit shows in these days." })) }
    }
}
