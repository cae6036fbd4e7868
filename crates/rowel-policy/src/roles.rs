//! Built-in and configured roles, with their tiers, personas and fallback chains.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::routing::ModelRoute;

/// The name of a role: 1 to 32 characters of `a-z`, `0-9` and `-`, other than `inherit`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RoleId(String);

impl RoleId {
    /// Returns true for the roles that are limited to read-only permissions.
    pub fn is_read_only(&self) -> bool {
        matches!(
            self.as_str(),
            "scout" | "librarian" | "reviewer" | "security-reviewer"
        )
    }

    /// Returns the name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RoleId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let is_allowed =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if (1..=32).contains(&id.len()) && id.bytes().all(is_allowed) && id != "inherit" {
            Ok(Self(id))
        } else {
            Err(format!(
                "role name {id:?} must be 1 to 32 characters of a-z, 0-9 and -, and not `inherit`"
            ))
        }
    }
}

impl Borrow<str> for RoleId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RoleId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// The capability that a role requires or an executor provides, in ascending order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CapabilityTier {
    /// The lowest tier.
    #[serde(rename = "cheap")]
    Cheap,
    /// The default tier.
    #[default]
    #[serde(rename = "standard")]
    Standard,
    /// The first tier above the default.
    #[serde(rename = "capable-1", alias = "capable")]
    Capable1,
    /// The second tier above the default.
    #[serde(rename = "capable-2")]
    Capable2,
    /// The highest tier.
    #[serde(rename = "capable-3")]
    Capable3,
}

impl CapabilityTier {
    /// All tiers, in ascending order.
    pub const ALL: [Self; 5] = [
        Self::Cheap,
        Self::Standard,
        Self::Capable1,
        Self::Capable2,
        Self::Capable3,
    ];
}

crate::display_as_in_json!(CapabilityTier);

/// The settings of one role.
#[derive(Clone, Debug, PartialEq)]
pub struct Role {
    /// The minimum tier of its executors.
    pub tier: CapabilityTier,
    /// The instructions that are added to its prompts.
    pub persona: Option<String>,
    /// Its own fallback chain.
    pub chain: Vec<ModelRoute>,
    /// True if the default chain is appended to `chain`.
    pub inherit_chain: bool,
}

impl Default for Role {
    fn default() -> Self {
        Self {
            tier: CapabilityTier::default(),
            persona: None,
            chain: Vec::new(),
            inherit_chain: true,
        }
    }
}

/// A `[roles.NAME]` table: it adds a role, or overrides fields of a built-in one.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoleSettings {
    tier: Option<CapabilityTier>,
    persona: Option<String>,
    #[serde(default)]
    chain: Vec<ModelRoute>,
    inherit_chain: Option<bool>,
}

/// The built-in and the configured roles, by name.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "BTreeMap<RoleId, RoleSettings>")]
pub struct Roles(BTreeMap<RoleId, Role>);

const BUILT_IN_ROLES: [(&str, CapabilityTier, &str); 10] = [
    (
        "scribe",
        CapabilityTier::Cheap,
        "You write short, accurate documentation and change no behaviour.",
    ),
    (
        "sonic",
        CapabilityTier::Cheap,
        "You make small mechanical changes exactly as asked, and nothing more.",
    ),
    (
        "scout",
        CapabilityTier::Cheap,
        "You find things in the code and report files and lines. You edit no files.",
    ),
    (
        "coder",
        CapabilityTier::Standard,
        "You implement the change with tests, and run the checks before you finish.",
    ),
    (
        "task",
        CapabilityTier::Standard,
        "You carry one well-defined job through to its end and report the result.",
    ),
    (
        "designer",
        CapabilityTier::Standard,
        "You design and build clear, accessible interfaces in the product's style.",
    ),
    (
        "librarian",
        CapabilityTier::Standard,
        "You answer from documentation and source, and cite both. You edit no files.",
    ),
    (
        "reviewer",
        CapabilityTier::Capable1,
        "You review changes for defects, worst first, with evidence. You edit no files.",
    ),
    (
        "security-reviewer",
        CapabilityTier::Capable1,
        "You review changes for ways to abuse them, worst first, with evidence. You edit no files.",
    ),
    (
        "planner",
        CapabilityTier::Capable2,
        "You split a goal into small ordered tasks, each with a way to check it.",
    ),
];

impl Roles {
    /// Returns the role named `name`, with its id.
    pub fn find_role(&self, name: &str) -> Option<(&RoleId, &Role)> {
        self.0.get_key_value(name)
    }

    /// Iterates over the roles in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&RoleId, &Role)> {
        self.0.iter()
    }

    /// Adds the role `id`, or overrides the fields that are `Some`. A blank `persona` removes the
    /// persona.
    pub(crate) fn upsert_role(
        &mut self,
        id: RoleId,
        tier: Option<CapabilityTier>,
        persona: Option<String>,
    ) -> &mut Role {
        let role = self.0.entry(id).or_default();
        role.tier = tier.unwrap_or(role.tier);
        if let Some(persona) = persona {
            role.persona = Some(persona.trim().to_owned()).filter(|persona| !persona.is_empty());
        }
        role
    }

    /// Returns the only role in `names`, or `None` if there are none or several. Unknown names are
    /// ignored.
    pub fn resolve_unique_role<'n>(
        &self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> Option<&RoleId> {
        let mut known_roles = names
            .into_iter()
            .filter_map(|name| Some(self.find_role(name)?.0));
        let first = known_roles.next()?;
        known_roles.all(|other| other == first).then_some(first)
    }

    /// Returns the role that matches `subagent_type`: `Security_Reviewer` matches
    /// `security-reviewer`.
    pub fn find_by_subagent_type(&self, subagent_type: &str) -> Option<&RoleId> {
        Some(
            self.find_role(&subagent_type.to_lowercase().replace('_', "-"))?
                .0,
        )
    }
}

impl From<BTreeMap<RoleId, RoleSettings>> for Roles {
    fn from(settings: BTreeMap<RoleId, RoleSettings>) -> Self {
        let built_in = BUILT_IN_ROLES.map(|(id, tier, persona)| {
            (
                RoleId(id.into()),
                Role {
                    tier,
                    persona: Some(persona.into()),
                    ..Role::default()
                },
            )
        });
        let mut roles = Self(built_in.into());
        for (id, settings) in settings {
            let role = roles.upsert_role(id, settings.tier, settings.persona);
            role.chain = settings.chain;
            role.inherit_chain = settings.inherit_chain.unwrap_or(true);
        }
        roles
    }
}

impl Default for Roles {
    fn default() -> Self {
        BTreeMap::new().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_add_role_or_override_fields() {
        let roles: Roles =
            toml::from_str("architect = {}\nscout = { tier = 'capable-3' }").unwrap();
        assert_eq!(roles.find_role("architect").unwrap().1, &Role::default());
        let scout = roles.find_role("scout").unwrap().1;
        assert_eq!(
            (scout.tier, scout.persona.is_some()),
            (CapabilityTier::Capable3, true)
        );
    }

    #[test]
    fn rejects_invalid_role_name() {
        for name in ["inherit", "Reviewer", "'a b'", &"x".repeat(33)] {
            assert!(
                toml::from_str::<Roles>(&format!("{name} = {{}}")).is_err(),
                "{name}"
            );
        }
    }
}
