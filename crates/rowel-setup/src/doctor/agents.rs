//! Checks that each installed agent starts.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rowel_core::{Agent, redact_secrets};
use rowel_process::{CapturedOutput, capture_output};
use rowel_store::Environment;

use super::report::{CheckArea, DoctorCheck};

const VERSION_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_VERSION_CHARS: usize = 80;

pub async fn check_agents(environment: &Environment) -> Vec<DoctorCheck> {
    let installed = rowel_agents::find_installed_agents(environment);
    if installed.is_empty() {
        let fix = "to dispatch jobs, install one, such as Claude Code or Codex";
        return vec![CheckArea::Agents.report_warning(
            "none",
            "no supported agent is on PATH",
            fix,
        )];
    }
    let spawn_check =
        |(name, program)| tokio::spawn(check_agent(name, program, environment.clone()));
    let mut checks = Vec::new();
    for check in installed.into_iter().map(spawn_check).collect::<Vec<_>>() {
        match check.await {
            Ok(check) => checks.push(check),
            Err(error) => tracing::debug!(%error, "an agent check did not finish"),
        }
    }
    checks
}

async fn check_agent(name: Agent, program: PathBuf, environment: Environment) -> DoctorCheck {
    let path = program.display();
    let project = environment.find_project_root();
    if program.starts_with(project) && !environment.home.starts_with(project) {
        return CheckArea::Agents.report_ok(
            name,
            format!("{path} is inside the project, so it was not run"),
        );
    }
    match query_version(&program, &environment).await {
        Ok(version) => CheckArea::Agents.report_ok(name, format!("{version} at {path}")),
        Err(error) => CheckArea::Agents.report_warning(
            name,
            format!("`{path} --version` {error}"),
            "run it yourself, and reinstall the agent if it fails",
        ),
    }
}

async fn query_version(program: &Path, environment: &Environment) -> Result<String, String> {
    let format_spawn_error = |error: io::Error| format!("cannot be started: {error}");
    // Some agents load plugins from their working directory.
    let directory = tempfile::tempdir().map_err(format_spawn_error)?;
    let mut command =
        rowel_process::create_command(program, &environment.with_cwd(directory.path()));
    command.arg("--version");
    let CapturedOutput {
        status,
        stdout,
        stderr,
    } = capture_output(command, VERSION_TIMEOUT)
        .await
        .map_err(format_spawn_error)?
        .ok_or_else(|| format!("timed out after {} s", VERSION_TIMEOUT.as_secs()))?;
    let get_first_line = |output: String| {
        let text = redact_secrets(&output).into_owned();
        let line = text.lines().map(str::trim).find(|line| !line.is_empty())?;
        Some(line.chars().take(MAX_VERSION_CHARS).collect::<String>())
    };
    match (
        status.success(),
        get_first_line(stdout),
        get_first_line(stderr),
    ) {
        (true, version, on_stderr) => version
            .or(on_stderr)
            .ok_or_else(|| "exited without output".into()),
        (false, on_stdout, cause) => Err(format!(
            "failed: {}",
            cause.or(on_stdout).unwrap_or(status.to_string())
        )),
    }
}
