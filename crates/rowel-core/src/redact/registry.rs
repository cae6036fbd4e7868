//! The exact values that are masked wherever they occur.

use std::sync::OnceLock;

use memchr::memmem::Finder;

use super::bytes::skip_any_prefix;
use super::entropy::is_random;
use super::name::has_credential_word;
use super::scan::{EvidenceKind, SecretMatch};
use super::value::{is_location, is_password_like, is_placeholder};

const MIN_VALUE_LENGTH: usize = 8;
/// A shorter value of words alone, or of digits alone, may also occur as ordinary text.
const MIN_PLAIN_VALUE_LENGTH: usize = 16;
/// With a version number, these are both development passwords and ordinary text.
const PRODUCT_NAMES: &[&str] = &[
    "postgresql",
    "postgres",
    "mariadb",
    "mongodb",
    "rabbitmq",
    "python",
    "ubuntu",
];

/// A node of an append-only list, which threads read without a lock.
struct SecretNode {
    finder: Finder<'static>,
    next: OnceLock<Box<SecretNode>>,
}

static FIRST_NODE: OnceLock<Box<SecretNode>> = OnceLock::new();

/// Makes [`redact`](super::redact) mask each of `values` anywhere, in all threads, until the
/// process ends.
///
/// Ignores a value that is too short or too ordinary to mask safely, such as `true`, `postgres` or
/// a path.
pub fn register_secrets(values: impl IntoIterator<Item = String>) {
    for value in values {
        let value = value.trim().as_bytes();
        if !is_distinctive(value) {
            continue;
        }
        let create_node = || {
            Box::new(SecretNode {
                finder: Finder::new(value).into_owned(),
                next: OnceLock::new(),
            })
        };
        let mut node = FIRST_NODE.get_or_init(create_node);
        while node.finder.needle() != value {
            node = node.next.get_or_init(create_node);
        }
    }
}

fn is_distinctive(value: &[u8]) -> bool {
    let is_long_phrase = value.len() >= MIN_PLAIN_VALUE_LENGTH && !has_credential_word(value);
    let is_product_version =
        skip_any_prefix(value, 0, PRODUCT_NAMES).is_some_and(|end| value.len() - end <= "16".len());
    let is_mixed =
        is_password_like(value) && value.iter().any(u8::is_ascii_alphabetic) && !is_product_version;
    value.len() >= MIN_VALUE_LENGTH
        && (is_random(value) || is_mixed || is_long_phrase)
        && !is_placeholder(value)
        && !is_location(value)
}

/// Appends each occurrence of a registered value in `text` to `findings`.
pub fn find_registered_secrets(text: &[u8], findings: &mut Vec<SecretMatch>) {
    for node in std::iter::successors(FIRST_NODE.get(), |node| node.next.get()) {
        let length = node.finder.needle().len();
        let ranges = node
            .finder
            .find_iter(text)
            .map(|start| start..start + length);
        findings.extend(ranges.map(|range| SecretMatch {
            range,
            evidence: EvidenceKind::Registration,
        }));
    }
}
