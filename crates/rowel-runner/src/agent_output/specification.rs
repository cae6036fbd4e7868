//! Parses the scope and the acceptance criteria in a planner's output.

use itertools::Itertools;
use rowel_plan::PlanDocument;
use rowel_plan::check::criteria;
use serde_json::Value;

use super::planned_tasks::{get_field, render_criterion, render_field, render_value};
use super::split_label;

const SCOPE_LABELS: [&str; 1] = ["Scope"];
const CRITERIA_LABELS: [&str; 3] = ["Acceptance Criteria", "Acceptance Scenarios", "Criteria"];
/// A heading that starts with one of these belongs to the current section, whatever its level.
const SUBHEADING_PREFIXES: [&str; 6] =
    ["scenario", "feature:", "in:", "out:", "in scope", "out of"];

/// The sections that the step `specify` writes.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Specification {
    /// Empty if the output has none.
    pub scope: String,
    pub criteria: String,
}

/// Parses Markdown sections or a JSON object. The text of an error is sent to the planner.
pub fn parse_specification(output: &str) -> Result<Specification, String> {
    let Specification { scope, criteria } =
        parse_json(output).unwrap_or_else(|| parse_sections(output));
    let criteria = criteria.lines().map(normalize_criteria_line).join("\n");
    let criteria = criteria.trim().to_owned();
    let section = format!("### {}\n{criteria}", criteria::SECTION_NAME);
    criteria::parse_titles(&PlanDocument::from_agent_output(&section))?;
    Ok(Specification {
        scope: scope.trim().to_owned(),
        criteria,
    })
}

fn parse_json(output: &str) -> Option<Specification> {
    let object = output.match_indices('{').find_map(|(start, _)| {
        let mut values = serde_json::Deserializer::from_str(&output[start..]).into_iter();
        let object = values.next()?.ok()?;
        get_field(&object, "acceptancecriteria")
            .is_some()
            .then_some(object)
    })?;
    let scope = match get_field(&object, "scope") {
        Some(Value::Object(sides)) => [("In", "in inscope"), ("Out", "out outofscope")]
            .iter()
            .filter_map(|(label, names)| {
                let items = render_field(sides, names, |_, item| format!("- {item}"))?;
                Some(format!("{label}:\n{items}"))
            })
            .join("\n\n"),
        scope => scope.map(render_value).unwrap_or_default(),
    };
    let criteria = render_field(&object, "acceptancecriteria", render_criterion)?;
    Some(Specification { scope, criteria })
}

/// Returns the text after the label, if `line` starts a section with one of `labels`.
fn match_section_start<'l>(line: &'l str, labels: &[&str]) -> Option<&'l str> {
    let title = line.trim_start_matches(|character: char| {
        character.is_ascii_digit() || "#*.) ".contains(character)
    });
    // As in `Acceptance Criteria (Gherkin)`.
    let title = match title.split_once(" (") {
        Some((name, _)) if line.starts_with(['#', '*']) && !name.contains(':') => name,
        _ => title,
    };
    let (_, text) = labels.iter().find_map(|label| split_label(title, label))?;
    (!line.starts_with([' ', '-'])).then_some(text)
}

/// Returns the last section of each kind. Fences are dropped, since one may enclose the whole
/// output.
fn parse_sections(output: &str) -> Specification {
    let mut sections = [String::new(), String::new()];
    // The index of the open section, and the level of its heading.
    let mut current = None;
    for line in output
        .lines()
        .filter(|line| !line.trim_start().starts_with("```"))
    {
        let level = line.len() - line.trim_start_matches('#').len();
        let start = [&SCOPE_LABELS[..], &CRITERIA_LABELS[..]]
            .iter()
            .enumerate()
            .find_map(|(index, labels)| Some((index, match_section_start(line, labels)?)));
        let title = line[level..].trim_start_matches([' ', '*']).to_lowercase();
        let is_subheading = ["in", "out"].contains(&title.trim_end())
            || SUBHEADING_PREFIXES
                .iter()
                .any(|prefix| title.starts_with(prefix));
        match (start, current) {
            (Some((index, text)), _) => {
                sections[index] = format!("{text}\n");
                current = Some((index, if level == 0 { 3 } else { level }));
            }
            (None, Some((_, section_level)))
                if (1..=section_level).contains(&level) && !is_subheading =>
            {
                current = None
            }
            (None, Some((index, _))) => sections[index] += &format!("{line}\n"),
            (None, None) => {}
        }
    }
    let [scope, criteria] = sections;
    Specification { scope, criteria }
}

/// Rewrites forms such as `### Scenario 2: Title` and `1. **Scenario:** Title` as plain Gherkin.
fn normalize_criteria_line(line: &str) -> String {
    let is_decoration =
        |character: char| character.is_ascii_digit() || "#*-.) ".contains(character);
    let title = line
        .trim_start_matches(is_decoration)
        .split_once(':')
        .filter(|(label, _)| {
            label
                .trim_end_matches(is_decoration)
                .eq_ignore_ascii_case("scenario")
        });
    match title {
        Some((_, title)) => format!("Scenario: {}", title.trim_matches(['*', ' '])),
        // It would end the section.
        None if line.starts_with('#') => line.trim_start_matches(['#', ' ']).to_owned(),
        None => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SCENARIO: &str = "Scenario: Works\n  Given a shop\n  Then it opens";

    #[test]
    fn accepts_each_form_of_heading_scenario_and_json() {
        let steps = "  Given a shop\n  Then it opens";
        for output in [
            format!("Here it is.\n### Scope\nIn: orders\n### Acceptance Criteria\n{SCENARIO}\n### Risks\nNone."),
            format!("```markdown\r\n# Scope\r\nIn: orders\r\n# Acceptance criteria (Gherkin)\r\n{SCENARIO}\r\n```"),
            format!("**Scope:** In: orders\n\n**Acceptance Criteria**\n```gherkin\n{SCENARIO}\n```"),
            format!("## 1. Scope\nIn: orders\n## 2. Acceptance Criteria\n## Scenario 1: Works\n{steps}"),
            format!("Scope:\nIn: orders\nAcceptance criteria:\n1. **Scenario:** Works\n{steps}"),
            r#"{"scope": "In: orders", "acceptance_criteria": [{"title": "Works", "given": "a shop", "then": "it opens"}]}"#.into(),
        ] {
            let expected = Specification {
                scope: "In: orders".into(),
                criteria: SCENARIO.into(),
            };
            assert_eq!(parse_specification(&output), Ok(expected), "{output}");
        }
    }

    #[test]
    fn rejects_missing_and_incomplete_criteria() {
        for (output, expected) in [
            ("### Scope\nIn: orders", "there are no acceptance criteria"),
            (
                "### Acceptance Criteria\nScenario: Works\nGiven a shop",
                "the scenario \"Works\" has no Then step",
            ),
        ] {
            assert_eq!(parse_specification(output).unwrap_err(), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

        #[test]
        fn surrounding_text_does_not_change_the_criteria(prose in "[a-z é#*{(:`\n]{0,60}") {
            let output = format!("{prose}\n### Acceptance Criteria\n{SCENARIO}\n## Notes\n{prose}");
            prop_assert_eq!(parse_specification(&output).unwrap().criteria, SCENARIO);
        }
    }
}
