//! The recovery phrase of a wallet: twelve or more short words after a name such as `mnemonic`.

use std::ops::Range;

use crate::redact::bytes::{
    get_byte, get_previous_word, has_suffix, is_any_of, is_identifier_byte, is_quote,
    skip_bytes_backward, skip_bytes_forward,
};
use crate::redact::matcher::RedactionRule;
use crate::redact::scan::{EvidenceKind, ScanState};

pub const RULES: &[RedactionRule] = &[
    RedactionRule::with_any_case(
        &[
            "mnemonic",
            "seed",
            "recovery words",
            "backup words",
            "助记词",
        ],
        find_seed_phrase,
    ),
    RedactionRule::with_any_case(&["phrase"], |scan, keyword| {
        let end = skip_bytes_backward(scan.text, keyword.start, 1, |byte| b" _-".contains(&byte));
        if QUALIFIERS
            .iter()
            .any(|qualifier| has_suffix(&scan.text[..end], qualifier))
        {
            find_seed_phrase(scan, keyword);
        }
    }),
];

/// These make `phrase` a credential.
const QUALIFIERS: &[&str] = &["recovery", "backup", "secret", "wallet", "pass"];
/// Assembly mnemonics are shorter on average.
const MIN_MEAN_WORD_LENGTH: usize = 4;
/// The maximum distance between the name and the first word.
const MAX_INFIX_BYTES: usize = 48;
const MAX_SEPARATOR_BYTES: usize = 16;
/// The lengths of the words of the English BIP 39 list.
const WORD_LENGTHS: Range<usize> = 3..9;
const WORD_COUNTS: [usize; 6] = [12, 15, 18, 21, 24, 25];
/// Frequent words of sentences that the BIP 39 list does not have.
const SENTENCE_WORDS: &[&str] = &[
    "the", "and", "for", "are", "with", "from", "your", "was", "not", "but", "should", "would",
    "which", "has", "its", "their", "these", "were", "been", "than",
];

fn find_seed_phrase(scan: &mut ScanState, keyword: Range<usize>) {
    let text = scan.text;
    // A plural names an ordinary list.
    if scan.is_in_finding(keyword.start) || get_byte(text, keyword.end) == b's' {
        return;
    }
    let mut index = keyword.end;
    let mut has_operator = false;
    while index < text.len().min(keyword.end + MAX_INFIX_BYTES) {
        let byte = text[index];
        if !byte.is_ascii_alphabetic() {
            has_operator |= is_quote(byte) || !byte.is_ascii() || b":=\n".contains(&byte);
            index += 1;
            continue;
        }
        if (has_operator
            || is_any_of(
                get_previous_word(text, index),
                &["is", "was", "are", "phrase"],
            ))
            && let Some(end) = find_phrase_end(text, index)
        {
            let is_numbered = text[..index].ends_with(b"1. ") || text[..index].ends_with(b"1) ");
            let start = if is_numbered {
                index - "1. ".len()
            } else {
                index
            };
            scan.add_finding(start..end, EvidenceKind::Context);
            return;
        }
        has_operator = false;
        index = skip_bytes_forward(text, index, MAX_INFIX_BYTES, is_identifier_byte);
    }
}

/// Returns the end of the longest phrase at `start` whose length is one of [`WORD_COUNTS`].
fn find_phrase_end(text: &[u8], start: usize) -> Option<usize> {
    let mut index = start;
    let mut letter_count = 0;
    let mut phrase_end = None;
    for word_count in 1..=WORD_COUNTS[WORD_COUNTS.len() - 1] {
        let end = skip_bytes_forward(text, index, WORD_LENGTHS.end, |byte| {
            byte.is_ascii_lowercase()
        });
        if !WORD_LENGTHS.contains(&(end - index))
            || is_identifier_byte(get_byte(text, end))
            || is_any_of(&text[index..end], SENTENCE_WORDS)
        {
            break;
        }
        letter_count += end - index;
        if WORD_COUNTS.contains(&word_count) && letter_count >= word_count * MIN_MEAN_WORD_LENGTH {
            phrase_end = Some(end);
        }
        index = skip_bytes_forward(text, end, MAX_SEPARATOR_BYTES, |byte| {
            byte.is_ascii_whitespace() || byte == b',' || is_quote(byte)
        });
        let number_end = skip_bytes_forward(text, index, "25".len(), |byte| byte.is_ascii_digit());
        if number_end > index {
            index = skip_bytes_forward(text, number_end, ". ".len(), |byte| b".) ".contains(&byte));
        }
    }
    phrase_end
}
