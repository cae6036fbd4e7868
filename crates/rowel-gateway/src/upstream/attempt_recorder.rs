//! Records the result of one attempt: cooldown, spend, metrics and usage.

use std::sync::Arc;

use http::HeaderMap;
use jiff::Timestamp;
use rowel_policy::failure::find_reset_time;
use rowel_policy::routing::ModelRoute;
use rowel_policy::{FailedAttempt, FailureCause};

use super::error::{UpstreamError, format_status_and_code};
use super::failure::RouteFailure;
use super::limits;
use super::response_processor::ResponseProcessor;
use super::usage_recorder::UsageRecorder;
use crate::budget_reservation::BudgetReservation;
use crate::config::GatewayConfig;
use crate::credential::CredentialId;
use crate::gateway::Gateway;
use crate::metrics::AttemptOutcome;
use crate::request_context::RequestContext;
use crate::run_meter::MeteredRequest;
use crate::shared_state::{CooldownScope, PendingRecord, ProbePermit};

pub struct AttemptRecorder {
    gateway: Arc<Gateway>,
    config: Arc<GatewayConfig>,
    route: ModelRoute,
    credential: Option<CredentialId>,
    usage_recorder: UsageRecorder,
    /// Whether the provider has responded with a successful status.
    is_accepted: bool,
    start_time: Timestamp,
    first_content: Option<Timestamp>,
    probe_permit: Option<ProbePermit>,
    /// Stays `ClientDisconnected` unless the attempt completes or fails.
    outcome: AttemptOutcome,
}

impl AttemptRecorder {
    pub fn new(
        context: &RequestContext,
        scope: &CooldownScope,
        reservation: Option<BudgetReservation>,
        metered_request: Option<MeteredRequest>,
    ) -> Self {
        let route = &scope.route;
        Self {
            gateway: context.gateway.clone(),
            config: context.config.clone(),
            route: route.clone(),
            credential: scope.credential.clone(),
            usage_recorder: UsageRecorder::new(context, route, reservation, metered_request),
            is_accepted: false,
            start_time: Timestamp::now(),
            first_content: None,
            probe_permit: context
                .gateway
                .shared_state
                .lock()
                .health
                .acquire_probe_permit(scope),
            outcome: AttemptOutcome::ClientDisconnected,
        }
    }

    pub(super) fn record_rate_limits(&self, context: &RequestContext, headers: &HeaderMap) {
        for limit in limits::parse_rate_limit_headers(
            headers,
            self.route.provider(),
            self.config.get_provider(&self.route).login,
            || context.get_account_id(),
        ) {
            self.gateway
                .shared_state
                .lock()
                .add_pending_record(PendingRecord::Limit(limit));
        }
    }

    pub(super) fn record_acceptance(&mut self) {
        self.is_accepted = true;
    }

    pub(super) fn record_first_content(&mut self) {
        self.first_content = Some(Timestamp::now());
        self.probe_permit = None;
    }

    pub(super) fn record_failure(
        mut self,
        error: UpstreamError,
        processor: &ResponseProcessor,
    ) -> RouteFailure {
        self.outcome = error
            .cause
            .map_or(AttemptOutcome::Rejected, AttemptOutcome::Failed);
        tracing::debug!(route = %self.route, status = error.api_error.status, cause = ?error.cause, "attempt failed before content");
        // An empty or invalid generation is billed too.
        let is_bad_generation = error.cause == Some(FailureCause::BadGeneration);
        if error.is_complete_empty_response() || is_bad_generation && self.is_accepted {
            self.record_usage(processor);
        }
        RouteFailure {
            route: self.route.clone(),
            credential: self.credential.clone(),
            started_at: self.start_time,
            error,
        }
    }

    /// Records a response that has ended. An interrupted one starts a cooldown, so that the agent's
    /// retry avoids the route.
    pub(super) fn record_completion(
        &mut self,
        processor: &ResponseProcessor,
        abort_cause: Option<FailureCause>,
    ) {
        self.record_usage(processor);
        let Some(api_error) = &processor.get_state().error else {
            self.outcome = AttemptOutcome::Ok;
            let mut state = self.gateway.shared_state.lock();
            return state.record_success(&self.get_scope(), self.start_time);
        };
        let cause = abort_cause.or_else(|| FailureCause::from_api_error(api_error, false));
        self.outcome = cause.map_or(AttemptOutcome::Rejected, AttemptOutcome::Failed);
        if let Some(cause) = cause {
            let now = Timestamp::now();
            let attempt = FailedAttempt {
                cause,
                started_at: self.start_time,
                ended_at: now,
                resets_at: find_reset_time(cause, api_error, |_| None, now),
            };
            let mut state = self.gateway.shared_state.lock();
            state.record_failure(&self.get_scope(), attempt, &self.config.settings.fallback);
        }
        // Only rowel's own message is certain not to quote the prompt.
        let summary = match abort_cause {
            Some(_) => api_error.message.clone(),
            None => format_status_and_code(api_error),
        };
        self.gateway.write_log(&format!(
            "{} failed mid-stream ({}): {}",
            self.route,
            cause.unwrap_or(FailureCause::Rejected),
            self.config.redact_secrets(&summary)
        ));
    }

    pub(super) fn record_disconnect(mut self, processor: &ResponseProcessor) {
        tracing::debug!(route = %self.route, "the client disconnected mid-stream");
        self.record_usage(processor);
    }

    fn get_scope(&self) -> CooldownScope {
        CooldownScope::new(&self.route, self.credential.clone())
    }

    fn record_usage(&mut self, processor: &ResponseProcessor) {
        (self.usage_recorder).record_response(processor, self.first_content);
        let signature_hashes = &processor.get_state().signature_hashes;
        if signature_hashes.is_empty() {
            return;
        }
        let provider_id =
            rowel_wire::ProviderId::from_base_url(&self.config.get_provider(&self.route).base_url);
        let mut state = self.gateway.shared_state.lock();
        for &hash in signature_hashes {
            state.record_issued_signature(hash, provider_id);
        }
    }
}

impl Drop for AttemptRecorder {
    fn drop(&mut self) {
        let may_be_billed = match self.outcome {
            AttemptOutcome::ClientDisconnected | AttemptOutcome::Failed(FailureCause::Timeout) => {
                true
            }
            AttemptOutcome::Failed(FailureCause::Transport | FailureCause::Empty) => {
                self.is_accepted
            }
            _ => false,
        };
        if may_be_billed {
            self.usage_recorder.record_lost_response();
        }
        let mut state = self.gateway.shared_state.lock();
        state
            .metrics
            .get_route_mut(&self.route)
            .record_outcome(self.outcome);
    }
}
