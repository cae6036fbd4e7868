//! Checks tasks and features in four layers: L1 front matter, L2 required sections, L3 section
//! format, L4 references.

pub mod criteria;
mod feature;
pub(crate) mod review;
mod task;

use jiff::civil::Date;
use serde::Serialize;

pub use self::review::{
    ReviewFinding, has_explicit_rejection, has_review_rows, list_open_blockers, parse_findings,
};
pub(crate) use self::task::check_specification_format;
use crate::document::front_matter::FrontMatter;
pub use crate::severity::Severity;
use crate::{ItemId, PlanDocument, PlanLayout, Priority, StateError};

/// A problem in a task or feature file.
#[derive(Clone, Debug, Serialize)]
pub struct CheckFinding {
    /// `L1` to `L4`.
    pub layer: &'static str,
    /// The rule, such as `L2.missing-section`.
    pub code: &'static str,
    /// The effective severity, never `Off`.
    pub severity: Severity,
    /// The affected section, if any.
    pub section: Option<&'static str>,
    /// The description for the user.
    pub message: String,
}

/// The findings for one task or feature.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckReport {
    /// What was checked.
    #[serde(flatten)]
    pub subject: ItemId,
    /// The status whose rules were applied.
    pub status: String,
    /// True if no finding is an error.
    pub pass: bool,
    /// The required sections that are missing or empty.
    pub missing_sections: Vec<&'static str>,
    /// All errors and warnings.
    pub findings: Vec<CheckFinding>,
}

impl CheckReport {
    /// Returns the task or feature id.
    pub fn get_id(&self) -> String {
        self.subject.to_string()
    }

    /// Converts all warnings to errors.
    pub fn into_strict(mut self) -> Self {
        for finding in &mut self.findings {
            finding.severity = Severity::Error;
        }
        self.pass = self.findings.is_empty();
        self
    }

    /// Returns the findings that are errors.
    pub fn iter_errors(&self) -> impl Iterator<Item = &CheckFinding> {
        self.findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
    }

    pub(crate) fn require_pass(self) -> Result<(), StateError> {
        if self.pass {
            return Ok(());
        }
        let errors = self
            .iter_errors()
            .map(|finding| finding.message.clone())
            .collect();
        Err(StateError::ChecksFailed {
            id: self.subject,
            status: self.status,
            errors,
        })
    }
}

/// Collects findings, and applies the project's severity overrides.
pub(crate) struct FindingCollector<'l> {
    layout: &'l PlanLayout,
    pub findings: Vec<CheckFinding>,
}

impl<'l> FindingCollector<'l> {
    pub fn new(layout: &'l PlanLayout) -> Self {
        Self {
            layout,
            findings: Vec::new(),
        }
    }

    fn add_finding(
        &mut self,
        code: &'static str,
        default_severity: Severity,
        section: Option<&'static str>,
        message: String,
    ) {
        let severity = self
            .layout
            .severities
            .get(code)
            .copied()
            .unwrap_or(default_severity);
        if severity != Severity::Off {
            self.findings.push(CheckFinding {
                layer: &code[..2],
                code,
                severity,
                section,
                message,
            });
        }
    }

    fn add_error(&mut self, code: &'static str, message: String) {
        self.add_finding(code, Severity::Error, None, message);
    }

    fn add_warning(&mut self, code: &'static str, section: Option<&'static str>, message: String) {
        self.add_finding(code, Severity::Warning, section, message);
    }

    pub fn add_missing_section(&mut self, section: &'static str, default_severity: Severity) {
        self.add_finding(
            "L2.missing-section",
            default_severity,
            Some(section),
            format!("{section} is missing or empty"),
        );
    }

    /// Checks the fields and syntax common to tasks and features. Older files lack some fields, so
    /// these are only warnings.
    fn check_common_fields(&mut self, fields: &FrontMatter, document: &PlanDocument) {
        if let Some(line) = document.find_unclosed_block_line() {
            let message = format!(
                "the block at line {line} is never closed, and hides the sections after it"
            );
            self.add_warning("L3.unclosed-block", None, message);
        }
        for key in ["schema_version", "created_at", "updated_at"] {
            match fields.get_text(key) {
                None => self.add_warning(
                    "L1.missing-field",
                    None,
                    format!("the front matter has no {key}"),
                ),
                Some(timestamp)
                    if key.ends_with("_at")
                        && timestamp
                            .get(..10)
                            .is_none_or(|date| date.parse::<Date>().is_err()) =>
                {
                    self.add_warning(
                        "L1.invalid-field",
                        None,
                        format!("{key} is not an ISO 8601 time"),
                    )
                }
                Some(_) => {}
            }
        }
        if let Some(Err(message)) = fields
            .get_text("priority")
            .map(|priority| priority.parse::<Priority>())
        {
            self.add_warning("L1.invalid-field", None, message);
        }
    }

    fn into_report(self, subject: ItemId, status: String) -> CheckReport {
        let missing_sections = self
            .findings
            .iter()
            .filter(|finding| finding.layer == "L2")
            .filter_map(|finding| finding.section);
        let pass = self
            .findings
            .iter()
            .all(|finding| finding.severity != Severity::Error);
        CheckReport {
            subject,
            status,
            pass,
            missing_sections: missing_sections.collect(),
            findings: self.findings,
        }
    }
}
