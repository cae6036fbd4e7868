//! Computes a verdict from the table rows of a review. A verdict that the reviewer merely states is
//! ignored.

use std::path::PathBuf;

use itertools::Itertools;
use rowel_core::StrExt;
use serde::{Deserialize, Serialize};

use crate::check::{criteria, review};
use crate::document::read_text;
use crate::row_status::{
    VerdictRowStatus, normalize_cell, parse_standard_status, parse_status_synonym,
};
use crate::{Error, PlanDocument, PlanLayout, TaskId, markdown, text};

/// A table of requirements or criteria has a column whose name starts with one of these.
const VERDICT_COLUMNS: [&str; 8] = [
    "STATUS", "RESULT", "VERDICT", "MET", "REQ", "SCENARIO", "CRITERI", "ACCEPT",
];

/// The overall result of a review.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum ReviewGrade {
    /// Every requirement and criterion is met, with evidence.
    Pass,
    /// No row is unmet, but a row is partial, missing or lacks evidence.
    Partial,
    /// A row is unmet.
    Fail,
    /// The review has no row with a status.
    Unknown,
}

/// The result of a task's review, stored as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    /// The reviewed task.
    pub wbs: TaskId,
    /// The overall result.
    pub verdict: ReviewGrade,
    /// The rows on requirements.
    #[serde(default)]
    pub requirements: Vec<VerdictRow>,
    /// The rows on acceptance criteria.
    #[serde(default)]
    pub acceptance_criteria: Vec<VerdictRow>,
    /// The results of the project's checks.
    #[serde(default)]
    pub checks: Vec<serde_json::Value>,
    /// Why the grade is not PASS.
    #[serde(default)]
    pub reasons: Vec<String>,
}

/// The reviewer's assessment of one requirement or criterion.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct VerdictRow {
    /// The cells before the status, such as `R1`.
    pub id: String,
    /// MET, PARTIAL or UNMET. A file from spur may have another value.
    pub status: String,
    /// The cells after the status.
    pub evidence: String,
}

impl VerdictRow {
    fn has_status(&self, status: VerdictRowStatus) -> bool {
        self.status == status.as_str()
    }
}

impl Verdict {
    /// Grades the tables in `review` against the requirements and criteria of `task`.
    pub fn from_review(task_id: TaskId, task: &PlanDocument, review: &str) -> Self {
        let (requirements, acceptance_criteria) = parse_rows(review);
        let rows = || requirements.iter().chain(&acceptance_criteria);
        let unmet_rows = rows().filter(|row| !row.has_status(VerdictRowStatus::Met));
        let mut reasons: Vec<_> = unmet_rows
            .map(|row| format!("{} is {}: {}", row.id, row.status, row.evidence))
            .collect();
        for number in text::parse_requirement_numbers(&task.get_section_text("Requirements")) {
            if !rows().any(|row| {
                text::parse_requirement_id(&row.id)
                    .is_some_and(|(row_number, _)| row_number == number)
            }) {
                reasons.push(format!("R{number} was not judged"));
            }
        }
        let expected_count = criteria::parse_titles(task).map_or(0, |titles| titles.len());
        if acceptance_criteria.len() < expected_count {
            reasons.push(format!(
                "{} of {expected_count} acceptance criteria were judged",
                acceptance_criteria.len()
            ));
        }
        let has_evidence = |row: &VerdictRow| {
            row.evidence.contains('`')
                || text::split_words(&row.evidence)
                    .any(|word| word.contains("test") || word == "command")
        };
        let unproven_rows = acceptance_criteria
            .iter()
            .filter(|row| row.has_status(VerdictRowStatus::Met) && !has_evidence(row));
        reasons.extend(unproven_rows.map(|row| format!("no test or command shows {}", row.id)));

        let verdict = if rows().next().is_none() {
            reasons = vec!["the answer has no table row that says MET, PARTIAL or UNMET".into()];
            ReviewGrade::Unknown
        } else if rows().any(|row| row.has_status(VerdictRowStatus::Unmet)) {
            ReviewGrade::Fail
        } else if reasons.is_empty() {
            ReviewGrade::Pass
        } else {
            ReviewGrade::Partial
        };
        Self {
            wbs: task_id,
            verdict,
            requirements,
            acceptance_criteria,
            checks: Vec::new(),
            reasons,
        }
    }

