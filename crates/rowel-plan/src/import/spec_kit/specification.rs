//! Parses the description and the user stories of a `spec.md`.

use std::sync::LazyLock;

use regex::Regex;

use super::task_file::{find_story, parse_heading};
use crate::markdown::parse_list_item;
use crate::text::collapse_whitespace;

static SCENARIO_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^\*\*Given\*\* (.*?)[,;]?(?: \*\*When\*\* (.*?)[,;]?)? \*\*Then\*\* (.+)$")
        .expect("it is valid")
});

/// An acceptance scenario.
#[derive(Debug)]
pub struct StoryScenario {
    /// `None` in the older template, which has only one story.
    pub story: Option<u32>,
    /// The scenario in Gherkin.
    pub text: String,
}

#[derive(Debug, Default)]
pub struct Specification {
    /// The user's description of the feature.
    pub description: Option<String>,
    pub scenarios: Vec<StoryScenario>,
    /// Whether it still has a `[NEEDS CLARIFICATION: …]` marker.
    pub needs_clarification: bool,
}

impl Specification {
    /// Parses `text`, which has no comments.
    pub fn parse(text: &str) -> Self {
        let mut specification = Self {
            needs_clarification: text.contains("[NEEDS CLARIFICATION:"),
            ..Self::default()
        };
        let mut story = None;
        let mut lines = text.lines().peekable();
        while let Some(line) = lines.next() {
            if let Some((level, title)) = parse_heading(line) {
                story = find_story(title).or(story.filter(|_| level > 3));
            } else if let Some(input) = line.strip_prefix("**Input**:") {
                let input = input.trim().trim_start_matches("User description:");
                specification.description = Some(input.trim_matches([' ', '"']).to_owned());
            } else if let Some(item) = parse_list_item(line) {
                let mut item = item.to_owned();
                while let Some(continuation) = lines.next_if(|line| line.starts_with([' ', '\t'])) {
                    item += continuation;
                }
                specification.add_scenario(story, &collapse_whitespace(&item));
            }
        }
        specification
    }

    /// Adds `item` if it is a scenario.
    fn add_scenario(&mut self, story: Option<u32>, item: &str) {
        let Some(captures) = SCENARIO_PATTERN.captures(item) else {
            return;
        };
        let earlier = self.scenarios.iter().filter(|other| other.story == story);
        let number = earlier.count() + 1;
        let mut text = match story {
            Some(story) => format!("Scenario: Acceptance scenario {number} of user story {story}"),
            None => format!("Scenario: Acceptance scenario {number}"),
        };
        for (keyword, step) in ["Given", "When", "Then"]
            .iter()
            .zip(captures.iter().skip(1))
        {
            if let Some(step) = step {
                text += &format!("\n  {keyword} {}", step.as_str());
            }
        }
        self.scenarios.push(StoryScenario { story, text });
    }
}
