//! The connection to the shared history.

use postgres::{Client, IsolationLevel, Transaction};
use rowel_store::Environment;

use crate::connection::ConnectionConfig;
use crate::error::Error;
use crate::schema;

/// The environment variable that holds the connection string.
const URL_VARIABLE: &str = "ROWEL_TEAM_URL";

/// A connection to the shared history. Its methods block, so do not call them on an async runtime's
/// threads.
pub struct PostgresStore {
    pub(crate) client: Client,
}

impl PostgresStore {
    /// Returns whether `ROWEL_TEAM_URL` is set.
    pub fn is_configured(environment: &Environment) -> bool {
        environment.get_variable(URL_VARIABLE).is_some()
    }

    /// Connects to the database in `ROWEL_TEAM_URL`.
    pub fn connect(environment: &Environment) -> Result<Self, Error> {
        let url = environment
            .get_variable(URL_VARIABLE)
            .ok_or(Error::MissingUrl)?;
        Ok(Self {
            client: ConnectionConfig::parse(url)?.connect(environment)?,
        })
    }

    /// Starts a read-only transaction, so that concurrent pushes do not affect a query's
    /// statements.
    pub(crate) fn begin_snapshot(&mut self) -> Result<Transaction<'_>, Error> {
        let builder = self
            .client
            .build_transaction()
            .isolation_level(IsolationLevel::RepeatableRead);
        let mut snapshot = builder.read_only(true).start()?;
        schema::require_current_schema(&mut snapshot)?;
        // JIT compilation of these queries takes longer than running them.
        snapshot.batch_execute("SET LOCAL jit = off; SET LOCAL work_mem = '64MB'")?;
        Ok(snapshot)
    }
}
