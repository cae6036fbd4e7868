//! A table of dispatched runs, with the executors of their attempts.

use std::ops::Range;

use maud::{Html, html};
use rowel_app::runs::{RunList, RunWithUsage};
use rowel_history::format;
use rowel_policy::AgentOutcome;
use rowel_store::state::{AgentRun, RunAttempt};

use crate::components::{
    build_session_url, format_logged_cost, render_badge, render_role_badge, render_table,
    truncate_text,
};
use crate::context::RequestContext;
use crate::pagination::Pagination;
use crate::parameters::build_url;

const PAGE_SIZE: usize = 25;

/// Returns the range of the requested page.
pub fn select_page(context: &RequestContext, total_count: usize) -> Range<usize> {
    build_pagination(context, total_count).get_range()
}

fn build_pagination(context: &RequestContext, total_count: usize) -> Pagination {
    Pagination::new(&context.parameters, "runs", PAGE_SIZE, total_count)
}

/// Renders the runs of the current page, and the links to the other pages.
pub fn render_run_table(context: &RequestContext, list: &RunList) -> Html {
    let rows = html! {
        @for RunWithUsage { run, usage } in &list.runs {
            tr {
                td.wide {
                    div.line {
                        // Without usage, no log of the run has been imported.
                        a href=[usage.map(|_| build_sessions_url(run))] { (truncate_text(&run.title, 140)) }
                        @if let Some(name) = &run.role { (render_role_badge(name)) }
                    }
                }
                td.steps { (render_executors(run)) }
                td { (render_badge(run.format_status())) }
                td.dim { (context.format_date_time(run.started)) }
                td.number.dim { (run.get_elapsed_ms(context.app.now().timestamp()).map(format::format_duration).unwrap_or_default()) }
                td.number { (format_logged_cost(usage.as_ref())) }
            }
        }
    };
    let table = render_table(
        &["Job", "Executors", "Outcome", "Started", "#Time", "#Cost"],
        rows,
    );
    build_pagination(context, list.total_count).render_list(&context.parameters, table)
}

/// Returns the URL of the only session of `run`, or else of the list of its sessions.
pub fn build_sessions_url(run: &AgentRun) -> String {
    // An attempt that was steered continues the session of the one before it.
    let is_same_session = |left: &RunAttempt, right: &RunAttempt| {
        (&left.agent, &left.session) == (&right.agent, &right.session)
    };
    let session_url = (run.attempts.first())
        .filter(|first| {
            run.attempts
                .iter()
                .all(|attempt| is_same_session(first, attempt))
        })
        .and_then(|first| Some(build_session_url(&first.agent, first.session.as_ref()?)));
    session_url.unwrap_or_else(|| build_url("sessions", &[("run", &run.id)]))
}

/// Renders the executor of each attempt, with the reason for the next attempt.
pub fn render_executors(run: &AgentRun) -> Html {
    html! {
        @for (index, attempt) in run.attempts.iter().enumerate() {
            @if index > 0 { " → " }
            span.whole {
                (attempt.executor)
                @if let Some(cause) = attempt.outcome.filter(|outcome| index + 1 < run.attempts.len() || matches!(outcome, AgentOutcome::Exhausted(_))) { " " (render_badge(cause)) }
            }
        }
    }
}
