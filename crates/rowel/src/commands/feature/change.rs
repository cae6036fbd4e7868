use std::path::PathBuf;

use itertools::Itertools;
use rowel_app::plan::{TreeChangePreview, TreeChangeSource};
use rowel_core::ErrorCategory;
use rowel_plan::change::RESTRUCTURE_MAP_FILE;
use serde::Serialize;

use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::response::take_result;
use crate::ui::{self, DIM, apply_style, format, text};

/// Fix the feature tree: preview, confirm, and apply atomically
#[derive(clap::Args)]
pub struct Args {
    /// Apply a table of dispositions, and not the proposals of `rowel next`
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = RESTRUCTURE_MAP_FILE)]
    map: Option<PathBuf>,
    /// Only preview
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short, conflicts_with = "dry_run")]
    yes: bool,
}

#[derive(Serialize)]
struct ChangeOutput {
    #[serde(flatten)]
    preview: TreeChangePreview,
    applied: bool,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let source = self
            .map
            .map_or(TreeChangeSource::Defects, TreeChangeSource::Map);
        let preview = context.app.preview_tree_changes(&source)?;
        let needs_confirmation = !self.yes && !self.dry_run && !preview.files.is_empty();
        let confirmation = match needs_confirmation && !context.json {
            true => ui::request_confirmation(&format!("{}\nApply?", format_preview(&preview)))?,
            false => None,
        };
        let applied = self.yes || confirmation == Some(true);
        if applied {
            take_result(context.app.apply_tree_changes(&preview.changes))?;
        }
        context.print_value(
            &ChangeOutput { preview, applied },
            |out, ChangeOutput { preview, .. }| {
                if preview.changes.is_empty() {
                    return writeln!(out, "The tree needs no change.");
                }
                match confirmation {
                    Some(false) => return writeln!(out, "Nothing was changed."),
                    Some(true) => {}
                    None => writeln!(out, "{}", format_preview(preview))?,
                }
                let verb = if applied { "Changed" } else { "Would change" };
                writeln!(
                    out,
                    "{verb} {}.",
                    format::pluralize(preview.files.len(), "file")
                )
            },
        )?;
        if needs_confirmation && confirmation.is_none() {
            return Err(CommandError::new(
                ErrorCategory::Decision,
                "the changes need a confirmation",
                Some("add --yes"),
            ));
        }
        Ok(())
    }
}

fn format_preview(preview: &TreeChangePreview) -> String {
    let changes = preview
        .changes
        .iter()
        .map(|change| text::sanitize_line(&change.to_string()));
    let files = preview.files.iter().map(|file| {
        apply_style(
            DIM,
            format!("  {}", text::sanitize_line(&file.to_string_lossy())),
        )
    });
    changes.chain(files).join("\n")
}
