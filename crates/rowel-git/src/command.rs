//! Runs git without hooks, prompts or signing, and with a timeout.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowel_process::{CancellationToken, InheritedLock, OutputTail, ProcessGroup};
use rowel_store::Environment;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{Error, Result};

/// Long enough for the checkout of a large repository through a filter.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// After cancellation, git still runs this long, so that an interrupted run can save its work.
const CANCELLATION_GRACE_PERIOD: Duration = Duration::from_secs(10);

/// The variables with which a git hook's environment selects the user's repository.
pub const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
];

const CONFIG_OVERRIDES: [&str; 9] = [
    // A journal records the ids of objects, and by default git does not sync loose objects or the
    // index.
    "core.fsync=added",
    "core.fsyncMethod=batch",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.splitIndex=false",
    "commit.gpgSign=false",
    "submodule.recurse=false",
    "checkout.workers=0",
];

/// Reading must not rewrite the user's index, and a partial clone must not use the network.
const VARIABLE_OVERRIDES: [(&str, &str); 3] = [
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// The context in which git commands run.
#[derive(Clone, Debug)]
pub struct GitContext {
    environment: Arc<Environment>,
    directory: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    timeout: Duration,
    cancellation: CancellationToken,
    inherited_lock: InheritedLock,
}

#[must_use]
pub struct GitCommand {
    git: GitContext,
    arguments: Vec<OsString>,
    input: Vec<u8>,
}

pub struct GitOutput {
    pub is_success: bool,
    pub stdout: Vec<u8>,
}

impl GitContext {
    /// Creates a context that runs in `directory`, without the [`REPOSITORY_VARIABLES`] of
    /// `environment`.
    pub fn new(environment: &Environment, directory: impl Into<PathBuf>) -> Self {
        let mut environment = environment.clone();
        environment.retain_variables(|name| !REPOSITORY_VARIABLES.contains(&name));
        Self {
            environment: Arc::new(environment),
            directory: directory.into(),
            variables: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            cancellation: CancellationToken::new(),
            inherited_lock: InheritedLock::default(),
        }
    }

    /// Attaches the commands to a run: `cancellation` terminates them after a grace period, and
    /// they inherit `lock`.
    pub fn attach_to_run(self, cancellation: &CancellationToken, lock: &InheritedLock) -> Self {
        Self {
            cancellation: cancellation.clone(),
            inherited_lock: lock.clone(),
            ..self
        }
    }

    /// Sets the timeout of each command.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub(crate) fn environment(&self) -> &Environment {
        &self.environment
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    pub(crate) fn with_directory(&self, directory: &Path) -> Self {
        Self {
            directory: directory.to_owned(),
            ..self.clone()
        }
    }

    pub(crate) fn with_variable(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.variables.push((name, value.into()));
        git
    }

    /// Selects a working tree and its index. Path arguments are then literal.
    pub(crate) fn with_working_tree(&self, root: &Path, index: &Path) -> Self {
        let git = self
            .with_directory(root)
            .with_variable("GIT_WORK_TREE", root);
        git.with_variable("GIT_INDEX_FILE", index)
            .with_variable("GIT_LITERAL_PATHSPECS", "1")
    }

    /// Starts a command line with `arguments`, which are separated by spaces.
    pub fn command(&self, arguments: &str) -> GitCommand {
        GitCommand {
            git: self.clone(),
            arguments: Vec::new(),
            input: Vec::new(),
        }
        .args(arguments.split(' '))
    }
}

impl GitCommand {
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(
            arguments
                .into_iter()
                .map(|argument| argument.as_ref().to_owned()),
        );
        self
    }

    /// Appends each of `records` and a NUL byte to stdin.
    pub(crate) fn with_input_records(
        mut self,
        records: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Self {
        for record in records {
            self.input
                .extend(record.as_ref().as_bytes().iter().chain(b"\0"));
        }
        self
    }

    pub(crate) fn input(self, input: Vec<u8>) -> Self {
        Self { input, ..self }
    }

    /// Runs the command, and fails unless its exit code is 0.
    pub async fn run(self) -> Result<GitOutput> {
        self.run_with_exit_codes(&[0]).await
    }

    /// Runs a command that reports "false" with exit code 1. Fails unless the exit code is 0 or 1.
    pub async fn run_predicate(self) -> Result<GitOutput> {
        self.run_with_exit_codes(&[0, 1]).await
    }

    /// Runs the command like [`Self::run`], but blocks the calling thread.
    pub fn run_blocking(self) -> Result<GitOutput> {
        let directory = self.git.directory.clone();
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime
                .map_err(Error::map_io("run git in", directory))?
                .block_on(self.run())
        };
        // A new thread, because the calling one may belong to another runtime.
        std::thread::scope(|scope| scope.spawn(run).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    async fn run_with_exit_codes(self, accepted_codes: &[i32]) -> Result<GitOutput> {
        let GitContext {
            directory,
            timeout,
            cancellation,
            ..
        } = &self.git;
        let subcommand = self.arguments[0].to_string_lossy().into_owned();
        let started_at = Instant::now();
        let mut group = self
            .spawn_process()
            .map_err(Error::map_io("run git in", directory))?;
        let mut stdout = Vec::new();
        let mut stderr = OutputTail::default();
        let cancellation_timeout = async {
            cancellation.cancelled().await;
            tokio::time::sleep(CANCELLATION_GRACE_PERIOD).await;
        };
        let result = tokio::select! {
            code = self.communicate(&mut group, &mut stdout, &mut stderr) => code.map_err(Error::map_io("run git in", directory)),
            () = tokio::time::sleep(*timeout) => {
                Err(Error::Timeout { subcommand: subcommand.clone(), directory: directory.clone(), timeout: *timeout })
            }
            () = cancellation_timeout => Err(Error::Cancelled),
        };
        tracing::trace!(subcommand, ?directory, ?result, elapsed = ?started_at.elapsed(), "git exited");
        // SIGTERM lets git remove its lock files.
        group
            .terminate_processes()
            .await
            .map_err(Error::map_io("terminate git in", directory))?;
        match result? {
            Some(code) if accepted_codes.contains(&code) => Ok(GitOutput {
                is_success: code == 0,
                stdout,
            }),
            _ => {
                let stderr = rowel_core::redact_secrets(stderr.to_text().trim()).into_owned();
                Err(Error::CommandFailed {
                    subcommand,
                    directory: directory.clone(),
                    stderr,
                })
            }
        }
    }

    fn spawn_process(&self) -> io::Result<ProcessGroup> {
        let GitContext {
            environment,
            directory,
            variables,
            inherited_lock,
            ..
        } = &self.git;
        let program = rowel_process::find_program("git", environment)
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "git is not on PATH"))?;
        let mut command = rowel_process::create_command(program, &environment.with_cwd(directory));
        command
            .args(CONFIG_OVERRIDES.iter().flat_map(|setting| ["-c", setting]))
            .args(&self.arguments)
            .envs(VARIABLE_OVERRIDES)
            .envs(variables.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        ProcessGroup::spawn(&mut command, inherited_lock)
    }

    /// Writes the input, reads both outputs, and returns the exit code.
    async fn communicate(
        &self,
        group: &mut ProcessGroup,
        stdout: &mut Vec<u8>,
        stderr: &mut OutputTail,
    ) -> io::Result<Option<i32>> {
        let child = &mut group.child;
        let (Some(mut stdin_pipe), Some(mut stdout_pipe), Some(stderr_pipe)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("`spawn` pipes all three streams");
        };
        // If git exits without reading its input, the exit code reports that.
        let write_input = async move { stdin_pipe.write_all(&self.input).await.ok() };
        let (_, read_result, ()) = tokio::join!(
            write_input,
            stdout_pipe.read_to_end(stdout),
            stderr.read_from(stderr_pipe)
        );
        read_result?;
        Ok(child.wait().await?.code())
    }
}

impl GitOutput {
    /// Returns stdout without its last line terminator.
    pub fn to_text(&self) -> String {
        String::from_utf8_lossy(self.stdout.strip_suffix(b"\n").unwrap_or(&self.stdout))
            .into_owned()
    }

    /// Splits stdout into its NUL-terminated records.
    pub(crate) fn split_records(&self) -> impl Iterator<Item = &[u8]> {
        self.stdout
            .split_inclusive(|&byte| byte == 0)
            .map(|record| record.strip_suffix(b"\0").unwrap_or(record))
    }

    pub(crate) fn to_paths(&self) -> Vec<PathBuf> {
        self.split_records().map(parse_path).collect()
    }
}

pub(crate) fn parse_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
