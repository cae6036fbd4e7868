//! The shell command that installs a toolchain's dependencies.

use std::path::Path;

use itertools::Itertools;

use super::PackageManager::{Bun, Cargo, Go, Npm, Pip, Pnpm, Poetry, Uv, Yarn};
use super::{DEVELOPMENT_GROUPS, LOCK_FILES, Manifests, Toolchain};
use crate::checks::quote_word;

const NPM_INSTALL: &str = "npm install --no-save --prefer-offline --no-audit --no-fund";
const CARGO_FETCH: &str = r#"cargo fetch --target "$(rustc -vV | sed -n 's/^host: //p')""#;

/// The initial state of a workspace's Python environment.
#[derive(Clone, Debug, Default)]
pub struct PythonEnvironmentState {
    /// Whether it is a copy of the user's.
    pub is_copy: bool,
    /// Whether that copy already has an editable install of the project with the same
    /// dependencies.
    pub is_up_to_date: bool,
    /// Whether to install with `uv pip`, because the environment has no pip.
    pub uses_uv: bool,
    pub needs_pytest: bool,
}

impl Toolchain {
    /// Returns a shell command that installs the dependencies, or updates those that are there.
    ///
    /// If the manifest differs from that in the user's `checkout`, the command fails when the lock
    /// file is outdated.
    pub fn get_setup_command(
        &self,
        root: &Path,
        checkout: &Path,
        python: &PythonEnvironmentState,
    ) -> String {
        let directory = root.join(&self.directory);
        let manifests = Manifests(&directory);
        let is_locked = LOCK_FILES
            .iter()
            .copied()
            .flatten()
            .any(|(name, manager)| *manager == self.manager && manifests.has_file(name));
        let extras = manifests.list_development_groups(&["project", "optional-dependencies"]);
        let frozen = if is_locked { " --frozen-lockfile" } else { "" };
        let must_verify_lock = |name| {
            is_locked
                && manifests.read_file(name)
                    != Manifests(&checkout.join(&self.directory)).read_file(name)
        };
        match self.manager {
            Npm if is_locked && !directory.join("node_modules").exists() => {
                "npm ci --prefer-offline --no-audit --no-fund".into()
            }
            Npm if must_verify_lock("package.json") => {
                format!(
                    "npm ci --dry-run --ignore-scripts --prefer-offline --no-audit --no-fund && {NPM_INSTALL}"
                )
            }
            Npm => NPM_INSTALL.into(),
            Pnpm => format!("pnpm install --prefer-offline{frozen}"),
            Yarn if manifests.read_file("yarn.lock").contains("\n__metadata:") => {
                "yarn install --immutable".into()
            }
            Yarn if !is_locked => "yarn install".into(),
            Yarn => format!("yarn install --prefer-offline --non-interactive{frozen}"),
            Bun => format!("bun install{frozen}"),
            Uv => format!(
                "uv sync --frozen --inexact{}",
                extras
                    .iter()
                    .map(|name| format!(" --extra {name}"))
                    .join("")
            ),
            // Poetry uses an active environment, and else creates one.
            Poetry => {
                r#"[ -d "$VIRTUAL_ENV" ] || unset VIRTUAL_ENV; poetry install --no-interaction"#
                    .into()
            }
            Pip => get_pip_command(&manifests, &extras, python),
            Cargo if must_verify_lock("Cargo.toml") => format!("{CARGO_FETCH} --locked"),
            Cargo => CARGO_FETCH.into(),
            Go if directory.join("vendor").is_dir() => "go list ./... >/dev/null".into(),
            Go => "go mod download".into(),
        }
    }
}

fn get_pip_command(
    manifests: &Manifests,
    extras: &[&str],
    python: &PythonEnvironmentState,
) -> String {
    let mut arguments = Vec::new();
    if manifests.is_python_package() {
        // A copy has the extras that the user chose.
        let has_extras = !extras.is_empty() && !python.is_up_to_date;
        arguments.push(if has_extras {
            format!("-e '.[{}]'", extras.join(","))
        } else {
            "-e .".into()
        });
    }
    if !python.is_up_to_date {
        arguments.extend(
            manifests
                .list_requirements_files()
                .iter()
                .map(|name| format!("-r {name}")),
        );
        // `pip install --group` needs pip 25.1.
        let groups = manifests
            .get_pyproject_table(&["dependency-groups"])
            .unwrap_or_default();
        let requirements = DEVELOPMENT_GROUPS
            .iter()
            .filter_map(|name| groups.get(*name)?.as_array())
            .flatten();
        arguments
            .extend(requirements.filter_map(|requirement| Some(quote_word(requirement.as_str()?))));
        arguments.extend((python.needs_pytest && !python.is_copy).then(|| "pytest".into()));
    }
    let install = if python.uses_uv {
        format!("uv pip install --quiet {}", arguments.join(" "))
    } else {
        format!(
            r#"{{ python -m pip --version || python -m ensurepip; }} >/dev/null && python -m pip install --quiet --retries 1 {}"#,
            arguments.join(" ")
        )
    };
    match python {
        // The install only regenerates ignored files, such as a version module, and needs the
        // network.
        PythonEnvironmentState {
            is_up_to_date: true,
            ..
        } => format!("{install} || true"),
        PythonEnvironmentState { is_copy: true, .. } => install,
        _ => format!(
            r#"{{ [ -d "$VIRTUAL_ENV" ] || python3 -m venv "$VIRTUAL_ENV"; }} && {install}"#
        ),
    }
}
