//! The entry point of dispatch: owns the shared resources, validates a job and records its run.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use rowel_git::GitContext;
use rowel_policy::{AgentOutcome, RoleId, Settings};
use rowel_process::{CancellationToken, InheritedLock};
use rowel_store::state::{AgentRun, ControlAction, ControlResult, RunAttempt};
use rowel_store::{DataDirectory, Environment, Journal, RunDirectory, RunId, StateDatabase};

use crate::agent_pool::AgentPoolManager;
use crate::credential_policy::CredentialPolicy;
use crate::embedded_gateway::EmbeddedGateway;
use crate::error::Error;
use crate::executor_resolver::{ExecutorResolver, ResolveRequest};
use crate::fallback::{self, FallbackRunner};
use crate::inbox::InboxManager;
use crate::job::{DEFAULT_STALL_TIMEOUT, DEFAULT_TIMEOUT, DispatchEvent, Job, RunReport};
use crate::launcher::AgentLauncher;
use crate::login_mirror::LoginMirrors;
use crate::resolution::{ExecutorCandidate, ExecutorResolution, ResolvedExecutor};
use crate::run_monitor::RunMonitor;
use crate::run_variables;
use crate::supervisor::{RunRecorder, RunSupervisor, StateThread, TimeLimits};

const MAX_PROMPT_BYTES: usize = 16 << 20;
/// The number of recent runs that are searched for a session to resume.
const MAX_RECENT_RUN_COUNT: u32 = 50;

/// Runs jobs on executors, and records each run in the state database.
pub struct Dispatcher {
    /// The environment that agents inherit.
    pub environment: Environment,
    /// The user's and the project's settings.
    pub settings: Settings,
    /// The directory of the state database and the lock files.
    pub data_directory: DataDirectory,
    /// The store of runs, cooldowns and messages.
    pub state: StateDatabase,
    /// Terminates the running agent when it is cancelled.
    pub cancellation: CancellationToken,
    /// The lock that child processes hold until they exit.
    pub inherited_lock: InheritedLock,
    pub(crate) gateway: EmbeddedGateway,
    login_mirrors: LoginMirrors,
    /// Starts with the first job.
    state_thread: OnceCell<StateThread>,
}

impl Dispatcher {
    /// Opens the state database. `log` receives the log lines of the embedded gateway.
    pub fn new(
        environment: &Environment,
        settings: &Settings,
        cancellation: CancellationToken,

        log: fn(&str),
    ) -> Result<Self, Error> {
        let data_directory = DataDirectory::create_if_missing(environment)?;
        Ok(Self {
            environment: rowel_agents::restore_outer_variables(environment),
            settings: settings.clone(),
            state: StateDatabase::open(&data_directory)?,
            data_directory,
            cancellation,
            inherited_lock: InheritedLock::default(),
            gateway: EmbeddedGateway::new(log),
            login_mirrors: LoginMirrors::default(),
            state_thread: OnceCell::new(),
        })
    }

    /// Makes this dispatcher's children hold the lock of `journal`.
    ///
    /// If children of a killed run still hold it, calls `on_wait` and waits for their exit.
    pub async fn attach_journal(
        &self,
        journal: &Journal,
        on_wait: impl FnOnce(&str),
    ) -> Result<(), Error> {
        let on_wait = || on_wait("waiting for the processes of the killed run to exit");
        let file = journal.open_inherited_lock_file()?;
        self.inherited_lock
            .acquire_lock(file, &self.cancellation, on_wait)
            .await
            .map_err(Error::map_io(format!("lock run {}", journal.id())))
    }

    /// Returns a context for git commands in `directory` that end with this dispatcher's run.
    pub fn create_git_context(&self, directory: &Path) -> GitContext {
        GitContext::new(&self.environment, directory)
            .attach_to_run(&self.cancellation, &self.inherited_lock)
    }

