//! The sources of history records.

use std::fmt;
use std::str::FromStr;

use rowel_core::Agent;
use serde::{Serialize, Serializer};

/// The source of a session: an agent's logs, or the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HistorySource {
    /// The logs of an agent.
    Agent(Agent),
    /// The gateway's usage records of requests that are in no agent's log.
    Gateway,
}

impl HistorySource {
    /// Iterates over the agents, then the gateway.
    pub fn iter_all() -> impl Iterator<Item = Self> {
        Agent::ALL
            .into_iter()
            .map(Self::Agent)
            .chain([Self::Gateway])
    }

    /// Returns the agent, or `None` for the gateway.
    pub fn as_agent(self) -> Option<Agent> {
        match self {
            Self::Agent(agent) => Some(agent),
            Self::Gateway => None,
        }
    }

    /// Returns the lower-case name that JSON and databases use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Agent(agent) => agent.as_str(),
            Self::Gateway => "gateway",
        }
    }
}

impl From<Agent> for HistorySource {
    fn from(agent: Agent) -> Self {
        Self::Agent(agent)
    }
}

impl fmt::Display for HistorySource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// Parses the name of an agent or `gateway`, in any case.
impl FromStr for HistorySource {
    type Err = <Agent as FromStr>::Err;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        if name.eq_ignore_ascii_case(Self::Gateway.as_str()) {
            Ok(Self::Gateway)
        } else {
            name.parse().map(Self::Agent)
        }
    }
}

impl Serialize for HistorySource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_round_trips_through_json_and_parse() {
        for source in HistorySource::iter_all() {
            assert_eq!(serde_json::json!(source), source.as_str());
            assert_eq!(source.as_str().to_uppercase().parse(), Ok(source));
        }
    }
}
