//! The decisions that no run has applied yet.

use std::time::Duration;

use rowel_dispatch::Dispatcher;
use rowel_plan::{Backlog, FeatureId, TaskId};
use rowel_store::ControlId;
use rowel_store::state::{Control, ControlAction, ControlResult};

use crate::feature::load_outcomes;
use crate::{Result, TaskState};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The pending decisions on the project's tasks, oldest first.
#[derive(Debug, Default)]
pub struct PendingDecisions(Vec<(TaskId, Control)>);

impl PendingDecisions {
    pub fn load(dispatcher: &Dispatcher) -> Result<Self> {
        use ControlAction::{AnswerTask, RejectTask, RevertTask};
        let project = dispatcher.environment.get_project_key();
        let controls = dispatcher.state.list_pending_controls(&project)?;
        let decisions = controls
            .into_iter()
            .filter(|control| matches!(control.action, AnswerTask | RejectTask | RevertTask))
            .filter_map(|control| Some((control.target.parse().ok()?, control)));
        Ok(Self(decisions.collect()))
    }

    pub fn iter_controls(&self, task_id: TaskId) -> impl Iterator<Item = &Control> {
        let decisions = self.0.iter().filter(move |(target, _)| *target == task_id);
        decisions.map(|(_, control)| control)
    }

    /// Yields the answers and rejections of a task.
    pub fn iter_feedback(&self, task_id: TaskId) -> impl Iterator<Item = &Control> {
        self.iter_controls(task_id)
            .filter(|control| control.action != ControlAction::RevertTask)
    }

    pub fn get_newest_feedback_id(&self, task_id: TaskId) -> Option<ControlId> {
        self.iter_feedback(task_id).last().map(|control| control.id)
    }

    pub fn has_feedback(&self, task_id: TaskId) -> bool {
        self.iter_feedback(task_id).next().is_some()
    }

    /// Returns the oldest revert of a task.
    pub fn find_revert(&self, task_id: TaskId) -> Option<&Control> {
        self.iter_controls(task_id)
            .find(|control| control.action == ControlAction::RevertTask)
    }

    /// Polls the control channel, until `predicate` is true for its decisions.
    pub async fn wait_until(dispatcher: &Dispatcher, predicate: impl Fn(&Self) -> bool) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            match Self::load(dispatcher) {
                Ok(decisions) if predicate(&decisions) => return,
                Ok(_) => {}
                Err(error) => tracing::debug!(%error, "cannot read the pending decisions"),
            }
        }
    }

    /// Returns true if a decision is missing from `earlier`.
    pub fn has_additions(&self, earlier: &Self) -> bool {
        let is_known = |control: &Control| earlier.0.iter().any(|(_, old)| old.id == control.id);
        !self.0.iter().all(|(_, control)| is_known(control))
    }
}

/// Returns true if a task of `feature` has a pending decision, or has not been merged since one was
/// applied. The feature then has work left, even if it is done in `plan`.
pub fn has_open_decisions(
    dispatcher: &Dispatcher,
    plan: &Backlog,
    feature: &FeatureId,
) -> Result<bool> {
    let project = dispatcher.environment.get_project_key();
    let outcomes = load_outcomes(&dispatcher.environment, feature)?;
    for task in plan.iter_feature_tasks(feature) {
        let is_unmerged =
            (outcomes.get(&task.wbs)).is_some_and(|outcome| outcome.state != TaskState::Merged);
        let is_open = |control: &Control| match control.result {
            None => true,
            Some(ControlResult::Applied) => is_unmerged,
            Some(ControlResult::Refused(_)) => false,
        };
        let controls = dispatcher
            .state
            .list_controls(&project, &task.wbs.to_string())?;
        if controls.iter().any(is_open) {
            return Ok(true);
        }
    }
    Ok(false)
}
