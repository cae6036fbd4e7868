//! What a person needs to review the tasks of a feature run. All use cases block.

use rowel_plan::{Backlog, FeatureId, TaskId};
use rowel_runner::{DecisionError, FeatureReview, FeatureRunStatus};
use rowel_store::StateDatabase;
use rowel_store::state::{AgentRun, RunActivity};

use crate::app::App;
use crate::error::{Error, Result};
use crate::feature_runs::StatusDetail;
use crate::response::{UseCaseResponse, Warning};

/// How many of the latest agent runs are searched for those in progress.
const MAX_SEARCHED_RUN_COUNT: u32 = 500;

/// An agent run in progress that accepts controls.
pub struct RunningAgent {
    /// The run.
    pub run: AgentRun,
    /// What its agent did last.
    pub activity: RunActivity,
}

impl App {
    /// Returns the recorded checks, verdicts and steps of `feature`, without usage. Returns `None`
    /// if no run is recorded, or with a warning if `state.db` is unusable.
    pub fn load_task_results(&self, feature: &FeatureId) -> UseCaseResponse<Option<FeatureReview>> {
        UseCaseResponse::collect_warnings(|warnings| {
            match FeatureReview::load(&self.resolve_checkout().environment, feature) {
                Ok(review) => return Ok(Some(review)),
                Err(rowel_runner::Error::NoRecordedRuns { .. }) => {}
                Err(error) => warnings.push(Warning::RunsUnavailable(error.into())),
            }
            Ok(None)
        })
    }

    /// Returns the status of the feature of `task_id`, or `None` if no run can include that task.
    pub fn find_task_feature_status(
        &self,
        task_id: TaskId,
        detail: StatusDetail,
    ) -> UseCaseResponse<Option<FeatureRunStatus>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let plan = Backlog::load(self.resolve_checkout().load_layout()?)?;
            let add_warnings = |new_warnings: Vec<Warning>| warnings.extend(new_warnings);
            let statuses = match plan.get_task(task_id).map(|task| &task.feature) {
                Ok(Some(feature)) => {
                    vec![(self.get_feature_status(feature, detail)).into_result(add_warnings)?]
                }
                Ok(None) => Vec::new(),
                // A task that a run has planned exists only on the feature's branch.
                Err(_) => (self.list_feature_statuses(detail)).into_result(add_warnings)?,
            };
            let has_task =
                |status: &FeatureRunStatus| status.tasks.iter().any(|task| task.wbs == task_id);
            Ok(statuses.into_iter().find(has_task))
        })
    }

    /// Lists the agent runs in progress, of all projects, newest first.
    pub fn list_running_agents(&self) -> Result<Vec<RunningAgent>> {
        Ok(StateDatabase::read_or_default(
            &self.environment,
            |state| {
                let mut agents = Vec::new();
                for run in state.list_runs(MAX_SEARCHED_RUN_COUNT)? {
                    if run.outcome.is_none()
                        && let Some(activity) = state.get_run_activity(&run.id)?
                    {
                        agents.push(RunningAgent { run, activity });
                    }
                }
                Ok(agents)
            },
        )?)
    }
}

impl Error {
    /// Returns why a decision on a task, or a request for its diff, was refused.
    pub fn get_decision_error(&self) -> Option<&DecisionError> {
        let Self::Library(error) = self else {
            return None;
        };
        match error.get_inner().downcast_ref::<rowel_runner::Error>()? {
            rowel_runner::Error::Decision(error) => Some(error),
            _ => None,
        }
    }
}
