//! Both processes of `feature run --detach`: the starter, and the run itself.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rowel_app::feature_runs::{StartFailure, StartMessage, StartWait};
use rowel_core::redact_secrets;
use rowel_runner::{FeatureRunFiles, FeatureRunOptions, ProgressEvent, RunLog, RunPhase};

use super::run::{check_report, run_in_process, write_report};
use crate::context::CommandContext;
use crate::error::Result;
use crate::runtime::run_cancellable;
use crate::ui::task_progress::print_task_progress;
use crate::ui::{self, ACCENT, apply_style, text};

/// Starts a detached run, and prints the progress and the result of its preflight.
pub fn start_detached_run(options: &FeatureRunOptions, context: &CommandContext) -> Result {
    let result = wait_with_signal_handlers(|cancellation| {
        let on_line = |line: &str| ui::print_progress(&text::sanitize_text(line));
        let wait = StartWait {
            timeout: None,
            cancellation,
            on_line: &on_line,
        };
        context.app.start_feature_run(options, wait)
    })?;
    if let Err(rowel_app::Error::RunNotStarted { failure, .. }) = &result
        && let Some(report) = &failure.report
    {
        context.print_value(report, |_, _| Ok(()))?;
    }
    context.print_value(&result?, |out, run| {
        let format_command =
            |arguments: &str| apply_style(ACCENT, format!("rowel feature {arguments}"));
        let id = &run.feature;
        writeln!(out, "{id} runs in the background, as process {}.", run.pid)?;
        writeln!(
            out,
            "  Follow it  {}",
            format_command(&format!("status {id} --watch"))
        )?;
        writeln!(
            out,
            "  Stop it    {}",
            format_command(&format!("stop {id}"))
        )?;
        writeln!(
            out,
            "  Log        {}",
            text::sanitize_line(&context.abbreviate_path(&run.log_path))
        )
    })
}

/// Calls `wait`, which blocks, with a token that SIGINT, SIGTERM and SIGHUP cancel.
fn wait_with_signal_handlers<T>(
    wait: impl FnOnce(rowel_process::CancellationToken) -> T,
) -> Result<T> {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let listen = async |control: rowel_app::dispatch::RunControl| {
            _ = sender.send(control.cancellation.clone());
            control.cancellation.cancelled().await;
            Ok(())
        };
        if let Err(error) = run_cancellable(listen) {
            tracing::debug!(?error, "cannot listen for signals");
        }
    });
    Ok(wait(receiver.recv().map_err(io::Error::other)?))
}

/// The destinations of a detached run's output.
#[derive(Default)]
struct DetachedOutput {
    /// `None` until this process is the feature's live run, so that it never writes to the log of
    /// another.
    log: Mutex<Option<RunLog>>,
    /// True once the starter has been sent its last line.
    is_starter_released: AtomicBool,
}

impl DetachedOutput {
    /// Errors are ignored: the starter may have exited, and a full disk must not end the run.
    fn write_message(&self, message: &str) {
        if let Some(log) = &mut *self.log.lock().unwrap_or_else(PoisonError::into_inner) {
            _ = log.append_message(message);
        }
        if !self.is_starter_released.load(Ordering::Relaxed) {
            _ = writeln!(io::stderr(), "{}", redact_secrets(message));
        }
    }

    /// Sends `message`, unless one was sent before.
    fn release_starter(&self, message: &StartMessage) {
        if !self.is_starter_released.swap(true, Ordering::Relaxed) {
            _ = writeln!(io::stderr(), "{}", message.format_line());
        }
    }

    fn open_log(&self, files: FeatureRunFiles) {
        match RunLog::open(files) {
            Ok(log) => *self.log.lock().unwrap_or_else(PoisonError::into_inner) = Some(log),
            Err(error) => ui::print_warning(&format!("cannot open the log of the run: {error}")),
        }
    }
}

/// Performs the run in the process that [`start_detached_run`] has spawned.
pub fn run_as_detached_process(
    options: Result<FeatureRunOptions>,
    context: &CommandContext,
) -> Result {
    let output = Arc::new(DetachedOutput::default());
    let sink = output.clone();
    ui::redirect_stderr(move |message| sink.write_message(message));
    let mut report_json = None;
    let result = options.and_then(|mut options| {
        options.waits_for_answers = true;
        let has_lock = AtomicBool::new(false);
        let on_progress = |event: ProgressEvent| match event {
            ProgressEvent::Phase(phase) => {
                if !has_lock.swap(true, Ordering::Relaxed) {
                    output.open_log(FeatureRunFiles::new(
                        context.app.environment(),
                        &options.feature,
                    ));
                }
                if phase != RunPhase::Preflight {
                    output.release_starter(&StartMessage::Started);
                    output.write_message(&phase.to_string().replace('-', " "));
                }
            }
            event => print_task_progress(event),
        };
        let report = run_in_process(&options, context, &on_progress)?;
        report_json = Some(serde_json::json!(report));
        let mut summary = Vec::new();
        write_report(&mut summary, &report, &options.feature, context)?;
        if !summary.is_empty() {
            ui::print_progress(&String::from_utf8_lossy(&summary));
        }
        check_report(&report)
    });
    output.release_starter(&match &result {
        Ok(()) => StartMessage::Started,
        Err(error) => {
            let (message, hint) = error.format_message_and_hint();
            let message = redact_secrets(&message).into_owned();
            StartMessage::Failed(StartFailure {
                message,
                hint,
                report: report_json,
            })
        }
    });
    result
}
