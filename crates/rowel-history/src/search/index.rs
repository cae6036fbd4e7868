//! Keeps the full-text index synchronized with the `texts` table.

use std::ops::Range;

use rusqlite::Connection;

use super::tokenizer::{
    MAX_WORD_BYTES, push_normalized_word, push_word_parts, split_camel_case, split_words,
};
use crate::ids::SessionId;
use crate::records::RecordKey;

/// Indexes the stored text with `key`, replacing any previous entry.
pub fn index_text(db: &Connection, key: RecordKey, text: &str) -> rusqlite::Result<()> {
    let id: i64 = db
        .prepare_cached("SELECT id FROM texts WHERE key = ?")?
        .query_row([key], |row| row.get(0))?;
    index_row(db, id, text)
}

fn index_row(db: &Connection, id: i64, text: &str) -> rusqlite::Result<()> {
    let mut whole_words = String::with_capacity(text.len());
    let mut word_parts = String::new();
    for word in split_words(text).map(|word| &text[word]) {
        push_normalized_word(word, &mut whole_words);
        if word.len() <= MAX_WORD_BYTES && split_camel_case(word).nth(1).is_some() {
            push_word_parts(word, &mut word_parts);
        }
    }
    db.prepare_cached("INSERT OR REPLACE INTO text_index (rowid, words, parts) VALUES (?, ?, ?)")?
        .execute((id, whole_words, word_parts))
        .map(drop)
}

/// Rebuilds the index from all stored texts.
pub fn rebuild_index(db: &Connection) -> rusqlite::Result<()> {
    db.execute(
        "INSERT INTO text_index (text_index) VALUES ('delete-all')",
        [],
    )?;
    let mut statement = db.prepare("SELECT id, body FROM texts ORDER BY id")?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        index_row(db, row.get(0)?, row.get_ref(1)?.as_str()?)?;
    }
    Ok(())
}

/// Returns whether [`rebuild_index`] takes less time than [`remove_from_index`] does for
/// `removed_count` texts.
pub fn is_rebuild_faster(db: &Connection, removed_count: usize) -> rusqlite::Result<bool> {
    let total_count: i64 = db.query_row("SELECT count(*) FROM texts", [], |row| row.get(0))?;
    Ok(removed_count as i64 * 3 > total_count)
}

/// Removes the texts of `session` in `span` from the index. Call it before deleting the texts.
pub fn remove_from_index(
    db: &Connection,
    session: SessionId,
    span: &Range<i64>,
) -> rusqlite::Result<()> {
    db.prepare_cached(
        "DELETE FROM text_index WHERE rowid IN (SELECT id FROM texts WHERE session = ? AND time >= ? AND time < ?)",
    )?
    .execute((session, span.start, span.end))
    .map(drop)
}

/// Rewrites the index. Until then, removed texts are only marked as deleted.
pub fn purge_deleted_entries(db: &Connection) -> rusqlite::Result<()> {
    db.execute(
        "INSERT INTO text_index (text_index) VALUES ('optimize')",
        [],
    )
    .map(drop)
}
