//! Parses the phases, the task lines and the stated dependencies of a `tasks.md`.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::import::{ImportError, validate_ids};
use crate::markdown::parse_list_item;

/// The id, the labels such as `[P] [US1]`, and the description of a checklist item.
static TASK_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let labels = r"(?:[\s*`]*\[(?i:P|US-?\d+)\](?:\*\*|`)?)*";
    let id = r"T(?:\d+[a-z]?(?:\.\d+)?|XXX)";
    Regex::new(&format!(r"^[*\[`]*({id})\b[*\]`:.]*({labels})[\s:]*(.*)$")).expect("it is valid")
});
/// An id, or a range such as `T004-T007`.
static REFERENCE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let id = r"T\d+[a-z]?(?:\.\d+)?";
    Regex::new(&format!(
        r"\b({id})\b(?:\s*(?:-|–|\.\.|to|through)\s*({id})\b)?"
    ))
    .expect("it is valid")
});
/// In a description, the words that introduce a list of dependencies, and the list.
static INLINE_DEPENDENCY_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let list = r"(?:T\d+[a-z]?(?:\.\d+)?|[\s,&+–-]|and|to|through)+";
    Regex::new(&format!(
        r"\b(?i:depends?(?: on)?|requires|after|blocked by):?\s*({list})"
    ))
    .expect("it is valid")
});
/// The verb of a statement on dependencies. With the first group, the subject comes first.
static RELATION_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(\bblocks?\b|\bbefore\b|→|->)|\b(?:depends? on|requires?|after|blocked by)\b")
        .expect("it is valid")
});
static NEGATION_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\b(?:no|not|parallel)\b|n't").expect("it is valid"));
static STORY_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\b(?:US-?|User Story )(\d+)").expect("it is valid"));

/// A second-level heading and the text under it.
#[derive(Debug, Default)]
pub struct Phase {
    pub title: String,
    /// The lines that state its purpose, goal and test.
    pub summary: Vec<String>,
}

#[derive(Debug)]
pub struct TaskLine {
    pub id: String,
    pub description: String,
    /// The indented lines that follow it.
    pub details: Vec<String>,
    pub is_checked: bool,
    pub is_parallel: bool,
    pub story: Option<u32>,
    pub phase_index: usize,
    /// The nearest heading, which may be that of the phase.
    pub heading: String,
}

#[derive(Debug, Default)]
pub struct TaskFile {
    pub title: Option<String>,
    pub phases: Vec<Phase>,
    pub tasks: Vec<TaskLine>,
    /// The lines under a heading that starts with "Dependencies".
    dependency_lines: Vec<String>,
    /// The index of the phase and the text of each unchecked item that has no id.
    pub unnumbered_items: Vec<(usize, String)>,
}

/// Returns the number of the first user story that `text` names.
pub fn find_story(text: &str) -> Option<u32> {
    STORY_PATTERN.captures(text)?[1].parse().ok()
}

/// Returns the level and the title of a heading.
pub fn parse_heading(line: &str) -> Option<(usize, &str)> {
    let title = line.trim_start_matches('#');
    let level = line.len() - title.len();
    (level > 0 && title.starts_with(' ')).then(|| (level, title.trim()))
}

/// Returns whether a checklist item is checked, and its text.
fn parse_checklist_item(line: &str) -> Option<(bool, &str)> {
    let line = line.trim_start();
    let text = parse_list_item(line)?;
    match line.split_once([' ', '\t'])?.1.trim_start().get(..3)? {
        "[ ]" => Some((false, text)),
        "[x]" | "[X]" => Some((true, text)),
        _ => None,
    }
}

