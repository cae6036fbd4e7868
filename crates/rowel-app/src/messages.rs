//! Inboxes, their workers, and agent pools.

use std::time::Duration;

use rowel_dispatch::DispatchEvent;
use rowel_dispatch::agent_pool::PoolStatus;
use rowel_dispatch::inbox::USER_INBOX;
use rowel_dispatch::inbox_worker::{self, IdleMode};
use rowel_store::MessageId;
use rowel_store::state::InboxMessage;
use serde::Serialize;

use crate::app::App;
use crate::dispatch::RunControl;
use crate::error::{Error, Result};

/// Which inboxes to list.
pub enum InboxFilter<'f> {
    /// Every inbox of the project.
    All,
    /// The calling member's, or the user's.
    Own,
    /// The inbox with this name.
    Named(&'f str),
}

/// The inbox that a message is for.
pub enum Recipient {
    /// The inbox with this name.
    Inbox(String),
    /// The one pool member that has this role.
    Role(String),
}

/// A message to send.
pub struct SendMessageRequest {
    /// Its inbox.
    pub recipient: Recipient,
    /// The inbox for the reply. `None` for the calling member's, or the user's.
    pub sender: Option<String>,
    /// Its text.
    pub body: String,
    /// How long to wait for the reply. `None` does not wait.
    pub reply_timeout: Option<Duration>,
}

/// A sent message and its reply.
#[derive(Serialize)]
pub struct SendMessageResult {
    /// The message, with its current status.
    #[serde(flatten)]
    pub message: InboxMessage,
    /// `None` if the request did not wait, or on timeout.
    pub reply: Option<InboxMessage>,
}

/// A worker that runs each message of an inbox as a job.
pub struct InboxWorkerRequest<'r> {
    /// The inbox's name.
    pub inbox: &'r str,
    /// The role or executor. `None` for the member's, or the inbox's own name.
    pub agent: Option<&'r str>,
    /// What to do when the inbox is empty.
    pub idle_mode: IdleMode,
}

/// What to do with an agent pool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PoolAction {
    /// Starts its supervisor in the background.
    Start,
    /// Supervises its workers in this process, until cancelled.
    Supervise,
    /// Stops its supervisor and workers.
    Stop,
    /// Only reads its status.
    GetStatus,
}

/// The project's agent pools and messages.
pub struct PoolOverview {
    /// The status of each pool.
    pub pools: Vec<PoolStatus>,
    /// The latest messages of all inboxes, newest first.
    pub messages: Vec<InboxMessage>,
}

impl App {
    /// Lists the latest `limit` messages, newest first.
    pub fn list_messages(&self, filter: InboxFilter, limit: u32) -> Result<Vec<InboxMessage>> {
        let dispatcher = self.create_dispatcher(RunControl::default())?;
        let inboxes = dispatcher.get_inboxes();
        let inbox = match filter {
            InboxFilter::All => None,
            InboxFilter::Own => Some(inboxes.get_sender_name()),
            InboxFilter::Named(name) => Some(name),
        };
        Ok(inboxes.list_messages(inbox, limit)?)
    }

    /// Sends a message. If its inbox has no worker, passes the inbox's name to `on_no_worker`
    /// before waiting for the reply.
    pub async fn send_message(
        &self,
        request: &SendMessageRequest,
        control: RunControl,
        on_no_worker: impl FnOnce(&str),
    ) -> Result<SendMessageResult> {
        let dispatcher = self.create_dispatcher(control)?;
        let inboxes = dispatcher.get_inboxes();
        let recipient = match &request.recipient {
            Recipient::Inbox(name) => name,
            Recipient::Role(role) => inboxes.find_inbox_by_role(role)?,
        };
        let sender = request
            .sender
            .as_deref()
            .unwrap_or(inboxes.get_sender_name());
        let (id, pending) = match request.reply_timeout {
            Some(timeout) => {
                let awaited = inboxes.send_awaited_message(sender, recipient, &request.body)?;
                (awaited.message.id, Some((awaited, timeout)))
            }
            None => (
                inboxes.send_message(sender, recipient, &request.body)?.id,
                None,
            ),
        };
        if recipient != USER_INBOX && !inboxes.has_worker(recipient)? {
            on_no_worker(recipient);
        }
        let reply = match pending {
            Some((awaited, timeout)) => inboxes.wait_for_reply(awaited, timeout).await?,
            None => None,
        };
        Ok(SendMessageResult {
            message: inboxes.get_message(id)?,
            reply,
        })
    }

    /// Sends `body` as the reply to the message `id`.
    pub fn send_reply(&self, id: MessageId, body: &str) -> Result<InboxMessage> {
        Ok(self
            .create_dispatcher(RunControl::default())?
            .get_inboxes()
            .send_reply(id, body)?)
    }

    /// Runs a worker until it is cancelled or, with [`IdleMode::Exit`], its inbox is empty.
    pub async fn run_worker(
        &self,
        request: InboxWorkerRequest<'_>,
        control: RunControl,
        on_event: &mut dyn FnMut(DispatchEvent),
    ) -> Result<()> {
        let InboxWorkerRequest {
            inbox,
            agent,
            idle_mode,
        } = request;
        let dispatcher = self.create_dispatcher(control)?;
        Ok(inbox_worker::run_worker(&dispatcher, inbox, agent, idle_mode, on_event).await?)
    }

    /// Returns the status of each agent pool and the latest `max_message_count` messages, or `None`
    /// if the settings define no pool.
    pub fn load_pool_overview(&self, max_message_count: u32) -> Result<Option<PoolOverview>> {
        let settings = self.load_project_settings()?;
        if settings.teams.is_empty() {
            return Ok(None);
        }
        let dispatcher = self.create_dispatcher_with_settings(&settings, RunControl::default())?;
        let agent_pools = dispatcher.get_agent_pools();
        let mut pools = Vec::new();
        for (name, pool) in &settings.teams {
            pools.push(agent_pools.get_pool_status(name, pool)?);
        }
        let messages = dispatcher
            .get_inboxes()
            .list_messages(None, max_message_count)?;
        Ok(Some(PoolOverview { pools, messages }))
    }

    /// Applies `action` to the agent pool `name`, or to all if it is `None`, and returns their
    /// statuses. Fails if there is no such pool.
    pub async fn control_pools(
        &self,
        name: Option<&str>,
        action: PoolAction,
        control: RunControl,
    ) -> Result<Vec<PoolStatus>> {
        let executable = std::env::current_exe()?;
        let log = control.log;
        let dispatcher = self.create_dispatcher(control)?;
        let pools = dispatcher.get_agent_pools();
        let selected_pools = pools.find_pools(name)?;
        if action == PoolAction::Supervise && selected_pools.len() > 1 {
            return Err(Error::SeveralForegroundPools {
                team_count: selected_pools.len(),
            });
        }
        let mut statuses = Vec::new();
        for (name, pool) in selected_pools {
            statuses.push(match action {
                PoolAction::Start => pools.start_pool(name, pool, &executable).await?,
                PoolAction::Supervise => {
                    pools.supervise_pool(name, pool, &executable, log).await?;
                    pools.get_pool_status(name, pool)?
                }
                PoolAction::Stop => pools.stop_pool(name, pool).await?,
                PoolAction::GetStatus => pools.get_pool_status(name, pool)?,
            });
        }
        Ok(statuses)
    }
}
