//! Cookie headers and session cookies.

use std::ops::Range;

use crate::redact::bytes::{
    get_byte, get_window, is_base64url_byte, is_line_end, is_quote, skip_bytes_forward,
};
use crate::redact::literal::report_value;
use crate::redact::matcher::RedactionRule;
use crate::redact::name::CredentialNameKind;
use crate::redact::scan::{EvidenceKind, ScanState};
use crate::redact::value::{ValueSyntax, is_secret};

pub const RULES: &[RedactionRule] = &[
    RedactionRule::with_any_case(&["cookie"], find_cookie_header),
    RedactionRule::with_exact_case(
        &[
            "sessionid=",
            "SESSIONID=",
            "SESSID=",
            "connect.sid=",
            "_session=",
        ],
        |scan, keyword| {
            if !scan.is_in_finding(keyword.start) {
                report_value(
                    scan,
                    keyword.end,
                    CredentialNameKind::Generic,
                    ValueSyntax::Literal,
                );
            }
        },
    ),
];

const MAX_SEPARATOR_BYTES: usize = 6;
const MAX_COOKIE_NAME_BYTES: usize = 64;
/// A longer header is classified by this many bytes.
const MAX_CLASSIFIED_HEADER_BYTES: usize = 512;

fn find_cookie_header(scan: &mut ScanState, keyword: Range<usize>) {
    let is_separator = |byte: u8| is_quote(byte) || b" :=,]".contains(&byte);
    let start = skip_bytes_forward(scan.text, keyword.end, MAX_SEPARATOR_BYTES, is_separator);
    let has_operator = scan.text[keyword.end..start]
        .iter()
        .any(|byte| b":=,".contains(byte));
    if has_operator && !scan.is_in_finding(keyword.start) && !report_cookies(scan, start) {
        report_value(scan, start, CredentialNameKind::Generic, ValueSyntax::Code);
    }
}

/// Reports the list of `name=value` pairs at `start` if a value is a secret, and returns true if it
/// did.
pub fn report_cookies(scan: &mut ScanState, start: usize) -> bool {
    let text = scan.text;
    let name_end = skip_bytes_forward(text, start, MAX_COOKIE_NAME_BYTES, |byte| {
        is_base64url_byte(byte) || byte == b'.'
    });
    if name_end == start || get_byte(text, name_end) != b'=' {
        return false;
    }
    let find_end = |limit: usize| {
        let is_end = |&index: &usize| match text[index] {
            b' ' => text[index - 1] != b';',
            byte => is_quote(byte) || is_line_end(byte),
        };
        let window_end = start + get_window(text, start, limit).len();
        (name_end.min(window_end)..window_end)
            .find(is_end)
            .unwrap_or(window_end)
    };
    let has_secret = text[start..find_end(MAX_CLASSIFIED_HEADER_BYTES)]
        .split(|&byte| byte == b';')
        .any(|pair| {
            let value = pair
                .splitn(2, |&byte| byte == b'=')
                .nth(1)
                .unwrap_or_default();
            !value.iter().all(u8::is_ascii_digit)
                && is_secret(value, CredentialNameKind::Secret, ValueSyntax::Prose)
        });
    if has_secret {
        scan.add_finding(start..find_end(usize::MAX), EvidenceKind::Context);
    }
    has_secret
}
