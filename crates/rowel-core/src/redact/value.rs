//! Decides whether a value is a secret, or a placeholder, an expression, a path or prose.

use super::bytes::{
    contains_text, get_byte, get_previous_byte, has_prefix_at, is_any_of, is_identifier_byte,
    skip_any_prefix, skip_bytes_forward,
};
use super::entropy::{has_mixed_case, has_random_segment, is_random, is_uuid};
use super::name::{CredentialNameKind, has_credential_word, is_upper_case, split_words};

/// How certain the surrounding syntax makes it that a value is literal text.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueSyntax {
    /// `NAME=value`, an option or a URL: even an ordinary word is the credential.
    Literal,
    /// A string that is assigned to the name.
    Quoted,
    /// `name: value` or `name = value`: a configuration file, or code.
    Ambiguous,
    /// A sentence or a table: the value needs a digit or a symbol.
    Prose,
    /// An argument or an operand: only a random value is not a variable.
    Code,
}

impl ValueSyntax {
    /// Returns the syntax of a quoted value in the same position.
    pub fn add_quotes(self) -> Self {
        if matches!(self, Self::Literal | Self::Ambiguous) {
            Self::Quoted
        } else {
            self
        }
    }
}

const MIN_PASSWORD_LENGTH: usize = 4;
const MIN_PASSWORD_LIKE_LENGTH: usize = 6;
const MIN_SECRET_WORD_LENGTH: usize = 8;
const MIN_TOKEN_LENGTH: usize = 12;
/// Without a long random run, a value for a generic name needs this length.
const MIN_OPAQUE_TOKEN_LENGTH: usize = 20;
/// A random run of this length is no part of an identifier, a template or a placeholder.
const MIN_RANDOM_SEGMENT_LENGTH: usize = 16;

const PLACEHOLDER_WORDS: &[&str] = &[
    "your",
    "example",
    "dummy",
    "fake",
    "placeholder",
    "sample",
    "changeme",
    "changeit",
    "change",
    "replace",
    "insert",
    "here",
    "todo",
    "tbd",
    "redacted",
    "masked",
    "hidden",
    "removed",
    "filtered",
    "mock",
];
/// Constants, types and words that follow the name of a credential without being its value.
const RESERVED_WORDS: &[&str] = &[
    "true",
    "false",
    "null",
    "none",
    "undefined",
    "empty",
    "unset",
    "required",
    "optional",
    "enabled",
    "disabled",
    "default",
    "auto",
    "string",
    "text",
    "number",
    "boolean",
    "value",
    "prompt",
    "stdin",
    "missing",
    "invalid",
    "expired",
    "incorrect",
    "wrong",
    "unknown",
    "include",
    "option",
    "options",
    "flag",
    "argument",
    "parameter",
    "instead",
    "when",
    "with",
    "from",
    "that",
    "then",
    "will",
    "must",
    "only",
    "password",
    "passwd",
    "pass",
    "token",
    "write",
    "read",
    "inherit",
    "not-needed",
    "unused",
    "always",
    "never",
    "hashed",
    "encrypted",
    "plaintext",
    "authorization",
    "passwort",
    "kennwort",
    "lm-studio",
];
/// The words of a message, which a passphrase rarely has.
const MESSAGE_WORDS: &[&str] = &[
    "the",
    "a",
    "an",
    "is",
    "are",
    "be",
    "must",
    "should",
    "not",
    "no",
    "to",
    "of",
    "at",
    "in",
    "for",
    "and",
    "or",
    "enter",
    "please",
    "required",
    "invalid",
    "too",
    "de",
    "characters",
    "string",
    "null",
];
/// Names of algorithms, encodings and types that contain a digit.
const TECHNICAL_TERMS: &[&str] = &[
    "sha1", "sha2", "sha3", "sha5", "sha-", "md5", "base64", "base32", "base58", "utf8", "utf16",
    "utf-", "argon2", "pbkdf2", "aes1", "aes2", "aes-", "rsa2", "rsa4", "rsa-", "oauth", "auth0",
    "x509", "ed25519", "x25519", "pkcs", "hs256", "rs256", "es256", "int8", "int16", "int32",
    "int64", "uint", "bytes", "byte", "bit", "char", "ipv4", "ipv6", "fido2", "2fa", "0x0", "http",
];

