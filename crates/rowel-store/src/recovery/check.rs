//! Detects damage without changing the file.

use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::schema::{Schema, quote_names};
use crate::{CorruptionError, DataDirectory, DatabaseDefinition, Error, StorageFault};

/// The result of [`DatabaseDefinition::check_health`].
#[derive(Debug)]
pub enum DatabaseHealth {
    /// The file does not exist.
    Missing,
    /// The file has no bytes. It is initialized as a new database when it is next opened.
    Empty,
    /// No corruption was found.
    Intact,
    /// The first corruption that was found.
    Damaged(CorruptionError),
}

impl DatabaseDefinition {
    /// Checks every page, index and value of the database.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened for another reason than damage, or has a newer schema.
    pub fn check_health(self, directory: &DataDirectory) -> Result<DatabaseHealth, Error> {
        let _lock = self.lock_for_connecting(directory)?;
        self.check_health_unlocked(directory)
    }

    pub(super) fn check_health_unlocked(
        self,
        directory: &DataDirectory,
    ) -> Result<DatabaseHealth, Error> {
        let Ok(metadata) = self.get_path(directory).metadata() else {
            return Ok(DatabaseHealth::Missing);
        };
        let damage = self
            .open_connection(directory)
            .and_then(|(connection, version)| {
                let damage = self
                    .find_corruption(&connection, version)
                    .map_err(|error| self.wrap_error(directory, error))?;
                if damage.is_none() {
                    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
                }
                Ok(damage)
            });
        match damage {
            Ok(None) if metadata.len() == 0 => Ok(DatabaseHealth::Empty),
            Ok(None) => Ok(DatabaseHealth::Intact),
            Ok(Some(damage)) => Ok(DatabaseHealth::Damaged(damage)),
            Err(Error::Database { source, .. }) if StorageFault::is_corruption(&*source) => {
                Ok(DatabaseHealth::Damaged(CorruptionError(source.to_string())))
            }
            Err(error) => Err(error),
        }
    }

    /// Returns the first damage in a database that should have schema `version`.
    pub(crate) fn find_corruption(
        self,
        connection: &Connection,
        version: usize,
    ) -> rusqlite::Result<Option<CorruptionError>> {
        let snapshot = connection.unchecked_transaction()?;
        let result: String =
            snapshot.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        if result != "ok" {
            return Ok(Some(CorruptionError(
                result.lines().last().unwrap_or_default().to_owned(),
            )));
        }
        // Another process may have migrated the file since `version` was read.
        if snapshot.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize
            != version
        {
            return Ok(None);
        }
        let schemas = Schema::load_all(self)?;
        let mut has_table = snapshot.prepare("SELECT 1 FROM sqlite_schema WHERE name = ?")?;
        for table in &schemas[self.get_latest_version()].tables {
            let is_expected = schemas[version]
                .tables
                .iter()
                .any(|expected| expected.name == table.name);
            if !is_expected && has_table.exists([&table.name])? {
                return Ok(Some(CorruptionError(format!(
                    "table {} does not belong to schema version {version}",
                    table.name
                ))));
            }
        }
        // `integrity_check` does not look at the content of a value.
        for table in &schemas[version].tables {
            let columns = quote_names(table.columns.iter().map(|column| column.name.as_str()));
            let mut statement =
                snapshot.prepare(&format!("SELECT {columns} FROM `{}`", table.name))?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                for (index, column) in table.columns.iter().enumerate() {
                    if !column.accepts_value(row.get_ref(index)?) {
                        return Ok(Some(CorruptionError(format!(
                            "{}.{} holds an invalid value",
                            table.name, column.name
                        ))));
                    }
                }
            }
        }
        match self.row_check {
            Some(row_check) if version == self.get_latest_version() => row_check(&snapshot),
            _ => Ok(None),
        }
    }
}
