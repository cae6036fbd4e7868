//! Redacts stored text again, once per redactor version.

use std::borrow::Cow;

use rowel_core::{REDACTOR_VERSION, redact_secrets};
use rowel_store::state::{erase_free_pages, get_database_bytes};
use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::records::RecordKey;
use crate::search::index;
use crate::{Error, History};

/// A database up to this size is redacted when it is opened. A larger one is redacted by the next
/// text import.
const MAX_REDACT_ON_OPEN_BYTES: i64 = 16 << 20;

/// Each is a table, its unique integer column, and a column of text from logs.
const TEXT_COLUMNS: [(&str, &str, &str); 7] = [
    ("texts", "key", "body"),
    ("tool_calls", "key", "target"),
    ("events", "key", "detail"),
    ("sessions", "id", "cwd"),
    ("sessions", "id", "agent"),
    ("names", "id", "text"),
    ("logs", "id", "damage"),
];

impl History {
    pub(crate) fn redact_on_open(&self) -> Result<(), Error> {
        if is_redaction_current(&self.db)? {
            return Ok(());
        }
        if get_database_bytes(&self.db)? > MAX_REDACT_ON_OPEN_BYTES {
            tracing::debug!("deferring the redaction of stored text to a background import");
            self.needs_background_import.set(true);
            return Ok(());
        }
        self.redact_stored_text()
    }

    /// Redacts all stored text with the current redactor, unless that has been done.
    pub fn redact_stored_text(&self) -> Result<(), Error> {
        if is_redaction_current(&self.db)? {
            return Ok(());
        }
        let _lock = self.lock_import()?;
        if is_redaction_current(&self.db)? {
            return Ok(());
        }
        tracing::info!(version = REDACTOR_VERSION, "redacting the stored text");
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        // Both are derived from text, and are rebuilt when needed.
        self.db
            .execute_batch("DELETE FROM checkpoints; DELETE FROM summaries")?;
        for (table, id_column, text_column) in TEXT_COLUMNS {
            redact_column(&self.db, table, id_column, text_column)?;
        }
        let is_new = !self.db.prepare("SELECT 1 FROM logs")?.exists([])?;
        if !is_new {
            index::purge_deleted_entries(&self.db)?;
        }
        transaction.commit()?;
        if !is_new {
            erase_free_pages(&self.db)?;
        }
        // Written last, so that the next process repeats the redaction if this one is killed
        // before erasing the pages.
        self.db
            .execute("INSERT INTO redaction VALUES (?)", [REDACTOR_VERSION])?;
        Ok(())
    }
}

fn is_redaction_current(db: &Connection) -> rusqlite::Result<bool> {
    db.prepare("SELECT 1 FROM redaction WHERE version >= ?")?
        .exists([REDACTOR_VERSION])
}

fn redact_column(
    db: &Connection,
    table: &str,
    id_column: &str,
    text_column: &str,
) -> rusqlite::Result<()> {
    let mut select = db.prepare(&format!(
        "SELECT {id_column}, {text_column} FROM {table} WHERE {text_column} != ''"
    ))?;
    let mut rows = select.query([])?;
    let mut changes = Vec::new();
    while let Some(row) = rows.next()? {
        let text = row.get_ref(1)?.as_str()?;
        if let Cow::Owned(redacted) = redact_secrets(text)
            && redacted != text
        {
            changes.push((row.get::<_, i64>(0)?, redacted));
        }
    }
    // Two names may differ only in their secrets, and must stay unique.
    let value = if table == "names" {
        "?2 || ' #' || ?1"
    } else {
        "?2"
    };
    let mut update = db.prepare(&format!(
        "UPDATE {table} SET {text_column} = {value} WHERE {id_column} = ?1"
    ))?;
    for (id, redacted) in &changes {
        update.execute((id, redacted))?;
        if table == "texts" {
            index::index_text(db, RecordKey(*id), redacted)?;
        }
    }
    Ok(())
}
