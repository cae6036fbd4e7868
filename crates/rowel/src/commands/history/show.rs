use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use jiff::tz::TimeZone;
use rowel_history::ToolOutcome;
use rowel_history::transcript::{SessionTree, Transcript, TranscriptAction, TranscriptEntry};

use super::select::SelectionArgs;
use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::{self, ACCENT, BOLD, DIM, ERROR, WARNING, apply_style, format, text};

const MAX_TEXT_LINE_COUNT: usize = 20;
const MAX_ERROR_LINE_COUNT: usize = 4;

/// Show a session's transcript, with its subagents and each step's time and cost
#[derive(clap::Args)]
#[command(mut_arg("session", |arg| arg.hide(true)), mut_arg("project", |arg| arg.hide(true)))]
pub struct Args {
    /// An id, a unique prefix or a log's file stem
    #[arg(value_name = "SESSION", conflicts_with_all = ["session", "project"])]
    name: String,
    /// Do not truncate any text
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    select: SelectionArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let result = take_result(
            context
                .app
                .load_transcript(&self.name, &self.select.into_request()),
        )?;
        context.print_value(&result.value, |out, transcript| {
            TranscriptWriter {
                out,
                zone: &result.selection.zone,
                is_full: self.full,
                width: ui::get_terminal_width(),
            }
            .write_transcript(transcript, context)
        })
    }
}

struct TranscriptWriter<'a> {
    out: &'a mut dyn Write,
    zone: &'a TimeZone,
    is_full: bool,
    width: usize,
}

fn format_role_badge(tree: &SessionTree) -> String {
    tree.detail.role.as_deref().map_or(String::new(), |role| {
        format!(
            " {}",
            apply_style(ACCENT.bold(), format!("[{}]", text::sanitize_line(role)))
        )
    })
}

