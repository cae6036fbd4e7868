//! The shared history: the usage of many machines in one PostgreSQL database.
//!
//! A [`PostgresStore`] is a connection to it. [`PostgresStore::push`] sends a
//! [`SharedSessionPayload`](rowel_history::sharing::SessionCopy) of each changed session in a local
//! [`History`](rowel_history::History), and a [`ForgottenRecordKeys`] of forgotten records. The database
//! stores each machine's copy of a record and counts one of them.
//! [`PostgresStore::analyze_usage`] and [`PostgresStore::build_report`] query all machines.

mod connection;
mod error;
mod filter;
mod identity;
mod push;
mod report;
mod schema;
mod store;
mod usage;
mod withdrawal;

pub use error::Error;
pub use identity::PushIdentity;
pub use push::{PushCounts, PushSummary, preview_push};
pub use report::{MemberReport, SharedFindingGroup, SharedHistoryReport};
pub use store::PostgresStore;
pub use withdrawal::ForgottenRecordKeys;
