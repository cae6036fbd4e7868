//! Runs all rules over a text and over its decoded forms.

use super::decode::{self, EscapeEncoding};
use super::scan::{ScanState, SecretMatch};
use super::{keywords, registry, rules};

/// Returns the secrets in `text`, sorted by start. The ranges are on character boundaries and may
/// overlap.
pub fn find_secrets(text: &str) -> Vec<SecretMatch> {
    let bytes = text.as_bytes();
    let may_have_escapes = decode::may_have_escapes(bytes);
    let mut findings = if may_have_escapes {
        scan_decoded(bytes, EscapeEncoding::Escapes)
    } else {
        scan_bytes(bytes)
    };
    // This pass is additional because `%2F` in a URL's password must not end the password.
    if may_have_escapes && decode::has_percent_encoding(bytes) {
        findings.extend(scan_decoded(bytes, EscapeEncoding::EscapesAndPercent));
    }
    registry::find_registered_secrets(bytes, &mut findings);
    for SecretMatch { range, .. } in &mut findings {
        *range = text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
    }
    findings.sort_by_key(|finding| finding.range.start);
    findings
}

fn scan_decoded(text: &[u8], encoding: EscapeEncoding) -> Vec<SecretMatch> {
    let Some(decoded) = decode::decode_text(text, encoding) else {
        return scan_bytes(text);
    };
    let mut findings = scan_bytes(&decoded);
    registry::find_registered_secrets(&decoded, &mut findings);
    decode::restore_ranges(
        text,
        encoding,
        findings.iter_mut().map(|finding| &mut finding.range),
    );
    findings
}

fn scan_bytes(text: &[u8]) -> Vec<SecretMatch> {
    let mut scan = ScanState::new(text);
    keywords::run_rules(&mut scan);
    rules::find_unprefixed_tokens(&mut scan);
    rules::find_schemeless_passwords(&mut scan);
    scan.into_findings()
}
