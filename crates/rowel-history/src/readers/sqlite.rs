//! Reads an agent's own database, without changing it, one changed session at a time.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Row};
use serde::{Deserialize, Serialize};

use super::{Checkpoint, READERS_VERSION, ReadError};
use crate::json::decode_utf8_lossy;
use crate::recorder::{LogRecorder, ParseStats, RecorderState};
use crate::records::RecordKey;

/// Opens the database in a read transaction, so that a running agent's partial turn is not visible.
pub fn open_snapshot(path: &Path) -> rusqlite::Result<Connection> {
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    database.busy_timeout(Duration::from_secs(5))?;
    database.execute_batch("BEGIN")?;
    Ok(database)
}

/// Reports a database that has none of the expected tables, unless its agent has yet to create any.
pub fn report_unknown_schema(
    database: &Connection,
    recorder: &mut LogRecorder,
) -> rusqlite::Result<()> {
    if database
        .prepare("SELECT 1 FROM sqlite_schema")?
        .exists([])?
    {
        recorder.record_parse_error("no table in a known format");
    }
    Ok(())
}

pub fn has_table(database: &Connection, table: &str) -> rusqlite::Result<bool> {
    database.table_exists(None, table)
}

/// Returns the text in `column`. Any other type reads as empty, so that one invalid row does not
/// fail the import.
pub fn get_text<'r>(row: &'r Row, column: usize) -> Cow<'r, str> {
    decode_utf8_lossy(
        row.get_ref(column)
            .ok()
            .and_then(|value| value.as_bytes().ok())
            .unwrap_or_default(),
    )
}

#[derive(Default, Serialize, Deserialize)]
struct DatabaseCheckpoint {
    version: i64,
    #[serde(rename = "tally")]
    stats: ParseStats,
    signatures: BTreeMap<String, RecordKey>,
}

/// Calls `read_session` for each session that changed since `checkpoint`.
///
/// Each of `queries` selects a session's id and a signature that changes whenever the session does.
pub fn read_changed_sessions(
    database: &Connection,
    queries: &[&str],
    checkpoint: Option<&str>,
    recorder: &mut LogRecorder,
    mut read_session: impl FnMut(&str, &mut LogRecorder) -> Result<(), ReadError>,
) -> Result<Checkpoint, ReadError> {
    let previous =
        checkpoint.and_then(|state| serde_json::from_str::<DatabaseCheckpoint>(state).ok());
    let previous = previous.filter(|previous| previous.version == READERS_VERSION);
    if checkpoint.is_some() && previous.is_none() {
        tracing::debug!("checkpoint is invalid or outdated; reading every session");
    }
    let previous = previous.unwrap_or_default();
    let mut signatures = BTreeMap::<String, RecordKey>::new();
    for query in queries {
        let mut statement = database.prepare(query)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let signature = signatures.entry(get_text(row, 0).into()).or_default();
            *signature = signature.with_text(&get_text(row, 1));
        }
    }
    recorder.state.stats = previous.stats;
    for (session, _) in signatures
        .iter()
        .filter(|(id, signature)| previous.signatures.get(*id) != Some(signature))
    {
        recorder.state = RecorderState::from_previous(&recorder.state);
        read_session(session, recorder)?;
        if recorder.is_full() {
            recorder.flush_batch(None)?;
        }
    }
    let stats = recorder.state.stats.clone();
    Ok(Some(serde_json::to_string(&DatabaseCheckpoint {
        version: READERS_VERSION,
        stats,
        signatures,
    })?))
}
