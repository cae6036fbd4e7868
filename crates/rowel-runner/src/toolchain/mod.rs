//! Detects a project's package managers from its files, and derives setup commands and checks from
//! them.

mod default_checks;
mod setup_command;

use std::fs;
use std::path::{Path, PathBuf};

use rowel_core::StrExt;

pub use self::default_checks::propose_checks;
pub use self::setup_command::PythonEnvironmentState;
use crate::optional_file;

/// The names of extras and dependency groups that hold test tools.
const DEVELOPMENT_GROUPS: [&str; 5] = ["dev", "test", "tests", "testing", "lint"];
const REQUIREMENTS_FILES: &str = "requirements.txt requirements-dev.txt requirements_dev.txt dev-requirements.txt \
    requirements-test.txt requirements_test.txt test-requirements.txt requirements/dev.txt requirements/test.txt \
    requirements/tests.txt tests/requirements.txt";
const PYTHON_MANIFESTS: &str = "pyproject.toml setup.py setup.cfg uv.lock poetry.lock";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PackageManager {
    Npm,
    Pnpm,
    Yarn,
    Bun,
    Uv,
    Poetry,
    Pip,
    Cargo,
    Go,
}

use PackageManager::{Bun, Cargo, Go, Npm, Pip, Pnpm, Poetry, Uv, Yarn};

/// Each language's lock files, which identify the package manager.
const LOCK_FILES: [&[(&str, PackageManager)]; 4] = [
    &[
        ("pnpm-lock.yaml", Pnpm),
        ("yarn.lock", Yarn),
        ("bun.lock", Bun),
        ("bun.lockb", Bun),
        ("package-lock.json", Npm),
        ("npm-shrinkwrap.json", Npm),
    ],
    &[("uv.lock", Uv), ("poetry.lock", Poetry)],
    &[("Cargo.lock", Cargo)],
    &[("go.mod", Go)],
];

/// A package manager and the directory, relative to the repository's root, in which it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Toolchain {
    pub manager: PackageManager,
    pub directory: PathBuf,
}

impl PackageManager {
    pub fn get_program(self) -> &'static str {
        match self {
            Npm => "npm",
            Pnpm => "pnpm",
            Yarn => "yarn",
            Bun => "bun",
            Uv => "uv",
            Poetry => "poetry",
            Pip => "python3",
            Cargo => "cargo",
            Go => "go",
        }
    }

    pub fn is_node(self) -> bool {
        matches!(self, Npm | Pnpm | Yarn | Bun)
    }

    pub fn is_python(self) -> bool {
        matches!(self, Uv | Poetry | Pip)
    }
}

/// The manifests in one directory. A missing or invalid file reads as empty.
struct Manifests<'m>(&'m Path);

impl Manifests<'_> {
    fn has_file(&self, name: &str) -> bool {
        self.0.join(name).is_file()
    }

    fn read_file(&self, name: &str) -> String {
        let path = self.0.join(name);
        optional_file::ok_or_log(fs::read_to_string(&path), &path)
            .unwrap_or_default()
            .strip_bom()
            .to_owned()
    }

    fn read_package_json(&self) -> serde_json::Value {
        optional_file::parse_json_or_null(
            &self.read_file("package.json"),
            &self.0.join("package.json"),
        )
    }

    /// Returns the table at `keys` of `pyproject.toml`.
    fn get_pyproject_table(&self, keys: &[&str]) -> Option<toml::Table> {
        let Ok(root) = toml::from_str::<toml::Table>(&self.read_file("pyproject.toml")) else {
            tracing::debug!(directory = ?self.0, "skipping an invalid pyproject.toml");
            return None;
        };
        keys.iter()
            .try_fold(root, |table, key| table.get(*key)?.as_table().cloned())
    }

    fn list_development_groups(&self, keys: &[&str]) -> Vec<&'static str> {
        let table = self.get_pyproject_table(keys).unwrap_or_default();
        DEVELOPMENT_GROUPS
            .into_iter()
            .filter(|name| table.contains_key(*name))
            .collect()
    }

    fn list_requirements_files(&self) -> Vec<&'static str> {
        REQUIREMENTS_FILES
            .split_whitespace()
            .filter(|name| self.has_file(name))
            .collect()
    }

    fn is_python_package(&self) -> bool {
        self.has_file("setup.py")
            || ["project", "build-system"]
                .iter()
                .any(|key| self.get_pyproject_table(&[key]).is_some())
    }

    /// Returns the package manager of each language, in the order of `LOCK_FILES`, without reading
    /// lock files.
    fn infer_managers(&self) -> [Option<PackageManager>; 4] {
        let package_json = self.read_package_json();
        let declared = package_json["packageManager"].as_str().unwrap_or_default();
        let node = [Pnpm, Yarn, Bun]
            .into_iter()
            .find(|manager| declared.starts_with(manager.get_program()));
        let python = match self.get_pyproject_table(&["tool", "poetry"]) {
            Some(_) => Some(Poetry),
            None => (self.is_python_package() || !self.list_requirements_files().is_empty())
                .then_some(Pip),
        };
        [
            node.or(self.has_file("package.json").then_some(Npm)),
            python,
            self.has_file("Cargo.toml").then_some(Cargo),
            None,
        ]
    }
}

