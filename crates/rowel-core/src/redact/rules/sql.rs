//! The values of a credential's column in an SQL `INSERT`.

use std::ops::Range;

use crate::redact::bytes::{get_byte, get_window, has_prefix_at, skip_bytes_forward};
use crate::redact::literal::{MAX_CLASSIFIED_BYTES, report_value};
use crate::redact::matcher::RedactionRule;
use crate::redact::name::classify_name;
use crate::redact::scan::ScanState;
use crate::redact::value::ValueSyntax;

pub const RULES: &[RedactionRule] = &[RedactionRule::with_any_case(
    &["insert into "],
    find_inserted_values,
)];

const MAX_TABLE_NAME_BYTES: usize = 64;
const MAX_COLUMN_LIST_BYTES: usize = 512;
const MAX_PADDING_BYTES: usize = 64;

fn skip_padding(text: &[u8], start: usize) -> usize {
    skip_bytes_forward(text, start, MAX_PADDING_BYTES, |byte| {
        byte.is_ascii_whitespace()
    })
}

fn find_inserted_values(scan: &mut ScanState, keyword: Range<usize>) {
    let text = scan.text;
    let list_start =
        skip_bytes_forward(text, keyword.end, MAX_TABLE_NAME_BYTES, |byte| byte != b'(') + 1;
    let list_end = skip_bytes_forward(text, list_start, MAX_COLUMN_LIST_BYTES, |byte| byte != b')');
    let values_index = skip_padding(text, list_end + 1);
    if keyword.start < scan.statement_end || !has_prefix_at(text, values_index, "values") {
        return;
    }
    let columns = get_window(text, list_start, list_end - list_start).split(|&byte| byte == b',');
    let kinds: Vec<_> = columns.map(|column| classify_name(column, &[])).collect();
    let mut index = skip_padding(text, values_index + "values".len());
    while get_byte(text, index) == b'(' {
        for kind in &kinds {
            let start = skip_padding(text, index + 1);
            let Some(end) = find_value_end(text, start) else {
                return;
            };
            if let Some(kind) = *kind
                && text[start] == b'\''
            {
                report_value(scan, start, kind, ValueSyntax::Prose);
            }
            index = end;
            scan.statement_end = end;
        }
        if !has_prefix_at(text, index, "),") {
            return;
        }
        index = skip_padding(text, index + "),".len());
    }
}

/// Returns the index of the comma or the parenthesis after the value at `start`.
fn find_value_end(text: &[u8], start: usize) -> Option<usize> {
    let mut is_in_string = false;
    let mut depth = 0_usize;
    for (offset, &byte) in get_window(text, start, MAX_CLASSIFIED_BYTES)
        .iter()
        .enumerate()
    {
        match byte {
            b'\'' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b',' | b')' if depth == 0 => return Some(start + offset),
            b'(' => depth += 1,
            b')' => depth -= 1,
            _ => {}
        }
    }
    None
}
