//! The question with which an agent blocks its task.

use itertools::Itertools;

use super::split_label;

const LABEL: &str = "QUESTION";
const NEGATIONS: [&str; 3] = ["none", "n/a", "no"];
/// The prefixes with which a finished agent offers further work.
const OFFERS: [&str; 3] = ["would you like me to", "do you want me to", "want me to"];

/// Returns the last question of `output` with the lines after it, which usually list the options.
pub fn find_question(output: &str) -> Option<String> {
    let lines: Vec<_> = output.lines().collect();
    let mut is_in_code_block = false;
    let mut last_label = None;
    for (index, line) in lines.iter().enumerate() {
        if line.trim_start().starts_with("```") {
            is_in_code_block = !is_in_code_block;
        } else if let Some(label) = split_label(line, LABEL).filter(|_| !is_in_code_block) {
            last_label = Some((index, label));
        }
    }
    let (index, (label, first_line)) = last_label?;
    let following = &lines[index + 1..];
    let length = following
        .iter()
        .position(|line| line.starts_with("##"))
        .unwrap_or(following.len());
    let question = [first_line]
        .iter()
        .chain(&following[..length])
        .filter(|line| !line.trim().is_empty())
        .join("\n");
    let lowercase = question.to_lowercase();
    let first_word = lowercase
        .split(|c: char| !c.is_alphanumeric() && c != '/')
        .find(|word| !word.is_empty());
    let is_empty =
        first_word.is_none_or(|word| NEGATIONS.contains(&word) && !question.contains('?'));
    let is_offer =
        OFFERS.iter().any(|offer| lowercase.starts_with(offer)) && !lowercase.contains(" or ");
    // In another letter case, the label also occurs in prose that asks nothing of the user.
    let is_addressed_to_user = label == LABEL
        || length == following.len()
            && question.contains('?')
            && !question.contains("Answer")
            && !is_offer;
    (is_addressed_to_user && !is_empty).then_some(question)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_question_and_options_in_each_markup() {
        for (output, expected) in [
            ("Done so far.\nQUESTION: Which rate?", Some("Which rate?")),
            (
                "**QUESTION:** Which rate?\r\n\r\n1. 7%\r\n2. 19%\r\n",
                Some("Which rate?\n1. 7%\n2. 19%"),
            ),
            ("**QUESTION: Which rate?**", Some("Which rate?")),
            (
                "## QUESTION\nWhich rate?\n- 7%\n\n### Solution\nNone yet.",
                Some("Which rate?\n- 7%"),
            ),
            ("**Question**: Which rate?", Some("Which rate?")),
            (
                "Question: why did it fail?\nThe rate was 0.\n### Solution\nFixed.",
                None,
            ),
            ("QUESTION: None. Everything is done.", None),
            ("QUESTION: (none at this time)", None),
            (
                "QUESTION: No rate is given. Which one?",
                Some("No rate is given. Which one?"),
            ),
            (
                "Done.\nQuestion: would you like me to add more tests?",
                None,
            ),
            ("The parser prints:\n```\nQUESTION: text\n```\nDone.", None),
            ("Questions about the rate are answered in the README.", None),
        ] {
            assert_eq!(find_question(output).as_deref(), expected, "{output}");
        }
    }
}
