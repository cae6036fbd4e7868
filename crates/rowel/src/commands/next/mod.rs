mod ranking;

use std::io::{self, Write};

use rowel_app::plan::{StepScope, build_inline_step, find_feature_to_plan, find_next_step};
use rowel_core::ErrorCategory;
use rowel_plan::router::{NextStep, SelectedStep, StopCondition, StopKind};
use rowel_plan::{Backlog, Feature};
use rowel_runner::NextOptions;

use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::response::take_result;
use crate::runtime::run_cancellable;
use crate::ui::task_progress::{describe_next_step, print_task_progress};
use crate::ui::{self, BOLD, apply_style, text};

/// Rank the features; or, for a task or feature, take its next steps
#[derive(clap::Args)]
pub struct Args {
    /// A task or feature: its id, or the path of its file
    id: Option<String>,
    /// Name the step, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Stop after one step
    #[arg(long)]
    once: bool,
    /// Do not ask before each step; still stop if you must choose between several steps
    #[arg(long)]
    auto: bool,
    /// Implement and verify as one step
    #[arg(long)]
    full: bool,
    /// inline prints the step's prompt; auto lets its role choose [default: inline inside an
    /// agent, else auto]
    #[arg(long, value_name = "inline|auto|NAME")]
    agent: Option<String>,
    /// Plan and refine the top-ranked feature, after a confirmation
    #[arg(long, conflicts_with = "id")]
    task: bool,
}

impl Args {
    pub fn run(mut self, context: &CommandContext) -> Result {
        let backlog = take_result(context.app.load_backlog())?;
        let target = match &self.id {
            Some(id) => id.clone(),
            None if self.task => {
                let (id, is_confirmed) = self.confirm_top_feature(&backlog)?;
                self.dry_run |= !is_confirmed;
                id
            }
            None => return context.print_value(&backlog.rank_features(), ranking::write_ranking),
        };
        let scope = StepScope {
            is_full: self.full,
            is_planning_only: self.task,
        };
        let next_step = find_next_step(&backlog, &target, scope)?;
        let is_inline = match self.agent.as_deref() {
            Some(agent) => agent == "inline",
            None => context.app.is_inside_agent(),
        };
        context.print_warnings(next_step.get_warnings());
        if self.dry_run || matches!(next_step, NextStep::Stop(_)) {
            context.print_value(&next_step, write_next_step)?;
            return check_stop_condition(next_step.as_stop_condition());
        } else if is_inline {
            let inline = build_inline_step(&backlog, next_step, &target)?;
            context.print_value(&inline, |out, inline| match &inline.prompt {
                Some(prompt) => writeln!(out, "{}", text::sanitize_text(prompt)),
                None => write_next_step(out, &inline.next_step),
            })?;
            return check_stop_condition(inline.next_step.as_stop_condition());
        }
        self.run_steps(context, &backlog, &target)
    }

    fn run_steps(self, context: &CommandContext, backlog: &Backlog, target: &str) -> Result {
        let confirm = (!self.auto).then_some(confirm_next_step as _);
        let agent = self.agent.clone().filter(|agent| agent != "auto");
        let next = NextOptions {
            once: self.once,
            full: self.full,
            is_planning_only: self.task,
            agent,
            confirm,
        };
        let result = run_cancellable(async |control| {
            Ok(context
                .app
                .run_next_steps(&next, backlog, target, control, &print_task_progress)
                .await?)
        })?;
        context.print_value(&result, |out, result| {
            result
                .stop
                .iter()
                .try_for_each(|stop| write_stop_condition(out, stop))
        })?;
        match result.failure {
            Some(failure) => Err(CommandError::new(ErrorCategory::Failed, failure, None)),
            None => check_stop_condition(result.stop.as_ref()),
        }
    }

    /// Returns the id of the top-ranked feature, and whether the user confirmed planning it.
    fn confirm_top_feature(&self, backlog: &Backlog) -> Result<(String, bool)> {
        let Feature { id, name, .. } = find_feature_to_plan(backlog)?;
        let prompt = format!("Plan {id}, {}?", text::sanitize_line(name));
        let confirmation = if self.auto || self.dry_run {
            Some(true)
        } else {
            ui::request_confirmation(&prompt)?
        };
        let no_terminal_error = || {
            CommandError::new(
                ErrorCategory::Decision,
                format!("planning {id} needs a confirmation"),
                Some("add --auto"),
            )
        };
        Ok((id.to_string(), confirmation.ok_or_else(no_terminal_error)?))
    }
}

fn confirm_next_step(next_step: &SelectedStep) -> bool {
    let prompt = format!(
        "Next: {}. Continue?",
        text::sanitize_line(&describe_next_step(next_step))
    );
    ui::request_confirmation(&prompt).is_ok_and(|confirmation| confirmation != Some(false))
}

fn check_stop_condition(stop: Option<&StopCondition>) -> Result {
    match stop {
        Some(StopCondition {
            kind: StopKind::Decision,
            ..
        }) => Err(CommandError::without_message(ErrorCategory::Decision, None)),
        _ => Ok(()),
    }
}

fn write_next_step(out: &mut dyn Write, next_step: &NextStep) -> io::Result<()> {
    match next_step {
        NextStep::Stop(stop) => write_stop_condition(out, &stop.condition),
        NextStep::Run(next_step) => writeln!(
            out,
            "{} {}",
            apply_style(BOLD, "Next:"),
            text::sanitize_line(&describe_next_step(next_step))
        ),
    }
}

fn write_stop_condition(out: &mut dyn Write, stop: &StopCondition) -> io::Result<()> {
    writeln!(
        out,
        "{} {}",
        apply_style(BOLD, format!("{:?}:", stop.kind)),
        text::sanitize_line(&stop.reason)
    )?;
    stop.options
        .iter()
        .zip(1..)
        .try_for_each(|(option, number)| {
            writeln!(out, "  {number}. {}", text::sanitize_line(option))
        })
}
