//! Where an agent writes its logs, and how the history interprets them.

use std::path::{Path, PathBuf};

use rowel_store::Environment;

use crate::paths::{expand_pattern, get_file_name};

/// The location and properties of an agent's logs. Its reader in `rowel-history` parses them.
pub struct HistoryProfile {
    /// Returns every directory or file where the agent may store logs, whether or not it exists.
    pub list_log_roots: fn(&Environment) -> Vec<PathBuf>,
    /// Classifies an entry under a log root. The path of a file has no compression suffix.
    pub classify_log_entry: fn(path: &Path, is_directory: bool) -> LogEntryKind,
    /// The coarsest resolution of the timestamps in its logs, in milliseconds.
    pub timestamp_resolution_ms: i64,
    /// Whether its subscription has a five-hour and a weekly rate-limit window.
    pub has_subscription_windows: bool,
}

impl HistoryProfile {
    /// Creates the profile of an agent whose logs are the `.jsonl` files under its roots.
    pub(crate) const fn new(list_log_roots: fn(&Environment) -> Vec<PathBuf>) -> Self {
        Self {
            list_log_roots,
            classify_log_entry: classify_jsonl_entry,
            timestamp_resolution_ms: 1,
            has_subscription_windows: false,
        }
    }
}

/// The classification of a file or directory under a log root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogEntryKind {
    /// A file or directory that the agent's reader parses as one log.
    Log,
    /// A directory that may contain logs.
    Directory,
    /// Neither a log nor a directory to search.
    Other,
}

impl LogEntryKind {
    pub(crate) fn from_is_log(is_log: bool) -> Self {
        if is_log { Self::Log } else { Self::Other }
    }
}

fn classify_jsonl_entry(path: &Path, is_directory: bool) -> LogEntryKind {
    if is_directory {
        LogEntryKind::Directory
    } else {
        LogEntryKind::from_is_log(get_file_name(path).ends_with(".jsonl"))
    }
}

/// Expands each of `patterns` under the home directory.
pub(crate) fn find_in_home(environment: &Environment, patterns: &[&str]) -> Vec<PathBuf> {
    find_in_directories(std::slice::from_ref(&environment.home), patterns)
}

/// Expands each of `patterns` under the data directories of desktop applications, on macOS and
/// Linux.
pub(crate) fn find_in_application_data(
    environment: &Environment,
    patterns: &[&str],
) -> Vec<PathBuf> {
    let directories = [
        environment.home.join("Library/Application Support"),
        environment.get_config_home(),
    ];
    find_in_directories(&directories, patterns)
}

/// Expands each of `patterns` under each of `directories`.
pub(crate) fn find_in_directories(directories: &[PathBuf], patterns: &[&str]) -> Vec<PathBuf> {
    directories
        .iter()
        .flat_map(|directory| {
            patterns
                .iter()
                .flat_map(|pattern| expand_pattern(directory, pattern))
        })
        .collect()
}
