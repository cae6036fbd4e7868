//! Responds to the request of a page, and to a form that is posted to it.

use std::rc::Rc;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};

use crate::context::RequestContext;
use crate::error::Result;
use crate::forms::{self, FormResult, Refusal, Submission};
use crate::layout::{self, Page};
use crate::pages;
use crate::parameters::RequestParameters;
use crate::state::DashboardState;

pub type PageRenderer = fn(&RequestContext) -> Result<Page>;

/// The query parameter with the idempotency key of the form whose result a page shows.
const RESULT_PARAMETER: &str = "result";

pub async fn handle_get(
    state: Arc<DashboardState>,
    render: PageRenderer,
    mut parameters: RequestParameters,
) -> Response {
    run_blocking(state, move |state| {
        let form_result = (parameters.remove(RESULT_PARAMETER))
            .and_then(|key| state.form_results.get_message(&key))
            .map(FormResult::Accepted);
        let (status, html) = render_document(state, render, parameters, form_result);
        (status, html).into_response()
    })
    .await
}

/// Redirects to the page if the form is accepted, and otherwise renders the page with the error.
pub async fn handle_post(
    state: Arc<DashboardState>,
    render: PageRenderer,
    mut parameters: RequestParameters,
    fields: RequestParameters,
) -> Response {
    run_blocking(state, move |state| {
        parameters.remove(RESULT_PARAMETER);
        let submission = match Submission::new(fields) {
            Ok(submission) => submission,
            Err(error) => return (error.status, error.message).into_response(),
        };
        let refresh_state = state.refresher.get_state();
        let result =
            RequestContext::new(&state.environment, parameters.clone(), refresh_state, None)
                .and_then(|context| forms::submit_form(&context, &submission, &state.form_results));
        let Err(error) = result else {
            let url = parameters.build_url(&[(RESULT_PARAMETER, submission.get_idempotency_key())]);
            return Redirect::to(&url).into_response();
        };
        let status = error.status;
        let refusal = FormResult::Refused(Refusal::new(submission, error));
        let (_, html) = render_document(state, render, parameters, Some(refusal));
        (status, html).into_response()
    })
    .await
}

/// Runs `handle` off the gateway's thread, so that no page delays a stream.
async fn run_blocking(
    state: Arc<DashboardState>,
    handle: impl FnOnce(&DashboardState) -> Response + Send + 'static,
) -> Response {
    state.refresher.request_refresh();
    let task = tokio::task::spawn_blocking(move || handle(&state));
    task.await.unwrap_or_else(|error| {
        tracing::debug!(
            is_panic = error.is_panic(),
            "a page's task ended without a response"
        );
        let message = "cannot render the page\n";
        (StatusCode::INTERNAL_SERVER_ERROR, message).into_response()
    })
}

/// Renders the page, or else its error, inside the layout.
fn render_document(
    state: &DashboardState,
    render: PageRenderer,
    parameters: RequestParameters,
    form_result: Option<FormResult>,
) -> (StatusCode, Html<String>) {
    let form_result = form_result.map(Rc::new);
    let mut refresh_state = state.refresher.get_state();
    let mut warnings = Vec::new();
    let context = RequestContext::new(
        &state.environment,
        parameters.clone(),
        refresh_state.clone(),
        form_result.clone(),
    );
    let page = context.and_then(|context| {
        let page = render(&context);
        warnings = context.get_warnings();
        page
    });
    let (status, page) = match page {
        Ok(page) => (StatusCode::OK, page),
        Err(error) => {
            // No notice repeats the error.
            (refresh_state.error).take_if(|message| *message == error.message);
            warnings.retain(|message| *message != error.message);
            (error.status, pages::render_error_page(&error))
        }
    };
    let form_result = forms::render_result(form_result.as_deref());
    let html = layout::render_layout(&page, &parameters, &refresh_state, &warnings, form_result);
    (status, Html(html.into_string()))
}
