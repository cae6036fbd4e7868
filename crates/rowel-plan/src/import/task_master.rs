//! Task Master's `tasks.json`: `{"tasks": […]}`, or one such object for each tag.
//!
//! A task becomes one task, and its subtasks become its requirements and steps.

use itertools::Itertools;
use rowel_core::StrExt;
use rowel_core::format::pluralize;
use serde::Deserialize;
use serde_json::Value;

use super::order::{list_positions, sort_by_dependencies};
use super::{
    FeatureDraft, ImportError, ImportedTask, TaskList, create_name, format_scenario,
    join_paragraphs, join_task_criteria, validate_ids,
};
use crate::text::collapse_whitespace;
use crate::{NewTask, Priority};

const DEFAULT_TAG: &str = "master";

/// Which tag of a file is imported.
#[derive(Clone, Copy, Debug, Default)]
pub struct TagSelection<'t> {
    /// The tag that the user named. It must exist.
    pub requested: Option<&'t str>,
    /// Task Master's current tag. It is the default if it exists.
    pub current: Option<&'t str>,
}

/// A task or a subtask. Models write these, so any field may be null.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SourceTask {
    #[serde(deserialize_with = "deserialize_id")]
    id: String,
    title: String,
    description: Option<String>,
    details: Option<String>,
    test_strategy: Option<String>,
    acceptance_criteria: Option<Value>,
    status: Option<String>,
    priority: Option<String>,
    dependencies: Option<Vec<Value>>,
    subtasks: Option<Vec<SourceTask>>,
}

fn format_id(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), collapse_whitespace)
}

fn deserialize_id<'d, D: serde::Deserializer<'d>>(deserializer: D) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        id @ (Value::Number(_) | Value::String(_)) => Ok(format_id(&id)),
        _ => Err(serde::de::Error::custom("`id` is not a number or a string")),
    }
}

impl SourceTask {
    fn has_status(&self, statuses: &[&str]) -> bool {
        let status = self.status.as_deref().unwrap_or_default().trim();
        statuses
            .iter()
            .any(|other| other.eq_ignore_ascii_case(status))
    }

    /// Task Master counts a dependency on any other task as satisfied.
    fn is_open(&self) -> bool {
        !self.has_status(&["done", "completed", "cancelled", "canceled"])
    }

    fn is_blocked(&self) -> bool {
        self.has_status(&["blocked", "deferred"])
    }

    fn get_subtasks(&self) -> &[Self] {
        self.subtasks.as_deref().unwrap_or_default()
    }

    /// Finds a subtask by its own id, such as `2`, or by its full id, such as `5.2`.
    fn find_subtask(&self, id: &str) -> Option<usize> {
        let get_own_id = |id: &'_ str| id.rsplit('.').next().map(str::to_owned);
        self.get_subtasks()
            .iter()
            .position(|subtask| get_own_id(&subtask.id) == get_own_id(id))
    }

    fn format_subtask_id(&self, index: usize) -> String {
        let id = &self.get_subtasks()[index].id;
        format!("{}.{}", self.id, id.rsplit('.').next().unwrap_or(id))
    }

    fn iter_dependency_ids(&self) -> impl Iterator<Item = String> {
        self.dependencies.iter().flatten().map(format_id)
    }

    fn format_summary(&self) -> String {
        let description = self.description.iter().map(|text| text.trim());
        let parts = [self.title.trim()].into_iter().chain(description);
        collapse_whitespace(&parts.filter(|part| !part.is_empty()).join(": "))
    }
}

/// Converts the tasks of one tag. Returns `None` if `text` is not JSON with a list of tasks.
pub fn parse_task_master(
    text: &str,
    selection: TagSelection,
) -> Result<Option<FeatureDraft>, ImportError> {
    let text = text.strip_bom().trim();
    let file = match serde_json::from_str::<Value>(text) {
        Ok(file) => file,
        Err(error) if text.starts_with('{') && text.contains("\"tasks\"") => {
            return Err(ImportError::InvalidJson(error.to_string()));
        }
        Err(_) => return Ok(None),
    };
    let Some((tag, list)) = select_tag(&file, selection)? else {
        return Ok(None);
    };
    let parse_task = |(task, number): (&Value, usize)| {
        SourceTask::deserialize(task).map_err(|error| {
            ImportError::InvalidJson(format!("entry {number} of `tasks`: {error}"))
        })
    };
    let entries = list["tasks"].as_array().into_iter().flatten();
    let tasks: Vec<_> = entries.zip(1..).map(parse_task).try_collect()?;
    let task_list = TaskList {
        tag: Some(tag.to_owned()),
        ..convert_tasks(&tasks)?
    };
    let get_metadata = |key: &str| {
        let text = list["metadata"][key].as_str();
        text.filter(|text| text.contains(char::is_alphanumeric))
    };
    let default_name = match tag {
        DEFAULT_TAG => get_metadata("projectName").unwrap_or("Task Master tasks"),
        tag => tag,
    };
    Ok(Some(FeatureDraft {
        name: create_name(default_name),
        goal: join_paragraphs([
            &format!("Complete the tasks of the Task Master tag \"{tag}\"."),
            get_metadata("description").unwrap_or_default(),
        ]),
        task_list: Some(task_list),
    }))
}

