//! Workflows in spur's YAML format: state machines whose actions run shell commands and agents, and
//! prompt the user.
//!
//! [`validate_file`] checks a file without running it. [`start_run`] executes it through a
//! [`Journal`](rowel_store::Journal) until it ends, pauses or is cancelled, and [`resume_run`] continues from there. Both
//! return the resulting [`WorkflowRun`].

mod action;
mod action_runner;
mod answer;
mod definition;
mod error;
mod event;
mod execution;
mod interpreter;
mod option_parser;
mod record;
mod role_usage;
mod runs;
mod script;
mod template;
#[cfg(test)]
mod tests;
mod validation_error;
mod validator;
mod workflow_file;
mod yaml;

pub use self::answer::record_answer;
pub use self::error::Error;
pub use self::event::WorkflowEvent;
pub use self::execution::{UserInput, resume_run, start_run};
pub use self::record::{PendingPrompt, RunProgress, StepKind, StepLabel, StepResult};
pub use self::role_usage::find_broken_workflow;
pub use self::runs::{RunTrace, TracedStep, WorkflowRun, cancel_run, list_runs, load_trace};
pub use self::template::{VariableError, Variables};
pub use self::validation_error::ValidationError;
pub use self::workflow_file::{ValidationReport, validate_file};
