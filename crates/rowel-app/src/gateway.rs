//! Use cases that start the gateway, connect agents to it, and inspect its routes.

use std::net::SocketAddr;
use std::sync::Arc;

use jiff::Timestamp;
use rowel_agents::{Account, ClientConfig};
use rowel_core::Agent;
use rowel_gateway::status::{RouteExplanation, RouteInspector, RoutingStatus};
use rowel_gateway::{Gateway, StateSyncThread};
use rowel_store::DataDirectory;

use crate::app::App;
use crate::error::Result;

/// A hypothetical request to the gateway.
pub struct RouteQuery<'q> {
    /// The requested model, or `auto`.
    pub model: &'q str,
    /// The session's role.
    pub role: Option<&'q str>,
    /// The time of the request.
    pub time: Timestamp,
}

impl App {
    /// Starts a gateway without a listener. Dropping the thread handle flushes its state.
    pub fn start_gateway(&self, log: fn(&str)) -> Result<(Arc<Gateway>, StateSyncThread)> {
        Ok(Gateway::start(
            &self.environment,
            self.load_token()?,
            Box::new(log),
        )?)
    }

    /// Returns the settings that point `agent` at the gateway on `address`. They contain the token.
    pub fn build_client_config(&self, agent: Agent, address: SocketAddr) -> Result<ClientConfig> {
        let url = rowel_gateway::format_local_url(address);
        let account = Account::from_environment(agent, &self.environment);
        let settings = account.extend_settings(&self.settings);
        let mut config = rowel_agents::build_client_config(
            agent,
            &url,
            &self.load_token()?,
            &settings,
            &self.environment,
        );
        account.keep_login_in_config(&mut config, &settings);
        Ok(config)
    }

    /// Returns the active chain, the cooldowns and the latest `max_switch_count` switches.
    pub fn get_routing_status(&self, max_switch_count: u32) -> Result<RoutingStatus> {
        let inspector = RouteInspector::open(&self.environment)?;
        Ok(inspector.get_status(self.now().timestamp(), max_switch_count)?)
    }

    /// Like [`App::get_routing_status`], and also explains `query` unless no route serves its
    /// model, as for `auto` with a chain that is empty or has only wildcards.
    pub fn inspect_routes(
        &self,
        max_switch_count: u32,
        query: &RouteQuery,
    ) -> Result<(RoutingStatus, Option<RouteExplanation>)> {
        let inspector = RouteInspector::open(&self.environment)?;
        let status = inspector.get_status(self.now().timestamp(), max_switch_count)?;
        let explanation = match inspector.explain_route(query.model, query.role, query.time) {
            _ if status.chain.is_empty() => None,
            Err(rowel_gateway::Error::UnknownModel(_)) => None,
            explanation => Some(explanation?),
        };
        Ok((status, explanation))
    }

    /// Returns the routes that a request would try, in order.
    pub fn explain_route(&self, query: &RouteQuery) -> Result<RouteExplanation> {
        let inspector = RouteInspector::open(&self.environment)?;
        Ok(inspector.explain_route(query.model, query.role, query.time)?)
    }

    /// Clears the cooldowns and learned adjustments of a route, provider or key, or all if `name` is
    /// `None`. Returns the cleared names.
    pub fn clear_cooldowns(&self, name: Option<&str>) -> Result<Vec<String>> {
        Ok(RouteInspector::open(&self.environment)?.clear_cooldowns(name)?)
    }

    fn load_token(&self) -> Result<String> {
        let directory = DataDirectory::create_if_missing(&self.environment)?;
        Ok(rowel_store::load_or_create_token(
            &self.environment,
            &directory,
        )?)
    }
}
