//! Creates tasks and features from templates.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::refresh::{GENERATED_END_MARKER, GENERATED_START_MARKER, NO_TASKS_PLACEHOLDER};
use super::{PlanEditor, normalize_tags, validate_name};
use crate::StateError;
use crate::WriteMode;
use crate::document::{FEATURE_OUTLINE, Outline, TASK_OUTLINE, front_matter};
use crate::{
    Error, FeatureId, FeatureStatus, PlanDocument, Priority, Status, Task, TaskId, Template, text,
};

/// A task with the same name is rejected within this time, so that an agent that repeats a command
/// creates no duplicate.
const DUPLICATE_WINDOW: SignedDuration = SignedDuration::from_secs(300);

/// The content of a task to create.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    /// The name, 1 to 300 characters.
    pub name: String,
    /// The text of Background.
    pub background: Option<String>,
    /// The text of Requirements.
    pub requirements: Option<String>,
    /// The text of Acceptance Criteria.
    pub acceptance_criteria: Option<String>,
    /// The text of Design.
    pub design: Option<String>,
    /// The text of Plan.
    pub plan: Option<String>,
    /// The feature. Defaults to the parent's.
    pub feature_id: Option<FeatureId>,
    /// The parent task.
    pub parent_wbs: Option<TaskId>,
    /// Defaults to P2.
    pub priority: Option<Priority>,
    /// The tags.
    #[serde(default)]
    pub tags: Vec<String>,
    /// Defaults to `feature-impl` for a task with a feature, and otherwise to `standard`.
    pub template: Option<Template>,
}

/// The content of a feature to create.
#[derive(Clone, Debug, Default)]
pub struct NewFeature {
    /// The name, 1 to 300 characters.
    pub name: String,
    /// The parent. `None` creates a root.
    pub parent: Option<FeatureId>,
    /// Defaults to P2.
    pub priority: Option<Priority>,
    /// The tags.
    pub tags: Vec<String>,
    /// The text of Goal.
    pub goal: Option<String>,
}

fn get_section_placeholder(section: &str) -> &'static str {
    match section {
        "Background" => "<!-- Why this is needed. -->",
        "Requirements" => "<!-- One a line: - [ ] R1. … -->",
        "Acceptance Criteria" => "<!-- Gherkin scenarios, each with a Then, or a checklist. -->",
        "Design" => "<!-- The approach, and the files it touches. -->",
        "Plan" => "<!-- The steps, as a checklist. -->",
        "Root Cause" => "<!-- Why it goes wrong. -->",
        "Solution" => "<!-- What changed, with file:line. -->",
        "Testing" => "<!-- What was run, and what it showed. -->",
        "Review" => "<!-- A table: Priority (P1 to P4), Finding, File:Line, Disposition. -->",
        "Goal" => "<!-- What users gain. -->",
        "Scope" => "<!-- Two lists: In, and Out. -->",
        _ => "",
    }
}

