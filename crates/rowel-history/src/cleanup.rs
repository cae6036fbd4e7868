//! Deletes the rows of sessions and logs that no longer have records.

use std::path::Path;

use rusqlite::Connection;

use crate::ids::{LogId, SessionId};
use crate::records::{EventRecord, MessageText, RequestRecord, ToolCallRecord};
use crate::tables::TableRecord;

/// Returns the ids of the logs whose records are all forgotten and whose files no longer exist.
fn list_forgotten_logs(db: &Connection) -> rusqlite::Result<Vec<LogId>> {
    let mut statement = db.prepare_cached("SELECT id, path FROM logs WHERE is_forgotten")?;
    let logs: Vec<(LogId, String)> = statement
        .query_map([], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    Ok(logs
        .into_iter()
        .filter(|(_, path)| !Path::new(path).exists())
        .map(|(id, _)| id)
        .collect())
}

/// Deletes the paths and checkpoints of [`list_forgotten_logs`], which name a project and a
/// session.
pub fn remove_forgotten_logs(db: &Connection) -> rusqlite::Result<()> {
    let ids = list_forgotten_logs(db)?;
    if ids.is_empty() {
        return Ok(());
    }
    db.pragma_update(None, "secure_delete", true)?;
    for id in ids {
        db.prepare_cached("DELETE FROM checkpoints WHERE log = ?")?
            .execute([id])?;
        db.prepare_cached("DELETE FROM logs WHERE id = ?")?
            .execute([id])?;
    }
    db.pragma_update(None, "secure_delete", false)
}

/// Deletes `session` and its claims if it has no records.
pub fn remove_session_if_empty(db: &Connection, session: SessionId) -> rusqlite::Result<()> {
    let exists_query = [
        RequestRecord::TABLE,
        ToolCallRecord::TABLE,
        EventRecord::TABLE,
        MessageText::TABLE,
    ];
    let exists_query = exists_query
        .map(|table| format!("SELECT 1 FROM {table} WHERE session = ?1"))
        .join(" UNION ALL ");
    if !db.prepare_cached(&exists_query)?.exists([session])? {
        db.prepare_cached("DELETE FROM claims WHERE session = ?")?
            .execute([session])?;
        db.prepare_cached("DELETE FROM sessions WHERE id = ?")?
            .execute([session])?;
    }
    Ok(())
}
