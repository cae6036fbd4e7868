//! Replaces a damaged database with a repaired copy.
//!
//! The copy is built as `NAME.repairing`, which a crash leaves for the next repair to delete.
//! Renaming it to `NAME.repaired` commits the repair: whoever opens the database next installs that
//! file.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rusqlite::Connection;
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use serde::Serialize;

use super::{DatabaseHealth, SalvagedTable};
use crate::database::WAL_SUFFIX;
use crate::file::{list_entries, remove_if_present};
use crate::{DataDirectory, DatabaseDefinition, Error, FileLock};

const LOCK_SUFFIX: &str = ".lock";
const TEMP_SUFFIX: &str = ".repairing";
const COMMITTED_SUFFIX: &str = ".repaired";
const JOURNAL_SUFFIX: &str = "-journal";
const SHARED_MEMORY_SUFFIX: &str = "-shm";
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
const CLOSE_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The report of a finished repair.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RepairReport {
    /// The repaired database.
    pub path: PathBuf,
    /// The description of the first corruption that was found.
    pub damage: String,
    /// The unchanged damaged file. Its write-ahead log, if any, has the same name with `-wal`.
    pub damaged_copy: PathBuf,
    /// The salvaged rows of each table.
    pub tables: Vec<SalvagedTable>,
    /// The warnings from rebuilding derived data.
    pub warnings: Vec<String>,
}

impl DatabaseDefinition {
    /// Replaces a damaged database with its readable rows. Returns `None`, and changes nothing, if
    /// it is not damaged.
    ///
    /// `rebuild` restores derived data before the new file is installed, and returns warnings for
    /// the report. The calling process must have no connection to the database.
    ///
    /// # Errors
    ///
    /// Fails with [`Error::DatabaseInUse`] if another process keeps the database open.
    pub fn repair_file(
        self,
        directory: &DataDirectory,
        rebuild: impl FnOnce(&Connection) -> rusqlite::Result<Vec<String>>,
    ) -> Result<Option<RepairReport>, Error> {
        if !matches!(self.check_health(directory)?, DatabaseHealth::Damaged(_)) {
            return Ok(None);
        }
        let _lock = directory.lock_exclusive(&self.get_sibling_name(LOCK_SUFFIX))?;
        // Again, because another process may have repaired the file in between.
        self.install_committed_copy(directory)?;
        let DatabaseHealth::Damaged(damage) = self.check_health_unlocked(directory)? else {
            return Ok(None);
        };
        let path = self.get_path(directory);
        let temp_path = self.get_sibling_path(directory, TEMP_SUFFIX);
        tracing::info!(?path, "repairing a corrupt database");
        let damaged_file = open_exclusively(&path)?;

        remove_database(&temp_path).map_err(Error::wrap_io("remove", &temp_path))?;
        let temp_file = directory.open_private_file(&self.get_sibling_name(TEMP_SUFFIX))?;
        // Deletes the temporary file on failure, which frees the space on a full disk.
        let temp_guard = tempfile::TempPath::try_from_path(&temp_path)
            .map_err(Error::wrap_io("create", &temp_path))?;
        let mut target = Connection::open(&temp_guard).map_err(Error::wrap_salvage_error(&path))?;
        let tables = self.salvage_into(directory, &damaged_file, &mut target)?;
        let warnings = finish_copy(target, rebuild).map_err(Error::wrap_salvage_error(&path))?;
        temp_file
            .sync_all()
            .map_err(Error::wrap_io("write", &temp_path))?;

        let damaged_copy = self.back_up_damaged_files(directory)?;
        let committed_path = self.get_sibling_path(directory, COMMITTED_SUFFIX);
        temp_guard
            .persist(&committed_path)
            .map_err(|error| Error::wrap_io("write", committed_path)(error.error))?;
        directory.sync_entries()?;
        self.install_committed_copy(directory)?;
        Ok(Some(RepairReport {
            path,
            damage: damage.0,
            damaged_copy,
            tables,
            warnings,
        }))
    }

    /// Waits for a running repair, completes an interrupted one, and returns a lock that delays the
    /// next.
    ///
    /// Once connected, a process is protected by SQLite's own lock, which `open_exclusively` waits
    /// for.
    pub(crate) fn lock_for_connecting(
        self,
        directory: &DataDirectory,
    ) -> Result<Option<FileLock>, Error> {
        let lock_name = self.get_sibling_name(LOCK_SUFFIX);
        loop {
            let lock = directory.lock_shared(&lock_name).inspect_err(|error| {
                tracing::debug!(
                    ?error,
                    "connecting without the repair lock, as in a read-only directory"
                );
            });
            if !self.get_sibling_path(directory, COMMITTED_SUFFIX).exists() {
                return Ok(lock.ok());
            }
            drop(lock);
            let _lock = directory.lock_exclusive(&lock_name)?;
            self.install_committed_copy(directory)?;
        }
    }

