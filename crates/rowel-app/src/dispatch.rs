//! Use cases that start agents: single jobs, interactive sessions, and the steps of the plan.

use std::process::ExitStatus;

use rowel_dispatch::interactive::{InteractiveLaunch, InteractiveRequest};
use rowel_dispatch::{
    DispatchEvent, Dispatcher, ExecutorCandidate, Job, RUN_ID_VARIABLE, ResolvedExecutor, RunReport,
};
use rowel_plan::Backlog;
use rowel_policy::Settings;
use rowel_process::CancellationToken;
use rowel_runner::{
    FeatureRunOptions, FeatureRunReport, NextOptions, ProgressCallback, StepLoopResult,
};
use serde::Serialize;

use crate::app::App;
use crate::error::Result;
use crate::response::{UseCaseResponse, Warning};

/// How the caller controls a use case that runs agents or waits for them.
#[derive(Clone)]
pub struct RunControl {
    /// Terminates the agents, and ends the use case.
    pub cancellation: CancellationToken,
    /// Receives the log lines of an embedded gateway or a supervisor.
    pub log: fn(&str),
}

/// Never cancels, and discards the log lines.
impl Default for RunControl {
    fn default() -> Self {
        Self {
            cancellation: CancellationToken::new(),
            log: |_| {},
        }
    }
}

/// The executors that a job would try.
#[derive(Serialize)]
pub struct JobPreview {
    /// The first executor, and why it was selected.
    pub resolved: ResolvedExecutor,
    /// The other usable executors, in order.
    #[serde(skip)]
    pub fallbacks: Vec<ExecutorCandidate>,
}

/// An interactive session that is resolved, and that [`PendingInteractiveSession::run_session`] starts.
pub struct PendingInteractiveSession {
    /// The executor, and the session that it takes over.
    pub launch: InteractiveLaunch,
    dispatcher: Dispatcher,
}

impl PendingInteractiveSession {
    /// Runs the agent on this process's terminal until it exits.
    pub async fn run(self) -> Result<ExitStatus> {
        Ok(self.launch.run_session(self.dispatcher).await?)
    }
}

impl App {
    /// Returns true if an agent, or a run that rowel dispatched, started this process.
    pub fn is_inside_agent(&self) -> bool {
        self.environment.get_variable(RUN_ID_VARIABLE).is_some()
            || rowel_agents::has_agent_marker(&self.environment)
    }

    /// Lists every executor, with the reason if it is unavailable.
    pub fn list_executors(&self) -> Result<Vec<ExecutorCandidate>> {
        Ok(self
            .create_dispatcher(RunControl::default())?
            .create_resolver()?
            .list_candidates())
    }

    /// Resolves the executors of `job`, and runs nothing.
    pub fn preview_job(&self, job: &Job) -> UseCaseResponse<JobPreview> {
        UseCaseResponse::collect_warnings(|warnings| {
            let dispatcher = self.create_dispatcher(RunControl::default())?;
            let (resolution, _) = dispatcher.resolve_job(job)?;
            warnings.extend(resolution.warnings.iter().cloned().map(Warning::Executor));
            let first_candidate = resolution.get_first_candidate()?;
            Ok(JobPreview {
                resolved: dispatcher.describe_candidate(job, &resolution, first_candidate),
                fallbacks: resolution
                    .iter_usable_candidates()
                    .skip(1)
                    .cloned()
                    .collect(),
            })
        })
    }

    /// Runs `job`, and falls back to the next executor when one is exhausted.
    pub async fn run_job(
        &self,
        job: &Job,
        control: RunControl,
        on_event: &mut dyn FnMut(DispatchEvent),
    ) -> Result<RunReport> {
        Ok(self
            .create_dispatcher(control)?
            .run_job(job, on_event)
            .await?)
    }

    /// Resolves an interactive session. Its gateway's log lines are discarded, since they would
    /// corrupt the agent's TUI.
    pub fn prepare_session(
        &self,
        request: InteractiveRequest,
    ) -> Result<PendingInteractiveSession> {
        let dispatcher = self.create_dispatcher(RunControl::default())?;
        let launch = InteractiveLaunch::resolve_launch(&dispatcher, request)?;
        Ok(PendingInteractiveSession { launch, dispatcher })
    }

    /// Runs the steps of `target`, a task or feature, in the working directory.
    pub async fn run_next_steps(
        &self,
        request: &NextOptions,
        backlog: &Backlog,
        target: &str,
        control: RunControl,
        on_progress: ProgressCallback<'_>,
    ) -> Result<StepLoopResult> {
        Ok(request
            .run(
                &self.create_dispatcher(control)?,
                backlog,
                target,
                on_progress,
            )
            .await?)
    }

    /// Builds a feature's tasks in workspaces, and merges them into its branch.
    pub async fn run_feature(
        &self,
        request: &FeatureRunOptions,
        backlog: Backlog,
        control: RunControl,
        on_progress: ProgressCallback<'_>,
    ) -> Result<FeatureRunReport> {
        Ok(request
            .run(
                &self.create_dispatcher(control)?,
                backlog.layout,
                on_progress,
            )
            .await?)
    }

    pub(crate) fn create_dispatcher(&self, control: RunControl) -> Result<Dispatcher> {
        self.create_dispatcher_with_settings(&self.load_project_settings()?, control)
    }

    /// Like [`App::create_dispatcher`], for a caller that has loaded the project's `settings`.
    pub(crate) fn create_dispatcher_with_settings(
        &self,
        settings: &Settings,
        control: RunControl,
    ) -> Result<Dispatcher> {
        Ok(Dispatcher::new(
            &self.environment,
            settings,
            control.cancellation,
            control.log,
        )?)
    }
}
