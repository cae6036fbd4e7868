//! The `sessions` table, as queries read it.

use std::collections::BTreeMap;
use std::ops::Range;

use rusqlite::Connection;

use crate::ids::SessionId;
use crate::source::HistorySource;
use crate::tables::read_source;

/// A session, and the part of it that a query selects.
#[derive(Debug)]
pub struct SessionRow {
    pub source: HistorySource,
    pub name: String,
    pub parent: Option<String>,
    pub subagent_type: Option<String>,
    pub cwd: Option<String>,
    pub project: Option<String>,
    pub started: Option<i64>,
    pub ended: Option<i64>,
    /// The run that the gateway recorded for a session of unlogged requests.
    pub run: Option<String>,
    pub is_selected: bool,
    /// The sorted time ranges in which the selected runs owned the session. `None` without a run
    /// filter.
    pub run_intervals: Option<Vec<Range<i64>>>,
}

impl SessionRow {
    /// Returns `path` relative to the session's working directory, or unchanged if it is outside.
    pub fn to_relative_path<'p>(&self, path: &'p str) -> &'p str {
        self.cwd
            .as_deref()
            .and_then(|cwd| path.strip_prefix(cwd)?.strip_prefix('/'))
            .unwrap_or(path)
    }
}

/// Loads every session, as selected, by row id.
pub fn load_session_rows(db: &Connection) -> rusqlite::Result<BTreeMap<SessionId, SessionRow>> {
    let query =
        "SELECT id, name, parent, agent, cwd, project, started, ended, run, source FROM sessions";
    let mut statement = db.prepare_cached(query)?;
    let rows = statement.query_map([], |row| {
        let (id, name, parent, subagent_type, cwd, project, started, ended, run) =
            row.try_into()?;
        let source = read_source(row, 9)?;
        Ok((
            id,
            SessionRow {
                source,
                name,
                parent,
                subagent_type,
                cwd,
                project,
                started,
                ended,
                run,
                is_selected: true,
                run_intervals: None,
            },
        ))
    })?;
    rows.collect()
}
