//! A parsed feature file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::Serialize;

use crate::check::criteria;
use crate::document::front_matter::FrontMatter;
use crate::{FeatureId, FeatureStatus, PlanDocument, Priority};

/// Starts a planner's question in the Notes section. Its other lines are indented.
pub(crate) const QUESTION_PREFIX: &str = "- Q: ";

/// A parsed feature file.
#[derive(Clone, Debug, Serialize)]
pub struct Feature {
    /// The id in the file name.
    pub id: FeatureId,
    /// The `name` or `title` field.
    pub name: String,
    /// The lifecycle status.
    pub status: FeatureStatus,
    /// `parent_id`, or else the parent that the id implies. `None` for a root.
    pub parent: Option<FeatureId>,
    /// The priority, P2 by default.
    pub priority: Priority,
    /// The `tags` field.
    pub tags: Vec<String>,
    /// The path, relative to the project root.
    #[serde(rename = "filePath")]
    pub path: PathBuf,
    /// Its live run or unmerged work. See [`crate::Backlog::set_feature_run`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<crate::FeatureRun>,
    /// The front matter.
    #[serde(skip)]
    pub fields: FrontMatter,
    /// The whole file.
    #[serde(skip)]
    pub document: PlanDocument,
    #[serde(skip)]
    scenario_keys: OnceLock<Option<BTreeSet<String>>>,
}

impl Feature {
    pub(crate) fn parse(
        id: FeatureId,
        path: &Path,
        document: PlanDocument,
    ) -> Result<Self, String> {
        let fields = document.parse_front_matter()?;
        Ok(Self {
            name: fields.get_name()?,
            status: fields
                .get_text("status")
                .ok_or("the front matter has no `status`")?
                .parse()?,
            // A null `parent_id` makes the feature a root even if its id implies a parent.
            parent: match fields.get("parent_id") {
                Some(_) => fields
                    .get_text("parent_id")
                    .map(|parent| parent.parse())
                    .transpose()?,
                None => id.get_implied_parent(),
            },
            priority: fields
                .get_text("priority")
                .and_then(|priority| priority.parse().ok())
                .unwrap_or(Priority::P2),
            tags: fields.get_list("tags"),
            path: path.into(),
            id,
            run: None,
            fields,
            document,
            scenario_keys: OnceLock::new(),
        })
    }

    /// Returns true if the feature has the tag `group`.
    pub fn is_group(&self) -> bool {
        self.tags
            .iter()
            .any(|tag| tag.eq_ignore_ascii_case("group"))
    }

    /// Returns the planner's question, if no text follows it in the Notes section.
    pub fn find_open_question(&self) -> Option<String> {
        let notes = format!("\n{}", self.document.get_section_text("Notes"));
        let (_, question) = notes.rsplit_once(&format!("\n{QUESTION_PREFIX}"))?;
        let is_open = question
            .lines()
            .skip(1)
            .all(|line| line.starts_with("  > "));
        is_open.then(|| question.replace("\n  > ", "\n"))
    }

    /// Returns `file:line` of the heading of `section`, or of line 1 if the section is missing.
    pub fn format_section_location(&self, section: &str) -> String {
        format!(
            "{}:{}",
            self.path.display(),
            self.document
                .get_section(section)
                .map_or(1, |section| section.line)
        )
    }

    /// Returns the normalized scenario titles, or `None` if the criteria are invalid. Cached,
    /// because each task's check needs them and the file grows with the task count.
    pub(crate) fn get_scenario_keys(&self) -> Option<&BTreeSet<String>> {
        let build_keys = |titles: Vec<String>| {
            titles
                .iter()
                .map(|title| criteria::normalize_title(title))
                .collect()
        };
        self.scenario_keys
            .get_or_init(|| criteria::parse_titles(&self.document).ok().map(build_keys))
            .as_ref()
    }

    pub(crate) fn get_goal_and_scope(&self) -> String {
        ["Goal", "Scope"]
            .map(|section| self.document.get_section_text(section))
            .join("\n")
    }
}
