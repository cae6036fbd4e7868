//! The version of each editable part of the settings: a hash of its values. An edit of one part, or
//! of a comment, leaves the versions of the others valid.

use std::fmt::Debug;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rowel_core::format::join_with_commas;
use rowel_policy::routing::{ModelRoute, ScheduleWindow};
use rowel_policy::{Role, Settings};

use super::{DAY_NAMES, EditError, RoleFields, SettingsEdit};

/// Returns the version of the default chain.
pub fn compute_chain_version(settings: &Settings) -> String {
    hash_values(&settings.fallback.chain)
}

/// Returns the version of `role`.
pub fn compute_role_version(role: &Role) -> String {
    hash_values(role)
}

/// Returns the version of `windows[index]`. It also changes when a window with the same name is
/// added or removed, since a reference may then select another one.
pub fn compute_window_version(windows: &[ScheduleWindow], index: usize) -> String {
    let window = &windows[index];
    let namesakes = windows.iter().filter(|other| other.name == window.name);
    hash_values((window, namesakes.count()))
}

fn hash_values(values: impl Debug) -> String {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(format!("{values:?}"));
    format!("{hash:016x}")
}

/// Returns the role `name`, or fails with [`EditError::MissingTarget`].
pub(super) fn find_role<'s>(settings: &'s Settings, name: &str) -> Result<&'s Role, EditError> {
    let role = settings.roles.find_role(name).map(|(_, role)| role);
    role.ok_or_else(|| EditError::MissingTarget(format!("role {name}")))
}

/// Fails unless `seen_version` is the current version of the target of `edit`.
pub(super) fn check_version(
    settings: &Settings,
    edit: &SettingsEdit,
    seen_version: &str,
) -> Result<(), EditError> {
    let windows = &settings.fallback.slots;
    let (version, target, value) = match edit {
        SettingsEdit::AddRole(_) | SettingsEdit::AddWindow { .. } => return Ok(()),
        SettingsEdit::SetDefaultChain(_) => (
            compute_chain_version(settings),
            "the default chain".into(),
            describe_chain(&settings.fallback.chain),
        ),
        SettingsEdit::UpdateRole(RoleFields { name, .. })
        | SettingsEdit::RemoveRole { name, .. } => {
            let role = find_role(settings, name)?;
            let value = format!("{}, {}", role.tier, describe_chain(&role.chain));
            (compute_role_version(role), format!("role {name}"), value)
        }
        SettingsEdit::UpdateWindow { window, .. } | SettingsEdit::RemoveWindow(window) => {
            let index = window.find_index(windows)?;
            (
                compute_window_version(windows, index),
                format!("slot {}", window.name),
                describe_window(&windows[index]),
            )
        }
    };
    if version == seen_version {
        Ok(())
    } else {
        Err(EditError::StaleVersion { target, value })
    }
}

fn describe_chain(chain: &[ModelRoute]) -> String {
    match chain {
        [] => "without routes".into(),
        _ => format!("`{}`", join_with_commas(chain)),
    }
}

fn describe_window(window: &ScheduleWindow) -> String {
    let chain = describe_chain(&window.chain);
    let Some(hours) = window.get_hours() else {
        return chain;
    };
    let days = (DAY_NAMES.iter().zip(hours.days))
        .filter_map(|(name, is_selected)| is_selected.then_some(name));
    let [start, end] = [hours.start, hours.end].map(|time| time.strftime("%H:%M"));
    format!(
        "{chain} from {start} to {end} on {}",
        join_with_commas(days)
    )
}
