//! The locations of a project's plan files: from rowel's settings, else from spur's, else the
//! defaults.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rowel_git::GitContext;
use rowel_policy::Settings;
use rowel_policy::project::{PlanSettings, RelativePath};
use rowel_store::{Environment, yaml};
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::directory::list_entries_or_log;
use crate::document::read_text;
use crate::severity::Severity;
use crate::{Error, FeatureId, TaskId, UsageError};

const GIT_LOG_TIMEOUT: Duration = Duration::from_secs(60);

/// The directories of a plan in one working tree.
#[derive(Clone, Debug)]
pub struct PlanLayout {
    /// The absolute path of the working tree.
    pub root: PathBuf,
    /// Relative to `root`, like every plan path. New tasks are created in the first.
    pub task_directories: Vec<PathBuf>,
    /// The directory of the feature files and the index.
    pub feature_directory: PathBuf,
    /// The environment of the user's checkout, even if `root` is another working tree.
    pub(crate) environment: Arc<Environment>,
    /// Read on first use.
    pub(crate) links_by_target: OnceLock<BTreeMap<PathBuf, PathBuf>>,
    pub(crate) base_counter: u32,
    pub(crate) severities: BTreeMap<String, Severity>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SpurConfig {
    tasks: SpurTaskSettings,
    features: SpurFeatureSettings,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SpurTaskSettings {
    active: Option<RelativePath>,
    folders: BTreeMap<RelativePath, Option<SpurDirectorySettings>>,
    severity: BTreeMap<String, Severity>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SpurDirectorySettings {
    base_counter: u32,
}

#[derive(Default, Deserialize)]
struct SpurFeatureSettings {
    dir: Option<RelativePath>,
}

impl PlanLayout {
    /// Loads the layout of the current project. Its settings override `user_settings`.
    pub fn load(environment: &Environment, user_settings: &Settings) -> Result<Self, Error> {
        let settings = rowel_store::load_project_settings(environment, user_settings.clone())?;
        Self::from_settings(environment, &settings.plan.unwrap_or_default())
    }

    /// Creates the layout of the current project. spur's directories apply where `settings` has the
    /// defaults.
    pub fn from_settings(
        environment: &Environment,
        settings: &PlanSettings,
    ) -> Result<Self, Error> {
        let root = environment.find_project_root();
        let SpurConfig { tasks, features } = SpurConfig::load(root)?;
        let defaults = PlanSettings::default();
        let spur_directories: Vec<_> = tasks
            .active
            .iter()
            .chain(tasks.folders.keys())
            .cloned()
            .collect();
        let patterns = if settings.tasks == defaults.tasks && !spur_directories.is_empty() {
            &spur_directories
        } else {
            &settings.tasks
        };
        let mut task_directories = Vec::new();
        for directory in patterns
            .iter()
            .flat_map(|pattern| expand_directory_pattern(root, pattern.as_str()))
        {
            if !task_directories.contains(&directory) {
                task_directories.push(directory);
            }
        }
        if task_directories.is_empty() {
            return Err(UsageError::NoTaskDirectory.into());
        }
        let features = features
            .dir
            .filter(|_| settings.features == defaults.features);
        Ok(Self {
            root: root.into(),
            environment: Arc::new(environment.clone()),
            links_by_target: OnceLock::new(),
            task_directories,
            feature_directory: features
                .as_ref()
                .unwrap_or(&settings.features)
                .as_str()
                .into(),
            base_counter: tasks
                .folders
                .values()
                .flatten()
                .map(|directory| directory.base_counter)
                .max()
                .unwrap_or(0),
            severities: tasks.severity,
        })
    }

    /// Returns the same layout for the working tree `root`.
    pub fn with_root(&self, root: PathBuf) -> Self {
        Self {
            root,
            links_by_target: OnceLock::new(),
            ..self.clone()
        }
    }

    /// Returns the task, feature and verdict directories.
    pub fn iter_directories(&self) -> impl Iterator<Item = &Path> {
        let directories = self
            .task_directories
            .iter()
            .chain([&self.feature_directory])
            .map(PathBuf::as_path);
        directories.chain([self.get_verdict_directory()])
    }

    /// Returns true for the file of a task or a feature, and for the index. Other files may share
    /// their directories.
    pub fn is_plan_file(&self, path: &Path) -> bool {
        let path = self.get_plan_path(path);
        let is_task = self
            .task_directories
            .iter()
            .any(|directory| path.starts_with(directory))
            && TaskId::from_path(path).is_some();
        let is_feature =
            path.starts_with(&self.feature_directory) && FeatureId::from_path(path).is_some();
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
            && (is_task || is_feature || path == self.get_index_path())
    }

    pub(crate) fn get_index_path(&self) -> PathBuf {
        self.feature_directory.join("INDEX.md")
    }

    /// Returns the files that each commit of a `git log` changes, one per line. Returns `None`
    /// outside a repository.
    pub(crate) fn list_commit_files(&self, log_arguments: &[&str]) -> Option<Vec<String>> {
        let git = GitContext::new(&self.environment, &self.root).with_timeout(GIT_LOG_TIMEOUT);
        let log = git
            .command("log --no-show-signature --no-renames --relative --name-only --format=%x00");
        let log = log
            .args(log_arguments)
            .run_blocking()
            .inspect_err(|error| tracing::debug!(%error, "no git history"));
        Some(log.ok()?.to_text().split('\0').map(str::to_owned).collect())
    }

    /// Returns the directory of the verdict files: spur's if the project has `.spur`.
    pub fn get_verdict_directory(&self) -> &'static Path {
        Path::new(if self.root.join(".spur").is_dir() {
            ".spur/run"
        } else {
            ".rowel/run"
        })
    }
}

impl SpurConfig {
    fn load(root: &Path) -> Result<Self, Error> {
        let path = root.join(".spur/config.yaml");
        if !path.exists() {
            return Ok(Self::default());
        }
        yaml::parse(&read_text(&path)?)
            .map(Option::unwrap_or_default)
            .map_err(Error::map_unreadable(&path))
    }
}

/// Returns the directories that match `pattern`, highest numeric suffix first. If none matches,
/// returns the directory to create.
fn expand_directory_pattern(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut directories = vec![PathBuf::new()];
    for part in pattern.split('/') {
        let matcher = WildMatch::new(part);
        let list_matches = |directory: &PathBuf| -> Vec<PathBuf> {
            if !part.contains('*') {
                return vec![directory.join(part)];
            }
            let names = list_entries_or_log(&root.join(directory))
                .into_iter()
                .map(|entry| entry.file_name());
            let matches = names
                .filter(|name| matcher.matches(&name.to_string_lossy()))
                .map(|name| directory.join(name));
            matches.filter(|path| root.join(path).is_dir()).collect()
        };
        directories = directories.iter().flat_map(list_matches).collect();
    }
    // `tasks2` succeeds `tasks`, but `tasks-2025` and `tasks-archive` are archives.
    let stem = pattern.replace('*', "");
    let parse_generation = |directory: &Path| {
        directory
            .to_str()?
            .strip_prefix(&stem)
            .and_then(|rest| format!("0{rest}").parse::<u32>().ok())
    };
    directories.sort_by_key(|directory| {
        (
            std::cmp::Reverse(parse_generation(directory)),
            directory.clone(),
        )
    });
    if directories.is_empty() {
        vec![stem.into()]
    } else {
        directories
    }
}
