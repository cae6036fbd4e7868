//! One session: its metrics, timeline, transcript and subagents.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Html, html};
use rowel_app::history::{SelectionRequest, SessionInspection, SessionRoutes};
use rowel_history::report::Finding;
use rowel_history::transcript::{SessionTree, Transcript, TranscriptAction, TranscriptEntry};
use rowel_history::{ToolOutcome, format};

use super::timeline;
use super::transcript::{TargetStep, render_transcript};
use crate::charts::render_meter;
use crate::components::{
    build_finding_url, format_logged_cost, get_last_segment, render_agent_label, render_card,
    render_card_with_aside, render_metric, render_role_badge, render_tooltip, truncate_text,
};
use crate::context::RequestContext;
use crate::error::Result;
use crate::highlight::TARGET_ID;
use crate::layout::Page;
use crate::pagination::Pagination;
use crate::period::build_url_with_period;

const STEP_PAGE_SIZE: usize = 200;
const SUBAGENT_PAGE_SIZE: usize = 20;
const MAX_TOOL_COUNT: usize = 8;
const MAX_FINDING_COUNT: usize = 5;

pub fn render_page(context: &RequestContext) -> Result<Page> {
    let selection = SelectionRequest {
        sources: Vec::from_iter(context.parameters.parse_value("agent")?),
        ..SelectionRequest::default()
    };
    let response = context
        .app
        .inspect_session(context.parameters.get("id"), &selection);
    let SessionInspection {
        transcript,
        findings,
        parent,
        routes,
    } = context.take_result(response)?;
    let Transcript { tree, steps } = &transcript;
    let target = TargetStep::find(context, steps);
    if target.is_none() && context.parameters.get_non_empty("step").is_some() {
        context.add_warnings(["The linked step is no longer in this session."]);
    }
    let mut pagination = Pagination::new(&context.parameters, "steps", STEP_PAGE_SIZE, steps.len());
    // A page link takes precedence, so that the reader can leave the target's page.
    if let (Some(target), None) = (&target, context.parameters.get_non_empty("steps")) {
        pagination = pagination.with_page_containing(target.index);
    }
    let end = context
        .parameters
        .build_url(&[("steps", &steps.len().to_string())])
        + "#end";
    let to_end = html! { @if !steps.is_empty() { a.more href=(end) { "Go to the end" } } };
    let subtitle = html! {
        (render_agent_label(tree.detail.source)) (render_routed_role(&routes, tree))
        @if let Some(project) = &tree.detail.project { " · " (get_last_segment(project)) }
        " · " code { (tree.session) }
        @if let Some(id) = &tree.detail.parent {
            " · a subagent of "
            @if let Some(parent) = &parent { (render_parent_link(context, parent, &tree.session)) } @else { (truncate_text(id, 12)) }
        }
    };
    let body = html! {
        (render_metrics(context, tree, steps))
        @if steps.len() > 1 { (timeline::render_timeline(context, steps, pagination.get_range())) }
        div.beside.reading {
            div.rail {
                @if !findings.is_empty() { (render_card("Waste", render_findings(context, &findings))) }
                @if !tree.subagents.is_empty() { (render_card("Subagents", render_subagents(context, &routes, tree))) }
                @if tree.usage.tool_calls > 0 { (render_card("Tools", render_tool_counts(steps))) }
            }
            (render_card_with_aside("Transcript", to_end, pagination.render_list(&context.parameters, render_transcript(context, &transcript, pagination.get_range(), target.as_ref()))))
        }
        div #end {}
    };
    Ok(Page {
        section: "sessions",
        title: truncate_text(get_title(tree), 90),
        subtitle,
        body,
    })
}

/// Returns the session's title, or its short id if it has no prompt.
pub fn get_title(tree: &SessionTree) -> &str {
    tree.detail.get_title().unwrap_or(&tree.detail.short_id)
}

/// Returns the URL of the session's page, which keeps the period.
pub fn build_tree_url(context: &RequestContext, tree: &SessionTree) -> String {
    let fields = [
        ("agent", tree.detail.source.as_str()),
        ("id", &tree.session),
    ];
    build_url_with_period(&context.parameters, "session", &fields)
}

/// Renders the session's role, with the gateway's latest route for it as a tooltip.
pub fn render_routed_role(routes: &SessionRoutes, tree: &SessionTree) -> Html {
    let routed = routes.get(&tree.session);
    let name = tree
        .detail
        .role
        .as_ref()
        .or(routed.and_then(|routed| routed.role.as_ref()));
    html! {
        @if let Some(name) = name {
            " "
            @match routed {
                Some(routed) => (render_tooltip(render_role_badge(name), html! { "Latest route: " b { (routed.route) } })),
                None => (render_role_badge(name)),
            }
        }
    }
}

