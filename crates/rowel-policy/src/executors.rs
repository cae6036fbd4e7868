//! The settings of executors and agent pools, and the order in which executors are tried.

use jiff::SignedDuration;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::executor_variables::ExecutorVariables;
use crate::routing::deserialize_optional_duration;
use crate::{CapabilityTier, RoleId};
use rowel_core::Agent;

/// The `[dispatch]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DispatchSettings {
    /// The role or executor for a job that neither declares nor inherits a role.
    pub default: Option<String>,
    /// How long an attempt may run, unless its job sets a timeout. `None` selects the default.
    #[serde(deserialize_with = "deserialize_optional_duration")]
    pub timeout: Option<SignedDuration>,
    /// How long an agent may have no output, request or open tool call. `None` selects the default.
    #[serde(deserialize_with = "deserialize_optional_duration")]
    pub stall_timeout: Option<SignedDuration>,
}

/// An `[executors.NAME]` table: an agent with a model, a tier and permissions.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Executor {
    /// The agent to run.
    pub agent: AgentKind,
    /// The program and its arguments. For a known agent, it replaces the default program name.
    #[serde(default)]
    pub command: Vec<String>,
    /// The model to request. `None` selects the agent's default.
    pub model: Option<String>,
    /// The highest tier that the executor serves.
    #[serde(default)]
    pub tier: CapabilityTier,
    /// True if the agent's requests go through the gateway.
    #[serde(default)]
    pub gateway: bool,
    /// The permission level of the agent.
    #[serde(default)]
    pub permissions: PermissionLevel,
    /// Shell commands that need no approval.
    #[serde(default)]
    pub allow: Vec<String>,
    /// The variables that are set for the agent, which can select an account.
    #[serde(default)]
    pub env: ExecutorVariables,
}

impl Executor {
    /// Returns the executor that runs `agent` with its own configuration. It serves every tier.
    pub fn from_agent(agent: Agent) -> Self {
        let tier = CapabilityTier::Capable3;
        let permissions = PermissionLevel::default();
        Self {
            agent: AgentKind::Known(agent),
            command: Vec::new(),
            model: None,
            tier,
            gateway: false,
            permissions,
            allow: Vec::new(),
            env: ExecutorVariables::default(),
        }
    }
}

/// The value of an executor's `agent` key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentKind {
    /// An agent that rowel has an adapter for.
    Known(Agent),
    /// Any program that reads a prompt on stdin.
    Command,
}

impl AgentKind {
    /// Returns the name that the settings use.
    pub fn as_str(self) -> &'static str {
        self.as_agent().map_or("command", Agent::as_str)
    }

    /// Returns `None` for [`Self::Command`].
    pub fn as_agent(self) -> Option<Agent> {
        if let Self::Known(agent) = self {
            Some(agent)
        } else {
            None
        }
    }
}

impl<'de> Deserialize<'de> for AgentKind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)? {
            name if name.eq_ignore_ascii_case("command") => Ok(Self::Command),
            name => name
                .parse()
                .map(Self::Known)
                .map_err(|error| D::Error::custom(format!("{error}, `command`"))),
        }
    }
}

impl Serialize for AgentKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// The permission level of an agent, in ascending order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PermissionLevel {
    /// The agent may only read files.
    ReadOnly,
    /// The agent may edit files.
    #[default]
    Edit,
    /// The agent may run any command without approval.
    Full,
}

impl PermissionLevel {
    /// All levels, in ascending order.
    pub const ALL: [Self; 3] = [Self::ReadOnly, Self::Edit, Self::Full];
}

crate::display_as_in_json!(PermissionLevel);

/// A `[teams.NAME]` table: agents that each have an inbox.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentPoolSettings {
    /// The members, whose names are unique across all pools.
    pub members: Vec<PoolMember>,
}

/// One agent of an [`AgentPoolSettings`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PoolMember {
    name: Option<String>,
    /// The role in which the member runs.
    pub role: Option<RoleId>,
    /// The executor that runs the member.
    pub executor: Option<String>,
    /// Included in the prompt of each message.
    pub purpose: Option<String>,
}

impl PoolMember {
    /// Returns `name`, else the role, else the executor. It is also the name of the member's inbox.
    pub fn get_name(&self) -> &str {
        self.name
            .as_deref()
            .or(self.role.as_ref().map(RoleId::as_str))
            .or(self.executor.as_deref())
            .unwrap_or_default()
    }
}

/// Returns true if `name` is valid for an executor, an agent pool or an inbox.
pub fn is_valid_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.starts_with(char::is_alphanumeric)
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

/// Returns the `executors` of at least `min_tier`, stably sorted by ascending tier.
pub fn rank_executors<N>(
    executors: impl IntoIterator<Item = (N, Executor)>,
    min_tier: CapabilityTier,
) -> Vec<(N, Executor)> {
    let mut ranked: Vec<_> = executors
        .into_iter()
        .filter(|(_, executor)| executor.tier >= min_tier)
        .collect();
    ranked.sort_by_key(|(_, executor)| executor.tier);
    ranked
}
