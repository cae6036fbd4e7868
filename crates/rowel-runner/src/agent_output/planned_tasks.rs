//! Parses the tasks in a planner's output.

use itertools::Itertools;
use rowel_plan::check::criteria;
use rowel_plan::{NewTask, PlanDocument};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const MAX_PLANNED_TASKS: usize = 200;

#[derive(Debug)]
pub struct PlannedTask {
    pub task: NewTask,
    /// The indexes of the planned tasks on which this one depends.
    pub dependencies: Vec<usize>,
}

type JsonObject = Map<String, Value>;

/// Parses the last JSON value of `output` that lists tasks. The text of an error is sent to the
/// planner.
pub fn parse_planned_tasks(output: &str) -> Result<Vec<PlannedTask>, String> {
    let objects = find_task_objects(output)?;
    if !(1..=MAX_PLANNED_TASKS).contains(&objects.len()) {
        return Err(format!(
            "it has {} tasks; expected 1 to {MAX_PLANNED_TASKS}",
            objects.len()
        ));
    }
    let parse_task = |(index, object): (usize, &JsonObject)| {
        let task = NewTask {
            name: get_name(object).ok_or_else(|| format!("task {} has no `name`", index + 1))?,
            background: render_field(object, "background description", |_, item| item),
            requirements: render_field(object, "requirements", render_requirement),
            acceptance_criteria: render_field(
                object,
                "acceptancecriteria criteria scenarios",
                render_criterion,
            ),
            design: render_field(object, "design", |_, item| render_item("- ", &item)),
            plan: render_field(object, "plan steps", |_, item| render_item("- [ ] ", &item)),
            priority: parse_field(object, "priority"),
            tags: parse_field(object, "tags").unwrap_or_default(),
            template: parse_field(object, "template"),
            ..NewTask::default()
        };
        let references = match get_field(object, "after dependson dependencies") {
            Some(Value::Array(references)) => references.iter().collect(),
            reference => Vec::from_iter(reference),
        };
        let resolve = |reference: &Value| {
            resolve_reference(reference, &objects).filter(|&dependency| dependency != index).ok_or_else(
                || {
                    format!(
                        "`after` of task {} is {reference}; expected another task's position, from 1",
                        index + 1
                    )
                },
            )
        };
        Ok(PlannedTask {
            task,
            dependencies: references.into_iter().map(resolve).try_collect()?,
        })
    };
    objects.iter().enumerate().map(parse_task).collect()
}

/// Returns the titles of the acceptance criteria of `feature` that no task names.
pub fn list_uncovered_criteria(feature: &PlanDocument, tasks: &[PlannedTask]) -> Vec<String> {
    let lines = tasks
        .iter()
        .filter_map(|planned| planned.task.acceptance_criteria.as_deref())
        .flat_map(str::lines);
    let keys: Vec<_> = lines.map(criteria::normalize_title).collect();
    let is_covered = |title: &String| {
        let title_key = criteria::normalize_title(title);
        let strip_label = |key: &'_ String| {
            key.trim_start_matches("scenario ")
                .trim_start_matches("outline ")
                .to_owned()
        };
        keys.iter()
            .any(|key| *key == title_key || strip_label(key) == title_key)
    };
    criteria::parse_titles(feature)
        .unwrap_or_default()
        .into_iter()
        .filter(|title| !is_covered(title))
        .collect()
}

fn find_task_objects(output: &str) -> Result<Vec<JsonObject>, String> {
    let mut result = Err("it has no JSON array of tasks".to_owned());
    let mut offset = 0;
    while let Some(start) = output[offset..]
        .find(['[', '{'])
        .map(|index| offset + index)
    {
        let mut values = serde_json::Deserializer::from_str(&output[start..]).into_iter();
        let is_json_start = output[start + 1..].trim_start().starts_with(['{', '"']);
        offset = start + 1;
        match values.next() {
            Some(Ok(value)) => {
                offset = start + values.byte_offset();
                result = extract_task_objects(value).map_or(result, Ok);
            }
            Some(Err(error))
                if is_json_start
                    && output[..start].trim_end_matches(' ').ends_with(['\n', ':'])
                        | (start == 0) =>
            {
                result = Err(format!("its JSON is invalid: {error}"));
                // The values inside an invalid list are only a part of the plan.
                offset = output[start..]
                    .find("\n```")
                    .map_or(output.len(), |index| start + index);
            }
            _ => {}
        }
    }
    result
}

