use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use rowel_app::Error;
use rowel_app::dispatch::JobPreview;
use rowel_core::ErrorCategory;
use rowel_dispatch::{BudgetViolation, Job, ResolvedExecutor, RunBudget, RunReport};
use rowel_policy::AgentOutcome;
use serde_json::json;

use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::input::read_argument_or_stdin;
use crate::response::take_result;
use crate::runtime::run_cancellable;
use crate::ui::dispatch::print_dispatch_event;
use crate::ui::{self, text};
use crate::value_parsers::{parse_budget, parse_timeout};

/// Exceeds a terminal's scrollback buffer.
const MAX_TERMINAL_OUTPUT_BYTES: usize = 4 << 20;

/// Send a job to the cheapest capable agent, and to the next if its quota is exhausted
#[derive(clap::Args)]
pub struct Args {
    /// The job, or - to read it from stdin
    prompt: String,
    /// A role, an executor, an agent or auto
    #[arg(long, value_name = "NAME", default_value = "auto")]
    agent: String,
    /// Override the executor's model
    #[arg(long)]
    model: Option<String>,
    /// Override the role's persona
    #[arg(long, value_name = "TEXT")]
    persona: Option<String>,
    /// The task to attribute the cost to
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Continue the last session that rowel ran in this directory
    #[arg(long = "continue")]
    continues: bool,
    /// The working directory
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// The timeout of each attempt
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// Stop the agent once this much is spent
    #[arg(long, value_name = "USD", value_parser = parse_budget)]
    budget: Option<f64>,
    /// Show which executor would run it and why, and run nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let Self {
            prompt,
            agent,
            model,
            persona,
            task,
            continues,
            cwd,
            timeout,
            budget,
            dry_run,
        } = self;
        // Project settings come from the agent's working directory.
        let context = &CommandContext {
            app: context.app.with_directory(cwd.as_deref()),
            json: context.json,
        };
        if agent == "inline" {
            return Err(CommandError::usage(
                "`agent run` does not support --agent inline",
                "do the job yourself, or use --agent auto",
            ));
        }
        let job = Job {
            prompt: read_argument_or_stdin(prompt)?,
            agent: Some(agent),
            model,
            persona,
            task,
            resumes_last_session: continues,
            timeout,
            budget: budget.map(RunBudget::new),
            ..Job::default()
        };
        if dry_run {
            return print_dry_run(&job, context);
        }
        let report = run_cancellable(async |control| {
            context
                .app
                .run_job(&job, control, &mut print_dispatch_event)
                .await
                .map_err(|error| report_no_executor(error, context))
        })?;
        write_report(&report, context)?;
        match report.outcome {
            AgentOutcome::Ok => job.budget.as_ref().map_or(Ok(()), check_final_spend),
            outcome => {
                let message = format!(
                    "{} did not finish ({outcome}): {}",
                    report.resolved.executor,
                    text::truncate_line(
                        &text::sanitize_line(report.error.as_deref().unwrap_or_default()),
                        600
                    )
                );
                Err(CommandError::new(
                    report.get_error_category(),
                    message,
                    report.get_hint(),
                ))
            }
        }
    }
}

/// Fails if a job that has finished reached `budget`, so that the exit code does not depend on
/// whether the agent could be stopped before it exited.
fn check_final_spend(budget: &RunBudget) -> Result {
    let Err(violation) = budget.check_spend() else {
        return Ok(());
    };
    let message = format!("the job has finished, but {violation}");
    if let BudgetViolation::Exhausted { .. } = violation {
        return Err(CommandError::new(ErrorCategory::Failed, message, None));
    }
    ui::print_warning(&message);
    Ok(())
}

fn print_dry_run(job: &Job, context: &CommandContext) -> Result {
    let preview = take_result(context.app.preview_job(job))
        .map_err(|error| report_no_executor(error, context))?;
    context.print_value(&preview, |out, JobPreview { resolved, fallbacks }| {
let ResolvedExecutor { executor, agent, tier, permissions, .. } = resolved;
        let model = resolved.model.as_ref().map_or(String::new(), |model| format!(", {}", text::sanitize_line(model)));
        writeln!(
            out,
            "{executor} would run it ({agent}{model}, tier {tier}, {permissions} permissions): {}.",
            resolved.reason
        )?;
        resolved.skipped.iter().try_for_each(|skipped| writeln!(out, "  skipped {}", text::sanitize_line(skipped)))?;
        fallbacks.iter()
            .try_for_each(|next| writeln!(out, "  then {} (tier {})", next.name, next.executor.tier))
    })
}

/// Converts `error`. With `--json`, exit code 3 always comes with a JSON value, even if no agent
/// ran.
fn report_no_executor(error: Error, context: &CommandContext) -> CommandError {
    if let Error::ExecutorsCoolingDown { retry_at, .. } = &error {
        let output = json!({"exitCode": 1, "error": error.to_string(), "resolved": null, "attempts": [], "resumes": retry_at});
        if let Err(print_error) = context.print_value(&output, |_, _| Ok(())) {
            tracing::debug!(?print_error, "cannot print the JSON result");
        }
    }
    error.into()
}

/// Streams `report` to stdout, since the agent's output may be of any size. Sanitizes it only for a
/// terminal.
fn write_report(report: &RunReport, context: &CommandContext) -> io::Result<()> {
    let mut out = io::BufWriter::new(ui::RawStdout::lock());
    match (context.json, io::stdout().is_terminal()) {
        (true, true) => write!(
            out,
            "{}",
            text::sanitize_json(serde_json::to_string_pretty(report)?)
        )?,
        (true, false) => serde_json::to_writer_pretty(&mut out, report)?,
        (false, true) => write!(
            out,
            "{}",
            text::sanitize_text(&report.stdout.read_tail(MAX_TERMINAL_OUTPUT_BYTES))
        )?,
        (false, false) => write!(out, "{}", report.stdout)?,
    }
    if context.json || !matches!(&*report.stdout.read_tail(1), "" | "\n") {
        writeln!(out)?;
    }
    out.flush()
}
