//! Lets the process that embeds a gateway admit and count the requests of each of its agent runs.

use std::sync::{Arc, Weak};

use rowel_store::RunId;

use crate::gateway::Gateway;
use crate::request_context::RequestContext;

/// Separates the gateway's token from the id of a run.
pub(crate) const RUN_TOKEN_SEPARATOR: &str = ".run-";

/// Returns the form of `token` that attributes each request to `run`, also for a client that can
/// send no header of its own.
pub fn format_run_token(token: &str, run: &RunId) -> String {
    format!("{token}{RUN_TOKEN_SEPARATOR}{run}")
}

/// Receives the attempts of one run. It is called on the request path, so it must not block.
pub trait RunMeter: Send + Sync {
    /// Is called before each attempt. An error is the message with which the request is refused.
    fn start_request(&self) -> Result<(), String>;

    /// Receives the cost of a response in USD, or `None` if it is unknown, before the client can
    /// send its next request.
    fn record_cost(&self, cost_usd: Option<f64>);

    /// Is called once for each attempt that was admitted.
    fn end_request(&self);
}

/// An admitted attempt, which ends when it is dropped.
pub struct MeteredRequest(Arc<dyn RunMeter>);

impl MeteredRequest {
    /// Returns `None` if the request belongs to no run that has a meter.
    pub fn admit(context: &RequestContext) -> Result<Option<Self>, String> {
        let meter = (context.caller.run_id.as_ref())
            .and_then(|run| context.gateway.run_meters.lock().get(run)?.upgrade());
        let Some(meter) = meter else { return Ok(None) };
        meter.start_request()?;
        Ok(Some(Self(meter)))
    }

    pub fn record_cost(&self, cost_usd: Option<f64>) {
        self.0.record_cost(cost_usd);
    }
}

impl Drop for MeteredRequest {
    fn drop(&mut self) {
        self.0.end_request();
    }
}

impl Gateway {
    /// Passes the requests of `run` to `meter`, for as long as that exists.
    pub fn set_run_meter(&self, run: RunId, meter: Weak<dyn RunMeter>) {
        let mut meters = self.run_meters.lock();
        meters.retain(|_, meter| meter.strong_count() > 0);
        meters.insert(run, meter);
    }
}
