//! The database's numbered migrations. A released migration must not be edited.

use postgres::{Client, GenericClient};

use crate::error::Error;

const MIGRATIONS: [&str; 2] = [
    include_str!("migrations/0001_team.sql"),
    include_str!("migrations/0002_copies.sql"),
];

/// The advisory lock key: "rowel" in ASCII.
const MIGRATION_LOCK_KEY: i64 = 0x72_6f_77_65_6c;

/// Returns the number of applied migrations. Fails if the database has a newer schema.
pub fn get_schema_version(db: &mut impl GenericClient) -> Result<usize, Error> {
    let exists = "SELECT FROM pg_tables WHERE (schemaname, tablename) = ('rowel', 'migrations')";
    if db.query_opt(exists, &[])?.is_none() {
        return Ok(0);
    }
    let version: i32 = db
        .query_one("SELECT max(version) FROM rowel.migrations", &[])?
        .try_get(0)?;
    let version = version as usize;
    if version > MIGRATIONS.len() {
        return Err(Error::SchemaTooNew {
            version,
            max_version: MIGRATIONS.len(),
        });
    }
    Ok(version)
}

pub fn is_current(version: usize) -> bool {
    version == MIGRATIONS.len()
}

pub fn require_current_schema(db: &mut impl GenericClient) -> Result<(), Error> {
    let version = get_schema_version(db)?;
    if !is_current(version) {
        return Err(Error::SchemaOutdated {
            version,
            expected_version: MIGRATIONS.len(),
        });
    }
    Ok(())
}

pub fn migrate_schema(client: &mut Client) -> Result<(), Error> {
    let mut transaction = client.transaction()?;
    transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&MIGRATION_LOCK_KEY])?;
    for (number, migration) in (1i32..)
        .zip(MIGRATIONS)
        .skip(get_schema_version(&mut transaction)?)
    {
        tracing::info!(version = number, "migrating the shared history");
        transaction.batch_execute(migration)?;
        transaction.execute("INSERT INTO rowel.migrations VALUES ($1)", &[&number])?;
    }
    Ok(transaction.commit()?)
}
