//! The state of one pass over a text, and its findings.

use std::ops::Range;

/// The reason to take a range for a secret.
#[derive(Clone, Copy, PartialEq)]
pub enum EvidenceKind {
    /// A vendor's format, or a private key.
    Format,
    /// The name of a credential, or a position that only a credential takes.
    Context,
    /// A name such as `key` or `signature`, which public values also have.
    WeakContext,
    /// A value given to [`super::register_secrets`].
    Registration,
}

pub struct SecretMatch {
    pub range: Range<usize>,
    pub evidence: EvidenceKind,
}

/// The state of one pass over a decoded text.
pub struct ScanState<'t> {
    pub text: &'t [u8],
    /// The end of the last identifier examined. One identifier may contain several keywords.
    pub name_end: usize,
    /// The end of the last table examined.
    pub table_end: usize,
    /// The end of the last Kubernetes manifest examined.
    pub manifest_end: usize,
    /// The end of the last SQL value examined.
    pub statement_end: usize,
    /// The total length of the command lines examined, which may overlap.
    pub command_byte_count: usize,
    findings: Vec<SecretMatch>,
    last_format_range: Range<usize>,
    last_context_range: Range<usize>,
}

impl<'t> ScanState<'t> {
    pub fn new(text: &'t [u8]) -> Self {
        Self {
            text,
            name_end: 0,
            table_end: 0,
            manifest_end: 0,
            statement_end: 0,
            command_byte_count: 0,
            findings: Vec::new(),
            last_format_range: 0..0,
            last_context_range: 0..0,
        }
    }

    pub fn into_findings(self) -> Vec<SecretMatch> {
        self.findings
    }

    pub fn add_finding(&mut self, range: Range<usize>, evidence: EvidenceKind) {
        if range.is_empty() {
            return;
        }
        let last_range = if evidence == EvidenceKind::Format {
            &mut self.last_format_range
        } else {
            &mut self.last_context_range
        };
        // A finding inside a longer one must not make the rules read the longer one again.
        if range.start < last_range.start || range.end > last_range.end {
            *last_range = range.clone();
        }
        self.findings.push(SecretMatch { range, evidence });
    }

    /// Returns true if `index` is in the last secret that was found by its format.
    pub fn is_in_format_finding(&self, index: usize) -> bool {
        self.last_format_range.contains(&index)
    }

    /// Returns true if `index` is in the last secret that was found by its format or by its
    /// context.
    pub fn is_in_finding(&self, index: usize) -> bool {
        self.is_in_format_finding(index) || self.last_context_range.contains(&index)
    }
}
