//! The costs of agent runs. An unusable database omits them with a warning.

use rowel_history::History;
use rowel_plan::{FeatureId, TaskId};
use rowel_runner::{FeatureReview, TaskCost};
use rowel_store::state::AgentRun;

use super::selection::ImportFreshness;
use crate::app::App;
use crate::error::Result;
use crate::response::{UseCaseResponse, Warning};

impl App {
    /// Returns the cost of `tasks`, or `None` if they have no run, in which case no log is
    /// imported. Also returns `None`, with a warning, if a database is unusable.
    pub fn load_task_cost(&self, tasks: &[TaskId]) -> UseCaseResponse<Option<TaskCost>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let runs = self.find_task_runs(tasks, warnings);
            if runs.is_empty() {
                return Ok(None);
            }
            Ok(self.query_costs(warnings, |history| Ok(TaskCost::from_runs(history, &runs)?)))
        })
    }

    /// Returns what the runs of `feature` did for each task.
    pub fn review_feature(&self, feature: &FeatureId) -> UseCaseResponse<FeatureReview> {
        UseCaseResponse::collect_warnings(|warnings| {
            let mut review = FeatureReview::load(&self.environment, feature)?;
            self.query_costs(warnings, |history| Ok(review.add_usage(history)?));
            Ok(review)
        })
    }

    pub(crate) fn find_task_runs(
        &self,
        tasks: &[TaskId],
        warnings: &mut Vec<Warning>,
    ) -> Vec<AgentRun> {
        TaskCost::list_runs(&self.environment, tasks).unwrap_or_else(|error| {
            warnings.push(Warning::RunsUnavailable(error.into()));
            Vec::new()
        })
    }

    /// Imports new logs and runs `query`. Returns `None`, with a warning, if either fails.
    pub(crate) fn query_costs<T>(
        &self,
        warnings: &mut Vec<Warning>,
        query: impl FnOnce(&History) -> Result<T>,
    ) -> Option<T> {
        let opened = self.open_usage_query(ImportFreshness::ImportFirst, warnings);
        match opened.and_then(|opened| query(&opened.history)) {
            Ok(value) => Some(value),
            Err(error) => {
                warnings.push(Warning::CostsUnavailable(error));
                None
            }
        }
    }
}
