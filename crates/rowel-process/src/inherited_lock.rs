//! A file lock that is held until the last child of a killed process has exited.

use std::fs::{File, TryLockError};
use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A locked file whose descriptor each process group's watchdog inherits. Clones share the file.
///
/// Unlike a stored PID, the lock cannot come to refer to an unrelated process.
#[derive(Clone, Debug, Default)]
pub struct InheritedLock(Arc<Mutex<Option<File>>>);

impl InheritedLock {
    /// Waits until `file` is locked or `token` is cancelled. Calls `on_wait` once if it has to
    /// wait.
    pub async fn acquire_lock(
        &self,
        file: File,
        token: &CancellationToken,
        on_wait: impl FnOnce(),
    ) -> io::Result<()> {
        self.0.lock().take();
        let mut on_wait = Some(on_wait);
        while let Err(error) = file.try_lock() {
            if let TryLockError::Error(error) = error {
                return Err(error);
            }
            if let Some(on_wait) = on_wait.take() {
                on_wait();
            }
            if tokio::time::timeout(POLL_INTERVAL, token.cancelled())
                .await
                .is_ok()
            {
                break;
            }
        }
        *self.0.lock() = Some(file);
        Ok(())
    }

    /// Returns a duplicate of the descriptor, or `/dev/null` if no file has been acquired.
    pub(crate) fn to_stdio(&self) -> io::Result<Stdio> {
        self.0
            .lock()
            .as_ref()
            .map_or(Ok(Stdio::null()), |file| file.try_clone().map(Stdio::from))
    }
}