    /// Returns a resolver with the current cooldowns and quota.
    pub fn create_resolver(&self) -> Result<ExecutorResolver<'_>, Error> {
        let cooldowns = self.state.list_cooldowns()?;
        let mut resolver = ExecutorResolver::new(&self.environment, &self.settings, cooldowns);
        resolver.state = Some(&self.state);
        Ok(resolver)
    }

    /// Returns the policy for the credentials in a sandbox.
    pub fn get_credential_policy(&self) -> CredentialPolicy<'_> {
        CredentialPolicy {
            environment: &self.environment,
            settings: &self.settings,
            data_directory: &self.data_directory,
        }
    }

    /// Returns the inboxes of the current project.
    pub fn get_inboxes(&self) -> InboxManager<'_> {
        InboxManager {
            environment: &self.environment,
            settings: &self.settings,
            data_directory: &self.data_directory,
            state: &self.state,
            cancellation: &self.cancellation,
            project: self.environment.get_project_key(),
        }
    }

    /// Returns the agent pools of the current project.
    pub fn get_agent_pools(&self) -> AgentPoolManager<'_> {
        AgentPoolManager {
            inboxes: self.get_inboxes(),
        }
    }

    pub(crate) fn get_launcher(&self) -> AgentLauncher<'_> {
        AgentLauncher {
            environment: &self.environment,
            settings: &self.settings,
            credential_policy: self.get_credential_policy(),
            gateway: &self.gateway,
            login_mirrors: &self.login_mirrors,
        }
    }

    /// Returns the executors for `job`, and the previous attempt whose session it resumes, if any.
    pub fn resolve_job(
        &self,
        job: &Job,
    ) -> Result<(ExecutorResolution, Option<RunAttempt>), Error> {
        run_variables::check_depth(&self.environment)?;
        if job.prompt.trim().is_empty() {
            return Err(Error::EmptyPrompt);
        }
        if job.prompt.len() > MAX_PROMPT_BYTES {
            return Err(Error::PromptTooLarge {
                max_bytes: MAX_PROMPT_BYTES,
            });
        }
        let request = ResolveRequest {
            agent: job.agent.as_deref(),
            role: job.role.as_deref(),
            prompt: &job.prompt,
            tier_offset: job.tier_offset,
            has_model: job.model.is_some(),
        };
        let mut resolution = self
            .create_resolver()?
            .resolve_executors(&request, Timestamp::now())?;
        let previous_attempt = self.find_previous_attempt(job, &self.resolve_cwd(job)?)?;
        if let Some(attempt) = &previous_attempt {
            resolution.move_to_front(&attempt.executor);
        }
        Ok((
            resolution,
            previous_attempt.filter(|attempt| attempt.session.is_some()),
        ))
    }

    /// Describes `candidate` with the model that it would use for `job`.
    pub fn describe_candidate(
        &self,
        job: &Job,
        resolution: &ExecutorResolution,
        candidate: &ExecutorCandidate,
    ) -> ResolvedExecutor {
        fallback::describe_candidate(&self.settings, job, resolution, candidate)
    }

    /// Runs `job` with fallback and under supervision, and records the run.
    pub async fn run_job(
        &self,
        job: &Job,
        on_event: &mut dyn FnMut(DispatchEvent),
    ) -> Result<RunReport, Error> {
        let (resolution, previous_attempt) = self.resolve_job(job)?;
        for warning in &resolution.warnings {
            on_event(DispatchEvent::Warning(warning));
        }
        let first = resolution.describe_first_candidate()?;
        let mut run = self.create_run(job, first.role.as_ref())?;
        tracing::info!(run_id = %run.id, role = run.role, reason = resolution.reason, "starting a run");
        let directory = RunDirectory::create(&self.data_directory, &self.state, &run.id)?;
        let mut supervisor = self.start_supervisor(job, &run).await?;
        let runner = FallbackRunner {
            launcher: self.get_launcher(),
            state: &self.state,
            cancellation: &self.cancellation,
            inherited_lock: &self.inherited_lock,
            job,
            directory: directory.path(),
        };
        let result = runner
            .run_with_fallback(
                &resolution,
                previous_attempt,
                &mut run,
                &mut supervisor,
                on_event,
            )
            .await;
        run.ended = Some(Timestamp::now());
        run.outcome = Some(
            result
                .as_ref()
                .map_or(AgentOutcome::Failed, |report| report.outcome),
        );
        if let Err(error) = supervisor.end_run(&run, result.as_ref().ok()).await {
            let reason = rowel_core::format_error_chain(&error);
            let warning = format!("cannot record the end of run {}: {reason}", run.id);
            on_event(DispatchEvent::Warning(&warning));
        }
        result
    }

    /// Records the start of `run`, and returns its supervisor.
    async fn start_supervisor(
        &self,
        job: &Job,
        run: &AgentRun,
    ) -> Result<RunSupervisor<'_>, Error> {
        let state_thread = match self.state_thread.get() {
            Some(thread) => thread,
            None => {
                let thread = StateThread::start(&self.data_directory, run.project.clone())?;
                self.state_thread.get_or_init(|| thread)
            }
        };
        let settings = &self.settings.dispatch;
        let limits = TimeLimits {
            attempt_timeout: (job.timeout)
                .or(settings.timeout.map(SignedDuration::unsigned_abs))
                .unwrap_or(DEFAULT_TIMEOUT),
            stall_timeout: (settings.stall_timeout)
                .map_or(DEFAULT_STALL_TIMEOUT, SignedDuration::unsigned_abs),
            deadline: job.deadline,
        };
        let monitor = RunMonitor::start(
            &self.environment,
            &self.settings,
            &self.gateway,
            run,
            job.budget.as_ref(),
        );
        let recorder = RunRecorder::start(state_thread, run).await?;
        Ok(RunSupervisor::new(recorder, monitor, limits))
    }

    /// Returns the masked steering text of the stopped or killed runs that `job` takes up again:
    /// the latest ones in its directory, if they had its task and role.
    pub fn list_interrupted_instructions(&self, job: &Job) -> Result<Vec<String>, Error> {
        let cwd = self.resolve_cwd(job)?;
        let runs =
            (self.state).list_runs_in_directory(&cwd.to_string_lossy(), MAX_RECENT_RUN_COUNT)?;
        let own_runs = runs
            .iter()
            .filter(|run| run.task.is_some() && run.task == job.task);
        let interrupted_runs: Vec<_> = own_runs
            .take_while(|run| {
                run.role == job.role
                    && matches!(
                        run.outcome,
                        Some(AgentOutcome::Stopped | AgentOutcome::Interrupted)
                    )
            })
            .collect();
        let mut instructions = Vec::new();
        for run in interrupted_runs.into_iter().rev() {
            let controls = self.state.list_controls(&run.project, &run.id)?.into_iter();
            let steering = controls.filter(|control| {
                control.action == ControlAction::SteerRun
                    && control.result == Some(ControlResult::Applied)
                    && !control.text.is_empty()
            });
            instructions.extend(steering.map(|control| control.text));
        }
        Ok(instructions)
    }

    /// Returns the attempt in `cwd` that `job` continues, if any.
    fn find_previous_attempt(&self, job: &Job, cwd: &Path) -> Result<Option<RunAttempt>, Error> {
        if !job.resumes_last_session && job.resumed_run_id.is_none() {
            return Ok(None);
        }
        let mut runs = self
            .state
            .list_runs_in_directory(&cwd.to_string_lossy(), MAX_RECENT_RUN_COUNT)?
            .into_iter();
        Ok(match &job.resumed_run_id {
            Some(id) => runs
                .find(|run| run.id == *id)
                .and_then(|mut run| run.attempts.pop()),
            None => runs
                .flat_map(|run| run.attempts.into_iter().rev())
                .find(|attempt| attempt.session.is_some() && attempt.outcome.is_some()),
        })
    }

    fn resolve_cwd(&self, job: &Job) -> Result<PathBuf, Error> {
        let cwd = job.cwd.as_ref().map_or_else(
            || self.environment.cwd.clone(),
            |cwd| self.environment.resolve_path(cwd),
        );
        match cwd.canonicalize() {
            Ok(path) if path.is_dir() => Ok(path),
            _ => Err(Error::NotDirectory { path: cwd }),
        }
    }

    pub(crate) fn create_run(&self, job: &Job, role: Option<&RoleId>) -> Result<AgentRun, Error> {
        Ok(AgentRun {
            id: RunId::generate().map_err(Error::map_io("generate a run ID"))?,
            parent: run_variables::get_parent_run_id(&self.environment).map(RunId::from),
            role: role.map(RoleId::to_string),
            task: job.task.clone(),
            project: self.environment.get_project_key(),
            cwd: self.resolve_cwd(job)?.to_string_lossy().into_owned(),
            title: AgentRun::format_title(job.title.as_ref().unwrap_or(&job.prompt)),
            pid: std::process::id(),
            started: Timestamp::now(),
            ended: None,
            outcome: None,
            attempts: Vec::new(),
        })
    }
}
