//! The files of a feature's runs, under `feature-runs/PROJECT-HASH/` in the data directory. None of
//! them depends on `state.db`.
//!
//! | File | Content |
//! |---|---|
//! | `A.lock`, `A.pid` | The lock that the process of a run holds, and its PID |
//! | `A.json` | The record of the latest run |
//! | `A.branch` | A cache of the tasks on the feature's branch |
//! | `A.log`, `A.log.1` | The log of a detached run, and its older part or that of the previous run |

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rowel_plan::FeatureId;
use rowel_store::state::FORGOTTEN_TITLE;
use rowel_store::{DataDirectory, Environment, FileLock, StateDatabase};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::run_record::FeatureRunRecord;
use crate::project_paths::format_directory_name;
use crate::{Error, Result};

/// The subdirectory of the data directory with the records and the locks of feature runs.
pub const FEATURE_RUNS_DIRECTORY: &str = "feature-runs";

/// Locates the files of one feature's runs.
#[derive(Clone, Debug)]
pub struct FeatureRunFiles {
    data_directory: DataDirectory,
    feature: FeatureId,
    /// The path of each file without its extension, relative to the data directory.
    stem: String,
}

impl FeatureRunFiles {
    /// Locates the files of `feature` in the project of `environment`, and creates nothing.
    pub fn new(environment: &Environment, feature: &FeatureId) -> Self {
        let data_directory = DataDirectory::from_environment(environment);
        Self::in_directory(
            data_directory,
            &get_relative_directory(environment),
            feature,
        )
    }

    fn in_directory(data_directory: DataDirectory, directory: &str, feature: &FeatureId) -> Self {
        Self {
            data_directory,
            feature: feature.clone(),
            stem: format!("{directory}/{feature}"),
        }
    }

    fn get_path(&self, extension: &str) -> PathBuf {
        self.data_directory
            .join(&format!("{}.{extension}", self.stem))
    }

    /// Returns the path of the log, which only a detached run creates.
    pub fn get_log_path(&self) -> PathBuf {
        self.get_path("log")
    }

    /// Returns the PID of the live run, or `None` if there is none.
    pub fn get_owner_pid(&self) -> Result<Option<u32>> {
        if !self.get_path("pid").exists() {
            return Ok(None);
        }
        Ok(self.data_directory.get_lock_owner_pid(&self.stem)?)
    }

    /// Fails with [`Error::AlreadyRunning`] if a run is alive.
    pub fn check_not_running(&self) -> Result<()> {
        match self.get_owner_pid()? {
            Some(pid) => Err(Error::AlreadyRunning {
                feature: self.feature.clone(),
                pid,
            }),
            None => Ok(()),
        }
    }

    /// Makes this process the feature's only run, or fails with [`Error::AlreadyRunning`].
    pub(crate) fn acquire_lock(&self) -> Result<FileLock> {
        let path = self.get_path("lock");
        rowel_store::file::create_private_directory(rowel_store::file::get_parent_directory(&path))
            .map_err(Error::map_io(format!("create {}", path.display())))?;
        if let Some(lock) = self.data_directory.try_acquire_pid_lock(&self.stem)? {
            return Ok(lock);
        }
        self.check_not_running()?;
        // The owner has just exited, or its PID file is missing.
        self.data_directory
            .try_acquire_pid_lock(&self.stem)?
            .ok_or_else(|| Error::AlreadyRunning {
                feature: self.feature.clone(),
                pid: 0,
            })
    }

    /// Returns `None` if the record is missing or invalid.
    pub(super) fn load_record(&self) -> Option<FeatureRunRecord> {
        self.load_json("json")
    }

    /// Returns the record, and the PID of its run if that is alive.
    pub(super) fn load_record_and_pid(&self) -> Result<(Option<FeatureRunRecord>, Option<u32>)> {
        // A run saves its last record before it releases the lock. In the opposite order, one that
        // ends in between would appear as killed.
        let pid = self.get_owner_pid()?;
        let record = self.load_record();
        let pid = match &record {
            Some(record) if record.ended.is_none() && pid.is_none() => self.get_owner_pid()?,
            _ => pid,
        };
        Ok((record, pid))
    }

