//! Checks the values of an edit, and its effect on the settings and on projects.

use std::path::PathBuf;

use itertools::Itertools;
use rowel_core::format::find_closest_match;
use rowel_policy::routing::ModelRoute;
use rowel_policy::{RoleId, Settings};
use rowel_store::{Environment, StateDatabase};

use super::version::find_role;
use super::{EditError, EditField, SettingsEdit, WindowHours};

/// Checks the values of `edit` against the current `settings`.
pub fn check_fields(settings: &Settings, edit: &SettingsEdit) -> Result<(), EditError> {
    match edit {
        SettingsEdit::SetDefaultChain(chain) => check_chain(settings, chain),
        SettingsEdit::AddRole(role) => {
            RoleId::try_from(role.name.clone())
                .map_err(|message| EditError::from_field(EditField::Name, message))?;
            if settings.roles.find_role(&role.name).is_some() {
                let message = format!("role {} already exists; edit it in its own row", role.name);
                return Err(EditError::from_field(EditField::Name, message));
            }
            check_chain(settings, &role.chain)
        }
        SettingsEdit::UpdateRole(role) => check_chain(settings, &role.chain),
        SettingsEdit::AddWindow {
            preset,
            hours,
            chain,
            ..
        } => check_window(settings, chain, preset.is_none().then_some(hours)),
        SettingsEdit::UpdateWindow {
            window,
            hours,
            chain,
        } => {
            let windows = &settings.fallback.slots;
            let has_hours = windows[window.find_index(windows)?].get_hours().is_some();
            check_window(settings, chain, has_hours.then_some(hours))
        }
        SettingsEdit::RemoveRole { .. } | SettingsEdit::RemoveWindow(_) => Ok(()),
    }
}

fn check_chain(settings: &Settings, chain: &[String]) -> Result<(), EditError> {
    let to_error = |message| EditError::from_field(EditField::Chain, message);
    for route in chain {
        let route: ModelRoute = route.parse().map_err(to_error)?;
        let name = route.provider();
        if !settings.providers.contains_key(name) {
            let suggestion =
                find_closest_match(name, settings.providers.keys().map(String::as_str))
                    .map_or_else(String::new, |(_, closest)| {
                        format!("; did you mean `{closest}`?")
                    });
            return Err(to_error(format!("unknown provider `{name}`{suggestion}")));
        }
    }
    Ok(())
}

fn check_window(
    settings: &Settings,
    chain: &[String],
    hours: Option<&WindowHours>,
) -> Result<(), EditError> {
    let (field, message) = match hours {
        _ if chain.is_empty() => (EditField::Chain, "a slot requires at least one route"),
        Some(hours) if hours.start.is_empty() || hours.end.is_empty() => {
            (EditField::Hours, "a slot requires a start and an end")
        }
        Some(hours) if hours.start == hours.end => {
            (EditField::Hours, "a slot's start and end must differ")
        }
        Some(hours) if hours.days.is_empty() => {
            (EditField::Days, "a slot requires at least one day")
        }
        _ => return check_chain(settings, chain),
    };
    Err(EditError::from_field(field, message))
}

/// Checks that `new_text`, which `edit` produced from `old_settings`, is valid, and that it takes
/// no role from a project.
pub fn check_result(
    environment: &Environment,
    old_settings: &Settings,
    new_text: &str,
    edit: &SettingsEdit,
) -> Result<(), EditError> {
    let new_settings: Settings = toml::from_str(new_text)
        .map_err(|error| EditError::InvalidSettings(error.message().into()))?;
    let validation = new_settings.validate_references();
    let SettingsEdit::RemoveRole {
        name,
        deletes_persona,
    } = edit
    else {
        return validation.map_err(|error| EditError::InvalidSettings(error.to_string()));
    };
    let broken_file = match validation {
        Ok(()) => find_broken_project_file(environment, old_settings, &new_settings),
        Err(_) => Some(environment.get_settings_path()),
    };
    if let Some(path) = broken_file {
        let name = name.clone();
        return Err(EditError::RoleInUse { name, path });
    }
    if find_role(old_settings, name)?.persona.is_some() && !deletes_persona {
        return Err(EditError::UnconfirmedPersona(name.clone()));
    }
    Ok(())
}

/// Returns a project's settings file or workflow that is valid with `old_settings` but not with
/// `new_settings`. Checks the current project, and each one in which rowel has run anything.
fn find_broken_project_file(
    environment: &Environment,
    old_settings: &Settings,
    new_settings: &Settings,
) -> Option<PathBuf> {
    let recorded = StateDatabase::read_or_default(environment, |state| state.list_projects())
        .inspect_err(|error| tracing::warn!(%error, "cannot list the projects"))
        .unwrap_or_default();
    let projects = std::iter::once(environment.get_project_key()).chain(recorded);
    projects.unique().find_map(|root| {
        let project = environment.with_cwd(root);
        let load_roles = |settings: &Settings| {
            let settings = rowel_store::load_project_settings(&project, settings.clone());
            settings.ok().map(|settings| settings.roles)
        };
        // A project whose settings are already invalid is not broken by this edit.
        let old_roles = load_roles(old_settings)?;
        let Some(new_roles) = load_roles(new_settings) else {
            return Some(project.get_project_settings_path());
        };
        rowel_workflow::find_broken_workflow(&project, &old_roles, &new_roles)
            .inspect_err(|error| tracing::warn!(%error, "cannot check a project's workflows"))
            .ok()?
    })
}
