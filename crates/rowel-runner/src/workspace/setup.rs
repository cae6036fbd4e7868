//! Prepares a workspace: included files, the Python environment, caches and the setup command.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rowel_dispatch::{CredentialConsumer, JobIsolation};
use rowel_git::copy::{self, CopyMethod};
use rowel_git::{ObjectId, Workspace, WorkspaceStatus};
use rowel_process::{find_program, run_blocking};

use super::WorkspaceManager;
use super::virtual_environment::{VirtualEnvironment, has_editable_install, list_removed_packages};
use crate::checks::{self, CommandRunner, SETUP_CHECK_NAME, quote_word};
use crate::toolchain::{self, PackageManager, PythonEnvironmentState, Toolchain};
use crate::{CheckResult, Error, Result};

/// A file in the workspace's virtual environment, with the manifests for which it was made.
const MANIFEST_COPY_FILE: &str = "rowel-manifests.txt";
/// Without reflinks, a larger cache takes longer to copy than it is likely to save.
const MAX_COPIED_CACHE_BYTES: u64 = 4 << 30;
/// Covers the time from the checkout to the copy, and coarse file timestamps.
const CACHE_AGE_MARGIN: Duration = Duration::from_secs(2);

/// The toolchains and the virtual environment that were detected in a workspace.
#[derive(Clone, Debug)]
pub struct SetupPlan {
    pub toolchains: Vec<Toolchain>,
    pub virtual_environment: Option<VirtualEnvironment>,
}

impl SetupPlan {
    /// Lists the directories that stay when a clean checkout is reused.
    pub fn list_dependency_directories(&self) -> Vec<PathBuf> {
        let caches = self
            .toolchains
            .iter()
            .filter_map(Toolchain::get_cache_directory);
        caches
            .chain(
                self.virtual_environment
                    .iter()
                    .map(|venv| venv.path.clone()),
            )
            .collect()
    }

    fn get_python_directory(&self) -> Option<&Path> {
        self.toolchains
            .iter()
            .find(|toolchain| toolchain.manager.is_python())
            .map(|toolchain| &*toolchain.directory)
    }
}

