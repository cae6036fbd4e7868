//! Login, origin and security-header checks around the routes.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Query, Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, ORIGIN, REFERRER_POLICY, SET_COOKIE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::{DOCTYPE, html};

use crate::layout;
use crate::parameters::RequestParameters;
use crate::state::DashboardState;

const CSP_HEADER_VALUE: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                                form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The request's path up to and including its last slash.
#[derive(Clone)]
pub struct RequestDirectory(String);

/// Moves the directory of the request's path to a [`RequestDirectory`] extension.
///
/// All pages are in one secret directory and link to each other by relative URLs. The router never
/// sees that directory, because it would not compare it in constant time.
pub async fn strip_directory(mut request: Request) -> Result<Request, StatusCode> {
    let uri = request.uri();
    let (directory, name) = uri.path().rsplit_once('/').ok_or(StatusCode::NOT_FOUND)?;
    let directory = RequestDirectory(format!("{directory}/"));
    let uri = format!("/{name}?{}", uri.query().unwrap_or_default());
    *request.uri_mut() = uri.parse().map_err(|_| StatusCode::BAD_REQUEST)?;
    request.extensions_mut().insert(directory);
    Ok(request)
}

/// Sets the cookie and redirects to the base path if a GET request has the login key.
pub async fn accept_login_key(
    State(state): State<Arc<DashboardState>>,
    Query(parameters): Query<RequestParameters>,
    request: Request,
    next: Next,
) -> Response {
    let login = &state.login;
    if request.method() != Method::GET || !login.is_valid_key(parameters.get("key")) {
        return next.run(request).await;
    }
    let cookie = [(SET_COOKIE, login.build_cookie_header())];
    if may_be_cross_site_navigation(request.headers()) {
        return (cookie, Html(render_redirect_page(login.get_base_path()))).into_response();
    }
    (cookie, Redirect::to(login.get_base_path())).into_response()
}

/// Returns true for a browser's request of a page, unless the user entered its URL.
fn may_be_cross_site_navigation(headers: &HeaderMap) -> bool {
    let get_header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    get_header("accept").is_some_and(|types| types.contains("text/html"))
        && get_header("sec-fetch-site") != Some("none")
}

/// A browser withholds a `SameSite=Strict` cookie from the redirects of a navigation that another
/// site began. This page begins a new navigation, from the dashboard's own site.
fn render_redirect_page(path: &str) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="color-scheme" content="light dark";
                meta http-equiv="refresh" content={ "0; url=" (path) };
                title { "rowel" }
            }
            body { a href=(path) { "Open the dashboard" } }
        }
    };
    page.into_string()
}

/// Responds with the locked page unless the request has the base path and the cookie.
pub async fn require_login(
    State(state): State<Arc<DashboardState>>,
    Extension(RequestDirectory(directory)): Extension<RequestDirectory>,
    request: Request,
    next: Next,
) -> Response {
    if state.login.is_authenticated(&directory, request.headers()) {
        return next.run(request).await;
    }
    tracing::debug!(
        page = request.uri().path(),
        "rejecting an unauthenticated request"
    );
    (
        StatusCode::UNAUTHORIZED,
        Html(layout::render_locked_page().into_string()),
    )
        .into_response()
}

/// Allows only GET, and POST with an `Origin`. The listener has rejected every foreign `Origin`.
pub async fn require_same_origin(request: Request, next: Next) -> Response {
    match *request.method() {
        Method::GET => next.run(request).await,
        Method::POST if request.headers().contains_key(ORIGIN) => next.run(request).await,
        _ => {
            let message = "only GET and same-origin POST requests are allowed\n";
            (StatusCode::FORBIDDEN, message).into_response()
        }
    }
}

pub async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, CSP_HEADER_VALUE),
        // Another origin must not learn the base path. With no referrer at all, a browser would
        // send a form's Origin as `null`.
        (REFERRER_POLICY, "same-origin"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}
