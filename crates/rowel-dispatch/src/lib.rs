//! Dispatches a job to a coding agent, and falls back to another when its quota is exhausted.
//!
//! An [`ExecutorResolver`] turns a [`ResolveRequest`] into a role and an ordered list of executors,
//! without running anything. A [`Dispatcher`] runs a [`Job`] on them in that order, under a
//! supervisor that [`send_run_command`] reaches from other processes, and returns a [`RunReport`].
//! A [`CredentialPolicy`] decides which secrets a sandboxed agent can read.
//! [`inbox`] has durable job queues, [`inbox_worker`] consumes one, and [`agent_pool`] supervises a
//! worker per member. [`interactive`] opens an agent on the user's terminal.

mod accounts;
pub mod agent_pool;
mod agent_process;
mod attempt;
mod conversation;
mod cooldowns;
mod credential_files;
mod credential_policy;
mod dispatcher;
mod embedded_gateway;
mod error;
mod executor_resolver;
mod fallback;
mod handoff;
pub mod inbox;
pub mod inbox_worker;
pub mod interactive;
mod isolation;
mod job;
mod launcher;
mod line_reader;
mod login_mirror;
mod model_selection;
mod resolution;
mod run_budget;
mod run_control;
mod run_monitor;
mod run_variables;
mod stop_reason;
mod supervisor;
mod takeover;

pub use self::credential_files::CredentialConsumer;
pub use self::credential_policy::CredentialPolicy;
pub use self::dispatcher::Dispatcher;
pub use self::error::Error;
pub use self::executor_resolver::{ExecutorResolver, ResolveRequest};
pub use self::isolation::JobIsolation;
pub use self::job::{AttemptReport, DEFAULT_TIMEOUT, DispatchEvent, Job, RunReport};
pub use self::resolution::{
    ExecutorCandidate, ExecutorResolution, ResolvedExecutor, RoleOrigin, UnavailableReason,
};
pub use self::run_budget::{BudgetViolation, RunBudget, RunSpend};
pub use self::run_control::{RunCommand, send_run_command};
pub use self::run_variables::RUN_ID_VARIABLE;
pub use self::stop_reason::StopReason;
pub use self::takeover::TakeoverSummary;
