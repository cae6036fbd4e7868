//! Strips large values from a line before it is parsed.
//!
//! Tool output is most of a log. A JSON parser stops at each escape in it, while its end can be
//! found by scanning for quotes alone. A line with unexpected formatting is parsed whole.

use std::borrow::Cow;

use memchr::memmem::Finder;
use rowel_wire::json::find_closing_quote;

/// Replaces each stripped value.
pub const PLACEHOLDER: &str = "0";
/// For a shorter line, the copy costs more than it saves.
const MIN_LINE_BYTES: usize = 1000;

/// Replaces the value after each of `keys`, in order. Returns the stripped line and the first key's
/// value.
///
/// A key includes its quotes and colon, so it cannot match inside a string.
pub fn strip_large_values<'l>(line: &'l str, keys: &[Finder]) -> (Cow<'l, str>, Option<&'l str>) {
    let mut stripped = String::new();
    let mut rest = line;
    let mut first_value = None;
    for (key_index, key) in keys
        .iter()
        .enumerate()
        .filter(|_| line.len() >= MIN_LINE_BYTES)
    {
        let Some(start) = key
            .find(rest.as_bytes())
            .map(|offset| offset + key.needle().len())
        else {
            continue;
        };
        let Some(length) = find_value_length(&rest.as_bytes()[start..]) else {
            continue;
        };
        stripped.reserve(MIN_LINE_BYTES.saturating_sub(stripped.len()));
        stripped.extend([&rest[..start], PLACEHOLDER]);
        first_value = first_value.or((key_index == 0).then(|| &rest[start..start + length]));
        rest = &rest[start + length..];
    }
    (
        if stripped.is_empty() {
            line.into()
        } else {
            (stripped + rest).into()
        },
        first_value,
    )
}

/// Returns the length of the string, array or object at the start of `json`, or `None` if it is
/// unterminated.
fn find_value_length(json: &[u8]) -> Option<usize> {
    let mut offset = 0;
    let mut depth = 0_usize;
    loop {
        match json.get(offset)? {
            b'"' => offset += find_closing_quote(&json[offset + 1..])? + 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.checked_sub(1)?,
            _ if depth == 0 => return None,
            _ => {}
        }
        offset += 1;
        if depth == 0 {
            return Some(offset);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

        #[test]
        fn strips_only_values_of_given_keys(text in r#"([\\"{}\[\]é\n]|"b":|"c":){0,12}"#, truncated_byte_count in 1..60_usize) {
            let padding = "x".repeat(MIN_LINE_BYTES);
            let line = json!({"a": [padding, text], "b": text, "c": {"d": [text, {}]}, "e": text}).to_string();
            let keys = [r#""b":"#, r#""c":"#].map(Finder::new);
            let (stripped, first_value) = strip_large_values(&line, &keys);
            prop_assert_eq!(stripped.parse::<Value>().unwrap(), json!({"a": [padding, text], "b": 0, "c": 0, "e": text}));
            prop_assert_eq!(first_value.unwrap(), json!(text).to_string());

            let truncated = &line[..line.floor_char_boundary(line.len() - truncated_byte_count)];
            prop_assert!(strip_large_values(truncated, &keys).0.parse::<Value>().is_err());
        }
    }
}
