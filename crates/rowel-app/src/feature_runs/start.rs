//! Starts a feature run in a process that outlives the caller.
//!
//! The process is `rowel feature run ID --detached-process`. Until its preflight has ended, it
//! writes progress lines to stderr, which is a pipe to the starter, and then one [`StartMessage`].

use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rowel_core::ErrorCategory;
use rowel_plan::FeatureId;
use rowel_process::CancellationToken;
use rowel_runner::{FeatureRunFiles, FeatureRunOptions, RecordedRunOptions};
use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::error::{Error, Result};

/// The ASCII record separator, which no sanitized progress line contains.
const MESSAGE_PREFIX: char = '\u{1e}';
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The last line that a detached run writes to its starter.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StartMessage {
    /// The preflight has passed.
    Started,
    /// The process is about to exit with an error.
    Failed(StartFailure),
}

impl StartMessage {
    /// Returns the line to write, without a line terminator.
    pub fn format_line(&self) -> String {
        format!("{MESSAGE_PREFIX}{}", serde_json::json!(self))
    }
}

/// Why a detached run ended before its preflight had passed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StartFailure {
    /// The masked error message.
    pub message: String,
    /// The suggested fix.
    pub hint: Option<String>,
    /// What `feature run --json` prints, if the run got far enough to have a report.
    pub report: Option<serde_json::Value>,
}

/// How the caller of [`App::start_feature_run`] waits for the preflight.
pub struct StartWait<'w> {
    /// After this time the call returns, provided that the run has locked the feature. The
    /// preflight continues, and its errors appear in the feature's status.
    pub timeout: Option<Duration>,
    /// Stops a run that is still in its preflight.
    pub cancellation: CancellationToken,
    /// Receives each progress line of the preflight.
    pub on_line: &'w dyn Fn(&str),
}

/// Waits without a timeout, and discards the progress.
impl Default for StartWait<'_> {
    fn default() -> Self {
        Self {
            timeout: None,
            cancellation: CancellationToken::new(),
            on_line: &|_| {},
        }
    }
}

/// A detached run that has started.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StartedRun {
    /// The feature's id.
    pub feature: FeatureId,
    /// The PID of the run.
    pub pid: u32,
    /// The path of its log.
    #[serde(rename = "log")]
    pub log_path: PathBuf,
    /// False if the wait timed out during the preflight.
    pub is_preflight_passed: bool,
}

impl App {
    /// Starts or resumes a detached run with `options`, and waits for its preflight. Such a run
    /// always waits for answers.
    ///
    /// Fails if the feature is already running, and with [`Error::RunNotStarted`] if the process
    /// exits first.
    pub fn start_feature_run(
        &self,
        options: &FeatureRunOptions,
        wait: StartWait,
    ) -> Result<StartedRun> {
        let app = self.resolve_checkout();
        let files = FeatureRunFiles::new(&app.environment, &options.feature);
        files.check_not_running()?;
        let mut child = app.spawn_run(options)?;
        let pid = child.id();
        let lines = spawn_line_reader(child.stderr.take().expect("stderr is piped"));
        let deadline = wait.timeout.map(|timeout| Instant::now() + timeout);
        let mut is_terminated = false;
        let is_preflight_passed = loop {
            // The child has not been reaped, so its PID cannot have been recycled.
            if wait.cancellation.is_cancelled() && !std::mem::replace(&mut is_terminated, true) {
                rowel_process::send_sigterm(pid);
            }
            match lines.recv_timeout(POLL_INTERVAL) {
                Ok(line) => match line.strip_prefix(MESSAGE_PREFIX).map(serde_json::from_str) {
                    Some(Ok(StartMessage::Started)) => break true,
                    Some(Ok(StartMessage::Failed(failure))) => {
                        return reap_failed_run(child, Some(failure));
                    }
                    Some(Err(_)) | None => (wait.on_line)(&line),
                },
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return reap_failed_run(child, None),
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline)
                && files.get_owner_pid().is_ok_and(|owner| owner == Some(pid))
            {
                break false;
            }
        };
        // A long-running caller must keep no zombie.
        std::thread::spawn(
            move || tracing::debug!(pid, status = ?child.wait(), "a detached run exited"),
        );
        Ok(StartedRun {
            feature: options.feature.clone(),
            pid,
            log_path: files.get_log_path(),
            is_preflight_passed,
        })
    }

    fn spawn_run(&self, options: &FeatureRunOptions) -> io::Result<Child> {
        let executable = (self.environment.executable.as_ref())
            .ok_or_else(|| io::Error::other("the path of the rowel executable is unknown"))?;
        let mut command = rowel_process::create_command(executable, &self.environment);
        let recorded_options = RecordedRunOptions::from(options);
        command
            .args([
                "feature",
                "run",
                options.feature.as_str(),
                "--detached-process",
            ])
            .args(recorded_options.list_flags())
            .args(
                recorded_options
                    .deadline
                    .map(|deadline| format!("--until={deadline}")),
            )
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        rowel_process::spawn_in_new_session(command)
    }
}

/// Returns the lines of `pipe`, which a thread reads until its end or until the receiver is dropped.
fn spawn_line_reader(pipe: impl Read + Send + 'static) -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut lines = BufReader::new(pipe).split(b'\n').map_while(io::Result::ok);
        lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
    });
    receiver
}

/// Waits for the exit of `child`, and returns its error.
fn reap_failed_run(mut child: Child, failure: Option<StartFailure>) -> Result<StartedRun> {
    let status = child.wait()?;
    let failure = failure.unwrap_or_else(|| StartFailure {
        message: format!("the run ended with {status} before its preflight had passed"),
        ..StartFailure::default()
    });
    let category = match status.code() {
        Some(2) => ErrorCategory::Usage,
        Some(3) => ErrorCategory::Agent,
        Some(4) => ErrorCategory::Decision,
        _ => ErrorCategory::Failed,
    };
    Err(Error::RunNotStarted {
        category,
        failure: failure.into(),
    })
}