/// Detects the toolchains of the project at `prefix` in the working tree at `root`.
///
/// A lock file in a parent directory counts, as does a subdirectory that one of `commands` names.
pub fn detect_toolchains(root: &Path, prefix: &Path, commands: &[&str]) -> Vec<Toolchain> {
    let words = commands
        .iter()
        .flat_map(|command| command.split(|c: char| c.is_whitespace() || "=;&()'\"".contains(c)));
    let named_directories =
        words.filter_map(|word| crate::project_paths::normalize_path(&prefix.join(word)));
    let named_directories =
        named_directories.filter(|directory| directory != prefix && root.join(directory).is_dir());
    let mut toolchains = Vec::<Toolchain>::new();
    for start in std::iter::once(prefix.to_owned()).chain(named_directories) {
        let inferred_managers = Manifests(&root.join(&start)).infer_managers();
        for (lock_files, inferred_manager) in LOCK_FILES.into_iter().zip(inferred_managers) {
            let find_locked = |directory: &Path| {
                let (_, manager) = lock_files
                    .iter()
                    .find(|(name, _)| root.join(directory).join(name).is_file())?;
                Some(Toolchain {
                    manager: *manager,
                    directory: directory.to_owned(),
                })
            };
            let infer_toolchain = || {
                Some(Toolchain {
                    manager: inferred_manager?,
                    directory: start.clone(),
                })
            };
            let toolchain = start
                .ancestors()
                .find_map(find_locked)
                .or_else(infer_toolchain);
            // A workspace has one Python environment.
            let is_known = |new: &Toolchain| {
                toolchains.iter().any(|known| {
                    known == new || known.manager.is_python() && new.manager.is_python()
                })
            };
            if let Some(toolchain) = toolchain.filter(|toolchain| !is_known(toolchain)) {
                toolchains.push(toolchain);
            }
        }
    }
    toolchains
}

/// Returns the text of every file in `directory` that declares Python dependencies.
pub fn read_python_manifests(directory: &Path) -> String {
    let names = PYTHON_MANIFESTS
        .split_whitespace()
        .chain(REQUIREMENTS_FILES.split_whitespace());
    names
        .map(|name| Manifests(directory).read_file(name))
        .collect()
}

impl Toolchain {
    pub fn is_python_package(&self, root: &Path) -> bool {
        Manifests(&root.join(&self.directory)).is_python_package()
    }

    /// Returns the directory of installed dependencies or build products that another workspace can
    /// reuse.
    pub fn get_cache_directory(&self) -> Option<PathBuf> {
        match self.manager {
            // The other package managers link from a global store, which is faster than a copy.
            Npm | Yarn => Some(self.directory.join("node_modules")),
            Cargo => Some(self.directory.join("target")),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        }
        root
    }

    #[test]
    fn detects_package_manager_from_lock_file_or_manifest() {
        for (name, text, expected) in [
            ("package-lock.json", "", Some(Npm)),
            (
                "package.json",
                "\u{feff}{\"packageManager\": \"pnpm@10\"}",
                Some(Pnpm),
            ),
            ("yarn.lock", "", Some(Yarn)),
            ("bun.lock", "", Some(Bun)),
            ("uv.lock", "", Some(Uv)),
            ("pyproject.toml", "[tool.poetry]", Some(Poetry)),
            ("pyproject.toml", "[project]\r\nname = 'shop'", Some(Pip)),
            ("pyproject.toml", "[tool.ruff]", None),
            ("requirements-dev.txt", "", Some(Pip)),
            ("Cargo.toml", "", Some(Cargo)),
            ("go.mod", "", Some(Go)),
        ] {
            let toolchains =
                detect_toolchains(create_tree(&[(name, text)]).path(), Path::new(""), &[]);
            assert_eq!(
                toolchains
                    .iter()
                    .map(|toolchain| toolchain.manager)
                    .collect::<Vec<_>>(),
                Vec::from_iter(expected),
                "{name}"
            );
        }
    }

    #[test]
    fn monorepo_uses_parent_lock_file_and_directories_named_by_checks() {
        let root = create_tree(&[
            ("pnpm-lock.yaml", ""),
            ("app/package.json", "{}"),
            ("app/api/uv.lock", ""),
            ("app/docs/Cargo.toml", ""),
        ]);
        let toolchains =
            detect_toolchains(root.path(), Path::new("app"), &["cd api && uv run pytest"]);
        let expected = [(Pnpm, ""), (Uv, "app/api")].map(|(manager, directory)| Toolchain {
            manager,
            directory: directory.into(),
        });
        assert_eq!(toolchains, expected);
    }

    #[test]
    fn verifies_lock_file_only_if_manifest_changed() {
        for (manager, manifest, lock_file, expected) in [
            (Npm, "package.json", "package-lock.json", "npm ci --dry-run"),
            (Cargo, "Cargo.toml", "Cargo.lock", "--locked"),
        ] {
            let [root, checkout] = ["new", "old"].map(|text| {
                create_tree(&[(manifest, text), (lock_file, ""), ("node_modules/a.js", "")])
            });
            let get_command = |checkout: &Path| {
                Toolchain {
                    manager,
                    directory: PathBuf::new(),
                }
                .get_setup_command(
                    root.path(),
                    checkout,
                    &PythonEnvironmentState::default(),
                )
            };
            assert!(get_command(checkout.path()).contains(expected));
            assert!(!get_command(root.path()).contains(expected));
        }
    }

    #[test]
    fn pytest_runs_as_module_in_non_package_project() {
        assert_eq!(
            propose_checks(create_tree(&[("requirements.txt", "pytest")]).path())["test"],
            "python -m pytest"
        );
    }

    #[test]
    fn proposed_checks_combine_languages_and_skip_npm_placeholder() {
        let package = r#"{"scripts": {"lint": "eslint .", "test": "echo \"Error: no test specified\" && exit 1"}}"#;
        let root = create_tree(&[
            ("package.json", package),
            ("uv.lock", "pytest"),
            ("ruff.toml", ""),
        ]);
        let checks = propose_checks(root.path());
        assert_eq!(
            [&checks["lint"], &checks["test"]],
            ["npm run lint && uv run ruff check .", "uv run pytest"]
        );
    }
}
