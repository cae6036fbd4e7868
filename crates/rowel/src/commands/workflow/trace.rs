use std::io::{self, Write};

use rowel_workflow::{RunTrace, TracedStep};

use super::output::{
    OUTPUT_TAIL_LINE_COUNT, format_action, format_result, format_run_summary, write_question,
};
use crate::context::CommandContext;
use crate::error::Result;
use crate::ui::table::ColumnSpec::{Numeric, Text};
use crate::ui::table::Table;
use crate::ui::{format, text};

/// Show each step of a run; with --json, its output too
#[derive(clap::Args)]
pub struct Args {
    /// The run's id or a prefix [default: the latest run]
    id: Option<String>,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        context.print_value(
            &context.app.load_workflow_trace(self.id.as_deref())?,
            write_trace,
        )
    }
}

fn write_trace(out: &mut dyn Write, RunTrace { run, steps, .. }: &RunTrace) -> io::Result<()> {
    writeln!(out, "{}", format_run_summary(run))?;
    if !steps.is_empty() {
        let mut table = Table::new([Text("State"), Text("Step"), Text("Result"), Numeric("Time")]);
        for step in steps {
            let (state, action) = step
                .label
                .as_ref()
                .map(|label| (label.state.clone(), format_action(label)))
                .unwrap_or_default();
            let time = step
                .ended_at
                .map(|end| format::format_elapsed(step.started_at, end));
            table.add_row([
                state,
                action,
                format_outcome(step),
                time.unwrap_or_default(),
            ]);
        }
        writeln!(out)?;
        table.write_text(out)?;
    }
    write_question(out, run)?;
    if let Some(reason) = &run.progress.reason {
        writeln!(out, "\nReason: {}", text::sanitize_text(reason))?;
        let mut finished = steps
            .iter()
            .filter_map(|step| step.label.as_ref().zip(step.effect.as_ref()));
        if let Some((label, effect)) =
            finished.rfind(|(_, effect)| effect.error.is_some() && !effect.output.is_empty())
        {
            writeln!(
                out,
                "Output of {}:",
                text::truncate_line(&format_action(label), 68)
            )?;
            text::get_last_lines(&effect.output, OUTPUT_TAIL_LINE_COUNT)
                .iter()
                .try_for_each(|line| writeln!(out, "  {line}"))?;
        }
    }
    Ok(())
}

fn format_outcome(step: &TracedStep) -> String {
    let outcome = match step.label.as_ref().zip(step.effect.as_ref()) {
        Some((label, effect)) => format_result(label, effect).unwrap_or("ok".into()),
        None => "unfinished".into(),
    };
    if step.tries > 1 {
        format!("{outcome} (try {})", step.tries)
    } else {
        outcome
    }
}
