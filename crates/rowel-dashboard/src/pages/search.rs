//! The search form and its results.

use maud::{Html, html};
use rowel_history::{HistorySource, SearchHit, SearchResults};

use crate::components::{
    build_step_url, get_last_segment, render_agent_label, render_card, render_empty_state,
    truncate_text,
};
use crate::context::RequestContext;
use crate::highlight::render_marked_text;
use crate::period::render_hidden_fields_with_period;

/// The query parameters that restrict both the session list and a search.
const SELECTION_FILTERS: [&str; 2] = ["project", "run"];
/// The query parameters that restrict only the session list.
const LIST_FILTERS: [&str; 2] = ["model", "waste"];

pub fn render_search_form(context: &RequestContext) -> Html {
    let fields = &context.parameters;
    let mut filters = SELECTION_FILTERS.to_vec();
    if fields.get("q").is_empty() {
        filters.extend(LIST_FILTERS);
    }
    html! {
        form.search action="sessions" role="search" {
            input.grow type="search" name="q" value=(fields.get("q")) placeholder="Search words or a \"quoted phrase\"" aria-label="Search" aria-keyshortcuts="/";
            select name="agent" aria-label="Agent" {
                option value="" { "All agents" }
                @for agent in HistorySource::iter_all() { option selected[agent.as_str() == fields.get("agent")] { (agent.as_str()) } }
            }
            button.primary { "Search" }
            (render_hidden_fields_with_period(fields, &[&filters[..], &["order"]].concat()))
            @for (name, value) in filters.iter().filter_map(|&name| Some((name, fields.get_non_empty(name)?))) {
                @let filter = format!("{name}: {}", truncate_text(get_last_segment(value), 30));
                a.filter href=(fields.build_url(&[(name, ""), ("sessions", "")])) aria-label={ "Remove the filter " (filter) } { (filter) }
            }
        }
    }
}

pub fn render_search_results(context: &RequestContext, results: &SearchResults) -> Html {
    let hits = html! { @for hit in &results.hits { (render_hit(context, hit)) } };
    match (results.hits.len(), results.has_more) {
        (0, _) => render_empty_state(
            "No match",
            html! { "Try fewer or shorter words, no quotes, or a longer period." },
        ),
        (count, true) => render_card(&format!("The first {count} matches"), hits),
        (1, false) => render_card("1 match", hits),
        (count, false) => render_card(&format!("{count} matches"), hits),
    }
}

fn render_hit(context: &RequestContext, hit: &SearchHit) -> Html {
    let title = hit.title.as_deref().unwrap_or(&hit.session.short_id);
    html! {
        div.hit {
            a href=(build_step_url(&context.parameters, &hit.session, &hit.location)) { (render_marked_text(&hit.snippet, &hit.highlights)) }
            small {
                (render_agent_label(hit.session.source))
                " · " (format!("{:?}", hit.kind).to_lowercase()) " in " @if hit.parent.is_some() { "the subagent " }
                b { bdi { (truncate_text(title, 70)) } }
                @if let Some(project) = &hit.project { " · " (get_last_segment(project)) }
                " · " (context.format_date_time(hit.location.time))
            }
        }
    }
}
