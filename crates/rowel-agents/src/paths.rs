//! Path helpers for locating logs and the files next to them.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// Returns the last component of `path`, or an empty string if it is missing or not UTF-8.
pub fn get_file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// Returns the file name up to its first dot.
pub fn get_file_stem(path: &Path) -> &str {
    get_file_name(path).split('.').next().unwrap_or_default()
}

/// Returns the directory that is `levels` above `path`.
pub fn get_ancestor(path: &Path, levels: usize) -> &Path {
    path.ancestors().nth(levels).unwrap_or(Path::new(""))
}

/// Returns the sorted entries of `directory`, or none if it cannot be read.
pub fn list_directory(directory: &Path) -> Vec<PathBuf> {
    let entries = match directory.read_dir() {
        Ok(entries) => entries,
        Err(error) => {
            if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
                tracing::debug!(?directory, %error, "skipping an unreadable directory");
            }
            return Vec::new();
        }
    };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Returns the existing paths under `base` that match `pattern`, whose components may end in `*`.
pub fn expand_pattern(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = vec![base.to_owned()];
    for component in pattern.split('/') {
        paths = match component.strip_suffix('*') {
            Some(prefix) => {
                let entries = paths.iter().flat_map(|directory| list_directory(directory));
                entries
                    .filter(|entry| get_file_name(entry).starts_with(prefix))
                    .collect()
            }
            None => paths
                .iter()
                .map(|directory| directory.join(component))
                .collect(),
        };
    }
    paths.retain(|path| path.exists());
    paths
}