impl TaskFile {
    /// Parses `text`, which has no comments.
    pub fn parse(text: &str) -> Self {
        let mut file = Self {
            phases: vec![Phase::default()],
            ..Self::default()
        };
        let mut heading = "";
        let mut is_in_fence = false;
        let mut is_in_task = false;
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let is_fence = line.trim_start().starts_with("```");
            let is_code = is_in_fence || is_fence;
            is_in_fence ^= is_fence;
            let phase_index = file.phases.len() - 1;
            let item = parse_checklist_item(line).filter(|_| !is_code);
            if let Some((is_checked, text)) = item
                && let Some(captures) = TASK_PATTERN.captures(text)
            {
                let labels = captures[2].to_uppercase();
                is_in_task = true;
                file.tasks.push(TaskLine {
                    id: match &captures[1] {
                        // The template's last phase has this placeholder.
                        "TXXX" => format!("TXXX{}", file.tasks.len() + 1),
                        id => id.to_owned(),
                    },
                    description: captures[3].to_owned(),
                    details: Vec::new(),
                    is_checked,
                    is_parallel: labels.contains("[P]"),
                    story: find_story(&labels).or(find_story(&file.phases[phase_index].title)),
                    phase_index,
                    heading: heading.to_owned(),
                });
                continue;
            }
            is_in_task &= is_code || line.starts_with([' ', '\t']);
            if let Some(task) = file.tasks.last_mut().filter(|_| is_in_task) {
                task.details.push(line.to_owned());
            } else if is_code {
                continue;
            } else if let Some((level, title)) = parse_heading(line) {
                heading = title;
                if level == 1 {
                    file.title.get_or_insert_with(|| title.to_owned());
                } else if level == 2 || title.starts_with("Phase ") {
                    let is_in_dependencies = file.is_in_dependencies() && level > 2;
                    if !is_in_dependencies {
                        file.phases.push(Phase {
                            title: title.to_owned(),
                            summary: Vec::new(),
                        });
                    }
                }
            } else if file.is_in_dependencies() {
                file.dependency_lines.push(line.to_owned());
            } else if let Some((false, text)) = item {
                file.unnumbered_items.push((phase_index, text.to_owned()));
            } else if ["**Purpose", "**Goal", "**Independent Test"]
                .iter()
                .any(|label| line.starts_with(label))
            {
                file.phases[phase_index].summary.push(line.to_owned());
            }
        }
        file
    }

    fn is_in_dependencies(&self) -> bool {
        let title = self.phases.last().map_or("", |phase| &phase.title);
        title.to_lowercase().starts_with("dependencies")
    }

    /// Returns, for each task, the indexes of the tasks on which the text says that it depends.
    pub fn list_stated_dependencies(&self) -> Result<Vec<Vec<usize>>, ImportError> {
        validate_ids(self.tasks.iter().map(|task| &task.id))?;
        let mut dependencies = vec![Vec::new(); self.tasks.len()];
        for (index, task) in self.tasks.iter().enumerate() {
            let lines = [&task.description].into_iter().chain(&task.details);
            for captures in lines.flat_map(|line| INLINE_DEPENDENCY_PATTERN.captures_iter(line)) {
                let referrer = format!("task {}", task.id);
                dependencies[index].extend(self.resolve_references(&captures[1], &referrer)?);
            }
        }
        for statement in self
            .dependency_lines
            .iter()
            .flat_map(|line| line.split(';'))
        {
            let relations = RELATION_PATTERN.captures_iter(statement).collect_vec();
            // Other statements are ambiguous, and the order of the phases nearly always has them.
            let ([relation], false) = (&*relations, NEGATION_PATTERN.is_match(statement)) else {
                continue;
            };
            let verb = relation.get_match();
            let [subjects, objects] = [&statement[..verb.start()], &statement[verb.end()..]]
                .map(|text| self.resolve_references(text, "the section Dependencies"));
            let (earlier, later) = match relation.get(1) {
                Some(_) => (subjects?, objects?),
                None => (objects?, subjects?),
            };
            for &index in later.iter().filter(|index| !earlier.contains(index)) {
                dependencies[index].extend(&earlier);
            }
        }
        Ok(dependencies)
    }

    /// Returns the indexes of the tasks that `text` names, singly or in a range.
    fn resolve_references(&self, text: &str, referrer: &str) -> Result<Vec<usize>, ImportError> {
        let find_task = |id: &str| {
            let index = self.tasks.iter().position(|task| task.id == id);
            index.ok_or_else(|| ImportError::UnknownId {
                referrer: referrer.to_owned(),
                id: id.to_owned(),
            })
        };
        let mut indexes = Vec::new();
        for captures in REFERENCE_PATTERN.captures_iter(text) {
            let first = find_task(&captures[1])?;
            let last = captures
                .get(2)
                .map_or(Ok(first), |id| find_task(id.as_str()))?;
            indexes.extend(first.min(last)..=first.max(last));
        }
        Ok(indexes)
    }
}
