//! A session's role, and the persona and notice that it adds to a request.

use jiff::Timestamp;
use rowel_policy::{RoleId, Settings, assignment};
use rowel_wire::Dialect;
use rowel_wire::json::{JsonDocument, JsonPatch};

use super::CallerIdentity;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionRole {
    pub id: RoleId,
    /// A subagent's own role applies its persona. A root session's role or an inherited role only
    /// selects the chain.
    pub is_own: bool,
}

/// Returns the session's role, if any.
///
/// `cached_role` is needed because compaction replaces the first prompt, which declares the role.
pub fn resolve_role(
    settings: &Settings,
    caller: &CallerIdentity,
    prompt: &str,
    model: &str,
    cached_role: Option<&RoleId>,
    now: Timestamp,
) -> Option<SessionRole> {
    let roles = &settings.roles;
    let find_role = |name: &str| Some(roles.find_role(name)?.0);
    let declared = roles.resolve_unique_role(
        assignment::parse_declared_roles(prompt)
            .iter()
            .map(RoleId::as_str),
    );
    let own = match caller {
        CallerIdentity {
            is_subagent: true,
            subagent_name,
            ..
        } => declared
            .or_else(|| find_role(cached_role?.as_str()))
            .or_else(|| roles.find_by_subagent_type(subagent_name.as_deref()?))
            .or_else(|| settings.find_role_by_rules(model, now)),
        CallerIdentity { session: None, .. } => declared,
        _ => None,
    };
    let id = own.or_else(|| find_role(caller.inherited_role.as_deref()?))?;
    Some(SessionRole {
        id: id.clone(),
        is_own: own.is_some(),
    })
}

/// Returns `request` with the role's persona and notice. Each is added once, at a fixed position,
/// to keep the prompt cache valid.
pub fn apply_role(
    role: &RoleId,
    settings: &Settings,
    dialect: &dyn Dialect,
    request: &JsonDocument,
    prompt: &str,
) -> String {
    let mut patch = JsonPatch::new(request);
    if let Some(persona) = settings
        .roles
        .find_role(role.as_str())
        .and_then(|(_, role)| role.persona.as_deref())
    {
        dialect.append_system_prompt(request.get_root(), persona, &mut patch);
    }
    if let Some(first) = dialect
        .find_first_prompt(request.get_root())
        .filter(|_| assignment::parse_role_notice(prompt).is_none())
    {
        first.append_paragraph(&assignment::format_role_notice(role, true), &mut patch);
    }
    patch.apply_edits()
}

pub fn apply_persona(persona: &str, dialect: &dyn Dialect, request: &JsonDocument) -> String {
    let mut patch = JsonPatch::new(request);
    dialect.append_system_prompt(request.get_root(), persona, &mut patch);
    patch.apply_edits()
}
