//! The forms that start and stop a feature run, and those that steer and stop an agent.

use maud::{Html, html};
use rowel_runner::FeatureRunStatus;
use rowel_store::RunId;

use crate::context::RequestContext;
use crate::forms::{Form, format_run_version};

/// Renders the form that starts a run, with the options of the latest one but its deadline.
pub fn render_start_form(context: &RequestContext, status: &FeatureRunStatus) -> Html {
    let FeatureRunStatus {
        feature, options, ..
    } = status;
    let form = Form::new(context, "start-feature", &[("feature", feature.as_str())])
        .with_version(format_run_version(status));
    let render_input = |name: &str, label: &str, default: &str, hint: &str| {
        form.render_field(name, |error_id| html! {
            label.field {
                span { (label) }
                input name=(name) value=(form.get_value(name, default)) placeholder=(hint) autocomplete="off"
                    aria-label={ (label) " of " (feature) } aria-invalid=[error_id.map(|_| "true")] aria-describedby=[error_id];
            }
        })
    };
    let budget = options.budget_usd.map(|amount| amount.to_string());
    let verb = if status.started.is_some() {
        "Resume"
    } else {
        "Start"
    };
    let fields = html! {
        (render_input("budget", "Budget", &budget.unwrap_or_default(), "USD"))
        (render_input("until", "Deadline", "", "07:30 or 8h"))
        (render_input("parallel", "Parallel tasks", &options.parallel.unwrap_or(1).to_string(), "1"))
        label.check {
            input type="checkbox" name="allow-failing-checks" checked[form.is_checked("allow-failing-checks", options.allow_failing_checks)];
            "Even if checks already fail"
        }
        button.primary { (verb) " " (feature) }
    };
    form.render("start", fields)
}

pub fn render_stop_form(context: &RequestContext, status: &FeatureRunStatus) -> Html {
    let started = status
        .started
        .map(|time| time.to_string())
        .unwrap_or_default();
    let target = [("feature", status.feature.as_str()), ("started", &started)];
    let button = html! { button.danger aria-label={ "Stop the run of " (status.feature) } { "Stop the run" } };
    Form::new(context, "stop-feature", &target).render("", button)
}

/// Renders the controls of the agent run `run_id`. `subject` names it in their labels.
pub fn render_agent_controls(context: &RequestContext, run_id: &RunId, subject: &str) -> Html {
    let [steer_form, stop_form] =
        ["steer-agent", "stop-agent"].map(|kind| Form::new(context, kind, &[("run", run_id)]));
    let steer_fields = html! {
        (steer_form.render_text_area("text", &format!("Instruction for {subject}"), "The agent is interrupted, and continues with this instruction"))
        button.primary aria-label={ "Send the instruction to " (subject) } { "Send the instruction" }
    };
    let stop_button =
        html! { button.danger aria-label={ "Stop the agent of " (subject) } { "Stop the agent" } };
    html! {
        details.agent-controls id={ "agent-" (run_id) } open[steer_form.is_refused() || stop_form.is_refused()] {
            summary aria-label={ "Steer or stop " (subject) } { "Steer or stop" }
            (steer_form.render("stacked", steer_fields))
            (stop_form.render("", stop_button))
        }
    }
}
