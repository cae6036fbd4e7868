//! One workflow run: its pending question and its steps.

use maud::{Html, html};
use rowel_core::StrExt;
use rowel_history::format;
use rowel_store::state::JournalStatus;
use rowel_workflow::{RunTrace, StepKind, TracedStep, Variables, WorkflowRun};

use crate::components::{render_badge, render_card, render_status_icon, truncate_text};
use crate::context::RequestContext;
use crate::error::Result;
use crate::forms::Form;
use crate::layout::Page;
use crate::pagination::Pagination;
use crate::parameters::build_url;

const PAGE_SIZE: usize = 100;
const MAX_TEXT_CHAR_COUNT: usize = 2000;
const MAX_OUTPUT_BYTES: usize = 4000;
const MAX_OUTPUT_LINE_COUNT: usize = 30;
/// The limits of the variables beside a question. The run's page has the rest.
const MAX_PREVIEW_VARIABLE_COUNT: usize = 6;
const MAX_PREVIEW_CHAR_COUNT: usize = 160;

pub fn render_page(context: &RequestContext) -> Result<Page> {
    let trace = (context.app).load_workflow_trace(context.parameters.get_non_empty("id"))?;
    let RunTrace {
        run,
        variables,
        steps,
    } = &trace;
    let pagination = Pagination::new(&context.parameters, "steps", PAGE_SIZE, steps.len());
    let subtitle = html! {
        (render_badge(format_status(run.status, run.interrupted))) " in " b { (run.progress.final_state) }
        " · started " (context.format_date_time(run.started_at)) " · " code { (run.run_id) }
    };
    // The last step with an error is the cause of a failure, and may be on another page.
    let has_error = |step: &TracedStep| {
        step.effect
            .as_ref()
            .is_some_and(|effect| effect.error.is_some())
    };
    let failed_index = (steps.iter().rposition(has_error))
        .filter(|index| run.progress.reason.is_some() && !pagination.get_range().contains(index));
    let body = html! {
        @if let Some(reason) = &run.progress.reason { p.notice.bad { (truncate_text(reason, MAX_TEXT_CHAR_COUNT)) } }
        @if run.interrupted { p.notice { "Its process has gone. " code { "rowel workflow continue " (run.run_id) } " resumes it." } }
        (render_question(context, run, html! {}))
        @if let Some(index) = failed_index { (render_card("Last failed step", html! { ol.transcript { (render_step_row(context, &steps[index])) } })) }
        @if !variables.is_empty() { (render_card("Variables", render_variables(variables, usize::MAX, MAX_TEXT_CHAR_COUNT))) }
        @if !steps.is_empty() {
            (render_card("Steps", pagination.render_list(&context.parameters, html! { ol.transcript { @for step in pagination.get_page_items(steps) { (render_step_row(context, step)) } } })))
        } @else { (render_card("Steps", html! { p.dim { "No step has run yet." } })) }
    };
    Ok(Page {
        section: "runs",
        title: format!("Workflow {}", run.workflow),
        subtitle,
        body,
    })
}

pub fn format_status(status: JournalStatus, is_interrupted: bool) -> String {
    if is_interrupted {
        "interrupted".into()
    } else {
        status.to_string()
    }
}

/// Renders the form that answers a paused run, with the run's variables.
pub fn render_question_form(context: &RequestContext, run: &WorkflowRun) -> Html {
    // Only a trace has the masked prompt.
    match context.app.load_workflow_trace(Some(&run.run_id)) {
        Ok(RunTrace { run, variables, .. }) => {
            let details = html! {
                (render_variables(&variables, MAX_PREVIEW_VARIABLE_COUNT, MAX_PREVIEW_CHAR_COUNT))
                p.note {
                    a.more href=(build_url("workflow", &[("id", &run.run_id)])) { "Run " (run.run_id) }
                    " · started " (context.format_date_time(run.started_at))
                }
            };
            render_question(context, &run, details)
        }
        Err(error) => {
            context.add_warnings([rowel_core::format_error_chain(&error)]);
            html! {}
        }
    }
}

