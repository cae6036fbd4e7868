//! Bounded reads of a byte string. An index past the end reads as empty text.

/// Returns the byte at `index`, or 0.
pub fn get_byte(text: &[u8], index: usize) -> u8 {
    text.get(index).copied().unwrap_or(0)
}

/// Returns the byte before `index`, or 0.
pub fn get_previous_byte(text: &[u8], index: usize) -> u8 {
    get_byte(text, index.wrapping_sub(1))
}

/// Returns at most `limit` bytes from `start`.
pub fn get_window(text: &[u8], start: usize, limit: usize) -> &[u8] {
    let rest = text.get(start..).unwrap_or_default();
    &rest[..rest.len().min(limit)]
}

/// Returns the index after at most `limit` bytes from `start` that satisfy `predicate`.
pub fn skip_bytes_forward(
    text: &[u8],
    start: usize,
    limit: usize,
    predicate: impl Fn(u8) -> bool,
) -> usize {
    start
        + get_window(text, start, limit)
            .iter()
            .take_while(|&&byte| predicate(byte))
            .count()
}

/// Returns the index of the first of at most `limit` bytes before `end` that satisfy `predicate`.
pub fn skip_bytes_backward(
    text: &[u8],
    end: usize,
    limit: usize,
    predicate: impl Fn(u8) -> bool,
) -> usize {
    end - get_window(text, 0, end)
        .iter()
        .rev()
        .take(limit)
        .take_while(|&&byte| predicate(byte))
        .count()
}

/// Returns the index after the spaces and tabs at `start`.
pub fn skip_blanks(text: &[u8], start: usize) -> usize {
    const MAX_BLANK_COUNT: usize = 80;
    skip_bytes_forward(text, start, MAX_BLANK_COUNT, is_blank)
}

/// Returns the index after the whitespace, including line breaks, at `start`.
pub fn skip_whitespace(text: &[u8], start: usize) -> usize {
    const MAX_WHITESPACE_BYTES: usize = 48;
    skip_bytes_forward(text, start, MAX_WHITESPACE_BYTES, |byte| {
        byte.is_ascii_whitespace()
    })
}

/// Returns the letters before the spaces that precede `index`, or nothing if no space precedes it.
pub fn get_previous_word(text: &[u8], index: usize) -> &[u8] {
    const MAX_WORD_BYTES: usize = 16;
    let end = skip_bytes_backward(text, index, MAX_WORD_BYTES, is_blank);
    let start = skip_bytes_backward(text, end, MAX_WORD_BYTES, |byte| byte.is_ascii_alphabetic());
    if end < index { &text[start..end] } else { &[] }
}

/// Returns true if `prefix` is at `index`, in any letter case.
pub fn has_prefix_at(text: &[u8], index: usize, prefix: &str) -> bool {
    get_window(text, index, prefix.len()).eq_ignore_ascii_case(prefix.as_bytes())
}

/// Returns the index after the first of `prefixes` that is at `index`, in any letter case.
pub fn skip_any_prefix(text: &[u8], index: usize, prefixes: &[&str]) -> Option<usize> {
    prefixes
        .iter()
        .find(|prefix| has_prefix_at(text, index, prefix))
        .map(|prefix| index + prefix.len())
}

/// Returns true if `text` ends with `suffix`, in any letter case.
pub fn has_suffix(text: &[u8], suffix: &str) -> bool {
    text.len()
        .checked_sub(suffix.len())
        .is_some_and(|index| has_prefix_at(text, index, suffix))
}

/// Returns true if `text` contains `needle`.
pub fn contains_text(text: &[u8], needle: &str) -> bool {
    let needle = needle.as_bytes();
    memchr::memchr_iter(needle[0], text).any(|index| text[index..].starts_with(needle))
}

/// Returns true if `words` contains `word`, in any letter case.
pub fn is_any_of(word: &[u8], words: &[&str]) -> bool {
    words
        .iter()
        .any(|candidate| word.eq_ignore_ascii_case(candidate.as_bytes()))
}

pub fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`')
}

/// Returns true for a line break, and for the 0 that [`get_byte`] returns outside the text.
pub fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r' | 0)
}

pub fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub fn is_base64_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

pub fn is_base64url_byte(byte: u8) -> bool {
    // Without short-circuit operators, a loop over this test is vectorized.
    ((byte | 0x20).wrapping_sub(b'a') < 26)
        | (byte.wrapping_sub(b'0') < 10)
        | (byte == b'_')
        | (byte == b'-')
}
