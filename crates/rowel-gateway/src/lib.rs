//! An HTTP proxy that retries an agent's request on another model when a model fails.
//!
//! A [`Server`] accepts connections for a [`Gateway`]. A request passes through these modules:
//!
//! 1. `api` authenticates it, and `inbound` reads it and identifies the caller.
//! 2. `request_handler` resolves its role and its route plan.
//! 3. `fallback` tries routes in the order that `route_selector` and `availability` determine.
//!    `credential` selects each route's key, and `request_repair` changes a rejected request.
//! 4. `upstream` makes each attempt. It buffers the provider's response until the first content, so
//!    that an earlier failure falls back without the client noticing.
//!
//! `buffering` bounds the memory of bodies, and moves work on large ones off the serving thread.
//! `shared_state` holds the cooldowns, sessions and spend that outlive a request, and the
//! [`StateSyncThread`] writes them to `state.db` off the request path. [`status`] serves CLI
//! commands and needs no running gateway, and neither does [`probe`], which tests the providers.

mod access;
mod api;
mod api_key;
mod availability;
mod budget_reservation;
mod buffering;
mod config;
mod credential;
mod error;
mod fallback;
mod gateway;
mod http_client;
mod inbound;
mod keep_alive;
mod metrics;
mod model_list;
mod pass_through;
mod pricing;
pub mod probe;
mod provider_access;
mod request_context;
mod request_handler;
mod request_repair;
mod response;
mod route_model;
mod route_selector;
mod run_meter;
mod server;
mod shared_state;
mod skip_reason;
mod state_sync;
pub mod status;
mod token_count;
mod token_source;
mod upstream;

use std::sync::Arc;

use rowel_store::{DataDirectory, Environment};

pub use self::error::Error;
pub use self::gateway::{Gateway, LogCallback};
pub use self::response::{GatewayResponse, ResponseBody, build_text_response};
pub use self::run_meter::{RunMeter, format_run_token};
pub use self::server::{
    DEFAULT_ADDRESS, ListenError, Server, format_local_url, serve_in_background,
};
pub use self::state_sync::StateSyncThread;

impl Gateway {
    /// Loads the settings and `state.db`, and creates a gateway that accepts `token`.
    ///
    /// The gateway writes records and reloads settings until the returned [`StateSyncThread`] is
    /// dropped.
    pub fn start(
        environment: &Environment,
        token: String,
        log: LogCallback,
    ) -> Result<(Arc<Self>, StateSyncThread), Error> {
        let directory = DataDirectory::create_if_missing(environment)?;
        // Computed first, so that a change during the load causes a reload.
        let fingerprint = config::compute_fingerprint(environment, &directory);
        let gateway = Arc::new(Self::load(environment, &directory, token, log)?);
        let sync_thread =
            StateSyncThread::start(gateway.clone(), environment.clone(), directory, fingerprint)?;
        Ok((gateway, sync_thread))
    }
}
