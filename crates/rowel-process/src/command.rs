//! Finds programs and builds commands.

use std::ffi::OsStr;
use std::path::PathBuf;

use rowel_store::Environment;
use tokio::process::Command;

/// The shell that runs scripts.
pub const SHELL: &str = "/bin/sh";

/// Returns a command with exactly the variables and the working directory of `environment`.
pub fn create_command(program: impl AsRef<OsStr>, environment: &Environment) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(environment.variables())
        .env("PWD", &environment.cwd)
        .current_dir(&environment.cwd);
    command
}

/// Resolves `program`, a name or a path, to an executable file.
///
/// Relative `PATH` entries are skipped, because they would match programs in an untrusted
/// repository.
pub fn find_program(program: &str, environment: &Environment) -> Option<PathBuf> {
    let directories = std::env::split_paths(environment.get_variable("PATH").unwrap_or_default())
        .filter(|directory| directory.is_absolute());
    let program = if program.contains('/') {
        environment.resolve_path(program)
    } else {
        program.into()
    };
    which::which_in(
        program,
        std::env::join_paths(directories).ok(),
        &environment.cwd,
    )
    .ok()
}
