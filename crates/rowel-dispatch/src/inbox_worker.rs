//! The worker that dispatches each message of an inbox to an agent.
//!
//! A message is completed in the transaction that stores its reply, so a crash causes redelivery,
//! never loss.

use std::time::Duration;

use jiff::Timestamp;
use rowel_policy::AgentOutcome;
use rowel_policy::executors::PoolMember;
use rowel_store::state::{InboxMessage, MessageStatus};

use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::inbox::{
    HOP_COUNT_VARIABLE, INBOX_VARIABLE, InboxManager, MAX_BODY_BYTES, validate_inbox_name,
};
use crate::job::{DispatchEvent, Job};

/// A message that crashes its worker this many times is marked as failed.
const MAX_DELIVERY_COUNT: u32 = 3;
/// Lossy UTF-8 decoding can triple the size of an output.
const MAX_REPLY_BYTES: usize = MAX_BODY_BYTES / 4;
/// Polling covers a sandboxed sender, whose wakeup signal cannot reach the worker.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// What a worker does when no message can be processed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleMode {
    /// Waits for a message, or for the end of a cooldown.
    Wait,
    /// Returns, with an error if a message waits for a cooldown.
    Exit,
}

/// Processes the messages of `inbox` in order until cancellation. `agent` overrides the member's executor.
pub async fn run_worker(
    dispatcher: &Dispatcher,
    inbox: &str,
    agent: Option<&str>,
    idle_mode: IdleMode,
    on_event: &mut dyn FnMut(DispatchEvent),
) -> Result<(), Error> {
    let Dispatcher {
        state,
        cancellation,
        data_directory,
        settings,
        ..
    } = dispatcher;
    validate_inbox_name(inbox)?;
    let inboxes = dispatcher.get_inboxes();
    let member = inboxes
        .iter_members()
        .find(|member| member.get_name() == inbox);
    let is_role_or_executor =
        settings.roles.find_role(inbox).is_some() || settings.executors.contains_key(inbox);
    let default_agent = match member {
        Some(member) => member.executor.as_deref(),
        None => is_role_or_executor.then_some(inbox),
    };
    let template = Job {
        agent: agent.or(default_agent).map(str::to_owned),
        role: member
            .and_then(|member| member.role.as_ref())
            .map(ToString::to_string),
        prompt: inbox.to_owned(),
        ..Job::default()
    };
    // Reports an unknown name at startup, not at the first message.
    dispatcher.resolve_job(&template)?;
    let mut wakeup_signals = rowel_process::listen_for_wakeup_signals().map_err(Error::map_io(
        format!("listen for messages to inbox {inbox}"),
    ))?;
    let _pid_lock = data_directory
        .try_acquire_pid_lock(&inboxes.format_worker_lock_name(inbox))?
        .ok_or_else(|| Error::WorkerRunning {
            inbox: inbox.to_owned(),
        })?;
    while !cancellation.is_cancelled() {
        let Some(message) = state.find_next_message(&inboxes.project, inbox)? else {
            if idle_mode == IdleMode::Exit {
                break;
            }
            let wait_for_wakeup = tokio::time::timeout(POLL_INTERVAL, wakeup_signals.recv());
            cancellation.run_until_cancelled(wait_for_wakeup).await;
            continue;
        };
        let job = build_job(&message, member, &template);
        let Some(retry_at) =
            process_message(dispatcher, &inboxes, &message, &job, on_event).await?
        else {
            continue;
        };
        let summary = format!(
            "all executors are cooling down; message {} is queued until {retry_at:.0}",
            message.id
        );
        if idle_mode == IdleMode::Exit {
            return Err(Error::NoExecutor {
                summary,
                unavailable_reasons: Vec::new(),
                retry_at: Some(retry_at),
            });
        }
        on_event(DispatchEvent::Warning(&summary));
        rowel_process::sleep_until(retry_at, cancellation).await;
    }
    Ok(())
}

/// Returns when to retry, if `message` was requeued because all executors are cooling down.
async fn process_message(
    dispatcher: &Dispatcher,
    inboxes: &InboxManager<'_>,
    message: &InboxMessage,
    job: &Job,
    on_event: &mut dyn FnMut(DispatchEvent),
) -> Result<Option<Timestamp>, Error> {
    let state = &dispatcher.state;
    tracing::debug!(id = %message.id, delivery_count = message.tries, "processing a message");
    if message.tries >= MAX_DELIVERY_COUNT {
        complete_message(
            inboxes,
            message,
            Err(format!(
                "the worker loop crashed {MAX_DELIVERY_COUNT} times"
            )),
        )?;
        return Ok(None);
    }
    state.set_message_status(message.id, MessageStatus::Injected, message.tries + 1)?;
    let requeue = || state.set_message_status(message.id, MessageStatus::Queued, message.tries);
    let result = match dispatcher.run_job(job, on_event).await {
        Ok(report) if report.outcome == AgentOutcome::Interrupted || report.resumes.is_some() => {
            requeue()?;
            return Ok(report.resumes);
        }
        Err(error @ Error::NoExecutor { retry_at, .. }) => {
            requeue()?;
            return retry_at.map(Some).ok_or(error);
        }
        Ok(report) => match report.error {
            Some(error) => Err(error),
            None => Ok(report.stdout.read_tail(MAX_REPLY_BYTES)),
        },
        Err(error) => Err(error.to_string()),
    };
    complete_message(inboxes, message, result)?;
    Ok(None)
}

/// Marks `message` as delivered or failed, and replies to its sender unless it is itself a
/// reply.
fn complete_message(
    inboxes: &InboxManager,
    message: &InboxMessage,
    result: Result<String, String>,
) -> Result<(), Error> {
    let state = inboxes.state;
    let status = if result.is_ok() {
        MessageStatus::Delivered
    } else {
        MessageStatus::Failed
    };
    let body = result.unwrap_or_else(|error| format!("This message failed: {error}"));
    let body = if body.trim().is_empty() {
        "Done."
    } else {
        body.trim()
    };
    let is_masked = state.commit_durably(|| {
        if message.in_reply_to.is_none()
            && state.find_reply(&inboxes.project, message.id)?.is_none()
        {
            match inboxes.create_message(&message.to, &message.from, body, Some(message)) {
                Ok(reply) => {
                    inboxes.insert_message(reply)?;
                }
                Err(error) => tracing::debug!(id = %message.id, %error, "dropping a reply"),
            }
        }
        state.end_message(message.id, status, message.tries + 1)
    })?;
    if is_masked {
        state.purge_overwritten_text();
    }
    inboxes.redact_abandoned_replies()?;
    inboxes.wake_worker(&message.from)
}

fn build_job(message: &InboxMessage, member: Option<&PoolMember>, template: &Job) -> Job {
    let purpose = member
        .and_then(|member| member.purpose.as_ref())
        .map_or(String::new(), |purpose| format!(" Your part: {purpose}"));
    let about = match message.in_reply_to {
        Some(original_id) => format!(
            "The above is {}'s answer to your message {original_id}.",
            message.from
        ),
        None => format!(
            "The above is message {} from {}. Your final answer goes back to them.",
            message.id, message.from
        ),
    };
    Job {
        prompt: format!(
            "{}\n\n(You are {}.{purpose} {about})",
            message.body.trim_end(),
            message.to
        ),
        title: Some(format!(
            "{} to {}: {}",
            message.from, message.to, message.body
        )),
        env: vec![
            (INBOX_VARIABLE, message.to.clone()),
            (HOP_COUNT_VARIABLE, message.hops.to_string()),
        ],
        ..template.clone()
    }
}
