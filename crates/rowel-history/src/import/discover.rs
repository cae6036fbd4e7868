//! Finds logs and computes a fingerprint of each, so that unchanged logs need not be opened.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use foldhash::HashSet;
use rowel_agents::paths::get_file_name;
use rowel_agents::{LogEntryKind, get_definition};
use rowel_core::Agent;
use rowel_policy::Settings;
use rowel_store::Environment;
use walkdir::{DirEntry, WalkDir};

use super::request::ImportRequest;
use crate::Error;
use crate::readers::{READERS_VERSION, strip_compression_suffix};
use crate::records::RecordKey;
use crate::tables::read_agent;

/// Large enough that waking the metadata thread costs little compared with the system calls of a
/// batch.
const METADATA_BATCH_SIZE: usize = 32;

#[derive(Debug)]
pub struct LogFile {
    pub source: Agent,
    pub path: PathBuf,
    /// `path` as it is stored.
    pub name: String,
    pub fingerprint: RecordKey,
    pub byte_count: u64,
    pub modified: i64,
}

#[derive(Debug, Default)]
pub struct DiscoveredLogs {
    pub logs: Vec<LogFile>,
    pub searched: Vec<(Agent, PathBuf)>,
    /// One for each directory that cannot be listed.
    pub warnings: Vec<String>,
}

/// Finds the logs that `request` selects. Fails if it names a source or path that has none.
pub fn find_logs(
    request: &ImportRequest,
    environment: &Environment,
    settings: &Settings,
) -> Result<DiscoveredLogs, Error> {
    let skipped_agents = &settings.history.skip;
    let is_selected = |source: &Agent| {
        request
            .source
            .map_or(!skipped_agents.contains(source), |requested| {
                requested == *source
            })
    };
    let sources = Agent::ALL.into_iter().filter(is_selected);
    let list_roots = |environment: &Environment, settings: &Settings| -> Vec<_> {
        let list_agent_roots = |source| {
            rowel_agents::list_log_roots(source, environment, settings)
                .into_iter()
                .map(move |root| (source, root))
        };
        sources.clone().flat_map(list_agent_roots).collect()
    };
    let explicit_path = request
        .file
        .as_ref()
        .or(request.root.as_ref())
        .map(|path| environment.resolve_path(path));
    let searched = match explicit_path {
        None => list_roots(environment, settings),
        Some(path) if !path.exists() => return Err(Error::PathNotFound(path)),
        // A copy of a whole home directory, or else one agent's directory or file.
        Some(path) => match list_roots(&Environment::new(&path, "/"), &Settings::default()) {
            roots if roots.iter().any(|(_, root)| root.exists()) => roots,
            _ => match request
                .source
                .or_else(|| infer_agent(&path, list_roots(environment, settings)))
            {
                Some(source) => vec![(source, path)],
                None => return Err(Error::UnknownAgent(path)),
            },
        },
    };

    let mut discovered = scan_roots(&searched, request.modified_since);
    // One root may lie inside another.
    let mut seen = HashSet::default();
    discovered
        .logs
        .retain(|log| seen.insert(RecordKey::from_text(&log.name)));
    if discovered.logs.is_empty()
        && (request.source.is_some() || request.root.is_some() || request.file.is_some())
    {
        let source_name = request
            .source
            .map_or("agents'".into(), |source| source.to_string());
        return Err(Error::NoLogs {
            source_name,
            searched_paths: searched.into_iter().map(|(_, root)| root).collect(),
        });
    }
    Ok(DiscoveredLogs {
        searched,
        ..discovered
    })
}

/// Returns the logs of [`super::ImportScope::PendingText`] that still exist.
pub fn find_pending_text(
    db: &rusqlite::Connection,
    skipped_agents: &[Agent],
) -> rusqlite::Result<DiscoveredLogs> {
    // The checkpoints differ if an import of usage was killed in the middle of the log.
    let mut statement = db.prepare(
        "SELECT source, path FROM logs WHERE source != 'gateway' AND (text_stamp IS NULL OR text_stamp != facts_stamp
             OR (SELECT count(DISTINCT state) FROM checkpoints WHERE log = id) > 1)",
    )?;
    let mut discovered = DiscoveredLogs::default();
    for row in statement.query_map([], |row| {
        Ok((read_agent(row, 0)?, row.get::<_, String>(1)?))
    })? {
        let (source, path) = row?;
        let path = PathBuf::from(path);
        let is_directory = path.is_dir();
        if !skipped_agents.contains(&source) && (is_directory || path.is_file()) {
            discovered.logs.extend(stat_log(source, path, is_directory));
        }
    }
    Ok(discovered)
}

/// Returns the agent whose log root contains `path`, or after which an ancestor directory is named.
fn infer_agent(path: &Path, roots: Vec<(Agent, PathBuf)>) -> Option<Agent> {
    let root_agent = roots
        .into_iter()
        .find(|(_, root)| path.starts_with(root))
        .map(|(source, _)| source);
    let parse_directory_name = |directory| {
        get_file_name(directory)
            .trim_start_matches('.')
            .trim_end_matches("-cli")
            .parse()
            .ok()
    };
    root_agent.or_else(|| path.ancestors().find_map(parse_directory_name))
}

