//! Recursive directory listings.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// Returns all files under `directory`, recursively, sorted by name.
pub fn list_files(directory: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(directory)
        .sort_by_file_name()
        .into_iter()
        .map(Result::unwrap);
    entries
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| entry.into_path())
        .collect()
}
