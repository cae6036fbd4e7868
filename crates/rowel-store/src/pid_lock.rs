//! Single-instance locks with a PID file, such as that of an inbox worker.

use std::fs::File;

use crate::{DataDirectory, Error, FileLock};

/// Serializes acquiring, testing and removing PID locks.
const REGISTRY_LOCK_FILE: &str = "posts.lock";

impl DataDirectory {
    /// Locks `{name}.lock` and writes this process's PID to `{name}.pid`.
    ///
    /// Returns `None` if another process holds the lock.
    pub fn try_acquire_pid_lock(&self, name: &str) -> Result<Option<FileLock>, Error> {
        // `get_lock_owner_pid` tests `{name}.lock` by acquiring it. Both functions hold the
        // registry lock, so that test cannot make this call return `None`.
        let _registry_lock = self.lock_exclusive(REGISTRY_LOCK_FILE)?;
        let lock = self.try_lock_exclusive(&format!("{name}.lock"))?;
        if lock.is_some() {
            self.replace_file(
                &format!("{name}.pid"),
                std::process::id().to_string().as_bytes(),
            )?;
        }
        Ok(lock)
    }

    /// Opens an empty file whose lock the owner of `name` can share with its child processes.
    pub fn open_inherited_lock_file(&self, name: &str) -> Result<File, Error> {
        self.open_private_file(&format!("{name}.tether"))
    }

    /// Returns true if a process holds the lock of [`Self::open_inherited_lock_file`].
    pub(crate) fn is_inherited_lock_held(&self, name: &str) -> Result<bool, Error> {
        let name = format!("{name}.tether");
        Ok(self.join(&name).exists() && self.try_lock_exclusive(&name)?.is_none())
    }

    /// Removes the files of the lock `name`, which this process must hold and which is not used
    /// again.
    pub fn remove_pid_lock(&self, name: &str) -> Result<(), Error> {
        let _registry_lock = self.lock_exclusive(REGISTRY_LOCK_FILE)?;
        for extension in ["pid", "lock", "tether"] {
            let path = self.join(&format!("{name}.{extension}"));
            if let Err(error) = crate::file::remove_if_present(&path) {
                tracing::debug!(?path, %error, "cannot remove a file of a PID lock");
            }
        }
        Ok(())
    }

    /// Returns the PID of the process that holds the lock `name`. The lock is released at exit, so
    /// the PID is never stale.
    pub fn get_lock_owner_pid(&self, name: &str) -> Result<Option<u32>, Error> {
        let _registry_lock = self.lock_exclusive(REGISTRY_LOCK_FILE)?;
        let path = self.join(&format!("{name}.pid"));
        if !path.exists() || self.try_lock_exclusive(&format!("{name}.lock"))?.is_some() {
            return Ok(None);
        }
        let text = std::fs::read_to_string(&path).map_err(Error::wrap_io("read", &path))?;
        Ok(text
            .parse()
            .inspect_err(|error| tracing::debug!(?path, %error, "ignoring an invalid PID file"))
            .ok())
    }
}
