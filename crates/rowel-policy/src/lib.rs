//! Settings, routing and failure classification, without I/O.
//!
//! [`Settings`] is the typed form of the user's `config.toml`. [`Roles`] holds the built-in and the
//! configured roles, and [`assignment`] parses a role from a prompt. [`routing`] selects the routes
//! of a request, [`failure`] classifies an error as a [`FailureCause`], and a [`Cooldown`] is the
//! period in which the failed route is skipped. [`adjustment`] changes a request that a route
//! rejected.

pub mod adjustment;
pub mod assignment;
mod cooldown;
pub mod executor_variables;
pub mod executors;
pub mod failure;
mod gateway_error;
pub mod notify;
mod outcome;
pub mod project;
pub mod quota_preference;
mod roles;
pub mod routing;
mod serde_names;
mod settings;
mod validation;

pub use cooldown::{Backoff, Cooldown, FailedAttempt};
pub use failure::FailureCause;
pub use gateway_error::GatewayErrorCode;
pub use outcome::AgentOutcome;
pub use roles::{CapabilityTier, Role, RoleId, Roles};
pub use settings::{HistorySettings, SandboxSettings, Settings};
pub use validation::SettingsValidationError;
