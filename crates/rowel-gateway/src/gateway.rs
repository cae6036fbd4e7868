//! The state that the server, the requests and the sync thread share.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use http::{HeaderMap, Uri};
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use rowel_core::format::format_dollars;
use rowel_store::{DataDirectory, Environment, RunId, StateDatabase};

use crate::config::GatewayConfig;
use crate::error::{Error, describe_error};
use crate::http_client::HttpClient;
use crate::inbound;
use crate::run_meter::RunMeter;
use crate::shared_state::GatewayState;

/// Receives each line of the operator's log: fallbacks, settings reloads and warnings. Diagnostics
/// go to `tracing` instead.
pub type LogCallback = Box<dyn Fn(&str) + Send + Sync>;

/// The proxy: its configuration, its HTTP client and the state that requests share.
pub struct Gateway {
    pub(crate) token: String,
    pub(crate) client: HttpClient,
    pub(crate) shared_state: Mutex<GatewayState>,
    pub(crate) run_meters: Mutex<HashMap<RunId, Weak<dyn RunMeter>>>,
    config: RwLock<Arc<GatewayConfig>>,
    log: LogCallback,
}

impl Gateway {
    pub(crate) fn load(
        environment: &Environment,
        directory: &DataDirectory,
        token: String,
        log: LogCallback,
    ) -> Result<Self, Error> {
        let config = GatewayConfig::load(environment, directory)?;
        for warning in config.collect_warnings() {
            log(&warning);
        }
        let shared_state = load_shared_state(directory, &config, &log)?;
        Ok(Self {
            token,
            client: HttpClient::new(environment)?,
            shared_state: Mutex::new(shared_state),
            run_meters: Mutex::default(),
            config: RwLock::new(Arc::new(config)),
            log,
        })
    }

    /// Returns whether the request has the local token in a header or in the query string.
    pub(crate) fn is_authorized(&self, uri: &Uri, headers: &HeaderMap) -> bool {
        inbound::has_token(uri, headers, &self.token)
    }

    /// Returns the current configuration. A request keeps it even if the settings are reloaded.
    pub(crate) fn get_config(&self) -> Arc<GatewayConfig> {
        self.config.read().clone()
    }

    pub(crate) fn set_config(&self, config: GatewayConfig) {
        *self.config.write() = Arc::new(config);
    }

    /// Writes `line` to the operator's log.
    pub(crate) fn write_log(&self, line: &str) {
        (self.log)(line);
    }
}

/// Loads the readable rows of `state.db`. If it is damaged, logs the error and the spend that each
/// daily budget starts from.
fn load_shared_state(
    directory: &DataDirectory,
    config: &GatewayConfig,
    log: &LogCallback,
) -> Result<GatewayState, Error> {
    let day_start = config.get_day_start(Timestamp::now());
    let (shared_state, error) = match StateDatabase::read_or_salvage(directory, |state| {
        GatewayState::load(state, day_start)
    }) {
        Ok(loaded) => loaded,
        Err(error) => (
            GatewayState::load(&StateDatabase::open_in_memory()?, day_start)?,
            Some(error),
        ),
    };
    let Some(error) = error else {
        return Ok(shared_state);
    };
    log(&format!(
        "warning: serving from memory: {}",
        describe_error(&error)
    ));
    for (name, provider) in &config.settings.providers {
        if let Some(budget) = provider.daily_budget {
            log(&format!(
                "warning: the daily budget of {name} ({}) counts from {} spent; more may have been spent today",
                format_dollars(budget),
                format_dollars(shared_state.spend.get_spend(name, day_start)),
            ));
        }
    }
    Ok(shared_state)
}
