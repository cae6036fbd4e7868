//! Finds where a value starts and ends, and reports it if it is a secret.

use std::ops::Range;

use super::bytes::{
    get_byte, get_window, has_prefix_at, is_any_of, is_base64url_byte, is_line_end, is_quote,
    skip_any_prefix, skip_bytes_forward,
};
use super::entropy::{count_improbable_letter_pairs, is_random};
use super::name::CredentialNameKind;
use super::scan::{EvidenceKind, ScanState};
use super::value::{ValueSyntax, is_placeholder, is_secret, is_variable_name};

/// A longer value is classified by this many bytes.
pub const MAX_CLASSIFIED_BYTES: usize = 256;
const MAX_PARAMETER_NAME_BYTES: usize = 32;
/// The first UTF-8 byte of CJK text and of typographic punctuation, which follow a value without a
/// space.
const FIRST_THREE_BYTE_LEAD: u8 = 0xe0;

const NO_BREAK_SPACE: &str = "\u{a0}";

/// The opening quote of a string.
pub struct OpeningQuote {
    pub content_start: usize,
    delimiter: u8,
}

/// Returns the opening quote at `index`, which may have a prefix such as the `b` of `b"..."`.
pub fn read_opening_quote(text: &[u8], index: usize) -> Option<OpeningQuote> {
    let quote_index = match get_byte(text, index) {
        b'r' => skip_bytes_forward(text, index + 1, "##".len(), |byte| byte == b'#'),
        b'b' | b'f' | b'u' | b'N' | b'L' | b'@' | b'$' => index + 1,
        _ => index,
    };
    let delimiter = get_byte(text, quote_index);
    if !is_quote(delimiter) {
        return None;
    }
    let is_triple = get_window(text, quote_index, 3) == [delimiter; 3];
    Some(OpeningQuote {
        content_start: quote_index + if is_triple { 3 } else { 1 },
        delimiter,
    })
}

/// Returns the index of the closing quote if it is on the same line, within
/// [`MAX_CLASSIFIED_BYTES`].
pub fn find_closing_quote(text: &[u8], quote: &OpeningQuote) -> Option<usize> {
    let indexes = quote.content_start..quote.content_start + MAX_CLASSIFIED_BYTES;
    // A quote inside a word was escaped before decoding, and is part of the value.
    indexes
        .take_while(|&index| !is_line_end(get_byte(text, index)))
        .find(|&index| {
            text[index] == quote.delimiter && !get_byte(text, index + 1).is_ascii_alphanumeric()
        })
}

/// Returns the end of the unquoted value at `start`, reading at most `limit` bytes.
pub fn find_unquoted_end(text: &[u8], start: usize, limit: usize) -> usize {
    let mut end = start;
    let mut depth = 0_usize;
    for &byte in get_window(text, start, limit) {
        let next = get_byte(text, end + 1);
        let is_last = || !next.is_ascii_graphic() || is_quote(next);
        let is_end = match byte {
            b'\'' if end > start && next.is_ascii_alphanumeric() => false,
            ..=b' ' | b'"' | b'\'' | b'`' | FIRST_THREE_BYTE_LEAD.. => true,
            b'&' | b';' | b',' => is_last() || next == b'&' || starts_parameter(text, end + 1),
            b'|' | b'\\' => is_last(),
            b'<' => next == b'/' || skip_any_prefix(text, end, &["<br>", "<br/", "<br "]).is_some(),
            b'(' | b'[' | b'{' => {
                depth += 1;
                false
            }
            b')' | b']' | b'}' if depth > 0 => {
                depth -= 1;
                false
            }
            b')' | b']' | b'}' => {
                !next.is_ascii_alphanumeric() && !b"!@#$%^&*-_=+(".contains(&next)
            }
            _ => false,
        };
        if is_end {
            break;
        }
        end += 1;
    }
    // The period or colon of the sentence, or Markdown emphasis.
    while let [_, .., b'.' | b':'] | [_, .., b'*', b'*'] =
        &text[start.min(text.len())..end.min(text.len())]
    {
        match &text[start..end] {
            [.., b'.', b'.'] => break,
            [.., b'*'] => end -= 2,
            _ => end -= 1,
        }
    }
    end
}

/// Returns true if `name=` or `User ID=` is at `index`.
fn starts_parameter(text: &[u8], index: usize) -> bool {
    let is_name_byte = |byte: u8| is_base64url_byte(byte) || matches!(byte, b' ' | b'.');
    let name_end = skip_bytes_forward(text, index, MAX_PARAMETER_NAME_BYTES, is_name_byte);
    get_byte(text, index).is_ascii_alphabetic() && get_byte(text, name_end) == b'='
}

/// Returns the index after an HTTP authentication scheme at `start`.
fn skip_scheme(text: &[u8], start: usize) -> Option<usize> {
    const SCHEMES: &[&str] = &[
        "bearer ",
        "basic ",
        "token ",
        "apikey ",
        "api-key ",
        "key ",
        "bot ",
        "oauth ",
        "ssws ",
        "ntlm ",
        "negotiate ",
        "jwt ",
        "splunk ",
    ];
    skip_any_prefix(text, start, SCHEMES)
}

