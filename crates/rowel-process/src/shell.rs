//! Runs a shell script without a terminal.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;

use crate::{CancellationToken, DRAIN_TIMEOUT, InheritedLock, OutputTail, ProcessGroup};

/// The result of [`run_shell`].
#[derive(Debug)]
pub struct ShellResult {
    /// `None` if a signal, the timeout or cancellation ended the script.
    pub exit_code: Option<i32>,
    /// True if the timeout ended the script.
    pub timed_out: bool,
    /// The tail of stdout and stderr, interleaved and unmasked.
    pub output: String,
}

impl ShellResult {
    /// Returns true if the exit code is 0.
    pub fn is_success(&self) -> bool {
        self.exit_code == Some(0)
    }
}

/// Runs `script` with `shell`, a command whose program is [`SHELL`](crate::SHELL), and terminates all that it
/// started.
pub async fn run_shell(
    mut shell: Command,
    script: &str,
    timeout: Duration,
    token: &CancellationToken,
    lock: &InheritedLock,
) -> io::Result<ShellResult> {
    let (reader, writer) = io::pipe()?;
    let output = Receiver::from_owned_fd(reader.into())?;
    shell
        .args(["-c", "--", script])
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer);
    let mut group = ProcessGroup::spawn(&mut shell, lock)?;
    // `shell` owns the write end of the pipe, which would prevent EOF.
    drop(shell);

    let mut tail = OutputTail::default();
    let terminated = CancellationToken::new();
    let read_output = async {
        let drain_timeout = async {
            terminated.cancelled().await;
            tokio::time::sleep(DRAIN_TIMEOUT).await;
        };
        tokio::select! {
            () = tail.read_from(output) => {}
            () = drain_timeout => {}
        }
    };
    let wait_for_exit = async {
        let result = tokio::select! {
            status = group.child.wait() => status.map(|status| (status.code(), false)),
            () = tokio::time::sleep(timeout) => Ok((None, true)),
            () = token.cancelled() => Ok((None, false)),
        };
        let termination = group.terminate_processes().await;
        terminated.cancel();
        termination.and(result)
    };
    let (exit_code, timed_out) = tokio::join!(wait_for_exit, read_output).0?;
    tracing::debug!(exit_code, timed_out, "a shell script ended");
    Ok(ShellResult {
        exit_code,
        timed_out,
        output: tail.to_text(),
    })
}

#[cfg(test)]
mod tests {
    use rowel_store::Environment;

    use super::*;
    use crate::SHELL;

    async fn run_script(script: &str, timeout: Duration, token: &CancellationToken) -> ShellResult {
        let home = tempfile::tempdir().unwrap();
        let shell = crate::create_command(SHELL, &Environment::new(home.path(), home.path()));
        run_shell(shell, script, timeout, token, &InheritedLock::default())
            .await
            .unwrap()
    }

    #[tokio::test]
    async fn output_is_interleaved_tail_of_stdout_and_stderr() {
        let script = "printf %0999999d 0; echo first >&2; echo last; exit 7";
        let result = run_script(script, Duration::MAX, &CancellationToken::new()).await;
        assert_eq!(result.exit_code, Some(7));
        assert!(result.output.ends_with("0first\nlast\n") && result.output.len() <= 16 << 10);
    }

    #[tokio::test]
    async fn background_child_with_open_pipe_does_not_delay_result() {
        assert!(
            run_script(
                "/bin/sleep 1000 &",
                Duration::MAX,
                &CancellationToken::new()
            )
            .await
            .is_success()
        );
    }

    #[tokio::test]
    async fn timeout_and_cancellation_override_exit_code_zero() {
        let script = "trap 'exit 0' TERM; /bin/sleep 1000 & wait";
        let token = CancellationToken::new();
        let timed_out = run_script(script, Duration::from_millis(20), &token).await;
        token.cancel();
        let cancelled = run_script(script, Duration::MAX, &token).await;
        let results = [timed_out, cancelled].map(|result| (result.is_success(), result.timed_out));
        assert_eq!(results, [(false, true), (false, false)]);
    }
}
