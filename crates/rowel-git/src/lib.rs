//! [`GitContext`] runs commands without hooks. A [`Repository`] is the user's repository. A
//! [`StagingRepository`] reads its objects through `alternates`, and holds new objects until they
//! are published. Each [`Workspace`] is a directory that rowel reads and writes through the staging
//! repository, never through the `.git` inside it. That `.git` exists for agents and users, so
//! nothing that they configure or commit there affects rowel or the user's repository.

mod branch_files;
mod command;
mod config;
pub mod copy;
mod diff;
mod error;
mod git_directory;
mod hunk;
mod log;
mod merge;
mod object;
mod repository;
mod staging;
mod submodule;
mod watcher;
mod workspace;

pub use self::branch_files::BranchTips;
pub use self::command::{GitContext, REPOSITORY_VARIABLES};
pub use self::diff::{ChangeKind, DiffEntry, FilePatch};
pub use self::error::{Error, Result};
pub use self::hunk::{DiffHunk, DiffLine, DiffLineKind};
pub use self::log::FileEdit;
pub use self::merge::MergeResult;
pub use self::object::{FileMode, ObjectId};
pub use self::repository::Repository;
pub use self::staging::StagingRepository;
pub use self::workspace::{Workspace, WorkspaceStatus};
