//! Children without a timeout: those that outlive rowel, and those that the user controls.

use std::io;
use std::process::{ExitStatus, Stdio};

use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::signal::send_sigterm;

/// How an interactive child ended.
#[derive(Debug)]
pub struct InteractiveExit {
    /// The child's exit status.
    pub status: ExitStatus,
    /// True if rowel received SIGTERM and forwarded it.
    pub was_terminated: bool,
}

/// Starts `command` in its own process group without stdin, so that it outlives rowel and its terminal's signals.
///
/// Requires no tokio runtime. A thread reaps the child, so that a long-running parent keeps no zombie.
pub fn spawn_detached(mut command: Command) -> io::Result<()> {
    command.process_group(0).stdin(Stdio::null());
    let mut child = command.into_std().spawn()?;
    let pid = child.id();
    tracing::debug!(pid, "spawned a detached process");
    std::thread::spawn(move || match child.wait() {
        Ok(status) => tracing::debug!(pid, %status, "a detached process exited"),
        Err(error) => tracing::debug!(pid, %error, "cannot wait for a detached process"),
    });
    Ok(())
}

/// Starts `command` in a new session, without a terminal, stdin or any descriptor that this process
/// has inherited. The caller sets stdout and stderr, and reaps the child.
///
/// Requires no tokio runtime.
#[allow(unsafe_code)]
pub fn spawn_in_new_session(mut command: Command) -> io::Result<std::process::Child> {
    // A shell redirection such as `3>&1` leaves a descriptor without `FD_CLOEXEC`.
    let descriptors: Vec<i32> = std::fs::read_dir("/dev/fd")
        .inspect_err(|error| tracing::debug!(%error, "cannot list the open descriptors"))
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|&descriptor| descriptor > libc::STDERR_FILENO)
        .collect();
    let detach = move || {
        for &descriptor in &descriptors {
            // SAFETY: the call only sets a flag, and fails without effect on a closed descriptor.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        rustix::process::setsid()?;
        Ok(())
    };
    // SAFETY: `detach` allocates nothing, and `fcntl` and `setsid` are async-signal-safe.
    unsafe { command.pre_exec(detach) };
    command.stdin(Stdio::null());
    command.into_std().spawn()
}

/// Runs `command` on rowel's terminal until it exits. SIGINT is left to the child, and SIGTERM is forwarded.
pub async fn run_interactive(mut command: Command) -> io::Result<InteractiveExit> {
    // The terminal sends SIGINT to both processes. Registering a handler keeps rowel alive.
    let _interrupts = signal(SignalKind::interrupt())?;
    let mut terminations = signal(SignalKind::terminate())?;
    let mut child = command.spawn()?;
    tracing::debug!(pid = child.id(), "spawned an interactive process");
    let mut was_terminated = false;
    loop {
        tokio::select! {
            status = child.wait() => return Ok(InteractiveExit { status: status?, was_terminated }),
            _ = terminations.recv() => {
                was_terminated = true;
                if let Some(pid) = child.id() {
                    send_sigterm(pid);
                }
            }
        }
    }
}
