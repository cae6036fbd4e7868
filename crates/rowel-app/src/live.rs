//! What a live view must observe besides the logs and the databases.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rowel_runner::FEATURE_RUNS_DIRECTORY;
use rowel_store::{DataDirectory, RunId, StateDatabase};

use crate::app::App;
use crate::error::Result;

/// The state that changes without a write: when a process is killed, or when time passes.
#[derive(Debug, Default, PartialEq)]
pub struct TransientState {
    /// The processes of journaled runs, agent pools and inbox workers.
    lock_owner_pids: BTreeSet<u32>,
    live_run_ids: Vec<RunId>,
    /// The end of each active cooldown and adjustment.
    expiration_times: Vec<Timestamp>,
    active_window_index: Option<usize>,
}

impl TransientState {
    /// Returns true if any process is running whose death would change the state.
    pub fn has_live_processes(&self) -> bool {
        !self.lock_owner_pids.is_empty() || !self.live_run_ids.is_empty()
    }

    /// Returns the earliest end of a cooldown or an adjustment.
    pub fn get_next_expiration(&self) -> Option<Timestamp> {
        self.expiration_times.iter().min().copied()
    }
}

impl App {
    /// Returns the transient state at [`App::now`]. Does not create `state.db`.
    pub fn load_transient_state(&self) -> Result<TransientState> {
        let now = self.now().timestamp();
        let (live_run_ids, expiration_times) =
            StateDatabase::read_or_default(&self.environment, |state| {
                let cooldowns = state.list_cooldowns()?;
                let adjustments = state.list_adjustments(now)?;
                let times = (cooldowns.iter().map(|(_, cooldown)| cooldown.until))
                    .chain(adjustments.iter().map(|adjustment| adjustment.until))
                    .filter(|&time| time > now);
                Ok((state.list_live_run_ids()?, times.collect()))
            })?;
        let data_directory = DataDirectory::from_environment(&self.environment);
        let mut lock_owner_pids = BTreeSet::from_iter(data_directory.list_lock_owner_pids("")?);
        let projects = std::fs::read_dir(data_directory.join(FEATURE_RUNS_DIRECTORY));
        for project in projects.into_iter().flatten().flatten() {
            let subdirectory = format!(
                "{FEATURE_RUNS_DIRECTORY}/{}/",
                project.file_name().display()
            );
            lock_owner_pids.extend(data_directory.list_lock_owner_pids(&subdirectory)?);
        }
        let fallback = &self.settings.fallback;
        let zone = fallback.get_timezone();
        Ok(TransientState {
            lock_owner_pids,
            live_run_ids,
            expiration_times,
            active_window_index: (fallback.slots.iter())
                .position(|window| window.is_active_at(now, &zone)),
        })
    }

    /// Returns the project's settings file, the records of feature runs in `data_directory`, and
    /// the paths in which git stores the branches. They need not exist.
    pub(crate) fn list_project_state_paths(&self, data_directory: &Path) -> Vec<PathBuf> {
        let root = self.environment.find_project_root();
        let git_directory = find_common_git_directory(root).unwrap_or_else(|| root.join(".git"));
        let mut paths = vec![
            self.environment.get_project_settings_path(),
            data_directory.join(FEATURE_RUNS_DIRECTORY),
        ];
        paths
            .extend(["refs/heads", "packed-refs", "reftable"].map(|name| git_directory.join(name)));
        paths
    }
}

/// Returns the directory with the refs of the repository that contains `directory`, also from a
/// linked worktree or a submodule.
fn find_common_git_directory(directory: &Path) -> Option<PathBuf> {
    const MAX_LINK_BYTES: usize = 4096;
    let read_link = |path: PathBuf| rowel_store::file::read_text(&path, MAX_LINK_BYTES).ok();
    let root = (directory.ancestors()).find(|ancestor| ancestor.join(".git").exists())?;
    let link = read_link(root.join(".git")).unwrap_or_default();
    let git_directory = root.join(link.strip_prefix("gitdir:").map_or(".git", str::trim));
    let common_directory = read_link(git_directory.join("commondir")).unwrap_or_default();
    git_directory
        .join(common_directory.trim())
        .canonicalize()
        .ok()
}
