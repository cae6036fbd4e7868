//! Inserts new records. Most records are new, and a multi-row `INSERT` is much faster than single
//! rows.

use std::marker::PhantomData;

use rusqlite::{CachedStatement, Connection, ErrorCode};

use crate::tables::TableRecord;

pub const ROWS_PER_STATEMENT: usize = 16;

pub struct RecordInserter<'db, F> {
    db: &'db Connection,
    single_row: CachedStatement<'db>,
    multi_row: CachedStatement<'db>,
    record: PhantomData<F>,
}

impl<'db, F: TableRecord> RecordInserter<'db, F> {
    pub fn prepare_statements(db: &'db Connection) -> rusqlite::Result<Self> {
        let row = format!("(?{})", ",?".repeat(F::COLUMN_COUNT - 1));
        let prepare = |on_conflict, rows| {
            let rows = vec![&*row; rows].join(",");
            db.prepare_cached(&format!(
                "INSERT OR {on_conflict} INTO {} ({}) VALUES {rows}",
                F::TABLE,
                F::COLUMNS
            ))
        };
        // `FAIL` keeps the rows before the conflict, so the change count is the index of the
        // conflict.
        Ok(Self {
            db,
            single_row: prepare("IGNORE", 1)?,
            multi_row: prepare("FAIL", ROWS_PER_STATEMENT)?,
            record: PhantomData,
        })
    }

    /// Inserts `record` unless its key exists. Returns whether it was inserted.
    pub fn insert_record(&mut self, record: &F) -> rusqlite::Result<bool> {
        record.bind_row(&mut self.single_row, 1)?;
        Ok(self.single_row.raw_execute()? == 1)
    }

    /// Inserts `records` up to the first existing key, and returns the inserted count. Inserts
    /// nothing unless there are exactly [`ROWS_PER_STATEMENT`] records.
    pub fn insert_chunk(&mut self, records: &[F]) -> rusqlite::Result<usize> {
        if records.len() != ROWS_PER_STATEMENT {
            return Ok(0);
        }
        for (row, record) in records.iter().enumerate() {
            record.bind_row(&mut self.multi_row, 1 + row * F::COLUMN_COUNT)?;
        }
        match self.multi_row.raw_execute() {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => {
                Ok(self.db.changes() as usize)
            }
            result => result,
        }
    }
}

#[cfg(test)]
mod tests {
    use rowel_store::{DataDirectory, DatabaseDefinition, Environment};

    use super::*;
    use crate::ids::{LogId, SessionId};
    use crate::records::{EventRecord, Ownership, RecordKey, RecordOrigin};

    #[test]
    fn insert_chunk_keeps_and_counts_rows_before_conflict() {
        let home = tempfile::tempdir().unwrap();
        let data_directory =
            DataDirectory::create_if_missing(&Environment::new(home.path(), home.path())).unwrap();
        let mut db = DatabaseDefinition::HISTORY.open(&data_directory).unwrap();
        let db = db.transaction().unwrap();
        let origin = |n| RecordOrigin {
            session: SessionId(1),
            key: RecordKey(n),
            time: n,
            log: LogId(1),
            line: n,
            ownership: Ownership::Own,
        };
        let events: Vec<_> = (0..ROWS_PER_STATEMENT as i64)
            .map(origin)
            .map(EventRecord::from_origin)
            .collect();

        let mut inserter = RecordInserter::prepare_statements(&db).unwrap();
        assert!(inserter.insert_record(&events[5]).unwrap());
        assert_eq!(inserter.insert_chunk(&events).unwrap(), 5);
        assert_eq!(inserter.insert_chunk(&events).unwrap(), 0);
        assert_eq!(
            EventRecord::load_by_session(&db, SessionId(1)).unwrap(),
            events[..6]
        );
    }
}
