//! Parses the status cell of a row in a reviewer's table.

use itertools::Itertools;

use crate::text;

/// A reviewer's assessment of one requirement or criterion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VerdictRowStatus {
    Met,
    Partial,
    Unmet,
}

impl VerdictRowStatus {
    /// Returns the value that verdict files store.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Met => "MET",
            Self::Partial => "PARTIAL",
            Self::Unmet => "UNMET",
        }
    }
}

/// Returns a cell in upper case, without spaces and without a remark such as that in `UNMET (no
/// test)`.
pub fn normalize_cell(cell: &str) -> String {
    let head = cell.split(['(', '—']).next().unwrap_or_default();
    text::split_words(head).join("").to_uppercase()
}

/// Parses the three statuses that the prompt asks for.
pub fn parse_standard_status(cell: &str) -> Option<VerdictRowStatus> {
    match &*normalize_cell(cell) {
        "MET" | "FULLYMET" => Some(VerdictRowStatus::Met),
        "PARTIAL" | "PARTIALLY" | "PARTIALLYMET" | "PARTLYMET" => Some(VerdictRowStatus::Partial),
        "UNMET" | "NOTMET" => Some(VerdictRowStatus::Unmet),
        _ => None,
    }
}

pub fn parse_status_synonym(cell: &str) -> Option<VerdictRowStatus> {
    match (
        &*normalize_cell(cell),
        cell.trim().trim_end_matches('\u{fe0f}'),
    ) {
        ("PASS" | "PASSED" | "PASSES" | "SATISFIED" | "OK" | "YES", _) | (_, "✅" | "✓" | "✔") => {
            Some(VerdictRowStatus::Met)
        }
        ("FAIL" | "FAILED" | "FAILS" | "MISSING" | "NOTSATISFIED" | "NO", _)
        | (_, "❌" | "✗" | "✘") => Some(VerdictRowStatus::Unmet),
        (_, "⚠") => Some(VerdictRowStatus::Partial),
        _ => None,
    }
}
