//! Masks keys, tokens, passwords and private keys.
//!
//! [`decode`] removes escape sequences, [`keywords`] finds the positions at which a secret is
//! possible, and one of the [`rules`] examines the text around each position. The rules share
//! [`name`] (does an identifier denote a credential?), [`literal`] (where does a value end?),
//! [`value`] (is it a secret, or code or a placeholder?) and [`entropy`]. [`registry`] adds exact
//! values.
//!
//! All tables are built at compile time. A rule reads a bounded window unless it consumes what it
//! reads, so the time is linear in the length of the text.

mod bytes;
mod decode;
mod entropy;
mod environment;
mod keywords;
mod literal;
mod matcher;
mod name;
mod probable;
mod registry;
mod rules;
mod scan;
mod search;
mod value;

use std::borrow::Cow;

pub use environment::find_credential_values;
pub use probable::find_probable_secrets;
pub use registry::register_secrets;

/// The version of the rules. Increment it when [`redact_secrets`] masks more, so that stored text is masked
/// again.
pub const REDACTOR_VERSION: i64 = 2;

/// The text that [`redact_secrets`] substitutes for each secret.
pub const MASK: &str = "[redacted]";
/// Limits the passes over one text, which keeps the time linear.
const MAX_PASS_COUNT: usize = 8;

/// Returns `text` with every secret replaced by `[redacted]`. Borrows `text` if it has no secret.
///
/// Applying it to its own result changes nothing.
pub fn redact_secrets(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    // A mask changes the context of its neighbours, so the result is scanned again.
    for _ in 0..MAX_PASS_COUNT {
        match mask_secrets(&text) {
            Some(masked) => text = Cow::Owned(masked),
            None => break,
        }
    }
    text
}

/// Returns `None` if `text` has no secret. Secrets that overlap or touch share one mask.
fn mask_secrets(text: &str) -> Option<String> {
    let findings = search::find_secrets(text);
    if findings.is_empty() {
        return None;
    }
    let mut masked = String::with_capacity(text.len());
    let mut offset = 0;
    for range in findings.into_iter().map(|finding| finding.range) {
        if range.start > offset || masked.is_empty() {
            masked.push_str(&text[offset..range.start]);
            masked.push_str(MASK);
        }
        offset = offset.max(range.end);
    }
    masked.push_str(&text[offset..]);
    (masked != text).then_some(masked)
}
