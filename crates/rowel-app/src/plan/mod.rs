//! Use cases that read and edit tasks and features.
//!
//! [`App::load_backlog`](crate::App::load_backlog) reads the plan once. The functions of this
//! module borrow the backlog, and the edits are methods of [`App`](crate::App).

mod backlog;
mod checks;
mod detail;
mod features;
mod finding_task;
mod next_step;
mod tasks;
mod tree_changes;

pub use self::backlog::SectionUpdate;
pub use self::checks::{PlanCheckRequest, PlanCheckResults, check_features, check_tasks};
pub use self::detail::{FeatureDetail, TaskDetail, list_open_blockers};
pub use self::features::{FeatureSyncRequest, FeatureSyncResult, FeatureUpdate};
pub use self::next_step::{StepScope, build_inline_step, find_feature_to_plan, find_next_step};
pub use self::tasks::{TaskDependencies, TaskUpdate};
pub use self::tree_changes::{TreeChangePreview, TreeChangeSource};
