//! The data that a push sends to a shared history, independent of the database that receives it.
//!
//! [`History::find_changed_sessions`](crate::History::find_changed_sessions) compares digests and
//! returns the [`ChangedSessions`], which build a [`SharedSessionPayload`] of each.

mod changes;
mod path_redaction;
mod session_copy;

pub use self::changes::ChangedSessions;
pub use self::session_copy::{SharedHistoryHash, SharedSessionPayload};
