//! The settings of a repository. A clone is untrusted, so they cannot specify a key, a host or an
//! agent.

use std::path::{Component, Path};

use indexmap::IndexMap;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::executors::AgentPoolSettings;
use crate::{CapabilityTier, RoleId};

/// The content of `.rowel/config.toml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectSettings {
    pub(crate) plan: Option<PlanSettings>,
    pub(crate) teams: IndexMap<String, AgentPoolSettings>,
    pub(crate) roles: IndexMap<RoleId, ProjectRole>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProjectRole {
    pub(crate) tier: Option<CapabilityTier>,
    pub(crate) persona: Option<String>,
}

/// The `[plan]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlanSettings {
    /// The task directories, in which `*` matches any part of a name.
    pub tasks: Vec<RelativePath>,
    /// The feature directory.
    pub features: RelativePath,
    /// Shell commands, by name, that must pass before a task is done.
    pub checks: IndexMap<String, String>,
    /// The shell command that prepares a workspace. `None` selects detection; an empty string, no
    /// setup.
    pub setup: Option<String>,
    /// Globs of the paths that a task may not change.
    pub protected: Vec<String>,
}

impl Default for PlanSettings {
    fn default() -> Self {
        Self {
            tasks: vec![RelativePath("docs/tasks*".into())],
            features: RelativePath("docs/features".into()),
            checks: IndexMap::new(),
            setup: None,
            protected: Vec::new(),
        }
    }
}

/// A non-empty relative path without `..` components.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RelativePath(String);

impl RelativePath {
    /// Returns `None` if `path` is empty, is absolute or contains `..`.
    pub fn new(path: &str) -> Option<Self> {
        let is_inside = Path::new(path)
            .components()
            .all(|component| matches!(component, Component::Normal(_) | Component::CurDir));
        (is_inside && !path.is_empty()).then(|| {
            Self(
                path.trim_start_matches("./")
                    .trim_end_matches('/')
                    .to_owned(),
            )
        })
    }

    /// Returns the path without a leading `./` or a trailing `/`.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for RelativePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let path = String::deserialize(deserializer)?;
        Self::new(&path).ok_or_else(|| {
            D::Error::custom(format!(
                "\"{path}\" is not a relative path inside the repository"
            ))
        })
    }
}
