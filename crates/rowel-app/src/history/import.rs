//! Explicit and background imports.

use std::path::PathBuf;

use jiff::tz::TimeZone;
use rowel_history::{
    History, HistorySelection, ImportDepth, ImportRequest, ImportSummary, LogRoots,
};
use rowel_plan::PlanLayout;
use rowel_store::{DataDirectory, StateDatabase};

use crate::app::{App, ImportPolicy};
use crate::error::Result;

/// The canonical paths that the results of use cases depend on. They need not exist.
#[derive(Clone, PartialEq)]
pub struct WatchedPaths {
    /// The agents' log roots.
    pub log_roots: Vec<PathBuf>,
    /// The user's settings file.
    pub settings_file: PathBuf,
    /// The task and feature directories. Empty unless requested.
    pub plan_directories: Vec<PathBuf>,
    /// The project's settings, feature runs and branches. Empty unless requested.
    pub project_state_paths: Vec<PathBuf>,
    /// The directory of the databases. `None` unless requested.
    pub data_directory: Option<PathBuf>,
}

impl App {
    /// Imports the logs of `request` on the calling thread. The summary has the warnings.
    pub fn import_logs(&self, request: &ImportRequest) -> Result<ImportSummary> {
        let history = self.open_history()?;
        Ok(match self.import_policy {
            ImportPolicy::Blocking { create_progress } => {
                history.import(request, &mut create_progress())?
            }
            _ => history.import(request, &mut |_, _| {})?,
        })
    }

    /// Stores the message text that usage-only imports have left pending.
    pub fn store_pending_text(&self) -> Result<()> {
        Ok(History::store_pending_text(
            &self.environment,
            &self.settings,
        )?)
    }

    /// Imports all new logs and caches each changed session's summary, so that queries under
    /// [`ImportPolicy::Background`] have neither to do.
    pub fn refresh_history(&self) -> Result<ImportSummary> {
        let history = self.open_history()?;
        let summary = history.import(&ImportRequest::new(ImportDepth::Text), &mut |_, _| {})?;
        history.build_report(&HistorySelection::all(TimeZone::UTC), 0)?;
        Ok(summary)
    }

    /// Returns true if the gateway has recorded any usage to import.
    pub fn has_gateway_usage(&self) -> bool {
        StateDatabase::read_or_default(&self.environment, |state| state.get_latest_usage_cursor())
            .inspect_err(|error| tracing::debug!(%error, "cannot read the gateway's usage"))
            .is_ok_and(|cursor| cursor.is_some())
    }

    /// Returns the paths that an import depends on: the log roots and the settings file.
    pub fn list_import_paths(&self) -> WatchedPaths {
        let log_roots = LogRoots::list_candidate_paths(&self.environment, &self.settings);
        WatchedPaths {
            log_roots: log_roots.into_iter().map(canonicalize_if_present).collect(),
            settings_file: canonicalize_if_present(self.environment.get_settings_path()),
            plan_directories: Vec::new(),
            project_state_paths: Vec::new(),
            data_directory: None,
        }
    }

    /// Returns the import's paths, the plan's directories and the data directory, which it creates.
    pub fn list_watched_paths(&self) -> Result<WatchedPaths> {
        let mut paths = self.list_import_paths();
        match PlanLayout::load(&self.environment, &self.settings) {
            Ok(layout) => {
                paths.plan_directories = (layout.iter_directories())
                    .map(|directory| canonicalize_if_present(layout.root.join(directory)))
                    .collect();
            }
            Err(_) => tracing::debug!("cannot load the plan's layout; omitting its directories"),
        }
        let data_directory = DataDirectory::create_if_missing(&self.environment)?;
        let data_path = canonicalize_if_present(data_directory.join(""));
        paths.project_state_paths = self.list_project_state_paths(&data_path);
        paths.data_directory = Some(data_path);
        Ok(paths)
    }
}

fn canonicalize_if_present(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}
