//! Classifies the name of a variable, field, header or option.

use std::ops::Range;

use super::bytes::{has_suffix, is_any_of};

/// What a name says about its value.
#[derive(Clone, Copy, PartialEq)]
pub enum CredentialNameKind {
    /// `password`, `DB_PASS`: the value may be an ordinary word.
    Password,
    /// `client_secret`, `api_key`, `GITHUB_TOKEN`: a credential that is usually generated.
    Secret,
    /// `token`, `STRIPE_KEY`, `password_for_staging`: a credential if the value is random or a
    /// UUID.
    Token,
    /// `key`, `auth`, `signature`: a credential if the value is long and random.
    Generic,
}

/// The name of a credential in the text.
pub struct CredentialName {
    pub range: Range<usize>,
    pub kind: CredentialNameKind,
}

/// These match the end of a word, as in `PGPASSWORD`.
const PASSWORD_SUFFIXES: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "passwort",
    "storepass",
    "keypass",
    "requirepass",
    "sshpass",
    "dbpass",
    "masterauth",
    "rootpw",
    "bindpw",
];
const SECRET_SUFFIXES: &[&str] = &[
    "secret",
    "apikey",
    "secretkey",
    "accesskey",
    "privatekey",
    "privkey",
    "authkey",
    "authtoken",
    "accesstoken",
    "apitoken",
];
const GENERIC_WORDS: &[&str] = &[
    "auth",
    "keys",
    "apikeys",
    "tokens",
    "secrets",
    "passwords",
    "pat",
    "sig",
    "signature",
    "salt",
    "pepper",
    "appkey",
    "jwt",
    "hmac",
];
/// These make `key` or `token` a credential.
const SECRET_QUALIFIERS: &[&str] = &[
    "api",
    "access",
    "secret",
    "private",
    "auth",
    "oauth",
    "account",
    "signing",
    "encryption",
    "master",
    "license",
    "refresh",
    "bearer",
    "bot",
    "admin",
    "subscription",
    "shared",
    "preshared",
];
/// These make `key`, `token` or `signature` a public value.
const PUBLIC_QUALIFIERS: &[&str] = &[
    "public",
    "pub",
    "publishable",
    "cache",
    "primary",
    "foreign",
    "sort",
    "partition",
    "idempotency",
    "object",
    "row",
    "lookup",
    "dedup",
    "page",
    "next",
    "continuation",
    "pagination",
    "cursor",
    "sync",
    "host",
    "gpg",
    "site",
    "s3",
    "websocket",
    "recv",
    "restore",
    "commit",
    "thought",
    "design",
    "color",
    "eos",
    "bos",
    "pad",
    "max",
];
/// With these, `pass` is an iteration or a verb, and `pwd` is a directory.
const NON_PASSWORD_QUALIFIERS: &[&str] = &[
    "first", "second", "third", "last", "next", "final", "single", "multi", "one", "two", "render",
    "shadow", "compute", "low", "high", "band", "by", "proxy", "fastcgi", "uwsgi", "grpc", "must",
    "should", "all", "tests", "will", "to", "current", "old", "orig", "original", "saved",
    "compiler", "per", "each",
];
/// These make the name a flag or an action.
const VERB_QUALIFIERS: &[&str] = &[
    "no", "ask", "with", "use", "has", "is", "show", "hide", "skip", "reset", "forgot", "change",
    "require", "prompt", "existing",
];
/// After the credential word, these select one of several credentials.
const VARIANT_WORDS: &[&str] = &[
    "prod",
    "production",
    "dev",
    "development",
    "staging",
    "stage",
    "test",
    "qa",
    "live",
    "local",
    "old",
    "new",
    "base",
    "data",
    "value",
    "b64",
    "base64",
    "hex",
    "admin",
    "root",
    "primary",
    "secondary",
    "backup",
    "ro",
    "rw",
    "v2",
    "confirmation",
];
/// After the credential word, these describe the credential and are not secret.
const ATTRIBUTE_WORDS: &[&str] = &[
    "id",
    "ids",
    "name",
    "names",
    "file",
    "path",
    "dir",
    "directory",
    "url",
    "uri",
    "endpoint",
    "host",
    "domain",
    "sock",
    "socket",
    "type",
    "kind",
    "length",
    "len",
    "size",
    "count",
    "limit",
    "hash",
    "sha",
    "sha1",
    "sha256",
    "digest",
    "checksum",
    "fingerprint",
    "thumbprint",
    "ref",
    "arn",
    "env",
    "var",
    "field",
    "label",
    "header",
    "prefix",
    "pattern",
    "regex",
    "format",
    "mode",
    "method",
    "provider",
    "algorithm",
    "version",
    "address",
    "user",
    "username",
    "email",
    "helper",
    "command",
    "cmd",
    "stdin",
    "ttl",
    "timeout",
    "expiry",
    "commit",
    "branch",
    "identifier",
    "audience",
    "issuer",
];

