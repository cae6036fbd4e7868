//! Handles the forms that edit the settings. The field `what` is the button that was pressed.

use rowel_app::settings_edit::{
    DAY_NAMES, EditError, EditField, EditOutcome, RoleFields, SettingsEdit, WindowHours, WindowRef,
};

use super::Submission;
use crate::context::RequestContext;
use crate::error::{HttpError, Result};

pub fn submit_default_chain(context: &RequestContext, form: &Submission) -> Result<String> {
    let edit = SettingsEdit::SetDefaultChain(parse_chain(form));
    apply_edit(context, form, &edit, "the default chain")
}

pub fn submit_new_role(context: &RequestContext, form: &Submission) -> Result<String> {
    let subject = format!("role `{}`", form.get("name"));
    apply_edit(
        context,
        form,
        &SettingsEdit::AddRole(parse_role(form)),
        &subject,
    )
}

pub fn submit_role(context: &RequestContext, form: &Submission) -> Result<String> {
    let edit = match form.get("what") {
        action @ ("remove" | "remove-with-persona") => SettingsEdit::RemoveRole {
            name: form.get("name").into(),
            deletes_persona: action == "remove-with-persona",
        },
        _ => SettingsEdit::UpdateRole(parse_role(form)),
    };
    apply_edit(
        context,
        form,
        &edit,
        &format!("role `{}`", form.get("name")),
    )
}

pub fn submit_new_window(context: &RequestContext, form: &Submission) -> Result<String> {
    let edit = SettingsEdit::AddWindow {
        name: form.get_non_empty("name").map(String::from),
        preset: form.get_non_empty("preset").map(String::from),
        hours: parse_hours(form),
        chain: parse_chain(form),
    };
    apply_edit(context, form, &edit, "the slot")
}

pub fn submit_window(context: &RequestContext, form: &Submission) -> Result<String> {
    let window = WindowRef {
        name: form.get("name").into(),
        occurrence: form.get_number("occurrence"),
    };
    let edit = match form.get("what") {
        "remove" => SettingsEdit::RemoveWindow(window),
        _ => SettingsEdit::UpdateWindow {
            window,
            hours: parse_hours(form),
            chain: parse_chain(form),
        },
    };
    apply_edit(
        context,
        form,
        &edit,
        &format!("slot `{}`", form.get("name")),
    )
}

/// Applies `edit`, and returns a sentence about its target `subject`.
fn apply_edit(
    context: &RequestContext,
    form: &Submission,
    edit: &SettingsEdit,
    subject: &str,
) -> Result<String> {
    let outcome = context.app.edit_settings(edit, form.get_version());
    Ok(match (outcome.map_err(convert_error)?, edit) {
        (EditOutcome::Unchanged, _) => {
            format!("Nothing to save: {subject} already has these values.")
        }
        (_, SettingsEdit::AddRole(_) | SettingsEdit::AddWindow { .. }) => {
            format!("Added {subject}.")
        }
        (_, SettingsEdit::RemoveRole { .. } | SettingsEdit::RemoveWindow(_)) => {
            format!("Removed {subject}.")
        }
        _ => format!("Saved {subject}."),
    })
}

fn convert_error(error: EditError) -> HttpError {
    if error.is_conflict() {
        return HttpError::from(error).into_conflict();
    }
    let field = error.get_field().map(|field| match field {
        EditField::Name => "name",
        EditField::Chain => "chain",
        EditField::Hours => "end",
        EditField::Days => "days",
        EditField::Persona => "persona",
    });
    HttpError {
        field,
        ..error.into()
    }
}

fn parse_chain(form: &Submission) -> Vec<String> {
    let is_separator = |character: char| character.is_whitespace() || ",→".contains(character);
    (form.get("chain").split(is_separator))
        .filter(|route| !route.is_empty())
        .map(String::from)
        .collect()
}

fn parse_role(form: &Submission) -> RoleFields {
    RoleFields {
        name: form.get("name").into(),
        tier: form.get("tier").into(),
        chain: parse_chain(form),
    }
}

fn parse_hours(form: &Submission) -> WindowHours {
    WindowHours {
        start: form.get("start").into(),
        end: form.get("end").into(),
        days: (DAY_NAMES.into_iter())
            .filter(|day| form.get_non_empty(day).is_some())
            .collect(),
    }
}
