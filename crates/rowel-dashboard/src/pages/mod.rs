//! One module for each page, and for the parts that pages share.

mod agent_runs;
pub mod board;
mod daily_chart;
pub mod findings;
pub mod overview;
pub mod plan;
pub mod plan_file;
pub mod review;
mod route_forms;
pub mod routes;
pub mod runs;
mod search;
pub mod session;
pub mod sessions;
mod timeline;
mod transcript;
mod week;
pub mod workflow;

use axum::http::StatusCode;
use maud::html;

use crate::error::HttpError;
use crate::layout::Page;
use crate::markdown::render_markdown;

pub fn render_error_page(error: &HttpError) -> Page {
    let body = html! { p.notice.bad role="alert" { (error.message) } @if let Some(hint) = &error.hint { (render_markdown(&format!("Hint: {hint}"))) } };
    Page {
        section: "",
        title: match error.status {
            StatusCode::NOT_FOUND => "Not found".into(),
            _ => "That did not work".into(),
        },
        subtitle: html! {},
        body,
    }
}
