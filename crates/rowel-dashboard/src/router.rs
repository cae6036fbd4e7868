//! Maps paths to pages, forms and assets.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{from_fn, from_fn_with_state, map_request, map_response};
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use axum::routing::{MethodRouter, get};
use futures_util::StreamExt;

use crate::context::RequestContext;
use crate::error::{HttpError, Result};
use crate::handler::{self, PageRenderer};
use crate::layout::Page;
use crate::parameters::{FormParameters, MAX_FORM_BYTES};
use crate::state::DashboardState;
use crate::{middleware, pages};

type DashboardMethodRouter = MethodRouter<Arc<DashboardState>>;

const STYLE_SHEET: &str = concat!(
    include_str!("assets/style.css"),
    include_str!("assets/review.css")
);

/// The path and the content of each JavaScript module.
const SCRIPTS: &[(&str, &str)] = &[
    ("/comments.js", include_str!("assets/comments.js")),
    ("/connection.js", include_str!("assets/connection.js")),
    ("/fields.js", include_str!("assets/fields.js")),
    ("/live.js", include_str!("assets/live.js")),
    ("/patch.js", include_str!("assets/patch.js")),
    ("/pointer.js", include_str!("assets/pointer.js")),
    ("/shortcuts.js", include_str!("assets/shortcuts.js")),
    ("/transcript.js", include_str!("assets/transcript.js")),
];

pub fn build_router(state: Arc<DashboardState>) -> Router {
    let protect = |routes: Router<Arc<DashboardState>>| {
        routes
            .route_layer(from_fn(middleware::require_same_origin))
            .route_layer(from_fn_with_state(state.clone(), middleware::require_login))
    };
    let page_routes = Router::new()
        .route("/", serve_page(pages::overview::render_page))
        .route("/sessions", serve_page(pages::sessions::render_page))
        .route("/session", serve_page(pages::session::render_page))
        .route("/findings", serve_page(pages::findings::render_page))
        .route("/routes", serve_page(pages::routes::render_page))
        .route("/runs", serve_page(pages::runs::render_page))
        .route("/workflow", serve_page(pages::workflow::render_page))
        .route("/review", serve_page(pages::review::summary::render_page))
        .route(
            "/feature-run",
            serve_page(pages::review::feature::render_page),
        )
        .route("/task-review", serve_page(pages::review::task::render_page))
        .route("/plan", serve_page(pages::plan::render_page))
        .route("/plan-file", serve_page(pages::plan_file::render_page))
        .route("/plan-tasks", serve_page(pages::board::render_column_page))
        .route("/live", get(stream_changes));
    let login_route =
        protect(Router::new().route("/login", serve_page(reject_stale_login))).route_layer(
            from_fn_with_state(state.clone(), middleware::accept_login_key),
        );
    let script_routes = SCRIPTS
        .iter()
        .fold(Router::new(), |routes, (path, script)| {
            routes.route(path, serve_asset("text/javascript", script))
        });
    let routes = protect(page_routes)
        .merge(login_route)
        .route("/style.css", serve_asset("text/css", STYLE_SHEET))
        .route(
            "/icon.svg",
            serve_asset("image/svg+xml", include_str!("assets/icon.svg")),
        )
        .merge(script_routes)
        .fallback(respond_not_found)
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .with_state(state);
    // A layer runs after its own router has matched the path, so the rewrite needs an outer one.
    Router::new()
        .fallback_service(routes)
        .layer(map_request(middleware::strip_directory))
        .layer(map_response(middleware::add_security_headers))
}

fn serve_asset(content_type: &'static str, content: &'static str) -> DashboardMethodRouter {
    get(async move || ([(CONTENT_TYPE, content_type)], content))
        .head(respond_not_found)
        .fallback(respond_not_found)
}

/// Serves a page, and accepts the forms that are posted to its URL.
fn serve_page(render: PageRenderer) -> DashboardMethodRouter {
    get(move |State(state), Query(parameters)| handler::handle_get(state, render, parameters)).post(
        move |State(state), Query(parameters), FormParameters(fields)| {
            handler::handle_post(state, render, parameters, fields)
        },
    )
}

async fn stream_changes(State(state): State<Arc<DashboardState>>) -> impl IntoResponse {
    let change_counts = state.refresher.stream_change_counts();
    Sse::new(
        change_counts.map(|count| Ok::<_, Infallible>(Event::default().data(count.to_string()))),
    )
}

/// `uri` excludes the secret directory, which [`middleware::strip_directory`] has removed.
async fn respond_not_found(method: Method, uri: Uri) -> impl IntoResponse {
    let message = format!(
        "the dashboard has no route for {method} {:.80}\n",
        uri.path()
    );
    (StatusCode::NOT_FOUND, message)
}

fn reject_stale_login(_: &RequestContext) -> Result<Page> {
    Err(HttpError::bad_request(
        "the login link is from an earlier `rowel serve` process",
    ))
}
