//! PEM, OpenSSH, PGP and PuTTY private keys. A header without key material is not a secret.

use std::ops::Range;

use crate::redact::bytes::{
    contains_text, get_byte, get_previous_byte, has_prefix_at, is_base64_byte, is_line_end,
    skip_any_prefix, skip_bytes_backward, skip_bytes_forward,
};
use crate::redact::entropy::{has_mixed_case, is_random};
use crate::redact::matcher::RedactionRule;
use crate::redact::scan::{EvidenceKind, ScanState};

pub const RULES: &[RedactionRule] = &[
    RedactionRule::with_exact_case(&["PRIVATE KEY", "OpenVPN Static key V1"], find_armored_key),
    RedactionRule::with_exact_case(&["Private-Lines:"], find_putty_key),
];

const MAX_LABEL_BYTES: usize = 48;
const MAX_LINE_BYTES: usize = 200;
/// The bytes between two lines of the key: indentation, line numbers, quotes and file names.
const MAX_GAP_BYTES: usize = 160;
const MIN_FULL_LINE_LENGTH: usize = 40;
const MIN_PARTIAL_LINE_LENGTH: usize = 12;
const ARMOR_HEADERS: &[&str] = &[
    "Proc-Type:",
    "DEK-Info:",
    "Version:",
    "Comment:",
    "Charset:",
];

fn is_label_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b' '
}

fn find_armored_key(scan: &mut ScanState, keyword: Range<usize>) {
    let text = scan.text;
    let label_start = skip_bytes_backward(text, keyword.start, MAX_LABEL_BYTES, is_label_byte);
    if get_previous_byte(text, label_start) != b'-' || scan.is_in_format_finding(keyword.start) {
        return;
    }
    let boundary = skip_bytes_backward(text, label_start, "-----".len(), |byte| byte == b'-')
        ..skip_label(text, keyword.end);
    let label = text[label_start..keyword.end].trim_ascii_start();
    if label.starts_with(b"BEGIN") {
        if let Some(end) = find_body_end(text, boundary.end) {
            scan.add_finding(boundary.start..end, EvidenceKind::Format);
        }
    } else if label.starts_with(b"END")
        && let Some(start) = find_body_start(text, boundary.start)
    {
        scan.add_finding(start..boundary.end, EvidenceKind::Format);
    }
}

fn find_putty_key(scan: &mut ScanState, keyword: Range<usize>) {
    let start = skip_bytes_forward(scan.text, keyword.end, MAX_LABEL_BYTES, |byte| {
        byte == b' ' || byte.is_ascii_digit()
    });
    let start = skip_bytes_forward(scan.text, start, "\r\n".len(), is_line_end);
    if !scan.is_in_format_finding(keyword.start)
        && let Some(end) = find_body_end(scan.text, start)
    {
        scan.add_finding(start..end, EvidenceKind::Format);
    }
}

/// Returns the index after the rest of a boundary's label and its dashes.
fn skip_label(text: &[u8], index: usize) -> usize {
    let label_end = skip_bytes_forward(text, index, MAX_LABEL_BYTES, is_label_byte);
    let end = skip_bytes_forward(text, label_end, "-----".len(), |byte| byte == b'-');
    if end > label_end { end } else { index }
}

/// Returns the end of the footer, or of the key material if the key is cut off. `None` if there is
/// no material.
fn find_body_end(text: &[u8], start: usize) -> Option<usize> {
    let mut body_end = None;
    let mut gap_start = start;
    let mut index = start;
    let mut header_count = 0;
    while index < text.len() && index - gap_start <= MAX_GAP_BYTES {
        if text[index] == b'-'
            && let Some(label) = skip_any_prefix(text, index, &["-END ", "- END "])
        {
            return body_end.map(|_| skip_label(text, label));
        }
        if !is_base64_byte(text[index]) {
            index += 1;
            continue;
        }
        if body_end.is_none()
            && header_count < ARMOR_HEADERS.len()
            && skip_any_prefix(text, index, ARMOR_HEADERS).is_some()
        {
            // In a key on one line, the key material follows the header after a space.
            let line_end =
                skip_bytes_forward(text, index, MAX_LINE_BYTES, |byte| !is_line_end(byte));
            let is_own_line = line_end - index < MAX_LINE_BYTES;
            index = if is_own_line {
                line_end
            } else {
                skip_bytes_forward(text, index, MAX_LABEL_BYTES, |byte| byte != b':')
            };
            gap_start = index;
            header_count += 1;
            continue;
        }
        let end = skip_bytes_forward(text, index, usize::MAX, is_base64_byte);
        let run = &text[index..end];
        let next = get_byte(text, end);
        let is_path = matches!(next, b'.' | b'_' | b':') && !has_prefix_at(text, end, "...");
        let is_last_line = end == text.len() && index == gap_start + 1 && has_mixed_case(run);
        if run.len() >= MIN_FULL_LINE_LENGTH && !is_path
            || run.len() >= MIN_PARTIAL_LINE_LENGTH && is_random(run)
            || is_last_line
        {
            body_end = Some(end);
            gap_start = end;
        } else if next == b' '
            && run.iter().all(u8::is_ascii_alphabetic)
            && !has_prefix_at(text, end, " --")
        {
            // A word of a sentence.
            break;
        }
        index = end;
    }
    body_end
}

/// Returns the start of the key material before the footer at `footer_start`, for a key whose start
/// is cut off.
fn find_body_start(text: &[u8], footer_start: usize) -> Option<usize> {
    /// The last line of a key, and the checksum of a PGP key.
    const MAX_SHORT_LINE_COUNT: usize = 2;
    let find_line_start =
        |end: usize| skip_bytes_backward(text, end, MAX_LINE_BYTES, |byte| byte != b'\n');
    let mut body_start = None;
    let mut line_start = find_line_start(footer_start);
    let mut short_line_count = 0;
    while get_previous_byte(text, line_start) == b'\n' {
        let line_end = line_start - 1;
        line_start = find_line_start(line_end);
        let line = &text[line_start..line_end];
        if contains_text(line, "----") {
            break;
        }
        if line
            .split(|&byte| !is_base64_byte(byte))
            .any(|run| run.len() >= MIN_FULL_LINE_LENGTH && is_random(run))
        {
            body_start = Some(line_start);
        } else if body_start.is_some() || short_line_count == MAX_SHORT_LINE_COUNT {
            break;
        } else {
            short_line_count += 1;
        }
    }
    body_start
}
