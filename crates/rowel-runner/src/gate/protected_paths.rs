//! The paths that a task may change only if its Requirements, Design or Plan name them.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rowel_git::{DiffEntry, ObjectId};

use super::CommitCandidate;
use super::scripts::{ExecutedScripts, find_executed_scripts};
use crate::checks;
use crate::optional_file;
use crate::{Error, Result};

/// The files from which hook managers read the hooks to run.
const HOOK_CONFIG_FILES: [&str; 3] = [".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml"];

pub struct ProtectedPaths<'p> {
    candidate: &'p CommitCandidate<'p>,
    configured: Gitignore,
    scripts: ExecutedScripts,
    /// Each entry covers its descendants.
    hook_paths: Vec<PathBuf>,
    /// The text of the sections that can permit a change.
    task_text: String,
}

/// Compiles `plan.protected`, whose globs have the syntax of `.gitignore`.
pub fn compile_globs(globs: &[String]) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new("");
    for glob in globs {
        builder
            .add_line(None, glob.trim_start_matches("./"))
            .map_err(Error::InvalidProtectedGlob)?;
    }
    builder.build().map_err(Error::InvalidProtectedGlob)
}

impl<'p> ProtectedPaths<'p> {
    pub fn new(candidate: &'p CommitCandidate<'p>) -> Result<Self> {
        let workspace = candidate.workspace;
        let workspaces = candidate.workspace.workspaces;
        let commands = checks::list_check_commands(workspaces.dispatcher);
        let globs = workspaces
            .dispatcher
            .settings
            .plan
            .as_ref()
            .map_or(&[][..], |plan| &plan.protected);
        let sections = candidate.task.into_iter().flat_map(|(_, document)| {
            ["Requirements", "Design", "Plan"].map(|name| document.get_section_text(name))
        });

        let checkout = &workspaces.staging.repository.root;
        let mut hook_paths = Vec::new();
        for hook in super::hooks::list_hooks(&workspaces.staging) {
            // husky's hooks in `.husky/_` run the scripts of the same name in `.husky`.
            let delegate = hook
                .parent()
                .filter(|directory| directory.ends_with("_"))
                .and_then(Path::parent);
            let paths = hook
                .canonicalize()
                .into_iter()
                .chain(delegate.map(Path::to_owned));
            hook_paths.extend(
                paths.filter_map(|path| Some(path.strip_prefix(checkout).ok()?.to_owned())),
            );
            hook_paths.extend(HOOK_CONFIG_FILES.map(PathBuf::from));
        }
        Ok(Self {
            configured: compile_globs(globs)?,
            // The agent may have changed these files, but then the outermost script is itself a
            // violation.
            scripts: find_executed_scripts(
                workspace.get_root(),
                &workspaces.paths.prefix,
                &commands,
            ),
            task_text: sections.collect::<Vec<_>>().join("\n"),
            hook_paths,
            candidate,
        })
    }

    pub fn is_named_by_task(&self, path: &Path) -> bool {
        let project_path = self
            .candidate
            .workspace
            .workspaces
            .paths
            .to_project_path(path);
        [path, &project_path]
            .iter()
            .any(|path| mentions_path(&self.task_text, &path.to_string_lossy()))
    }

    /// Returns the reason to reject `change`, or `None` if it is allowed.
    pub async fn check_change(&self, change: &DiffEntry) -> Result<Option<String>> {
        let path = &*change.path;
        let paths = &self.candidate.workspace.workspaces.paths;
        let project_path = paths.to_project_path(path);
        let is_task_file = self
            .candidate
            .task
            .is_some_and(|(task, _)| paths.belongs_to_task(path, task.wbs));
        if is_task_file || self.is_named_by_task(path) {
            return Ok(None);
        }
        let reason = if paths.is_verdict(path)
            || paths.is_rowel_directory(path) && !paths.is_plan_file(path)
        {
            "it belongs to rowel".to_owned()
        } else if self.scripts.files.contains(path) {
            "a check executes it".to_owned()
        } else if self
            .hook_paths
            .iter()
            .any(|hook_path| path.starts_with(hook_path))
        {
            "a git hook executes it".to_owned()
        } else if self
            .configured
            .matched_path_or_any_parents(&project_path, false)
            .is_ignore()
        {
            "`plan.protected` names it".to_owned()
        } else if let Some(name) = self.find_changed_package_script(path).await? {
            return Ok(Some(format!(
                "its script \"{name}\" is protected, because a check executes it; restore that script"
            )));
        } else {
            return Ok(None);
        };
        Ok(Some(format!(
            "it is protected, because {reason}; restore it"
        )))
    }

    async fn find_changed_package_script(&self, path: &Path) -> Result<Option<&String>> {
        let names = self.scripts.list_package_scripts(path);
        if names.is_empty() {
            return Ok(None);
        }
        let read_scripts = async |tree: &ObjectId| {
            let text = self
                .candidate
                .workspace
                .get_git()
                .read_file(tree, path)
                .await?
                .unwrap_or_default();
            let package = optional_file::parse_json_or_null(&text, path);
            Ok::<_, Error>(package.get("scripts").cloned())
        };
        // A manifest that had no scripts, or had conflict markers, has nothing to compare with.
        let Some(old) = read_scripts(&self.candidate.parent).await? else {
            return Ok(None);
        };
        let new = read_scripts(&self.candidate.snapshot.tree)
            .await?
            .unwrap_or_default();
        Ok(names.into_iter().find(|name| old[name] != new[name]))
    }
}

/// Returns true if `text` has `path` as a whole word.
fn mentions_path(text: &str, path: &str) -> bool {
    let is_path_character =
        |character: char| character.is_alphanumeric() || "_-/".contains(character);
    text.match_indices(path).any(|(start, _)| {
        let before = &text[..start];
        let after = &text[start + path.len()..];
        let before = before.strip_suffix("./").unwrap_or(before);
        !before.ends_with(|character| is_path_character(character) || character == '.')
            && !after
                .strip_prefix('.')
                .unwrap_or(after)
                .starts_with(is_path_character)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_path_only_as_whole_word() {
        for (text, expected) in [
            ("Extend `ci/run.sh`.", true),
            ("Extend ./ci/run.sh.", true),
            ("See ci/run.sh:12", true),
            ("Extend old/ci/run.sh", false),
            ("Delete ci/run.sh.bak", false),
        ] {
            assert_eq!(mentions_path(text, "ci/run.sh"), expected, "{text}");
        }
    }
}
