//! Durable message queues between the user and the members of agent pools.

mod waiting;

use jiff::Timestamp;
use rowel_core::redact_secrets;
use rowel_policy::Settings;
use rowel_policy::executors::{PoolMember, is_valid_name};
use rowel_process::CancellationToken;
use rowel_store::state::{InboxMessage, MessageStatus};
use rowel_store::{DataDirectory, Environment, MessageId, StateDatabase};
use xxhash_rust::xxh3::xxh3_64;

pub use self::waiting::AwaitedMessage;
use crate::error::Error;

/// The inbox of the human user.
pub const USER_INBOX: &str = "user";
/// Prevents an endless exchange of messages between agents.
const MAX_HOP_COUNT: u32 = 8;
pub(crate) const MAX_BODY_BYTES: usize = 1 << 20;
/// The environment variable that holds the name of the agent's inbox.
pub(crate) const INBOX_VARIABLE: &str = "ROWEL_INBOX";
/// The environment variable that holds the hop count of the message that the agent processes.
pub(crate) const HOP_COUNT_VARIABLE: &str = "ROWEL_MESSAGE_HOPS";

/// The inboxes of one project.
pub struct InboxManager<'d> {
    pub(crate) environment: &'d Environment,
    pub(crate) settings: &'d Settings,
    pub(crate) data_directory: &'d DataDirectory,
    pub(crate) state: &'d StateDatabase,
    pub(crate) cancellation: &'d CancellationToken,
    pub(crate) project: String,
}

