//! The errors in a workflow file, and the wording that they share.

use rowel_core::format::find_closest_match;
use serde::Serialize;

/// An error in a workflow file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ValidationError {
    /// The 1-based line number.
    pub line: u64,
    /// The description of the error.
    pub message: String,
}

pub fn format_unknown_name(category: &str, name: &str, known: &[&str]) -> String {
    format!(
        "unknown {category} `{name}`{}",
        format_suggestion(name, known)
    )
}

/// Suggests the name within edit distance 2 of `name`, or else lists `known` if it is short.
fn format_suggestion(name: &str, known: &[&str]) -> String {
    const MAX_LISTED_NAME_COUNT: usize = 16;
    match find_closest_match(
        name,
        known
            .iter()
            .copied()
            .filter(|other| other.len().abs_diff(name.len()) <= 2),
    ) {
        Some((..=2, closest)) => format!("; did you mean `{closest}`?"),
        _ if known.is_empty() || known.len() > MAX_LISTED_NAME_COUNT => String::new(),
        _ => format!(" (known: {})", known.join(", ")),
    }
}
