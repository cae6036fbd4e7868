//! A value after the name of a credential, in the syntax of configuration files, code, headers and
//! options.

use std::ops::Range;

use super::next_line::{NextLineValue, report_next_line};
use super::{prose, table};
use crate::redact::bytes::{
    get_byte, get_previous_byte, get_previous_word, has_prefix_at, is_any_of, is_base64url_byte,
    is_blank, is_identifier_byte, is_line_end, is_quote, skip_any_prefix, skip_blanks,
    skip_bytes_backward, skip_bytes_forward, skip_whitespace,
};
use crate::redact::literal::{
    MAX_CLASSIFIED_BYTES, find_unquoted_end, read_opening_quote, report_generated_password,
    report_range, report_string, report_value,
};
use crate::redact::matcher::RedactionRule;
use crate::redact::name::{CredentialName, CredentialNameKind, classify_name, is_upper_case};
use crate::redact::scan::ScanState;
use crate::redact::value::{ValueSyntax, has_password_symbol};

pub const RULES: &[RedactionRule] = &[RedactionRule::with_any_case(
    &[
        "pass",
        "pwd",
        "_pw",
        ".pw",
        "-pw",
        "pw=",
        "pw:",
        "pw\"",
        "rootpw",
        "bindpw",
        "hmac=",
        "psk",
        "secret",
        "token",
        "key",
        "cred",
        "auth",
        "bearer",
        "_pat",
        "pat=",
        "pat:",
        "sig=",
        "signature=",
        "salt",
        "pepper",
        "jwt",
    ],
    find_named_value,
)];

const MAX_NAME_BYTES: usize = 64;
/// Limits a type annotation, and the punctuation between a name and its `value` field.
const MAX_INFIX_BYTES: usize = 48;
const HTML_QUOTE: &str = "&quot;";

fn is_name_byte(byte: u8) -> bool {
    is_base64url_byte(byte) || byte == b'.'
}

fn find_named_value(scan: &mut ScanState, keyword: Range<usize>) {
    let text = scan.text;
    if keyword.start < scan.name_end || scan.is_in_finding(keyword.start) {
        return;
    }
    let end = skip_bytes_forward(text, keyword.start, MAX_NAME_BYTES, is_name_byte);
    scan.name_end = end;
    let end = skip_bytes_backward(text, end, MAX_NAME_BYTES, |byte| {
        matches!(byte, b'.' | b'-')
    });
    if !may_precede_value(text, end) {
        return;
    }
    let start = skip_bytes_backward(text, keyword.start, MAX_NAME_BYTES, is_name_byte);
    let Some(kind) = classify_name(&text[start..end], get_previous_word(text, start)) else {
        return;
    };
    let name = CredentialName {
        range: start..end,
        kind,
    };
    table::find_columns(scan, &name);
    if !report_value_field(scan, &name) {
        report_adjacent_value(scan, &name);
    }
}

/// Returns false if no syntax continues with the bytes at `name_end`. This is cheaper than
/// classifying the name.
fn may_precede_value(text: &[u8], name_end: usize) -> bool {
    match [get_byte(text, name_end), get_byte(text, name_end + 1)] {
        [b'/' | b'.' | b')' | b'}' | 0, _] | [b':', b':'] | [b',' | b';', b' ' | b'\n'] => false,
        [b'(', _] => read_opening_quote(text, skip_whitespace(text, name_end + 1)).is_some(),
        _ => true,
    }
}

/// Handles a name and a value in separate fields, as in Kubernetes, Terraform and XML settings.
fn report_value_field(scan: &mut ScanState, name: &CredentialName) -> bool {
    const CLOSING_TAGS: &[&str] = &["</key>", "</name>"];
    const FIELDS: &[&str] = &[
        "value",
        "ParameterValue",
        "default",
        "content",
        "string",
        "body",
    ];
    let text = scan.text;
    let start = skip_any_prefix(text, name.range.end, CLOSING_TAGS).unwrap_or(name.range.end);
    let is_punctuation =
        |byte: u8| byte.is_ascii_whitespace() || is_quote(byte) || b",{<>-".contains(&byte);
    let field_start = skip_bytes_forward(text, start, MAX_INFIX_BYTES, is_punctuation);
    let Some(field_end) = skip_any_prefix(text, field_start, FIELDS) else {
        return false;
    };
    let operator_index = skip_blanks(
        text,
        field_end + usize::from(is_quote(get_byte(text, field_end))),
    );
    let value_start = skip_blanks(text, operator_index + 1);
    match get_byte(text, operator_index) {
        b'>' => report_element_text(scan, operator_index + 1, name.kind),
        b':' | b'=' if field_start > start + 1 || is_quote(get_byte(text, value_start)) => {
            report_value(scan, value_start, name.kind, ValueSyntax::Literal)
        }
        _ => {
            text[..field_start].ends_with(b"--")
                && report_value(scan, operator_index, name.kind, ValueSyntax::Literal)
        }
    }
}

