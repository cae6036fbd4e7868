use std::io::{self, Write};
use std::num::NonZeroUsize;

use rowel_app::feature_runs::{parse_budget, parse_deadline};
use rowel_core::ErrorCategory;
use rowel_plan::FeatureId;
use rowel_runner::{
    FeatureRunOptions, FeatureRunReport, ProgressCallback, RunBudget, RunLimits, TaskState,
};

use super::detached::{run_as_detached_process, start_detached_run};
use super::review::write_suggested_commands;
use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::response::take_result;
use crate::runtime::run_cancellable;
use crate::ui::feature_status::get_state_style;
use crate::ui::task_progress::{get_first_line, print_task_progress};
use crate::ui::{ACCENT, apply_style, text};

/// Build a feature's tasks in sandboxed workspaces, and merge them into the branch rowel/ID
///
/// A feature without tasks is planned first, in your checkout. Your other files and your branches
/// stay as they are, and nothing is pushed. Run it again to resume.
#[derive(clap::Args)]
pub struct Args {
    /// The feature, such as A1
    id: FeatureId,
    #[command(flatten)]
    run_args: RunArgs,
    /// Be the process that --detach starts
    #[arg(long, hide = true, conflicts_with = "detach")]
    detached_process: bool,
}

// The flags of every command that runs a feature. A doc comment would replace the command's help.
#[derive(clap::Args)]
pub struct RunArgs {
    /// How many tasks to run concurrently
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_task_count)]
    parallel: NonZeroUsize,
    /// Stop the agents once this much is spent, and keep their work
    #[arg(long, value_name = "USD", value_parser = parse_budget)]
    budget: Option<f64>,
    /// Stop the agents at this time: 07:30, 8h, 2026-03-01T07:30
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// The executor for every step [default: each step's role chooses]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Start even if checks already fail, such as tests that were written first
    #[arg(long)]
    allow_failing_checks: bool,
    /// Return after the preflight; the run outlives the terminal, and waits for your answers
    #[arg(long)]
    pub detach: bool,
}

fn parse_task_count(text: &str) -> std::result::Result<NonZeroUsize, &'static str> {
    text.parse()
        .map_err(|_| "expected an integer of at least 1")
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let options = self.run_args.to_options(self.id, context);
        if self.detached_process {
            return run_as_detached_process(options, context);
        }
        self.run_args.run_feature(options?, context)
    }
}

impl RunArgs {
    /// Returns the options for a run of `feature`. Fails if `--until` is invalid.
    pub fn to_options(
        &self,
        feature: FeatureId,
        context: &CommandContext,
    ) -> Result<FeatureRunOptions> {
        let deadline = self
            .until
            .as_deref()
            .map(|text| parse_deadline(text, context.app.now()));
        Ok(FeatureRunOptions {
            parallel: self.parallel.get(),
            agent: self.agent.clone(),
            limits: RunLimits {
                budget: self.budget.map(RunBudget::new),
                deadline: deadline.transpose()?,
            },
            allow_failing_checks: self.allow_failing_checks,
            ..FeatureRunOptions::new(feature)
        })
    }

    /// Performs the run, or starts it if `--detach` was passed, and prints the result.
    pub fn run_feature(&self, options: FeatureRunOptions, context: &CommandContext) -> Result {
        if self.detach {
            return start_detached_run(&options, context);
        }
        let report = run_in_process(&options, context, &print_task_progress)?;
        let print_result = context.print_value(&report, |out, report| {
            write_report(out, report, &options.feature, context)
        });
        // An error on stdout must not hide how the run ended.
        check_report(&report).and(print_result)
    }
}

pub fn run_in_process(
    options: &FeatureRunOptions,
    context: &CommandContext,
    on_progress: ProgressCallback,
) -> Result<FeatureRunReport> {
    let app = context.app.resolve_checkout();
    let backlog = take_result(app.load_backlog())?;
    run_cancellable(async |control| {
        Ok(app
            .run_feature(options, backlog, control, on_progress)
            .await?)
    })
}

pub(super) fn write_report(
    out: &mut dyn Write,
    report: &FeatureRunReport,
    feature: &FeatureId,
    context: &CommandContext,
) -> io::Result<()> {
    if report.tasks.is_empty() && report.halted.is_some() {
        return Ok(());
    } else if report.tasks.is_empty() {
        return writeln!(out, "No task is left to do on {}.", report.branch);
    }
    for task in &report.tasks {
        let state = apply_style(get_state_style(task.state), format!("{:8}", task.state));
        let reason = task.reason.as_ref().map_or(String::new(), |reason| {
            format!(": {}", get_first_line(reason))
        });
        writeln!(
            out,
            "{} {state} {}",
            task.wbs,
            text::sanitize_line(&format!("{}{reason}", task.name))
        )?;
        write_suggested_commands(out, task, context)?;
    }
    let has_merged = report
        .tasks
        .iter()
        .any(|task| task.state == TaskState::Merged);
    writeln!(
        out,
        "\n{} {}. See {}.",
        if has_merged {
            "The work is on"
        } else {
            "Nothing new is on"
        },
        report.branch,
        apply_style(ACCENT, format!("rowel feature review {feature}"))
    )
}

/// Fails unless the run has merged all its tasks.
pub(super) fn check_report(report: &FeatureRunReport) -> Result {
    let has_task_in_state = |state| report.tasks.iter().any(|task| task.state == state);
    let category = match &report.halted {
        Some(halt) => {
            let message = format!("stopped early: {}", halt.reason);
            return Err(CommandError::new(
                halt.category,
                message,
                halt.hint.as_deref(),
            ));
        }
        None if has_task_in_state(TaskState::Parked) => ErrorCategory::Decision,
        None if has_task_in_state(TaskState::Stopped) => ErrorCategory::Failed,
        None if has_task_in_state(TaskState::Waiting) => ErrorCategory::Decision,
        None => return Ok(()),
    };
    Err(CommandError::without_message(category, None))
}