/// Returns the name of the selected tag, and the object with its `tasks`.
fn select_tag<'f>(
    file: &'f Value,
    selection: TagSelection,
) -> Result<Option<(&'f str, &'f Value)>, ImportError> {
    let tagged = file.as_object().into_iter().flatten();
    let lists = tagged
        .map(|(tag, list)| (tag.as_str(), list))
        .chain([(DEFAULT_TAG, file)])
        .filter(|(_, list)| list["tasks"].is_array())
        .collect_vec();
    let find_list = |name: &str| lists.iter().find(|(tag, _)| *tag == name).copied();
    let selected = match (selection.requested, lists.as_slice()) {
        (_, []) => return Ok(None),
        (Some(tag), _) => find_list(tag),
        (None, [only_list]) => Some(*only_list),
        (None, _) => selection
            .current
            .and_then(find_list)
            .or_else(|| find_list(DEFAULT_TAG)),
    };
    selected.map(Some).ok_or_else(|| ImportError::UnknownTag {
        tag: selection.requested.unwrap_or(DEFAULT_TAG).to_owned(),
        tags: lists.iter().map(|(tag, _)| (*tag).to_owned()).collect(),
    })
}

/// Returns the index of the task that `id` names, and that of the subtask if it names one.
fn resolve_id(tasks: &[SourceTask], id: &str) -> Option<(usize, Option<usize>)> {
    let find_task = |id: &str| tasks.iter().position(|task| task.id == id);
    if let Some(index) = find_task(id) {
        return Some((index, None));
    }
    let index = find_task(id.split_once('.')?.0)?;
    Some((index, Some(tasks[index].find_subtask(id)?)))
}

/// What one task waits for.
#[derive(Default)]
struct ResolvedDependencies {
    /// The tasks that it names.
    tasks: Vec<usize>,
    /// The other tasks that only a dependency of a subtask, or on a subtask, implies.
    implied_tasks: Vec<usize>,
    /// Its unfinished subtasks, each after the siblings on which it depends.
    subtask_order: Vec<usize>,
}

fn resolve_dependencies(
    tasks: &[SourceTask],
    index: usize,
) -> Result<ResolvedDependencies, ImportError> {
    let task = &tasks[index];
    let subtasks = task.get_subtasks();
    let subtask_ids = (0..subtasks.len())
        .map(|index| task.format_subtask_id(index))
        .collect_vec();
    validate_ids(subtask_ids.iter())?;
    let resolve = |referrer: &str, id: String| {
        resolve_id(tasks, &id).ok_or_else(|| ImportError::UnknownId {
            referrer: format!("task {referrer}"),
            id,
        })
    };
    let is_pending = |other: usize, subtask: Option<usize>| {
        other != index
            && subtask.is_none_or(|subtask| tasks[other].get_subtasks()[subtask].is_open())
    };
    let mut resolved = ResolvedDependencies::default();
    for id in task.iter_dependency_ids() {
        match resolve(&task.id, id)? {
            (other, None) => resolved.tasks.push(other),
            (other, subtask) if is_pending(other, subtask) => resolved.implied_tasks.push(other),
            _ => {}
        }
    }
    let open_subtasks = subtasks.iter().positions(SourceTask::is_open).collect_vec();
    let mut siblings = vec![Vec::new(); subtasks.len()];
    for &subtask_index in &open_subtasks {
        for id in subtasks[subtask_index].iter_dependency_ids() {
            // In a subtask, a plain number names a sibling before it names a task.
            let sibling = task
                .find_subtask(&id)
                .filter(|&sibling| !id.contains('.') && sibling != subtask_index);
            let target = match sibling {
                Some(_) => (index, sibling),
                None => resolve(&subtask_ids[subtask_index], id)?,
            };
            match target {
                (other, sibling) if other == index => siblings[subtask_index].extend(sibling),
                (other, subtask) if is_pending(other, subtask) => {
                    resolved.implied_tasks.push(other)
                }
                _ => {}
            }
        }
    }
    resolved.subtask_order = sort_by_dependencies(&open_subtasks, &siblings, |index| {
        subtask_ids[index].clone()
    })?;
    Ok(resolved)
}

