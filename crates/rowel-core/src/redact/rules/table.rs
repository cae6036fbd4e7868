//! The cells under a credential's column header, in CSV, TSV and Markdown tables.

use std::ops::Range;

use crate::redact::bytes::{get_byte, is_line_end, skip_bytes_backward, skip_bytes_forward};
use crate::redact::literal::report_range;
use crate::redact::name::{CredentialName, classify_name};
use crate::redact::scan::ScanState;
use crate::redact::value::ValueSyntax;

const MAX_HEADER_BYTES: usize = 400;
const MAX_CELL_PADDING_BYTES: usize = 64;

fn is_padding(byte: u8) -> bool {
    matches!(byte, b' ' | b'"' | b'`' | b'*')
}

fn is_delimiter(byte: u8) -> bool {
    matches!(byte, b',' | b';' | b'\t' | b'|')
}

/// Reports the credential columns of the table, if `name` is in the header of one.
pub fn find_columns(scan: &mut ScanState, name: &CredentialName) {
    let text = scan.text;
    let next = get_byte(
        text,
        skip_bytes_forward(text, name.range.end, MAX_CELL_PADDING_BYTES, is_padding),
    );
    if name.range.start < scan.table_end || !is_delimiter(next) && !is_line_end(next) {
        return;
    }
    let is_header_byte = |byte: u8| {
        byte.is_ascii_alphanumeric()
            || is_padding(byte)
            || is_delimiter(byte)
            || b"_-".contains(&byte)
    };
    let start = skip_bytes_backward(text, name.range.start, MAX_HEADER_BYTES, is_header_byte);
    let mut end = skip_bytes_forward(text, name.range.end, MAX_HEADER_BYTES, is_header_byte);
    scan.table_end = end;
    let header = &text[start..end];
    let Some(&delimiter) = header.iter().find(|&&byte| is_delimiter(byte)) else {
        return;
    };
    // A list in code or in a sentence has a space after each comma, or ends with its delimiter.
    let is_list = delimiter != b'|'
        && (header.ends_with(&[delimiter])
            || header
                .array_windows()
                .any(|&pair| pair == [delimiter, b' ']));
    if is_list || !is_line_end(get_byte(text, end)) {
        return;
    }
    let kinds: Vec<_> = split_cells(text, start..end, delimiter)
        .map(|cell| classify_name(&text[cell], &[]))
        .collect();
    while end < text.len() {
        let row_start = end
            + if text[end..].starts_with(b"\r\n") {
                2
            } else {
                1
            };
        end = skip_bytes_forward(text, row_start, usize::MAX, |byte| !is_line_end(byte));
        if split_cells(text, row_start..end, delimiter).count() != kinds.len() {
            break;
        }
        scan.table_end = end;
        for (cell, kind) in split_cells(text, row_start..end, delimiter).zip(&kinds) {
            if let Some(kind) = *kind {
                report_range(scan, cell, kind, ValueSyntax::Prose);
            }
        }
    }
}

/// Yields the range of each cell of `row`, without padding.
fn split_cells(
    text: &[u8],
    row: Range<usize>,
    delimiter: u8,
) -> impl Iterator<Item = Range<usize>> {
    let mut offset = row.start;
    text[row]
        .split(move |&byte| byte == delimiter)
        .map(move |cell| {
            let start = skip_bytes_forward(cell, 0, usize::MAX, is_padding);
            let end = skip_bytes_backward(cell, cell.len(), cell.len() - start, is_padding);
            let range = offset + start..offset + end;
            offset += cell.len() + 1;
            range
        })
}
