//! The result of an import.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rowel_core::Agent;
use serde::Serialize;

use crate::error::Error;
use crate::source::HistorySource;

/// The result of [`History::import`](crate::History::import).
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ImportSummary {
    /// The counts for each source that has logs.
    pub sources: BTreeMap<Agent, SourceImportCounts>,
    /// The log roots searched for each source.
    pub searched: BTreeMap<Agent, Vec<PathBuf>>,
    /// Unreadable directories, followed by logs with parse errors.
    pub warnings: Vec<String>,
    /// The number of leading `warnings` that are about directories.
    #[serde(skip)]
    pub(super) directory_warning_count: usize,
    #[serde(skip)]
    pub(super) unrecognized_logs: BTreeMap<Agent, Vec<String>>,
    #[serde(skip)]
    pub(super) has_yielded: bool,
}

/// The counts of one agent in an import.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceImportCounts {
    pub logs: usize,
    pub logs_read: usize,
    pub new_requests: i64,
    pub new_tool_calls: i64,
}

impl ImportSummary {
    /// Fails if one of `sources` has logs and none of them could be parsed. An empty `sources`
    /// means all.
    pub fn check_formats_recognized(&self, sources: &[HistorySource]) -> Result<(), Error> {
        match self
            .unrecognized_logs
            .iter()
            .find(|&(&agent, _)| sources.is_empty() || sources.contains(&agent.into()))
        {
            Some((&agent, examples)) => Err(Error::UnrecognizedFormat {
                agent,
                examples: examples.clone(),
            }),
            None => Ok(()),
        }
    }

    /// Appends the warnings about unreadable directories. Query results already report logs with
    /// parse errors.
    pub fn append_directory_warnings(&self, warnings: &mut Vec<String>) {
        warnings.extend_from_slice(&self.warnings[..self.directory_warning_count]);
    }
}
