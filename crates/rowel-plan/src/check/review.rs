//! The findings of a review, from its table rows and list items.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::row_status::parse_standard_status;
use crate::{PlanDocument, markdown, text};

/// A disposition such as `Fixed in a.js`, but neither the path `done.js` nor the sentence `Closed
/// sockets are reused`.
static RESOLVED_DISPOSITION: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"^\W*(fixed|resolved|done|closed|accepted|waived|none|no action)(\W*$|( \w+){1,2}\W*$|\.? *([:,;(]|\xE2\x80)|\. | (-|in|by|with|as) )",
    )
});
/// Matches the words of a sentence that reports no finding.
static EMPTY_FINDING: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"^(|0|no|n a|(none|nothing|(there are )?no (\w+ ){0,2}(finding|issue|blocker|problem|defect|concern)s?)( were| are)?( found| identified| noted| observed| detected| open| blocking| remain\w*| to report)?)$",
    )
});
static NEGATION: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"\b(no|not|none|nothing)\b"));
static EMPHASIZED_PRIORITY: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"(?:\*\*|[\[(])(P[0-4])(?:\*\*|[\])])"));
static REJECTION: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?m)^[^\w|]*(final |overall )?(verdict|result|recommendation|decision)[^\w|]+(fail(ed)?|reject(ed)?|request changes|changes requested|do not merge|needs changes)\b",
    )
});
/// The words that may accompany the priority in a heading, such as `Critical issues (must fix)`.
const HEADING_WORDS: &str =
    "issue issues finding findings problem problems priority severity must should fix";
const MAX_PRIORITY_WORDS: usize = 4;

/// A problem that a reviewer reported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReviewFinding {
    /// `P1` to `P4`.
    pub priority: String,
    /// The description.
    pub text: String,
    /// The remaining cells of a table row, usually a location and a disposition.
    pub details: Vec<String>,
}

impl ReviewFinding {
    /// Returns true for a row that only says that nothing was found.
    pub fn is_empty(&self) -> bool {
        let annotation = self
            .text
            .strip_prefix('(')
            .and_then(|text| text.split_once(')'));
        let text = annotation
            .map(|(_, rest)| rest)
            .filter(|rest| rest.contains(char::is_alphabetic));
        let first_sentence = text
            .unwrap_or(&self.text)
            .split(". ")
            .next()
            .unwrap_or_default();
        EMPTY_FINDING.is_match(text::split_words(first_sentence).join(" ").as_bytes())
    }

    /// Returns true for a P1 finding whose disposition does not resolve it.
    pub fn is_blocking(&self) -> bool {
        self.priority == "P1"
            && !self.is_empty()
            && !self.details.last().is_some_and(|cell| is_resolved(cell))
    }
}

fn compile_pattern(pattern: &str) -> Regex {
    Regex::new(&format!("(?i-u){pattern}")).expect("each review pattern is a valid regex")
}

fn is_resolved(disposition: &str) -> bool {
    RESOLVED_DISPOSITION.is_match(disposition.as_bytes())
}

/// Parses a label such as `P1`, `[P0]`, `P2 (major)` or `Critical`.
fn parse_priority(label: &str) -> Option<String> {
    let words: Vec<_> = text::split_words(label).collect();
    let number = match (words.first()?.as_str(), words.len()) {
        (_, count) if count > MAX_PRIORITY_WORDS => return None,
        ("p0" | "p1", _) | ("critical" | "blocker" | "blocking", 1) => 1,
        ("p2", _) | ("high" | "major", 1) => 2,
        ("p3", _) | ("medium", 1) => 3,
        ("p4", _) | ("low" | "minor" | "nit", 1) => 4,
        _ => return None,
    };
    Some(format!("P{number}"))
}