    /// Requires the exclusive repair lock.
    fn install_committed_copy(self, directory: &DataDirectory) -> Result<(), Error> {
        let path = self.get_path(directory);
        let committed_path = self.get_sibling_path(directory, COMMITTED_SUFFIX);
        if !committed_path.exists() {
            return Ok(());
        }
        // First, because SQLite would apply the old log to the new file.
        remove_journals(&path).map_err(Error::wrap_io("remove the journals of", &path))?;
        directory.sync_entries()?;
        fs::rename(committed_path, &path).map_err(Error::wrap_io("replace", path))?;
        directory.sync_entries()
    }

    /// Returns the damaged files that repairs have kept, with their journals.
    pub fn list_damaged_copies(self, directory: &DataDirectory) -> Vec<PathBuf> {
        let prefix = self.get_sibling_path(directory, ".damaged-");
        let paths = list_entries(&directory.join(""))
            .into_iter()
            .map(|entry| entry.path());
        paths
            .filter(|path| {
                path.as_os_str()
                    .as_encoded_bytes()
                    .starts_with(prefix.as_os_str().as_encoded_bytes())
            })
            .collect()
    }

    /// Gives the database and its journals a second, unused name, and returns the database's.
    fn back_up_damaged_files(self, directory: &DataDirectory) -> Result<PathBuf, Error> {
        let time = Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
        let mut copy_path = self.get_sibling_path(directory, &format!(".damaged-{time}"));
        let mut number = 1;
        while copy_path.exists() {
            number += 1;
            copy_path = self.get_sibling_path(directory, &format!(".damaged-{time}-{number}"));
        }
        for suffix in ["", WAL_SUFFIX, JOURNAL_SUFFIX] {
            let source = self.get_sibling_path(directory, suffix);
            let destination = append_suffix(&copy_path, suffix);
            if source
                .metadata()
                .is_ok_and(|metadata| suffix.is_empty() || metadata.len() > 0)
            {
                link_or_copy(&source, &destination)
                    .map_err(Error::wrap_io("write", destination))?;
            }
        }
        directory.sync_entries()?;
        Ok(copy_path)
    }
}

fn finish_copy(
    mut target: Connection,
    rebuild: impl FnOnce(&Connection) -> rusqlite::Result<Vec<String>>,
) -> rusqlite::Result<Vec<String>> {
    let transaction = target.transaction()?;
    let warnings = rebuild(&transaction)?;
    transaction.commit()?;
    target.pragma_update(None, "journal_mode", "wal")?;
    target.close().map_err(|(_, error)| error)?;
    Ok(warnings)
}

/// Waits up to `CLOSE_TIMEOUT` for other processes to close `path`. In WAL mode, each connection
/// holds a shared POSIX lock on it.
fn open_exclusively(path: &Path) -> Result<File, Error> {
    let file = File::options()
        .read(true)
        .write(true)
        .open(path)
        .map_err(Error::wrap_io("open", path))?;
    let deadline = Instant::now() + CLOSE_TIMEOUT;
    loop {
        match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => return Ok(file),
            Err(Errno::AGAIN | Errno::ACCESS) if Instant::now() < deadline => {
                std::thread::sleep(CLOSE_POLL_INTERVAL)
            }
            Err(Errno::AGAIN | Errno::ACCESS) => {
                return Err(Error::DatabaseInUse {
                    path: path.to_owned(),
                });
            }
            Err(errno) => return Err(Error::wrap_io("lock", path)(errno.into())),
        }
    }
}

fn link_or_copy(source: &Path, destination: &Path) -> io::Result<()> {
    fs::hard_link(source.canonicalize()?, destination).or_else(|error| {
        tracing::debug!(%error, "cannot create a hard link; copying the corrupt file");
        fs::copy(source, destination)?;
        File::open(destination)?.sync_all()
    })
}

fn remove_database(path: &Path) -> io::Result<()> {
    remove_journals(path)?;
    remove_if_present(path)
}

fn remove_journals(path: &Path) -> io::Result<()> {
    for suffix in [WAL_SUFFIX, SHARED_MEMORY_SUFFIX, JOURNAL_SUFFIX] {
        remove_if_present(&append_suffix(path, suffix))?;
    }
    Ok(())
}

fn append_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}
