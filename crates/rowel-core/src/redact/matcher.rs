//! The interface between the keyword prefilter and a rule.

use std::ops::Range;

use super::scan::ScanState;

/// Examines the text around the keyword at the given range, and adds its findings to the scan.
pub type SecretMatcher = fn(&mut ScanState, Range<usize>);

/// A matcher and the keywords that trigger it. Each keyword has at least three bytes.
pub struct RedactionRule {
    pub keywords: &'static [&'static str],
    pub is_case_sensitive: bool,
    pub matcher: SecretMatcher,
}

impl RedactionRule {
    pub const fn with_exact_case(
        keywords: &'static [&'static str],
        matcher: SecretMatcher,
    ) -> Self {
        Self {
            keywords,
            is_case_sensitive: true,
            matcher,
        }
    }

    pub const fn with_any_case(keywords: &'static [&'static str], matcher: SecretMatcher) -> Self {
        Self {
            keywords,
            is_case_sensitive: false,
            matcher,
        }
    }
}
