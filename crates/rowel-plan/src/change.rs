//! Changes to the feature tree, derived from its defects or from a restructure map.

use std::fmt::{self, Display};
use std::path::Path;

use jiff::civil::Date;
use serde::Serialize;

use crate::StateError;
use crate::document::read_text;
use crate::{
    Error, Feature, FeatureId, FeatureStatus, NewFeature, PlanEditor, WriteMode, markdown,
};

/// The default path of the restructure map, relative to the project root.
pub const RESTRUCTURE_MAP_FILE: &str = "docs/plans/feature-tree-restructure-map.md";

/// An operation on the feature tree.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum TreeChange {
    /// Adds the tag `group`.
    Group {
        /// The feature to tag.
        feature: FeatureId,
    },
    /// Moves the open tasks to a new subfeature.
    SplitOff {
        /// The feature that has the tasks.
        feature: FeatureId,
    },
    /// Moves a feature under another.
    Reparent {
        /// The feature to move.
        feature: FeatureId,
        /// The new parent.
        parent: FeatureId,
    },
    /// Cancels a feature if it is open.
    Archive {
        /// The feature to cancel.
        feature: FeatureId,
    },
    /// A merge or rename, which is displayed but must be applied manually.
    ByHand {
        /// The feature to merge or rename.
        feature: FeatureId,
        /// The disposition cell of the map's row.
        what: String,
    },
}

impl TreeChange {
    /// Returns the id of the feature that is changed.
    pub fn get_feature_id(&self) -> &FeatureId {
        let (Self::Group { feature }
        | Self::SplitOff { feature }
        | Self::Reparent { feature, .. }
        | Self::Archive { feature }
        | Self::ByHand { feature, .. }) = self;
        feature
    }
}

impl Display for TreeChange {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Group { feature } => write!(out, "{feature}: tag it `group`"),
            Self::SplitOff { feature } => {
                write!(out, "{feature}: move its open tasks to a new subfeature")
            }
            Self::Reparent { feature, parent } => write!(out, "{feature}: move it under {parent}"),
            Self::Archive { feature } => write!(out, "{feature}: cancel it, if it is open"),
            Self::ByHand { feature, what } => write!(out, "{feature}: apply manually: {what}"),
        }
    }
}

/// A table of `old_id | disposition | …` rows.
pub struct RestructureTable {
    /// The first date in the file.
    map_date: Option<Date>,
    pub(crate) rows: Vec<(usize, TreeChange)>,
}

impl RestructureTable {
    /// Parses the map at `path`, which is relative to `root`.
    pub fn load(root: &Path, path: &Path) -> Result<Self, Error> {
        let source = read_text(&root.join(path))?;
        let mut rows = Vec::new();
        for (line, cells) in source
            .lines()
            .zip(1..)
            .filter_map(|(text, line)| Some((line, markdown::parse_table_row(text)?)))
        {
            let cells: Vec<_> = cells.iter().map(|cell| cell.trim_matches('`')).collect();
            let (Ok(feature), Some(disposition)) = (cells[0].parse(), cells.get(1)) else {
                continue;
            };
            let build_error = |reason| Error::Unreadable {
                path: path.into(),
                reason: format!("line {line}: {reason}"),
            };
            let (verb, argument) = disposition.split_once(':').unwrap_or((disposition, ""));
            let change = match &*verb.to_lowercase() {
                "keep" => continue,
                "reparent-under" => TreeChange::Reparent {
                    feature,
                    parent: argument.trim().parse().map_err(build_error)?,
                },
                "archive" => TreeChange::Archive { feature },
                "merge-into" | "rename-only" => TreeChange::ByHand {
                    feature,
                    what: disposition.to_string(),
                },
                _ => {
                    return Err(build_error(format!(
                        "\"{disposition}\" is not keep, reparent-under, merge-into, rename-only or archive"
                    )));
                }
            };
            rows.push((line, change));
        }
        Ok(Self {
            map_date: source
                .split(|character: char| !character.is_ascii_digit() && character != '-')
                .find_map(parse_date),
            rows,
        })
    }

    /// Returns an explanation if `feature` is newer than the map, in which case the row refers to
    /// an earlier feature with the same id.
    pub(crate) fn explain_stale_row(&self, feature: &Feature) -> Option<String> {
        let map_date = self.map_date?;
        let created = parse_date(&feature.fields.get_text("created_at")?)?;
        (created > map_date).then(|| {
            format!(
                "{}:1 was created on {created}, after the map of {map_date}",
                feature.path.display()
            )
        })
    }

    /// Returns the change of each row. Fails if a row's feature is unknown or newer than the map.
    pub fn list_changes(&self, plan: &crate::Backlog) -> Result<Vec<TreeChange>, Error> {
        let validate_row = |(line, change): &(usize, TreeChange)| match self
            .explain_stale_row(plan.get_feature(change.get_feature_id())?)
        {
            Some(reason) => Err(StateError::StaleMapRow {
                line: *line,
                reason,
            }
            .into()),
            None => Ok(change.clone()),
        };
        self.rows.iter().map(validate_row).collect()
    }
}

fn parse_date(timestamp: &str) -> Option<Date> {
    timestamp.get(..10)?.parse().ok()
}

impl PlanEditor {
    /// Stages `change`. It has no effect if the change is already applied or is manual.
    pub fn apply_change(&mut self, change: &TreeChange) -> Result<(), Error> {
        let feature = self.plan().get_feature(change.get_feature_id())?.clone();
        match change {
            TreeChange::Group { .. } if feature.is_group() => Ok(()),
            TreeChange::Archive { .. } if !feature.status.is_open() => Ok(()),
            TreeChange::Group { .. } => self.set_feature_field(
                &feature.id,
                "tags",
                [feature.tags, vec!["group".into()]].concat(),
            ),
            TreeChange::Reparent { parent, .. } => self.move_feature(&feature.id, Some(parent)),
            TreeChange::Archive { .. } => {
                self.set_feature_status(&feature.id, FeatureStatus::Cancelled)
            }
            TreeChange::ByHand { .. } => Ok(()),
            TreeChange::SplitOff { .. } => {
                let open_tasks = self
                    .plan()
                    .iter_feature_tasks(&feature.id)
                    .filter(|task| task.status.is_open());
                let tasks: Vec<_> = open_tasks.map(|task| task.wbs).collect();
                let name = format!("{}: remaining work", feature.name);
                let child = self.create_feature(NewFeature {
                    name,
                    parent: Some(feature.id),
                    ..NewFeature::default()
                })?;
                for section in ["Goal", "Scope", "Acceptance Criteria"] {
                    self.write_feature_section(
                        &child,
                        section,
                        &feature.document.get_section_text(section),
                        WriteMode::Replace,
                    )?;
                }
                for task_id in tasks {
                    self.link_task(task_id, Some(&child))?;
                }
                Ok(())
            }
        }
    }
}
