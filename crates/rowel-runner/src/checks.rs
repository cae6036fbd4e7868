//! Runs the project's shell commands: its checks, its setup and its hooks.

use std::fmt::{self, Display};
use std::time::Duration;

use itertools::Itertools;
use rowel_dispatch::{Dispatcher, JobIsolation};
use rowel_process::{SHELL, Sandbox};
use rowel_store::Environment;
use serde::{Deserialize, Serialize};

use crate::error::check_cancelled;
use crate::{Error, ProgressCallback, ProgressEvent, Result};

const COMMAND_TIMEOUT_MINUTES: u64 = 30;
const LINT_CHECK_NAME: &str = "lint";
/// The name under which a failed setup command appears among the results of checks.
pub const SETUP_CHECK_NAME: &str = "setup";

/// The result of a check, a setup command or a hook.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckResult {
    /// The key under `[plan.checks]`, `setup`, or the name of the hook.
    pub name: String,
    /// The shell command.
    pub command: String,
    /// True if the command exited with 0 within its timeout.
    pub passed: bool,
    /// The tail of the output. Empty if the check passed.
    pub output: String,
}

impl Display for CheckResult {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} {}",
            self.name,
            if self.passed { "passes" } else { "fails" }
        )
    }
}

/// Selects checks by their name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckFilter {
    All,
    Lint,
    Tests,
    LintAndTests,
}

impl CheckFilter {
    pub fn matches_check(self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Lint => name == LINT_CHECK_NAME,
            Self::Tests => name.starts_with("test"),
            Self::LintAndTests => Self::Lint.matches_check(name) || Self::Tests.matches_check(name),
        }
    }
}

/// Returns the name and the command of each check that `filter` selects.
pub fn list_checks(dispatcher: &Dispatcher, filter: CheckFilter) -> Vec<(&str, &str)> {
    let checks = dispatcher
        .settings
        .plan
        .iter()
        .flat_map(|plan| &plan.checks);
    checks
        .filter(|(name, _)| filter.matches_check(name))
        .map(|(name, command)| (&**name, &**command))
        .collect()
}

pub fn list_check_commands(dispatcher: &Dispatcher) -> Vec<&str> {
    list_checks(dispatcher, CheckFilter::All)
        .into_iter()
        .map(|(_, command)| command)
        .collect()
}

/// Describes the failed checks for an agent. Returns `None` if all passed.
pub fn format_failures(checks: &[CheckResult]) -> Option<String> {
    let failed = checks.iter().filter(|check| !check.passed);
    let text = failed
        .map(|check| format!("the check `{}` fails:\n{}", check.command, check.output))
        .join("\n");
    (!text.is_empty()).then_some(text)
}

/// Quotes `word` for a POSIX shell.
pub fn quote_word(word: &str) -> String {
    shlex::try_quote(word).map(String::from).unwrap_or_default()
}

/// Runs commands in `environment`, inside `sandbox` if there is one.
pub struct CommandRunner<'r> {
    pub dispatcher: &'r Dispatcher,
    pub environment: &'r Environment,
    pub sandbox: Option<&'r Sandbox>,
}

impl<'r> CommandRunner<'r> {
    pub fn from_isolation(dispatcher: &'r Dispatcher, isolation: &'r JobIsolation) -> Self {
        Self {
            dispatcher,
            environment: &isolation.environment,
            sandbox: isolation.sandbox.as_ref(),
        }
    }

    pub async fn run_check(&self, name: &str, command: &str) -> Result<CheckResult> {
        let Dispatcher {
            cancellation,
            inherited_lock,
            ..
        } = self.dispatcher;
        let shell = match self.sandbox {
            Some(sandbox) => sandbox
                .create_command(SHELL, self.environment)
                .map_err(Error::map_io(format!("create the sandbox for {name}")))?,
            None => rowel_process::create_command(SHELL, self.environment),
        };
        let timeout = Duration::from_mins(COMMAND_TIMEOUT_MINUTES);
        let result =
            rowel_process::run_shell(shell, command, timeout, cancellation, inherited_lock).await;
        let result = result.map_err(Error::map_io(format!("run {name}")))?;
        check_cancelled(cancellation)?;
        tracing::debug!(name, exit_code = result.exit_code, directory = ?self.environment.cwd, "a command exited");
        let passed = result.is_success();
        let output = match (passed, result.timed_out) {
            (true, _) => String::new(),
            (false, true) => {
                format!(
                    "{}\nIt exceeded its timeout of {COMMAND_TIMEOUT_MINUTES} minutes.",
                    result.output
                )
            }
            (false, false) => result.output,
        };
        Ok(CheckResult {
            name: name.to_owned(),
            command: command.to_owned(),
            passed,
            output,
        })
    }

    pub async fn run_checks(
        &self,
        checks: &[(&str, &str)],
        on_progress: ProgressCallback<'_>,
    ) -> Result<Vec<CheckResult>> {
        let mut results = Vec::new();
        for (name, command) in checks {
            let result = self.run_check(name, command).await?;
            on_progress(ProgressEvent::Check(&result));
            results.push(result);
        }
        Ok(results)
    }
}
