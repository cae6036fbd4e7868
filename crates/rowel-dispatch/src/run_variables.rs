//! The environment variables through which a run constrains the runs that its agent starts.

use rowel_policy::executors::PermissionLevel;
use rowel_store::Environment;
use rowel_store::state::AgentRun;
use tokio::process::Command;

use crate::error::Error;

const MAX_DISPATCH_DEPTH: u32 = 3;
const DEPTH_VARIABLE: &str = "ROWEL_DEPTH";
const PERMISSIONS_VARIABLE: &str = "ROWEL_PERMISSIONS";
/// The variable that holds the id of the run that started this process.
pub const RUN_ID_VARIABLE: &str = "ROWEL_RUN_ID";
const SPUR_RUN_ID_VARIABLE: &str = "SPUR_RUN_ID";
/// In order of precedence.
const ROLE_VARIABLES: [&str; 2] = ["ROWEL_ROLE", "SPUR_ROLE"];

fn get_depth(environment: &Environment) -> u32 {
    environment
        .get_variable(DEPTH_VARIABLE)
        .and_then(|depth| depth.parse().ok())
        .unwrap_or(0)
}

/// Fails if a run in `environment` would be nested too deeply.
pub fn check_depth(environment: &Environment) -> Result<(), Error> {
    let depth = get_depth(environment);
    if depth >= MAX_DISPATCH_DEPTH {
        return Err(Error::DepthLimit {
            depth,
            max_depth: MAX_DISPATCH_DEPTH,
        });
    }
    Ok(())
}

pub fn get_parent_run_id(environment: &Environment) -> Option<&str> {
    environment.get_variable(RUN_ID_VARIABLE)
}

pub fn get_parent_role(environment: &Environment) -> Option<&str> {
    ROLE_VARIABLES
        .into_iter()
        .find_map(|variable| environment.get_variable(variable))
}

pub fn get_parent_permissions(environment: &Environment) -> Option<PermissionLevel> {
    let name = environment.get_variable(PERMISSIONS_VARIABLE)?;
    PermissionLevel::ALL
        .into_iter()
        .find(|permissions| permissions.to_string() == name)
}

/// Passes the ID and the role of `run` to `command`.
pub fn export_run(command: &mut Command, run: &AgentRun) {
    command
        .env(RUN_ID_VARIABLE, &*run.id)
        .env(SPUR_RUN_ID_VARIABLE, &*run.id);
    for variable in ROLE_VARIABLES {
        match &run.role {
            Some(role) => command.env(variable, role),
            None => command.env_remove(variable),
        };
    }
}

/// Limits the runs that `command` starts to `permissions`, one level deeper than `environment`.
pub fn export_limits(
    command: &mut Command,
    environment: &Environment,
    permissions: PermissionLevel,
) {
    command
        .env(DEPTH_VARIABLE, (get_depth(environment) + 1).to_string())
        .env(PERMISSIONS_VARIABLE, permissions.to_string());
}

/// Makes the runs that `command` starts top-level runs without a permission limit.
pub fn remove_limits(command: &mut Command) {
    command
        .env_remove(DEPTH_VARIABLE)
        .env_remove(PERMISSIONS_VARIABLE);
}
