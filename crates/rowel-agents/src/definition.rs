//! The facts that each agent's module provides.

use crate::adapter::AgentAdapter;
use crate::client_config::{ClientConfig, GatewayConnection};
use crate::client_profile::ClientProfile;
use crate::history_profile::HistoryProfile;
use crate::state::AgentStateProfile;

/// The definition of one agent.
pub struct AgentDefinition {
    /// The name of the executable.
    pub program: &'static str,
    /// Builds the command line and parses the output.
    pub adapter: &'static dyn AgentAdapter,
    /// How the gateway recognises and serves the agent's requests.
    pub client: ClientProfile,
    /// Where the agent keeps its files and credentials.
    pub state: AgentStateProfile,
    /// Where the agent writes its logs.
    pub history: HistoryProfile,
    /// Builds the output of `rowel agent env`.
    pub(crate) build_client_config: fn(&GatewayConnection) -> ClientConfig,
}
