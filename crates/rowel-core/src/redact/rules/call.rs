//! A password that is a positional argument, as in `auth=("user", "password")`, or the input of a
//! form field.

use std::ops::Range;

use crate::redact::bytes::{
    get_byte, is_any_of, is_quote, skip_any_prefix, skip_bytes_backward, skip_bytes_forward,
};
use crate::redact::literal::{find_closing_quote, read_opening_quote, report_value};
use crate::redact::matcher::RedactionRule;
use crate::redact::name::{CredentialNameKind, split_words};
use crate::redact::scan::ScanState;
use crate::redact::value::ValueSyntax;

pub const RULES: &[RedactionRule] = &[
    RedactionRule::with_any_case(
        &["auth", "credential", "credentials", "login", "authenticate"],
        |scan, keyword| {
            find_password_argument(scan, keyword, 1);
        },
    ),
    RedactionRule::with_exact_case(
        &["getConnection", "mysqli", "mysqli_connect", "new PDO"],
        |scan, keyword| {
            find_password_argument(scan, keyword, 2);
        },
    ),
    // Playwright, Puppeteer, Cypress, Selenium and WebdriverIO.
    RedactionRule::with_any_case(
        &[
            "fill(",
            "fillAsync(",
            "fillIn(",
            ".type(",
            "pressSequentially(",
            "send_keys(",
            "sendKeys(",
            ".setValue(",
        ],
        find_form_input,
    ),
];

const MAX_SELECTOR_BYTES: usize = 96;
const MAX_ARGUMENT_BYTES: usize = 64;

fn find_password_argument(scan: &mut ScanState, function: Range<usize>, argument_index: usize) {
    let text = scan.text;
    let Some(mut index) = skip_any_prefix(text, function.end, &["(", "=(", " = (", "::new("])
    else {
        return;
    };
    let skip_whitespace = |index: usize| {
        skip_bytes_forward(text, index, MAX_ARGUMENT_BYTES, |byte| {
            byte.is_ascii_whitespace()
        })
    };
    for _ in 0..argument_index {
        index = skip_whitespace(index);
        index = match read_opening_quote(text, index) {
            Some(quote) => find_closing_quote(text, &quote).map_or(index, |end| end + 1),
            None => skip_bytes_forward(text, index, MAX_ARGUMENT_BYTES, |byte| {
                !b",()\n".contains(&byte)
            }),
        };
        if get_byte(text, index) != b',' {
            return;
        }
        index += 1;
    }
    index = skip_whitespace(index);
    if is_quote(get_byte(text, index)) {
        report_value(
            scan,
            index,
            CredentialNameKind::Password,
            ValueSyntax::Prose,
        );
    }
}

/// Finds the input of `fill(selector, "input")` and of `locate(selector).fill("input")`.
fn find_form_input(scan: &mut ScanState, function: Range<usize>) {
    let text = scan.text;
    let skip_whitespace = |index: usize| {
        skip_bytes_forward(text, index, MAX_ARGUMENT_BYTES, |byte| {
            byte.is_ascii_whitespace()
        })
    };
    let first_start = skip_whitespace(function.end);
    let Some(quote) = read_opening_quote(text, first_start) else {
        return;
    };
    let Some(first_end) = find_closing_quote(text, &quote) else {
        return;
    };
    let second_start = skip_whitespace(first_end + "',".len());
    let (selector, input_start) = if get_byte(text, first_end + 1) == b','
        && is_quote(get_byte(text, second_start))
    {
        (quote.content_start..first_end, second_start)
    } else if get_byte(text, first_end + 1) == b')' || get_byte(text, second_start) == b'{' {
        // The call may be on the line after its receiver.
        let receiver_end = skip_bytes_backward(text, function.start, MAX_ARGUMENT_BYTES, |byte| {
            byte.is_ascii_whitespace() || byte == b'.'
        });
        let is_receiver_byte = |byte: u8| !matches!(byte, b'\n' | b';');
        (
            skip_bytes_backward(text, receiver_end, MAX_SELECTOR_BYTES, is_receiver_byte)
                ..receiver_end,
            first_start,
        )
    } else {
        return;
    };
    if split_words(&text[selector])
        .any(|word| is_any_of(word, &["password", "passwd", "pass", "pwd", "passphrase"]))
    {
        report_value(
            scan,
            input_start,
            CredentialNameKind::Password,
            ValueSyntax::Prose,
        );
    }
}