/// Parses a table row. The first cell that is a priority label determines the priority.
pub(crate) fn parse_row(cells: &[String]) -> Option<ReviewFinding> {
    let (index, priority) = cells
        .iter()
        .enumerate()
        .find_map(|(index, cell)| Some((index, parse_priority(cell)?)))?;
    // A cell before the priority is the finding, unless it only numbers the row.
    let leading_cells = cells[..index]
        .iter()
        .filter(|cell| cell.matches(char::is_alphabetic).count() >= 3);
    let mut details: Vec<_> = leading_cells.chain(&cells[index + 1..]).cloned().collect();
    let has_text = details
        .iter()
        .any(|cell| cell.contains(char::is_alphabetic));
    let is_verdict_row = details
        .iter()
        .take(2)
        .any(|cell| parse_standard_status(cell).is_some());
    (has_text && !is_verdict_row).then(|| ReviewFinding {
        priority,
        text: details.remove(0),
        details,
    })
}

/// Parses a line such as `- **P1**: text`, `[P2] text`, `**Critical:** text` or `- a.js:3 (P1)
/// text`.
fn parse_item(line: &str) -> Option<ReviewFinding> {
    const SEPARATORS: [char; 7] = ['*', ']', '`', ':', '-', '–', '—'];
    let line = line.trim().trim_start_matches('#').trim_start();
    let item = markdown::parse_list_item(line)
        .unwrap_or(line)
        .trim_start_matches(['*', '[', '`']);
    let (label, rest) = item.split_at(item.find(|c: char| !c.is_alphanumeric())?);
    // Without a separator, the line is prose, such as "P1 findings block the merge" or "High-level
    // view".
    let has_separator = match label.starts_with('P') {
        true => rest
            .trim_start()
            .starts_with(|c| c == '(' || SEPARATORS.contains(&c)),
        false => rest.starts_with([':', '*', ']']),
    };
    if let Some(priority) = parse_priority(label).filter(|_| has_separator) {
        let text = rest.trim_start_matches(|c| c == ' ' || SEPARATORS.contains(&c));
        return parse_priority(text)
            .is_none()
            .then(|| create_finding(priority, text));
    }
    let item = markdown::parse_list_item(line)?;
    let label = EMPHASIZED_PRIORITY
        .captures(item.as_bytes())?
        .get(1)?
        .range();
    let is_negated = text::split_words(&item[..label.start])
        .last()
        .is_some_and(|word| word == "no");
    Some(create_finding(
        parse_priority(&item[label]).filter(|_| !is_negated)?,
        item,
    ))
}

/// Creates a finding. A suffix of `text`, as in `Slow query — fixed`, becomes the disposition.
fn create_finding(priority: String, text: &str) -> ReviewFinding {
    let text = text.replace("**", "");
    let is_fixed = |annotation: &str| {
        is_resolved(annotation)
            && text::split_words(annotation)
                .next()
                .is_some_and(|word| word == "fixed" || word == "resolved")
    };
    match [" — ", " - ", " ("]
        .iter()
        .filter_map(|separator| text.rsplit_once(separator))
        .find(|(_, annotation)| is_fixed(annotation))
    {
        Some((text, annotation)) => ReviewFinding {
            priority,
            text: text.into(),
            details: vec![annotation.trim_end_matches(')').into()],
        },
        None => ReviewFinding {
            priority,
            text,
            details: Vec::new(),
        },
    }
}

/// Returns true for a Markdown heading, a line in bold, or a short line that ends in a colon.
fn is_heading(line: &str) -> bool {
    let is_label =
        line.starts_with("**") && line.trim_end_matches(':').ends_with("**") || line.ends_with(':');
    line.starts_with('#')
        || is_label
            && markdown::parse_list_item(line).is_none()
            && text::split_words(line).count() <= MAX_PRIORITY_WORDS
}

/// Returns the priority of a heading that has nothing else, such as `P1 (blocking)` or `Critical
/// issues`.
fn parse_priority_heading(heading: &str) -> Option<String> {
    let words = text::split_words(heading).filter(|word| {
        !HEADING_WORDS
            .split(' ')
            .any(|heading_word| heading_word == word)
    });
    words
        .map(|word| parse_priority(&word))
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .next()
}