/// Lists the logs under `roots` that were modified at or after `since`. A second thread reads their
/// metadata.
fn scan_roots(roots: &[(Agent, PathBuf)], since: Option<i64>) -> DiscoveredLogs {
    std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel::<Vec<(Agent, DirEntry)>>();
        let metadata_reader = scope.spawn(move || {
            let logs = receiver
                .into_iter()
                .flatten()
                .filter_map(|(source, entry)| {
                    let is_directory = entry.file_type().is_dir();
                    stat_log(source, entry.into_path(), is_directory)
                });
            logs.filter(|log| since.is_none_or(|since| log.modified >= since))
                .collect()
        });
        let mut batch = Vec::new();
        let mut warnings = Vec::new();
        let mut seen = HashSet::default();
        for (source, root) in roots {
            let root = match root.canonicalize() {
                Ok(root) => root,
                Err(error) => {
                    tracing::debug!(agent = %source, ?root, %error, "skipping a missing or inaccessible log root");
                    continue;
                }
            };
            if !seen.insert(root.clone()) {
                continue;
            }
            tracing::debug!(agent = %source, ?root, "scanning a log root");
            walk_root(*source, &root, since, &mut warnings, |entry| {
                batch.push((*source, entry));
                if batch.len() == METADATA_BATCH_SIZE {
                    _ = sender.send(std::mem::take(&mut batch));
                }
            });
        }
        // A send fails only after a panic of the receiver, which `join` reports.
        _ = sender.send(batch);
        drop(sender);
        let logs = metadata_reader
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        DiscoveredLogs {
            logs,
            warnings,
            ..DiscoveredLogs::default()
        }
    })
}

/// Calls `visit` with each log under `root`, and adds a warning for each directory that cannot be
/// listed.
pub fn walk_root(
    source: Agent,
    root: &Path,
    since: Option<i64>,
    warnings: &mut Vec<String>,
    mut visit: impl FnMut(DirEntry),
) {
    let classify_entry = get_definition(source).history.classify_log_entry;
    let mut entries = WalkDir::new(root).follow_links(true).into_iter();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let is_denied = error
                    .io_error()
                    .is_some_and(|cause| cause.kind() == std::io::ErrorKind::PermissionDenied);
                if is_denied {
                    warnings.push(error.to_string());
                } else {
                    tracing::debug!(%error, os_error = error.io_error().map(tracing::field::display), "skipping an unreadable directory entry");
                }
                continue;
            }
        };
        let is_directory = entry.file_type().is_dir();
        let uncompressed_path = if is_directory {
            entry.path()
        } else {
            strip_compression_suffix(entry.path())
        };
        let kind = match classify_entry(uncompressed_path, is_directory) {
            // An explicitly requested path is read regardless of its name.
            LogEntryKind::Other if entry.depth() == 0 && is_directory => LogEntryKind::Directory,
            LogEntryKind::Other if entry.depth() == 0 => LogEntryKind::Log,
            kind => kind,
        };
        if is_directory
            && (kind != LogEntryKind::Directory
                || since.is_some_and(|since| is_session_older_than(entry.path(), since)))
        {
            entries.skip_current_dir();
        }
        // Opening a pipe would hang.
        if kind == LogEntryKind::Log && (is_directory || entry.file_type().is_file()) {
            visit(entry);
        }
    }
}

/// Returns whether the session log next to `directory` was last modified before `since`. Most
/// directories hold that session's subagent logs, which change only when it does.
fn is_session_older_than(directory: &Path, since: i64) -> bool {
    directory
        .with_added_extension("jsonl")
        .metadata()
        .is_ok_and(|log| log.mtime() < since / 1000)
}

/// Reads the metadata of the log at `path`. Returns `None` if it is missing or inaccessible.
pub fn stat_log(source: Agent, path: PathBuf, is_directory: bool) -> Option<LogFile> {
    let name = crate::json::decode_utf8_lossy(path.as_os_str().as_encoded_bytes()).into_owned();
    let mut log = LogFile {
        source,
        name,
        fingerprint: RecordKey(READERS_VERSION),
        byte_count: 0,
        modified: 0,
        path,
    };
    if is_directory {
        for entry in ok_or_log_skip(log.path.read_dir(), &log.path)? {
            if let Some(metadata) =
                ok_or_log_skip(entry.and_then(|entry| entry.metadata()), &log.path)
            {
                log.add_file_metadata(&metadata);
            }
        }
        return Some(log);
    }
    log.add_file_metadata(&ok_or_log_skip(log.path.metadata(), &log.path)?);
    if log
        .path
        .extension()
        .is_some_and(|extension| extension == "db" || extension == "sqlite")
    {
        // A read-only connection also creates an empty write-ahead log.
        let wal = log
            .path
            .with_file_name(format!("{}-wal", get_file_name(&log.path)))
            .metadata();
        if let Ok(wal) = wal
            && wal.len() > 0
        {
            log.add_file_metadata(&wal);
        }
    }
    Some(log)
}

/// Returns the value of `result`, or logs why `path` is skipped. A missing file is not logged.
fn ok_or_log_skip<T>(result: std::io::Result<T>, path: &Path) -> Option<T> {
    if let Err(error) = &result
        && error.kind() != std::io::ErrorKind::NotFound
    {
        tracing::debug!(?path, %error, "skipping a path whose metadata cannot be read");
    }
    result.ok()
}

impl LogFile {
    /// Adds `file` to the fingerprint, size and modification time. The fingerprint is a sum,
    /// because directory order is unspecified.
    fn add_file_metadata(&mut self, file: &Metadata) {
        let fingerprint = RecordKey(file.len() as i64)
            .with_number(file.mtime())
            .with_number(file.mtime_nsec());
        self.fingerprint = RecordKey(self.fingerprint.0.wrapping_add(fingerprint.0));
        self.byte_count += file.len();
        self.modified = self.modified.max(file.mtime().clamp(0, 1 << 34) * 1000);
    }
}
