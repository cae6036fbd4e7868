//! The log roots of pi and of its fork OMP, which read the same two environment variables.

use std::path::PathBuf;

use rowel_store::Environment;

use crate::paths::list_directory;

const AGENT_DIRECTORY_VARIABLE: &str = "PI_CODING_AGENT_DIR";

pub fn list_pi_roots(environment: &Environment) -> Vec<PathBuf> {
    let mut roots = if is_configured_for_omp(environment) {
        Vec::new()
    } else {
        list_configured_roots(environment)
    };
    roots.push(environment.home.join(".pi/agent/sessions"));
    roots
}

pub fn list_omp_roots(environment: &Environment) -> Vec<PathBuf> {
    let mut roots = if is_configured_for_omp(environment) {
        list_configured_roots(environment)
    } else {
        Vec::new()
    };
    roots.extend(list_omp_only_roots(environment));
    roots
}

/// Returns the roots that the two shared variables specify.
fn list_configured_roots(environment: &Environment) -> Vec<PathBuf> {
    environment
        .get_path_variable(AGENT_DIRECTORY_VARIABLE)
        .map(|directory| directory.join("sessions"))
        .into_iter()
        .chain(environment.get_path_variable("PI_CODING_AGENT_SESSION_DIR"))
        .collect()
}

/// Returns whether the configured agent directory holds OMP's settings or is one of OMP's own.
fn is_configured_for_omp(environment: &Environment) -> bool {
    environment
        .get_path_variable(AGENT_DIRECTORY_VARIABLE)
        .is_some_and(|directory| {
            ["config.yml", "models.yml", "agent.db"]
                .iter()
                .any(|name| directory.join(name).exists())
                || list_omp_only_roots(environment).contains(&directory.join("sessions"))
        })
}

fn list_omp_only_roots(environment: &Environment) -> Vec<PathBuf> {
    let configured = environment
        .get_variable("PI_CONFIG_DIR")
        .map(|name| environment.home.join(name));
    let homes = configured
        .into_iter()
        .chain([environment.home.join(".omp")])
        .map(|home| (home, "agent/sessions"));
    let mut roots = Vec::new();
    for (home, sessions) in homes.chain([(environment.get_data_home().join("omp"), "sessions")]) {
        roots.push(home.join(sessions));
        roots.extend(
            list_directory(&home.join("profiles"))
                .iter()
                .map(|profile| profile.join(sessions)),
        );
    }
    // `omp gc --archive` moves sessions beside their directory.
    let archives = roots
        .iter()
        .map(|sessions| sessions.with_file_name("archive/sessions"));
    roots.extend(
        archives
            .filter(|archive| archive.exists())
            .collect::<Vec<_>>(),
    );
    let runs = environment
        .cwd
        .ancestors()
        .flat_map(|directory| list_directory(&directory.join(".spur/run")));
    roots.extend(runs.map(|run| run.join("agent-sessions")));
    roots
}
