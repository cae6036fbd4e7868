use rowel_plan::{Backlog, Feature, FeatureStatus};

use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::plan::get_feature_style;
use crate::ui::{self, ACCENT, BOLD, DIM, apply_style, text};
use crate::value_parsers::EnumValueParser;

/// Show the features as a tree
#[derive(clap::Args)]
pub struct Args {
    /// Only features with these statuses
    #[arg(long, value_delimiter = ',', value_parser = EnumValueParser(FeatureStatus::ALL))]
    status: Vec<FeatureStatus>,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let backlog = take_result(context.app.load_backlog())?;
        let mut rows = backlog.flatten_tree();
        if !self.status.is_empty() {
            rows.retain(|(_, feature)| self.status.contains(&feature.status));
            for (branch, _) in &mut rows {
                branch.clear();
            }
        }
        let features: Vec<_> = rows.iter().map(|(_, feature)| feature).collect();
        context.print_value(&features, |out, _| {
            if backlog.features().is_empty() {
                return writeln!(
                    out,
                    "No feature yet. Create one with `rowel feature create \"...\"`."
                );
            } else if rows.is_empty() {
                return writeln!(out, "No feature matches.");
            }
            let tasks_width = rows
                .iter()
                .map(|(_, feature)| format_progress(&backlog, feature).len())
                .max()
                .unwrap_or(0);
            let width = ui::get_terminal_width();
            for (branch, feature) in &rows {
                let status = apply_style(
                    get_feature_style(feature.status),
                    format!("{:10}", feature.status),
                );
                let run = feature.run.as_ref().map_or(String::new(), |run| {
                    format!("  {}", apply_style(ACCENT, &run.reason))
                });
                let name_width = width
                    .saturating_sub(
                        14 + tasks_width + branch.chars().count() + feature.id.as_str().len(),
                    )
                    .max(20);
                let tasks = format_progress(&backlog, feature);
                let name = text::sanitize_line(&feature.name);
                writeln!(
                    out,
                    "{status} {tasks:>tasks_width$}  {}{} {}{run}",
                    apply_style(DIM, branch),
                    apply_style(BOLD, &feature.id),
                    text::truncate_line(&name, name_width)
                )?;
            }
            Ok(())
        })
    }
}

pub fn format_progress(backlog: &Backlog, feature: &Feature) -> String {
    match backlog.count_progress(&feature.id) {
        (_, 0) => String::new(),
        (done, total) => format!("{done}/{total}"),
    }
}