/// Accepts a list of tasks, an object that wraps one, or a single task.
fn extract_task_objects(value: Value) -> Option<Vec<JsonObject>> {
    match value {
        Value::Array(items) if !items.is_empty() => serde_json::from_value(items.into()).ok(),
        Value::Object(object) => match get_field(&object, "tasks") {
            Some(tasks) => serde_json::from_value(tasks.clone()).ok(),
            None => get_field(&object, "requirements acceptancecriteria")
                .is_some()
                .then(|| vec![object]),
        },
        _ => None,
    }
}

/// Returns the first field with one of the space-separated `names`, ignoring case and separators in
/// keys.
pub(super) fn get_field<'o>(object: &'o JsonObject, names: &str) -> Option<&'o Value> {
    let find = |name: &str| {
        object
            .iter()
            .find(|(key, _)| key.replace(['_', '-', ' '], "").eq_ignore_ascii_case(name))
    };
    names
        .split(' ')
        .filter_map(find)
        .map(|(_, value)| value)
        .find(|value| !value.is_null())
}

fn get_name(object: &JsonObject) -> Option<String> {
    get_field(object, "name title").map(render_value)
}

/// Deserializes the optional field `name`. Returns `None` if it is absent or invalid.
fn parse_field<T: DeserializeOwned>(object: &JsonObject, name: &str) -> Option<T> {
    serde_json::from_value(get_field(object, name)?.clone()).ok()
}

fn resolve_reference(reference: &Value, objects: &[JsonObject]) -> Option<usize> {
    let text = render_value(reference);
    let has_text = |object: &JsonObject| {
        [get_name(object), get_field(object, "id").map(render_value)].contains(&Some(text.clone()))
    };
    let position = || {
        text.parse::<usize>()
            .ok()?
            .checked_sub(1)
            .filter(|&index| index < objects.len())
    };
    objects.iter().position(has_text).or_else(position)
}

/// Returns a text field as it is, and a list as one line for each item.
pub(super) fn render_field(
    object: &JsonObject,
    names: &str,
    render_item: fn(usize, String) -> String,
) -> Option<String> {
    Some(match get_field(object, names)? {
        Value::Array(items) => items
            .iter()
            .zip(1..)
            .map(|(item, number)| render_item(number, render_value(item)))
            .join("\n"),
        value => render_value(value),
    })
}

pub(super) fn render_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => items.iter().map(render_value).join("\n"),
        Value::Object(object) => match get_field(object, "scenario title name")
            .filter(|_| get_field(object, "then steps").is_some())
        {
            Some(title) => {
                let render_step = |word| {
                    Some(format!(
                        "\n  {word} {}",
                        render_value(get_field(object, word)?)
                    ))
                };
                let steps =
                    get_field(object, "steps").map(|steps| format!("\n{}", render_value(steps)));
                let steps: String = ["Given", "When", "Then"]
                    .into_iter()
                    .filter_map(render_step)
                    .chain(steps)
                    .collect();
                format!("Scenario: {}{steps}", render_value(title))
            }
            None => object
                .iter()
                .sorted_by_key(|(key, _)| *key != "id")
                .map(|(_, value)| render_value(value))
                .join(". "),
        },
        other => other.to_string(),
    }
}

fn strip_marker(item: &str) -> &str {
    ["- ", "* ", "[ ] "].iter().fold(item, |item, marker| {
        item.strip_prefix(marker).unwrap_or(item)
    })
}

