//! spec-kit's `tasks.md`, with the `spec.md` beside it.
//!
//! Each unchecked line becomes a task. The tasks form stages, each of which depends on the one
//! before: a line by itself, or consecutive `[P]` lines under one heading.

mod specification;
mod task_file;

use itertools::Itertools;
use rowel_core::StrExt;
use rowel_core::format::pluralize;

use self::specification::Specification;
use self::task_file::{TaskFile, TaskLine};
use super::order::{list_positions, sort_by_dependencies};
use super::{
    FeatureDraft, ImportError, ImportedTask, TaskList, create_name, format_scenario,
    join_paragraphs, join_task_criteria,
};
use crate::NewTask;
use crate::markdown::strip_comments;

/// Converts `tasks_text`, the content of the file `path`. Returns `None` if it has no task line.
///
/// `specification_text` is the content of `spec.md`, or empty.
pub fn parse_spec_kit(
    tasks_text: &str,
    specification_text: &str,
    path: &str,
) -> Result<Option<FeatureDraft>, ImportError> {
    let file = TaskFile::parse(&strip_comments(tasks_text.strip_bom()));
    if file.tasks.is_empty() {
        return Ok(None);
    }
    let specification = Specification::parse(&strip_comments(specification_text.strip_bom()));
    let mut stated = file.list_stated_dependencies()?;
    let is_early_test = mark_early_tests(&file);
    for (index, dependencies) in stated.iter_mut().enumerate() {
        dependencies.retain(|&other| is_early_test[index] || !is_early_test[other]);
    }
    let open_indexes = list_open_tasks(&file, &is_early_test);
    if open_indexes.is_empty() {
        return Err(ImportError::NoOpenTasks);
    }
    let order = sort_by_dependencies(&open_indexes, &stated, |index| file.tasks[index].id.clone())?;
    let lines = order.iter().map(|&index| &file.tasks[index]).collect_vec();
    let mut tasks = Vec::<ImportedTask>::new();
    let mut stage = 0..0;
    let mut previous_stage = 0..0;
    for (position, line) in lines.iter().enumerate() {
        let first_line = lines[stage.start];
        if !(line.is_parallel && first_line.is_parallel && line.heading == first_line.heading) {
            previous_stage = std::mem::replace(&mut stage, position..position);
        }
        stage.end = position + 1;
        let mut dependencies = list_positions(&order, &stated[order[position]]);
        dependencies.retain(|other| stage.contains(other));
        dependencies.splice(..0, previous_stage.clone());
        tasks.push(ImportedTask {
            source_id: line.id.clone(),
            task: create_task(&file, line, path),
            is_blocked: false,
            dependencies,
        });
    }
    let criteria = assign_scenarios(&specification, &lines, &mut tasks);

    let title = file.title.as_deref().unwrap_or_default();
    let name = create_name(title.trim_start_matches("Tasks").trim_start_matches(':'));
    let mut warnings = list_warnings(&file, &open_indexes, &is_early_test);
    if specification.needs_clarification {
        warnings.push("spec.md still has a [NEEDS CLARIFICATION] marker".into());
    }
    Ok(Some(FeatureDraft {
        name: if name.is_empty() {
            "spec-kit tasks".into()
        } else {
            name
        },
        goal: join_paragraphs(
            (specification.description.into_iter())
                .chain([format!("Complete the tasks of {path}.")]),
        ),
        task_list: Some(TaskList {
            criteria: criteria.unwrap_or_else(|| join_task_criteria(&tasks)),
            tasks,
            tag: None,
            warnings,
        }),
    }))
}

/// Returns for each task whether it writes a test that must fail until a later task is done.
///
/// Such a task could never pass the project's checks.
fn mark_early_tests(file: &TaskFile) -> Vec<bool> {
    let is_test_heading = |heading: &str| {
        let heading = heading.to_lowercase();
        ["tests for", "tests first", "tdd", "must fail"]
            .iter()
            .any(|phrase| heading.contains(phrase))
    };
    let is_early_test = |task: &TaskLine| {
        !task.heading.starts_with("Implementation")
            && (is_test_heading(&task.heading)
                || is_test_heading(&file.phases[task.phase_index].title))
    };
    file.tasks.iter().map(is_early_test).collect()
}