    /// Returns true if all rows are MET, but a row or its evidence is missing.
    pub fn is_incomplete(&self) -> bool {
        !self.is_pass()
            && self
                .requirements
                .iter()
                .chain(&self.acceptance_criteria)
                .all(|row| row.has_status(VerdictRowStatus::Met))
    }

    /// Returns true if the grade is PASS.
    pub fn is_pass(&self) -> bool {
        self.verdict == ReviewGrade::Pass
    }

    /// Returns the path of a task's verdict file, relative to the project root.
    pub fn get_path(layout: &PlanLayout, task_id: TaskId) -> PathBuf {
        layout
            .get_verdict_directory()
            .join(format!("{task_id}-verdict.json"))
    }

    /// Reads a task's verdict. Returns `None` if it has no verdict file.
    pub fn load(layout: &PlanLayout, task_id: TaskId) -> Result<Option<Self>, Error> {
        let path = layout.root.join(Self::get_path(layout, task_id));
        if !path.exists() {
            return Ok(None);
        }
        serde_json::from_str(&read_text(&path)?).map_err(Error::map_unreadable(&path))
    }
}

/// Returns the rows on requirements and those on acceptance criteria.
fn parse_rows(review: &str) -> (Vec<VerdictRow>, Vec<VerdictRow>) {
    let mut requirements = Vec::new();
    let mut criteria = Vec::new();
    let mut is_criteria_table = false;
    let table_rows = review
        .strip_bom()
        .lines()
        .filter_map(markdown::parse_table_row)
        .collect_vec();
    let mut is_other_table = false;
    for (row_index, cells) in table_rows.iter().enumerate() {
        if table_rows.get(row_index + 1).is_some_and(|next| {
            next.iter()
                .all(|cell| cell.contains('-') && normalize_cell(cell).is_empty())
        }) {
            let is_verdict_column = |cell: &String| {
                VERDICT_COLUMNS
                    .iter()
                    .any(|name| normalize_cell(cell).starts_with(name))
            };
            is_other_table = !cells.iter().any(is_verdict_column);
        }
        let find_status = |parse: fn(&str) -> Option<VerdictRowStatus>| {
            cells
                .iter()
                .enumerate()
                .skip(1)
                .find_map(|(index, cell)| Some((index, parse(cell)?)))
        };
        // In a finding, a synonym such as "OK" is a disposition. In an unrelated table, "No" is
        // not a status.
        let is_verdict_row = !is_other_table || text::parse_requirement_id(&cells[0]).is_some();
        let find_synonym = || {
            find_status(parse_status_synonym)
                .filter(|_| is_verdict_row && review::parse_row(cells).is_none())
        };
        if let Some((index, status)) = find_status(parse_standard_status).or_else(find_synonym) {
            let row = VerdictRow {
                id: cells[..index].join(" "),
                status: status.as_str().into(),
                evidence: cells[index + 1..].join(" "),
            };
            if is_criteria_table {
                criteria.push(row);
            } else {
                requirements.push(row);
            }
        } else if cells
            .iter()
            .any(|cell| ["STATUS", "RESULT", "VERDICT"].contains(&&*normalize_cell(cell)))
        {
            let names_criteria = |cell: &String| {
                ["AC", "SCENARIO", "CRITERI"]
                    .iter()
                    .any(|name| normalize_cell(cell).starts_with(name))
            };
            // The first column may only number the rows.
            is_criteria_table = cells
                .iter()
                .find(|cell| !normalize_cell(cell).is_empty())
                .is_some_and(names_criteria);
        }
    }
    (requirements, criteria)
}

rowel_policy::display_as_in_json!(ReviewGrade);
