//! Relates git's paths, which start at the repository's root, to the project and its plan.

use std::path::{Component, Path, PathBuf};

use rowel_plan::verdict::Verdict;
use rowel_plan::{PlanLayout, TaskId};

#[derive(Clone, Debug)]
pub struct ProjectPaths {
    /// The project's directory within its repository.
    pub prefix: PathBuf,
    /// The layout of the user's checkout.
    pub layout: PlanLayout,
}

impl ProjectPaths {
    /// Returns the layout of the project in the working tree at `root`.
    pub fn get_layout_at(&self, root: &Path) -> PlanLayout {
        self.layout
            .with_root(root.join(&self.prefix).components().collect())
    }

    /// Returns `path` relative to the project's directory.
    pub fn to_project_path(&self, path: &Path) -> PathBuf {
        let shared_count = self
            .prefix
            .components()
            .zip(path.components())
            .take_while(|(a, b)| a == b)
            .count();
        let parents = self
            .prefix
            .components()
            .skip(shared_count)
            .map(|_| Component::ParentDir);
        parents
            .chain(path.components().skip(shared_count))
            .collect()
    }

    /// Returns each task directory with the glob for the names of its tasks.
    pub fn list_task_globs(&self) -> Vec<(PathBuf, &'static str)> {
        self.layout
            .task_directories
            .iter()
            .map(|directory| (self.prefix.join(directory), "[0-9]*.md"))
            .collect()
    }

    /// Returns the feature directory with each glob for the names of features and their index.
    pub fn list_feature_globs(&self) -> Vec<(PathBuf, &'static str)> {
        let directory = self.prefix.join(&self.layout.feature_directory);
        ["[A-Za-z].md", "[A-Za-z][_1-9]*.md", "INDEX.md"]
            .map(|glob| (directory.clone(), glob))
            .into()
    }

    /// Returns true for a task, a feature or a verdict.
    pub fn is_plan_file(&self, path: &Path) -> bool {
        self.layout.is_plan_file(&self.to_project_path(path)) || self.is_verdict(path)
    }

    /// Returns true for the project's `.rowel` directory and its content.
    pub fn is_rowel_directory(&self, path: &Path) -> bool {
        path.starts_with(self.prefix.join(".rowel"))
    }

    pub fn is_verdict(&self, path: &Path) -> bool {
        // A workspace has no `.spur` directory unless git tracks a file in it.
        [".rowel/run", ".spur/run"]
            .iter()
            .any(|directory| path.starts_with(self.prefix.join(directory)))
    }

    /// Returns true if `path` is the file or the verdict of the task `task_id`.
    pub fn belongs_to_task(&self, path: &Path, task_id: TaskId) -> bool {
        if self.is_verdict(path) {
            path.file_name() == Verdict::get_path(&self.layout, task_id).file_name()
        } else {
            self.is_plan_file(path)
                && TaskId::from_path(self.layout.get_plan_path(&self.to_project_path(path)))
                    == Some(task_id)
        }
    }
}

/// Returns the name of the directories that the project at `project_root` has in the data directory.
pub fn format_directory_name(project_root: &Path) -> String {
    let name = project_root
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let hash = xxhash_rust::xxh3::xxh3_64(project_root.as_os_str().as_encoded_bytes()) as u32;
    format!("{name}-{hash:08x}")
}

/// Resolves `.` and `..` without the file system. Returns `None` for a path that is absolute or
/// leaves its root.
pub fn normalize_path(path: &Path) -> Option<PathBuf> {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => normalized.push(name),
            Component::CurDir => {}
            Component::ParentDir if normalized.pop() => {}
            _ => return None,
        }
    }
    Some(normalized)
}
