//! Creates a feature from a goal, a file or an issue, and shows its plan.

use std::path::{Path, PathBuf};

use rowel_plan::check::criteria;
use rowel_plan::import::{FeatureDraft, TagSelection, parse_spec_kit, parse_task_master};
use rowel_plan::{FeatureId, ImportedFeature, Status, TaskId, WriteMode};
use rowel_runner::GitHubClient;
use serde::Serialize;

use crate::app::App;
use crate::dispatch::RunControl;
use crate::error::{Error, Result};

const MAX_SOURCE_FILE_BYTES: usize = 8 << 20;

/// What a feature is created from.
#[derive(Clone, Debug)]
pub enum FeatureSource {
    /// A sentence, or a longer text.
    Goal(String),
    /// A specification, spec-kit's `tasks.md` or Task Master's `tasks.json`.
    File {
        /// Absolute, or relative to the working directory.
        path: PathBuf,
        /// The Task Master tag. `None` selects the current one.
        tag: Option<String>,
    },
    /// The number or the URL of a GitHub issue.
    Issue(String),
}

/// What a run of a feature would build.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FeaturePlan {
    /// The feature's id.
    pub feature: FeatureId,
    /// Its name.
    pub name: String,
    /// Its file, relative to the project root.
    pub file_path: PathBuf,
    /// The text of Scope.
    pub scope: String,
    /// The text of Acceptance Criteria.
    pub criteria: String,
    /// The planner's unanswered question.
    pub question: Option<String>,
    /// The tasks, in order of id.
    pub tasks: Vec<PlannedTask>,
}

/// One task of a [`FeaturePlan`].
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedTask {
    /// The task's id.
    pub wbs: TaskId,
    /// Its name.
    pub name: String,
    /// Its status in the checkout.
    pub status: Status,
    /// The tasks on which it depends.
    pub dependencies: Vec<TaskId>,
    /// Its file, relative to the project root.
    pub file_path: PathBuf,
}

/// Returns a draft of `text`, and a source that only the same text has.
fn draft_goal(text: &str) -> Result<(FeatureDraft, String)> {
    let draft = FeatureDraft::from_goal(text)?;
    let hash = xxhash_rust::xxh3::xxh3_64(draft.goal.as_bytes());
    Ok((draft, format!("text-{hash:016x}")))
}

/// Returns the text of a file that accompanies a task list, or an empty string.
///
/// A symbolic link in a clone could put any of the user's files into the plan.
fn read_companion_file(path: &Path) -> String {
    if path.is_symlink() {
        return String::new();
    }
    rowel_store::file::read_text(path, MAX_SOURCE_FILE_BYTES)
        .inspect_err(|error| tracing::debug!(?path, %error, "importing without this file"))
        .unwrap_or_default()
}

impl App {
    /// Adds a feature for `source` to the plan, or returns the one that an earlier call added.
    pub async fn create_feature_from_source(
        &self,
        source: &FeatureSource,
        control: RunControl,
    ) -> Result<ImportedFeature> {
        let (draft, source_key) = match source {
            FeatureSource::Goal(text) => draft_goal(text)?,
            FeatureSource::File { path, tag } => self.draft_file(path, tag.as_deref())?,
            FeatureSource::Issue(reference) => {
                let client = GitHubClient::new(&self.environment, &control.cancellation)?;
                let issue = client.get_open_issue(reference).await?;
                let (draft, text_key) = draft_goal(&format!("{}\n\n{}", issue.title, issue.body))?;
                (
                    draft,
                    Some(issue.url)
                        .filter(|url| !url.is_empty())
                        .unwrap_or(text_key),
                )
            }
        };
        let mut editor = self.open_editor()?;
        let imported = editor.import_feature(&draft, &source_key)?;
        editor.commit_edits()?;
        Ok(imported)
    }

    fn draft_file(&self, path: &Path, tag: Option<&str>) -> Result<(FeatureDraft, String)> {
        let read_file = || {
            let path = self.environment.resolve_path(path).canonicalize()?;
            Ok((
                rowel_store::file::read_text(&path, MAX_SOURCE_FILE_BYTES)?,
                path,
            ))
        };
        let (text, absolute_path) = read_file().map_err(|source| Error::UnreadableSource {
            path: path.to_owned(),
            source,
        })?;
        let root = self.environment.find_project_root();
        let root = root.canonicalize().unwrap_or(root.to_owned());
        let name = absolute_path
            .strip_prefix(root)
            .unwrap_or(&absolute_path)
            .to_string_lossy();
        // The files are `.taskmaster/tasks/tasks.json` and `.taskmaster/state.json`.
        let state = read_companion_file(&absolute_path.with_file_name("../state.json"));
        let state: serde_json::Value = serde_json::from_str(&state).unwrap_or_default();
        let selection = TagSelection {
            requested: tag,
            current: state["currentTag"].as_str(),
        };
        if let Some(draft) = parse_task_master(&text, selection)? {
            let tag = draft
                .task_list
                .as_ref()
                .and_then(|list| list.tag.as_deref());
            let source_key = format!("{name}#{}", tag.unwrap_or_default());
            return Ok((draft, source_key));
        }
        if tag.is_some() {
            return Err(Error::TagWithoutTaskMaster(path.to_owned()));
        }
        let specification = read_companion_file(&absolute_path.with_file_name("spec.md"));
        match parse_spec_kit(&text, &specification, &name)? {
            Some(draft) => Ok((draft, name.into_owned())),
            None => draft_goal(&text),
        }
    }

    /// Reads the criteria and the tasks of the feature `id` in the checkout.
    pub fn get_feature_plan(&self, id: &FeatureId) -> Result<FeaturePlan> {
        let editor = self.open_editor()?;
        let feature = editor.plan().get_feature(id)?;
        let tasks = editor
            .plan()
            .iter_feature_tasks(id)
            .map(|task| PlannedTask {
                wbs: task.wbs,
                name: task.name.clone(),
                status: task.status,
                dependencies: task.dependencies.clone(),
                file_path: task.path.clone(),
            });
        Ok(FeaturePlan {
            feature: id.clone(),
            name: feature.name.clone(),
            file_path: feature.path.clone(),
            scope: feature.document.get_section_text("Scope"),
            criteria: feature.document.get_section_text(criteria::SECTION_NAME),
            question: feature.find_open_question(),
            tasks: tasks.collect(),
        })
    }

    /// Answers the planner's question on the feature `id`. Its next prompt has both.
    pub fn answer_planner(&self, id: &FeatureId, answer: &str) -> Result<()> {
        let mut editor = self.open_editor()?;
        editor.write_feature_section(id, "Notes", &format!("- A: {answer}"), WriteMode::Append)?;
        editor.commit_edits()?;
        Ok(())
    }
}