/// Yields the words of an identifier in snake case, kebab case or camel case.
pub fn split_words(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = name;
    std::iter::from_fn(move || {
        rest = &rest[rest.iter().position(u8::is_ascii_alphanumeric)?..];
        let is_word_end = |index: &usize| {
            let previous = rest[index - 1];
            let byte = rest[*index];
            let starts_capitalized_word =
                || rest.get(index + 1).is_some_and(u8::is_ascii_lowercase);
            !byte.is_ascii_alphanumeric()
                || byte.is_ascii_uppercase()
                    && (previous.is_ascii_lowercase() || starts_capitalized_word())
        };
        let word;
        (word, rest) = rest.split_at((1..rest.len()).find(is_word_end).unwrap_or(rest.len()));
        Some(word)
    })
}

/// Returns true if `name` has letters and all are upper case, like an environment variable.
pub fn is_upper_case(name: &[u8]) -> bool {
    name.iter().any(u8::is_ascii_uppercase) && !name.iter().any(u8::is_ascii_lowercase)
}

/// Returns true if a whole word of `text` denotes a credential.
pub fn has_credential_word(text: &[u8]) -> bool {
    const WORDS: &[&str] = &[
        "password",
        "passwd",
        "passphrase",
        "pass",
        "pwd",
        "pw",
        "secret",
        "token",
        "key",
        "apikey",
    ];
    split_words(text).any(|word| is_any_of(trim_digits(word), WORDS))
}

/// Returns true if the last word of `name` describes a credential, as in `TOKEN_FILE`.
pub fn has_attribute_suffix(name: &[u8]) -> bool {
    split_words(name)
        .last()
        .is_some_and(|word| is_any_of(word, ATTRIBUTE_WORDS))
}

/// Returns `None` if `name` does not denote a credential.
///
/// `previous_word` is the word before `name` in prose, as in "API key", or empty.
pub fn classify_name(name: &[u8], previous_word: &[u8]) -> Option<CredentialNameKind> {
    let mut kind = None;
    let mut qualifier = previous_word;
    for (index, word) in split_words(name).enumerate() {
        kind = match (
            classify_word(trim_digits(word), qualifier, index > 0, name),
            kind,
        ) {
            (Some(CredentialNameKind::Generic), Some(kind))
                if kind != CredentialNameKind::Generic =>
            {
                Some(CredentialNameKind::Token)
            }
            (Some(word_kind), _) => Some(word_kind),
            (None, None) => None,
            (None, _) if trim_digits(word).is_empty() || is_any_of(word, VARIANT_WORDS) => kind,
            (None, _) if is_any_of(word, ATTRIBUTE_WORDS) => None,
            (None, Some(CredentialNameKind::Password | CredentialNameKind::Secret)) => {
                Some(CredentialNameKind::Token)
            }
            (None, _) => is_upper_case(name).then_some(CredentialNameKind::Generic),
        };
        qualifier = word;
    }
    kind
}

fn classify_word(
    word: &[u8],
    qualifier: &[u8],
    is_compound: bool,
    name: &[u8],
) -> Option<CredentialNameKind> {
    let has_any_suffix = |suffixes: &[&str]| suffixes.iter().any(|suffix| has_suffix(word, suffix));
    let is_token = has_suffix(word, "token");
    let kind = if has_any_suffix(PASSWORD_SUFFIXES) {
        CredentialNameKind::Password
    } else if is_any_of(word, &["pass", "pwd", "pw"]) {
        let is_ambiguous = !is_compound && word.len() == "pass".len()
            || is_any_of(qualifier, NON_PASSWORD_QUALIFIERS);
        if is_ambiguous {
            CredentialNameKind::Token
        } else {
            CredentialNameKind::Password
        }
    } else if has_any_suffix(SECRET_SUFFIXES) || is_any_of(word, &["authorization", "psk"]) {
        CredentialNameKind::Secret
    } else if is_any_of(word, &["credential", "credentials", "creds", "bearer"])
        || has_any_suffix(&["pass", "pwd"])
    {
        CredentialNameKind::Token
    } else if !is_token && !is_any_of(word, &["key"]) {
        return (is_any_of(word, GENERIC_WORDS) && !is_any_of(qualifier, PUBLIC_QUALIFIERS))
            .then_some(CredentialNameKind::Generic);
    } else if is_any_of(qualifier, PUBLIC_QUALIFIERS) {
        return None;
    } else if is_any_of(qualifier, SECRET_QUALIFIERS)
        || is_token && is_compound && is_upper_case(name)
    {
        CredentialNameKind::Secret
    } else if is_token || is_compound && is_upper_case(name) {
        CredentialNameKind::Token
    } else {
        return Some(CredentialNameKind::Generic);
    };
    Some(if is_compound && is_any_of(qualifier, VERB_QUALIFIERS) {
        CredentialNameKind::Token
    } else {
        kind
    })
}

fn trim_digits(word: &[u8]) -> &[u8] {
    &word[..word
        .iter()
        .rposition(|byte| !byte.is_ascii_digit())
        .map_or(0, |index| index + 1)]
}
