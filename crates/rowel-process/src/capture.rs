//! Runs a short command, and captures its stdout and stderr separately.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::inherited_lock::InheritedLock;
use crate::output_tail::{DRAIN_TIMEOUT, OutputTail};
use crate::process_group::ProcessGroup;

/// The result of [`capture_output`].
#[derive(Debug)]
pub struct CapturedOutput {
    /// The exit status.
    pub status: ExitStatus,
    /// The unmasked tail of stdout.
    pub stdout: String,
    /// The unmasked tail of stderr.
    pub stderr: String,
}

/// Runs `command` without stdin, and kills all that it started. Returns `None` after `timeout`.
pub async fn capture_output(
    mut command: Command,
    timeout: Duration,
) -> io::Result<Option<CapturedOutput>> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut group = ProcessGroup::spawn(&mut command, &InheritedLock::default())?;
    let stdout_pipe = group.child.stdout.take().expect("stdout is piped");
    let stderr_pipe = group.child.stderr.take().expect("stderr is piped");
    let mut stdout = OutputTail::default();
    let mut stderr = OutputTail::default();
    let wait_for_exit = async {
        let mut read_output = std::pin::pin!(async {
            tokio::join!(stdout.read_from(stdout_pipe), stderr.read_from(stderr_pipe))
        });
        tokio::select! {
            _ = &mut read_output => {}
            _ = group.child.wait() => drop(tokio::time::timeout(DRAIN_TIMEOUT, read_output).await),
        }
        group.child.wait().await
    };
    let Ok(status) = tokio::time::timeout(timeout, wait_for_exit).await else {
        return Ok(None);
    };
    Ok(Some(CapturedOutput {
        status: status?,
        stdout: stdout.to_text(),
        stderr: stderr.to_text(),
    }))
}

/// Runs `command` with `input` on stdin and its output discarded, and kills all that it started.
/// Returns `None` after `timeout`.
pub async fn run_with_input(
    mut command: Command,
    input: &[u8],
    timeout: Duration,
) -> io::Result<Option<ExitStatus>> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut group = ProcessGroup::spawn(&mut command, &InheritedLock::default())?;
    let mut stdin = group.child.stdin.take().expect("stdin is piped");
    let wait_for_exit = async {
        if let Err(error) = stdin.write_all(input).await {
            tracing::debug!(%error, "the command did not read its input");
        }
        drop(stdin);
        group.child.wait().await
    };
    tokio::time::timeout(timeout, wait_for_exit)
        .await
        .ok()
        .transpose()
}
