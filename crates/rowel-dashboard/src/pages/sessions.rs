//! The session list, or the results of a search.

use maud::{Html, html};
use rowel_app::history::{
    QueryPeriod, SearchRequest, SelectionRequest, SessionList, SessionRoutes,
};
use rowel_history::{
    HistorySelection, SessionFilter, SessionListEntry, SessionOrder, SessionPage, format,
};

use super::search::{render_search_form, render_search_results};
use super::session::{build_tree_url, get_title, render_routed_role};
use crate::charts::render_bar;
use crate::components::{
    format_logged_cost, get_last_segment, render_agent_label, render_card_with_aside,
    render_empty_state, render_table, render_tabs, truncate_text,
};
use crate::context::RequestContext;
use crate::error::Result;
use crate::layout::Page;
use crate::pagination::Pagination;
use crate::parameters::RequestParameters;
use crate::period::{parse_period, render_invalid_period, render_period_form};

const PAGE_SIZE: usize = 50;

pub fn render_page(context: &RequestContext) -> Result<Page> {
    let period = match parse_period(&context.parameters, QueryPeriod::All) {
        Ok(period) => period,
        Err(error) => {
            return Ok(render_invalid_period(
                context, "sessions", "Sessions", &error,
            ));
        }
    };
    let get_parameter = |name| context.parameters.get_non_empty(name).map(str::to_owned);
    let request = SelectionRequest {
        sources: Vec::from_iter(context.parameters.parse_value("agent")?),
        project: get_parameter("project"),
        run: get_parameter("run"),
        period: period.clone(),
        ..SelectionRequest::default()
    };
    let (selection, content) = match get_parameter("q") {
        Some(text) => {
            let request = SearchRequest {
                text,
                kinds: Vec::new(),
                limit: PAGE_SIZE,
                selection: request,
            };
            let result = context.take_result(context.app.search_text(&request))?;
            (
                result.selection,
                render_search_results(context, &result.value),
            )
        }
        None => render_session_list(context, &request)?,
    };
    Ok(Page {
        section: "sessions",
        title: "Sessions".into(),
        subtitle: html! { "Every agent's work. Press " kbd { "/" } " to search its prompts, answers, commands and errors." },
        body: html! { (render_period_form(context, "sessions", &period, &selection)) (render_search_form(context)) (content) },
    })
}

fn parse_filter(parameters: &RequestParameters) -> SessionFilter {
    match (parameters.get("waste"), parameters.get("model")) {
        ("", "") => SessionFilter::All,
        ("", model) => SessionFilter::Model(model.to_owned()),
        (kind, _) => SessionFilter::Waste {
            kind: (kind != "all").then(|| kind.to_owned()),
        },
    }
}

/// Returns the selection that `request` resolved to, and its sessions.
fn render_session_list(
    context: &RequestContext,
    request: &SelectionRequest,
) -> Result<(HistorySelection, Html)> {
    let parameters = &context.parameters;
    let paginate = |total_count| Pagination::new(parameters, "sessions", PAGE_SIZE, total_count);
    let order = if parameters.get("order") == "cost" {
        SessionOrder::Costliest
    } else {
        SessionOrder::LastActive
    };
    let orders = [
        ("", "Newest", SessionOrder::LastActive),
        ("cost", "Costliest", SessionOrder::Costliest),
    ]
    .map(|(value, name, candidate)| {
        (
            parameters.build_url(&[("order", value), ("sessions", "")]),
            name,
            candidate == order,
        )
    });
    let filter = parse_filter(parameters);
    let response = context
        .app
        .list_sessions(request, &filter, order, |total_count| {
            paginate(total_count).get_range()
        });
    let result = context.take_result(response)?;
    let SessionList { page, routes } = &result.value;
    let content = html! {
        @if page.total_count > 0 {
            @let table = paginate(page.total_count).render_list(parameters, render_session_table(context, page, routes, &filter));
            (render_card_with_aside(&format::pluralize(page.total_count, "session"), render_tabs("Order", orders), html! { (render_totals(page, &filter)) (table) }))
        } @else if !result.selection.is_unfiltered() || filter != SessionFilter::All {
            (render_empty_state("No session fits", html! { a href="sessions" { "Show all sessions" } }))
        } @else if !context.refresh_state.is_importing {
            (render_empty_state("No sessions yet", html! { "They appear here as your agents write their logs. " code { "rowel doctor" } " says where rowel looks." }))
        }
    };
    Ok((result.selection, content))
}

/// Renders the sum of each column over all pages.
fn render_totals(page: &SessionPage, filter: &SessionFilter) -> Html {
    let usage = &page.total_usage;
    html! {
        p.totals {
            @if let SessionFilter::Waste { .. } = filter { span { b { (format::format_waste(&page.total_waste)) } " wasted" } " " }
            span { b { (format_logged_cost(Some(usage))) } " in total" } " "
            span { b { (format::format_count(usage.requests)) } @if usage.requests == 1 { " request" } @else { " requests" } } " "
            span { b { (format::format_tokens(usage.tokens.get_total())) } " tokens" }
        }
    }
}

fn render_session_table(
    context: &RequestContext,
    page: &SessionPage,
    routes: &SessionRoutes,
    filter: &SessionFilter,
) -> Html {
    let shows_waste = matches!(filter, SessionFilter::Waste { .. });
    let mut columns = vec![
        "Session",
        "Agent",
        "Project",
        "Last active",
        "#Requests",
        "#Tokens",
        "#Cost",
    ];
    columns.extend(shows_waste.then_some("#Wasted"));
    let max_cost = page
        .entries
        .iter()
        .map(|entry| entry.usage.cost)
        .max()
        .unwrap_or_default();
    let rows = html! {
        @for SessionListEntry { tree, usage, waste } in &page.entries {
            @let agent = tree.detail.source;
            @let whole_usage = tree.compute_total_usage();
            tr {
                td.wide {
                    a href=(build_tree_url(context, tree)) { (truncate_text(get_title(tree), 78)) }
                    (render_routed_role(routes, tree))
                    @if !tree.subagents.is_empty() { " " small.whole { (format::pluralize(tree.subagents.len(), "subagent")) } }
                    @if whole_usage.cost != usage.cost { " " small.whole { "whole session " (format::format_cost(&whole_usage)) } }
                }
                td { (render_agent_label(agent)) }
                td.name {
                    @if let Some(project) = &tree.detail.project {
                        a href=(context.parameters.build_url(&[("project", project), ("sessions", "")])) title=(project) { (get_last_segment(project)) }
                    }
                }
                td.dim { (tree.ended.map(|time| context.format_date_time(time)).unwrap_or_default()) }
                td.number.dim.spare[shows_waste] data-unit="req." { (format::format_count(usage.requests)) }
                td.number.dim.spare[shows_waste] data-unit="tokens" { (format::format_tokens(usage.tokens.get_total())) }
                td.number.spare[shows_waste] {
                    data value=(usage.cost.to_dollars()) { (format_logged_cost(Some(usage))) }
                    @if !shows_waste { (render_bar(usage.cost.compute_ratio(max_cost).unwrap_or(0.0), agent.as_str())) }
                }
                @if shows_waste { td.number data-unit="wasted" { data value=(waste.cost.unwrap_or_default().to_dollars()) { (format::format_waste(waste)) } } }
            }
        }
    };
    render_table(&columns, rows)
}
