//! A password after a user name: `login with user / password`, and `user:password@host` without a
//! scheme.

use std::ops::Range;

use crate::redact::bytes::{
    get_byte, get_previous_byte, get_window, has_suffix, is_any_of, is_base64url_byte, is_quote,
    skip_any_prefix, skip_blanks, skip_bytes_backward, skip_bytes_forward,
};
use crate::redact::entropy::has_mixed_case;
use crate::redact::literal::{find_unquoted_end, report_range};
use crate::redact::matcher::RedactionRule;
use crate::redact::name::CredentialNameKind;
use crate::redact::scan::ScanState;
use crate::redact::value::{ValueSyntax, has_password_symbol};

pub const RULES: &[RedactionRule] = &[RedactionRule::with_any_case(
    &[
        "login",
        "logon",
        "log in",
        "logged in",
        "sign in",
        "signed in",
        "creds",
        "credentials",
        "test account",
        "user/pass",
        "user:pass",
        "name/pass",
        "name:pass",
        "mail/pass",
    ],
    find_user_and_password,
)];

const COMMON_USERS: &[&str] = &["admin", "root", "user", "username", "guest", "postgres"];
const MAX_USER_BYTES: usize = 64;
const MAX_PASSWORD_BYTES: usize = 128;
/// The maximum number of words between the keyword and the user name.
const MAX_WORD_COUNT: usize = 5;

fn is_user_byte(byte: u8) -> bool {
    is_base64url_byte(byte) || byte == b'.'
}

fn find_user_and_password(scan: &mut ScanState, keyword: Range<usize>) {
    const LINKING_WORDS: &[&str] = &[
        "with", "as", "using", "are", "is", "were", "was", "use", "-",
    ];
    let text = scan.text;
    let mut index = skip_any_prefix(text, keyword.end, &["word"]).unwrap_or(keyword.end);
    let names_pair = ["creds", "pass"]
        .iter()
        .any(|suffix| has_suffix(&text[keyword.clone()], suffix));
    let mut may_precede_user = true;
    for _ in 0..=MAX_WORD_COUNT {
        let start = skip_bytes_forward(text, index, "\":** `".len(), |byte| {
            is_quote(byte) || b" :=*".contains(&byte)
        });
        if start == index {
            return;
        }
        may_precede_user |= text[index..start].contains(&b':');
        index = skip_bytes_forward(text, start, MAX_USER_BYTES, |byte| {
            is_user_byte(byte) || byte == b'@'
        });
        let word = &text[start..index];
        if word.is_empty() || word.ends_with(b".") {
            return;
        }
        if may_precede_user
            && word[0].is_ascii_alphabetic()
            && report_paired_password(scan, start..index, names_pair)
        {
            return;
        }
        may_precede_user = is_any_of(word, LINKING_WORDS);
    }
}

/// Reports the password that a slash or a colon separates from `user`, and returns true if it did.
///
/// `names_pair` is true after a keyword such as `creds`, which no path or label follows.
fn report_paired_password(scan: &mut ScanState, user: Range<usize>, names_pair: bool) -> bool {
    let text = scan.text;
    let Some(separator_end) = skip_any_prefix(text, user.end, &[" / ", "` / `", "/", ":"]) else {
        return false;
    };
    let start = separator_end + usize::from(is_quote(get_byte(text, separator_end)));
    let end = find_unquoted_end(text, start, MAX_PASSWORD_BYTES);
    let password = get_window(text, start, end - start);
    let has_symbol = has_password_symbol(password);
    // Unlike `config/prod2024`, `e2e:chrome2` and `GitHub / Microsoft365`.
    let is_login = names_pair
        || has_symbol
        || is_any_of(&text[user.clone()], COMMON_USERS)
        || !text[user.clone()].iter().any(u8::is_ascii_uppercase)
            && (has_mixed_case(password) || get_byte(text, user.end) == b' ');
    is_login
        && password.iter().any(u8::is_ascii_lowercase)
        && !password.iter().any(|byte| b"/:=".contains(byte))
        && (!password.contains(&b'.') || has_symbol && !password.contains(&b'@'))
        && get_byte(text, skip_blanks(text, end)) != b'='
        && report_range(
            scan,
            start..end,
            CredentialNameKind::Password,
            ValueSyntax::Prose,
        )
}

/// Finds the password of each `user:password@host`. The `@` is too short for a keyword.
pub fn find_schemeless_passwords(scan: &mut ScanState) {
    for at_index in memchr::memchr_iter(b'@', scan.text) {
        if let Some(password) = find_password_before_host(scan.text, at_index) {
            report_range(
                scan,
                password,
                CredentialNameKind::Password,
                ValueSyntax::Prose,
            );
        }
    }
}

fn find_password_before_host(text: &[u8], at_index: usize) -> Option<Range<usize>> {
    /// The endings of the labels that precede an address or a package.
    const LABELS: &[&str] = &[
        "mail", "mailto", "from", "author", "contact", "account", "npm", "jsr", "sip",
    ];
    /// These follow the `@` of an image, a package or a Git reference.
    const TAGS: &[&str] = &[
        "sha256",
        "sha512",
        "latest",
        "next",
        "main",
        "master",
        "npm",
        "workspace",
    ];
    if !get_byte(text, at_index + 1).is_ascii_alphanumeric() {
        return None;
    }
    let is_password_byte =
        |byte: u8| byte.is_ascii_graphic() && !is_quote(byte) && !b":/\\,;".contains(&byte);
    let start = skip_bytes_backward(text, at_index, MAX_PASSWORD_BYTES, is_password_byte);
    if get_previous_byte(text, start) != b':' {
        return None;
    }
    let user_start = skip_bytes_backward(text, start - 1, MAX_USER_BYTES, is_user_byte);
    let host_end = skip_bytes_forward(text, at_index + 1, MAX_USER_BYTES, is_user_byte);
    let host_end = host_end - usize::from(text[host_end - 1] == b'.');
    let user = &text[user_start..start - 1];
    let password = &text[start..at_index];
    let host = &text[at_index + 1..host_end];

    let has_port_or_path = matches!(
        get_window(text, host_end, 2),
        [b':', b'0'..=b'9'] | [b'/', ..]
    );
    let is_number = matches!(host, [b'0'..=b'9', ..] | [b'v', b'0'..=b'9', ..]);
    let is_ip_address = is_number && host.split(|&byte| byte == b'.').count() == 4;
    let is_host = (!is_number || is_ip_address) && !is_any_of(host, TAGS);
    // Unlike `Owner:John1990@example.com` and `gpu:a100x8@cluster`.
    let is_login = is_ip_address
        || has_port_or_path
        || has_password_symbol(password)
        || has_mixed_case(password) && !password.contains(&b'.') && !has_mixed_case(user)
        || is_any_of(user, COMMON_USERS) && !host.contains(&b'.');
    let is_user = get_byte(user, 0).is_ascii_alphabetic()
        && !matches!(get_previous_byte(text, user_start), b':' | b'/')
        && !LABELS.iter().any(|label| has_suffix(user, label));
    let is_markup = password.iter().any(|byte| b"<>[]{}=".contains(byte));
    (is_user && is_host && is_login && !is_markup).then_some(start..at_index)
}
