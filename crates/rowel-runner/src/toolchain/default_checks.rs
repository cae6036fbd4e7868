//! The checks that `rowel init` proposes for a project's toolchains.

use std::path::Path;

use indexmap::IndexMap;

use super::PackageManager::{Bun, Cargo, Go, Npm, Pip, Pnpm, Poetry, Uv, Yarn};
use super::{Manifests, Toolchain, detect_toolchains, read_python_manifests};

/// The `test` script that `npm init` writes.
const NPM_PLACEHOLDER_TEST: &str = "no test specified";

/// Returns the default `lint` and `test` commands of the project at `project_root`, by name.
pub fn propose_checks(project_root: &Path) -> IndexMap<String, String> {
    let repository_root = project_root
        .ancestors()
        .find(|directory| directory.join(".git").exists())
        .unwrap_or(project_root);
    let prefix = project_root
        .strip_prefix(repository_root)
        .unwrap_or(Path::new(""));
    let manifests = Manifests(project_root);
    let mut commands = IndexMap::<String, Vec<String>>::new();
    for Toolchain { manager, .. } in detect_toolchains(repository_root, prefix, &[]) {
        let mut add_check =
            |name: &str, command: String| commands.entry(name.into()).or_default().push(command);
        let program = manager.get_program();
        match manager {
            Npm | Pnpm | Yarn | Bun => {
                for name in ["lint", "typecheck", "test"] {
                    let script = manifests.read_package_json()["scripts"][name].take();
                    if script
                        .as_str()
                        .is_some_and(|script| !script.contains(NPM_PLACEHOLDER_TEST))
                    {
                        add_check(name, format!("{program} run {name}"));
                    }
                }
            }
            Uv | Poetry | Pip => {
                let prefix = if manager == Pip {
                    String::new()
                } else {
                    format!("{program} run ")
                };
                let text = read_python_manifests(project_root) + &manifests.read_file("tox.ini");
                if manifests.get_pyproject_table(&["tool", "ruff"]).is_some()
                    || manifests.has_file("ruff.toml")
                {
                    add_check("lint", format!("{prefix}ruff check ."));
                }
                if text.contains("pytest") || manifests.has_file("pytest.ini") {
                    // Only `python -m` lets tests import modules that are not installed.
                    let runner = if manager == Pip && !manifests.is_python_package() {
                        "python -m "
                    } else {
                        &prefix
                    };
                    add_check("test", format!("{runner}pytest"));
                } else if ["tests", "test"]
                    .iter()
                    .any(|name| project_root.join(name).is_dir())
                {
                    add_check("test", format!("{prefix}python -m unittest discover"));
                }
            }
            Cargo => {
                add_check(
                    "lint",
                    "cargo clippy --workspace --all-targets -- -D warnings".into(),
                );
                add_check("test", "cargo test --workspace".into());
            }
            Go => {
                add_check("lint", "go vet ./...".into());
                add_check("test", "go test ./...".into());
            }
        }
    }
    commands
        .into_iter()
        .map(|(name, commands)| (name, commands.join(" && ")))
        .collect()
}