impl WorkspaceManager<'_> {
    fn get_custom_setup(&self) -> Option<&str> {
        self.dispatcher.settings.plan.as_ref()?.setup.as_deref()
    }

    pub(super) fn create_setup_plan(&self, root: &Path) -> SetupPlan {
        let environment = &self.dispatcher.environment;
        let prefix = &self.paths.prefix;
        let mut toolchains = toolchain::detect_toolchains(
            root,
            prefix,
            &checks::list_check_commands(self.dispatcher),
        );
        // A check that needs a missing program reports that itself.
        toolchains.retain(|toolchain| {
            find_program(toolchain.manager.get_program(), environment).is_some()
        });
        let mut plan = SetupPlan {
            toolchains,
            virtual_environment: None,
        };
        let venv = VirtualEnvironment::find_for_checkout(
            environment,
            &self.staging.repository.root,
            prefix,
            plan.get_python_directory(),
        );
        let creates_environment = |setup: &str| {
            ["venv", "uv ", "poetry "]
                .iter()
                .any(|word| setup.contains(word))
        };
        plan.virtual_environment = venv.filter(|venv| {
            venv.source.is_some() || self.get_custom_setup().is_none_or(creates_environment)
        });
        plan
    }

    /// Copies the dependency and build caches that `root` lacks from `cache_source`, a clean
    /// checkout, or else from the user's.
    ///
    /// The copies are dated before `checked_out_at`, so that build tools rebuild what depends on
    /// tracked files.
    pub(super) async fn copy_caches(
        &self,
        root: &Path,
        plan: &SetupPlan,
        cache_source: Option<&Path>,
        checked_out_at: SystemTime,
    ) {
        for toolchain in &plan.toolchains {
            let Some(path) = toolchain
                .get_cache_directory()
                .filter(|path| !root.join(path).exists())
            else {
                continue;
            };
            let is_node = toolchain.manager.is_node();
            if is_node && self.get_custom_setup().is_some() {
                continue;
            }
            // The user's build directory also has the products of every other branch and profile.
            let sources = cache_source
                .map(|cache_source| (cache_source, true))
                .into_iter()
                .chain([(&*self.staging.repository.root, is_node)]);
            let mut sources =
                sources.map(|(directory, may_copy)| (directory.join(&path), may_copy));
            let Some((source, may_copy)) = sources.find(|(source, _)| source.is_dir()) else {
                continue;
            };
            let target = root.join(path);
            let copy_cache = move || {
                let may_copy =
                    may_copy && copy::get_tree_size(&source, MAX_COPIED_CACHE_BYTES).is_some();
                let method = if may_copy {
                    CopyMethod::ReflinkOrCopy
                } else {
                    CopyMethod::Reflink
                };
                copy::copy_tree(&source, &target, method, checked_out_at - CACHE_AGE_MARGIN)
                    .inspect_err(|_| {
                        if let Err(error) = copy::remove_path(&target) {
                            tracing::debug!(%error, "cannot remove a partial copy of a cache");
                        }
                    })
            };
            if let Err(error) = run_blocking(copy_cache).await {
                tracing::debug!(
                    error = rowel_core::format_error_chain(&error),
                    "setup starts without a cache"
                );
            }
        }
    }

    /// Copies the ignored files that the workspace needs, and runs setup. Returns the result of a
    /// failed command.
    pub(super) async fn run_setup(
        &self,
        workspace: &Workspace,
        plan: &SetupPlan,
        isolation: &JobIsolation,
    ) -> Result<Option<CheckResult>> {
        let root = workspace.root.clone();
        let checkout = self.staging.repository.root.clone();
        let included_paths = self.included_paths.clone();
        let owned_plan = plan.clone();
        run_blocking(move || copy_ignored_files(&checkout, &root, &included_paths, &owned_plan))
            .await?;

        let mut isolation = isolation.clone();
        if let Some(sandbox) = &mut isolation.sandbox {
            self.dispatcher
                .get_credential_policy()
                .allow_credentials(sandbox, CredentialConsumer::Setup);
        }
        let runner = CommandRunner::from_isolation(self.dispatcher, &isolation);
        for command in self.list_setup_commands(&workspace.root, plan) {
            let result = runner.run_check(SETUP_CHECK_NAME, &command).await?;
            if !result.passed {
                return Ok(Some(result));
            }
        }
        if let Some(venv) = plan
            .virtual_environment
            .as_ref()
            .map(|venv| workspace.root.join(&venv.path))
            .filter(|path| path.is_dir())
        {
            let manifests = read_manifests(&workspace.root, plan);
            fs::write(venv.join(MANIFEST_COPY_FILE), manifests)
                .map_err(Error::map_io(format!("write to {}", venv.display())))?;
        }
        // An ignored directory of hooks, such as husky's, exists only where the user has installed
        // it.
        let [source, target] = [&self.staging.repository.root, &workspace.root]
            .map(|root| self.staging.get_hooks_directory(root));
        if target.starts_with(&workspace.root) && !target.exists() {
            workspace.copy_hooks(&source, &target)?;
        }
        Ok(None)
    }

    fn list_setup_commands(&self, root: &Path, plan: &SetupPlan) -> Vec<String> {
        if let Some(command) = self.get_custom_setup() {
            return Vec::from_iter((!command.trim().is_empty()).then(|| command.to_owned()));
        }
        let checkout = &self.staging.repository.root;
        let source = plan
            .virtual_environment
            .as_ref()
            .and_then(|venv| venv.source.as_ref());
        let has_same_manifests =
            source.is_some() && read_manifests(checkout, plan) == read_manifests(root, plan);
        let python = PythonEnvironmentState {
            is_copy: source.is_some(),
            is_up_to_date: has_same_manifests
                && source.is_some_and(|source| has_editable_install(source, checkout)),
            uses_uv: source.is_some_and(|source| !source.join("bin/pip").exists())
                && find_program("uv", &self.dispatcher.environment).is_some(),
            needs_pytest: checks::list_check_commands(self.dispatcher)
                .iter()
                .any(|command| command.contains("pytest")),
        };
        let get_command = |toolchain: &Toolchain| {
            let command = toolchain.get_setup_command(root, checkout, &python);
            match self
                .paths
                .to_project_path(&toolchain.directory)
                .to_string_lossy()
            {
                directory if directory.is_empty() => command,
                directory => format!(
                    "cd {} || exit; {command}",
                    quote_word(&format!("./{directory}"))
                ),
            }
        };
        // The user's environment already has the requirements of a project that is not a package.
        let is_needed = |toolchain: &&Toolchain| {
            toolchain.manager != PackageManager::Pip
                || !has_same_manifests
                || toolchain.is_python_package(root)
        };
        // The copy would hide that the code still imports a package that a task has removed. If
        // another package depends on it, the install brings it back.
        let removed_packages = source
            .filter(|_| !has_same_manifests)
            .map_or_default(|source| {
                list_removed_packages(
                    source,
                    &read_manifests(checkout, plan),
                    &read_manifests(root, plan),
                )
            });
        let uninstall = (!removed_packages.is_empty()).then(|| {
            let program = if python.uses_uv {
                "uv pip uninstall"
            } else {
                "python -m pip uninstall --yes"
            };
            format!("{program} --quiet {}", removed_packages.join(" "))
        });
        uninstall
            .into_iter()
            .chain(plan.toolchains.iter().filter(is_needed).map(get_command))
            .collect()
    }

    pub(super) fn has_setup(&self, plan: &SetupPlan) -> bool {
        self.get_custom_setup().is_some() || !plan.toolchains.is_empty()
    }
}

