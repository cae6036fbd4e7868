//! Tasks and features stored as Markdown, with their checks, next steps and ranking.
//!
//! A [`PlanLayout`] locates the files, and a [`Backlog`] is their parsed content. Every query is a
//! method of it or a pure function on it. A [`PlanEditor`] holds the lock, and commits its edits
//! atomically.

mod backlog;
pub mod change;
pub mod check;
pub mod defects;
mod directory;
mod document;
mod edit;
mod error;
mod feature;
mod filter;
mod graph;
mod id;
pub mod import;
mod layout;
mod links;
mod markdown;
pub mod rank;
pub mod router;
mod row_status;
mod run_state;
mod scan;
mod severity;
mod status;
pub mod sync;
mod task;
mod text;
pub mod verdict;

pub use backlog::{Backlog, PlanItem};
pub use document::{PlanDocument, Section, WriteMode};
pub use edit::{ImportedFeature, NewFeature, NewTask, PlanEditor, normalize_tags};
pub use error::{Error, StateError, UsageError};
pub use feature::Feature;
pub use filter::TaskFilter;
pub use graph::BlockingTask;
pub use id::{FeatureId, ItemId, TaskId};
pub use layout::PlanLayout;
pub use run_state::{FeatureRun, TaskRun, TaskRunState};
pub use status::{FeatureStatus, Priority, Status, Template};
pub use task::Task;