fn report_adjacent_value(scan: &mut ScanState, name: &CredentialName) {
    let text = scan.text;
    let kind = name.kind;
    let previous = get_previous_byte(text, name.range.start);
    let closed_end = skip_bytes_forward(text, name.range.end, "\"])?".len(), |byte| {
        is_quote(byte) || b"[])*?".contains(&byte)
    });
    let index = skip_blanks(text, closed_end);
    let is_quoted_name = is_quote(previous) && get_byte(text, name.range.end) == previous;

    let is_variable = index == name.range.end && is_upper_case(&text[name.range.clone()]);
    if is_variable && get_byte(text, index) == b'=' && !is_quote(get_byte(text, index + "==".len()))
    {
        report_assigned_value(scan, name, index..index + 1);
    } else if let Some(end) = skip_any_prefix(
        text,
        index,
        &["===", "!==", "==", "!=", "||", "??", "or ", "?:"],
    ) && get_byte(text, end) != b'='
    {
        report_string(scan, skip_blanks(text, end), kind, ValueSyntax::Prose);
    } else if let Some(end) = skip_any_prefix(
        text,
        index,
        &[":=", "=>", "?=", "||=", "<-", "=", "：", ":"],
    ) {
        report_assigned_value(scan, name, index..end);
    } else if has_prefix_at(text, name.range.end, HTML_QUOTE) {
        report_html_string(scan, name.range.end + HTML_QUOTE.len(), kind);
    } else if is_quoted_name && text[..name.range.start - 1].ends_with(b"form-data; name=") {
        report_next_line(scan, closed_end, kind, NextLineValue::Word);
    } else if previous != b'/' {
        match get_byte(text, index) {
            // `define("DB_PASSWORD", "...")`, `["--token", "..."]` or a list of names.
            b',' if is_quoted_name => {
                let is_argument = get_previous_byte(text, name.range.start - 1) == b'('
                    || text[name.range.start] == b'-';
                let syntax = if is_argument {
                    ValueSyntax::Prose
                } else {
                    ValueSyntax::Code
                };
                report_string(scan, skip_whitespace(text, index + 1), kind, syntax);
            }
            b'(' if index == name.range.end => {
                report_string(
                    scan,
                    skip_whitespace(text, index + 1),
                    kind,
                    ValueSyntax::Prose,
                );
            }
            b'>' if matches!(previous, b'<' | b':') || is_quoted_name => {
                report_element_text(scan, index + 1, kind);
            }
            _ if previous == b'<' && index > closed_end => {
                let tag_end = skip_bytes_forward(text, index, MAX_INFIX_BYTES, |byte| byte != b'>');
                report_element_text(scan, tag_end + 1, kind);
            }
            b'|' if index > closed_end => {
                report_value(scan, skip_blanks(text, index + 1), kind, ValueSyntax::Prose);
            }
            _ if index > closed_end && !report_typed_value(scan, index, kind) => {
                prose::find_prose_value(scan, name, index)
            }
            _ => {}
        }
    }
}

