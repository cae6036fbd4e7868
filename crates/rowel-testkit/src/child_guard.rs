//! A background process of a test.

use std::process::Child;

use crate::net::wait_until;

/// Sends SIGKILL to the process when dropped.
pub struct ChildGuard(pub Child);

impl ChildGuard {
    /// Waits until the process exits. Returns `None` if a signal terminated it.
    pub fn wait_for_exit_code(&mut self) -> Option<i32> {
        wait_until("the process exits", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
