//! Expands the templates of test texts.

use std::hash::{DefaultHasher, Hash, Hasher};

use rowel_core::MASK;

const ALPHABETS: [(&str, &str); 7] = [
    (
        "alnum",
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789",
    ),
    (
        "base64",
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/",
    ),
    (
        "url",
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_",
    ),
    ("lower", "abcdefghijklmnopqrstuvwxyz0123456789"),
    ("upper", "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"),
    ("hex", "0123456789abcdef"),
    ("digits", "0123456789"),
];

/// Replaces each `<ALPHABET:LENGTH>` with characters derived from `seed`, and `<BEGIN>` and `<END>`
/// with the boundaries of a private key.
pub fn expand_template(template: &str, seed: u64) -> String {
    let format_boundary = |label: &str| format!("{0}{label} RSA PRIVATE KEY{0}", "-".repeat(5));
    let mut text = template
        .replace("<BEGIN>", &format_boundary("BEGIN"))
        .replace("<END>", &format_boundary("END"))
        .replace("<uuid>", "<hex:8>-<hex:4>-<hex:4>-<hex:4>-<hex:12>");
    let mut hasher = DefaultHasher::new();
    (template, seed).hash(&mut hasher);
    for (name, alphabet) in ALPHABETS {
        while let Some((before, rest)) = text.split_once(&format!("<{name}:")) {
            let (length, after) = rest.split_once('>').unwrap();
            let generate_character = |index: usize| {
                index.hash(&mut hasher);
                char::from(alphabet.as_bytes()[hasher.finish() as usize % alphabet.len()])
            };
            let value: String = (0..length.parse().unwrap())
                .map(generate_character)
                .collect();
            text = format!("{before}{value}{after}");
        }
    }
    text
}

/// Returns the text of `template`, and the same text with a mask for each part between `«` and `»`.
pub fn expand_case(template: &str, seed: u64) -> (String, String) {
    let marked = expand_template(template, seed);
    let parts = marked.split(['«', '»']).enumerate();
    (
        marked.replace(['«', '»'], ""),
        parts
            .map(|(index, part)| if index % 2 == 1 { MASK } else { part })
            .collect(),
    )
}
