//! Records what one attempt cost: its usage records, its metrics and its part of a daily budget.

use std::sync::Arc;

use jiff::Timestamp;
use rowel_policy::routing::ModelRoute;
use rowel_store::RunId;
use rowel_store::state::GatewayUsageRecord;
use rowel_wire::Usage;

use super::response_processor::{ResponseProcessor, ResponseState};
use crate::budget_reservation::BudgetReservation;
use crate::config::GatewayConfig;
use crate::gateway::Gateway;
use crate::pricing::{BilledRoute, PriceOptions};
use crate::request_context::RequestContext;
use crate::run_meter::MeteredRequest;
use crate::shared_state::{GatewayState, PendingRecord};

/// The approximate size of a streamed event's JSON without its text.
const EVENT_OVERHEAD_BYTES: usize = 200;
const BYTES_PER_TOKEN: usize = 4;

/// Dropping it without recording anything releases the attempt's reservation.
pub struct UsageRecorder {
    gateway: Arc<Gateway>,
    config: Arc<GatewayConfig>,
    route: ModelRoute,
    session: Option<String>,
    run_id: Option<RunId>,
    requested_options: PriceOptions,
    start_time: Timestamp,
    reservation: Option<BudgetReservation>,
    metered_request: Option<MeteredRequest>,
}

impl UsageRecorder {
    pub fn new(
        context: &RequestContext,
        route: &ModelRoute,
        reservation: Option<BudgetReservation>,
        metered_request: Option<MeteredRequest>,
    ) -> Self {
        Self {
            gateway: context.gateway.clone(),
            config: context.config.clone(),
            route: route.clone(),
            session: context.caller.session.clone(),
            run_id: context.caller.run_id.clone(),
            requested_options: PriceOptions::from_request(context, route),
            start_time: Timestamp::now(),
            reservation,
            metered_request,
        }
    }

    /// Records a response that has ended, completely or not.
    pub fn record_response(
        &mut self,
        processor: &ResponseProcessor,
        first_content_time: Option<Timestamp>,
    ) {
        let now = Timestamp::now();
        let response = processor.get_state();
        let (usage, billing) = (response.usage, &response.billing);
        let login = self.config.get_provider(&self.route).login;
        let options = self
            .requested_options
            .with_reported_tier(billing.tier, login);
        let response_id = processor.get_response_id();
        let billed_route = self.resolve_route(billing.fallback_model.as_deref(), options);
        let record = self.build_record(billed_route, usage, response_id.to_owned(), now);
        let additional_records: Vec<_> = (billing.additional_usage.iter().zip(1..))
            .map(|(additional, number): (_, u32)| {
                // The tier of a response does not apply to its advisor.
                let tier = options.tier.filter(|_| additional.model.is_none());
                let route = self.resolve_route(
                    additional.model.as_deref(),
                    PriceOptions { tier, ..options },
                );
                self.build_record(
                    route,
                    additional.usage,
                    format!("{response_id}:{number}"),
                    now,
                )
            })
            .collect();
        let cost = ([&record].into_iter().chain(&additional_records))
            .filter_map(|record| record.cost)
            .reduce(|sum, cost| sum + cost);
        tracing::debug!(route = %self.route, ?usage, ?cost, "response ended");
        let is_reported = processor.is_complete() && usage != Usage::default();
        if let Some(metered_request) = &self.metered_request {
            let lacks_usage = processor.is_complete() && !is_reported && !self.is_free(options);
            metered_request.record_cost(cost.filter(|_| !lacks_usage));
        }
        let unreported_usd = if is_reported {
            0.0
        } else {
            let estimated_usd = self.estimate_cost(options, usage, estimate_output(response), now);
            (estimated_usd - record.cost.unwrap_or_default()).max(0.0)
        };

        let time_to_first_content = first_content_time
            .unwrap_or(now)
            .duration_since(self.start_time);
        // One lock covers the records and the settlement, so they are written in one transaction.
        let mut state = self.gateway.shared_state.lock();
        (state.metrics.get_route_mut(&self.route)).record_response(
            usage,
            cost,
            time_to_first_content.as_secs_f64(),
        );
        for record in [record].into_iter().chain(additional_records) {
            state.add_pending_record(PendingRecord::Usage(record));
        }
        self.add_spend(&mut state, cost.unwrap_or_default(), unreported_usd, now);
        drop(state);
        self.reservation = None;
    }

