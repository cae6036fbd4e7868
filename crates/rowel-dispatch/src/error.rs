//! The error type of this crate.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use rowel_agents::LaunchError;
use rowel_core::{Diagnostic, ErrorCategory, UnknownNameError};
use rowel_store::{MessageId, RunId};

/// An error of a dispatch, inbox or agent pool operation.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The state database failed.
    #[error(transparent)]
    Store(#[from] rowel_store::Error),
    /// The history could not be read.
    #[error(transparent)]
    History(#[from] rowel_history::Error),
    /// The embedded gateway could not start.
    #[error(transparent)]
    Gateway(#[from] rowel_gateway::Error),
    /// An I/O operation failed.
    #[error("cannot {action}")]
    Io {
        /// The operation, as a verb phrase.
        action: String,
        /// The underlying error.
        source: std::io::Error,
    },
    /// A role, executor or team name is not defined.
    #[error(transparent)]
    UnknownName(#[from] UnknownNameError),
    /// No executor is usable.
    #[error("{summary}{}", unavailable_reasons.iter().map(|reason| format!("\n  {reason}")).collect::<String>())]
    NoExecutor {
        /// Why no executor was selected.
        summary: String,
        /// One line per unavailable executor.
        unavailable_reasons: Vec<String>,
        /// When the earliest cooldown ends. `None` if no executor is cooling down.
        retry_at: Option<Timestamp>,
    },
    /// An agent's command line could not be built.
    #[error("cannot start {executor}")]
    Launch {
        /// The executor's name.
        executor: String,
        /// The underlying error.
        source: LaunchError,
    },
    /// An agent's program is not installed.
    #[error("`{program}` is not on PATH")]
    ProgramNotFound {
        /// The program's name.
        program: String,
    },
    /// Too many runs are nested.
    #[error("nested dispatch limit reached: ROWEL_DEPTH is {depth}, maximum is {max_depth}")]
    DepthLimit {
        /// The current depth.
        depth: u32,
        /// The limit.
        max_depth: u32,
    },
    /// The prompt is empty or blank.
    #[error("prompt is empty")]
    EmptyPrompt,
    /// The prompt exceeds the size limit.
    #[error("prompt exceeds the maximum of {max_bytes} bytes")]
    PromptTooLarge {
        /// The limit.
        max_bytes: usize,
    },
    /// A job's working directory does not exist.
    #[error("{} is not a directory", path.display())]
    NotDirectory {
        /// The resolved path.
        path: PathBuf,
    },
    /// The project has no session to take over.
    #[error("no agent has a session in this project")]
    NoSession,
    /// The session to take over has no prompt.
    #[error("session {session} contains no prompt")]
    SessionWithoutPrompt {
        /// The session, as it was requested.
        session: String,
    },
    /// No run has an id with the prefix.
    #[error("no agent run has the id \"{prefix:.80}\"")]
    UnknownRun {
        /// The requested id or prefix.
        prefix: String,
    },
    /// An id prefix selects several runs.
    #[error("ambiguous run id prefix \"{prefix}\": {match_count} runs match")]
    AmbiguousRun {
        /// The requested prefix.
        prefix: String,
        /// The number of runs with it.
        match_count: usize,
    },
    /// The run does not read the control channel.
    #[error("run {run_id} is an interactive session, or was started by an older rowel")]
    UnsupervisedRun {
        /// The id of the run.
        run_id: RunId,
    },
    /// A command for a run has had no effect.
    #[error("the command did not reach run {run_id}: {reason}")]
    ControlRefused {
        /// The id of the run.
        run_id: RunId,
        /// Why it had no effect.
        reason: String,
    },
    /// The instruction for a running agent is empty or blank.
    #[error("instruction is empty")]
    EmptyInstruction,
    /// The instruction for a running agent exceeds the size limit.
    #[error("instruction is {byte_count} bytes; maximum is {max_bytes}")]
    InstructionTooLarge {
        /// The size of the instruction.
        byte_count: usize,
        /// The limit.
        max_bytes: usize,
    },
    /// An inbox name has invalid characters or an invalid length.
    #[error("invalid inbox name \"{name}\"")]
    InvalidInboxName {
        /// The rejected name.
        name: String,
    },
    /// A role does not identify exactly one member.
    #[error("{member_count} members have the role \"{role}\"; expected exactly 1")]
    AmbiguousRole {
        /// The requested role.
        role: String,
        /// The number of members with it.
        member_count: usize,
    },
    /// No message of the project has the ID.
    #[error("this project has no message {id}")]
    UnknownMessage {
        /// The requested ID.
        id: MessageId,
    },
    /// The message body is empty or blank.
    #[error("message body is empty")]
    EmptyMessage,
    /// The message body exceeds the size limit.
    #[error("message body is {byte_count} bytes; maximum is {max_bytes}")]
    MessageTooLarge {
        /// The size of the body.
        byte_count: usize,
        /// The limit.
        max_bytes: usize,
    },
    /// Agents have exchanged too many messages in a row.
    #[error("message to inbox {inbox} reached the hop limit: maximum is {max_hop_count}")]
    HopLimit {
        /// The recipient's inbox.
        inbox: String,
        /// The limit.
        max_hop_count: u32,
    },
    /// Another process consumes the inbox.
    #[error("a worker loop is already running for inbox {inbox}")]
    WorkerRunning {
        /// The inbox's name.
        inbox: String,
    },
    /// The settings define no agent pool.
    #[error("no team is configured")]
    NoPools,
    /// Another process supervises the agent pool.
    #[error("team {name} is already running")]
    PoolRunning {
        /// The pool's name.
        name: String,
    },
    /// An agent pool did not start or stop in time.
    #[error("team {name} did not {operation} within {timeout:?}; its log is {}", log.display())]
    PoolTimeout {
        /// The pool's name.
        name: String,
        /// `start` or `stop`.
        operation: &'static str,
        /// How long rowel waited.
        timeout: Duration,
        /// The supervisor's log file.
        log: PathBuf,
    },
}

impl Error {
    pub(crate) fn map_io(action: impl Into<String>) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io {
            action: action.into(),
            source,
        }
    }
}

impl Diagnostic for Error {
    fn category(&self) -> ErrorCategory {
        match self {
            Self::Store(error) => error.category(),
            Self::History(error) => error.category(),
            Self::Gateway(error) => error.category(),
            Self::UnknownName(_) => ErrorCategory::Usage,
            Self::NoExecutor {
                retry_at: Some(_), ..
            } => ErrorCategory::Agent,
            Self::EmptyPrompt
            | Self::PromptTooLarge { .. }
            | Self::NotDirectory { .. }
            | Self::InvalidInboxName { .. }
            | Self::AmbiguousRole { .. }
            | Self::UnknownMessage { .. }
            | Self::EmptyMessage
            | Self::MessageTooLarge { .. }
            | Self::UnknownRun { .. }
            | Self::AmbiguousRun { .. }
            | Self::EmptyInstruction
            | Self::InstructionTooLarge { .. }
            | Self::NoPools => ErrorCategory::Usage,
            Self::Io { .. }
            | Self::NoExecutor { .. }
            | Self::Launch { .. }
            | Self::ProgramNotFound { .. }
            | Self::DepthLimit { .. }
            | Self::NoSession
            | Self::SessionWithoutPrompt { .. }
            | Self::UnsupervisedRun { .. }
            | Self::ControlRefused { .. }
            | Self::HopLimit { .. }
            | Self::WorkerRunning { .. }
            | Self::PoolRunning { .. }
            | Self::PoolTimeout { .. } => ErrorCategory::Failed,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Store(error) => return error.hint(),
            Self::History(error) => return error.hint(),
            Self::Gateway(error) => return error.hint(),
            Self::UnknownName(error) => return error.hint(),
            Self::Io { .. } | Self::Launch { .. } => return None,
            Self::NoExecutor { .. } => {
                "run `rowel doctor`, or select an executor with --agent NAME"
            }
            Self::ProgramNotFound { .. } => "install it, or run `rowel agent list`",
            Self::DepthLimit { .. } => "run the job in the current agent instead of dispatching it",
            Self::EmptyPrompt => "pass the prompt as an argument, or on stdin after `-`",
            Self::UnknownRun { .. } | Self::AmbiguousRun { .. } | Self::ControlRefused { .. } => {
                "`rowel agent runs` lists the runs and their states"
            }
            Self::UnsupervisedRun { .. } => "use the terminal in which it runs",
            Self::EmptyInstruction => "pass the instruction as an argument, or on stdin after `-`",
            Self::PromptTooLarge { .. }
            | Self::MessageTooLarge { .. }
            | Self::InstructionTooLarge { .. } => {
                "write the text to a file, and reference its path"
            }
            Self::NotDirectory { .. } => "pass an existing directory to --cwd",
            Self::NoSession | Self::SessionWithoutPrompt { .. } => {
                "name one with --from SESSION; `rowel history analyze --by session` lists them"
            }
            Self::InvalidInboxName { .. } => {
                "use 1 to 64 bytes of letters, digits, `-`, `_` and `.`, starting with a letter or digit"
            }
            Self::AmbiguousRole { .. } => "name the inbox with --to",
            Self::UnknownMessage { .. } => "`rowel message inbox --all` lists the messages",
            Self::EmptyMessage => "pass the body as an argument, or on stdin after `-`",
            Self::HopLimit { .. } => "send the message to `user` instead",
            Self::WorkerRunning { .. } => "`rowel team status` shows it",
            Self::NoPools => "add [teams.NAME] with `members = [{ role = \"coder\" }]`",
            Self::PoolRunning { .. } => "`rowel team down` stops it",
            Self::PoolTimeout { .. } => "read the end of that log",
        };
        Some(hint.to_owned())
    }
}