/// Renders nothing unless `run` is paused.
fn render_question(context: &RequestContext, run: &WorkflowRun, details: Html) -> Html {
    let (JournalStatus::Paused, Some(question)) = (run.status, &run.progress.question) else {
        return html! {};
    };
    let target = [("run", &*run.run_id), ("question", &*question.key)];
    let form = Form::new(context, "answer-workflow", &target);
    let fields = html! {
        @for choice in &question.choices { button name="answer" value=(choice) { (choice) } }
        @if question.choices.is_empty() {
            @if question.prompt.is_some() { (form.render_text_input("answer", &format!("Answer to {}", run.workflow), "", "")) }
            button.primary { "Go on" }
        }
    };
    html! {
        section.card.question {
            header { h2 { (run.workflow) " waits in " (run.progress.final_state) } (render_badge(run.status)) }
            p.prose { (question.prompt.as_deref().unwrap_or("It has paused.")) }
            (form.render("", fields))
            (details)
        }
    }
}

fn render_variables(variables: &Variables, max_count: usize, max_char_count: usize) -> Html {
    html! {
        @if !variables.is_empty() {
            dl.variables {
                @for (name, value) in variables.iter().take(max_count) { dt { (name) } dd { (truncate_text(value, max_char_count)) } }
                @if variables.len() > max_count { dt { "…" } dd.dim { (variables.len() - max_count) " more" } }
            }
        }
    }
}

/// Returns the end of `output`, where a command reports its failure, without terminal escapes.
fn format_output_tail(output: &str) -> String {
    let output = anstream::adapter::strip_str(output).to_string();
    let tail = output.truncate_start(MAX_OUTPUT_BYTES);
    let line_break = tail.rmatch_indices('\n').nth(MAX_OUTPUT_LINE_COUNT - 1);
    let tail = line_break.map_or(tail, |(index, _)| &tail[index + 1..]);
    if tail.len() < output.len() {
        format!("…\n{tail}")
    } else {
        tail.to_owned()
    }
}

fn render_step_row(context: &RequestContext, step: &TracedStep) -> Html {
    let is_guard = step
        .label
        .as_ref()
        .is_some_and(|label| label.kind == StepKind::Guard);
    let error = step
        .effect
        .as_ref()
        .and_then(|effect| Some((effect.error.as_ref()?, effect.is_execution_error)));
    // A guard that evaluates to false has not failed.
    let failure = error.filter(|&(_, is_broken)| is_broken || !is_guard);
    html! {
        li {
            time datetime=(step.started_at) { (context.format_time(step.started_at, "%H:%M:%S")) }
            div.call {
                @if step.effect.is_none() { (render_status_icon("warn", "not finished")) }
                @else if failure.is_some() { (render_status_icon("bad", "failed")) }
                @else if error.is_some() { (render_status_icon("", "did not hold")) }
                @else { (render_status_icon("good", "passed")) }
                @if let Some(label) = &step.label {
                    b { (label.state) } " " span.dim { (label.kind) } " "
                    @if !label.subject.is_empty() { code { (truncate_text(&label.subject, 240)) } }
                } @else { (step.key) }
                @if let Some(output) = step.effect.as_ref().map(|effect| effect.output.trim_end()).filter(|output| !output.is_empty()) {
                    pre.output { (format_output_tail(output)) }
                }
                @if let Some(effect) = &step.effect { (render_variables(&effect.assignments, usize::MAX, MAX_TEXT_CHAR_COUNT)) }
                @if let Some((failure, _)) = failure { pre.error { (truncate_text(failure, MAX_TEXT_CHAR_COUNT)) } }
            }
            small.usage {
                @if step.tries > 1 { "try " (step.tries) " · " }
                (step.ended_at.map(|end| format::format_elapsed(step.started_at, end)).unwrap_or_default())
            }
        }
    }
}