    /// Charges the daily budget for an attempt that the provider probably worked on, and of which no
    /// response was recorded.
    pub fn record_lost_response(&mut self) {
        if self.reservation.is_some() {
            let now = Timestamp::now();
            let estimated_usd =
                self.estimate_cost(self.requested_options, Usage::default(), 0, now);
            self.add_spend(
                &mut self.gateway.shared_state.lock(),
                0.0,
                estimated_usd,
                now,
            );
            self.reservation = None;
        }
    }

    /// Returns whether the attempt's model has a price of zero, so that its usage does not matter.
    fn is_free(&self, options: PriceOptions) -> bool {
        let usage = Usage {
            input: 1,
            output: 1,
            ..Usage::default()
        };
        let route = self.resolve_route(None, options);
        route.compute_cost(&self.config, usage, self.start_time) == Some(0.0)
    }

    /// Returns the billing of `model` at the attempt's provider. `None` is the attempt's model.
    fn resolve_route(&self, model: Option<&str>, options: PriceOptions) -> BilledRoute {
        let other_route = model.and_then(|model| {
            format!("{}/{model}", self.route.provider())
                .parse::<ModelRoute>()
                .inspect_err(|_| tracing::debug!("ignoring an invalid model name in the usage"))
                .ok()
        });
        let route = other_route.as_ref().unwrap_or(&self.route);
        BilledRoute::resolve(&self.config, route, options, self.start_time)
    }

    fn build_record(
        &self,
        billed_route: BilledRoute,
        usage: Usage,
        response_id: String,
        now: Timestamp,
    ) -> GatewayUsageRecord {
        let BilledRoute { route, tier_name } = billed_route;
        let compute_cost =
            |route| (self.config).compute_cost(route, usage, tier_name, self.start_time);
        // Another model that has no price must not be free.
        let cost = compute_cost(&route)
            .or_else(|| (route != self.route).then(|| compute_cost(&self.route))?);
        GatewayUsageRecord {
            time: now,
            route,
            response_id,
            session_id: self.session.clone(),
            run_id: self.run_id.clone(),
            duration_ms: now.duration_since(self.start_time).as_millis() as i64,
            usage,
            cost,
            service_tier: tier_name.map(str::to_owned),
        }
    }

    /// Returns the probable cost of the attempt, or zero if its provider has no budget.
    fn estimate_cost(
        &self,
        options: PriceOptions,
        reported: Usage,
        received_tokens: i64,
        now: Timestamp,
    ) -> f64 {
        let Some(reservation) = &self.reservation else {
            return 0.0;
        };
        let duration_seconds = now.duration_since(self.start_time).as_secs_f64();
        let usage = reservation.estimate_usage(reported, received_tokens, duration_seconds);
        self.resolve_route(None, options)
            .compute_cost(&self.config, usage, self.start_time)
            .unwrap_or_default()
    }

    /// Adds to the provider's spend, and settles the reservation.
    fn add_spend(
        &self,
        state: &mut GatewayState,
        recorded_usd: f64,
        unreported_usd: f64,
        now: Timestamp,
    ) {
        let total_usd = recorded_usd + unreported_usd;
        if total_usd > 0.0 {
            let day_start = self.config.get_day_start(now);
            (state.spend).add_spend(self.route.provider(), total_usd, day_start);
        }
        if let Some(reservation) = &self.reservation {
            (state.spend).settle_reservation(reservation.get_id(), unreported_usd, now);
        }
    }
}

/// Estimates the output tokens that `response` has delivered. An event has at least one.
fn estimate_output(response: &ResponseState) -> i64 {
    let text_bytes =
        (response.body_bytes).saturating_sub(response.event_count * EVENT_OVERHEAD_BYTES);
    (response.event_count + text_bytes / BYTES_PER_TOKEN) as i64
}
