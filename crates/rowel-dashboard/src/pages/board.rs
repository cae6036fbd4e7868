//! Tasks by status: the first tasks of each column, or one whole column.

use maud::{Html, html};
use rowel_app::plan::list_open_blockers;
use rowel_history::format;
use rowel_plan::{Backlog, FeatureId, Status, Task, TaskFilter};

use crate::components::{build_plan_file_url, render_badge, truncate_text};
use crate::context::RequestContext;
use crate::error::Result;
use crate::layout::Page;
use crate::pagination::Pagination;
use crate::parameters::build_url;

const COLUMNS: [Status; 6] = [
    Status::Backlog,
    Status::Todo,
    Status::Wip,
    Status::Testing,
    Status::Blocked,
    Status::Done,
];
const MAX_COLUMN_TASK_COUNT: usize = 6;
const PAGE_SIZE: usize = 60;

/// Returns the tasks with `status`. Closed tasks are ordered newest first.
fn list_column_tasks<'p>(
    backlog: &'p Backlog,
    feature: Option<&FeatureId>,
    status: Status,
) -> Result<Vec<&'p Task>> {
    let filter = TaskFilter {
        statuses: vec![status],
        feature: feature.cloned(),
        ..TaskFilter::default()
    };
    let mut tasks = backlog.filter_tasks(&filter)?;
    if !status.is_open() {
        tasks.reverse();
    }
    Ok(tasks)
}

pub fn render_board(backlog: &Backlog, feature: Option<&FeatureId>) -> Result<Html> {
    let build_column_url = |status: Status| {
        build_url(
            "plan-tasks",
            &[
                ("status", &status.to_string()),
                ("feature", feature.map_or("", FeatureId::as_str)),
            ],
        )
    };
    let cancelled = list_column_tasks(backlog, feature, Status::Cancelled)?.len();
    Ok(html! {
        div.board {
            @for status in COLUMNS {
                @let tasks = list_column_tasks(backlog, feature, status)?;
                section {
                    h2 { (render_badge(status)) " " small { (format::format_count(tasks.len())) } }
                    @if !tasks.is_empty() { div.tickets { @for task in tasks.iter().take(MAX_COLUMN_TASK_COUNT) { (render_task_card(backlog, task)) } } }
                    @if tasks.len() > MAX_COLUMN_TASK_COUNT {
                        a.more href=(build_column_url(status)) {
                            (format::format_count(tasks.len() - MAX_COLUMN_TASK_COUNT)) " more" span.spoken { " in " (status) }
                        }
                    }
                }
            }
        }
        @if cancelled > 0 { p { a.more href=(build_column_url(Status::Cancelled)) { (format::format_count(cancelled)) " cancelled" } } }
    })
}

pub fn render_column_page(context: &RequestContext) -> Result<Page> {
    let status = context
        .parameters
        .parse_value("status")?
        .unwrap_or(Status::Todo);
    let backlog = context.take_result(context.app.load_backlog())?;
    let feature = context.parameters.parse_value::<FeatureId>("feature")?;
    let tasks = list_column_tasks(&backlog, feature.as_ref(), status)?;
    let pagination = Pagination::new(&context.parameters, "tasks", PAGE_SIZE, tasks.len());
    Ok(Page {
        section: "plan",
        title: format!("Tasks in {status}"),
        subtitle: html! { (format::pluralize(tasks.len(), "task")) @if let Some(feature) = &feature { " of " a href=(build_plan_file_url(feature)) { (feature) } } },
        body: pagination.render_list(
            &context.parameters,
            html! { div.tickets { @for task in pagination.get_page_items(&tasks) { (render_task_card(&backlog, task)) } } },
        ),
    })
}

fn render_task_card(backlog: &Backlog, task: &Task) -> Html {
    html! {
        a.ticket href=(build_plan_file_url(task.wbs)) {
            (truncate_text(&task.name, 120)) " "
            small {
                (task.wbs)
                @if let Some(run) = &task.run { " " (render_badge(run.state)) " " span.whole { "on " (run.branch) } }
                @else if let Some(feature) = &task.feature { " · " (feature) }
                @if let Some(blocker) = list_open_blockers(backlog, task).first() { " · waits on " (blocker) }
            }
        }
    }
}
