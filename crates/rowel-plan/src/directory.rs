//! Directory listings whose errors are tolerated.

use std::fs::DirEntry;
use std::io::ErrorKind;
use std::path::Path;

/// Lists `directory`. Returns no entries if it cannot be listed, and logs any error other than a
/// missing directory.
pub fn list_entries_or_log(directory: &Path) -> Vec<DirEntry> {
    let log_error = |error: &std::io::Error| {
        if error.kind() != ErrorKind::NotFound {
            tracing::debug!(?directory, %error, "skipping directory entries that cannot be listed");
        }
    };
    match directory.read_dir().inspect_err(log_error) {
        Ok(entries) => entries
            .filter_map(|entry| entry.inspect_err(log_error).ok())
            .collect(),
        Err(_) => Vec::new(),
    }
}
