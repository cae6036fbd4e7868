//! The gateway's active chain, cooldowns and recent switches.

use maud::{Html, html};
use rowel_app::gateway::RouteQuery;
use rowel_core::format::{format_dollars, format_weekday_time};
use rowel_gateway::status::{ActiveCooldown, RouteExplanation, RoutingStatus};

use super::{route_forms, week};
use crate::charts::{get_usage_class, render_meter};
use crate::components::{
    render_badge, render_card, render_card_with_aside, render_empty_state, render_table,
    truncate_text,
};
use crate::context::RequestContext;
use crate::error::Result;
use crate::forms::Form;
use crate::layout::Page;
use crate::pagination::Pagination;

const MAX_SWITCH_COUNT: u32 = 200;
const PAGE_SIZE: usize = 8;

pub fn render_page(context: &RequestContext) -> Result<Page> {
    let next_request = RouteQuery {
        model: "auto",
        role: None,
        time: context.app.now().timestamp(),
    };
    let (status, explanation) = context
        .app
        .inspect_routes(MAX_SWITCH_COUNT, &next_request)?;
    context.add_warnings(&status.warnings);
    let slot = html! { @if let Some(slot) = &status.slot { span.badge.model { "slot " (slot) } } };
    let body = html! {
        (render_card_with_aside("Chain in force", slot, html! {
            @if let Some(chain) = &explanation { (render_chain(context, chain)) }
            @else if !status.chain.is_empty() { (render_wildcard_chain(&status)) }
            @else {
                (render_empty_state("No chain is set", html! { code { "rowel init" } " adds the providers that you have keys for. Then list their routes below." }))
            }
        }))
        div.columns { (render_card("Latest switches", render_switches(context, &status))) (render_card("Held back", render_unavailable_routes(context, &status))) }
        div.columns {
            @if !context.app.settings().fallback.slots.is_empty() { (week::render_week(context)) }
            @if !status.budgets.is_empty() { (render_card("Today's budgets", render_budgets(&status))) }
        }
        (render_card("Chains and slots", route_forms::render_chain_forms(context)))
        (render_card("Roles", route_forms::render_role_forms(context)))
    };
    Ok(Page {
        section: "routes",
        title: "Routes".into(),
        subtitle: html! { "Where the gateway sends a request, and where next when that fails" },
        body,
    })
}

fn render_chain(context: &RequestContext, chain: &RouteExplanation) -> Html {
    html! {
        ol.chain {
            @for route in &chain.routes {
                @let cooldown = chain.cooldowns.iter().find(|cooldown| cooldown.route == route.as_str() && (cooldown.key.is_none() || chain.next.as_ref() != Some(route)));
                @let skip = chain.skips.iter().find(|skip| skip.route == *route);
                @let is_next = chain.next.as_ref() == Some(route);
                @let (color_class, availability) = match (skip, cooldown) {
                    (Some(skip), _) => ("bad", skip.reason.clone()),
                    (_, Some(cooldown)) => ("warn", format!("{}{}, until {}", cooldown.key.as_ref().map_or(String::new(), |key| format!("{key}: ")), cooldown.cause, format_weekday_time(cooldown.until, context.app.now().time_zone()))),
                    _ if is_next => ("good", "next in line".into()),
                    _ => ("idle", "standing by".into()),
                };
                li class=(color_class) aria-current=[is_next.then_some("step")] {
                    small { (route.provider()) "/" } b { (route.model()) } " " small.key { (availability) }
                }
            }
        }
    }
}

/// Renders a chain that has no route for the model `auto`.
fn render_wildcard_chain(status: &RoutingStatus) -> Html {
    html! {
        ol.chain { @for route in &status.chain { li.idle { small { (route.provider()) "/" } b { (route.model()) } " " small.key { "with the requested model" } } } }
        p.note { "This chain has only wildcards. It is the fallback of a request that names a model; a request for " code { "auto" } " fails." }
    }
}

