//! `state.db`: the runtime state that all rowel processes share.

mod activity;
mod adjustments;
mod budget;
mod controls;
mod cooldowns;
mod durability;
mod erasure;
mod gateway;
mod journal_status;
mod journals;
mod liveness;
mod messages;
mod quota;
mod remask;
mod runs;

use std::str::FromStr;

use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Row, Transaction, TransactionBehavior};

pub use self::activity::RunActivity;
pub use self::adjustments::LearnedAdjustment;
pub use self::budget::{BudgetUsage, ReservationRecord};
pub use self::controls::{Control, ControlAction, ControlResult, NewControl};
pub use self::durability::get_database_bytes;
pub use self::erasure::{
    ErasureRequest, FORGOTTEN_TITLE, JournalSummary, MessageSummary, erase_free_pages,
};
pub use self::gateway::{
    GatewayUsageCursor, GatewayUsageRecord, RouteSwitch, RoutedSession, SignatureRecord,
    SkippedRoute,
};
pub use self::journal_status::{JournalKind, JournalStatus};
pub use self::journals::{JournalStepRow, JournaledRun};
pub use self::messages::{InboxMessage, MessageStatus};
pub use self::quota::ProviderQuotaUsage;
pub use self::runs::{AgentRun, RunAttempt};
use crate::{DataDirectory, DatabaseDefinition, Environment, Error, StorageFault};

/// A connection to `state.db`.
pub struct StateDatabase {
    db: Connection,
}

impl StateDatabase {
    /// Opens the database in `directory`, and creates it on first use.
    pub fn open(directory: &DataDirectory) -> Result<Self, Error> {
        let state = Self {
            db: DatabaseDefinition::STATE.open(directory)?,
        };
        // A damaged or read-only database must still open. The next process tries again.
        if let Err(error) = state.remask_stored_text() {
            tracing::debug!(%error, "cannot mask the text in state.db again");
        }
        Ok(state)
    }

    /// Opens the database, or returns `None` if it does not exist.
    pub fn open_if_exists(directory: &DataDirectory) -> Result<Option<Self>, Error> {
        if !DatabaseDefinition::STATE.exists(directory) {
            return Ok(None);
        }
        Self::open(directory).map(Some)
    }

    /// Runs `query`, or returns `T::default()` if the database does not exist.
    pub fn read_or_default<T: Default>(
        environment: &Environment,
        query: impl FnOnce(Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match Self::open_if_exists(&DataDirectory::from_environment(environment))? {
            Some(state) => query(state),
            None => Ok(T::default()),
        }
    }

    /// Runs `query` on the database or, if that is damaged, on a temporary copy of its readable
    /// rows.
    ///
    /// In the second case, the error from the damaged database is returned with the result.
    pub fn read_or_salvage<T>(
        directory: &DataDirectory,
        query: impl Fn(&Self) -> Result<T, Error>,
    ) -> Result<(T, Option<Error>), Error> {
        match Self::open(directory).and_then(|state| query(&state)) {
            Err(error) if StorageFault::is_corruption(&error) => {
                tracing::debug!(%error, "state.db is corrupt; querying a salvaged copy");
                let (db, _) = DatabaseDefinition::STATE.open_salvaged_copy(directory)?;
                Ok((query(&Self { db })?, Some(error)))
            }
            result => Ok((result?, None)),
        }
    }

    /// Returns an empty database that is not stored.
    pub fn open_in_memory() -> Result<Self, Error> {
        let db = DatabaseDefinition::STATE.open_in_memory()?;
        Ok(Self { db })
    }

    /// Runs `change` in an immediate transaction, which is rolled back on error.
    pub fn run_transaction<T>(
        &self,
        change: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        let result = change()?;
        transaction.commit()?;
        Ok(result)
    }

    /// Returns a number that changes whenever another connection commits.
    pub fn get_data_version(&self) -> Result<i64, Error> {
        Ok(self
            .db
            .prepare_cached("PRAGMA data_version")?
            .query_row([], |row| row.get(0))?)
    }

    fn execute_statement(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<(), Error> {
        self.execute_counting_changes(sql, parameters)?;
        Ok(())
    }

    /// Returns the first row of the result, or `None` if it is empty.
    fn query_optional_row<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read_row: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>, Error> {
        Ok(self
            .db
            .prepare_cached(sql)?
            .query_row(parameters, read_row)
            .optional()?)
    }

    /// Returns the number of changed rows.
    fn execute_counting_changes(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<usize, Error> {
        Ok(self.db.prepare_cached(sql)?.execute(parameters)?)
    }

    fn query_rows<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Error> {
        Ok(self
            .db
            .prepare_cached(sql)?
            .query_map(parameters, read_row)?
            .collect::<Result<_, _>>()?)
    }
}

fn get_timestamp(row: &Row, column: &str) -> rusqlite::Result<Timestamp> {
    Ok(Timestamp::from_millisecond(row.get(column)?).unwrap_or(Timestamp::MAX))
}

fn get_optional_timestamp(row: &Row, column: &str) -> rusqlite::Result<Option<Timestamp>> {
    row.get::<_, Option<i64>>(column)?
        .map(|_| get_timestamp(row, column))
        .transpose()
}

fn parse_column<T: FromStr<Err: ToString>>(row: &Row, column: &str) -> rusqlite::Result<T> {
    let parsed = row.get::<_, String>(column)?.parse();
    parsed.map_err(|error: T::Err| {
        rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.to_string().into())
    })
}