fn convert_tasks(tasks: &[SourceTask]) -> Result<TaskList, ImportError> {
    validate_ids(tasks.iter().map(|task| &task.id))?;
    let open_indexes = tasks.iter().positions(SourceTask::is_open).collect_vec();
    if open_indexes.is_empty() {
        return Err(ImportError::NoOpenTasks);
    }
    let resolve = |index: usize| match tasks[index].is_open() {
        true => resolve_dependencies(tasks, index),
        false => Ok(ResolvedDependencies::default()),
    };
    let resolved: Vec<_> = (0..tasks.len()).map(resolve).try_collect()?;
    let sort_tasks = |dependencies: &[Vec<usize>]| {
        sort_by_dependencies(&open_indexes, dependencies, |index| tasks[index].id.clone())
    };
    let mut dependencies = resolved.iter().map(|task| task.tasks.clone()).collect_vec();
    let mut order = sort_tasks(&dependencies)?;
    let mut warnings = Vec::new();
    // The subtasks of two tasks may alternate, which is no cycle in Task Master.
    for (index, task) in resolved.iter().enumerate() {
        for &other in task.implied_tasks.iter().unique() {
            dependencies[index].push(other);
            match sort_tasks(&dependencies) {
                Ok(new_order) => order = new_order,
                Err(_) => {
                    dependencies[index].pop();
                    warnings.push(format!(
                        "tasks {0} and {1} depend on each other through subtasks; {0} runs first",
                        tasks[index].id, tasks[other].id
                    ));
                }
            }
        }
    }
    if open_indexes.len() < tasks.len() {
        let count = pluralize(tasks.len() - open_indexes.len(), "finished task");
        warnings.push(format!("skipped {count}"));
    }
    let convert_task = |&index: &usize| {
        let source = &tasks[index];
        let mut task = create_task(source, &resolved[index].subtask_order);
        let has_same_name = |other: &&SourceTask| create_name(&other.title) == task.name;
        if task.name.is_empty() || tasks.iter().filter(has_same_name).count() > 1 {
            task.name = format!("{} (task {})", task.name, source.id);
        }
        ImportedTask {
            source_id: source.id.clone(),
            task,
            is_blocked: source.is_blocked(),
            dependencies: list_positions(&order, &dependencies[index]),
        }
    };
    let tasks = order.iter().map(convert_task).collect_vec();
    Ok(TaskList {
        criteria: join_task_criteria(&tasks),
        tasks,
        tag: None,
        warnings,
    })
}

fn create_task(source: &SourceTask, subtask_order: &[usize]) -> NewTask {
    let id = &source.id;
    let summary = source.format_summary();
    let subtasks = (subtask_order.iter())
        .map(|&index| &source.get_subtasks()[index])
        .filter(|subtask| !subtask.is_blocked())
        .collect_vec();
    let requirements = ([source].iter().chain(&subtasks).zip(1..))
        .map(|(task, number)| format!("- [ ] R{number}. {}", task.format_summary()))
        .join("\n");
    let steps = if subtasks.is_empty() {
        vec![source]
    } else {
        subtasks.clone()
    };
    let format_step = |task: &&SourceTask| format!("- [ ] {}", collapse_whitespace(&task.title));
    let format_omitted_subtask = |subtask: &SourceTask| {
        let status = subtask.status.as_deref().unwrap_or_default();
        (!subtask.is_open() || subtask.is_blocked()).then(|| {
            format!(
                "Not part of this task ({status}): {}",
                subtask.format_summary()
            )
        })
    };
    let omitted_subtasks = (source.get_subtasks().iter()).filter_map(format_omitted_subtask);
    let format_subtask_design = |subtask: &&SourceTask| {
        let test_strategy = subtask.test_strategy.iter().filter(|text| !text.is_empty());
        join_paragraphs(
            [format!("#### {}", collapse_whitespace(&subtask.title))]
                .into_iter()
                .chain(subtask.details.clone())
                .chain(test_strategy.map(|text| format!("Test: {text}"))),
        )
    };
    let details = source
        .details
        .clone()
        .filter(|text| !text.trim().is_empty());
    let listed_criteria = match &source.acceptance_criteria {
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
        criteria => Vec::from_iter(criteria.as_ref().and_then(Value::as_str)),
    };
    let mut outcomes = (listed_criteria.into_iter())
        .chain(source.test_strategy.as_deref())
        .filter(|outcome| !outcome.trim().is_empty())
        .collect_vec();
    if outcomes.is_empty() {
        outcomes.push(&summary);
    }
    let scenarios = outcomes.iter().zip(1..).map(|(outcome, number)| {
        format_scenario(&format!("Criterion {number} of task {id}"), outcome)
    });
    let priority = match source.priority.as_deref().map(str::to_lowercase).as_deref() {
        Some("critical") => Priority::P0,
        Some("high") => Priority::P1,
        Some("low") => Priority::P3,
        _ => Priority::P2,
    };
    let progress_note = source
        .has_status(&["in-progress", "review"])
        .then(|| "Work on it had begun, so a part of it may exist already.".to_owned());
    NewTask {
        name: create_name(&source.title),
        background: Some(join_paragraphs(
            [format!("Task {id} of Task Master. {summary}")]
                .into_iter()
                .chain(progress_note)
                .chain(omitted_subtasks),
        )),
        requirements: Some(requirements),
        acceptance_criteria: Some(join_paragraphs(scenarios)),
        design: Some(join_paragraphs(
            [details.unwrap_or_else(|| "Follow the conventions of the existing code.".into())]
                .into_iter()
                .chain(subtasks.iter().map(format_subtask_design)),
        )),
        plan: Some(steps.iter().map(format_step).join("\n")),
        priority: Some(priority),
        ..NewTask::default()
    }
}
