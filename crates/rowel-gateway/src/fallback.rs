//! The fallback loop: tries routes and their keys until one produces content or none is left.

mod failure_action;
mod records;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use rowel_policy::FailureCause;
use rowel_policy::adjustment::{RequestAdjustment, find_output_limit};
use rowel_policy::routing::ModelRoute;

use self::failure_action::FailureAction;
use crate::availability::check_availability;
use crate::budget_reservation::{Admission, admit_attempt};
use crate::credential::{CredentialId, SelectedCredential, select_credential};
use crate::keep_alive::PendingRoute;
use crate::request_context::RequestContext;
use crate::request_repair::RequestRepairs;
use crate::response::{self, GatewayResponse};
use crate::route_selector::RouteSelector;
use crate::run_meter::MeteredRequest;
use crate::shared_state::{CooldownScope, RouteAvailability};
use crate::skip_reason::SkipReason;
use crate::upstream::{self, AttemptRecorder, OutboundRequest, RouteFailure};

/// The attempts of one request.
pub struct FallbackLoop<'a> {
    context: &'a RequestContext<'a>,
    selector: RouteSelector<'a>,
    start_time: Instant,
    repairs: RequestRepairs,
    failures: Vec<RouteFailure>,
    /// The number of `failures` after which another attempt has started.
    handled_failure_count: usize,
    switch_count: usize,
    /// The keys that failed for this request, in pools that have others.
    excluded_keys: Vec<CooldownScope>,
    skipped: Vec<(ModelRoute, SkipReason)>,
    /// The routes whose budget other requests had reserved. They follow the routes that are ready.
    contended: Vec<ModelRoute>,
}

/// Where an attempt goes.
struct AttemptTarget<'a> {
    credential: SelectedCredential<'a>,
    adjustments: Vec<RequestAdjustment>,
    /// Whether no other route is ready.
    is_last: bool,
}

impl<'a> FallbackLoop<'a> {
    pub fn new(context: &'a RequestContext<'a>, selector: RouteSelector<'a>) -> Self {
        Self {
            context,
            selector,
            start_time: Instant::now(),
            repairs: RequestRepairs::default(),
            failures: Vec::new(),
            handled_failure_count: 0,
            switch_count: 0,
            excluded_keys: Vec::new(),
            skipped: Vec::new(),
            contended: Vec::new(),
        }
    }

    /// Returns the first response with content, or else the error that the client should receive.
    /// For a stream, `pending_route` is set to the route of each attempt.
    pub async fn run_attempts(mut self, pending_route: &PendingRoute) -> GatewayResponse {
        let context = self.context;
        while let Some((target, outbound)) = self.prepare_next_attempt() {
            let scope = &target.credential.scope;
            let route = &scope.route;
            if context.is_stream() {
                *pending_route.lock() = Some(route.clone());
            }
            let may_wait = target.is_last || self.contended.contains(route);
            let reservation = match admit_attempt(context, route, may_wait).await {
                Admission::Admitted(reservation) => reservation,
                Admission::Contended => {
                    self.contended.push(route.clone());
                    continue;
                }
                Admission::Rejected(reason) => {
                    self.record_skip(route.clone(), reason);
                    self.selector.exclude_route(route.clone());
                    continue;
                }
            };
            let metered_request = match MeteredRequest::admit(context) {
                Ok(metered_request) => metered_request,
                Err(message) => return upstream::build_refusal(context, message),
            };
            let recorder = AttemptRecorder::new(context, scope, reservation, metered_request);
            self.record_transition(scope);
            let timeout = self.get_attempt_timeout(&target);
            tracing::debug!(route = %scope, ?timeout, "route selected");
            let failure = match upstream::run_attempt(context, outbound, recorder, timeout).await {
                Ok(response) => {
                    self.record_success(scope);
                    return self
                        .finish_response(response::add_route_header(response, route), scope);
                }
                Err(failure) => *failure,
            };
            match self.handle_failure(&target, &failure) {
                FailureAction::Retry => {}
                FailureAction::Continue => self.failures.push(failure),
                FailureAction::Relay => {
                    tracing::debug!(%route, "returning the provider's error without fallback");
                    return self.finish_response(failure.into_response(context), scope);
                }
                FailureAction::Stop => {
                    self.failures.push(failure);
                    break;
                }
            }
        }
        self.build_final_error()
    }

    /// Returns the next target for which a request can be built, and records the skipped routes.
    fn prepare_next_attempt(&mut self) -> Option<(AttemptTarget<'a>, OutboundRequest)> {
        loop {
            let mut target = self.select_target()?;
            let scope = &target.credential.scope;
            if self
                .find_unhandled_failure()
                .is_some_and(|failure| failure.route != scope.route && !self.has_switch_left())
            {
                tracing::debug!("fallback.max_switches reached");
                return None;
            }
            let learned = std::mem::take(&mut target.adjustments);
            match (self.repairs).build_request(self.context, &target.credential, learned) {
                Ok((outbound, adjustments)) => {
                    target.adjustments = adjustments;
                    return Some((target, outbound));
                }
                // Another key may belong to the account that encrypted the history.
                Err(SkipReason::UnsupportedFeature(_)) if self.exclude_key(scope) => {}
                Err(reason) => {
                    self.record_skip(scope.route.clone(), reason);
                    self.selector.exclude_route(scope.route.clone());
                }
            }
        }
    }

