//! The date range of the Overview, Sessions and Findings pages: its query parameters, its form and
//! the links that keep it.

use std::ops::RangeInclusive;

use jiff::civil::Date;
use maud::{Html, html};
use rowel_app::history::QueryPeriod;
use rowel_history::HistorySelection;

use crate::components::{render_tabs, truncate_text};
use crate::context::RequestContext;
use crate::layout::Page;
use crate::parameters::{RequestParameters, build_url};

/// The default period of Overview and Findings.
pub const DEFAULT_PERIOD: QueryPeriod = QueryPeriod::RecentDays(30);
/// The pages that have a period.
const PERIOD_PATHS: [&str; 3] = ["./", "sessions", "findings"];
/// `from` and `to` take precedence over `day`, and all three over `days`.
const PERIOD_PARAMETERS: [&str; 4] = ["from", "to", "day", "days"];
/// The parameters that a change of the period keeps. It resets page offsets.
const KEPT_PARAMETERS: [&str; 8] = [
    "q", "agent", "project", "run", "model", "waste", "order", "chart",
];
const PRESETS: [(&str, &str, QueryPeriod); 4] = [
    ("7", "7 days", QueryPeriod::RecentDays(7)),
    ("30", "30 days", QueryPeriod::RecentDays(30)),
    ("90", "90 days", QueryPeriod::RecentDays(90)),
    ("all", "All time", QueryPeriod::All),
];
const VALID_DATES: RangeInclusive<Date> = Date::constant(1970, 1, 1)..=Date::constant(2999, 12, 31);
const MAX_DAY_COUNT: i64 = 3660;

/// Why the parameters do not describe a period.
#[derive(Debug, PartialEq)]
pub struct PeriodError {
    /// The name of the parameter that caused the error.
    field: &'static str,
    message: String,
}

/// Returns the period that `parameters` select, or `default` if they have none.
pub fn parse_period(
    parameters: &RequestParameters,
    default: QueryPeriod,
) -> Result<QueryPeriod, PeriodError> {
    let first = parse_date(parameters, "from", "From")?;
    let last = parse_date(parameters, "to", "To")?;
    match (first, last, parameters.get("days")) {
        (Some(first), Some(last), _) if first > last => Err(PeriodError {
            field: "to",
            message: format!("To is {last}; it must not be earlier than From, {first}."),
        }),
        (None, None, "") => Ok(default),
        (None, None, "all") => Ok(QueryPeriod::All),
        (None, None, days) => match days.parse() {
            Ok(day_count @ 1..=MAX_DAY_COUNT) => Ok(QueryPeriod::RecentDays(day_count)),
            _ => Err(PeriodError {
                field: "days",
                message: format!(
                    "The parameter days is \"{}\"; expected \"all\" or 1 to {MAX_DAY_COUNT}.",
                    truncate_text(days, 40)
                ),
            }),
        },
        _ => Ok(QueryPeriod::Days { first, last }),
    }
}

fn parse_date(
    parameters: &RequestParameters,
    field: &'static str,
    label: &str,
) -> Result<Option<Date>, PeriodError> {
    let Some(text) = parameters
        .get_non_empty(field)
        .or(parameters.get_non_empty("day"))
    else {
        return Ok(None);
    };
    match Date::strptime("%Y-%m-%d", text) {
        Ok(date) if VALID_DATES.contains(&date) => Ok(Some(date)),
        _ => Err(PeriodError {
            field,
            message: format!(
                "{label} is \"{}\"; expected a date from {} to {}.",
                truncate_text(text, 40),
                VALID_DATES.start(),
                VALID_DATES.end()
            ),
        }),
    }
}

/// Returns `path` with `extra` and the period of `parameters`, if that is valid.
pub fn build_url_with_period(
    parameters: &RequestParameters,
    path: &str,
    extra: &[(&str, &str)],
) -> String {
    let mut fields = extra.to_vec();
    if parse_period(parameters, QueryPeriod::All).is_ok() {
        fields.extend(PERIOD_PARAMETERS.map(|name| (name, parameters.get(name))));
    }
    let url = build_url(path, &fields);
    url.trim_end_matches('?').to_owned()
}

/// Returns the URL of a navigation entry, which keeps the period if its page has one.
pub fn build_section_url(parameters: &RequestParameters, path: &str) -> String {
    if PERIOD_PATHS.contains(&path) {
        build_url_with_period(parameters, path, &[])
    } else {
        path.to_owned()
    }
}

/// Returns the URL of the sessions that sum to a figure of the days `first..=last`, costliest first.
///
/// It has dates instead of a preset, whose days change at midnight.
pub fn build_figure_url(
    (first, last): (Option<Date>, Option<Date>),
    filter: &[(&str, &str)],
) -> String {
    let days = if first.or(last).is_none() { "all" } else { "" };
    let [first, last] = [first, last].map(format_field_value);
    let period = [
        ("from", &*first),
        ("to", &*last),
        ("days", days),
        ("order", "cost"),
    ];
    build_url("sessions", &[filter, &period[..]].concat())
}

