//! The status of feature runs, once or continuously.

use std::time::{Duration, Instant};

use rowel_plan::{Backlog, FeatureId, FeatureRun};
use rowel_runner::{FeatureRunStatus, FeatureStatusReader, RunChangeMarker};
use rowel_store::{DataDirectory, StateDatabase};

use crate::app::App;
use crate::error::Result;
use crate::response::{UseCaseResponse, Warning};

const WATCH_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How often a watch reads the plan and the branches, whose changes it does not detect.
const PLAN_REFRESH_INTERVAL: Duration = Duration::from_secs(5);
const MIN_COST_INTERVAL: Duration = Duration::from_millis(800);
const MAX_COST_INTERVAL: Duration = Duration::from_secs(30);
/// The ratio of the time between two imports to the duration of one, which bounds their CPU time.
const COST_INTERVAL_FACTOR: u32 = 20;

/// How much of a status is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusDetail {
    /// Imports no logs, and leaves each cost `None`.
    WithoutCost,
    /// Also imports new logs and computes the costs.
    WithCost,
}

impl App {
    /// Returns the status of `feature`, whether or not it has had a run.
    pub fn get_feature_status(
        &self,
        feature: &FeatureId,
        detail: StatusDetail,
    ) -> UseCaseResponse<FeatureRunStatus> {
        UseCaseResponse::collect_warnings(|warnings| {
            Ok(self
                .query_statuses(Some(feature), detail, warnings)?
                .remove(0))
        })
    }

    /// Returns the status of each feature that has had a run: first those that need the user, then
    /// those that are running.
    pub fn list_feature_statuses(
        &self,
        detail: StatusDetail,
    ) -> UseCaseResponse<Vec<FeatureRunStatus>> {
        UseCaseResponse::collect_warnings(|warnings| self.query_statuses(None, detail, warnings))
    }

    /// Lists the features that have a live run or unmerged work. Errors are logged.
    ///
    /// Reads no plan file unless the project has had a run.
    pub fn list_open_feature_runs(&self) -> Vec<(FeatureId, FeatureRun)> {
        if RunChangeMarker::load(&self.environment).is_ok_and(|marker| marker.is_empty()) {
            return Vec::new();
        }
        match self.load_backlog().into_result(|warnings| {
            tracing::debug!(count = warnings.len(), "ignoring warnings about the plan")
        }) {
            Ok(backlog) => (backlog.features().iter())
                .filter_map(|feature| Some((feature.id.clone(), feature.run.clone()?)))
                .collect(),
            Err(error) => {
                tracing::debug!(%error, "cannot list the open feature runs");
                Vec::new()
            }
        }
    }

    /// Follows `feature`, or all features if it is `None`, until no run is alive. Returns the last
    /// statuses.
    ///
    /// Calls `on_poll` with the current statuses about five times a second. If it returns false,
    /// the watch ends.
    pub fn watch_feature_statuses(
        &self,
        feature: Option<&FeatureId>,
        mut on_poll: impl FnMut(&[FeatureRunStatus]) -> bool,
    ) -> UseCaseResponse<Vec<FeatureRunStatus>> {
        let mut app = self.resolve_checkout();
        // Otherwise each import would start a process that stores the logs' text.
        app.environment.executable = None;
        UseCaseResponse::collect_warnings(|warnings| {
            let state =
                StateDatabase::open_if_exists(&DataDirectory::from_environment(&app.environment))
                    .inspect_err(|error| tracing::debug!(%error, "watching without state.db"))
                    .unwrap_or_default();
            let mut backlog = Backlog::load(app.load_layout()?)?;
            let mut plan_loaded_at = Instant::now();
            let mut statuses = Vec::new();
            let mut last_marker = None;
            let mut next_cost_time = Instant::now();
            let mut are_costs_stale = true;
            loop {
                if plan_loaded_at.elapsed() >= PLAN_REFRESH_INTERVAL {
                    backlog = Backlog::load(app.load_layout()?)?;
                    plan_loaded_at = Instant::now();
                    last_marker = None;
                }
                let data_version = state
                    .as_ref()
                    .and_then(|state| state.get_data_version().ok());
                let marker = Some((RunChangeMarker::load(&app.environment)?, data_version));
                if marker != last_marker {
                    // The last load of a run that has ended reports the warnings.
                    let mut current = app.load_statuses(&backlog, feature, &mut Vec::new())?;
                    if !current.iter().any(|status| status.is_running) {
                        return self.query_statuses(feature, StatusDetail::WithCost, warnings);
                    }
                    for status in &mut current {
                        let is_same_feature =
                            |earlier: &&FeatureRunStatus| earlier.feature == status.feature;
                        if let Some(earlier) = statuses.iter().find(is_same_feature) {
                            status.copy_costs(earlier);
                        }
                    }
                    statuses = current;
                    last_marker = marker;
                    are_costs_stale = true;
                }
                if !on_poll(&statuses) {
                    return Ok(statuses);
                }
                let now = Instant::now();
                if are_costs_stale && now >= next_cost_time {
                    app.add_costs(&mut statuses, &mut Vec::new());
                    next_cost_time = now
                        + MIN_COST_INTERVAL
                            .max(now.elapsed() * COST_INTERVAL_FACTOR)
                            .min(MAX_COST_INTERVAL);
                    are_costs_stale = false;
                } else {
                    std::thread::sleep(WATCH_POLL_INTERVAL);
                }
            }
        })
    }

    fn query_statuses(
        &self,
        feature: Option<&FeatureId>,
        detail: StatusDetail,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<FeatureRunStatus>> {
        let app = self.resolve_checkout();
        let mut statuses =
            app.load_statuses(&Backlog::load(app.load_layout()?)?, feature, warnings)?;
        if detail == StatusDetail::WithCost && !statuses.is_empty() {
            app.add_costs(&mut statuses, warnings);
        }
        Ok(statuses)
    }

    fn load_statuses(
        &self,
        backlog: &Backlog,
        feature: Option<&FeatureId>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<FeatureRunStatus>> {
        let reader = FeatureStatusReader::new(&self.environment, backlog)?;
        let features = feature.map_or_else(|| reader.list_features(), |id| [id.clone()].into());
        let mut statuses = Vec::new();
        for id in &features {
            statuses.push(reader.load_status(id)?);
        }
        warnings.extend(
            reader
                .into_state_error()
                .map(|error| Warning::RunsUnavailable(error.into())),
        );
        statuses.sort_by_key(|status| {
            let most_urgent = status.attention.first().map(|item| item.kind);
            (most_urgent.is_none(), most_urgent, !status.is_running)
        });
        Ok(statuses)
    }

    fn add_costs(&self, statuses: &mut [FeatureRunStatus], warnings: &mut Vec<Warning>) {
        self.query_costs(warnings, |history| {
            for status in statuses {
                status.add_costs(&self.environment, history)?;
            }
            Ok(())
        });
    }
}
