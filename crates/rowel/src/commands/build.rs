use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use rowel_app::build::{FeaturePlan, FeatureSource};
use rowel_core::format::{join_with_commas, pluralize};
use rowel_core::{ErrorCategory, redact_secrets};
use rowel_plan::{FeatureId, Status};
use rowel_runner::{FeatureRunOptions, HaltReason, RunBudget};
use serde::Serialize;

use super::feature::run::{RunArgs, run_in_process};
use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::input::read_argument_or_stdin;
use crate::runtime::run_cancellable;
use crate::ui::task_progress::print_task_progress;
use crate::ui::{self, BOLD, DIM, apply_style, text};

/// Turn a goal into criteria and tasks, and build them on a branch after one confirmation
///
/// The plan is written to your checkout. Run it again to resume: the same goal, file or issue
/// continues the same feature.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct Args {
    /// What users gain, in a sentence or more; `-` reads stdin
    #[arg(group = "source")]
    goal: Option<String>,
    /// A specification, spec-kit's tasks.md, or Task Master's tasks.json
    #[arg(long, value_name = "FILE", group = "source")]
    from: Option<PathBuf>,
    /// A GitHub issue's number or URL, read with gh
    #[arg(long, value_name = "N", group = "source", value_parser = parse_issue_reference)]
    issue: Option<String>,
    /// The Task Master tag to import [default: its current tag]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["goal", "issue"])]
    tag: Option<String>,
    /// Build without a confirmation
    #[arg(long, short)]
    yes: bool,
    /// Write or import the plan, and build nothing
    #[arg(long, conflicts_with_all = ["yes", "detach"])]
    plan_only: bool,
    #[command(flatten)]
    run: RunArgs,
}

/// The result of a command that has built nothing.
#[derive(Serialize)]
struct PlanReport {
    #[serde(flatten)]
    plan: FeaturePlan,
    /// Why planning stopped early.
    halted: Option<HaltReason>,
}

fn parse_issue_reference(text: &str) -> std::result::Result<String, &'static str> {
    let text = text.trim_start_matches('#');
    if text.parse::<u64>().is_ok() || text.starts_with("https://") || text.starts_with("http://") {
        return Ok(text.to_owned());
    }
    Err("expected the number or the URL of an issue")
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let context = &CommandContext {
            app: context.app.resolve_checkout(),
            json: context.json,
        };
        // Invalid options must fail before the feature exists, and so before it has an id.
        let placeholder_id = "A".parse().expect("A is a feature id");
        let mut options = self.run.to_options(placeholder_id, context)?;
        options.feature = self.create_feature(context)?;
        let id = options.feature.clone();
        if self.yes {
            let plan = context.app.get_feature_plan(&id)?;
            if !plan.tasks.is_empty() {
                write_plan(&mut anstream::stderr(), &plan)?;
            }
            return self.run.run_feature(options, context);
        }

        options.is_planning_only = true;
        let report = plan_feature(&options, context)?;
        let hint = format!("edit the plan if you like, and build it with `rowel feature run {id}`");
        if report.halted.is_some() || self.plan_only || !io::stdin().is_terminal() {
            context.print_value(&report, |out, report| write_plan(out, &report.plan))?;
            return match report.halted {
                Some(halt) => Err(CommandError::new(
                    halt.category,
                    halt.reason,
                    halt.hint.as_deref(),
                )),
                None if self.plan_only => {
                    ui::print_hint(&hint);
                    Ok(())
                }
                None => Err(CommandError::new(
                    ErrorCategory::Decision,
                    format!("building {id} needs a confirmation, and stdin is not a terminal"),
                    Some(&format!(
                        "the plan is saved; add --yes, or run `rowel feature run {id}`"
                    )),
                )),
            };
        }
        write_plan(&mut anstream::stderr(), &report.plan)?;
        let open_tasks = report
            .plan
            .tasks
            .iter()
            .filter(|task| task.status.is_open());
        let prompt = format!("Build {}?", pluralize(open_tasks.count(), "task"));
        if read_interruptibly(move || ui::request_confirmation(&prompt))? != Some(true) {
            context.print_value(&report, |out, _| writeln!(out, "Nothing was built."))?;
            ui::print_hint(&hint);
            return Ok(());
        }
        options.is_planning_only = false;
        // A detached run receives only the limit, so the planner's cost is subtracted from it.
        if let Some(budget) = options.limits.budget.clone().filter(|_| self.run.detach) {
            options
                .limits
                .check_limits()
                .map_err(rowel_runner::Error::from)?;
            options.limits.budget = Some(RunBudget::new(
                budget.get_limit_usd() - budget.get_cost_usd(),
            ));
        }
        self.run.run_feature(options, context)
    }

    fn create_feature(&self, context: &CommandContext) -> Result<FeatureId> {
        let source = match (self.from.clone(), self.issue.clone()) {
            (Some(path), _) => FeatureSource::File {
                path,
                tag: self.tag.clone(),
            },
            (_, Some(reference)) => FeatureSource::Issue(reference),
            _ => FeatureSource::Goal(read_argument_or_stdin(
                self.goal.clone().unwrap_or_default(),
            )?),
        };
        let imported = run_cancellable(async |control| {
            Ok(context
                .app
                .create_feature_from_source(&source, control)
                .await?)
        })?;
        for warning in &imported.warnings {
            ui::print_warning(warning);
        }
        let verb = if imported.is_new {
            "created"
        } else {
            "continuing"
        };
        ui::print_progress(&apply_style(
            BOLD,
            format!("{verb} feature {}", imported.id),
        ));
        Ok(imported.id)
    }
}

