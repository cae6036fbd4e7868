//! The inboxes of a project. A message keeps its text until it is delivered or has failed, and is
//! masked then.

use jiff::Timestamp;
use rowel_core::redact_secrets;
use rusqlite::Row;
use serde::{Deserialize, Serialize};

use super::{StateDatabase, get_timestamp, parse_column};
use crate::{Error, MessageId};

/// A message in an inbox.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InboxMessage {
    /// The row id.
    pub id: MessageId,
    /// The sender's inbox.
    pub from: String,
    /// The recipient's inbox.
    pub to: String,
    /// The text.
    pub body: String,
    /// The id of the message that this one replies to.
    pub in_reply_to: Option<MessageId>,
    /// The number of messages that led to this one.
    pub hops: u32,
    /// The number of delivery attempts.
    pub tries: u32,
    /// The delivery status.
    pub status: MessageStatus,
    /// The time at which it was sent.
    pub time: Timestamp,
}

/// The delivery status of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MessageStatus {
    /// The message waits for a worker.
    Queued,
    /// An agent is processing the message.
    Injected,
    /// The message was processed.
    Delivered,
    /// Delivery failed, and is not retried.
    Failed,
}

rowel_policy::display_as_in_json!(MessageStatus);
rowel_policy::parse_as_in_json!(MessageStatus);

const SELECT_MESSAGES: &str = "SELECT id, sender, recipient, body, in_reply_to, hops, tries, status, time FROM messages WHERE project = ?1 AND";

fn read_message(row: &Row) -> rusqlite::Result<InboxMessage> {
    let (id, from, to, body, in_reply_to, hops, tries) = row.try_into()?;
    Ok(InboxMessage {
        id,
        from,
        to,
        body,
        in_reply_to,
        hops,
        tries,
        status: parse_column(row, "status")?,
        time: get_timestamp(row, "time")?,
    })
}

impl StateDatabase {
    /// Inserts `message` and returns its new id. `message.id` is ignored.
    pub fn add_message(&self, project: &str, message: &InboxMessage) -> Result<MessageId, Error> {
        let InboxMessage {
            from,
            to,
            body,
            in_reply_to,
            hops,
            tries,
            status,
            time,
            ..
        } = message;
        let values = (
            project,
            from,
            to,
            body,
            in_reply_to,
            hops,
            status.to_string(),
            tries,
            time.as_millisecond(),
        );
        self.commit_durably(|| {
            self.execute_statement(
                "INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                values,
            )
        })?;
        Ok(self.db.last_insert_rowid().into())
    }

    /// Does nothing if the message has ended. To end one, use [`Self::end_message`].
    pub fn set_message_status(
        &self,
        id: MessageId,
        status: MessageStatus,
        tries: u32,
    ) -> Result<(), Error> {
        let update = "UPDATE messages SET status = ?, tries = ? WHERE id = ? AND status IN ('queued', 'injected')";
        self.commit_durably(|| self.execute_statement(update, (status.to_string(), tries, id)))
    }

    /// Sets a final `status`, and returns the result of [`Self::redact_message`].
    pub fn end_message(
        &self,
        id: MessageId,
        status: MessageStatus,
        tries: u32,
    ) -> Result<bool, Error> {
        self.commit_durably(|| {
            self.set_message_status(id, status, tries)?;
            self.redact_message(id)
        })
    }

    /// Masks the body. If that changes it, returns true, and [`Self::purge_overwritten_text`] must
    /// follow the commit.
    pub fn redact_message(&self, id: MessageId) -> Result<bool, Error> {
        self.commit_durably(|| {
            let query = "SELECT body FROM messages WHERE id = ?";
            let Some(body) = self.query_optional_row(query, [id], |row| row.get::<_, String>(0))?
            else {
                return Ok(false);
            };
            let update = "UPDATE messages SET body = ?1 WHERE id = ?2 AND body != ?1";
            Ok(self.execute_counting_changes(update, (redact_secrets(&body), id))? > 0)
        })
    }

    /// Returns the message `id` of `project`, if it exists.
    pub fn find_message(
        &self,
        project: &str,
        id: MessageId,
    ) -> Result<Option<InboxMessage>, Error> {
        self.query_optional_row(
            &format!("{SELECT_MESSAGES} id = ?2"),
            (project, id),
            read_message,
        )
    }

    /// Returns the first reply to the message `id`, if any.
    pub fn find_reply(&self, project: &str, id: MessageId) -> Result<Option<InboxMessage>, Error> {
        self.query_optional_row(
            &format!("{SELECT_MESSAGES} in_reply_to = ?2 ORDER BY id LIMIT 1"),
            (project, id),
            read_message,
        )
    }

    /// Returns the oldest queued or injected message of `inbox`.
    pub fn find_next_message(
        &self,
        project: &str,
        inbox: &str,
    ) -> Result<Option<InboxMessage>, Error> {
        let query = format!(
            "{SELECT_MESSAGES} recipient = ?2 AND status IN ('queued', 'injected') ORDER BY id LIMIT 1"
        );
        self.query_optional_row(&query, (project, inbox), read_message)
    }

    /// Returns the latest `limit` messages of `inbox`, or of all inboxes, newest first.
    pub fn list_messages(
        &self,
        project: &str,
        inbox: Option<&str>,
        limit: u32,
    ) -> Result<Vec<InboxMessage>, Error> {
        self.query_rows(
            &format!(
                "{SELECT_MESSAGES} recipient = coalesce(?2, recipient) ORDER BY id DESC LIMIT ?3"
            ),
            (project, inbox, limit),
            read_message,
        )
    }

    /// Returns the number of messages with `status` in `inbox`.
    pub fn count_messages(
        &self,
        project: &str,
        inbox: &str,
        status: MessageStatus,
    ) -> Result<i64, Error> {
        let query =
            "SELECT count(*) FROM messages WHERE project = ? AND recipient = ? AND status = ?";
        Ok(self
            .query_optional_row(query, (project, inbox, status.to_string()), |row| {
                row.get(0)
            })?
            .unwrap_or(0))
    }
}
