//! The only crate of rowel that spawns child processes.
//!
//! [`create_command`] builds a command from an [`Environment`](rowel_store::Environment), and
//! [`Sandbox::create_command`] builds one whose file access is confined. [`ProcessGroup`] spawns
//! either so that it cannot outlive rowel, and terminates it with its descendants. [`run_shell`]
//! and [`capture_output`] run a group with a timeout; [`spawn_detached`] and [`run_interactive`]
//! are for the children that have none. A [`CancellationToken`] stops work early, and an
//! [`InheritedLock`] lets a restarted run detect when the children of a killed one have exited.

mod cancellation;
mod capture;
mod command;
mod inherited_lock;
mod output_tail;
mod port;
mod process_group;
pub mod sandbox;
mod shell;
mod signal;
mod unsupervised;
mod whole_output;

pub use tokio_util::sync::CancellationToken;

pub use self::cancellation::{cancel_on_signals, sleep_until};
pub use self::capture::{CapturedOutput, capture_output, run_with_input};
pub use self::command::{SHELL, create_command, find_program};
pub use self::inherited_lock::InheritedLock;
pub use self::output_tail::{DRAIN_TIMEOUT, OutputTail};
pub use self::port::PortAllocator;
pub use self::process_group::ProcessGroup;
pub use self::sandbox::Sandbox;
pub use self::shell::{ShellResult, run_shell};
pub use self::signal::{
    get_pid_namespace, listen_for_wakeup_signals, send_sigcont, send_sigkill, send_sigterm,
    send_wakeup_signal,
};
pub use self::unsupervised::{
    InteractiveExit, run_interactive, spawn_detached, spawn_in_new_session,
};
pub use self::whole_output::capture_whole_output;

/// Runs `function`, which may block, on the blocking thread pool. A panic is propagated.
pub async fn run_blocking<T: Send + 'static>(function: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(function)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
