//! What the sandbox of a feature run may write, and what it may not read.

use std::path::PathBuf;

use rowel_dispatch::Dispatcher;
use rowel_git::StagingRepository;
use rowel_process::sandbox::{BackendDetection, PathAccess, SandboxBackend};
use rowel_process::{Sandbox, find_program};
use rowel_store::Environment;

use crate::{Error, Result};

/// Each row has a program, a variable that relocates its cache, and the cache's default path.
///
/// `CACHE` and `DATA` stand for the platform's directories. The other paths start at the home
/// directory.
const PACKAGE_CACHES: [(&str, &str, &str); 24] = [
    ("npm", "npm_config_cache", ".npm"),
    ("node", "COREPACK_HOME", "CACHE/node/corepack"),
    ("node", "npm_config_devdir", "CACHE/node-gyp"),
    ("pnpm", "", "DATA/pnpm/store"),
    ("pnpm", "", "CACHE/pnpm"),
    ("yarn", "YARN_CACHE_FOLDER", "CACHE/yarn"),
    ("yarn", "YARN_GLOBAL_FOLDER", ".yarn/berry"),
    ("bun", "BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    ("deno", "DENO_DIR", "CACHE/deno"),
    ("python3", "PIP_CACHE_DIR", "CACHE/pip"),
    ("uv", "UV_CACHE_DIR", ".cache/uv"),
    ("uv", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("poetry", "POETRY_CACHE_DIR", "CACHE/pypoetry"),
    ("poetry", "", "CACHE/virtualenv"),
    ("pre-commit", "PRE_COMMIT_HOME", ".cache/pre-commit"),
    ("go", "GOCACHE", "CACHE/go-build"),
    ("go", "GOMODCACHE", "GOPATH/pkg"),
    (
        "golangci-lint",
        "GOLANGCI_LINT_CACHE",
        "CACHE/golangci-lint",
    ),
    ("cargo", "", "CARGO_HOME/registry"),
    ("cargo", "", "CARGO_HOME/git"),
    ("sccache", "SCCACHE_DIR", "CACHE/sccache"),
    ("ccache", "CCACHE_DIR", "CACHE/ccache"),
    ("mvn", "", ".m2/repository"),
    ("composer", "COMPOSER_CACHE_DIR", "CACHE/composer"),
];
/// Cargo locks its caches through these files in `CARGO_HOME`.
const CARGO_LOCK_FILES: [&str; 3] = [".package-cache", ".package-cache-mutate", ".global-cache"];

/// Returns the sandbox with the rules that do not depend on a repository, or `None` if it is
/// disabled.
///
/// Fails if it is enabled and no backend works.
pub async fn create_sandbox(dispatcher: &Dispatcher) -> Result<Option<Sandbox>> {
    let Dispatcher {
        environment,
        settings,
        ..
    } = dispatcher;
    if !settings.sandbox.enabled {
        return Ok(None);
    }
    let BackendDetection { backend, errors } = SandboxBackend::detect_backend(environment).await;
    let mut sandbox = Sandbox::new(backend.ok_or(Error::NoSandboxBackend { errors })?);
    // Many tools ignore `TMPDIR`.
    for path in ["/tmp", "/var/tmp"] {
        sandbox.set_access(path, PathAccess::ReadWrite);
    }
    for path in [
        &environment.home,
        &dispatcher.data_directory.join(""),
        &environment.get_settings_path(),
    ] {
        sandbox.set_access(path, PathAccess::ReadOnly);
    }
    dispatcher
        .get_credential_policy()
        .deny_credentials(&mut sandbox);
    let user_paths = settings
        .sandbox
        .write
        .iter()
        .map(|path| environment.with_cwd(&environment.home).resolve_path(path));
    for path in list_package_caches(environment)
        .into_iter()
        .chain(user_paths)
    {
        if !path.exists()
            && let Err(error) = std::fs::create_dir_all(&path)
        {
            tracing::debug!(?path, %error, "cannot create a writable directory");
        }
        sandbox.set_access(path, PathAccess::ReadWrite);
    }
    for name in CARGO_LOCK_FILES {
        sandbox.set_access(
            resolve_cache_path(&format!("CARGO_HOME/{name}"), environment),
            PathAccess::ReadWrite,
        );
    }
    Ok(Some(sandbox))
}

/// Makes the user's checkout unreadable, except for the object directories that workspaces share.
pub async fn deny_checkout(
    sandbox: &mut Sandbox,
    staging: &StagingRepository,
    environment: &Environment,
) -> Result<()> {
    let repository = &staging.repository;
    let main_checkout = repository
        .common_directory
        .parent()
        .filter(|_| repository.common_directory.ends_with(".git"));
    let home = environment
        .home
        .canonicalize()
        .unwrap_or(environment.home.clone());
    for path in [&*repository.root, &repository.common_directory]
        .into_iter()
        .chain(main_checkout)
    {
        // A repository that contains the home directory also contains every tool and setting.
        sandbox.set_access(
            path,
            if home.starts_with(path) {
                PathAccess::ReadOnly
            } else {
                PathAccess::Denied
            },
        );
    }
    for path in staging
        .list_shared_object_directories()
        .await?
        .into_iter()
        .chain(std::env::current_exe())
    {
        sandbox.allow_reading(&path);
    }
    Ok(())
}

/// Lists the caches of the installed package managers.
fn list_package_caches(environment: &Environment) -> Vec<PathBuf> {
    let installed = PACKAGE_CACHES
        .iter()
        .filter(|(program, ..)| find_program(program, environment).is_some());
    let resolve = |(_, variable, default): &(&str, &str, &str)| {
        let relocated = environment
            .get_path_variable(variable)
            .or_else(|| environment.get_path_variable(&variable.to_uppercase()));
        relocated.unwrap_or_else(|| resolve_cache_path(default, environment))
    };
    installed.map(resolve).collect()
}

pub fn resolve_cache_path(path: &str, environment: &Environment) -> PathBuf {
    let home = &environment.home;
    let is_macos = cfg!(target_os = "macos");
    let resolve = |variable, default| {
        environment
            .get_path_variable(variable)
            .unwrap_or_else(|| home.join(default))
    };
    match path.split_once('/') {
        Some(("CACHE", rest)) if is_macos => home.join("Library/Caches").join(rest),
        Some(("CACHE", rest)) => environment.get_cache_home().join(rest),
        Some(("DATA", rest)) if is_macos => home.join("Library").join(rest),
        Some(("DATA", rest)) => environment.get_data_home().join(rest),
        Some((".cache", rest)) => environment.get_cache_home().join(rest),
        Some(("GOPATH", rest)) => resolve("GOPATH", "go").join(rest),
        Some(("CARGO_HOME", rest)) => resolve("CARGO_HOME", ".cargo").join(rest),
        _ => home.join(path),
    }
}