/// Renders hidden fields for the period and those of `names` that are set.
pub fn render_hidden_fields_with_period(parameters: &RequestParameters, names: &[&str]) -> Html {
    html! { (render_hidden_fields(parameters, names)) (render_hidden_fields(parameters, &PERIOD_PARAMETERS)) }
}

fn render_hidden_fields(parameters: &RequestParameters, names: &[&str]) -> Html {
    html! {
        @for name in names {
            @if let Some(value) = parameters.get_non_empty(name) { input type="hidden" name=(name) value=(value); }
        }
    }
}

/// Formats `first..=last`, such as `Mar 2 to Mar 31, 2026`.
pub fn format_days(first: Date, last: Date) -> String {
    let last_text = last.strftime("%b %-d, %Y");
    if first == last {
        last_text.to_string()
    } else if first.year() == last.year() {
        format!("{} to {last_text}", first.strftime("%b %-d"))
    } else {
        format!("{} to {last_text}", first.strftime("%b %-d, %Y"))
    }
}

fn format_field_value(day: Option<Date>) -> String {
    day.map(|day| day.to_string()).unwrap_or_default()
}

/// Renders the presets and date fields of the page `path`. `period` has resolved to `selection`.
pub fn render_period_form(
    context: &RequestContext,
    path: &str,
    period: &QueryPeriod,
    selection: &HistorySelection,
) -> Html {
    let (first, last) = selection.get_days();
    render_form(
        context,
        path,
        Some(period),
        [first, last].map(format_field_value),
        None,
    )
}

/// Renders the page `path` with only its period form, which has the submitted values and `error`.
pub fn render_invalid_period(
    context: &RequestContext,
    path: &'static str,
    title: &str,
    error: &PeriodError,
) -> Page {
    let values = ["from", "to"].map(|name| context.parameters.get(name).to_owned());
    Page {
        section: path,
        title: title.into(),
        subtitle: html! {},
        body: render_form(context, path, None, values, Some(error)),
    }
}

fn render_form(
    context: &RequestContext,
    path: &str,
    period: Option<&QueryPeriod>,
    [first, last]: [String; 2],
    error: Option<&PeriodError>,
) -> Html {
    let kept_fields = KEPT_PARAMETERS.map(|name| (name, context.parameters.get(name)));
    let presets = PRESETS.map(|(days, name, preset)| {
        let url = build_url(path, &[&kept_fields[..], &[("days", days)]].concat());
        (url, name, period == Some(&preset))
    });
    let now = context.app.now();
    let zone_name = (now.time_zone().iana_name())
        .map_or_else(|| now.strftime("UTC%:z").to_string(), str::to_owned);
    html! {
        form.period action=(path) aria-label="Period" {
            (render_tabs("Presets", presets))
            @for (name, label, value) in [("from", "From", first), ("to", "To", last)] {
                @let is_invalid = error.is_some_and(|error| error.field == name);
                label {
                    span { (label) }
                    input type="date" name=(name) value=(value) min=(VALID_DATES.start()) max=(VALID_DATES.end()) aria-label=(label)
                        aria-invalid=[is_invalid.then_some("true")] aria-describedby=[is_invalid.then_some("period-error")];
                }
            }
            (render_hidden_fields(&context.parameters, &KEPT_PARAMETERS))
            button { "Apply" }
            small { "Days in " (zone_name) }
            @if let Some(error) = error { p #period-error .field-error role="alert" { (error.message) } }
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    fn parse_query(query: &str) -> Result<QueryPeriod, &'static str> {
        parse_period(&RequestParameters::from_query(query), DEFAULT_PERIOD)
            .map_err(|error| error.field)
    }

    #[test]
    fn dates_take_precedence_over_presets_and_either_may_be_missing() {
        let day = Some(date(2026, 3, 1));
        for (query, expected) in [
            ("from=&to=", DEFAULT_PERIOD),
            ("days=all", QueryPeriod::All),
            ("days=14", QueryPeriod::RecentDays(14)),
            (
                "days=7&day=2026-03-01",
                QueryPeriod::Days {
                    first: day,
                    last: day,
                },
            ),
            (
                "from=2026-03-01",
                QueryPeriod::Days {
                    first: day,
                    last: None,
                },
            ),
            (
                "from=&to=+2026-03-01",
                QueryPeriod::Days {
                    first: None,
                    last: day,
                },
            ),
        ] {
            assert_eq!(parse_query(query), Ok(expected), "{query}");
        }
    }

    #[test]
    fn error_names_the_invalid_field() {
        for (query, expected) in [
            ("from=2026-02-30", "from"),
            ("from=9999-12-31", "from"),
            ("to=0026-03-01", "to"),
            ("from=2026-03-02&to=2026-03-01", "to"),
            ("days=0", "days"),
            ("days=99999999999", "days"),
        ] {
            assert_eq!(parse_query(query), Err(expected), "{query}");
        }
    }

    #[test]
    fn navigation_keeps_only_a_valid_period() {
        let build = |query, path| build_section_url(&RequestParameters::from_query(query), path);
        assert_eq!(build("days=7&q=a", "findings"), "findings?days=7");
        assert_eq!(build("days=7", "routes"), "routes");
        assert_eq!(build("from=soon", "sessions"), "sessions");
    }
}
