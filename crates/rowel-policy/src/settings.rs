//! The user's settings.

use indexmap::IndexMap;
use rowel_core::price::PriceEntry;
use serde::Deserialize;

use crate::Roles;
use crate::executors::{AgentPoolSettings, DispatchSettings, Executor};
use crate::notify::NotifySettings;
use crate::project::{PlanSettings, ProjectSettings};
use crate::routing::{AliasTarget, FallbackSettings, ModelRoute, Provider, RoleRule};

/// The content of the user's `config.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The `[history]` table.
    pub history: HistorySettings,
    /// These override the built-in and the downloaded prices.
    pub prices: Vec<PriceEntry>,
    /// The providers, by name.
    pub providers: IndexMap<String, Provider, foldhash::fast::RandomState>,
    /// The alias targets, by model name or pattern.
    pub aliases: IndexMap<String, AliasTarget>,
    /// The `[fallback]` table.
    pub fallback: FallbackSettings,
    /// The built-in and the configured roles.
    pub roles: Roles,
    /// The rules that assign roles to subagents. The first match wins.
    pub role_rules: Vec<RoleRule>,
    /// The `[dispatch]` table.
    pub dispatch: DispatchSettings,
    /// The executors, by name.
    pub executors: IndexMap<String, Executor>,
    /// The agent pools, by name.
    pub teams: IndexMap<String, AgentPoolSettings>,
    /// The `[plan]` table. If `None`, spur's settings or the defaults apply.
    pub plan: Option<PlanSettings>,
    /// The `[sandbox]` table.
    pub sandbox: SandboxSettings,
    /// The `[notify]` table.
    pub notify: NotifySettings,
}

/// The sandbox of `feature run`. Only the user's settings have this table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// False disables the sandbox.
    pub enabled: bool,
    /// The paths whose credential files are not denied.
    pub read: Vec<String>,
    /// Additional writable paths.
    pub write: Vec<String>,
    /// The credential variables that setup, checks and agents receive.
    pub pass_env: Vec<String>,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            read: Vec::new(),
            write: Vec::new(),
            pass_env: Vec::new(),
        }
    }
}

/// The `[history]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HistorySettings {
    /// The agents whose logs are imported only if the command line names them.
    pub skip: Vec<rowel_core::Agent>,
}

impl Settings {
    /// Returns every route in the settings.
    pub fn list_routes(&self) -> impl Iterator<Item = &ModelRoute> {
        let aliases = self.aliases.values().filter_map(|target| {
            if let AliasTarget::Route(route) = target {
                Some(route)
            } else {
                None
            }
        });
        let window_routes = self.fallback.slots.iter().flat_map(|window| &window.chain);
        self.fallback
            .chain
            .iter()
            .chain(window_routes)
            .chain(self.roles.iter().flat_map(|(_, role)| &role.chain))
            .chain(aliases)
    }

    /// Returns these settings with `project` applied on top.
    pub fn with_project(mut self, project: ProjectSettings) -> Self {
        self.plan = project.plan.or(self.plan);
        self.teams.extend(project.teams);
        for (id, role) in project.roles {
            self.roles.upsert_role(id, role.tier, role.persona);
        }
        self
    }
}
