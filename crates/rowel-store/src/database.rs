//! Opens rowel's SQLite databases and migrates them to the latest schema.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::{CorruptionError, DataDirectory, Error, StorageFault};

/// Larger pages make shallower trees and fewer writes.
pub(crate) const PAGE_SIZE: usize = 16_384;
pub(crate) const WAL_SUFFIX: &str = "-wal";

/// One of rowel's databases. A released migration never changes; a new schema is a new file.
#[derive(Clone, Copy, Debug)]
pub struct DatabaseDefinition {
    file_name: &'static str,
    migrations: &'static [&'static str],
    pub(crate) row_check: Option<RowValidator>,
}

/// Finds rows that are valid to SQLite but not to their reader, in a database with the latest
/// schema.
pub type RowValidator = fn(&Connection) -> rusqlite::Result<Option<CorruptionError>>;

impl DatabaseDefinition {
    /// `history.db`: the records imported from agent logs.
    pub const HISTORY: Self = Self {
        file_name: "history.db",
        row_check: None,
        migrations: &[
            include_str!("../migrations/history/0001_facts.sql"),
            include_str!("../migrations/history/0002_summaries.sql"),
            include_str!("../migrations/history/0003_costs.sql"),
            include_str!("../migrations/history/0004_accounts.sql"),
        ],
    };

    /// `state.db`: the state that all rowel processes share.
    pub const STATE: Self = Self {
        file_name: "state.db",
        row_check: None,
        migrations: &[
            include_str!("../migrations/state/0001_gateway.sql"),
            include_str!("../migrations/state/0002_dispatch.sql"),
            include_str!("../migrations/state/0003_flow.sql"),
            include_str!("../migrations/state/0004_tiers.sql"),
            include_str!("../migrations/state/0005_budgets.sql"),
            include_str!("../migrations/state/0006_adjustments.sql"),
            include_str!("../migrations/state/0007_accounts.sql"),
            include_str!("../migrations/state/0008_controls.sql"),
        ],
    };

    /// Adds `row_check` to the checks of [`Self::check_health`] and [`Self::repair`].
    pub const fn with_row_check(self, row_check: RowValidator) -> Self {
        Self {
            row_check: Some(row_check),
            ..self
        }
    }

    /// Returns true if the database file exists in `directory`.
    pub fn exists(self, directory: &DataDirectory) -> bool {
        self.get_path(directory).exists()
    }

    /// Returns the path of the database file in `directory`.
    pub fn get_path(self, directory: &DataDirectory) -> PathBuf {
        directory.join(self.file_name)
    }

    pub(crate) fn get_sibling_name(self, suffix: &str) -> String {
        format!("{}{suffix}", self.file_name)
    }

    pub(crate) fn get_sibling_path(self, directory: &DataDirectory, suffix: &str) -> PathBuf {
        directory.join(&self.get_sibling_name(suffix))
    }

    pub(crate) fn get_latest_version(self) -> usize {
        self.migrations.len()
    }

    /// Opens the database at the latest schema, and creates it on first use.
    ///
    /// In a read-only directory, the connection is read-only.
    pub fn open(self, directory: &DataDirectory) -> Result<Connection, Error> {
        let _repair_lock = self.lock_for_connecting(directory)?;
        let path = directory.join(self.file_name);
        // Only a new file is opened here: closing any descriptor of an open database releases this
        // process's POSIX locks on it.
        if !path.exists() {
            let _lock = directory.lock_exclusive("schema.lock")?;
            if !path.exists() {
                directory.open_private_file(self.file_name)?;
            }
        }
        let (mut connection, version) = self.open_connection(directory)?;
        if version < self.get_latest_version() {
            let _lock = directory.lock_exclusive("schema.lock")?;
            tracing::debug!(?path, version, "migrating the database");
            if let Err(error) = self.migrate_schema(&mut connection) {
                // A migration on an unexpected schema fails with SQLite's generic error code.
                if StorageFault::find_in_chain(&error).is_none()
                    && let Ok(Some(damage)) = self.find_corruption(&connection, version)
                {
                    return Err(Error::Database {
                        path,
                        source: damage.into(),
                    });
                }
                return Err(self.wrap_error(directory, error));
            }
        }
        connection
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)
            .map_err(|error| self.wrap_error(directory, error))?;
        Ok(connection)
    }

    /// Returns an empty database at the latest schema, which is not stored.
    pub fn open_in_memory(self) -> rusqlite::Result<Connection> {
        let (mut connection, _) = configure_connection(Connection::open_in_memory()?)?;
        self.apply_migrations(&mut connection, self.get_latest_version())?;
        Ok(connection)
    }

    /// Returns a connection that does not checkpoint on close, and the schema version.
    pub(crate) fn open_connection(
        self,
        directory: &DataDirectory,
    ) -> Result<(Connection, usize), Error> {
        let path = self.get_path(directory);
        let has_wal = || {
            self.get_sibling_path(directory, WAL_SUFFIX)
                .metadata()
                .is_ok_and(|wal| wal.len() > 0)
        };
        // SQLite would delete the log. Checking the log first excludes a file that is being
        // created.
        let is_empty = || path.metadata().is_ok_and(|file| file.len() == 0);
        if has_wal() && is_empty() {
            let damage =
                CorruptionError("the file is empty, but its write-ahead log is not".into());
            return Err(Error::Database {
                path,
                source: damage.into(),
            });
        }
        let result = Connection::open(&path)
            .and_then(configure_connection)
            .map_err(|error| self.wrap_error(directory, error));
        let (connection, found_version) = match result {
            Err(error) if StorageFault::find_in_chain(&error) == Some(StorageFault::ReadOnly) => {
                tracing::debug!(?error, "opening the database read-only");
                connect_read_only(&path, has_wal())
                    .map_err(|error| self.wrap_error(directory, error))?
            }
            result => result?,
        };
        let latest_version = self.get_latest_version();
        if found_version > latest_version {
            return Err(Error::NewerDatabase {
                path,
                found_version,
                latest_version,
            });
        }
        Ok((connection, found_version))
    }

    /// Wraps `error`. If SQLite could not create or extend a file, the operating system's reason
    /// replaces it.
    pub(crate) fn wrap_error(self, directory: &DataDirectory, error: rusqlite::Error) -> Error {
        let is_unspecific = matches!(
            error.sqlite_error_code(),
            Some(ErrorCode::CannotOpen | ErrorCode::SystemIoFailure)
        );
        let source = match is_unspecific && !StorageFault::is_corruption(&error) {
            true if let Err(cause) = directory.probe_write() => cause.into(),
            _ => error.into(),
        };
        Error::Database {
            path: self.get_path(directory),
            source,
        }
    }

    fn migrate_schema(self, connection: &mut Connection) -> rusqlite::Result<()> {
        // This pragma affects only a new file.
        connection.pragma_update(None, "page_size", PAGE_SIZE as i64)?;
        connection.pragma_update(None, "journal_mode", "wal")?;
        self.apply_migrations(connection, self.get_latest_version())
    }

    /// Applies the missing migrations up to `target_version`, in one transaction.
    pub(crate) fn apply_migrations(
        self,
        connection: &mut Connection,
        target_version: usize,
    ) -> rusqlite::Result<()> {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Read again, because another process may have migrated the file since `connect`.
        let version: u32 =
            transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
        for (sql, next_version) in self.migrations[..target_version]
            .iter()
            .zip(1u32..)
            .skip(version as usize)
        {
            transaction.execute_batch(sql)?;
            transaction.pragma_update(None, "user_version", next_version)?;
        }
        transaction.commit()
    }
}

