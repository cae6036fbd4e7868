use rowel_app::FileWriteMode;
use rowel_app::plan::FeatureUpdate;
use rowel_plan::{FeatureId, FeatureStatus, NewFeature, Priority};

use crate::commands::section::SectionArgs;
use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::plan::write_feature_summary;
use crate::value_parsers::EnumValueParser;

/// Create a feature
#[derive(clap::Args)]
pub struct CreateArgs {
    /// Its name
    name: String,
    /// Its parent feature
    #[arg(long, value_name = "ID")]
    parent: Option<FeatureId>,
    /// From P0 to P3 [default: P2]
    #[arg(long)]
    priority: Option<Priority>,
    /// All of its tags, comma-separated
    #[arg(long, value_delimiter = ',')]
    tags: Vec<String>,
    /// What users gain
    #[arg(long, value_name = "TEXT")]
    goal: Option<String>,
}

/// Change a feature's status, fields or one of its sections
#[derive(clap::Args)]
// clap would put the required group, and so the status, before the id.
#[command(override_usage = "rowel feature update <ID> [STATUS] [OPTIONS]")]
#[command(group(clap::ArgGroup::new("change").required(true).multiple(true)
    .args(["status", "name", "priority", "tags", "section"])))]
pub struct UpdateArgs {
    /// The feature, such as A1
    id: FeatureId,
    /// Its new status
    #[arg(value_parser = EnumValueParser(FeatureStatus::ALL))]
    status: Option<FeatureStatus>,
    /// Its new name
    #[arg(long)]
    name: Option<String>,
    /// From P0 to P3
    #[arg(long)]
    priority: Option<Priority>,
    /// All of its tags, comma-separated
    #[arg(long, value_delimiter = ',')]
    tags: Option<Vec<String>>,
    #[command(flatten)]
    section: SectionArgs,
}

/// Give a feature another parent; no id changes
#[derive(clap::Args)]
pub struct MoveArgs {
    /// The feature, such as A1
    id: FeatureId,
    /// Its new parent [default: none, which makes it a root]
    #[arg(long, value_name = "ID")]
    parent: Option<FeatureId>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl CreateArgs {
    pub fn run(self, context: &CommandContext) -> Result {
        let Self {
            name,
            parent,
            priority,
            tags,
            goal,
        } = self;
        let new_feature = NewFeature {
            name,
            parent,
            priority,
            tags,
            goal,
        };
        context.print_value(
            &take_result(context.app.create_feature(new_feature))?,
            write_feature_summary,
        )
    }
}

impl UpdateArgs {
    pub fn run(self, context: &CommandContext) -> Result {
        let update = FeatureUpdate {
            id: self.id,
            name: self.name,
            priority: self.priority,
            tags: self.tags,
            section: self.section.read_update(context)?,
            status: self.status,
        };
        context.print_value(
            &take_result(context.app.update_feature(update))?,
            write_feature_summary,
        )
    }
}

impl MoveArgs {
    pub fn run(self, context: &CommandContext) -> Result {
        let mode = FileWriteMode::from_dry_run_flag(self.dry_run);
        let feature = context
            .app
            .move_feature(&self.id, self.parent.as_ref(), mode)?;
        let position = self
            .parent
            .map_or("a root".into(), |parent| format!("under {parent}"));
        context.print_value(&feature, |out, _| {
            writeln!(
                out,
                "{} {} {position}.",
                self.id,
                if self.dry_run { "would be" } else { "is" }
            )
        })
    }
}
