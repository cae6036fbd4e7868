//! Sends events to the command and the URL of the `[notify]` settings.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rowel_core::{StrExt, redact_secrets};
use rowel_plan::{FeatureId, TaskId};
use rowel_policy::notify::NotifySettings;
use rowel_store::Environment;
use serde::Serialize;

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an event waits for the delivery of the previous one, to preserve their order.
const ORDERING_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_TEXT_BYTES: usize = 4_000;

/// The kind of a [`Notification`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NotificationEvent {
    /// An agent has asked a question.
    Question,
    /// A task was parked for another reason.
    Parked,
    /// A feature run or a workflow cannot continue without the user.
    Paused,
    /// The budget or the deadline was reached, or all executors are in cooldown.
    Limit,
    /// A feature run has ended.
    Finished,
}

rowel_policy::display_as_in_json!(NotificationEvent);

/// An event, with its subject.
#[derive(Clone, Debug, Serialize)]
pub struct Notification {
    /// The kind of event.
    pub event: NotificationEvent,
    /// `None` for a workflow.
    pub feature: Option<FeatureId>,
    /// `None` unless the event concerns one task.
    pub task: Option<TaskId>,
    /// The description. It is masked and truncated when it is sent.
    pub text: String,
    /// The command with which the user continues.
    pub command: String,
}

#[derive(Serialize)]
struct Payload<'p> {
    project: &'p str,
    #[serde(flatten)]
    notification: &'p Notification,
}

/// An event, and its payload as JSON.
type QueuedEvent = (NotificationEvent, String);

enum Target {
    Command(Vec<String>, Environment),
    Url(String),
}

/// The description of a failed delivery. It never contains the URL or the command's arguments.
#[derive(Debug, thiserror::Error)]
enum DeliveryError {
    #[error("notify.command: program `{0}` was not found")]
    ProgramNotFound(String),
    #[error("notify.command: {0}")]
    Io(#[from] std::io::Error),
    #[error("notify.command did not exit within {DELIVERY_TIMEOUT:?}")]
    Timeout,
    #[error("notify.command ended with {0}")]
    Exit(std::process::ExitStatus),
    #[error("notify.url answered with HTTP status {0}")]
    HttpStatus(u16),
    #[error("notify.url: {0}")]
    Request(String),
}

/// Delivers notifications on other threads. A failure is logged, and is not retried.
///
/// Dropping it blocks until each delivery has ended or timed out.
pub struct Notifier {
    project: String,
    /// `None` if no target is configured.
    worker: Option<(mpsc::Sender<QueuedEvent>, JoinHandle<()>)>,
}

impl Notifier {
    /// Creates a notifier for the project of `environment`.
    pub fn new(environment: &Environment, settings: &NotifySettings) -> Self {
        // A relative path must not name a file of an untrusted repository.
        let command = (!settings.command.is_empty()).then(|| {
            Target::Command(
                settings.command.clone(),
                environment.with_cwd(&environment.home),
            )
        });
        let url = settings.url.clone().map(Target::Url);
        let targets: Vec<_> = command.into_iter().chain(url).collect();
        let project = environment
            .find_project_root()
            .file_name()
            .unwrap_or_default();
        Self {
            project: project.to_string_lossy().into_owned(),
            worker: (!targets.is_empty()).then(|| {
                let (sender, receiver) = mpsc::channel();
                (
                    sender,
                    thread::spawn(move || deliver_events(&targets, receiver)),
                )
            }),
        }
    }

    /// Queues `notification`, and returns at once.
    pub fn send_notification(&self, mut notification: Notification) {
        let Some((sender, _)) = &self.worker else {
            return;
        };
        notification.text = redact_secrets(&notification.text)
            .truncate_end(MAX_TEXT_BYTES)
            .to_owned();
        notification.command = redact_secrets(&notification.command).into_owned();
        let payload = Payload {
            project: &self.project,
            notification: &notification,
        };
        let json = format!("{}\n", serde_json::json!(payload));
        if sender.send((notification.event, json)).is_err() {
            tracing::warn!(event = %notification.event, "the notification thread has exited");
        }
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.worker.take() {
            drop(sender);
            if thread.join().is_err() {
                tracing::warn!("the notification thread panicked");
            }
        }
    }
}

/// Delivers each of `events` to all `targets`, and returns after the last delivery.
fn deliver_events(targets: &[Target], events: mpsc::Receiver<QueuedEvent>) {
    thread::scope(|scope| {
        for (event, json) in events {
            // The channel is disconnected when each delivery has dropped its sender.
            let (sender, receiver) = mpsc::channel::<()>();
            for target in targets {
                let (sender, json) = (sender.clone(), json.clone());
                scope.spawn(move || {
                    if let Err(error) = target.deliver_json(&json) {
                        tracing::warn!("cannot send the notification `{event}`: {error}");
                    }
                    drop(sender);
                });
            }
            drop(sender);
            _ = receiver.recv_timeout(ORDERING_TIMEOUT);
        }
    });
}

impl Target {
    fn deliver_json(&self, json: &str) -> Result<(), DeliveryError> {
        match self {
            Self::Command(arguments, environment) => run_command(arguments, environment, json),
            Self::Url(url) => post_json(url, json),
        }
    }
}

fn run_command(
    arguments: &[String],
    environment: &Environment,
    json: &str,
) -> Result<(), DeliveryError> {
    let program = rowel_process::find_program(&arguments[0], environment)
        .ok_or_else(|| DeliveryError::ProgramNotFound(arguments[0].clone()))?;
    let mut command = rowel_process::create_command(program, environment);
    command.args(&arguments[1..]);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    match runtime.block_on(rowel_process::run_with_input(
        command,
        json.as_bytes(),
        DELIVERY_TIMEOUT,
    ))? {
        Some(status) if status.success() => Ok(()),
        Some(status) => Err(DeliveryError::Exit(status)),
        None => Err(DeliveryError::Timeout),
    }
}

/// Follows no redirect, which could lead to a host that the user has not named.
fn post_json(url: &str, json: &str) -> Result<(), DeliveryError> {
    let response = ureq::post(url)
        .config()
        .timeout_global(Some(DELIVERY_TIMEOUT))
        .max_redirects(0)
        .http_status_as_error(false)
        .build()
        .header("content-type", "application/json")
        .send(json)
        .map_err(|error| DeliveryError::Request(error.to_string().replace(url, "URL")))?;
    if !response.status().is_success() {
        return Err(DeliveryError::HttpStatus(response.status().as_u16()));
    }
    Ok(())
}
