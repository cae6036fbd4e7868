//! Gives a workspace its own copy of the user's Python virtual environment.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rowel_git::copy::{self, CopyMethod, replace_path};
use rowel_store::Environment;

use crate::{Error, Result, optional_file};

const CONFIG_FILE: &str = "pyvenv.cfg";
const CONVENTIONAL_NAMES: [&str; 4] = [".venv", "venv", "env", ".env"];
const MAX_SCRIPT_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct VirtualEnvironment {
    /// Relative to the root of the workspace.
    pub path: PathBuf,
    /// The user's environment. With `None`, setup creates a new one.
    pub source: Option<PathBuf>,
}

impl VirtualEnvironment {
    /// Finds the environment that the user has for the checkout.
    ///
    /// `python_directory` is the directory of the Python toolchain, if one was detected.
    pub fn find_for_checkout(
        environment: &Environment,
        checkout: &Path,
        prefix: &Path,
        python_directory: Option<&Path>,
    ) -> Option<Self> {
        let is_environment = |path: &PathBuf| path.join(CONFIG_FILE).is_file();
        let directory = python_directory.unwrap_or(prefix);
        let active = environment
            .get_path_variable("VIRTUAL_ENV")
            .filter(is_environment);
        let related = active
            .clone()
            .filter(|path| path.starts_with(checkout) || has_editable_install(path, checkout));
        let mut conventional = directory.ancestors().flat_map(|directory| {
            CONVENTIONAL_NAMES.map(|name| checkout.join(directory).join(name))
        });
        let source = related
            .or_else(|| conventional.find(is_environment))
            .or(active.filter(|_| python_directory.is_some()));
        let path_in_checkout = source
            .as_ref()
            .and_then(|source| source.strip_prefix(checkout).ok());
        let path = path_in_checkout
            .filter(|path| path.parent().is_some())
            .map_or_else(|| directory.join(".venv"), Path::to_owned);
        (source.is_some() || python_directory.is_some()).then_some(Self { path, source })
    }

    /// Copies the user's environment into the workspace at `root`, and points its scripts and
    /// editable installs there.
    pub fn copy_to_workspace(&self, root: &Path, checkout: &Path) -> Result<()> {
        let (Some(source), target) = (&self.source, root.join(&self.path)) else {
            return Ok(());
        };
        copy::copy_tree(
            source,
            &target,
            CopyMethod::ReflinkOrCopy,
            SystemTime::now(),
        )?;
        let resolved_source = source.canonicalize().unwrap_or(source.clone());
        let scripts = list_entries(&target.join("bin"))
            .into_iter()
            .chain([target.join(CONFIG_FILE)]);
        // Poetry records absolute paths, and deletes them when it installs the package again.
        let records = list_distributions(&target)
            .into_iter()
            .map(|directory| directory.join("RECORD"));
        for path in scripts
            .chain(records)
            .chain(list_path_files(&target))
            .filter(|path| !path.is_symlink())
        {
            let text = rowel_store::file::read_verbatim(&path, MAX_SCRIPT_BYTES);
            let Some(text) = optional_file::ok_or_log(text, &path) else {
                continue;
            };
            let replacements = [
                (&**source, &*target),
                (&resolved_source, &target),
                (checkout, root),
            ];
            let mut relocated = replacements.iter().fold(text.clone(), |text, (old, new)| {
                replace_path(&text, old, new)
            });
            if target.to_string_lossy().contains(' ') {
                // An interpreter line cannot quote a space. The environment is first on
                // `PATH`.
                relocated = relocated.replacen(
                    &format!("#!{}/bin/", target.display()),
                    "#!/usr/bin/env ",
                    1,
                );
            }
            if relocated != text {
                fs::write(&path, relocated)
                    .map_err(Error::map_io(format!("write {}", path.display())))?;
            }
        }
        Ok(())
    }
}

/// Returns true if the environment at `path` imports code from `checkout`.
pub fn has_editable_install(path: &Path, checkout: &Path) -> bool {
    let mut files = list_path_files(path)
        .into_iter()
        .filter(|file| !file.ends_with("direct_url.json"));
    files.any(|file| {
        fs::read_to_string(file)
            .is_ok_and(|text| replace_path(&text, checkout, Path::new("")) != text)
    })
}

/// Lists the files in `site-packages` in which an editable install records the path of its source.
fn list_path_files(environment: &Path) -> Vec<PathBuf> {
    let to_path_file = |path: PathBuf| {
        let name = path.file_name()?.to_str()?;
        match name.rsplit_once('.')?.1 {
            "dist-info" => Some(path.join("direct_url.json")),
            "pth" | "egg-link" => Some(path),
            "py" if name.contains("editable") => Some(path),
            _ => None,
        }
    };
    list_site_packages(environment)
        .filter_map(to_path_file)
        .collect()
}

/// Lists the packages in `environment` that `old_manifests` name and `new_manifests` do not.
pub fn list_removed_packages(
    environment: &Path,
    old_manifests: &str,
    new_manifests: &str,
) -> Vec<String> {
    let normalize = |text: &str| text.to_lowercase().replace(['-', '.'], "_");
    let [old_words, new_words] = [old_manifests, new_manifests].map(|text| {
        normalize(text)
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .map(String::from)
            .collect::<HashSet<_>>()
    });
    let get_name = |directory: PathBuf| {
        Some(normalize(
            directory.file_name()?.to_str()?.split('-').next()?,
        ))
    };
    let names = list_distributions(environment)
        .into_iter()
        .filter_map(get_name);
    names
        .filter(|name| name != "pip" && old_words.contains(name) && !new_words.contains(name))
        .collect()
}

fn list_distributions(environment: &Path) -> Vec<PathBuf> {
    list_site_packages(environment)
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "dist-info")
        })
        .collect()
}

fn list_site_packages(environment: &Path) -> impl Iterator<Item = PathBuf> {
    list_entries(&environment.join("lib"))
        .into_iter()
        .flat_map(|python| list_entries(&python.join("site-packages")))
}

fn list_entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SITE_PACKAGES: &str = ".venv/lib/python3.13/site-packages";

    #[test]
    fn copy_relocates_paths_in_record_file() {
        let [checkout, root] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [source, target] =
            [&checkout, &root].map(|directory| directory.path().join(SITE_PACKAGES));
        fs::create_dir_all(source.join("shop-1.0.dist-info")).unwrap();
        fs::write(
            source.join("shop-1.0.dist-info/RECORD"),
            format!("{}/shop.pth,,", source.display()),
        )
        .unwrap();
        let venv = VirtualEnvironment {
            path: ".venv".into(),
            source: Some(checkout.path().join(".venv")),
        };
        venv.copy_to_workspace(root.path(), checkout.path())
            .unwrap();
        assert_eq!(
            fs::read_to_string(target.join("shop-1.0.dist-info/RECORD")).unwrap(),
            format!("{}/shop.pth,,", target.display())
        );
    }

    #[test]
    fn removes_only_packages_dropped_from_manifests() {
        let root = tempfile::tempdir().unwrap();
        for name in ["python_dateutil-2.9", "six-1.17", "pytest-9.0"] {
            fs::create_dir_all(
                root.path()
                    .join(format!("{SITE_PACKAGES}/{name}.dist-info")),
            )
            .unwrap();
        }
        let removed = list_removed_packages(
            &root.path().join(".venv"),
            "Python-Dateutil>=2\nsix",
            "six==1.17",
        );
        assert_eq!(removed, ["python_dateutil"]);
    }
}
