use std::io::{self, Write};

use anstyle::Style;
use rowel_core::format::pluralize;
use rowel_plan::TaskId;
use rowel_runner::{DiffSource, FileDiff};

use crate::context::CommandContext;
use crate::error::Result;
use crate::runtime::block_on;
use crate::ui::plan::SUCCESS;
use crate::ui::{self, ACCENT, BOLD, ERROR, apply_style, text};

/// Show the whole change of a task of `feature run`, merged or not, without the plan's files
#[derive(clap::Args)]
pub struct Args {
    /// The task, such as 0001
    id: TaskId,
    /// List only the files, with their numbers of added and removed lines
    #[arg(long)]
    stat: bool,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let diff = block_on(async { Ok(context.app.get_task_diff(self.id).await?) })?;
        if !context.json && diff.source == DiffSource::Reverted {
            ui::print_warning(&format!(
                "this change is reverted on rowel/{}",
                diff.feature
            ));
        }
        context.print_value(&diff, |out, diff| {
            if self.stat {
                write_statistics(out, &diff.files)
            } else {
                diff.files
                    .iter()
                    .try_for_each(|file| write_patch(out, &file.patch))
            }
        })
    }
}

fn write_patch(out: &mut dyn Write, patch: &str) -> io::Result<()> {
    let mut is_header = true;
    for line in patch.split_terminator('\n') {
        is_header &= !line.starts_with("@@ ");
        let style = match line.chars().next() {
            _ if is_header => BOLD,
            Some('@') => ACCENT,
            Some('+') => SUCCESS,
            Some('-') => ERROR,
            _ => Style::new(),
        };
        // The carriage return of a CRLF cannot hide text, and `git apply` needs it.
        let (content, ending) = line
            .strip_suffix('\r')
            .map_or((line, ""), |content| (content, "\r"));
        writeln!(
            out,
            "{}{ending}",
            apply_style(style, text::escape_unsafe_characters(content))
        )?;
    }
    Ok(())
}

fn write_statistics(out: &mut dyn Write, files: &[FileDiff]) -> io::Result<()> {
    for file in files {
        let counts = if file.is_binary {
            format!("{:>13}", "binary")
        } else {
            let insertions =
                apply_style(SUCCESS, format!("{:>6}", format!("+{}", file.insertions)));
            let deletions = apply_style(ERROR, format!("{:>6}", format!("-{}", file.deletions)));
            format!("{insertions} {deletions}")
        };
        let path = match &file.old_path {
            Some(old_path) => format!("{old_path} → {}", file.path),
            None => file.path.clone(),
        };
        writeln!(out, "{counts}  {}", text::escape_unsafe_characters(&path))?;
    }
    writeln!(
        out,
        "{} changed, {}(+), {}(-)",
        pluralize(files.len(), "file"),
        pluralize(
            files.iter().map(|file| file.insertions).sum::<usize>(),
            "insertion"
        ),
        pluralize(
            files.iter().map(|file| file.deletions).sum::<usize>(),
            "deletion"
        ),
    )
}
