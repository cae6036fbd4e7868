//! Decodes the escape sequences that hide a secret or its name, and maps positions back.

use std::ops::Range;

use super::bytes::{get_byte, get_previous_byte, get_window, skip_any_prefix, skip_bytes_forward};
use super::keywords;

const ESCAPE: u8 = 0x1b;
const MAX_ANSI_PARAMETER_BYTES: usize = 32;

/// The escape sequences to decode.
#[derive(Clone, Copy, PartialEq)]
pub enum EscapeEncoding {
    /// ANSI control sequences, raw or spelled out, and backslash escapes such as `\n` and `\"`.
    Escapes,
    /// [`Self::Escapes`] and `%XX`.
    EscapesAndPercent,
}

struct DecodedEscape {
    range: Range<usize>,
    replacement: Option<u8>,
}

/// Returns false if `text` has no byte that starts an escape sequence of any [`EscapeEncoding`].
pub fn may_have_escapes(text: &[u8]) -> bool {
    memchr::memchr3(b'\\', ESCAPE, b'%', text).is_some()
}

/// Returns true if `text` has a percent-encoded ASCII character.
pub fn has_percent_encoding(text: &[u8]) -> bool {
    memchr::memchr_iter(b'%', text).any(|index| parse_ascii_code(text, index + 1, 2).is_some())
}

/// Returns the decoded `text`, or `None` if it has no escape sequence.
pub fn decode_text(text: &[u8], encoding: EscapeEncoding) -> Option<Vec<u8>> {
    let mut escapes = list_escapes(text, encoding).peekable();
    escapes.peek()?;
    let mut decoded = Vec::with_capacity(text.len());
    let mut offset = 0;
    for escape in escapes {
        decoded.extend_from_slice(&text[offset..escape.range.start]);
        decoded.extend(escape.replacement);
        offset = escape.range.end;
    }
    decoded.extend_from_slice(&text[offset..]);
    Some(decoded)
}

/// Converts non-empty `ranges` of the decoded text to ranges of `text`, without adjacent ANSI
/// sequences.
pub fn restore_ranges<'r>(
    text: &[u8],
    encoding: EscapeEncoding,
    ranges: impl Iterator<Item = &'r mut Range<usize>>,
) {
    let mut bounds: Vec<_> = ranges
        .flat_map(|range| [(&mut range.start, true), (&mut range.end, false)])
        .collect();
    bounds.sort_unstable();
    let mut escapes = list_escapes(text, encoding).peekable();
    let mut removed_count = 0;
    for (bound, is_start) in bounds {
        while let Some(escape) = escapes.next_if(|escape| {
            let decoded_start = escape.range.start - removed_count;
            decoded_start < *bound
                || decoded_start == *bound && is_start && escape.replacement.is_none()
        }) {
            removed_count += escape.range.len() - usize::from(escape.replacement.is_some());
        }
        *bound += removed_count;
    }
}

fn list_escapes(text: &[u8], encoding: EscapeEncoding) -> impl Iterator<Item = DecodedEscape> {
    let third_byte = if encoding == EscapeEncoding::EscapesAndPercent {
        b'%'
    } else {
        ESCAPE
    };
    let mut offset = 0;
    std::iter::from_fn(move || {
        loop {
            let start = offset + memchr::memchr3(b'\\', ESCAPE, third_byte, &text[offset..])?;
            offset = start + 1;
            if let Some(escape) = parse_escape(text, start) {
                offset = escape.range.end;
                return Some(escape);
            }
        }
    })
}

fn parse_escape(text: &[u8], start: usize) -> Option<DecodedEscape> {
    /// Each level of JSON encoding doubles the backslashes.
    const MAX_BACKSLASH_COUNT: usize = 7;
    let replace_until = |end: usize, byte: u8| {
        Some(DecodedEscape {
            range: start..end,
            replacement: Some(byte),
        })
    };
    match text[start] {
        ESCAPE => return parse_ansi_sequence(text, start, start + 1),
        b'%' => return replace_until(start + 3, parse_ascii_code(text, start + 1, 2)?),
        _ => {}
    }
    let index = skip_bytes_forward(text, start, MAX_BACKSLASH_COUNT, |byte| byte == b'\\');
    match get_byte(text, index) {
        byte @ (b'"' | b'\'' | b'/') => replace_until(index + 1, byte),
        // An escaped backslash, then an escaped line break: a shell line continuation in JSON.
        b'n' if index - start == 3 => replace_until(start + 2, b'\\'),
        b'n' => replace_until(index + 1, b'\n'),
        b'r' => replace_until(index + 1, b'\r'),
        b't' => replace_until(index + 1, b'\t'),
        byte => match skip_any_prefix(text, index, &["u001b", "u{1b}", "x1b", "033", "33", "e"]) {
            Some(bracket_index) => parse_ansi_sequence(text, start, bracket_index),
            None if byte == b'u' => replace_until(index + 5, parse_ascii_code(text, index + 1, 4)?),
            // Only delimiters: other `\xNN` sequences are binary data.
            None if byte == b'x' => replace_until(
                index + 3,
                parse_ascii_code(text, index + 1, 2).filter(|byte| b"=&\"'".contains(byte))?,
            ),
            None => None,
        },
    }
}

fn parse_ansi_sequence(text: &[u8], start: usize, bracket_index: usize) -> Option<DecodedEscape> {
    let is_parameter = |byte: u8| byte.is_ascii_digit() || matches!(byte, b';' | b':' | b'?');
    let final_index = skip_bytes_forward(
        text,
        bracket_index + 1,
        MAX_ANSI_PARAMETER_BYTES,
        is_parameter,
    );
    if !matches!(get_byte(text, bracket_index), b'[' | b'(')
        || !get_byte(text, final_index).is_ascii_alphabetic()
    {
        return None;
    }
    // A highlight may split a word, so the sequence is a word boundary only before a vendor's
    // prefix.
    let is_boundary = get_previous_byte(text, start).is_ascii_alphanumeric()
        && keywords::has_exact_keyword_at(text, final_index + 1);
    Some(DecodedEscape {
        range: start..final_index + 1,
        replacement: is_boundary.then_some(b' '),
    })
}

/// Parses `digit_count` hexadecimal digits at `index` as an ASCII character.
fn parse_ascii_code(text: &[u8], index: usize, digit_count: usize) -> Option<u8> {
    let digits = get_window(text, index, digit_count);
    let code = digits.iter().try_fold(0, |code, &digit| {
        Some(code * 16 + char::from(digit).to_digit(16)?)
    })?;
    u8::try_from(code)
        .ok()
        .filter(|byte| byte.is_ascii() && digits.len() == digit_count)
}
