//! A value on the line after its name.

use crate::redact::bytes::{
    get_byte, get_previous_byte, is_line_end, skip_any_prefix, skip_bytes_forward, skip_whitespace,
};
use crate::redact::entropy::has_mixed_case;
use crate::redact::literal::{report_range, report_string, report_value};
use crate::redact::name::CredentialNameKind;
use crate::redact::scan::{EvidenceKind, ScanState};
use crate::redact::value::ValueSyntax;

/// The forms that the value may take. A quoted string is accepted in each case.
#[derive(Clone, Copy, PartialEq)]
pub enum NextLineValue {
    /// Only a quoted string, as after `=` in code.
    Quoted,
    /// A word that is alone on its line, as after a colon.
    Word,
    /// A YAML block scalar, which may have several lines.
    Block,
}

/// Handles a YAML block scalar, and a value that was wrapped to the line after `line_end`.
pub fn report_next_line(
    scan: &mut ScanState,
    line_end: usize,
    kind: CredentialNameKind,
    layout: NextLineValue,
) {
    const MAX_LANGUAGE_NAME_BYTES: usize = 10;
    let text = scan.text;
    let mut start = skip_whitespace(text, line_end);
    if let Some(fence_end) = skip_any_prefix(text, start, &["```", "~~~"]) {
        let language_end = skip_bytes_forward(text, fence_end, MAX_LANGUAGE_NAME_BYTES, |byte| {
            byte.is_ascii_lowercase()
        });
        start = if is_line_end(get_byte(text, language_end)) {
            language_end
        } else {
            fence_end
        };
    }
    let start = skip_whitespace(text, skip_any_prefix(text, start, &["- "]).unwrap_or(start));
    if report_string(scan, start, kind, ValueSyntax::Code) || layout == NextLineValue::Quoted {
        return;
    }
    let is_block = layout == NextLineValue::Block;
    let find_word_end =
        |start: usize| skip_bytes_forward(text, start, usize::MAX, |byte| byte.is_ascii_graphic());
    let mut end = find_word_end(start);
    let is_assignment = text[start..end]
        .split(|&byte| byte == b'=')
        .nth(1)
        .is_some_and(|value| !value.is_empty());
    if !is_line_end(get_byte(text, end)) || text[end - 1] == b':' || is_assignment && !is_block {
        return;
    }
    // A shell prompt, a path or a statement may also be alone on the line.
    let word = &text[start..end];
    let may_be_password = kind == CredentialNameKind::Password
        && word.iter().any(u8::is_ascii_digit)
        && word.iter().any(u8::is_ascii_lowercase)
        && !word.iter().any(|byte| b":/;,>".contains(byte))
        && (has_mixed_case(word)
            || word.ends_with(b"!")
            || get_previous_byte(text, start) == b'\n' && !word.contains(&b'@'));
    if may_be_password && !is_block && report_value(scan, start, kind, ValueSyntax::Prose) {
        return;
    }
    let syntax = if is_block {
        ValueSyntax::Literal
    } else {
        ValueSyntax::Code
    };
    if !report_range(scan, start..end, kind, syntax) || !is_block {
        return;
    }
    // The other lines of the block have the same indentation.
    let line_break = &text[line_end..start];
    while text[end..].starts_with(line_break) {
        let next_end = find_word_end(end + line_break.len());
        if next_end == end + line_break.len()
            || text[next_end - 1] == b':'
            || !is_line_end(get_byte(text, next_end))
        {
            break;
        }
        end = next_end;
    }
    scan.add_finding(start..end, EvidenceKind::WeakContext);
}
