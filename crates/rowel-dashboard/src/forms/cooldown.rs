//! Handles the button that lifts a cooldown.

use rowel_core::format::{format_weekday_time, join_with_commas};

use super::Submission;
use crate::context::RequestContext;
use crate::error::{HttpError, Result};

/// The form's version is the end of the cooldown, so that it lifts no later one.
pub fn submit_clear(context: &RequestContext, form: &Submission) -> Result<String> {
    let name = form.get("name");
    let cooldowns = context.app.get_routing_status(0)?.cooldowns;
    let Some(cooldown) = cooldowns.iter().find(|entry| entry.format_name() == name) else {
        return Ok(format!("The cooldown of `{name}` had already ended."));
    };
    if cooldown.until.to_string() != form.get_version() {
        let end = format_weekday_time(cooldown.until, context.app.now().time_zone());
        let message = format!(
            "`{name}` has a newer cooldown ({}, until {end}); submit again to lift that",
            cooldown.cause
        );
        return Err(HttpError::bad_request(message).into_conflict());
    }
    let cleared_names = context.app.clear_cooldowns(Some(name))?;
    Ok(match cleared_names[..] {
        [] => format!("`{name}` had no cooldown that can be lifted."),
        _ => format!(
            "Lifted the cooldown of `{}`.",
            join_with_commas(&cleared_names)
        ),
    })
}