/// Returns true if `value`, written in `syntax` for a name of `kind`, is a credential.
pub fn is_secret(value: &[u8], kind: CredentialNameKind, syntax: ValueSyntax) -> bool {
    let min_length = match kind {
        CredentialNameKind::Password => MIN_PASSWORD_LENGTH,
        CredentialNameKind::Secret => MIN_PASSWORD_LIKE_LENGTH,
        CredentialNameKind::Token | CredentialNameKind::Generic => MIN_TOKEN_LENGTH,
    };
    if value.len() < min_length {
        return false;
    }
    if value.iter().any(u8::is_ascii_whitespace) {
        let has_generated_word = || {
            !value[0].is_ascii_whitespace() && has_random_segment(value, MIN_RANDOM_SEGMENT_LENGTH)
        };
        return syntax == ValueSyntax::Quoted
            && match kind {
                CredentialNameKind::Password => is_passphrase(value) || has_generated_word(),
                CredentialNameKind::Secret => has_generated_word(),
                CredentialNameKind::Token | CredentialNameKind::Generic => false,
            };
    }
    if is_uuid(value) {
        return kind != CredentialNameKind::Generic && !value.starts_with(b"00000000");
    }
    let is_generated = is_random(value)
        || kind != CredentialNameKind::Generic
            && has_random_segment(value, MIN_RANDOM_SEGMENT_LENGTH);
    let may_be_chosen = matches!(
        kind,
        CredentialNameKind::Password | CredentialNameKind::Secret
    ) && syntax != ValueSyntax::Code;
    if !is_generated && !may_be_chosen
        || is_placeholder(value)
        || is_location(value)
        || is_expression(value, syntax)
    {
        return false;
    }
    if is_generated {
        return kind != CredentialNameKind::Generic || is_opaque_token(value);
    }
    let digit_count = value.iter().filter(|byte| byte.is_ascii_digit()).count();
    match syntax {
        ValueSyntax::Literal | ValueSyntax::Quoted if is_password_like(value) => {
            !is_variable_name(value)
        }
        ValueSyntax::Literal | ValueSyntax::Quoted
            if kind == CredentialNameKind::Password && digit_count == value.len() =>
        {
            true
        }
        ValueSyntax::Literal | ValueSyntax::Quoted => is_word_secret(value, kind),
        _ => {
            is_password_like(value)
                && !is_variable_name(value)
                && (digit_count > 1 || !has_credential_word(value))
        }
    }
}

/// Returns true if `value`, which has no digit or symbol to distinguish it from a word, is a credential.
fn is_word_secret(value: &[u8], kind: CredentialNameKind) -> bool {
    // `new-password` and `accessToken` name a credential. `secret` and `mysecretpassword` are weak
    // passwords.
    let names_credential = split_words(value).nth(1).is_some() && has_credential_word(value);
    (kind == CredentialNameKind::Password || value.len() >= MIN_SECRET_WORD_LENGTH)
        && value[0].is_ascii_alphanumeric()
        && value.iter().any(u8::is_ascii_alphabetic)
        && value.is_ascii()
        && !value.contains(&b'/')
        && !names_credential
        && !is_variable_name(value)
        && !has_technical_term(value)
}

/// Returns true if `value` has letters with a digit or a symbol, like `hunter2`, or is a long
/// number.
pub fn is_password_like(value: &[u8]) -> bool {
    let [_, interior @ .., _] = value else {
        return false;
    };
    let has_symbol = interior.iter().any(|byte| b"!@#$%^&*".contains(byte));
    let letter_count = value
        .iter()
        .filter(|byte| byte.is_ascii_alphabetic())
        .count();
    value.len() >= MIN_PASSWORD_LIKE_LENGTH
        && (has_symbol || value.iter().any(u8::is_ascii_digit))
        && (letter_count > 1 || value.iter().all(u8::is_ascii_digit))
        && !has_technical_term(value)
}

/// Returns true if `value` has a symbol that is common in passwords and rare in names.
pub fn has_password_symbol(value: &[u8]) -> bool {
    value.iter().any(|byte| b"!@#$%^&*".contains(byte))
}

/// Returns true if `value` starts like `$name` or `%s` but is a password, such as `$Zebra11!` or
/// `%Zebra11`.
fn is_password_with_sigil(value: &[u8]) -> bool {
    let (name, rest) = value
        .split_at(skip_bytes_forward(value, 1, usize::MAX, is_identifier_byte).min(value.len()));
    let is_literal = match value {
        [b'$', ..] => matches!(
            rest,
            [b'!' | b'#' | b'%' | b'^' | b'*' | b'@', ..] | [b'$' | b'?']
        ),
        [b'%', b'A'..=b'Z' | b'a'..=b'z', ..] => has_mixed_case(name) && !rest.contains(&b'%'),
        _ => false,
    };
    is_literal && name.iter().any(u8::is_ascii_lowercase) && value.iter().any(u8::is_ascii_digit)
}

