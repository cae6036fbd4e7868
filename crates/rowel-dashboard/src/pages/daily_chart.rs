//! A column for each day, week, month or year, stacked by agent.

use maud::{Html, html};
use rowel_history::{TrendBucket, TrendUnit, Usage, UsageOverview, format};

use crate::charts::{format_percent, round_up_axis_max};
use crate::components::{render_card_with_aside, render_legend_item, render_tabs};
use crate::context::RequestContext;
use crate::period::{build_figure_url, format_days};

const MAX_AXIS_LABEL_COUNT: usize = 5;

#[derive(Clone, Copy, PartialEq)]
enum ChartMetric {
    Spend,
    Tokens,
}

impl ChartMetric {
    fn as_str(self) -> &'static str {
        match self {
            Self::Spend => "Spend",
            Self::Tokens => "Tokens",
        }
    }

    fn get_value(self, usage: &Usage) -> f64 {
        match self {
            Self::Spend => usage.cost.to_dollars(),
            Self::Tokens => usage.tokens.get_total() as f64,
        }
    }

    /// Returns whether the value of `usage` excludes requests that have no price.
    fn excludes_requests(self, usage: &Usage) -> bool {
        self == Self::Spend && usage.unpriced_requests > 0
    }

    fn format_value(self, usage: &Usage) -> String {
        match self {
            Self::Spend => format::format_cost(usage),
            Self::Tokens => format::format_tokens(usage.tokens.get_total()),
        }
    }

    fn format_tick(self, level: f64) -> String {
        match self {
            Self::Spend if level.fract() == 0.0 => {
                format!("${}", format::format_count(level as i64))
            }
            Self::Spend => format!("${level:.2}"),
            Self::Tokens => format::format_tokens(level as i64),
        }
    }
}

pub fn render_daily_chart(context: &RequestContext, overview: &UsageOverview) -> Html {
    // With no prices, a chart of spend would be blank.
    let default_metric = if ChartMetric::Spend.get_value(&overview.totals) > 0.0 {
        ChartMetric::Spend
    } else {
        ChartMetric::Tokens
    };
    let metrics = [ChartMetric::Spend, ChartMetric::Tokens];
    let metric = metrics
        .into_iter()
        .find(|candidate| candidate.as_str() == context.parameters.get("chart"))
        .unwrap_or(default_metric);
    let trend = &overview.trend;
    let axis_max = round_up_axis_max(
        trend
            .iter()
            .map(|bucket| metric.get_value(&bucket.usage))
            .fold(0.1, f64::max),
    );
    let chart = html! {
        div.chart {
            div.levels aria-hidden="true" { @for level in [axis_max, axis_max / 2.0, 0.0] { small { (metric.format_tick(level)) } } }
            div.days { @for index in 0..trend.len() { (render_column(overview, index, metric, axis_max)) } }
            (render_axis(trend, overview.trend_unit))
        }
        div.legend {
            @for source in &overview.by_source { (render_legend_item(&source.key, &source.key)) }
            @if metric.excludes_requests(&overview.totals) { (render_legend_item("unpriced", "has unpriced requests")) }
            @if trend.iter().any(|bucket| bucket.is_before_first_log) { (render_legend_item("unlogged", "before the first log")) }
        }
    };
    let metric_tabs = metrics.map(|candidate| {
        (
            context
                .parameters
                .build_url(&[("chart", candidate.as_str())]),
            candidate.as_str(),
            candidate == metric,
        )
    });
    render_card_with_aside(
        &format!("{} by {}", metric.as_str(), overview.trend_unit.as_str()),
        render_tabs("Measure", metric_tabs),
        chart,
    )
}

/// Renders one cell per bucket, with a date in evenly spaced ones.
fn render_axis(trend: &[TrendBucket], unit: TrendUnit) -> Html {
    let pattern = match unit {
        TrendUnit::Day | TrendUnit::Week => "%b %-d",
        TrendUnit::Month => "%b %Y",
        TrendUnit::Year => "%Y",
    };
    let interval = trend.len().div_ceil(MAX_AXIS_LABEL_COUNT);
    let has_label =
        |index: usize| index % interval == interval / 2 && index + interval / 3 < trend.len();
    html! {
        div.axis aria-hidden="true" {
            @for (index, bucket) in trend.iter().enumerate() { small { @if has_label(index) { (bucket.first_day.strftime(pattern)) } } }
        }
    }
}

fn render_column(
    overview: &UsageOverview,
    index: usize,
    metric: ChartMetric,
    axis_max: f64,
) -> Html {
    let TrendBucket {
        first_day,
        last_day,
        usage,
        by_source,
        is_before_first_log,
    } = &overview.trend[index];
    if usage.requests == 0 {
        return html! { span.unlogged[*is_before_first_log] {} };
    }
    // Every column stacks its sources in the legend's order.
    let stack: Vec<_> = (overview.by_source.iter())
        .filter_map(|source| by_source.iter().find(|(name, _)| *name == source.key))
        .collect();
    let label = match overview.trend_unit {
        TrendUnit::Day => first_day.strftime("%a, %b %-d").to_string(),
        _ => format_days(*first_day, *last_day),
    };
    let is_in_second_half = 2 * index >= overview.trend.len();
    let mut y = 1.0;
    html! {
        a.hinted.unpriced[metric.excludes_requests(usage)].flipped[is_in_second_half] href=(build_figure_url((Some(*first_day), Some(*last_day)), &[])) {
            svg aria-hidden="true" {
                @for (source, usage) in &stack {
                    @let share = metric.get_value(usage) / axis_max;
                    rect class=(source) width="100%" y=(format_percent({ y -= share; y })) height=(format_percent(share)) rx="2" {}
                }
            }
            span.hint {
                b.pair { span { (label) } " " (metric.format_value(usage)) }
                @for (source, usage) in &stack { " " span.pair { (render_legend_item(source, source)) " " (metric.format_value(usage)) } }
            }
        }
    }
}
