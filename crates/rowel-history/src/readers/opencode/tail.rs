//! Reads the latest messages of a few sessions, at a cost that does not depend on the others.

use std::collections::BTreeMap;

use super::SessionTables;
use crate::readers::{Checkpoint, ReadError};
use crate::recorder::{LogRecorder, RecorderState, SessionFilter};

/// Reads what the sessions of `filter` and their subagents have gained since `checkpoint`, which has
/// the creation time of each session's last message.
///
/// That message is read again, because its parts change without a change of its update time.
pub fn read_session_tails(
    tables: &SessionTables,
    filter: &SessionFilter,
    checkpoint: Option<&str>,
    recorder: &mut LogRecorder,
) -> Result<Checkpoint, ReadError> {
    let previous_times: BTreeMap<String, i64> =
        checkpoint.map_or(Ok(BTreeMap::new()), serde_json::from_str)?;
    let mut times = BTreeMap::new();
    let mut pending: Vec<_> = filter.sessions.iter().cloned().collect();
    while let Some(id) = pending.pop() {
        if times.contains_key(&id) {
            continue;
        }
        pending.extend(list_subagents(tables, &id)?);
        let previous_time = previous_times.get(&id).copied().unwrap_or(filter.start);
        recorder.state = RecorderState::from_previous(&recorder.state);
        let time = tables.read_session(&id, previous_time, recorder)?;
        times.insert(
            id,
            time.map_or(previous_time, |time| time.max(previous_time)),
        );
    }
    Ok(Some(serde_json::to_string(&times)?))
}

fn list_subagents(tables: &SessionTables, parent: &str) -> rusqlite::Result<Vec<String>> {
    let mut ids = Vec::new();
    for &table in &tables.sessions {
        if tables.database.column_exists(None, table, "parent_id")? {
            let query = format!("SELECT id FROM {table} WHERE parent_id = ?");
            let mut statement = tables.database.prepare_cached(&query)?;
            for id in statement.query_map([parent], |row| row.get(0))? {
                ids.push(id?);
            }
        }
    }
    Ok(ids)
}
