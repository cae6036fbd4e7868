//! The user's decisions on the tasks of a feature run, and the diff that they are based on.
//!
//! None of them changes the user's checkout. The futures are not `Send`.

use rowel_dispatch::{Dispatcher, RUN_ID_VARIABLE};
use rowel_plan::{Backlog, PlanLayout, TaskId};
use rowel_runner::{
    DecisionError, DecisionReport, ProgressCallback, TaskAnswer, TaskDiff, TaskRejection,
    TaskRevert,
};
use rowel_store::StateDatabase;
use rowel_store::state::Control;

use crate::app::App;
use crate::dispatch::RunControl;
use crate::error::Result;

impl App {
    /// Answers the question of a task, or gives guidance to one that is parked or stopped.
    pub async fn answer_task(
        &self,
        request: &TaskAnswer,
        control: RunControl,
    ) -> Result<DecisionReport> {
        let (dispatcher, plan) = self.prepare_decision(request.task, control)?;
        Ok(request.submit(&dispatcher, &plan).await?)
    }

    /// Returns a task to the coder, with comments.
    pub async fn reject_task(
        &self,
        request: &TaskRejection,
        control: RunControl,
    ) -> Result<DecisionReport> {
        let (dispatcher, plan) = self.prepare_decision(request.task, control)?;
        Ok(request.submit(&dispatcher, &plan).await?)
    }

    /// Removes the change of a task from its feature's branch. It runs the project's checks.
    pub async fn revert_task(
        &self,
        request: &TaskRevert,
        control: RunControl,
    ) -> Result<DecisionReport> {
        self.revert_task_with_progress(request, control, &|_| {})
            .await
    }

    /// Like [`App::revert_task`], and reports the results of the checks to `on_progress`.
    pub async fn revert_task_with_progress(
        &self,
        request: &TaskRevert,
        control: RunControl,
        on_progress: ProgressCallback<'_>,
    ) -> Result<DecisionReport> {
        let (dispatcher, plan) = self.prepare_decision(request.task, control)?;
        Ok(request.submit(&dispatcher, &plan, on_progress).await?)
    }

    /// Returns the whole change of a task that a feature run has started.
    pub async fn get_task_diff(&self, task: TaskId) -> Result<TaskDiff> {
        let app = self.resolve_checkout();
        Ok(TaskDiff::load(&app.environment, &app.load_task_plan()?, task).await?)
    }

    /// Lists the decisions on a task, oldest first. One without a result is pending.
    pub fn list_task_decisions(&self, task: TaskId) -> Result<Vec<Control>> {
        let environment = self.resolve_checkout().environment;
        Ok(StateDatabase::read_or_default(&environment, |state| {
            state.list_controls(&environment.get_project_key(), &task.to_string())
        })?)
    }

    fn load_task_plan(&self) -> Result<Backlog> {
        Ok(Backlog::load(PlanLayout::load(
            &self.environment,
            &self.settings,
        )?)?)
    }

    fn prepare_decision(&self, task: TaskId, control: RunControl) -> Result<(Dispatcher, Backlog)> {
        // An agent that rejects its own task would get fresh attempts without end.
        let is_set = |name| self.environment.get_variable(name).is_some();
        if is_set(RUN_ID_VARIABLE) && is_set("ROWEL_STEP") {
            return Err(rowel_runner::Error::from(DecisionError::CalledByAgent(task)).into());
        }
        let app = self.resolve_checkout();
        Ok((app.create_dispatcher(control)?, app.load_task_plan()?))
    }
}
