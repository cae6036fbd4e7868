//! The private directory that holds rowel's databases.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use crate::{Environment, Error};

/// The size of SQLite's shared-memory file, without which no database opens.
const PROBE_BYTES: usize = 32 << 10;

/// `ROWEL_DATA`, or else `rowel` in the XDG data directory.
#[derive(Clone, Debug)]
pub struct DataDirectory {
    path: PathBuf,
}

/// An advisory file lock. It is released on drop or at process exit, so a crash leaves no stale
/// lock.
#[derive(Debug)]
pub struct FileLock {
    file: File,
}

impl Drop for FileLock {
    /// Unlocks explicitly: a child that another thread is spawning shares the descriptor until it
    /// executes.
    fn drop(&mut self) {
        if let Err(error) = self.file.unlock() {
            tracing::debug!(%error, "cannot unlock a lock file before closing it");
        }
    }
}

impl DataDirectory {
    /// Locates the directory without creating it.
    pub fn from_environment(environment: &Environment) -> Self {
        Self {
            path: environment
                .get_path_variable("ROWEL_DATA")
                .unwrap_or_else(|| environment.get_data_home().join("rowel")),
        }
    }

    /// Locates the directory, and creates it with mode 0700 if it is missing.
    pub fn create_if_missing(environment: &Environment) -> Result<Self, Error> {
        let Self { path } = Self::from_environment(environment);
        crate::file::create_private_directory(&path).map_err(Error::wrap_io("create", &path))?;
        Ok(Self { path })
    }

    /// Returns the path of the entry `name`.
    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Opens the file `name`. Creates it with mode 0600, because the directory may have wider
    /// permissions.
    pub(crate) fn open_private_file(&self, name: &str) -> Result<File, Error> {
        let path = self.join(name);
        OpenOptions::new()
            .create(true)
            .read(true)
            .append(true)
            .mode(0o600)
            .open(&path)
            .map_err(Error::wrap_io("open", path))
    }

    /// Replaces the file `name` atomically and durably.
    pub fn replace_file(&self, name: &str, content: &[u8]) -> Result<(), Error> {
        let path = self.join(name);
        crate::file::replace_atomically(&path, content).map_err(Error::wrap_io("write", path))
    }

    /// Fails if the directory is read-only or its disk is full.
    pub fn check_writable(&self) -> Result<(), Error> {
        self.probe_write()
            .map_err(Error::wrap_io("write to", &self.path))
    }

    /// Writes a temporary file, and returns the operating system's error if that fails.
    pub(crate) fn probe_write(&self) -> io::Result<()> {
        // Only the kind is kept, since the message names the temporary file.
        tempfile::tempfile_in(&self.path)
            .map_err(|error| io::Error::from(error.kind()))?
            .write_all(&[1; PROBE_BYTES])
    }

    /// Makes earlier renames, links and removals in the directory durable.
    pub(crate) fn sync_entries(&self) -> Result<(), Error> {
        crate::file::sync_directory(&self.path).map_err(Error::wrap_io("sync", &self.path))
    }

    /// Locks the file `name` exclusively, and blocks until the lock is free.
    pub fn lock_exclusive(&self, name: &str) -> Result<FileLock, Error> {
        let file = self.open_private_file(name)?;
        file.lock()
            .map_err(Error::wrap_io("lock", self.join(name)))?;
        Ok(FileLock { file })
    }

    /// Waits for the lock `name` in shared mode.
    pub(crate) fn lock_shared(&self, name: &str) -> Result<FileLock, Error> {
        let file = self.open_private_file(name)?;
        file.lock_shared()
            .map_err(Error::wrap_io("lock", self.join(name)))?;
        Ok(FileLock { file })
    }

    /// Locks the file `name` exclusively. Returns `None` if it is already locked.
    pub fn try_lock_exclusive(&self, name: &str) -> Result<Option<FileLock>, Error> {
        let file = self.open_private_file(name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(FileLock { file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::wrap_io("lock", self.join(name))(error)),
        }
    }
}