/// Runs the planner unless the feature has tasks. At a terminal, the user answers its questions.
fn plan_feature(options: &FeatureRunOptions, context: &CommandContext) -> Result<PlanReport> {
    let id = &options.feature;
    loop {
        let mut plan = context.app.get_feature_plan(id)?;
        let mut halted = None;
        if plan.tasks.is_empty() {
            halted = run_in_process(options, context, &print_task_progress)?.halted;
            plan = context.app.get_feature_plan(id)?;
        }
        let answer = match plan.question.clone() {
            Some(question) if halted.is_some() && io::stdin().is_terminal() => {
                read_interruptibly(move || request_answer(&question))?
            }
            _ => String::new(),
        };
        if answer.trim().is_empty() {
            return Ok(PlanReport { plan, halted });
        }
        context.app.answer_planner(id, answer.trim())?;
    }
}

fn request_answer(question: &str) -> io::Result<String> {
    let question = redact_secrets(question);
    let label = apply_style(BOLD, "The planner asks:");
    write!(
        anstream::stderr(),
        "{label} {}\nAnswer: ",
        text::sanitize_text(&question)
    )?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer)
}

/// Calls `read_input` on another thread: after a run, SIGINT no longer ends the process by itself.
fn read_interruptibly<T: Send + 'static>(
    read_input: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    run_cancellable(async |control| {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || sender.send(read_input()).is_ok());
        match control.cancellation.run_until_cancelled(receiver).await {
            Some(Ok(input)) => Ok(input?),
            _ => Err(rowel_runner::Error::from(rowel_runner::HaltError::Cancelled).into()),
        }
    })
}

fn write_plan(out: &mut dyn Write, plan: &FeaturePlan) -> io::Result<()> {
    let title = text::sanitize_line(&format!("{} {}", plan.feature, plan.name)).to_string();
    let path = text::sanitize_line(&plan.file_path.to_string_lossy()).to_string();
    writeln!(
        out,
        "{} {}",
        apply_style(BOLD, title),
        apply_style(DIM, path)
    )?;
    for (heading, section) in [
        ("Scope", &plan.scope),
        ("Acceptance Criteria", &plan.criteria),
    ] {
        if !section.is_empty() {
            let section = redact_secrets(section);
            writeln!(
                out,
                "\n{}\n{}",
                apply_style(BOLD, heading),
                text::sanitize_text(&section)
            )?;
        }
    }
    if !plan.tasks.is_empty() {
        writeln!(out, "\n{}", apply_style(BOLD, "Tasks"))?;
    }
    for task in &plan.tasks {
        write!(
            out,
            "{} {}",
            task.wbs,
            text::sanitize_line(&redact_secrets(&task.name))
        )?;
        if task.status != Status::Todo {
            write!(out, " ({})", task.status)?;
        }
        if !task.dependencies.is_empty() {
            let dependencies = format!(", after {}", join_with_commas(&task.dependencies));
            write!(out, "{}", apply_style(DIM, dependencies))?;
        }
        writeln!(out)?;
    }
    Ok(())
}
