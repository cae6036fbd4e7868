//! Runs a short command whose stdout is a document, of which no part may be lost.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::{CapturedOutput, InheritedLock, OutputTail, ProcessGroup};

const MAX_STDOUT_BYTES: u64 = 64 << 20;

/// Like [`capture_output`](crate::capture_output), but writes `input` to stdin and returns all of
/// stdout. Fails if that exceeds 64 MiB.
pub async fn capture_whole_output(
    mut command: Command,
    input: &[u8],
    timeout: Duration,
) -> io::Result<Option<CapturedOutput>> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut group = ProcessGroup::spawn(&mut command, &InheritedLock::default())?;
    let mut stdin_pipe = group.child.stdin.take().expect("stdin is piped");
    let stdout_pipe = group.child.stdout.take().expect("stdout is piped");
    let stderr_pipe = group.child.stderr.take().expect("stderr is piped");
    let write_input = async move {
        if let Err(error) = stdin_pipe.write_all(input).await {
            tracing::debug!(%error, "the command did not read its input");
        }
        Ok(())
    };
    let read_stdout = async move {
        let mut bytes = Vec::new();
        let mut reader = stdout_pipe.take(MAX_STDOUT_BYTES + 1);
        if reader.read_to_end(&mut bytes).await? as u64 > MAX_STDOUT_BYTES {
            let message = format!("stdout exceeds {MAX_STDOUT_BYTES} bytes");
            return Err(io::Error::other(message));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    let read_stderr = async move {
        let mut tail = OutputTail::default();
        tail.read_from(stderr_pipe).await;
        Ok(tail.to_text())
    };
    let communicate = async {
        let ((), stdout, stderr) = tokio::try_join!(write_input, read_stdout, read_stderr)?;
        Ok(CapturedOutput {
            status: group.child.wait().await?,
            stdout,
            stderr,
        })
    };
    let result = tokio::time::timeout(timeout, communicate).await;
    result.ok().transpose()
}
