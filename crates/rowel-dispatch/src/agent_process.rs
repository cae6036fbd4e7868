//! Runs one agent process: writes its stdin, parses its output, and terminates it for its supervisor.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rowel_agents::{
    AgentAdapter, AgentOutput, AgentProgress, AttemptResult, MAX_EVENT_BYTES, OutputFormat,
    TerminationReason, classify_exit,
};
use rowel_process::{CancellationToken, DRAIN_TIMEOUT, InheritedLock, OutputTail, ProcessGroup};
use rowel_wire::json::JsonDocument;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, Command};
use tokio::time::{Instant, sleep_until, timeout};

use crate::line_reader::LineReader;
use crate::supervisor::RunSupervisor;

const MAX_STDERR_LINE_BYTES: u64 = 8 << 10;
const SIGNAL_RACE_TIMEOUT: Duration = Duration::from_millis(30);

pub struct AgentProcessRunner<'a> {
    pub adapter: &'static dyn AgentAdapter,
    pub stdin: &'a str,
    /// True if another executor can take the job, so that waiting for a rate limit to end is
    /// unnecessary.
    pub has_fallback: bool,
    pub cancellation: &'a CancellationToken,
    pub inherited_lock: &'a InheritedLock,
}

impl AgentProcessRunner<'_> {
    /// Runs `command` to completion. Calls `on_progress` after each line of events.
    pub async fn run_process(
        &self,
        mut command: Command,
        temp_directory: &Path,
        supervisor: &mut RunSupervisor<'_>,
        on_progress: &mut dyn FnMut(&mut AgentProgress, &mut RunSupervisor),
    ) -> io::Result<AttemptResult> {
        let spool = tempfile::tempfile_in(temp_directory)?;
        let output_format = self.adapter.get_output_format();
        command.stdin(Stdio::piped()).stderr(Stdio::piped());
        command.stdout(if output_format == OutputFormat::Events {
            Stdio::piped()
        } else {
            spool.try_clone()?.into()
        });
        let mut group = ProcessGroup::spawn(&mut command, self.inherited_lock)?;
        supervisor.record_spawn();
        let mut events = LineReader::new(group.child.stdout.take(), MAX_EVENT_BYTES);
        let mut stderr_lines = LineReader::new(group.child.stderr.take(), MAX_STDERR_LINE_BYTES);
        let stdin = group.child.stdin.take();
        let mut write_stdin = std::pin::pin!(write_and_close(stdin, self.stdin));

        let mut progress = AgentProgress::default();
        let mut stderr = OutputTail::default();
        let mut is_stdin_written = false;
        let mut retry_deadline = None;
        let mut drain_deadline = Instant::now();
        let mut termination = None;
        while termination.is_none() || events.is_open() || stderr_lines.is_open() {
            let grace_period = progress.get_retry_grace_period(self.has_fallback);
            retry_deadline = grace_period.map(|grace_period| {
                retry_deadline.unwrap_or_else(|| Instant::now() + grace_period)
            });
            let is_running = termination.is_none();
            let reason = tokio::select! {
                line = events.read_line(), if events.is_open() => {
                    if let Some(line) = line {
                        self.parse_line(&line, &mut progress);
                        supervisor.record_event(&line, &progress);
                    }
                    on_progress(&mut progress, supervisor);
                    continue;
                }
                line = stderr_lines.read_line(), if stderr_lines.is_open() => {
                    let line = line.unwrap_or_default();
                    self.adapter.parse_stderr_line(&String::from_utf8_lossy(&line), &mut progress);
                    stderr.push_bytes(&line);
                    continue;
                }
                () = &mut write_stdin, if !is_stdin_written => {
                    is_stdin_written = true;
                    continue;
                }
                () = sleep_until(drain_deadline), if !is_running => break,
                status = group.child.wait(), if is_running => TerminationReason::Exited(status?),
                () = sleep_until(retry_deadline.unwrap_or(drain_deadline)), if is_running && retry_deadline.is_some() => {
                    TerminationReason::RetriesAborted(progress.last_retry_error.take().unwrap_or_default())
                }
                () = supervisor.wait_for_observation(), if is_running => {
                    let spooled_byte_count = spool.metadata().map_or(0, |file| file.len());
                    let byte_count = spooled_byte_count + events.get_byte_count() + stderr_lines.get_byte_count();
                    match supervisor.observe_attempt(&progress, output_format, byte_count) {
                        // An agent that has just exited keeps its own result.
                        Some(reason) => group.child.try_wait()?.map_or(reason, TerminationReason::Exited),
                        None => continue,
                    }
                }
                () = self.cancellation.cancelled(), if is_running => TerminationReason::Cancelled,
            };
            group.terminate_processes().await?;
            termination = Some(self.resolve_signal_race(reason).await);
            drain_deadline = Instant::now() + DRAIN_TIMEOUT;
        }
        Ok(classify_exit(
            self.adapter,
            termination.unwrap_or(TerminationReason::Cancelled),
            progress,
            AgentOutput::Spooled(spool),
            stderr.to_text(),
        ))
    }

    fn parse_line(&self, line: &[u8], progress: &mut AgentProgress) {
        match JsonDocument::parse(line) {
            Ok(event) => self.adapter.parse_event(event.get_root(), progress),
            Err(_) => tracing::trace!(
                byte_count = line.len(),
                "skipping a non-JSON line of the agent's output"
            ),
        }
    }

    /// A service manager signals rowel and the agent together, and the agent may exit before rowel
    /// handles the signal. Returns `Cancelled` in that case, and otherwise `reason`.
    async fn resolve_signal_race(&self, reason: TerminationReason) -> TerminationReason {
        let has_failed = matches!(reason, TerminationReason::Exited(status) if !status.success());
        if has_failed
            && timeout(SIGNAL_RACE_TIMEOUT, self.cancellation.cancelled())
                .await
                .is_ok()
        {
            return TerminationReason::Cancelled;
        }
        reason
    }
}

async fn write_and_close(stdin: Option<ChildStdin>, text: &str) {
    if let Some(mut stdin) = stdin
        && let Err(error) = stdin.write_all(text.as_bytes()).await
    {
        tracing::debug!(%error, "the agent did not read its whole prompt");
    }
}
