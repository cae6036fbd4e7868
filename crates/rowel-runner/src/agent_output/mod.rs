//! Parses the final output of agents, tolerating the formatting variants that models produce.

mod planned_tasks;
mod question;
mod specification;

pub use self::planned_tasks::{PlannedTask, list_uncovered_criteria, parse_planned_tasks};
pub use self::question::find_question;
pub use self::specification::parse_specification;

/// Starts the line with which a coder proposes a commit message.
pub const COMMIT_MESSAGE_LABEL: &str = "COMMIT MESSAGE";

/// Splits a line such as `**LABEL:** text` or `## Label` into the label as written and the text
/// after it.
fn split_label<'l>(line: &'l str, label: &str) -> Option<(&'l str, &'l str)> {
    let line = line.trim_start_matches(['#', '>', '*', '_', '-', ' ']);
    let (written_label, rest) = line.split_at_checked(label.len())?;
    let rest = rest.trim_start_matches(['*', '_', ' ']).trim_end();
    let text = if rest.is_empty() {
        rest
    } else {
        rest.strip_prefix(':')?
    };
    written_label
        .eq_ignore_ascii_case(label)
        .then(|| (written_label, text.trim_matches(['*', ' '])))
}

pub fn find_commit_message(output: &str) -> Option<&str> {
    let (_, message) = output
        .lines()
        .rev()
        .find_map(|line| split_label(line, COMMIT_MESSAGE_LABEL))?;
    Some(message.trim_matches(['`', '"'])).filter(|message| !message.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_last_commit_message_in_each_markup() {
        for (output, expected) in [
            ("COMMIT MESSAGE: Add tax", Some("Add tax")),
            ("- **Commit message:** `Add tax`", Some("Add tax")),
            (
                "Commit message: First\nCommit message: \"Second\"",
                Some("Second"),
            ),
            ("## Commit message", None),
            ("Commit messages need a ticket: SHOP-1", None),
            ("Commit messagé: Add tax", None),
        ] {
            assert_eq!(find_commit_message(output), expected, "{output}");
        }
    }
}