/// Returns every finding in `review`, under any heading.
pub fn parse_findings(review: &str) -> Vec<ReviewFinding> {
    let mut findings = Vec::new();
    let mut section_priority = None;
    let mut follows_heading = false;
    for line in review
        .lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
    {
        if is_heading(line) {
            (section_priority, follows_heading) = (parse_priority_heading(line), true);
            findings.extend(parse_item(line).filter(|_| section_priority.is_none()));
            continue;
        }
        let is_paragraph =
            std::mem::take(&mut follows_heading) && !NEGATION.is_match(line.as_bytes());
        let parse_unlabeled = || {
            let text = markdown::parse_list_item(line).or(is_paragraph.then_some(line))?;
            Some(create_finding(section_priority.clone()?, text))
        };
        findings.extend(match markdown::parse_table_row(line) {
            Some(cells) => parse_row(&cells),
            None => parse_item(line).or_else(parse_unlabeled),
        });
    }
    findings
}

/// Returns true if `review` has a line such as `Verdict: FAIL`.
pub fn has_explicit_rejection(review: &str) -> bool {
    REJECTION.is_match(review.as_bytes())
}

/// Parses the table in a task file, whose priorities must be `P1` to `P4`.
fn parse_stored_rows(review: &str) -> impl Iterator<Item = ReviewFinding> {
    let has_standard_priority = |cells: &Vec<String>| {
        cells.iter().take(2).any(|cell| {
            ["P1", "P2", "P3", "P4"]
                .iter()
                .any(|priority| cell.starts_with(priority))
        })
    };
    review
        .lines()
        .filter_map(markdown::parse_table_row)
        .filter(has_standard_priority)
        .filter_map(|cells| parse_row(&cells))
}

/// Returns true if `review` has a table row with a priority from `P1` to `P4`.
pub fn has_review_rows(review: &str) -> bool {
    parse_stored_rows(review).next().is_some()
}

/// Returns the text of each blocking row in the table of the Review section.
pub fn list_open_blockers(document: &PlanDocument) -> Vec<String> {
    let review = document.get_section_text("Review");
    parse_stored_rows(&review)
        .filter(ReviewFinding::is_blocking)
        .map(|finding| finding.text)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count_blockers(review: &str) -> usize {
        parse_findings(review)
            .iter()
            .filter(|finding| finding.is_blocking())
            .count()
    }

    #[test]
    fn unresolved_p1_finding_blocks_in_each_layout() {
        for review in [
            "#### P1 (blocking)\n\n- Deletes user data\n  - in a.js\n\n#### P3\n- Naming",
            "**P1**\r\n1. No input is validated\r\n\r\n### Summary\r\n- Done",
            "## Critical issues\nThe query deletes every row.",
            "### P1: Deletes user data\n- See a.js",
            "**Critical:** deletes user data",
            "- `a.js:3` **[P1]** deletes user data",
            "| a.js:3 | Deletes user data | P1 |",
            "| P1 | Deletes user data | done.js:3 |",
            "| P1 | a.js:3 | None of the inputs are validated |",
            "- P1: deletes user data — not fixed",
        ] {
            assert_eq!(count_blockers(review), 1, "{review}");
        }
    }

    #[test]
    fn empty_or_resolved_finding_does_not_block() {
        for review in [
            "| P1 | No blocking issues found | | |",
            "- P1 (blocking): None identified. The work is sound.",
            "### Critical issues\nI found nothing that blocks the merge.",
            "#### P1\n- None\n#### P2\n- Slow query",
            "- P1: missing escaping — resolved in this revision.",
            "| P1 | Slow query | Fixed in a.js:3 |",
            "- There are no **P1** findings",
            "Blocking: no\nCritical-path code is unchanged. P1 findings block the merge.",
            "| R1 | MET | critical |",
        ] {
            assert_eq!(count_blockers(review), 0, "{review}");
        }
    }

    #[test]
    fn detects_rejection_only_in_explicit_verdict() {
        assert!(
            [
                "**Verdict: FAIL**. It deletes data.",
                "## Overall verdict\n\nChanges requested"
            ]
            .into_iter()
            .all(has_explicit_rejection)
        );
        assert!(
            ![
                "Verdict: PASS",
                "| Result | Fail count |",
                "The result failed before."
            ]
            .into_iter()
            .any(has_explicit_rejection)
        );
    }
}