/// Copies the write-ahead log into the database and empties it. Returns false if another connection
/// still uses the log after `busy_timeout`.
pub fn try_truncate_wal(connection: &Connection, busy_timeout: Duration) -> rusqlite::Result<bool> {
    let previous_timeout: u32 =
        connection.pragma_query_value(None, "busy_timeout", |row| row.get(0))?;
    connection.busy_timeout(busy_timeout)?;
    let is_busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| {
        row.get::<_, bool>("busy")
    });
    connection.busy_timeout(Duration::from_millis(previous_timeout.into()))?;
    Ok(!is_busy?)
}

/// Returns `connection` and the number of migrations that its database has had.
fn configure_connection(connection: Connection) -> rusqlite::Result<(Connection, usize)> {
    // A checkpoint would change a file that turns out to be damaged.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.busy_timeout(Duration::from_secs(30))?;
    connection.set_prepared_statement_cache_capacity(64);
    // Otherwise SQLite recompiles some statements for each bound value.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // With a write-ahead log, `normal` survives any crash; a power cut loses at most the last
    // commits.
    connection.pragma_update(None, "synchronous", "normal")?;
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    Ok((connection, version as usize))
}

/// Connects without the shared-memory file, which cannot be created in a read-only directory.
fn connect_read_only(path: &Path, has_wal: bool) -> rusqlite::Result<(Connection, usize)> {
    let encoded_path: String = path
        .as_os_str()
        .as_bytes()
        .iter()
        .map(|byte| format!("%{byte:02x}"))
        .collect();
    // `immutable` ignores the log. Exclusive locking mode keeps the log's index on the heap
    // instead.
    let uri = format!(
        "file:{encoded_path}?{}",
        if has_wal {
            "vfs=unix-none"
        } else {
            "immutable=1"
        }
    );
    let connection = Connection::open_with_flags(
        uri,
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?;
    connection.pragma_update(None, "locking_mode", "exclusive")?;
    configure_connection(connection)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::Environment;

    fn create_data_directory() -> (tempfile::TempDir, DataDirectory) {
        let home = tempfile::tempdir().unwrap();
        let directory =
            DataDirectory::create_if_missing(&Environment::new(home.path(), home.path())).unwrap();
        (home, directory)
    }

    #[test]
    fn rejects_newer_database_without_modifying_it() {
        let (_home, directory) = create_data_directory();
        DatabaseDefinition::HISTORY
            .open(&directory)
            .unwrap()
            .pragma_update(None, "user_version", 99)
            .unwrap();
        let before = std::fs::read(directory.join("history.db")).unwrap();
        assert!(matches!(
            DatabaseDefinition::HISTORY.open(&directory),
            Err(Error::NewerDatabase {
                found_version: 99,
                ..
            })
        ));
        assert_eq!(std::fs::read(directory.join("history.db")).unwrap(), before);
    }

    #[test]
    fn directory_and_database_have_owner_only_permissions() {
        let (_home, directory) = create_data_directory();
        let _connection = DatabaseDefinition::HISTORY.open(&directory).unwrap();
        let get_mode = |name| {
            directory
                .join(name)
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o777
        };
        assert_eq!(
            ["", "history.db", "history.db-wal"].map(get_mode),
            [0o700, 0o600, 0o600]
        );
    }
}