impl TranscriptWriter<'_> {
    fn write_transcript(
        mut self,
        Transcript { tree, steps }: &Transcript,
        context: &CommandContext,
    ) -> io::Result<()> {
        writeln!(
            self.out,
            "{}{}",
            apply_style(
                BOLD,
                text::sanitize_line(&format!("{} {}", tree.detail.source, tree.session))
            ),
            format_role_badge(tree)
        )?;
        let details = [
            tree.detail
                .project
                .as_ref()
                .map(|project| context.abbreviate_path(project)),
            tree.detail
                .parent
                .as_ref()
                .map(|parent| format!("subagent of {parent}")),
            tree.started
                .zip(tree.ended)
                .map(|(start, end)| format::format_elapsed(start, end)),
            Some(format::pluralize(tree.usage.requests, "request")),
            Some(format!(
                "{} at API prices",
                format::format_cost(&tree.usage)
            )),
        ];
        self.write_text(
            0,
            DIM,
            &details.into_iter().flatten().join(" · "),
            MAX_TEXT_LINE_COUNT,
        )?;
        self.write_subagents(tree, "")?;
        let mut day = None;
        for step in steps {
            let date = self.zone.to_datetime(step.time).date();
            if day.replace(date) != Some(date) {
                writeln!(self.out, "\n{}", apply_style(DIM, format!("── {date} ──")))?;
            }
            self.write_step(step)?;
        }
        Ok(())
    }

    fn write_subagents(&mut self, tree: &SessionTree, prefix: &str) -> io::Result<()> {
        for (index, subagent) in tree.subagents.iter().enumerate() {
            let (branch, child_prefix) = if index + 1 == tree.subagents.len() {
                ("└ ", "  ")
            } else {
                ("├ ", "│ ")
            };
            let id = text::sanitize_line(&subagent.detail.short_id);
            let cost = format::format_cost(&subagent.usage);
            let label = format!("{prefix}{branch}{id}{} {cost}", format_role_badge(subagent));
            let available_width = self
                .width
                .saturating_sub(text::sanitize_text(&label).chars().count() + 1);
            let title = text::sanitize_line(subagent.detail.title.as_deref().unwrap_or_default());
            writeln!(
                self.out,
                "{label} {}",
                apply_style(DIM, text::truncate_line(&title, available_width))
            )?;
            self.write_subagents(subagent, &format!("{prefix}{child_prefix}"))?;
        }
        Ok(())
    }

    fn write_step(&mut self, step: &TranscriptEntry) -> io::Result<()> {
        let time = self.zone.to_datetime(step.time).strftime("%H:%M:%S");
        let duration_suffix = step.duration_ms.map_or(String::new(), |milliseconds| {
            format!(" · {}", format::format_duration(milliseconds))
        });
        match &step.action {
            TranscriptAction::Prompt { text } => {
                writeln!(
                    self.out,
                    "\n{}",
                    apply_style(ACCENT.bold(), format!("{time} prompt"))
                )?;
                self.write_text(2, ACCENT, text, MAX_TEXT_LINE_COUNT)?;
                writeln!(self.out)
            }
            TranscriptAction::Request { model, tokens, .. } if tokens.get_total() == 0 => self
                .write_text(
                    0,
                    DIM,
                    &format!("{time} {model} · usage not logged{duration_suffix}"),
                    2,
                ),
            TranscriptAction::Request {
                model,
                tokens,
                cost_usd,
            } => {
                let cost = cost_usd.map_or("unpriced".to_owned(), format::format_usd);
                let prompt = format::format_tokens(tokens.get_prompt_total());
                let output = format::format_tokens(tokens.output);
                self.write_text(
                    0,
                    DIM,
                    &format!(
                        "{time} {model} · {prompt} in, {output} out · {cost}{duration_suffix}"
                    ),
                    2,
                )
            }
            TranscriptAction::Answer { text } => {
                self.write_text(2, Style::new(), text, MAX_TEXT_LINE_COUNT)
            }
            TranscriptAction::ToolCall {
                tool,
                target,
                outcome,
                nested,
                error,
                ..
            } => {
                let mark = match outcome {
                    ToolOutcome::Passed => apply_style(AnsiColor::Green.on_default(), '✓'),
                    ToolOutcome::Failed => apply_style(ERROR, '✗'),
                    ToolOutcome::Stopped => apply_style(WARNING, '■'),
                    ToolOutcome::Unknown => apply_style(DIM, '?'),
                };
                let indent = if *nested { 4 } else { 2 };
                let call = text::sanitize_line(&format!("{tool} {target}"));
                let available_width = if self.is_full {
                    usize::MAX
                } else {
                    self.width
                        .saturating_sub(indent + 2 + duration_suffix.chars().count())
                };
                writeln!(
                    self.out,
                    "{:indent$}{mark} {}{}",
                    "",
                    text::truncate_line(&call, available_width),
                    apply_style(DIM, duration_suffix)
                )?;
                error.iter().try_for_each(|error| {
                    self.write_text(indent + 2, DIM, error, MAX_ERROR_LINE_COUNT)
                })
            }
            TranscriptAction::Compaction => {
                writeln!(
                    self.out,
                    "{}",
                    apply_style(WARNING, format!("{time} compacted{duration_suffix}"))
                )
            }
            TranscriptAction::Refusal { text } => self.write_text(
                0,
                ERROR,
                &format!("{time} refused: {text}"),
                MAX_ERROR_LINE_COUNT,
            ),
        }
    }

    fn write_text(
        &mut self,
        indent: usize,
        style: Style,
        body: &str,
        max_line_count: usize,
    ) -> io::Result<()> {
        let body = text::sanitize_text(body);
        let lines = text::wrap_text(&body, self.width - indent);
        let shown_count = if self.is_full || lines.len() <= max_line_count + 1 {
            lines.len()
        } else {
            max_line_count
        };
        for line in &lines[..shown_count] {
            writeln!(
                self.out,
                "{}",
                apply_style(style, format!("{:indent$}{line}", "").trim_end())
            )?;
        }
        match lines.len() - shown_count {
            0 => Ok(()),
            hidden_count => writeln!(
                self.out,
                "{:indent$}{}",
                "",
                apply_style(
                    DIM,
                    format!("… {hidden_count} more lines; --full shows them")
                )
            ),
        }
    }
}
