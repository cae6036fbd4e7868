//! Supervises one worker process per member of an agent pool (`rowel team`).

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rowel_core::UnknownNameError;
use rowel_policy::RoleId;
use rowel_policy::executors::{AgentPoolSettings, PoolMember};
use rowel_process::{CancellationToken, InheritedLock, ProcessGroup};
use rowel_store::Environment;
use rowel_store::state::MessageStatus;
use serde::Serialize;
use tokio::task::JoinSet;

use crate::error::Error;
use crate::executor_resolver::{ExecutorResolver, ResolveRequest};
use crate::inbox::InboxManager;
use crate::run_variables;

const MIN_RESTART_DELAY: Duration = Duration::from_millis(500);
const MAX_RESTART_DELAY: Duration = Duration::from_secs(60);
/// How long a worker has to terminate its agent and requeue its message.
const WORKER_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long `start_pool` and `stop_pool` wait. It exceeds `WORKER_SHUTDOWN_TIMEOUT`.
const STATUS_TIMEOUT: Duration = Duration::from_secs(10);
const STATUS_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The state of an agent pool, as `rowel team status --json` prints it.
#[derive(Debug, Serialize)]
pub struct PoolStatus {
    /// The pool's name.
    pub team: String,
    /// The supervisor's PID. `None` if the pool is not running.
    pub pid: Option<u32>,
    /// The supervisor's log file.
    pub log: PathBuf,
    /// The members, in the order of the settings.
    pub members: Vec<MemberStatus>,
}

/// The state of one member of an agent pool.
#[derive(Debug, Serialize)]
pub struct MemberStatus {
    /// The name of the member and of its inbox.
    pub name: String,
    /// The configured role, if any.
    pub role: Option<String>,
    /// The configured executor, if any.
    pub executor: Option<String>,
    /// The state of the member's worker.
    pub state: MemberState,
    /// The worker's PID. `None` if it is not running.
    pub pid: Option<u32>,
    /// The number of messages that wait for the worker.
    pub queued: i64,
}

/// The state of a member's worker process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MemberState {
    /// Neither the worker nor the supervisor is running.
    Down,
    /// The supervisor is running, but the worker is not.
    Restarting,
    /// The worker is waiting for a message.
    Idle,
    /// The worker is processing a message.
    Working,
}

rowel_policy::display_as_in_json!(MemberState);

/// The agent pools of one project.
pub struct AgentPoolManager<'p> {
    pub(crate) inboxes: InboxManager<'p>,
}