fn has_technical_term(value: &[u8]) -> bool {
    (0..value.len()).any(|index| {
        let previous = get_previous_byte(value, index);
        let byte = value[index];
        let is_word_start = !previous.is_ascii_alphanumeric()
            || previous.is_ascii_lowercase() && byte.is_ascii_uppercase();
        let is_word_end = |end: usize| {
            !value[end - 1].is_ascii_alphabetic() || !get_byte(value, end).is_ascii_lowercase()
        };
        is_word_start && skip_any_prefix(value, index, TECHNICAL_TERMS).is_some_and(is_word_end)
    })
}

/// Returns true for a name such as `DB_PASSWORD`.
pub fn is_variable_name(value: &[u8]) -> bool {
    value.contains(&b'_')
        && is_upper_case(value)
        && value.iter().all(|&byte| is_identifier_byte(byte))
}

fn is_passphrase(value: &[u8]) -> bool {
    if is_random(value)
        && is_password_like(value)
        && value.iter().filter(|&&byte| byte == b' ').count() == 1
    {
        return value[0] != b' ' && !is_placeholder(value);
    }
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b" -_!@#".contains(byte);
    let is_label = value[0].is_ascii_uppercase() && !value.iter().any(u8::is_ascii_digit);
    value[0].is_ascii_alphanumeric()
        && !value.ends_with(b" ")
        && value.iter().all(is_plain)
        && !is_label
        && !split_words(value).any(|word| {
            is_any_of(word, MESSAGE_WORDS)
                || is_any_of(word, PLACEHOLDER_WORDS)
                || is_any_of(word, &["password"])
        })
}

/// Returns true if `value` has the alphabet of a generated token, and is not a hash, a public key
/// or an id.
fn is_opaque_token(value: &[u8]) -> bool {
    const PUBLIC_PREFIXES: &[&str] = &[
        "sha256",
        "sha512",
        "sha384",
        "sha1",
        "md5:",
        "AAAAB3Nza",
        "AAAAC3Nza",
        "AAAAE2Vj",
    ];
    let is_word = |segment: &[u8]| segment.len() >= 4 && segment.iter().all(u8::is_ascii_lowercase);
    let is_composite =
        !has_mixed_case(value) && value.split(|byte| b"/:-".contains(byte)).any(is_word);
    value
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-.~%:|".contains(byte))
        && (has_random_segment(value, MIN_RANDOM_SEGMENT_LENGTH)
            || has_mixed_case(value) && value.len() >= MIN_OPAQUE_TOKEN_LENGTH)
        && !is_composite
        && skip_any_prefix(value, 0, PUBLIC_PREFIXES).is_none()
}

/// Returns true for a mask, a variable reference, a template or a value such as `your-key-here`.
pub fn is_placeholder(value: &[u8]) -> bool {
    if skip_any_prefix(value, 0, &["[red", "${", "$(", "{{", "#{", "<%", "ENC["]).is_some()
        || contains_text(value, "EXAMPLE")
    {
        return true;
    }
    if has_random_segment(value, MIN_RANDOM_SEGMENT_LENGTH) || is_password_with_sigil(value) {
        return false;
    }
    let is_enclosed = matches!(
        value,
        [b'<', .., b'>']
            | [b'[', .., b']']
            | [b'{', .., b'}']
            | [b'(', .., b')']
            | [b'%', .., b'%']
            | [b'@', .., b'@']
            | [b'_', .., b'_']
    );
    let is_reference =
        matches!(value, [b'$', rest @ ..] if is_variable_name(rest) || !is_random(rest));
    let is_template = || {
        matches!(value, [b'<' | b'{' | b'%', ..])
            || [
                "${", "$(", "{{", "#{", "{}", "%s", "...", "…", "***", "xxx", "XXX", "••",
            ]
            .iter()
            .any(|part| contains_text(value, part))
            || value.contains(&b'{') && value.ends_with(b"}")
            || split_words(value)
                .any(|word| is_any_of(word, PLACEHOLDER_WORDS) || has_prefix_at(word, 0, "your"))
    };
    is_enclosed
        || is_reference
        || is_any_of(value, RESERVED_WORDS)
        || !is_random(value) && is_template()
}

