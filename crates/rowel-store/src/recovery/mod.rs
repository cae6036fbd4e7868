//! Detects a damaged database, reads what is left of it, and replaces it.
//!
//! SQLite refuses a file whose header or schema is lost, and stops at the first invalid page. The
//! bundled library has no recovery extension, so `pages` and `btree` decode the file directly.

mod btree;
mod check;
mod pages;
mod replace;
mod salvage;
mod schema;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rusqlite::Connection;

pub use self::check::DatabaseHealth;
use self::pages::PageReader;
pub use self::replace::RepairReport;
pub use self::salvage::SalvagedTable;
use crate::database::WAL_SUFFIX;
use crate::{DataDirectory, DatabaseDefinition, Error};

/// A larger `user_version` in a damaged file is itself damage.
const MAX_PLAUSIBLE_VERSION: usize = 1_000;

impl DatabaseDefinition {
    /// Copies the readable rows into a temporary database with the latest schema. The file is not
    /// changed.
    ///
    /// Virtual tables are left empty.
    pub fn open_salvaged_copy(
        self,
        directory: &DataDirectory,
    ) -> Result<(Connection, Vec<SalvagedTable>), Error> {
        let path = self.get_path(directory);
        let file = open_retained_file(&path).map_err(Error::wrap_io("read", &path))?;
        // An empty name gives a private file that SQLite deletes on close.
        let mut copy = Connection::open("").map_err(Error::wrap_salvage_error(&path))?;
        let tables = self.salvage_into(directory, file, &mut copy)?;
        Ok((copy, tables))
    }

    fn salvage_into(
        self,
        directory: &DataDirectory,
        file: &File,
        target: &mut Connection,
    ) -> Result<Vec<SalvagedTable>, Error> {
        let path = self.get_path(directory);
        let latest_version = self.get_latest_version();
        let wal_path = self.get_sibling_path(directory, WAL_SUFFIX);
        let reader = PageReader::open(file, &wal_path, btree::starts_with_valid_record)
            .map_err(Error::wrap_io("read", &path))?;
        if let Some(found_version) = reader.read_user_version().filter(|found_version| {
            (latest_version + 1..=MAX_PLAUSIBLE_VERSION).contains(found_version)
        }) {
            return Err(Error::NewerDatabase {
                path,
                found_version,
                latest_version,
            });
        }
        salvage::copy_readable_rows(self, &reader, target).map_err(Error::wrap_salvage_error(&path))
    }
}

/// Opens `path` once for the life of the process: closing any descriptor of a file releases the
/// POSIX locks that this process's SQLite connections hold on it.
fn open_retained_file(path: &Path) -> io::Result<&'static File> {
    static FILES: Mutex<Vec<((u64, u64), &'static File)>> = Mutex::new(Vec::new());
    let metadata = path.metadata()?;
    let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
    let identity = (metadata.dev(), metadata.ino());
    if let Some(&(_, file)) = files.iter().find(|(known, _)| *known == identity) {
        return Ok(file);
    }
    let file = &*Box::leak(Box::new(File::open(path)?));
    files.push((identity, file));
    Ok(file)
}
