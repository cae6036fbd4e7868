//! rowel's files and databases.
//!
//! An [`Environment`] holds the process's home directory, working directory and variables. It
//! locates the [settings](load_settings) and the private [`DataDirectory`], in which each
//! [`DatabaseDefinition`] is opened at its latest schema. [`StateDatabase`] is the database that all rowel
//! processes share, and a [`Journal`] in it records the steps of a run. [`StorageFault`] classifies
//! database errors, and [`DatabaseDefinition::repair`] replaces a damaged database. [`file`](mod@file) and
//! [`yaml`] read and write the user's files.

mod data_directory;
mod database;
mod environment;
mod error;
pub mod file;
mod id;
mod journal;
mod pid_lock;
pub mod prices;
mod recovery;
mod run_directory;
mod settings;
pub mod state;
mod storage_fault;
mod token;
pub mod yaml;

pub use data_directory::{DataDirectory, FileLock};
pub use database::{DatabaseDefinition, RowValidator, try_truncate_wal};
pub use environment::Environment;
pub use error::Error;
pub use id::{ControlId, JournalId, MessageId, RunId};
pub use journal::{Journal, JournalStep, redact_strings};
pub use recovery::{DatabaseHealth, RepairReport, SalvagedTable};
pub use run_directory::RunDirectory;
pub use settings::{edit_settings, load_project_settings, load_settings, preview_settings};
pub use state::StateDatabase;
pub use storage_fault::{CorruptionError, StorageFault};
pub use token::{generate_token, load_or_create_token};
