//! The variables and the sandbox with which commands run in one workspace.

use std::path::{Path, PathBuf};

use rowel_dispatch::JobIsolation;
use rowel_git::REPOSITORY_VARIABLES;
use rowel_git::copy::replace_path;
use rowel_process::sandbox::PathAccess;

use super::WorkspaceManager;
use super::sandbox_policy::resolve_cache_path;
use super::setup::SetupPlan;
use crate::toolchain::PackageManager;
use crate::{Error, Result};

/// With these, workspaces would share build products with each other and with the checkout.
const SHARED_BUILD_VARIABLES: [&str; 3] = [
    "CARGO_TARGET_DIR",
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_BUILD_BUILD_DIR",
];

const BUN_CACHE_VARIABLE: &str = "BUN_INSTALL_CACHE_DIR";

/// The port and the directories that a workspace keeps for the whole run.
#[derive(Clone, Debug)]
pub struct WorkspaceResources {
    port: u16,
    temporary_directory: PathBuf,
    home_directory: PathBuf,
}

impl WorkspaceManager<'_> {
    pub(super) fn allocate_resources(&self, name: &str) -> Result<WorkspaceResources> {
        let port = self.ports.allocate_port().map_err(Error::map_io(format!(
            "allocate a port for workspace {name}"
        )))?;
        // A short name, because the path of a Unix socket in it is limited to about 100 bytes.
        let temporary_directory = self.temporary_directory.path().join(port.to_string());
        std::fs::create_dir(&temporary_directory).map_err(Error::map_io(format!(
            "create {}",
            temporary_directory.display()
        )))?;
        let home_directory = self.get_metadata_directory(name).join("home");
        std::fs::create_dir_all(&home_directory).map_err(Error::map_io(format!(
            "create {}",
            home_directory.display()
        )))?;
        Ok(WorkspaceResources {
            port,
            temporary_directory,
            home_directory,
        })
    }

    /// Returns the environment and the sandbox for the workspace at `root`. The working directory
    /// is the project's directory in it.
    pub(super) fn create_isolation(
        &self,
        root: &Path,
        resources: &WorkspaceResources,
        plan: &SetupPlan,
    ) -> JobIsolation {
        let dispatcher = self.dispatcher;
        let checkout = &self.staging.repository.root;
        let mut environment = dispatcher
            .environment
            .with_cwd(self.paths.get_layout_at(root).root);
        let is_filtered_credential = |name: &str| {
            self.sandbox.is_some()
                && dispatcher.get_credential_policy().is_credential(name)
                && !dispatcher
                    .settings
                    .sandbox
                    .pass_env
                    .iter()
                    .any(|passed| passed == name)
        };
        environment.retain_variables(|name| {
            !is_filtered_credential(name)
                && !REPOSITORY_VARIABLES.contains(&name)
                && !SHARED_BUILD_VARIABLES.contains(&name)
        });

        let user_venv = plan
            .virtual_environment
            .as_ref()
            .and_then(|venv| Some((venv.source.as_ref()?, root.join(&venv.path))));
        let relocate = |value: &str| {
            let value = user_venv
                .iter()
                .fold(value.to_owned(), |value, (source, target)| {
                    replace_path(&value, source, target)
                });
            if environment.home.starts_with(checkout) {
                value
            } else {
                replace_path(&value, checkout, root)
            }
        };
        let variables = environment
            .variables()
            .filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)));
        let is_relocatable = |name: &str| !name.starts_with("ROWEL_") && name != "TMPDIR";
        let mut overrides: Vec<_> = variables
            .filter(|(name, _)| is_relocatable(name))
            .map(|(name, value)| (name.to_owned(), relocate(value)))
            .collect();
        let mut set = |name: &str, value: &dyn std::fmt::Display| {
            overrides.push((name.to_owned(), value.to_string()))
        };
        set("PORT", &resources.port);
        set("TMPDIR", &resources.temporary_directory.display());
        if let Some(venv) = plan
            .virtual_environment
            .as_ref()
            .map(|venv| root.join(&venv.path))
        {
            set(
                "PATH",
                &format!(
                    "{}/bin:{}",
                    venv.display(),
                    relocate(environment.get_variable("PATH").unwrap_or("/usr/bin:/bin"))
                ),
            );
            set("VIRTUAL_ENV", &venv.display());
            set("UV_PROJECT_ENVIRONMENT", &venv.display());
            set("POETRY_VIRTUALENVS_IN_PROJECT", &true);
        }
        if self.sandbox.is_some()
            && plan
                .toolchains
                .iter()
                .any(|toolchain| toolchain.manager == PackageManager::Pnpm)
        {
            // pnpm would create a new store, since it cannot link across the sandbox's mounts.
            for name in ["npm_config_store_dir", "pnpm_config_store_dir"] {
                set(
                    name,
                    &resolve_cache_path("DATA/pnpm/store", &environment).display(),
                );
            }
        }
        if self.sandbox.is_some() && environment.get_variable(BUN_CACHE_VARIABLE).is_none() {
            // bun would follow `XDG_CACHE_HOME`, which the sandbox sets, to a directory that is not
            // writable.
            set(
                BUN_CACHE_VARIABLE,
                &resolve_cache_path(".bun/install/cache", &environment).display(),
            );
        }
        let environment = overrides
            .into_iter()
            .fold(environment, |environment, (name, value)| {
                environment.with_variable(&name, value)
            });

        let mut sandbox = self.sandbox.clone();
        if let Some(sandbox) = &mut sandbox {
            sandbox.set_access(root, PathAccess::ReadWrite);
            sandbox.set_private_home(&resources.home_directory);
            sandbox.set_access(&resources.temporary_directory, PathAccess::ReadWrite);
        }
        JobIsolation {
            environment,
            sandbox,
            workspace: root.to_owned(),
        }
    }
}
