//! Selects the secrets that look machine-generated.

use std::collections::HashSet;

use super::scan::EvidenceKind;
use super::search::find_secrets;
use crate::StrExt;

/// Returns the secrets in `text` that look machine-generated, in order of position.
///
/// [`redact`](super::redact) also masks test passwords and test vectors, which are normal in source
/// code.
pub fn find_probable_secrets(text: &str) -> Vec<&str> {
    let mut secrets = Vec::new();
    let mut offset = 0;
    for finding in find_secrets(text) {
        let secret = &text[finding.range.clone()];
        if finding.range.start >= offset
            && matches!(
                finding.evidence,
                EvidenceKind::Format | EvidenceKind::Context
            )
            && is_machine_generated(secret, finding.evidence == EvidenceKind::Format)
        {
            secrets.push(secret);
            offset = finding.range.end;
        }
    }
    secrets
}

/// Without `has_vendor_format`, `secret` may be an identifier or a UUID, so it needs a longer
/// random part.
fn is_machine_generated(secret: &str, has_vendor_format: bool) -> bool {
    /// The subject of the sample token of jwt.io, in Base64.
    const SAMPLE_JWT_SUBJECT: &str = "IxMjM0NTY3ODkwI";
    let (min_length, min_mixed_case_length, word_punctuation) = if has_vendor_format {
        (16, 16, "+/_-")
    } else {
        (20, 40, "+/")
    };
    const MIN_DISTINCT_CHARACTERS: usize = 10;
    const MIN_CLASS_TRANSITIONS: usize = 4;
    const MAX_KEY_HEADER_BYTES: usize = 200;
    const PLACEHOLDER_WORDS: [&str; 9] = [
        "example",
        "dummy",
        "fake",
        "placeholder",
        "sample",
        "your",
        "xxxx",
        "123456",
        "abcdef",
    ];
    let is_private_key = secret.starts_with("-----BEGIN");
    let candidate = secret.truncate_end(MAX_KEY_HEADER_BYTES);
    let is_random = |word: &str| {
        let count_transitions = |is_in_class: fn(&u8) -> bool| {
            word.as_bytes()
                .windows(2)
                .filter(|pair| is_in_class(&pair[0]) != is_in_class(&pair[1]))
                .count()
        };
        word.len() >= min_length
            && word.bytes().collect::<HashSet<_>>().len() >= MIN_DISTINCT_CHARACTERS
            && (count_transitions(u8::is_ascii_digit) >= MIN_CLASS_TRANSITIONS
                || word.len() >= min_mixed_case_length
                    && count_transitions(u8::is_ascii_uppercase) * 5 >= word.len() * 2
                || word.starts_with("AKIA"))
    };
    let lowercase = candidate.to_ascii_lowercase();
    (is_private_key
        || !PLACEHOLDER_WORDS
            .iter()
            .any(|word| lowercase.contains(word)))
        && !candidate.contains(SAMPLE_JWT_SUBJECT)
        && (is_private_key || !candidate.contains(['(', '{', ' ']))
        && candidate
            .split(|c: char| !c.is_ascii_alphanumeric() && !word_punctuation.contains(c))
            .any(is_random)
}
