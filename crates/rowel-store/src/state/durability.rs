//! Commits that survive a power failure, and the removal of overwritten text from the database's
//! files.
//!
//! Both are slow, so they apply only to the connection that asks for them, never to the gateway's.

use std::time::{Duration, Instant};

use super::StateDatabase;
use crate::{Error, try_truncate_wal};

/// A truncating checkpoint blocks other writers while it waits for readers, so each attempt is
/// short.
const CHECKPOINT_BUSY_TIMEOUT: Duration = Duration::from_millis(50);
const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(5);
/// `VACUUM` blocks other writers for a time proportional to the size of the database.
const MAX_VACUUM_BYTES: i64 = 64 << 20;

impl StateDatabase {
    /// Like [`Self::run_transaction`], and returns only when this commit and all earlier ones are
    /// on disk.
    ///
    /// A nested call joins the outer transaction. From the first call on, this connection zeroes
    /// what it deletes.
    pub fn commit_durably<T>(&self, change: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        if !self.db.is_autocommit() {
            return change();
        }
        let previous_mode: u8 = self
            .db
            .pragma_query_value(None, "synchronous", |row| row.get(0))?;
        self.db.execute_batch(
            "PRAGMA secure_delete = on; PRAGMA fullfsync = on; PRAGMA synchronous = full",
        )?;
        let result = self.run_transaction(change);
        self.db.pragma_update(None, "synchronous", previous_mode)?;
        result
    }

    /// Removes overwritten text from the database file and the write-ahead log. Logs a warning if
    /// it cannot.
    pub fn purge_overwritten_text(&self) {
        if let Err(error) = self.vacuum_if_small() {
            tracing::warn!(%error, "cannot vacuum state.db; unmasked text may remain in its unused space");
        }
        if let Err(error) = self.truncate_wal() {
            tracing::warn!(%error, "cannot truncate state.db-wal; unmasked text remains in it until rowel exits");
        }
    }

    /// `secure_delete` misses the copies that a page split leaves, and what an earlier release has
    /// deleted.
    fn vacuum_if_small(&self) -> rusqlite::Result<()> {
        if get_database_bytes(&self.db)? <= MAX_VACUUM_BYTES {
            self.db.execute_batch("VACUUM")
        } else {
            Ok(())
        }
    }

    fn truncate_wal(&self) -> rusqlite::Result<()> {
        let deadline = Instant::now() + CHECKPOINT_TIMEOUT;
        while !try_truncate_wal(&self.db, CHECKPOINT_BUSY_TIMEOUT)? {
            if Instant::now() >= deadline {
                let code = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_BUSY);
                return Err(rusqlite::Error::SqliteFailure(code, None));
            }
            std::thread::sleep(CHECKPOINT_BUSY_TIMEOUT);
        }
        Ok(())
    }
}

/// Returns the size of the database in bytes.
pub fn get_database_bytes(db: &rusqlite::Connection) -> rusqlite::Result<i64> {
    db.query_row(
        "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
        [],
        |row| row.get(0),
    )
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::state::{InboxMessage, MessageStatus};
    use crate::{DataDirectory, Environment};

    #[test]
    fn purge_removes_masked_text_while_another_connection_is_open() {
        let home = tempfile::tempdir().unwrap();
        let data_directory =
            DataDirectory::create_if_missing(&Environment::new(home.path(), home.path())).unwrap();
        let [state, _other] = [(); 2].map(|()| StateDatabase::open(&data_directory).unwrap());
        let add_message = |index: usize| {
            let message = InboxMessage {
                id: crate::MessageId::default(),
                from: "user".into(),
                to: "coder".into(),
                body: format!(
                    "{} DB_PASSWORD=x7Kq2mVz9Lp4",
                    "text ".repeat(index * index % 900)
                ),
                in_reply_to: None,
                hops: 0,
                tries: 0,
                status: MessageStatus::Queued,
                time: Timestamp::now(),
            };
            state.add_message("shop", &message)
        };
        let ids: Vec<_> = state
            .commit_durably(|| (0..200).map(add_message).collect())
            .unwrap();
        let end_message = |id| state.end_message(id, MessageStatus::Delivered, 1).map(drop);
        state
            .commit_durably(|| ids.into_iter().try_for_each(end_message))
            .unwrap();
        state.purge_overwritten_text();
        for name in ["state.db", "state.db-wal"] {
            let bytes = std::fs::read(data_directory.join(name)).unwrap();
            assert!(
                !String::from_utf8_lossy(&bytes).contains("x7Kq2mVz9Lp4"),
                "{name}"
            );
        }
        let synchronous: u8 = state
            .db
            .pragma_query_value(None, "synchronous", |row| row.get(0))
            .unwrap();
        assert_eq!(synchronous, 1, "other commits stay at `normal`");
    }
}
