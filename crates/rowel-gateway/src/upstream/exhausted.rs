//! Selects the error that a client receives when no route serves its request.

use jiff::Timestamp;
use rowel_policy::failure::is_subscription_quota_error;
use rowel_policy::routing::ModelRoute;
use rowel_policy::{FailureCause, GatewayErrorCode};
use rowel_wire::{ApiError, Protocol};

use super::failure::RouteFailure;
use super::headers::is_own_vendor;
use super::subscription::{build_quota_response, forbid_retry};
use crate::request_context::RequestContext;
use crate::response::{self, GatewayResponse};
use crate::skip_reason::SkipReason;

pub struct FailedRequest<'r> {
    pub failures: Vec<RouteFailure>,
    pub skipped: &'r [(ModelRoute, SkipReason)],
    pub primary_route: &'r ModelRoute,
    /// The fallback route that last served the session, if any.
    pub session_route: Option<&'r ModelRoute>,
}

/// How useful a failure is to the agent, from most to least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FailureRank {
    /// The agent's subscription is spent. The agent shows when it resets.
    SpentSubscription,
    /// The agent retries or compacts.
    Transient,
    /// The agent would get this without rowel: a rejected login, or the quota of its first route.
    Direct,
    /// A rejected key, or the quota of a fallback route.
    Persistent,
    /// The route rejected the request as invalid.
    Rejected,
}

impl FailedRequest<'_> {
    /// Returns the index and the rank of the most useful failure.
    fn select_failure(&self, context: &RequestContext) -> Option<(usize, FailureRank)> {
        let is_transient = |failure: &RouteFailure| {
            (failure.error.cause).is_some_and(|cause| !cause.is_persistent())
        };
        // A session that runs on a fallback route outlasts that route's brief outage.
        let can_resume = (self.failures.iter())
            .any(|failure| Some(&failure.route) == self.session_route && is_transient(failure));
        let ranked = self.failures.iter().enumerate().map(|(index, failure)| {
            let route = &failure.route;
            let is_login = context.config.get_provider(route).login.is_some();
            let is_primary = route == self.primary_route;
            let rank = match failure.error.cause {
                None => FailureRank::Rejected,
                Some(FailureCause::Quota) if is_login && !can_resume => {
                    FailureRank::SpentSubscription
                }
                _ if is_transient(failure) => FailureRank::Transient,
                Some(cause) if is_login || is_primary && cause == FailureCause::Quota => {
                    FailureRank::Direct
                }
                Some(_) => FailureRank::Persistent,
            };
            // Of the keys of one route, the one that resets first.
            let route_index = self.failures.iter().position(|other| other.route == *route);
            let reset_time = failure.error.reset_time.unwrap_or(Timestamp::MAX);
            (rank, !is_primary, route_index, reset_time, index)
        });
        ranked.min().map(|(rank, .., index)| (index, rank))
    }

    /// Returns the error code and each route's reason. `describe` formats one failure.
    fn format_message(&self, describe: impl Fn(&RouteFailure) -> String) -> String {
        let tried = self.failures.iter().map(|failure| {
            let cause = failure.get_reported_cause();
            let reset_suffix = (failure.error.reset_time)
                .filter(|_| cause == FailureCause::Quota)
                .map_or_else(String::new, |time| format!(" (resets at {time:.0})"));
            let name = failure.format_name();
            format!("{name} ({cause}): {}{reset_suffix}", describe(failure))
        });
        let skipped =
            (self.skipped.iter()).map(|(route, reason)| format!("{route} was skipped: {reason}"));
        let reasons: Vec<_> = tried.chain(skipped).collect();
        let code = self.select_error_code();
        format!("[{code}] all routes failed: {}", reasons.join("; "))
    }

    fn has_budget_skip(&self) -> bool {
        (self.skipped.iter()).any(|(_, reason)| reason.is_budget_limit())
    }

    fn select_error_code(&self) -> GatewayErrorCode {
        let has_cause =
            |cause| (self.failures.iter()).any(|failure| failure.error.cause == Some(cause));
        let has_unsupported_feature = (self.skipped.iter())
            .any(|(_, reason)| matches!(reason, SkipReason::UnsupportedFeature(_)));
        if has_cause(FailureCause::Quota) {
            GatewayErrorCode::QuotaExhausted
        } else if has_unsupported_feature && !has_cause(FailureCause::Auth) {
            GatewayErrorCode::UnsupportedRequest
        } else if self.has_budget_skip() {
            GatewayErrorCode::QuotaExhausted
        } else {
            GatewayErrorCode::NoUsableRoute
        }
    }
}

/// Returns the most useful error, and the route that it is from.
pub fn build_exhausted_response(
    context: &RequestContext,
    mut request: FailedRequest,
) -> (GatewayResponse, Option<ModelRoute>) {
    let selected = request.select_failure(context);
    let is_relayed = |(index, rank): (usize, FailureRank)| match rank {
        FailureRank::Transient => true,
        FailureRank::Rejected => !request.has_budget_skip(),
        FailureRank::Persistent => false,
        _ => is_recognized_by_agent(context, &request.failures[index]),
    };
    let relayed = selected.filter(|selected| is_relayed(*selected));
    if !matches!(
        relayed,
        Some((_, FailureRank::Transient | FailureRank::Rejected))
    ) {
        let line =
            request.format_message(|failure| failure.error.format_log_summary(context.config));
        context.gateway.write_log(&line);
    }
    if let Some((index, _)) = relayed {
        let failure = request.failures.swap_remove(index);
        let route = failure.route.clone();
        return (failure.into_response(context), Some(route));
    }

    let message = request.format_message(|failure| failure.format_summary(context.config));
    let quota_response = selected
        .filter(|(_, rank)| *rank <= FailureRank::Direct)
        .and_then(|(index, _)| build_quota_response(context, &request.failures[index], &message));
    let response =
        quota_response.unwrap_or_else(|| build_terminal_response(context, &request, message));
    match selected {
        Some((index, _)) => {
            let route = request.failures.swap_remove(index).route;
            (response::add_route_header(response, &route), Some(route))
        }
        None => (response, None),
    }
}

/// Returns whether the agent interprets the provider's own response to a persistent failure.
fn is_recognized_by_agent(context: &RequestContext, failure: &RouteFailure) -> bool {
    let error = &failure.error;
    error.original_response.is_some()
        && (is_own_vendor(context, &failure.route)
            || context.caller.agent.is_some() && is_subscription_quota_error(&error.api_error))
}

/// Builds an error that the client does not retry.
fn build_terminal_response(
    context: &RequestContext,
    request: &FailedRequest,
    message: String,
) -> GatewayResponse {
    let is_invalid_request = request.failures.is_empty()
        && (request.skipped.iter()).all(|(_, reason)| reason.is_conversion_error());
    if is_invalid_request {
        return build_final_response(context, 400, message);
    }
    build_refusal(context, message)
}

/// Builds the error for a valid request that must not be sent again.
pub fn build_refusal(context: &RequestContext, message: String) -> GatewayResponse {
    // Codex retries everything but a 400. The other agents stop at a 402.
    let status = match context.get_client_protocol() {
        Protocol::Responses => 400,
        _ => 402,
    };
    build_final_response(context, status, message)
}

fn build_final_response(context: &RequestContext, status: u16, message: String) -> GatewayResponse {
    let error = ApiError::new(status, message);
    forbid_retry(response::build_error_response(
        context.get_client_protocol(),
        &error,
    ))
}
