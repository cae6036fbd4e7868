//! The input of an adapter, and the command line that it builds.

use std::io;
use std::path::{Path, PathBuf};

use rowel_policy::executors::PermissionLevel;
use rowel_process::sandbox::SandboxBackend;
use rowel_store::Environment;

use crate::client_config::GatewayConnection;
use crate::home_mirror::HomeMirror;

/// Linux limits one argument to 128 KiB.
const MAX_ARGUMENT_BYTES: usize = 120_000;

/// Why an agent's command line cannot be built.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    /// A file for the agent could not be written.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The agent takes its prompt as an argument, and the prompt exceeds the limit of one.
    #[error("prompt is {byte_count} bytes; maximum for this agent is {MAX_ARGUMENT_BYTES}")]
    PromptTooLarge {
        /// The size of the prompt.
        byte_count: usize,
    },
    /// The agent cannot resume a session without its ID.
    #[error("this agent can resume only a session that rowel started")]
    LastSessionUnsupported,
    /// The agent's interactive mode has no option for a first prompt.
    #[error("this agent has no option for an initial prompt; --dry-run prints the prompt")]
    InitialPromptUnsupported,
    /// A setting must be changed for this run, but the agent's settings file cannot be parsed.
    #[error("cannot parse {} as JSON; set {key} to {value} in it", path.display())]
    InvalidSettings {
        /// The settings file.
        path: PathBuf,
        /// The setting to change.
        key: &'static str,
        /// The required value.
        value: &'static str,
    },
}

/// The session that an agent resumes.
pub enum ResumeTarget {
    /// The session with this ID.
    Session(String),
    /// The agent's last session in the working directory.
    Last,
}

/// The inputs from which an adapter builds a command line.
pub struct LaunchOptions<'l> {
    /// The complete prompt. It is empty for an interactive run.
    pub prompt: &'l str,
    /// `None` leaves the model to the agent.
    pub model: Option<&'l str>,
    /// Text to add to the system prompt.
    pub persona: Option<&'l str>,
    /// The permissions to enforce.
    pub permissions: PermissionLevel,
    /// The shell commands that are allowed below full permissions.
    pub allowed_commands: &'l [String],
    /// `None` starts a new session.
    pub resume: Option<&'l ResumeTarget>,
    /// `None` connects the agent to its own provider.
    pub gateway: Option<&'l GatewayConnection>,
    /// A private directory that exists until the agent exits.
    pub temp_directory: &'l Path,
    /// The environment that the agent inherits.
    pub environment: &'l Environment,
    /// rowel's sandbox. Inside it the agent may run any command, and its own sandbox is off.
    pub sandbox: Option<&'l SandboxBackend>,
}

impl LaunchOptions<'_> {
    /// Returns the permissions for an agent that cannot allow commands without allowing edits.
    pub(crate) fn get_effective_permissions(&self) -> PermissionLevel {
        if self.sandbox.is_some() {
            PermissionLevel::Full
        } else {
            self.permissions
        }
    }

    /// Writes a file for the agent to read, and returns its path. Unlike an argument, no other user
    /// sees it.
    pub(crate) fn write_temp_file(&self, name: &str, content: impl ToString) -> io::Result<String> {
        let path = self.temp_directory.join(name);
        std::fs::write(&path, content.to_string())?;
        Ok(path.to_string_lossy().into_owned())
    }
}

/// The arguments and variables of an agent's process.
#[derive(Debug, Default)]
pub struct CommandSpec {
    /// The arguments after the executor's own.
    pub args: Vec<String>,
    /// Additional environment variables.
    pub env: Vec<(&'static str, String)>,
    /// True if the prompt is in `args`; otherwise it is written to stdin. stdin is always closed,
    /// because agents wait for EOF.
    pub has_prompt: bool,
    /// The session ID, for an agent that lets the caller choose it.
    pub session_id: Option<String>,
    /// To be written back when the agent has exited.
    pub home_mirror: Option<HomeMirror>,
}

impl CommandSpec {
    pub(crate) fn add_args<'a>(&mut self, args: impl IntoIterator<Item = &'a str>) {
        self.args.extend(args.into_iter().map(str::to_owned));
    }

    pub(crate) fn add_option(&mut self, name: &str, value: Option<&str>) {
        self.add_args(value.into_iter().flat_map(|value| [name, value]));
    }

    pub(crate) fn add_resume_args(
        &mut self,
        resume: Option<&ResumeTarget>,
        session_option: &str,
        last_session_args: &str,
    ) {
        match resume {
            Some(ResumeTarget::Session(id)) => self.add_args([session_option, id]),
            Some(ResumeTarget::Last) => self.add_args(last_session_args.split_whitespace()),
            None => {}
        }
    }

    pub(crate) fn add_prompt_option(
        &mut self,
        name: &str,
        prompt: &str,
    ) -> Result<(), LaunchError> {
        self.add_args([name, &escape_prompt_argument(prompt)?]);
        self.has_prompt = true;
        Ok(())
    }

    pub(crate) fn set_env(&mut self, name: &'static str, value: impl ToString) {
        self.env.push((name, value.to_string()));
    }
}

/// Returns `prompt` as an argument that cannot be parsed as an option or a file reference.
pub(crate) fn escape_prompt_argument(prompt: &str) -> Result<String, LaunchError> {
    if prompt.len() > MAX_ARGUMENT_BYTES {
        return Err(LaunchError::PromptTooLarge {
            byte_count: prompt.len(),
        });
    }
    let padding = if prompt.starts_with(['-', '@']) {
        " "
    } else {
        ""
    };
    Ok(format!("{padding}{prompt}"))
}
