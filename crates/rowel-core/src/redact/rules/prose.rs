//! A value that spaces or words separate from its name: sentences, options, SQL and directives.

use std::ops::Range;

use super::next_line::{NextLineValue, report_next_line};
use super::translation::COPULAS;
use crate::redact::bytes::{
    contains_text, get_byte, get_previous_word, get_window, is_any_of, is_line_end, is_quote,
    skip_any_prefix, skip_blanks, skip_bytes_forward,
};
use crate::redact::entropy::{has_mixed_case, is_hex_string};
use crate::redact::literal::{MAX_CLASSIFIED_BYTES, find_unquoted_end, report_value};
use crate::redact::matcher::RedactionRule;
use crate::redact::name::{CredentialName, CredentialNameKind, is_upper_case};
use crate::redact::scan::ScanState;
use crate::redact::value::ValueSyntax;

pub const RULES: &[RedactionRule] = &[
    RedactionRule::with_any_case(&["identified by ", "identified with "], find_sql_password),
    RedactionRule::with_exact_case(
        &["snmp-server community ", "rocommunity ", "rwcommunity "],
        |scan, keyword| {
            report_value(
                scan,
                keyword.end,
                CredentialNameKind::Password,
                ValueSyntax::Prose,
            );
        },
    ),
];

const MAX_WORD_BYTES: usize = 40;
const MAX_WORD_COUNT: usize = 7;
const LINKING_WORDS: &[&str] = &[
    "is", "was", "to", "be", "as", "now", "=", "-", "->", "→", "—", "–",
];
/// These start a phrase between the name and the value, as in "the password for staging is".
const PHRASE_WORDS: &[&str] = &[
    "for", "of", "on", "in", "should", "will", "has", "i", "we", "you", "set", "changed", "here",
    "used",
];

/// Reports the value of `name`. The next word is at `start`.
pub fn find_prose_value(scan: &mut ScanState, name: &CredentialName, start: usize) {
    if let Some(syntax) = get_adjacent_syntax(scan.text, name, start)
        && report_value(scan, start, name.kind, syntax)
    {
        return;
    }
    let text = scan.text;
    let mut index = start;
    // "My key" and "the key for the API" are credentials, unlike "the key for the cache".
    let mut is_credential = is_any_of(get_previous_word(text, name.range.start), &["my", "our"]);
    for word_index in 0..MAX_WORD_COUNT {
        let end = skip_bytes_forward(text, index, MAX_WORD_BYTES, |byte| byte > b' ');
        let word = get_window(text, index, end - index);
        let (bare_word, has_colon) = word
            .strip_suffix(b":")
            .map_or((word, false), |bare_word| (bare_word, true));
        is_credential |= is_any_of(bare_word, &["api", "account", "service"]);
        let is_translated_copula =
            name.kind == CredentialNameKind::Password && is_any_of(bare_word, COPULAS);
        let is_linking = is_any_of(bare_word, LINKING_WORDS)
            || is_translated_copula
            || bare_word.is_empty()
            || word.ends_with(b")");
        let is_phrase_start = is_linking
            || is_any_of(bare_word, PHRASE_WORDS)
            || word.starts_with(b"(")
            || has_colon && bare_word.iter().all(u8::is_ascii_digit);
        if matches!(word, [] | [.., b'.' | b',' | b';' | b'?'])
            || word_index == 0 && !is_phrase_start
        {
            return;
        }
        index = skip_blanks(text, end);
        if !is_linking && !has_colon {
            continue;
        }
        let is_copula = has_colon || is_translated_copula || is_any_of(word, &["is", "was"]);
        if is_copula && is_line_end(get_byte(text, index)) {
            if name.kind != CredentialNameKind::Generic || word_index == 0 || is_credential {
                report_next_line(scan, index, name.kind, NextLineValue::Word);
            }
            return;
        }
        let is_close = word_index == 0 || is_copula;
        let syntax = if name.kind == CredentialNameKind::Password && is_close
            || word_index == 0 && is_copula
        {
            ValueSyntax::Prose
        } else {
            ValueSyntax::Code
        };
        let value_start = skip_any_prefix(text, index, &["**", "“", "‘"]).unwrap_or(index);
        // Far from a name such as `key`, a hexadecimal number is more likely a commit or a
        // checksum.
        let may_be_hash = word_index > 0
            && matches!(name.kind, CredentialNameKind::Generic)
            && !(is_credential && is_copula)
            && is_hex_string(get_value(text, value_start));
        if !may_be_hash && report_value(scan, value_start, name.kind, syntax) {
            return;
        }
    }
}

/// Returns the unquoted value at `start`, or the first word of the quoted one.
fn get_value(text: &[u8], start: usize) -> &[u8] {
    let start = start + usize::from(is_quote(get_byte(text, start)));
    get_window(
        text,
        start,
        find_unquoted_end(text, start, MAX_CLASSIFIED_BYTES) - start,
    )
}

/// Returns the syntax of a value at `start`, directly after `name`, or `None` if no value can be
/// there.
fn get_adjacent_syntax(text: &[u8], name: &CredentialName, start: usize) -> Option<ValueSyntax> {
    const MAX_NETRC_ENTRY_BYTES: usize = 160;
    let name_text = &text[name.range.clone()];
    let previous_word = get_previous_word(text, name.range.start);
    let is_option = name_text.starts_with(b"-") && !is_quote(get_byte(text, name.range.end));
    if get_byte(text, start) == b'-' {
        return None;
    }
    let syntax = match name.kind {
        CredentialNameKind::Generic if is_option || has_mixed_case(get_value(text, start)) => {
            ValueSyntax::Code
        }
        CredentialNameKind::Generic => return None,
        _ if is_upper_case(name_text)
            && is_any_of(previous_word, &["env", "setx", "setenv"])
            && is_upper_case(previous_word) =>
        {
            ValueSyntax::Literal
        }
        CredentialNameKind::Password => {
            let is_sql = get_byte(text, start) == b'\''
                && (name_text == b"PASSWORD"
                    || is_any_of(previous_word, &["with", "encrypted", "login"]));
            let entry =
                &text[name.range.start.saturating_sub(MAX_NETRC_ENTRY_BYTES)..name.range.start];
            let is_netrc = || {
                let mut words = entry
                    .rsplit(u8::is_ascii_whitespace)
                    .filter(|word| !word.is_empty());
                words.nth(1).is_some_and(|word| word == b"login")
                    && contains_text(entry, "machine ")
            };
            if is_option || is_sql || is_netrc() {
                ValueSyntax::Literal
            } else {
                ValueSyntax::Prose
            }
        }
        CredentialNameKind::Secret if is_option || is_any_of(previous_word, &["set", "enable"]) => {
            ValueSyntax::Prose
        }
        CredentialNameKind::Secret | CredentialNameKind::Token => ValueSyntax::Code,
    };
    Some(syntax)
}

/// Finds the password of `IDENTIFIED [WITH plugin] BY 'password'`.
fn find_sql_password(scan: &mut ScanState, keyword: Range<usize>) {
    let text = scan.text;
    let plugin_end = skip_bytes_forward(text, keyword.end, MAX_WORD_BYTES, |byte| byte > b' ');
    let start = skip_any_prefix(text, plugin_end, &[" by "]).unwrap_or(keyword.end);
    let is_statement = is_upper_case(&text[keyword.clone()]);
    if is_statement || get_byte(text, start) == b'\'' {
        let syntax = if is_quote(get_byte(text, start)) {
            ValueSyntax::Literal
        } else {
            ValueSyntax::Prose
        };
        report_value(scan, start, CredentialNameKind::Password, syntax);
    }
}