/// Reports the quoted or unquoted value at `start` if it is a secret, and returns true if it did.
pub fn report_value(
    scan: &mut ScanState,
    start: usize,
    kind: CredentialNameKind,
    syntax: ValueSyntax,
) -> bool {
    let text = scan.text;
    let start = match get_byte(text, start) {
        ..0x80 => start,
        _ => skip_any_prefix(text, start, &[NO_BREAK_SPACE, "“", "‘", "„", "「"]).unwrap_or(start),
    };
    let quote = read_opening_quote(text, start);
    let start = quote.as_ref().map_or(start, |quote| quote.content_start);
    if kind != CredentialNameKind::Generic && report_app_password(scan, start, syntax) {
        return true;
    }
    if let Some(credential_start) =
        skip_scheme(text, start).filter(|_| kind != CredentialNameKind::Password)
    {
        return report_unquoted_value(scan, credential_start, kind, ValueSyntax::Prose);
    }
    let Some(quote) = quote else {
        return report_unquoted_value(scan, start, kind, syntax);
    };
    match find_closing_quote(text, &quote) {
        Some(end) => report_range(scan, start..end, kind, syntax.add_quotes()),
        None => report_unquoted_value(scan, start, kind, ValueSyntax::Prose),
    }
}

/// Reports four groups of four letters at `start`, the format of Google's app passwords.
///
/// Returns true if they were reported. Four English words are not.
fn report_app_password(scan: &mut ScanState, start: usize, syntax: ValueSyntax) -> bool {
    const GROUP_COUNT: usize = 4;
    const GROUP_LENGTH: usize = 4;
    let text = scan.text;
    let mut end = start;
    for group_index in 0..GROUP_COUNT {
        let group_start = if group_index == 0 {
            Some(end)
        } else {
            skip_any_prefix(text, end, &[" ", NO_BREAK_SPACE])
        };
        let Some(group_start) = group_start else {
            return false;
        };
        end = skip_bytes_forward(text, group_start, GROUP_LENGTH, |byte| {
            byte.is_ascii_lowercase()
        });
        if end - group_start < GROUP_LENGTH {
            return false;
        }
    }
    let min_pair_count = if syntax == ValueSyntax::Literal { 1 } else { 2 };
    let is_found = !is_base64url_byte(get_byte(text, end))
        && count_improbable_letter_pairs(&text[start..end]) >= min_pair_count;
    if is_found {
        scan.add_finding(start..end, EvidenceKind::Context);
    }
    is_found
}

fn report_unquoted_value(
    scan: &mut ScanState,
    start: usize,
    kind: CredentialNameKind,
    syntax: ValueSyntax,
) -> bool {
    let text = scan.text;
    let mut end = find_unquoted_end(text, start, MAX_CLASSIFIED_BYTES);
    // In code, a comma, a semicolon or a parenthesis follows a variable, and ` = ` follows a type.
    let is_operand = syntax == ValueSyntax::Ambiguous
        && (matches!(get_byte(text, end), b',' | b';' | b')') || has_prefix_at(text, end, " = "));
    if !is_secret(
        get_window(text, start, end - start),
        kind,
        if is_operand {
            ValueSyntax::Code
        } else {
            syntax
        },
    ) {
        return false;
    }
    if end - start + "**".len() >= MAX_CLASSIFIED_BYTES {
        end = find_unquoted_end(text, start, usize::MAX);
    }
    scan.add_finding(start..end, get_evidence(kind));
    true
}

/// Reports the word at `start` if it is random and has the symbols of a password generator.
///
/// Such a word may also contain brackets and `&`, which end other values. Returns true if it was
/// reported.
pub fn report_generated_password(scan: &mut ScanState, start: usize) -> bool {
    const MIN_LENGTH: usize = 12;
    const MAX_LENGTH: usize = 128;
    let is_generator_byte =
        |byte: u8| byte.is_ascii_alphanumeric() || b"!@#$%^&*()-_=+".contains(&byte);
    let end = skip_bytes_forward(scan.text, start, MAX_LENGTH, is_generator_byte);
    let word = get_window(scan.text, start, end - start);
    let is_found = word.len() >= MIN_LENGTH
        && get_byte(scan.text, end) <= b' '
        && word[1..].iter().any(|byte| b"@#%^".contains(byte))
        && is_random(word)
        && !is_placeholder(word);
    if is_found {
        scan.add_finding(start..end, EvidenceKind::Context);
    }
    is_found
}

/// Reports `range` if it is a secret, and returns true if it did.
pub fn report_range(
    scan: &mut ScanState,
    range: Range<usize>,
    kind: CredentialNameKind,
    syntax: ValueSyntax,
) -> bool {
    let is_found = is_secret(
        get_window(
            scan.text,
            range.start,
            range.len().min(MAX_CLASSIFIED_BYTES),
        ),
        kind,
        syntax,
    );
    if is_found {
        scan.add_finding(range, get_evidence(kind));
    }
    is_found
}

/// Reports `range`, a position that only a password can take, unless it holds a placeholder.
pub fn report_password(scan: &mut ScanState, range: Range<usize>) {
    const PLACEHOLDERS: &[&str] = &["pw", "pwd", "x-oauth-basic", "api_token"];
    let password = &scan.text[range.clone()];
    if password.iter().any(u8::is_ascii_alphanumeric)
        && password.len() > 1
        && !is_placeholder(password)
        && !is_any_of(password, PLACEHOLDERS)
        && !is_variable_name(password)
    {
        scan.add_finding(range, EvidenceKind::Context);
    }
}

fn get_evidence(kind: CredentialNameKind) -> EvidenceKind {
    if kind == CredentialNameKind::Generic {
        EvidenceKind::WeakContext
    } else {
        EvidenceKind::Context
    }
}

/// Like [`report_value`], but only for a quoted value.
pub fn report_string(
    scan: &mut ScanState,
    start: usize,
    kind: CredentialNameKind,
    syntax: ValueSyntax,
) -> bool {
    read_opening_quote(scan.text, start).is_some() && report_value(scan, start, kind, syntax)
}