impl InboxManager<'_> {
    pub(crate) fn format_worker_lock_name(&self, inbox: &str) -> String {
        self.format_lock_name("loop", inbox)
    }

    pub(crate) fn find_worker_pid(&self, inbox: &str) -> Result<Option<u32>, Error> {
        Ok(self
            .data_directory
            .get_lock_owner_pid(&self.format_worker_lock_name(inbox))?)
    }

    pub(crate) fn format_lock_name(&self, kind: &str, name: &str) -> String {
        format!(
            "{kind}-{name}-{:08x}",
            xxh3_64(self.project.as_bytes()) as u32
        )
    }

    pub(crate) fn iter_members(&self) -> impl Iterator<Item = &PoolMember> {
        self.settings.teams.values().flat_map(|pool| &pool.members)
    }

    /// Returns the inbox of the calling member, or else [`USER_INBOX`].
    pub fn get_sender_name(&self) -> &str {
        self.environment
            .get_variable(INBOX_VARIABLE)
            .unwrap_or(USER_INBOX)
    }

    /// Returns the inbox of the only member with `role`.
    pub fn find_inbox_by_role(&self, role: &str) -> Result<&str, Error> {
        let matching_members: Vec<_> = self
            .iter_members()
            .filter(|member| member.role.as_ref().is_some_and(|own| own.as_str() == role))
            .collect();
        match matching_members[..] {
            [only] => Ok(only.get_name()),
            _ => Err(Error::AmbiguousRole {
                role: role.to_owned(),
                member_count: matching_members.len(),
            }),
        }
    }

    /// Returns true if a worker is running for `inbox`.
    pub fn has_worker(&self, inbox: &str) -> Result<bool, Error> {
        Ok(self.find_worker_pid(inbox)?.is_some())
    }

    /// Returns up to `limit` messages of `inbox`, or of all inboxes if it is `None`.
    pub fn list_messages(
        &self,
        inbox: Option<&str>,
        limit: u32,
    ) -> Result<Vec<InboxMessage>, Error> {
        self.redact_abandoned_replies()?;
        Ok(self.state.list_messages(&self.project, inbox, limit)?)
    }

    /// Queues a message, and wakes the recipient's worker.
    pub fn send_message(&self, from: &str, to: &str, body: &str) -> Result<InboxMessage, Error> {
        let message = self.insert_message(self.create_message(from, to, body, None)?)?;
        self.wake_worker(to)?;
        Ok(message)
    }

    /// Queues a reply to the message `id`, and marks that message as delivered.
    pub fn send_reply(&self, id: MessageId, body: &str) -> Result<InboxMessage, Error> {
        let state = self.state;
        let original = self.get_message(id)?;
        let reply = self.create_message(&original.to, &original.from, body, Some(&original))?;
        let (reply, is_masked) = state.commit_durably(|| {
            let is_masked = original.status == MessageStatus::Queued
                && state.end_message(id, MessageStatus::Delivered, original.tries)?;
            Ok((self.insert_message(reply)?, is_masked))
        })?;
        if is_masked {
            state.purge_overwritten_text();
        }
        self.wake_worker(&reply.to)?;
        Ok(reply)
    }

    /// Returns the message `id` of this project.
    pub fn get_message(&self, id: MessageId) -> Result<InboxMessage, Error> {
        self.state
            .find_message(&self.project, id)?
            .ok_or(Error::UnknownMessage { id })
    }

    /// Validates a message, and stores nothing.
    pub(crate) fn create_message(
        &self,
        from: &str,
        to: &str,
        body: &str,
        original: Option<&InboxMessage>,
    ) -> Result<InboxMessage, Error> {
        validate_inbox_name(from)?;
        validate_inbox_name(to)?;
        if body.trim().is_empty() {
            return Err(Error::EmptyMessage);
        }
        if body.len() > MAX_BODY_BYTES {
            return Err(Error::MessageTooLarge {
                byte_count: body.len(),
                max_bytes: MAX_BODY_BYTES,
            });
        }
        let current_hop_count = self
            .environment
            .get_variable(HOP_COUNT_VARIABLE)
            .and_then(|hops| hops.parse::<u32>().ok());
        let hops = current_hop_count
            .max(original.map(|original| original.hops))
            .map_or(0, |hops| hops + 1);
        if hops >= MAX_HOP_COUNT && to != USER_INBOX {
            return Err(Error::HopLimit {
                inbox: to.to_owned(),
                max_hop_count: MAX_HOP_COUNT,
            });
        }
        Ok(InboxMessage {
            id: MessageId::default(),
            from: from.to_owned(),
            to: to.to_owned(),
            body: body.to_owned(),
            in_reply_to: original.map(|original| original.id),
            hops,
            tries: 0,
            status: MessageStatus::Queued,
            time: Timestamp::now(),
        })
    }

    /// Stores `message` verbatim if an agent or a waiting process will read it, and otherwise
    /// masked.
    pub(crate) fn insert_message(
        &self,
        mut message: InboxMessage,
    ) -> Result<InboxMessage, rowel_store::Error> {
        let state = self.state;
        state.commit_durably(|| {
            if message.to == USER_INBOX && !self.is_first_awaited_reply(&message)? {
                message.body = redact_secrets(&message.body).into_owned();
            }
            Ok(InboxMessage {
                id: state.add_message(&self.project, &message)?,
                ..message
            })
        })
    }

    fn is_first_awaited_reply(&self, message: &InboxMessage) -> Result<bool, rowel_store::Error> {
        let Some(id) = message.in_reply_to else {
            return Ok(false);
        };
        Ok(self.is_awaited(id)? && self.state.find_reply(&self.project, id)?.is_none())
    }

    pub(crate) fn wake_worker(&self, inbox: &str) -> Result<(), Error> {
        if let Some(pid) = self.find_worker_pid(inbox)? {
            rowel_process::send_wakeup_signal(pid);
        }
        Ok(())
    }
}

pub(crate) fn validate_inbox_name(inbox: &str) -> Result<(), Error> {
    if !is_valid_name(inbox) {
        return Err(Error::InvalidInboxName {
            name: inbox.to_owned(),
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rowel_core::Diagnostic as _;

    #[test]
    fn long_inbox_name_hint_states_limit() {
        let error = super::validate_inbox_name(&"x".repeat(200)).unwrap_err();
        assert!(error.hint().unwrap().starts_with("use 1 to 64 bytes"));
    }
}
