//! Signals to single processes.

use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix;

/// Sends SIGTERM to `pid`. A failure is logged.
pub fn send_sigterm(pid: u32) {
    send_signal(pid, Signal::TERM);
}

/// Sends SIGCONT to `pid`, so that a suspended process handles its pending signals.
pub fn send_sigcont(pid: u32) {
    send_signal(pid, Signal::CONT);
}

/// Sends SIGKILL to `pid`. A failure is logged.
pub fn send_sigkill(pid: u32) {
    send_signal(pid, Signal::KILL);
}

/// Returns the name of the PID namespace in which this process's PID is valid, or `None` on a
/// system without namespaces.
pub fn get_pid_namespace() -> Option<String> {
    let target = std::fs::read_link("/proc/self/ns/pid").ok()?;
    Some(target.to_string_lossy().into_owned())
}

/// Returns true if the disposition of SIGHUP is `SIG_IGN`.
#[allow(unsafe_code)]
pub(crate) fn is_sighup_ignored() -> bool {
    // SAFETY: `sigaction` is a C struct for which zero bytes are valid. With a null second
    // argument, the call only writes the current action to `action`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Sends SIGURG, which a process ignores unless it has a handler.
pub fn send_wakeup_signal(pid: u32) {
    send_signal(pid, Signal::URG);
}

/// Returns the stream of the signals that [`send_wakeup_signal`] sends. Requires a tokio runtime.
pub fn listen_for_wakeup_signals() -> std::io::Result<unix::Signal> {
    unix::signal(unix::SignalKind::from_raw(Signal::URG.as_raw()))
}

fn send_signal(pid: u32, signal: Signal) {
    if let Some(Err(error)) = Pid::from_raw(pid as i32).map(|pid| kill_process(pid, signal)) {
        tracing::debug!(pid, ?signal, %error, "cannot send the signal");
    }
}