fn report_assigned_value(scan: &mut ScanState, name: &CredentialName, operator: Range<usize>) {
    let text = scan.text;
    let kind = name.kind;
    let is_colon = &text[operator.clone()] == b":";
    let previous = get_previous_byte(text, name.range.start);
    if previous == b'{' && get_previous_byte(text, name.range.start - 1) == b'$' {
        // `${NAME:-default}` in a shell, `${name:default}` in Spring.
        let start = operator.end + usize::from(get_byte(text, operator.end) == b'-');
        if get_byte(text, start) != b'?' {
            report_value(scan, start, kind, ValueSyntax::Literal);
        }
        return;
    }
    let mut start = skip_blanks(
        text,
        skip_any_prefix(text, operator.end, &["** ", "__ ", "* "]).unwrap_or(operator.end),
    );
    let is_unspaced = operator.start == name.range.end && start == operator.end;
    let is_windows_option = is_unspaced
        && is_blank(get_previous_byte(text, name.range.start.saturating_sub(1)))
        && is_any_of(&text[name.range.clone()], &["pass", "password"]);
    let is_id_segment = is_unspaced && previous == b':' && kind != CredentialNameKind::Password;
    if is_colon
        && (get_byte(text, start) == b':'
            || previous == b'/' && !is_windows_option
            || is_id_segment)
    {
        // A module path, a file name in a message, or a segment of an id.
        return;
    }
    if has_prefix_at(text, start, "**") {
        start += "**".len();
    }
    if is_colon && (has_prefix_at(text, start, "!!") || get_byte(text, start) == b'&') {
        // A YAML tag or anchor.
        let property_end = skip_bytes_forward(text, start + 1, MAX_INFIX_BYTES, |byte| {
            is_base64url_byte(byte) || byte == b'!'
        });
        if is_blank(get_byte(text, property_end)) {
            start = skip_blanks(text, property_end);
        }
    }
    if let Some(label_start) = skip_any_prefix(text, start, &["<<-", "<<~", "<<"]) {
        // A here-document.
        let label_end = skip_bytes_forward(text, label_start, MAX_INFIX_BYTES, |byte| {
            is_identifier_byte(byte) || is_quote(byte)
        });
        if is_line_end(get_byte(text, label_end)) {
            report_next_line(scan, label_end, kind, NextLineValue::Word);
            return;
        }
    }
    if previous == b';' && is_unspaced && report_braced_value(scan, start, kind) {
        return;
    }
    let indicator_end =
        skip_bytes_forward(text, start, ">-".len(), |byte| b"|>-+([\\".contains(&byte));
    if is_line_end(get_byte(text, indicator_end)) {
        let layout = match get_byte(text, start) {
            _ if !is_colon => NextLineValue::Quoted,
            b'|' | b'>' => NextLineValue::Block,
            _ => NextLineValue::Word,
        };
        report_next_line(scan, indicator_end, kind, layout);
        return;
    }
    // These names are also ordinary words, so their value must look like a password. `PASS:` is a
    // test result.
    let name_text = &text[name.range.clone()];
    let is_pass = name_text == b"pass" && !get_byte(text, start).is_ascii_digit();
    let is_short_name = is_pass || !is_colon && (name_text == b"PASS" || name_text == b"TOKEN");
    if is_short_name
        && report_value(
            scan,
            start,
            CredentialNameKind::Password,
            ValueSyntax::Prose,
        )
    {
        return;
    }
    let is_query_parameter = matches!(previous, b'?' | b'&');
    if kind != CredentialNameKind::Generic
        && !is_query_parameter
        && report_generated_password(scan, start)
    {
        return;
    }
    let syntax = get_assignment_syntax(text, name, is_colon, is_unspaced, start);
    if !report_value(scan, start, kind, syntax)
        && !(is_colon && report_typed_value(scan, start, kind))
    {
        report_wrapped_string(scan, start, kind);
    }
}

fn get_assignment_syntax(
    text: &[u8],
    name: &CredentialName,
    is_colon: bool,
    is_unspaced: bool,
    value_start: usize,
) -> ValueSyntax {
    let name_text = &text[name.range.clone()];
    let value_end = find_unquoted_end(text, value_start, MAX_CLASSIFIED_BYTES);
    let value = &text[value_start..value_end];
    let is_literal = if is_colon {
        // A Compose file. `PASSWORD: str` is a type annotation.
        is_upper_case(name_text)
            && name_text.contains(&b'_')
            && is_line_end(get_byte(text, value_end))
            && !value.iter().any(u8::is_ascii_uppercase)
    } else {
        let preceding = get_previous_byte(
            text,
            skip_bytes_backward(text, name.range.start, MAX_INFIX_BYTES, is_blank),
        );
        let is_argument =
            matches!(preceding, b'(' | b',') || matches!(get_byte(text, value_end), b',' | b')');
        is_unspaced && (is_upper_case(name_text) || name_text.starts_with(b"-") || !is_argument)
    };
    if is_literal {
        ValueSyntax::Literal
    } else {
        ValueSyntax::Ambiguous
    }
}