impl AgentPoolManager<'_> {
    /// Returns the pool `name`, or all pools if `name` is `None`.
    pub fn find_pools(&self, name: Option<&str>) -> Result<Vec<(&str, &AgentPoolSettings)>, Error> {
        let pools = &self.inboxes.settings.teams;
        let selected: Vec<_> = pools
            .iter()
            .map(|(name, pool)| (name.as_str(), pool))
            .filter(|(pool_name, _)| name.is_none_or(|name| name == *pool_name))
            .collect();
        match name {
            _ if !selected.is_empty() => Ok(selected),
            Some(name) => Err(Error::UnknownName(UnknownNameError {
                kind: "team",
                name: name.to_owned(),
                known_names: pools.keys().cloned().collect(),
            })),
            None => Err(Error::NoPools),
        }
    }

    /// Returns the state of the supervisor and of each member.
    pub fn get_pool_status(
        &self,
        name: &str,
        pool: &AgentPoolSettings,
    ) -> Result<PoolStatus, Error> {
        let data_directory = self.inboxes.data_directory;
        let lock_name = self.format_supervisor_lock_name(name);
        let pid = data_directory.get_lock_owner_pid(&lock_name)?;
        let members = pool
            .members
            .iter()
            .map(|member| self.get_member_status(member, pid));
        Ok(PoolStatus {
            team: name.to_owned(),
            pid,
            log: data_directory.join(&format!("{lock_name}.log")),
            members: members.collect::<Result<_, _>>()?,
        })
    }

    /// Starts a detached supervisor, and waits until every worker is running.
    pub async fn start_pool(
        &self,
        name: &str,
        pool: &AgentPoolSettings,
        rowel_path: &Path,
    ) -> Result<PoolStatus, Error> {
        for member in &pool.members {
            self.check_executors(member)?;
        }
        let status = self.get_pool_status(name, pool)?;
        if status.pid.is_none() {
            self.spawn_supervisor(name, rowel_path, &status.log)
                .map_err(Error::map_io(format!(
                    "start the supervisor of team {name}"
                )))?;
        }
        let is_up = |status: &PoolStatus| {
            status.pid.is_some() && status.members.iter().all(|member| member.pid.is_some())
        };
        self.wait_for_status(name, pool, "start", is_up).await
    }

    /// Sends SIGTERM to the supervisor, and waits until it has exited.
    pub async fn stop_pool(
        &self,
        name: &str,
        pool: &AgentPoolSettings,
    ) -> Result<PoolStatus, Error> {
        if let Some(pid) = self.get_pool_status(name, pool)?.pid {
            rowel_process::send_sigterm(pid);
        }
        self.wait_for_status(name, pool, "stop", |status| status.pid.is_none())
            .await
    }

    /// Runs and restarts the workers until cancellation.
    pub async fn supervise_pool(
        &self,
        name: &str,
        pool: &AgentPoolSettings,
        rowel_path: &Path,
        log: fn(&str),
    ) -> Result<(), Error> {
        let inboxes = &self.inboxes;
        let _pid_lock = inboxes
            .data_directory
            .try_acquire_pid_lock(&self.format_supervisor_lock_name(name))?
            .ok_or_else(|| Error::PoolRunning {
                name: name.to_owned(),
            })?;
        let mut workers = JoinSet::new();
        for member in &pool.members {
            workers.spawn(supervise_worker(
                member.get_name().to_owned(),
                rowel_path.to_owned(),
                inboxes.environment.with_cwd(&inboxes.project),
                inboxes.cancellation.clone(),
                log,
            ));
        }
        workers.join_all().await;
        Ok(())
    }

    fn format_supervisor_lock_name(&self, name: &str) -> String {
        self.inboxes.format_lock_name("team", name)
    }

    fn get_member_status(
        &self,
        member: &PoolMember,
        supervisor_pid: Option<u32>,
    ) -> Result<MemberStatus, Error> {
        let InboxManager { state, project, .. } = &self.inboxes;
        let name = member.get_name();
        let pid = self.inboxes.find_worker_pid(name)?;
        let in_progress_count = state.count_messages(project, name, MessageStatus::Injected)?;
        let mut queued = state.count_messages(project, name, MessageStatus::Queued)?;
        if pid.is_none() {
            queued += in_progress_count;
        }
        Ok(MemberStatus {
            name: name.to_owned(),
            role: member.role.as_ref().map(ToString::to_string),
            executor: member.executor.clone(),
            state: match (pid, supervisor_pid) {
                (Some(_), _) if in_progress_count > 0 => MemberState::Working,
                (Some(_), _) => MemberState::Idle,
                (None, Some(_)) => MemberState::Restarting,
                (None, None) => MemberState::Down,
            },
            pid,
            queued,
        })
    }

    /// Fails unless `member` has an executor that is usable or only cooling down.
    fn check_executors(&self, member: &PoolMember) -> Result<(), Error> {
        let InboxManager {
            environment,
            settings,
            state,
            ..
        } = self.inboxes;
        run_variables::check_depth(environment)?;
        let request = ResolveRequest {
            agent: member.executor.as_deref(),
            role: member.role.as_ref().map(RoleId::as_str),
            ..ResolveRequest::default()
        };
        let resolver = ExecutorResolver::new(environment, settings, state.list_cooldowns()?);
        match resolver
            .resolve_executors(&request, Timestamp::now())?
            .get_first_candidate()
        {
            Ok(_)
            | Err(Error::NoExecutor {
                retry_at: Some(_), ..
            }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn spawn_supervisor(
        &self,
        name: &str,
        rowel_path: &Path,
        log_path: &Path,
    ) -> std::io::Result<()> {
        let log = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(log_path)?;
        let mut command = rowel_process::create_command(rowel_path, self.inboxes.environment);
        command
            .args(["team", "up", name, "--foreground"])
            .stdout(Stdio::null())
            .stderr(log);
        rowel_process::spawn_detached(command)
    }

    async fn wait_for_status(
        &self,
        name: &str,
        pool: &AgentPoolSettings,
        operation: &'static str,
        is_reached: impl Fn(&PoolStatus) -> bool,
    ) -> Result<PoolStatus, Error> {
        let deadline = Instant::now() + STATUS_TIMEOUT;
        loop {
            let status = self.get_pool_status(name, pool)?;
            if is_reached(&status) {
                return Ok(status);
            }
            if Instant::now() > deadline {
                return Err(Error::PoolTimeout {
                    name: name.to_owned(),
                    operation,
                    timeout: STATUS_TIMEOUT,
                    log: status.log,
                });
            }
            tokio::time::sleep(STATUS_POLL_INTERVAL).await;
        }
    }
}

/// Restarts the worker of `member` with exponential backoff, which resets after a run longer than
/// `MAX_RESTART_DELAY`.
async fn supervise_worker(
    member: String,
    rowel_path: PathBuf,
    environment: Environment,
    cancellation: CancellationToken,
    log: fn(&str),
) {
    let mut restart_delay = MIN_RESTART_DELAY;
    loop {
        let started = Instant::now();
        let mut command = rowel_process::create_command(&rowel_path, &environment);
        command
            .args(["agent", "loop", "--spec", &member])
            .stdin(Stdio::null());
        let exit = match run_worker_process(command, &cancellation).await {
            Ok(Some(status)) => status.to_string(),
            Ok(None) => return,
            Err(error) => error.to_string(),
        };
        if started.elapsed() > MAX_RESTART_DELAY {
            restart_delay = MIN_RESTART_DELAY;
        }
        log(&format!(
            "the worker loop of {member} exited ({exit}); restarting in {:.1} s",
            restart_delay.as_secs_f32()
        ));
        if !rowel_process::sleep_until(Timestamp::now() + restart_delay, &cancellation).await {
            return;
        }
        restart_delay = (restart_delay * 2).min(MAX_RESTART_DELAY);
    }
}

/// Returns the worker's exit status, or `None` after cancellation.
async fn run_worker_process(
    mut command: tokio::process::Command,
    cancellation: &CancellationToken,
) -> std::io::Result<Option<ExitStatus>> {
    let mut group = ProcessGroup::spawn(&mut command, &InheritedLock::default())?;
    if let Some(status) = cancellation.run_until_cancelled(group.child.wait()).await {
        return status.map(Some);
    }
    // Only the worker is signalled, so that it terminates its agent itself and records an
    // interruption, not a failure.
    if let Some(pid) = group.child.id() {
        rowel_process::send_sigterm(pid);
    }
    if tokio::time::timeout(WORKER_SHUTDOWN_TIMEOUT, group.child.wait())
        .await
        .is_err()
    {
        tracing::debug!("killing a worker that did not exit after SIGTERM");
    }
    Ok(None)
}