impl PlanEditor {
    /// Stages a new task, and adds it to its parent's Plan section. Returns its id.
    pub fn create_task(&mut self, new: NewTask) -> Result<TaskId, Error> {
        let name = validate_name(&new.name)?;
        let parent = new
            .parent_wbs
            .map(|parent| self.plan.get_task(parent))
            .transpose()?;
        let feature = new.feature_id.or_else(|| parent?.feature.clone());
        if let Some(id) = &feature {
            self.plan.get_feature(id)?;
        }
        if let Some(duplicate) = self
            .plan
            .tasks
            .iter()
            .find(|task| task.name == name && task.feature == feature && self.is_recent(task))
        {
            return Err(StateError::DuplicateTaskName {
                id: duplicate.wbs,
                name,
                interval_seconds: DUPLICATE_WINDOW.as_secs(),
            }
            .into());
        }
        let template = new.template.unwrap_or(if feature.is_some() {
            Template::FeatureImpl
        } else {
            Template::Standard
        });
        let is_described =
            feature.is_some() || new.background.is_some() || new.requirements.is_some();
        let task_id = self.allocate_task_id()?;
        let status = if is_described {
            Status::Todo
        } else {
            Status::Backlog
        };
        let fields = [
            ("name", json!(name)),
            ("status", json!(status)),
            ("template", json!(template)),
            ("feature_id", json!(feature)),
            ("parent_wbs", json!(new.parent_wbs)),
            ("priority", json!(new.priority.unwrap_or(Priority::P2))),
            ("tags", json!(normalize_tags(&new.tags))),
            ("dependencies", json!([])),
        ];
        let includes_section = |section: &&str| {
            ["Requirements", "History"].contains(section)
                || Status::ALL
                    .iter()
                    .any(|&status| template.get_required_sections(status).contains(section))
        };
        let mut document = self.build_skeleton(
            &TASK_OUTLINE,
            &fields,
            &format!("## {task_id}. {name}"),
            includes_section,
        );
        let initial_sections = [
            ("Background", new.background),
            ("Requirements", new.requirements),
            ("Acceptance Criteria", new.acceptance_criteria),
            ("Design", new.design),
            ("Plan", new.plan),
        ];
        for (section, text) in initial_sections {
            if let Some(text) = text {
                document.write_section(section, &text, WriteMode::Replace);
            }
        }
        let path = self.plan.layout.task_directories[0]
            .join(format!("{task_id}_{}.md", text::create_slug(&name)));
        self.stage_task(task_id, path, document)?;
        if let Some(parent) = new.parent_wbs {
            self.write_section(
                parent,
                "Plan",
                &format!("- [ ] {task_id}. {name}"),
                WriteMode::Append,
            )?;
            if self.plan.get_task(parent)?.status == Status::Todo {
                self.set_status(parent, Status::Wip, None)?;
            }
        }
        Ok(task_id)
    }

    /// Stages a new feature. Returns its id.
    pub fn create_feature(&mut self, new: NewFeature) -> Result<FeatureId, Error> {
        let name = validate_name(&new.name)?;
        if let Some(parent) = &new.parent {
            self.plan.get_feature(parent)?;
        }
        let id = self.allocate_feature_id(new.parent.as_ref())?;
        let fields = [
            ("id", json!(id)),
            ("name", json!(name)),
            ("status", json!(FeatureStatus::Backlog)),
            ("priority", json!(new.priority.unwrap_or(Priority::P2))),
            ("tags", json!(normalize_tags(&new.tags))),
        ];
        let mut document = self.build_skeleton(
            &FEATURE_OUTLINE,
            &fields,
            &format!("# {id}: {name}"),
            |_| true,
        );
        if let Some(goal) = &new.goal {
            document.write_section("Goal", goal, WriteMode::Replace);
        }
        document.write_section(
            "Tasks",
            &format!("{GENERATED_START_MARKER}\n{NO_TASKS_PLACEHOLDER}{GENERATED_END_MARKER}"),
            WriteMode::Replace,
        );
        let path = self
            .plan
            .layout
            .feature_directory
            .join(format!("{id}_{}.md", text::create_slug(&name)));
        self.stage_feature(&id, path, document)?;
        Ok(id)
    }

    fn build_skeleton(
        &self,
        outline: &'static Outline,
        fields: &[(&str, Value)],
        title: &str,
        includes_section: impl Fn(&&str) -> bool,
    ) -> PlanDocument {
        let timestamps =
            ["created_at", "updated_at"].map(|key| (key, json!(self.format_timestamp())));
        let front: String = fields
            .iter()
            .chain(&timestamps)
            .map(|(key, value)| format!("{key}: {}\n", front_matter::encode_value(value)))
            .collect();
        let marker = "#".repeat(outline.level);
        let sections = outline.sections.iter().copied().filter(includes_section);
        let mut sections = sections.map(|name| {
            format!("{marker} {name}\n{}", get_section_placeholder(name))
                .trim_end()
                .to_owned()
        });
        let text = format!(
            "---\nschema_version: 1\n{front}---\n\n{title}\n\n{}\n",
            sections.join("\n\n")
        );
        let mut document = PlanDocument::new(text, outline);
        document.write_section(
            "History",
            &self.format_history_entry("created"),
            WriteMode::Append,
        );
        document
    }

    fn is_recent(&self, task: &Task) -> bool {
        let created = task
            .fields
            .get_text("created_at")
            .and_then(|timestamp| timestamp.parse::<Timestamp>().ok());
        task.status.is_open()
            && created
                .is_some_and(|created| self.now.duration_since(created).abs() < DUPLICATE_WINDOW)
    }
}
