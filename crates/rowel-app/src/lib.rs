//! rowel's use cases, shared by the command line, the dashboard and the MCP server.
//!
//! An interface creates an [`App`] for each command or request, calls one of its methods with a
//! typed request, and presents the result. It never opens a database or imports logs itself; the
//! `clippy.toml` of each interface crate enforces that.
//!
//! A use case that may warn returns a [`UseCaseResponse`], whose result is reachable only by handling its
//! [`Warning`]s. The [`ImportPolicy`] decides how a query imports new logs first. The modules hold
//! the request and result types, by area.

mod agent_control;
mod app;
pub mod build;
pub mod dispatch;
mod error;
pub mod feature_runs;
pub mod gateway;
pub mod history;
pub mod live;
pub mod messages;
pub mod models;
mod not_found;
pub mod plan;
pub mod providers;
pub mod pull_requests;
mod response;
pub mod runs;
pub mod settings_edit;
mod setup;
mod task_decisions;
pub mod task_review;
pub mod workflows;

pub use rowel_setup::FileWriteMode;

pub use self::app::{App, ImportPolicy, ImportProgress};
pub use self::error::{Error, LibraryError, Result};
pub use self::not_found::is_not_found;
pub use self::response::{UseCaseResponse, Warning};
