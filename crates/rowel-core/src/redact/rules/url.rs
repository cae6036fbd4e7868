//! Credentials in the user information and the path of a URL, and in connection strings without a
//! scheme.

use std::ops::Range;

use crate::redact::bytes::{
    get_byte, is_base64url_byte, is_quote, skip_bytes_backward, skip_bytes_forward,
};
use crate::redact::entropy::{has_random_segment, is_random, is_uuid};
use crate::redact::literal::{MAX_CLASSIFIED_BYTES, report_password, report_range, report_value};
use crate::redact::matcher::RedactionRule;
use crate::redact::name::CredentialNameKind;
use crate::redact::scan::{EvidenceKind, ScanState};
use crate::redact::value::ValueSyntax;

pub const RULES: &[RedactionRule] = &[
    RedactionRule::with_any_case(&["://"], find_user_information),
    RedactionRule::with_any_case(&["@tcp(", "@unix("], find_go_dsn_password),
    RedactionRule::with_any_case(&[":thin:", ":oci:"], |scan, keyword| {
        find_oracle_password(scan, keyword.end)
    }),
    // OAuth authorization codes, Azure function keys and OpenWeather keys.
    RedactionRule::with_any_case(
        &["?code=", "&code=", "?appid=", "&appid="],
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
    RedactionRule::with_any_case(
        &[
            "hooks.slack.com/services/",
            "hooks.slack.com/workflows/",
            "hooks.slack.com/triggers/",
            "discord.com/api/webhooks/",
            "discordapp.com/api/webhooks/",
            ".office.com/webhookb2/",
            ".office.com/webhook/",
            "/open-apis/bot/v2/hook/",
            ".quiknode.pro/",
            ".infura.io/v3/",
            ".alchemy.com/v2/",
        ],
        find_secret_path,
    ),
    RedactionRule::with_any_case(&["hooks.zapier.com/hooks/catch/"], find_zapier_path),
];

const MAX_AUTHORITY_BYTES: usize = 2048;
const MIN_PATH_SECRET_LENGTH: usize = 16;

fn is_url_byte(byte: u8) -> bool {
    byte > b' ' && !is_quote(byte)
}

fn find_user_information(scan: &mut ScanState, keyword: Range<usize>) {
    let text = scan.text;
    let start = keyword.end;
    let user_end = skip_bytes_forward(text, start, MAX_CLASSIFIED_BYTES, |byte| {
        is_url_byte(byte) && !b":/?#".contains(&byte)
    });
    if let Some(length) = text[start..user_end].iter().position(|&byte| byte == b'@') {
        report_range(
            scan,
            start..start + length,
            CredentialNameKind::Token,
            ValueSyntax::Literal,
        );
    }
    if get_byte(text, user_end) != b':' {
        return;
    }
    // A password may contain an unescaped `@` or `/`. The next URL ends the search, which keeps it
    // linear.
    let password_start = user_end + 1;
    let mut at_index = None;
    for index in password_start..password_start + MAX_AUTHORITY_BYTES {
        match get_byte(text, index) {
            b'@' => at_index = Some(index),
            b'/' | b'?' | b',' if at_index.is_some() => break,
            b'/' if text[index - 1] == b':' => break,
            byte if !is_url_byte(byte) => break,
            _ => {}
        }
    }
    let Some(password_end) = at_index else { return };
    let password = &text[password_start..password_end];
    let after_digits = get_byte(
        password,
        skip_bytes_forward(password, 0, "65535".len(), |byte| byte.is_ascii_digit()),
    );
    let is_port =
        get_byte(password, 0).is_ascii_digit() && matches!(after_digits, b'/' | b'?' | b'#' | b',');
    let is_path =
        (is_port || password.contains(&b'/')) && (!is_random(password) || password.contains(&b'.'));
    let is_image_tag = text[password_end..].starts_with(b"@sha256:");
    if !is_path && !is_image_tag {
        report_range(
            scan,
            start..user_end,
            CredentialNameKind::Generic,
            ValueSyntax::Literal,
        );
        report_password(scan, password_start..password_end);
    }
}

/// Finds the password of `user:password@tcp(host)/database`.
fn find_go_dsn_password(scan: &mut ScanState, keyword: Range<usize>) {
    let start = skip_bytes_backward(scan.text, keyword.start, MAX_CLASSIFIED_BYTES, is_url_byte);
    let prefix = &scan.text[start..keyword.start];
    let is_separator =
        |&index: &usize| prefix[index] == b':' && !prefix[index..].starts_with(b"://");
    if let Some(index) = (0..prefix.len()).find(is_separator) {
        report_password(scan, start + index + 1..keyword.start);
    }
}

/// Finds the password of `user/password@host` at `start`.
pub fn find_oracle_password(scan: &mut ScanState, start: usize) {
    let user_end = skip_bytes_forward(scan.text, start, MAX_CLASSIFIED_BYTES, is_base64url_byte);
    if user_end > start && get_byte(scan.text, user_end) == b'/' {
        let end = skip_bytes_forward(scan.text, user_end, MAX_CLASSIFIED_BYTES, |byte| {
            is_url_byte(byte) && byte != b'@'
        });
        report_password(scan, user_end + 1..end);
    }
}

fn find_secret_path(scan: &mut ScanState, keyword: Range<usize>) {
    let is_path_byte = |byte: u8| is_base64url_byte(byte) || matches!(byte, b'/' | b'@');
    let end = skip_bytes_forward(scan.text, keyword.end, MAX_CLASSIFIED_BYTES, is_path_byte);
    let path = &scan.text[keyword.end..end];
    if has_random_segment(path, MIN_PATH_SECRET_LENGTH) || is_uuid(path) {
        scan.add_finding(keyword.end..end, EvidenceKind::Format);
    }
}

/// Finds the account number and the code of a Zapier hook. The code is too short for the randomness
/// test.
fn find_zapier_path(scan: &mut ScanState, keyword: Range<usize>) {
    let text = scan.text;
    let account_end = skip_bytes_forward(text, keyword.end, MAX_CLASSIFIED_BYTES, |byte| {
        byte.is_ascii_digit()
    });
    let end = skip_bytes_forward(text, account_end + 1, MAX_CLASSIFIED_BYTES, |byte| {
        byte.is_ascii_alphanumeric()
    });
    if account_end > keyword.end && get_byte(text, account_end) == b'/' && end > account_end + 1 {
        scan.add_finding(keyword.end..end, EvidenceKind::Context);
    }
}
