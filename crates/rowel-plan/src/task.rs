//! A task file's front matter.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::document::front_matter::FrontMatter;
use crate::{FeatureId, PlanDocument, Status, TaskId, TaskRun, Template};

/// A task's front matter. The body is read on demand.
#[derive(Clone, Debug, Serialize)]
pub struct Task {
    /// The id in the file name.
    pub wbs: TaskId,
    /// The `name` or `title` field.
    pub name: String,
    /// The lifecycle status.
    pub status: Status,
    /// The path, relative to the project root.
    #[serde(rename = "filePath")]
    pub path: PathBuf,
    /// The front matter.
    #[serde(rename = "frontmatter")]
    pub fields: FrontMatter,
    /// `feature_id`, if it is a valid id.
    #[serde(skip)]
    pub feature: Option<FeatureId>,
    /// `parent_wbs`, if it is a valid id.
    #[serde(skip)]
    pub parent: Option<TaskId>,
    /// The entries of `dependencies` that are task ids. Others, such as `ADR-006`, block nothing.
    #[serde(skip)]
    pub dependencies: Vec<TaskId>,
    /// Its state in a feature run, unless its file is up to date. See [`crate::Backlog::set_task_run`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Box<TaskRun>>,
}

impl Task {
    pub(crate) fn parse(wbs: TaskId, path: &Path, document: &PlanDocument) -> Result<Self, String> {
        let fields = document.parse_front_matter()?;
        Ok(Self {
            wbs,
            name: fields.get_name()?,
            status: fields
                .get_text("status")
                .ok_or("the front matter has no `status`")?
                .parse()?,
            path: path.into(),
            feature: fields.get_text("feature_id").and_then(|id| id.parse().ok()),
            parent: fields.get_text("parent_wbs").and_then(|id| id.parse().ok()),
            dependencies: fields
                .get_list("dependencies")
                .iter()
                .filter_map(|id| TaskId::from_reference(id))
                .collect(),
            fields,
            run: None,
        })
    }

    /// Returns the `template` or `type` field, or else the standard template.
    pub fn get_template(&self) -> Template {
        let declared = ["template", "type"]
            .iter()
            .find_map(|key| self.fields.get_text(key)?.parse().ok());
        declared.unwrap_or(Template::Standard)
    }
}
