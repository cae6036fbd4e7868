//! Acceptance criteria: Gherkin scenarios, or a checklist.

use itertools::Itertools;

use crate::{PlanDocument, markdown, text};

/// The heading of the section.
pub const SECTION_NAME: &str = "Acceptance Criteria";

/// Returns the titles of the criteria, or a message if they are missing or malformed.
pub fn parse_titles(document: &PlanDocument) -> Result<Vec<String>, String> {
    let section = document
        .get_section(SECTION_NAME)
        .ok_or("there are no acceptance criteria")?;
    let mut scenarios = Vec::<(&str, bool)>::new();
    for line in section
        .text
        .lines()
        .map(|line| line.trim_start_matches(['#', '-', '*', ' ', '\t']))
    {
        if let Some(title) = ["Scenario:", "Scenario Outline:"]
            .iter()
            .find_map(|word| line.strip_prefix(word))
        {
            scenarios.push((title.trim_matches(['*', ' ']), false));
        } else if let Some((_, has_outcome)) = scenarios.last_mut() {
            *has_outcome |= text::split_words(line)
                .next()
                .is_some_and(|word| word == "then");
        }
    }
    if let Some((title, _)) = scenarios.iter().find(|(_, has_outcome)| !has_outcome) {
        return Err(format!("the scenario \"{title}\" has no Then step"));
    }
    let mut titles: Vec<_> = scenarios.iter().map(|(title, _)| *title).collect();
    if titles.is_empty() {
        titles.extend(section.text.lines().filter_map(markdown::parse_list_item));
    }
    titles.retain(|title| {
        !title.starts_with('<') && !["", "todo", "tbd"].contains(&&*normalize_title(title))
    });
    match titles.is_empty() {
        true => Err("the acceptance criteria contain no scenario and no checklist".into()),
        false => Ok(titles.into_iter().map(str::to_owned).collect()),
    }
}

/// Returns `title` without case, punctuation, `R1` or `[tag]`, so that titles of the same scenario
/// are equal.
pub fn normalize_title(title: &str) -> String {
    let untagged: String = title
        .split('[')
        .map(|part| part.split_once(']').map_or(part, |(_, after)| after))
        .collect();
    let is_number =
        |word: &String| text::parse_requirement_id(word).is_some_and(|(_, rest)| rest.is_empty());
    text::split_words(&untagged)
        .filter(|word| !is_number(word))
        .join(" ")
}
