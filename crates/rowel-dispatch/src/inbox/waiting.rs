//! Sends a message and waits for its reply.
//!
//! No agent reads the user's inbox, so a message to it is stored masked. The exception is a reply
//! that a process waits for: that process holds a lock, and masks the reply once it has read it or
//! stops waiting.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;
use rowel_store::state::{InboxMessage, MessageStatus};
use rowel_store::{FileLock, MessageId};

use super::{InboxManager, USER_INBOX};
use crate::error::Error;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A message whose reply stays verbatim for [`InboxManager::wait_for_reply`].
pub struct AwaitedMessage {
    /// The message that was sent.
    pub message: InboxMessage,
    lock: FileLock,
}

impl InboxManager<'_> {
    /// Queues a message, and locks it so that its reply is stored verbatim.
    pub fn send_awaited_message(
        &self,
        from: &str,
        to: &str,
        body: &str,
    ) -> Result<AwaitedMessage, Error> {
        let message = self.create_message(from, to, body, None)?;
        // In one transaction, so that no reply is stored before the lock is held.
        let awaited = self.state.commit_durably(|| {
            let message = self.insert_message(message)?;
            Ok(AwaitedMessage {
                lock: self
                    .data_directory
                    .lock_exclusive(&self.get_wait_lock_name(message.id))?,
                message,
            })
        })?;
        self.wake_worker(to)?;
        Ok(awaited)
    }

    /// Returns the verbatim reply and marks it as delivered. Returns `None` on cancellation, or
    /// after `timeout`.
    pub async fn wait_for_reply(
        &self,
        awaited: AwaitedMessage,
        timeout: Duration,
    ) -> Result<Option<InboxMessage>, Error> {
        let state = self.state;
        let AwaitedMessage { message, lock } = awaited;
        let deadline = Timestamp::now() + timeout;
        let reply = loop {
            let reply = state.find_reply(&self.project, message.id)?;
            let next_poll = Timestamp::now() + POLL_INTERVAL;
            if reply.is_some()
                || next_poll > deadline
                || !rowel_process::sleep_until(next_poll, self.cancellation).await
            {
                break reply;
            }
        };
        // The worker may not have purged the original message yet.
        if let Some(reply) = &reply
            && (state.end_message(reply.id, MessageStatus::Delivered, reply.tries)?
                || self.get_message(message.id)?.body != message.body)
        {
            state.purge_overwritten_text();
        }
        drop(lock);
        self.redact_abandoned_replies()?;
        Ok(reply)
    }

    /// Returns true if a process waits for the reply to the message `id`. Call it inside a write
    /// transaction.
    pub(super) fn is_awaited(&self, id: MessageId) -> Result<bool, rowel_store::Error> {
        let name = self.get_wait_lock_name(id);
        Ok(self.data_directory.join(&name).exists()
            && self.data_directory.try_lock_exclusive(&name)?.is_none())
    }

    /// Masks the replies to the user whose waiting process has timed out or was killed, and removes
    /// its lock file.
    pub(crate) fn redact_abandoned_replies(&self) -> Result<(), Error> {
        let state = self.state;
        let prefix = self.format_lock_name("wait", "reply") + "-";
        for entry in fs::read_dir(self.data_directory.join(""))
            .into_iter()
            .flatten()
            .flatten()
        {
            let parse_id = |name: &str| {
                name.strip_prefix(&prefix)?
                    .strip_suffix(".lock")?
                    .parse()
                    .ok()
            };
            let Some(id) = entry.file_name().to_str().and_then(parse_id) else {
                continue;
            };
            let is_masked = state.commit_durably(|| {
                if self.is_awaited(id)? {
                    return Ok(false);
                }
                if let Err(error) = fs::remove_file(entry.path()) {
                    tracing::debug!(path = ?entry.path(), %error, "cannot remove the lock file");
                }
                let reply = state
                    .find_reply(&self.project, id)?
                    .filter(|reply| reply.to == USER_INBOX);
                reply.map_or(Ok(false), |reply| state.redact_message(reply.id))
            })?;
            if is_masked {
                state.purge_overwritten_text();
            }
        }
        Ok(())
    }

    fn get_wait_lock_name(&self, id: MessageId) -> String {
        format!("{}-{id}.lock", self.format_lock_name("wait", "reply"))
    }
}
