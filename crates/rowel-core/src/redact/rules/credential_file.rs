//! Files whose secrets have no name: `.pgpass`, `.htpasswd`, `/etc/shadow` and Kubernetes Secrets.

use std::ops::Range;

use crate::redact::bytes::{
    get_previous_byte, is_base64_byte, is_base64url_byte, is_quote, skip_blanks,
    skip_bytes_backward, skip_bytes_forward,
};
use crate::redact::entropy::is_random;
use crate::redact::literal::{MAX_CLASSIFIED_BYTES, report_password, report_value};
use crate::redact::matcher::RedactionRule;
use crate::redact::name::CredentialNameKind;
use crate::redact::scan::{EvidenceKind, ScanState};
use crate::redact::value::ValueSyntax;

pub const RULES: &[RedactionRule] = &[
    // The ports of PostgreSQL, PgBouncer, Supabase, Redshift and DigitalOcean, and the wildcard.
    RedactionRule::with_any_case(
        &[
            ":5432:", ":5433:", ":6432:", ":6543:", ":5439:", ":25060:", ":*:",
        ],
        find_pgpass_password,
    ),
    RedactionRule::with_any_case(
        &[
            ":$apr1$", ":$2a$", ":$2b$", ":$2y$", ":$1$", ":$5$", ":$6$", ":$y$", ":$argon2",
            ":{SHA}",
        ],
        find_password_hash,
    ),
    RedactionRule::with_any_case(&["kind: Secret\n", "kind: Secret\r"], find_manifest_values),
];

/// Finds the last field of `host:port:database:user:password`.
fn find_pgpass_password(scan: &mut ScanState, port: Range<usize>) {
    let text = scan.text;
    let is_field_byte = |byte: u8| is_base64url_byte(byte) || matches!(byte, b'.' | b'*');
    let host_start = skip_bytes_backward(text, port.start, MAX_CLASSIFIED_BYTES, is_field_byte);
    if host_start == port.start || get_previous_byte(text, host_start) == b':' {
        return;
    }
    let mut index = port.end;
    for _field in ["database", "user"] {
        let end = skip_bytes_forward(text, index, MAX_CLASSIFIED_BYTES, is_field_byte);
        // The numbers of a port mapping or of an IPv6 address are not names.
        if text.get(end) != Some(&b':') || text[index..end].iter().all(u8::is_ascii_digit) {
            return;
        }
        index = end + 1;
    }
    let end = skip_bytes_forward(text, index, MAX_CLASSIFIED_BYTES, |byte| {
        byte > b' ' && !is_quote(byte)
    });
    report_password(scan, index..end);
}

/// Finds the hash of `user:$scheme$hash`.
fn find_password_hash(scan: &mut ScanState, scheme: Range<usize>) {
    let is_hash_byte = |byte: u8| is_base64_byte(byte) || b"$.,".contains(&byte);
    let end = skip_bytes_forward(scan.text, scheme.end, MAX_CLASSIFIED_BYTES, is_hash_byte);
    if is_random(&scan.text[scheme.end..end]) {
        scan.add_finding(scheme.start + 1..end, EvidenceKind::WeakContext);
    }
}

/// Finds the values of the `data` and `stringData` maps that follow `kind: Secret`.
fn find_manifest_values(scan: &mut ScanState, keyword: Range<usize>) {
    let text = scan.text;
    if keyword.start < scan.manifest_end {
        return;
    }
    let kind_indentation = keyword.start
        - skip_bytes_backward(text, keyword.start, MAX_CLASSIFIED_BYTES, |byte| {
            byte == b' '
        });
    let mut line_start = keyword.end;
    let mut is_in_data = false;
    for line in text[keyword.end..].split(|&byte| byte == b'\n') {
        let content = line.trim_ascii();
        if content.starts_with(b"---")
            || content.starts_with(b"kind:")
            || content.starts_with(b"```")
        {
            break;
        }
        if skip_blanks(line, 0) <= kind_indentation {
            is_in_data = content == b"data:" || content == b"stringData:";
        } else if is_in_data && let Some(colon_index) = line.iter().position(|&byte| byte == b':') {
            report_value(
                scan,
                skip_blanks(text, line_start + colon_index + 1),
                CredentialNameKind::Secret,
                ValueSyntax::Prose,
            );
        }
        line_start += line.len() + 1;
    }
    scan.manifest_end = line_start;
}
