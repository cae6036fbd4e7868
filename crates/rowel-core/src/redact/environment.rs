//! Selects the credentials among environment variables.

use itertools::Itertools;

use super::decode::{EscapeEncoding, decode_text};
use super::name::{classify_name, has_attribute_suffix, split_words};
use super::search::find_secrets;
use super::value::is_location;
use crate::is_credential_name;

/// Returns the distinct credentials in `variables`, which are pairs of a name and a value.
///
/// A credential is the value of a variable that is named like one, or the secret inside a URL or a
/// connection string. Paths, public keys and attributes such as `TOKEN_FILE` or `AUTH_USER` are
/// not.
pub fn find_credential_values<'a>(
    variables: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Vec<String> {
    let mut values = Vec::new();
    for (name, value) in variables {
        let value = value.trim();
        if value.contains("://")
            || value.contains("@tcp(")
            || value.contains(';') && value.contains('=')
        {
            for finding in find_secrets(value) {
                let secret = &value[finding.range];
                values.push(secret.to_owned());
                let decoded = decode_text(secret.as_bytes(), EscapeEncoding::EscapesAndPercent);
                values.extend(decoded.and_then(|bytes| String::from_utf8(bytes).ok()));
            }
        }
        if is_credential_variable(name) && !is_location(value.as_bytes()) {
            values.push(value.to_owned());
            if name.to_ascii_uppercase().ends_with("KEYS") {
                values.extend(value.split(',').map(|key| key.trim().to_owned()));
            }
        }
    }
    values
        .into_iter()
        .filter(|value| !value.is_empty())
        .unique()
        .collect()
}

fn is_credential_variable(name: &str) -> bool {
    let name_bytes = name.as_bytes();
    // `classify_name` knows the public keys, such as `CACHE_KEY`, but not these two words.
    let is_cookie_or_dsn = split_words(name_bytes)
        .any(|word| word.eq_ignore_ascii_case(b"cookie") || word.eq_ignore_ascii_case(b"dsn"));
    (is_credential_name(name) || name.ends_with("_PW"))
        && !has_attribute_suffix(name_bytes)
        && (is_cookie_or_dsn || classify_name(name_bytes, &[]).is_some())
}