/// Handles `name: Type = "value"` and `name Type = "value"`, where `Type` is at `start`.
fn report_typed_value(scan: &mut ScanState, start: usize, kind: CredentialNameKind) -> bool {
    let text = scan.text;
    let is_type_byte = |byte: u8| is_identifier_byte(byte) || b"&[]<>?.".contains(&byte);
    let type_start = skip_any_prefix(text, start, &["&'static "]).unwrap_or(start);
    let mut index = skip_blanks(
        text,
        skip_bytes_forward(text, type_start, MAX_INFIX_BYTES, is_type_byte),
    );
    if get_byte(text, index) == b'|' {
        index = skip_blanks(
            text,
            skip_bytes_forward(
                text,
                skip_blanks(text, index + 1),
                MAX_INFIX_BYTES,
                is_type_byte,
            ),
        );
    }
    let value_start = skip_whitespace(text, index + 1);
    get_byte(text, index) == b'='
        && is_blank(get_previous_byte(text, index))
        && (report_string(scan, value_start, kind, ValueSyntax::Quoted)
            || report_wrapped_string(scan, value_start, kind))
}

/// Handles a random string inside a constructor or a list, as in `SecretStr("...")`.
fn report_wrapped_string(scan: &mut ScanState, start: usize, kind: CredentialNameKind) -> bool {
    let text = scan.text;
    let start = skip_any_prefix(text, start, &["new "]).unwrap_or(start);
    let end = skip_bytes_forward(text, start, MAX_INFIX_BYTES, |byte| {
        is_identifier_byte(byte) || b".:[]()!&".contains(&byte)
    });
    end > start
        && matches!(text[end - 1], b'(' | b'[')
        && report_string(scan, end, kind, ValueSyntax::Code)
}

/// Handles the text of an XML element, which starts at `start`.
fn report_element_text(scan: &mut ScanState, start: usize, kind: CredentialNameKind) -> bool {
    let text = scan.text;
    let start = skip_whitespace(text, start);
    let start = skip_any_prefix(text, start, &["<![CDATA["]).unwrap_or(start);
    let end = skip_bytes_forward(text, start, usize::MAX, |byte| {
        byte > b' ' && !matches!(byte, b'<' | b'>' | b']')
    });
    skip_any_prefix(text, skip_whitespace(text, end), &["</", "]]>"]).is_some()
        && report_range(scan, start..end, kind, ValueSyntax::Literal)
}

/// Handles `{value}` in an ODBC connection string. Without a symbol, it is a template.
fn report_braced_value(scan: &mut ScanState, start: usize, kind: CredentialNameKind) -> bool {
    let text = scan.text;
    if get_byte(text, start) != b'{' {
        return false;
    }
    let end = skip_bytes_forward(text, start, MAX_CLASSIFIED_BYTES, |byte| {
        byte > b' ' && byte != b'}'
    });
    let value = &text[start + 1..end];
    get_byte(text, end) == b'}'
        && (value.contains(&b';') || has_password_symbol(value))
        && report_range(scan, start + 1..end, kind, ValueSyntax::Prose)
}

/// Handles JSON in HTML. The closing quote of the name ends at `name_end`.
fn report_html_string(scan: &mut ScanState, name_end: usize, kind: CredentialNameKind) {
    let text = scan.text;
    let quote_index = skip_blanks(text, name_end + 1);
    if get_byte(text, name_end) == b':'
        && let Some(start) = skip_any_prefix(text, quote_index, &[HTML_QUOTE])
        && let Some(end) = (start..start + MAX_CLASSIFIED_BYTES)
            .find(|&index| has_prefix_at(text, index, HTML_QUOTE))
    {
        report_range(scan, start..end, kind, ValueSyntax::Quoted);
    }
}