    /// Selects a route and its credential, and records the unusable routes that precede it in the
    /// order of preference.
    fn select_target(&mut self) -> Option<AttemptTarget<'a>> {
        let context = self.context;
        let mut unusable = Vec::new();
        let state = context.gateway.shared_state.lock();
        let find_credential =
            |route: &ModelRoute| select_credential(context, route, &state, &self.excluded_keys);
        let selected = self.selector.select_next_route(|route| {
            let mut availability = check_availability(context, route, &state, &self.failures)
                .map_err(|reason| unusable.push((route.clone(), reason)))
                .ok()?;
            if state.health.has_cooldowns() {
                availability = availability.max(find_credential(route)?.availability);
            }
            if self.contended.contains(route) {
                availability = availability.max(RouteAvailability::CoolingDown(Timestamp::MIN));
            }
            Some(availability)
        });
        let target = selected.and_then(|selected| {
            Some(AttemptTarget {
                credential: find_credential(&selected.route)?,
                adjustments: (state.adjustments).list_adjustments(&selected.route, Timestamp::now),
                is_last: selected.is_last,
            })
        });
        drop(state);
        if let Some(target) = &target
            && !unusable.is_empty()
        {
            let order = self.selector.list_remaining_routes();
            let find_index = |route: &ModelRoute| order.iter().position(|other| other == route);
            let selected_index = find_index(&target.credential.scope.route);
            unusable.retain(|(route, _)| find_index(route) < selected_index);
        }
        for (route, reason) in unusable {
            self.record_skip(route, reason);
        }
        target
    }

    fn has_switch_left(&self) -> bool {
        self.switch_count < self.context.config.settings.fallback.max_switches
    }

    fn find_unhandled_failure(&self) -> Option<&RouteFailure> {
        self.failures.get(self.handled_failure_count)
    }

    /// Returns the time limit for the first content, if the request could fall back after it.
    fn get_attempt_timeout(&self, target: &AttemptTarget) -> Option<Duration> {
        let settings = &self.context.config.settings.fallback;
        if target.is_last
            || !self.has_switch_left()
            || !settings.is_enabled_for(FailureCause::Timeout)
        {
            return None;
        }
        let timeout = if self.context.is_stream() {
            settings.first_token_timeout
        } else {
            settings.get_response_timeout(find_output_limit(self.context.request.get_root()))
        };
        Some(timeout.unsigned_abs())
    }

    /// Returns the most useful error of a request that no route served.
    fn build_final_error(mut self) -> GatewayResponse {
        let context = self.context;
        let primary_route = self.selector.get_primary_route().clone();
        self.failures.extend(self.find_primary_cooldown());
        let state = context.gateway.shared_state.lock();
        let session_route = state
            .sessions
            .fallbacks
            .peek(&context.fallback_key)
            .cloned();
        drop(state);
        let (mut response, route) = upstream::build_exhausted_response(
            context,
            upstream::FailedRequest {
                failures: self.failures,
                skipped: &self.skipped,
                primary_route: &primary_route,
                session_route: session_route.as_ref(),
            },
        );
        if route.is_some_and(|route| {
            route != primary_route && context.config.get_provider(&route).login.is_none()
        }) {
            upstream::remove_subscription_headers(response.headers_mut());
        }
        response
    }

    /// Returns the cooldown of the primary route as a failure, if `max_switches` or `on` ended the
    /// request before that route was tried.
    fn find_primary_cooldown(&self) -> Option<RouteFailure> {
        let route = self.selector.get_primary_route();
        if self.failures.iter().any(|failure| failure.route == *route)
            || self.skipped.iter().any(|(other, _)| other == route)
        {
            return None;
        }
        let state = self.context.gateway.shared_state.lock();
        let scope = select_credential(self.context, route, &state, &[])?.scope;
        let cooldown = [scope.without_credential(), scope]
            .iter()
            .filter_map(|scope| state.health.find_cooldown(scope).copied())
            .filter(|cooldown| cooldown.until > Timestamp::now())
            .max_by_key(|cooldown| cooldown.until)?;
        Some(RouteFailure::from_cooldown(route, &cooldown))
    }

    /// Removes another provider's subscription headers, which the agent would show as its own quota.
    fn finish_response(
        &self,
        mut response: GatewayResponse,
        scope: &CooldownScope,
    ) -> GatewayResponse {
        let is_login = matches!(scope.credential, Some(CredentialId::Login(_)));
        // An agent with a login cannot send the local token as its API key.
        let has_login = || (self.context.inbound.head.headers).contains_key("x-rowel-token");
        if !is_login && (scope.route != *self.selector.get_primary_route() || has_login()) {
            upstream::remove_subscription_headers(response.headers_mut());
        }
        response
    }
}
