//! Reads project files whose absence or corruption must not fail a run.

use std::io::{self, ErrorKind};
use std::path::Path;

use rowel_core::StrExt;

/// Returns the content that was read from `path`, or `None` after an error.
///
/// Any error other than a missing file is logged.
pub fn ok_or_log<T>(result: io::Result<T>, path: &Path) -> Option<T> {
    match result {
        Ok(content) => Some(content),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => {
            tracing::debug!(?path, kind = %error.kind(), "skipping an unreadable file");
            None
        }
    }
}

/// Parses `text`, the content of the file at `path`. Empty or invalid text yields `null`.
pub fn parse_json_or_null(text: &str, path: &Path) -> serde_json::Value {
    serde_json::from_str(text.strip_bom()).unwrap_or_else(|error| {
        if !text.is_empty() {
            tracing::debug!(?path, line = error.line(), category = ?error.classify(), "skipping invalid JSON");
        }
        serde_json::Value::Null
    })
}