/// Restores the tracked files that setup modified, and returns the status before that.
pub async fn revert_setup_modifications(
    workspace: &Workspace,
    base: &ObjectId,
    before: &WorkspaceStatus,
) -> Result<WorkspaceStatus> {
    let after = workspace.get_status(base).await?;
    let paths = after.modified.iter().map(|change| &*change.path);
    workspace
        .restore_files(
            paths
                .filter(|path| before.modified.iter().all(|change| change.path != *path))
                .collect(),
        )
        .await?;
    Ok(after)
}

fn read_manifests(root: &Path, plan: &SetupPlan) -> String {
    plan.get_python_directory()
        .map(|directory| toolchain::read_python_manifests(&root.join(directory)))
        .unwrap_or_default()
}

/// Copies the user's virtual environment and `included_paths` from `checkout`, unless `root` has
/// them.
fn copy_ignored_files(
    checkout: &Path,
    root: &Path,
    included_paths: &[PathBuf],
    plan: &SetupPlan,
) -> Result<()> {
    let venv = plan.virtual_environment.as_ref();
    if let Some(venv) = venv {
        // An environment that is incomplete, or that has another commit's dependencies, is made
        // again.
        let target = root.join(&venv.path);
        if fs::read_to_string(target.join(MANIFEST_COPY_FILE)).ok()
            != Some(read_manifests(root, plan))
        {
            copy::remove_path(&target)?;
            venv.copy_to_workspace(root, checkout)?;
        }
    }
    for path in included_paths
        .iter()
        .filter(|path| venv.is_none_or(|venv| !path.starts_with(&venv.path)))
    {
        let source = checkout.join(path);
        let target = root.join(path);
        // A symbolic link in the commit could redirect the copy to anywhere.
        let is_redirected = path
            .ancestors()
            .any(|ancestor| root.join(ancestor).is_symlink());
        if source.exists() && !target.exists() && !is_redirected {
            copy::copy_tree(
                &source,
                &target,
                CopyMethod::ReflinkOrCopy,
                SystemTime::now(),
            )?;
        }
    }
    Ok(())
}