fn render_item(marker: &str, item: &str) -> String {
    format!("{marker}{}", strip_marker(item))
}

fn render_requirement(number: usize, item: String) -> String {
    let label = strip_marker(&item)
        .trim_start_matches('*')
        .strip_prefix('R');
    let is_numbered =
        label.is_some_and(|rest| rest.starts_with(|character: char| character.is_ascii_digit()));
    render_item(
        &if is_numbered {
            "- [ ] ".into()
        } else {
            format!("- [ ] R{number}. ")
        },
        &item,
    )
}

/// Renders `item`, which is a Gherkin scenario, one of its lines, or a title.
pub(super) fn render_criterion(_: usize, item: String) -> String {
    let is_gherkin = [
        "Scenario", "Feature:", "Given ", "When ", "Then ", "And ", "But ", "```",
    ]
    .iter()
    .any(|word| item.starts_with(word));
    if is_gherkin {
        item
    } else {
        render_item("- [ ] ", &item)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn converts_lists_objects_and_aliased_keys_to_sections() {
        let tasks = json!({"notes": "two", "tasks": [
            {"title": "Sum", "requirements": ["Add the lines.", "- [ ] R2. Round."], "plan": ["Write it."], "files": ["a"],
             "acceptanceCriteria": [{"title": "Total", "given": "two items", "then": "it is 5"}], "priority": "urgent"},
            {"name": "Show", "depends_on": ["Sum"], "acceptance_criteria": ["Shown"]},
            {"name": "Print", "after": "2"},
        ]});
        let tasks = parse_planned_tasks(&format!(
            "See [1] and {{x}}.\n```JSON\n{tasks:#}\n```\nDone [ok]."
        ))
        .unwrap();
        let first = &tasks[0].task;
        assert_eq!(
            first.requirements.as_deref(),
            Some("- [ ] R1. Add the lines.\n- [ ] R2. Round.")
        );
        assert_eq!(
            first.acceptance_criteria.as_deref(),
            Some("Scenario: Total\n  Given two items\n  Then it is 5")
        );
        assert_eq!(first.plan.as_deref(), Some("- [ ] Write it."));
        assert_eq!(
            tasks
                .iter()
                .map(|task| &*task.dependencies)
                .collect::<Vec<_>>(),
            [&[][..], &[0], &[1]]
        );
        let feature = PlanDocument::from_agent_output(
            "### Acceptance Criteria\n- [ ] Total\n- [ ] shown\n- [ ] Total with tax",
        );
        assert_eq!(
            list_uncovered_criteria(&feature, &tasks),
            ["Total with tax"]
        );
    }

    #[test]
    fn rejects_invalid_plan_without_partial_result() {
        for (output, expected) in [
            (
                "```json\n[{\"name\": \"A\", \"requirements\": \"R1\"},\n{\"name\": \"B\", \"requirements\": \"R1\"} {",
                "its JSON is invalid",
            ),
            (
                "[{\"name\": \"A\", \"after\": [0]}]",
                "`after` of task 1 is 0",
            ),
            ("[{\"design\": \"A\"}]", "task 1 has no `name`"),
            ("I would make two tasks.", "it has no JSON array"),
        ] {
            assert!(
                parse_planned_tasks(output)
                    .unwrap_err()
                    .starts_with(expected),
                "{output}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

        #[test]
        fn parses_task_names_with_arbitrary_surrounding_text(names in prop::collection::vec("[a-z`\\[\\]{}\"é]{1,12}", 1..5), prose in "[a-z é\\[\\]\n]{0,40}") {
            let tasks: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
            let parsed = parse_planned_tasks(&format!("{prose}\n```json\n{:#}\n```\n{prose}", json!(tasks))).unwrap();
            prop_assert_eq!(parsed.into_iter().map(|planned| planned.task.name).collect::<Vec<_>>(), names);
        }
    }
}