/// Lists the unchecked tasks in file order, except that tests follow the code that they test.
fn list_open_tasks(file: &TaskFile, is_early_test: &[bool]) -> Vec<usize> {
    let has_code = |phase_index: usize| {
        (file.tasks.iter().zip(is_early_test))
            .any(|(task, is_test)| task.phase_index == phase_index && !is_test)
    };
    let is_polish = |&index: &usize| file.phases[index].title.to_lowercase().contains("polish");
    let get_sort_key = |&index: &usize| match file.tasks[index].phase_index {
        phase_index if !is_early_test[index] => (phase_index, 0),
        phase_index if has_code(phase_index) => (phase_index, 1),
        // A phase of only tests covers all later phases up to the polish.
        phase_index => {
            let end = (phase_index + 1..file.phases.len()).find(is_polish);
            (end.unwrap_or(file.phases.len()) - 1, 2)
        }
    };
    (file.tasks.iter())
        .positions(|task| !task.is_checked)
        .sorted_by_cached_key(get_sort_key)
        .collect()
}

/// Makes the last task of each story meet that story's scenarios, and wait for its other tasks.
/// Returns the assigned scenarios, or `None` if there are none.
fn assign_scenarios(
    specification: &Specification,
    lines: &[&TaskLine],
    tasks: &mut [ImportedTask],
) -> Option<String> {
    let mut assigned = Vec::new();
    for scenario in &specification.scenarios {
        let is_in_story =
            |line: &&TaskLine| scenario.story.is_none() || line.story == scenario.story;
        let Some(last) = lines.iter().rposition(is_in_story) else {
            continue;
        };
        let ImportedTask {
            task, dependencies, ..
        } = &mut tasks[last];
        // The earlier stages are dependencies already.
        let stage_start = (0..last)
            .rfind(|&other| {
                !lines[other].is_parallel || lines[other].heading != lines[last].heading
            })
            .map_or(0, |other| other + 1);
        dependencies.extend(stage_start..last);
        dependencies.sort();
        dependencies.dedup();
        *task.acceptance_criteria.get_or_insert_default() += &format!("\n\n{}", scenario.text);
        assigned.push(&scenario.text);
    }
    (!assigned.is_empty()).then(|| join_paragraphs(assigned))
}

fn create_task(file: &TaskFile, line: &TaskLine, path: &str) -> NewTask {
    let TaskLine {
        id, description, ..
    } = line;
    let phase = &file.phases[line.phase_index];
    let origin = match phase.title.as_str() {
        "" => format!("Task {id} of {path}."),
        title => format!("Task {id} of {path}, in \"{title}\"."),
    };
    let details = line
        .details
        .iter()
        .map(|line| line.strip_prefix("  ").unwrap_or(line));
    let guidance = format!(
        "Follow the documents beside {path}, such as spec.md and plan.md. \
         The file's other tasks are done separately; leave it unchanged."
    );
    NewTask {
        name: create_name(&format!("{id} {description}")),
        background: Some(join_paragraphs([&origin].into_iter().chain(&phase.summary))),
        requirements: Some(format!("- [ ] R1. {description}")),
        acceptance_criteria: Some(format_scenario(
            &format!("{id} is complete"),
            &format!("this is done: {description}"),
        )),
        design: Some(join_paragraphs([
            guidance,
            details.format("\n").to_string(),
        ])),
        plan: Some(format!("- [ ] {id} {description}")),
        tags: Vec::from_iter(line.story.map(|story| format!("US{story}"))),
        ..NewTask::default()
    }
}

fn list_warnings(file: &TaskFile, open_indexes: &[usize], is_early_test: &[bool]) -> Vec<String> {
    let mut warnings = Vec::new();
    if open_indexes.len() < file.tasks.len() {
        let count = pluralize(file.tasks.len() - open_indexes.len(), "finished task");
        warnings.push(format!("skipped {count}"));
    }
    let tests = open_indexes.iter().filter(|&&index| is_early_test[index]);
    let test_ids = tests.map(|&index| &file.tasks[index].id).join(", ");
    if !test_ids.is_empty() {
        warnings.push(format!(
            "every task must pass the checks, so these tests follow the code that they test: {test_ids}"
        ));
    }
    for (phase_index, text) in &file.unnumbered_items {
        if file
            .tasks
            .iter()
            .any(|task| task.phase_index == *phase_index)
        {
            warnings.push(format!(
                "skipped an item without an id: {}",
                create_name(text)
            ));
        }
    }
    warnings
}
