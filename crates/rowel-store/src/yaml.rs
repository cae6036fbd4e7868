//! YAML 1.2, as spur and dsh parse it: `yes` and `no` are strings.

use serde::de::DeserializeOwned;

/// Returns the parser options. Errors contain no snippet of the file, which could hold a key.
pub fn build_options() -> serde_saphyr::Options {
    serde_saphyr::options! { strict_booleans: true, with_snippet: false }
}

/// Parses `text`, or returns the parser's error message.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str_with_options(text, build_options()).map_err(|error| error.to_string())
}