/// Renders a link to the call in `parent` that started the subagent `child_id`.
fn render_parent_link(context: &RequestContext, parent: &SessionTree, child_id: &str) -> Html {
    let fields = [
        ("agent", parent.detail.source.as_str()),
        ("id", &parent.session),
        ("subagent", child_id),
    ];
    let url = build_url_with_period(&context.parameters, "session", &fields);
    html! { a href={ (url) "#" (TARGET_ID) } { (truncate_text(get_title(parent), 40)) } }
}

fn render_metrics(context: &RequestContext, tree: &SessionTree, steps: &[TranscriptEntry]) -> Html {
    // The log of a fork starts with its parent's history.
    let started = steps.first().map(|step| step.time).or(tree.started);
    let span = started
        .zip(tree.ended)
        .map(|(start, end)| format::format_elapsed(start, end));
    let with_subagents = format!(
        "{} with its subagents",
        format_logged_cost(Some(&tree.compute_total_usage()))
    );
    html! {
        div.figures {
            (render_metric("Cost", format_logged_cost(Some(&tree.usage)), if tree.subagents.is_empty() { "at API prices" } else { &with_subagents }))
            (render_metric("Time", span.unwrap_or("–".into()), started.map(|time| format!("from {}", context.format_date_time(time))).unwrap_or_default()))
            (render_metric("Requests", format::format_count(tree.usage.requests), format::pluralize(tree.usage.tool_calls, "tool call")))
            (render_metric("Tokens", format::format_tokens(tree.usage.tokens.get_total()), format!("{} of output", format::format_tokens(tree.usage.tokens.output))))
        }
    }
}

fn render_findings(context: &RequestContext, findings: &[Finding]) -> Html {
    html! {
        @for finding in findings.iter().take(MAX_FINDING_COUNT) {
            div.hit {
                a href=(build_finding_url(&context.parameters, finding)) { (finding.kind.title) }
                small { b { (format::format_waste(&finding.waste)) } " · " (truncate_text(&finding.detail, 120)) }
            }
        }
        @if findings.len() > MAX_FINDING_COUNT { small { (format::format_count(findings.len() - MAX_FINDING_COUNT)) " more" } }
    }
}

/// Returns each descendant with its depth, in pre-order.
fn list_descendants(tree: &SessionTree, depth: usize) -> Vec<(usize, &SessionTree)> {
    let list_subtree =
        |child| std::iter::once((depth, child)).chain(list_descendants(child, depth + 1));
    tree.subagents.iter().flat_map(list_subtree).collect()
}

fn render_subagents(context: &RequestContext, routes: &SessionRoutes, tree: &SessionTree) -> Html {
    let descendants = list_descendants(tree, 1);
    let pagination = Pagination::new(
        &context.parameters,
        "subagents",
        SUBAGENT_PAGE_SIZE,
        descendants.len(),
    );
    let rows = html! {
        ul.tree {
            @for (depth, child) in pagination.get_page_items(&descendants) {
                li aria-level=(depth) {
                    a href=(build_tree_url(context, child)) { (truncate_text(get_title(child), 80)) }
                    div { (render_routed_role(routes, child)) " " small { (format_logged_cost(Some(&child.usage))) " · " (format::pluralize(child.usage.requests, "request")) } }
                }
            }
        }
    };
    pagination.render_list(&context.parameters, rows)
}

fn render_tool_counts(steps: &[TranscriptEntry]) -> Html {
    let mut counts = BTreeMap::<&str, (i64, i64)>::new();
    for step in steps {
        if let TranscriptAction::ToolCall { tool, outcome, .. } = &step.action {
            let (calls, failed) = counts.entry(tool).or_default();
            *calls += 1;
            *failed += i64::from(*outcome == ToolOutcome::Failed);
        }
    }
    let mut counts: Vec<_> = counts
        .into_iter()
        .map(|(tool, (calls, failed))| (tool, calls, failed))
        .collect();
    counts.sort_by_key(|&(_, calls, _)| Reverse(calls));
    html! {
        @for &(tool, calls, failed) in counts.iter().take(MAX_TOOL_COUNT) {
            @let name = html! { (truncate_text(tool, 60)) @if failed > 0 { " " small.bad { (format::format_count(failed)) " failed" } } };
            (render_meter(name, format::format_count(calls), calls as f64 / counts[0].1 as f64, "good"))
        }
    }
}
