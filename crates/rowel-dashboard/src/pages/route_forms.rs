//! The forms that edit chains, slots and roles.

use maud::{Html, html};
use rowel_app::settings_edit::{
    DAY_NAMES, WindowRef, compute_chain_version, compute_role_version, compute_window_version,
};
use rowel_core::format::join_with_commas;
use rowel_policy::routing::{ModelRoute, WeeklyHours};
use rowel_policy::{CapabilityTier, Role, Roles};

use super::week::format_slot_time_zone;
use crate::components::truncate_text;
use crate::context::RequestContext;
use crate::forms::Form;

const PRESETS: [&str; 4] = ["liang-peak", "liang-valley", "glm-peak", "glm-valley"];
const PRESET_TIME_ZONE: &str = "Beijing time (UTC+8)";
const ROUTES_PLACEHOLDER: &str = "provider/model, provider/model";
const MAX_PERSONA_CHAR_COUNT: usize = 2000;

/// Renders a submit button whose accessible label names `owner`.
fn render_button(verb: &str, owner: &str) -> Html {
    html! { button.quiet[verb == "Remove"] name="what" value=(verb.to_lowercase()) aria-label={ (verb) " " (owner) } { (verb) } }
}

fn render_routes_field(form: &Form, owner: &str, routes: &[ModelRoute], hint: &str) -> Html {
    let label = format!("Routes of {owner}");
    form.render_text_input("chain", &label, &join_with_commas(routes), hint)
}

fn render_name_field(form: &Form, owner: &str) -> Html {
    form.render_field("name", |error_id| html! {
        input name="name" value=(form.get_value("name", "")) placeholder="name" aria-label={ "Name of " (owner) } size="10"
            aria-invalid=[error_id.map(|_| "true")] aria-describedby=[error_id] autocomplete="off" autocapitalize="off";
    })
}

fn render_hours_fields(
    context: &RequestContext,
    form: &Form,
    owner: &str,
    hours: Option<WeeklyHours>,
) -> Html {
    let times =
        hours.map(|hours| [hours.start, hours.end].map(|time| time.strftime("%H:%M").to_string()));
    let [start, end] = times.unwrap_or_default();
    html! {
        div.hours {
            input type="time" name="start" value=(form.get_value("start", &start)) aria-label={ "Start of " (owner) };
            "to"
            (form.render_field("end", |error_id| html! {
                input type="time" name="end" value=(form.get_value("end", &end)) aria-label={ "End of " (owner) }
                    aria-invalid=[error_id.map(|_| "true")] aria-describedby=[error_id];
            }))
            small { (format_slot_time_zone(context)) }
            (form.render_field("days", |error_id| html! {
                fieldset aria-label={ "Days of " (owner) } aria-describedby=[error_id] {
                    @for (index, day) in DAY_NAMES.iter().enumerate() {
                        label { input type="checkbox" name=(day) checked[form.is_checked(day, hours.is_none_or(|hours| hours.days[index]))]; (day) }
                    }
                }
            }))
        }
    }
}

pub fn render_chain_forms(context: &RequestContext) -> Html {
    let settings = context.app.settings();
    let form =
        Form::new(context, "default-chain", &[]).with_version(compute_chain_version(settings));
    html! {
        (form.render("setting", html! {
            b { "Default" }
            (render_routes_field(&form, "the default chain", &settings.fallback.chain, ROUTES_PLACEHOLDER))
            (render_button("Save", "the default chain"))
        }))
        @for index in 0..settings.fallback.slots.len() { (render_window_form(context, index)) }
        (render_new_window_form(context))
    }
}

fn render_window_form(context: &RequestContext, index: usize) -> Html {
    let windows = &context.app.settings().fallback.slots;
    let window = &windows[index];
    let WindowRef { name, occurrence } = WindowRef::from_index(windows, index);
    let target = [("name", &*name), ("occurrence", &*occurrence.to_string())];
    let form =
        Form::new(context, "slot", &target).with_version(compute_window_version(windows, index));
    form.render("setting", html! {
        b { (name) }
        (render_routes_field(&form, &name, &window.chain, ROUTES_PLACEHOLDER))
        @if let Some(hours) = window.get_hours() { (render_hours_fields(context, &form, &name, Some(hours))) }
        @else { small { "preset hours, in " (PRESET_TIME_ZONE) } }
        (render_button("Save", &name))
        (render_button("Remove", &name))
    })
}

fn render_new_window_form(context: &RequestContext) -> Html {
    let form = Form::new(context, "new-slot", &[]);
    let selected_preset = form.get_value("preset", "");
    html! {
        details #new-slot open[form.is_refused()] {
            summary { "Add a time slot" }
            (form.render("setting", html! {
                select name="preset" aria-label="Preset" {
                    option value="" { "Own hours" }
                    @for preset in PRESETS { option value=(preset) selected[preset == selected_preset] { (preset) ", " (PRESET_TIME_ZONE) } }
                }
                (render_name_field(&form, "the new slot"))
                (render_routes_field(&form, "the new slot", &[], ROUTES_PLACEHOLDER))
                (render_hours_fields(context, &form, "the new slot", None))
                (render_button("Add", "the slot"))
            }))
        }
    }
}

pub fn render_role_forms(context: &RequestContext) -> Html {
    let built_in_roles = Roles::default();
    let form = Form::new(context, "new-role", &[]);
    html! {
        @for (id, role) in context.app.settings().roles.iter() {
            (render_role_form(context, id.as_str(), role, built_in_roles.find_role(id.as_str()).is_none()))
        }
        details #new-role open[form.is_refused()] {
            summary { "Add a role" }
            (form.render("setting", html! {
                (render_name_field(&form, "the new role"))
                (render_role_fields(&form, "the new role", &Role::default()))
                (render_button("Add", "the role"))
            }))
        }
    }
}

fn render_role_form(context: &RequestContext, name: &str, role: &Role, is_removable: bool) -> Html {
    let form =
        Form::new(context, "role", &[("name", name)]).with_version(compute_role_version(role));
    form.render("setting", html! {
        b { (name) }
        (render_role_fields(&form, name, role))
        (render_button("Save", name))
        @if is_removable { (render_button("Remove", name)) }
        (form.render_field("persona", |error_id| html! {
            @if let (Some(error_id), Some(persona)) = (error_id, &role.persona) {
                div.confirmation {
                    p.prose { (truncate_text(persona, MAX_PERSONA_CHAR_COUNT)) }
                    button.quiet name="what" value="remove-with-persona" aria-describedby=(error_id) { "Delete the role and its persona" }
                    " " button type="reset" { "Cancel" }
                }
            }
        }))
    })
}

fn render_role_fields(form: &Form, owner: &str, role: &Role) -> Html {
    let selected_tier = form.get_value("tier", &role.tier.to_string());
    html! {
        select name="tier" aria-label={ "Tier of " (owner) } {
            @for tier in CapabilityTier::ALL.map(|tier| tier.to_string()) { option selected[tier == selected_tier] { (tier) } }
        }
        (render_routes_field(form, owner, &role.chain, "the default chain"))
    }
}