    pub(super) fn save_record(&self, record: &FeatureRunRecord) -> Result<()> {
        self.save_json("json", record)
    }

    pub(super) fn load_json<T: DeserializeOwned>(&self, extension: &str) -> Option<T> {
        let path = self.get_path(extension);
        match fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?)) {
            Ok(value) => Some(value),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => {
                tracing::debug!(?path, kind = ?error.kind(), "ignoring an unreadable file of a feature run");
                None
            }
        }
    }

    pub(super) fn save_json(&self, extension: &str, value: &impl Serialize) -> Result<()> {
        let path = self.get_path(extension);
        let write = || rowel_store::file::replace_atomically(&path, &serde_json::to_vec(value)?);
        write().map_err(Error::map_io(format!("write {}", path.display())))
    }

    /// Renames the log to `A.log.1`. A missing log is not an error.
    pub(super) fn rotate_log(&self) -> io::Result<()> {
        ignore_missing_file(fs::rename(self.get_log_path(), self.get_path("log.1")))
    }

    /// Deletes the logs, and the text in `record`.
    fn erase_text(&self, mut record: FeatureRunRecord) -> Result<()> {
        for path in [self.get_log_path(), self.get_path("log.1")] {
            ignore_missing_file(fs::remove_file(&path))
                .map_err(Error::map_io(format!("remove {}", path.display())))?;
        }
        record.halted = record.halted.map(|_| FORGOTTEN_TITLE.into());
        for task in record.tasks.values_mut() {
            task.reason = None;
        }
        self.save_record(&record)
    }
}

fn ignore_missing_file(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| {
        if error.kind() == ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })
}

fn get_relative_directory(environment: &Environment) -> String {
    format!(
        "{FEATURE_RUNS_DIRECTORY}/{}",
        format_directory_name(environment.find_project_root())
    )
}

fn list_file_names(directory: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

fn list_features_in(directory: &Path) -> Vec<FeatureId> {
    list_file_names(directory)
        .filter_map(|name| name.strip_suffix(".json")?.parse().ok())
        .collect()
}

/// Lists the features of the current project that have a record.
pub(super) fn list_recorded_features(environment: &Environment) -> Vec<FeatureId> {
    list_features_in(
        &DataDirectory::from_environment(environment).join(&get_relative_directory(environment)),
    )
}

/// Deletes the logs and the recorded reasons of each feature, in any project, that is not running
/// and of which `history forget` has removed the journal or an agent run.
pub fn erase_forgotten_run_text(data_directory: &DataDirectory) -> Result<()> {
    let Some(state) = StateDatabase::open_if_exists(data_directory)? else {
        return Ok(());
    };
    for name in list_file_names(&data_directory.join(FEATURE_RUNS_DIRECTORY)) {
        let directory = format!("{FEATURE_RUNS_DIRECTORY}/{name}");
        for feature in list_features_in(&data_directory.join(&directory)) {
            let files = FeatureRunFiles::in_directory(data_directory.clone(), &directory, &feature);
            let (Some(record), None) = files.load_record_and_pid()? else {
                continue;
            };
            let is_journal_forgotten = match &record.journal_id {
                Some(id) => state.find_journal_entry(&record.project, id)?.is_none(),
                None => false,
            };
            let is_own_subject = |subject: &str| {
                subject == feature.as_str()
                    || subject
                        .parse()
                        .is_ok_and(|id| record.tasks.contains_key::<rowel_plan::TaskId>(&id))
            };
            let has_forgotten_run = state.list_task_runs(&record.project)?.iter().any(|run| {
                run.title == FORGOTTEN_TITLE && run.task.as_deref().is_some_and(is_own_subject)
            });
            if is_journal_forgotten || has_forgotten_run {
                files.erase_text(record)?;
            }
        }
    }
    Ok(())
}
