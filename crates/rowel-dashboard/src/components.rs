//! HTML fragments that several pages use. `html!` escapes every interpolated value.

use maud::{Html, ToHtml, html};
use rowel_history::report::{Finding, LogLocation, SessionRef};
use rowel_history::{HistorySource, Usage, format};

use crate::highlight::TARGET_ID;
use crate::parameters::{RequestParameters, build_url};
use crate::period::build_url_with_period;

const MAX_NOTICE_COUNT: usize = 5;

pub fn render_notices<'n>(texts: impl IntoIterator<Item = &'n String>) -> Html {
    let mut texts = texts.into_iter();
    html! {
        @for text in texts.by_ref().take(MAX_NOTICE_COUNT) { p.notice { (render_inline_code(&truncate_text(text, 600))) } }
        @let hidden_count = texts.count();
        @if hidden_count > 0 { p.notice { "And " (format::pluralize(hidden_count, "more warning")) "." } }
    }
}

/// Renders the backtick spans of `text` as code. Messages are written for a terminal, with commands
/// in backticks.
pub fn render_inline_code(text: &str) -> Html {
    let parts: Vec<_> = text.split('`').collect();
    html! {
        @if parts.len() % 2 == 0 { (text) } @else {
            @for (index, part) in parts.iter().enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } }
        }
    }
}

pub fn render_card(title: &str, body: Html) -> Html {
    render_card_with_aside(title, html! {}, body)
}

/// Renders a card with `aside` at the end of its header.
pub fn render_card_with_aside(title: &str, aside: Html, body: Html) -> Html {
    html! { section.card { header { h2 { (title) } (aside) } (body) } }
}

pub fn render_empty_state(title: &str, advice: Html) -> Html {
    html! { div.empty { strong { (title) } p { (advice) } } }
}

pub fn render_metric(name: &str, value: impl ToHtml, note: impl ToHtml) -> Html {
    html! { div.figure { span { (name) } strong { (value) } small { (note) } } }
}

/// Renders a table. A column whose name starts with `#` is numeric. A narrow screen hides the
/// header, so each cell must be self-explanatory.
pub fn render_table(columns: &[&str], rows: Html) -> Html {
    html! {
        table.rows {
            thead { tr { @for name in columns { th.number[name.starts_with('#')] scope="col" { (name.trim_start_matches('#')) } } } }
            tbody { (rows) }
        }
    }
}

/// Renders tabs from tuples of URL, name and whether the tab is selected.
pub fn render_tabs<'t>(
    label: &str,
    tabs: impl IntoIterator<Item = (String, &'t str, bool)>,
) -> Html {
    html! {
        nav.tabs aria-label=(label) {
            @for (url, name, is_current) in tabs { a href=(url) aria-current=[is_current.then_some("true")] { (name) } }
        }
    }
}

/// Renders `subject` with a tooltip that appears on hover and focus. Screen readers always read it.
pub fn render_tooltip(subject: Html, hint: impl ToHtml) -> Html {
    html! { span.hinted tabindex="0" { (subject) span.hint { " " (hint) } } }
}

/// Renders a badge. The stylesheet selects its colour by `label`.
pub fn render_badge(label: impl ToString) -> Html {
    let label = label.to_string();
    html! { span.badge data-word=(label) { (label) } }
}

pub fn render_role_badge(name: &str) -> Html {
    html! { span.badge.role { (truncate_text(name, 32)) } }
}

/// Renders an outcome icon. `color_class` is `good`, `warn` or `bad`.
pub fn render_status_icon(color_class: &str, meaning: &str) -> Html {
    let icon = match color_class {
        "good" => "✓",
        "bad" => "✗",
        "warn" => "■",
        _ => "·",
    };
    html! { span class={ "sign " (color_class) } role="img" aria-label=(meaning) title=(meaning) { (icon) } }
}

/// Renders a dot in `color_class`, followed by `name`.
pub fn render_legend_item(color_class: &str, name: impl ToHtml) -> Html {
    html! { span class={ "key " (color_class) } { (name) } }
}

pub fn render_agent_label(source: HistorySource) -> Html {
    render_legend_item(source.as_str(), source.as_str())
}

/// Returns the URL of a session's page. It includes `agent`, since two agents may use the same id.
pub fn build_session_url(agent: &str, id: &str) -> String {
    build_url("session", &[("agent", agent), ("id", id)])
}

/// Returns the URL of the transcript step at `location`. It keeps the period and the search text of
/// `parameters`.
pub fn build_step_url(
    parameters: &RequestParameters,
    session: &SessionRef,
    location: &LogLocation,
) -> String {
    let fields = [
        ("agent", session.source.as_str()),
        ("id", &session.session),
        ("step", &location.step.to_string()),
        ("q", parameters.get("q")),
    ];
    format!(
        "{}#{TARGET_ID}",
        build_url_with_period(parameters, "session", &fields)
    )
}

/// Returns the URL of the finding's first evidence, which every finding has.
pub fn build_finding_url(parameters: &RequestParameters, finding: &Finding) -> String {
    build_step_url(parameters, &finding.session, &finding.evidence[0])
}

/// Returns the URL of a task's or feature's page.
pub fn build_plan_file_url(id: impl ToString) -> String {
    build_url("plan-file", &[("id", &id.to_string())])
}

/// Formats the cost, or a dash if no request was logged: that cost is unknown, not zero.
pub fn format_logged_cost(usage: Option<&Usage>) -> String {
    usage
        .filter(|usage| usage.requests > 0)
        .map_or("–".into(), format::format_cost)
}

pub fn truncate_text(text: &str, max_char_count: usize) -> String {
    text.char_indices()
        .nth(max_char_count)
        .map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

pub fn get_last_segment(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paired_backticks_render_as_code() {
        assert_eq!(
            render_inline_code("try `a <b>` now").into_string(),
            "try <code>a &lt;b&gt;</code> now"
        );
        assert_eq!(
            render_inline_code("a stray ` stays").into_string(),
            "a stray ` stays"
        );
    }
}