/// Returns true for a path, a file name, a URL or a reference to a secret store.
pub fn is_location(value: &[u8]) -> bool {
    const PREFIXES: &[&str] = &[
        "./",
        "../",
        "~/",
        "arn:",
        "env:",
        "file:",
        "vault:",
        "projects/",
        "os.environ/",
    ];
    const EXTENSIONS: &[&str] = &[
        "pem", "key", "crt", "pub", "p12", "pfx", "jks", "json", "yaml", "yml", "toml", "txt",
        "env", "js", "ts", "py", "rs", "md", "html", "png", "jpg", "pdf", "csv", "der", "pk8",
        "gz", "zip",
    ];
    let is_base64 = || {
        has_mixed_case(value) && is_random(value) && !value.iter().any(|byte| b"._-".contains(byte))
    };
    let extension = value
        .iter()
        .rposition(|&byte| byte == b'.')
        .map(|index| &value[index + 1..]);
    value.starts_with(b"/") && !is_base64()
        || matches!(value, [_, b':', b'\\' | b'/', ..])
        || skip_any_prefix(value, 0, PREFIXES).is_some()
        || contains_text(value, "://")
        || extension.is_some_and(|extension| is_any_of(extension, EXTENSIONS))
}

/// Returns true for a call, an index, a generic type, a member access or a pattern.
fn is_expression(value: &[u8], syntax: ValueSyntax) -> bool {
    let may_be_call = syntax == ValueSyntax::Code && value.contains(&b'(');
    if !may_be_call
        && has_random_segment(value, MIN_RANDOM_SEGMENT_LENGTH)
        && value.iter().any(u8::is_ascii_digit)
    {
        return false;
    }
    let is_pattern = [
        "[a-", "[A-", "[0-", "[^", ".*", ".+", "\\w", "\\S", "\\s", "\\d", "\\|",
    ]
    .iter()
    .any(|part| contains_text(value, part));
    if syntax == ValueSyntax::Quoted {
        // The text between two strings, as in `"password="+password+"&"`.
        let is_concatenation = matches!(
            value,
            [b'+', .., b'+'] | [b'.', .., b'.'] | [b',' | b')' | b';' | b']' | b'|', ..]
        );
        return (is_concatenation || is_pattern) && !is_random(value);
    }
    let start = skip_bytes_forward(value, 0, 3, |byte| b"&*!@:([.".contains(&byte));
    let mut end = start;
    loop {
        end = skip_bytes_forward(value, end, usize::MAX, is_identifier_byte);
        match skip_any_prefix(value, end, &[".", "::", "->", "?.", "!."]) {
            Some(member_start) => end = member_start,
            None => break,
        }
    }
    let (path, rest) = value[start..].split_at(end - start);
    let is_path = path.first().is_some_and(|byte| !byte.is_ascii_digit());
    let has_member = !path.iter().all(|&byte| is_identifier_byte(byte));
    let is_closed = matches!(value, [.., b')' | b']' | b'>' | b'(' | b'[' | b'?']);
    let is_code = match rest {
        [b'(' | b'[' | b'<' | b'{', ..] | [b'!', b'(' | b'[', ..] => {
            // In code, no letter or digit follows a closing bracket, as one does in
            // `Ze(bra)12fish`.
            let continues_word = |byte: &u8| {
                byte.is_ascii_alphanumeric()
                    || syntax == ValueSyntax::Literal && b"!@#$".contains(byte)
            };
            let has_inner_brackets = is_password_like(value)
                && rest
                    .array_windows()
                    .any(|[left, right]| b")]}>".contains(left) && continues_word(right));
            is_closed
                || has_member
                || syntax == ValueSyntax::Code
                || !is_random(value) && !has_inner_brackets
        }
        [] | [b'?' | b'!'] if syntax == ValueSyntax::Literal => {
            has_member && !path.last().is_some_and(u8::is_ascii_digit)
        }
        [] | [b'?' | b'!'] => {
            let is_snake_case = path.contains(&b'_') && (!has_mixed_case(path) || !is_random(path));
            has_member
                || start > 0
                || is_snake_case && (is_random(path) || syntax == ValueSyntax::Code)
        }
        _ => has_member && !is_random(value) && !rest.starts_with(b"@"),
    };
    is_path && is_code || is_pattern && !is_random(value)
}
