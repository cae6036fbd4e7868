//! A child in its own process group, with a watchdog that terminates the group if rowel is killed.

use std::os::unix::process::CommandExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::{Child, Command};

use crate::InheritedLock;

/// The time between SIGTERM and SIGKILL, in which an agent flushes its log.
const TERMINATION_GRACE_PERIOD: Duration = Duration::from_secs(1);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// At EOF on stdin, sends SIGTERM to the process group `$1`, and SIGKILL at most two seconds later.
const WATCHDOG_SCRIPT: &str = "read _; kill -s TERM -- $1; count=0
    while [ $((count += 1)) -le 40 ] && kill -s 0 -- $1; do /bin/sleep 0.05; done; kill -s KILL -- $1";

/// A child and its descendants. Dropping it kills those that remain.
pub struct ProcessGroup {
    /// The leader of the group.
    pub child: Child,
    group_id: Pid,
    watchdog: std::process::Child,
}

impl ProcessGroup {
    /// Spawns `command`. If rowel is killed, `lock` stays held until the group has exited.
    pub fn spawn(command: &mut Command, lock: &InheritedLock) -> io::Result<Self> {
        let child = command.process_group(0).kill_on_drop(true).spawn()?;
        tracing::debug!(pid = child.id(), program = ?command.as_std().get_program(), "spawned a process group");
        let group_id = child
            .id()
            .and_then(|id| Pid::from_raw(id as i32))
            .ok_or(io::ErrorKind::NotFound)?;
        let watchdog = std::process::Command::new(crate::SHELL)
            .args([
                "-c",
                WATCHDOG_SCRIPT,
                "watchdog",
                &format!("-{}", group_id.as_raw_nonzero()),
            ])
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(lock.to_stdio()?)
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self {
            child,
            group_id,
            watchdog,
        })
    }

    /// Sends SIGTERM to the group and to descendants in other groups, then SIGKILL after a grace
    /// period.
    pub async fn terminate_processes(&mut self) -> io::Result<ExitStatus> {
        let mut descendants = self.list_descendants();
        self.send_signal(&descendants, Signal::TERM);
        let wait_for_exit = async {
            let status = self.child.wait().await;
            // bubblewrap exits at once on SIGTERM, before the program that it runs.
            while descendants.iter().any(|&pid| is_running(pid)) {
                tokio::time::sleep(EXIT_POLL_INTERVAL).await;
            }
            status
        };
        if tokio::time::timeout(TERMINATION_GRACE_PERIOD, wait_for_exit)
            .await
            .is_err()
        {
            tracing::debug!(group_id = ?self.group_id, "killing a process group that did not exit after SIGTERM");
            descendants.extend(self.list_descendants());
        }
        self.send_signal(&descendants, Signal::KILL);
        self.child.wait().await
    }

    /// Errors are ignored: the only expected one is that the process has already exited.
    fn send_signal(&self, descendants: &[Pid], signal: Signal) {
        _ = kill_process_group(self.group_id, signal);
        for &pid in descendants {
            _ = kill_process(pid, signal);
        }
    }

    /// Returns nothing after the child has been reaped, or on a system without `/proc`.
    fn list_descendants(&self) -> Vec<Pid> {
        if self.child.id().is_none() {
            return Vec::new();
        }
        let mut pids = vec![self.group_id];
        let mut index = 0;
        while let Some(parent) = pids.get(index) {
            let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero()));
            let children: String = (threads.into_iter().flatten().flatten())
                .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
                .collect();
            pids.extend(
                children
                    .split_whitespace()
                    .filter_map(|id| Pid::from_raw(id.parse().ok()?)),
            );
            index += 1;
        }
        pids.split_off(1)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.send_signal(&self.list_descendants(), Signal::KILL);
        if let Err(error) = self.watchdog.kill().and_then(|()| self.watchdog.wait()) {
            tracing::warn!(%error, "cannot stop the watchdog of a process group");
        }
    }
}

/// Returns false for a zombie, whose `exe` link no longer resolves.
fn is_running(pid: Pid) -> bool {
    fs::read_link(format!("/proc/{}/exe", pid.as_raw_nonzero())).is_ok()
}
