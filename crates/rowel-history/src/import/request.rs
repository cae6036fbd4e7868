//! The parameters of an import.

use std::path::PathBuf;

use rowel_core::Agent;

use crate::records::ImportDepth;

/// Which logs an import considers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImportScope {
    /// Those in the agents' directories, or under the request's `root` or `file`.
    Discovered,
    /// Those whose usage an earlier import has read further than their text.
    PendingText,
}

/// What an import does about another import that runs at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContentionPolicy {
    /// Blocks until the other import ends.
    Wait,
    /// Reads nothing if another import is running.
    Skip,
    /// Blocks, and stops early once another import is waiting.
    Yield,
}

/// Whether an import resumes from checkpoints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ImportMode {
    /// Reads each log from its checkpoint.
    #[default]
    Incremental,
    /// Reads every log from its start.
    Full,
}

/// The parameters of [`History::import`](crate::History::import).
#[derive(Clone, Debug)]
pub struct ImportRequest {
    /// Imports only this source. `None` for every agent that the settings do not skip.
    pub source: Option<Agent>,
    /// A directory to search instead of the default log roots.
    pub root: Option<PathBuf>,
    /// A single log to import. Takes precedence over `root`.
    pub file: Option<PathBuf>,
    /// Whether to resume from checkpoints.
    pub mode: ImportMode,
    /// Whether to store message text as well as usage.
    pub depth: ImportDepth,
    /// Imports only logs modified since this time, in Unix milliseconds.
    pub modified_since: Option<i64>,
    /// Which logs to consider.
    pub log_set: ImportScope,
    /// What to do if another import is running.
    pub contention: ContentionPolicy,
}

impl ImportRequest {
    /// Creates a request for an incremental import of every agent's logs.
    pub fn new(depth: ImportDepth) -> Self {
        Self {
            source: None,
            root: None,
            file: None,
            mode: ImportMode::Incremental,
            depth,
            modified_since: None,
            log_set: ImportScope::Discovered,
            contention: ContentionPolicy::Wait,
        }
    }
}