fn render_switches(context: &RequestContext, status: &RoutingStatus) -> Html {
    if status.switches.is_empty() {
        return render_empty_state(
            "No request has had to move",
            html! { "Send an agent through the gateway with " code { "rowel agent open AGENT" } "." },
        );
    }
    let pagination = Pagination::new(
        &context.parameters,
        "switches",
        PAGE_SIZE,
        status.switches.len(),
    );
    let newest_first: Vec<_> = status.switches.iter().rev().collect();
    let rows = html! {
        @for entry in pagination.get_page_items(&newest_first) {
            tr { td.wide { span.dim { (entry.from) } br; "→ " (entry.to) } td { (render_badge(entry.cause)) } td.dim { (context.format_date_time(entry.time)) } }
        }
    };
    pagination.render_list(
        &context.parameters,
        render_table(&["Move", "Cause", "When"], rows),
    )
}

fn render_unavailable_routes(context: &RequestContext, status: &RoutingStatus) -> Html {
    let format_end = |time| {
        format!(
            "until {}",
            format_weekday_time(time, context.app.now().time_zone())
        )
    };
    let cooldown_rows = status.cooldowns.iter().map(|entry| {
        html! { tr { td.wide { (entry.route) @if let Some(key) = &entry.key { br; small { (key) } } } td { (render_badge(entry.cause)) } td.dim { (format_end(entry.until)) } td { (render_lift_form(context, status, entry)) } } }
    });
    let skipped = status.skips.iter().rev().map(|entry| {
        html! { tr { td.wide { (entry.route) br; small { (truncate_text(&entry.reason, 200)) } } td { (render_badge("skipped")) } td.dim { (context.format_date_time(entry.time)) } td {} } }
    });
    let adjusted = status.adjustments.iter().map(|entry| {
        html! { tr { td.wide { (entry.route) br; small { (entry.adjustment) } } td { (render_badge("adjusted")) } td.dim { (format_end(entry.until)) } td {} } }
    });
    let rows: Vec<_> = cooldown_rows.chain(adjusted).chain(skipped).collect();
    if rows.is_empty() {
        return render_empty_state(
            "Nothing is cooling",
            html! { "A route that fails rests for a while, and is listed here." },
        );
    }
    let pagination = Pagination::new(&context.parameters, "cooldowns", PAGE_SIZE, rows.len());
    html! {
        (pagination.render_list(&context.parameters, render_table(&["Route or executor", "Cause", "When", "Action"], html! { @for row in pagination.get_page_items(&rows) { (row) } })))
        @if !status.adjustments.is_empty() { p.note { code { "rowel route clear" } " clears adjustments." } }
    }
}

/// Renders the button that lifts `cooldown`, unless its cause is a spent daily budget.
fn render_lift_form(
    context: &RequestContext,
    status: &RoutingStatus,
    cooldown: &ActiveCooldown,
) -> Html {
    let provider = cooldown.route.split_once('/').map(|(provider, _)| provider);
    let mut budgets = status.budgets.iter();
    if budgets.any(|budget| provider == Some(&budget.provider) && budget.is_exhausted()) {
        return html! { small { "budget spent" } };
    }
    let name = cooldown.format_name();
    Form::new(context, "clear-cooldown", &[("name", &name)])
        .with_version(cooldown.until.to_string())
        .render(
            "lift",
            html! { button aria-label={ "Lift the cooldown of " (name) } { "Lift" } },
        )
}

fn render_budgets(status: &RoutingStatus) -> Html {
    html! {
        @for budget in &status.budgets {
            @let share = if budget.is_exhausted() { 1.0 } else { budget.spent_usd / budget.budget_usd };
            (render_meter(&budget.provider, format!("{} of {}", format_dollars(budget.spent_usd), format_dollars(budget.budget_usd)), share, get_usage_class(share)))
        }
    }
}
