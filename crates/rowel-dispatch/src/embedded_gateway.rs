//! A gateway inside the dispatching process, which shares its cooldowns with any other.

use std::cell::OnceCell;
use std::sync::{Arc, Weak};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rowel_agents::{GatewayConnection, TOKEN_HEADER};
use rowel_gateway::{Gateway, RunMeter, StateSyncThread, format_run_token};
use rowel_store::state::AgentRun;
use rowel_store::{Environment, RunId, generate_token};

use crate::error::Error;

/// Starts on first use, and serves a free loopback port for as long as the tokio runtime lives.
pub struct EmbeddedGateway {
    log: fn(&str),
    instance: OnceCell<GatewayInstance>,
}

struct GatewayInstance {
    gateway: Arc<Gateway>,
    url: String,
    token: String,
    state_sync: StateSyncThread,
}

impl EmbeddedGateway {
    /// `log` receives the gateway's log lines.
    pub fn new(log: fn(&str)) -> Self {
        Self {
            log,
            instance: OnceCell::new(),
        }
    }

    /// Returns the connection of `run`. The gateway adds `persona` to each system prompt.
    pub fn create_connection(
        &self,
        environment: &Environment,
        run: &AgentRun,
        persona: Option<&str>,
    ) -> Result<GatewayConnection, Error> {
        let instance = match self.instance.get() {
            Some(instance) => instance,
            None => {
                let instance = self.start_instance(environment)?;
                self.instance.get_or_init(|| instance)
            }
        };
        let token = format_run_token(&instance.token, &run.id);
        let mut headers = vec![
            (TOKEN_HEADER, token.clone()),
            ("x-rowel-run", run.id.to_string()),
        ];
        if let Some(role) = &run.role {
            headers.push(("x-rowel-role", role.clone()));
        }
        if let Some(persona) = persona {
            headers.push((
                "x-rowel-persona",
                utf8_percent_encode(persona, NON_ALPHANUMERIC).to_string(),
            ));
        }
        Ok(GatewayConnection {
            url: instance.url.clone(),
            token,
            headers,
            ..GatewayConnection::default()
        })
    }

    /// Passes the requests of `run` to `meter`. The run must have a connection already.
    pub fn set_run_meter(&self, run: &RunId, meter: Weak<dyn RunMeter>) {
        if let Some(instance) = self.instance.get() {
            instance.gateway.set_run_meter(run.clone(), meter);
        }
    }

    /// Writes the pending usage records to the state database. They name the model of a request
    /// that an agent logs as `auto`.
    pub async fn flush_records(&self) {
        if let Some(instance) = self.instance.get() {
            instance.state_sync.flush_records().await;
        }
    }

    /// Writes the pending usage records to the state database, and stops recording.
    pub fn flush_and_stop(&mut self) {
        drop(self.instance.take());
    }

    fn start_instance(&self, environment: &Environment) -> Result<GatewayInstance, Error> {
        let token = generate_token().map_err(Error::map_io("start the gateway"))?;
        let (gateway, state_sync) = Gateway::start(environment, token.clone(), Box::new(self.log))?;
        let address = rowel_gateway::serve_in_background(gateway.clone())
            .map_err(Error::map_io("start the gateway"))?;
        tracing::debug!(%address, "started the embedded gateway");
        Ok(GatewayInstance {
            gateway,
            url: format!("http://{address}"),
            token,
            state_sync,
        })
    }
}
