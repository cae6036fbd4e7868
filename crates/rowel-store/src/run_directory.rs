//! The private directory of an agent run, whose lock shows that the run's process is alive.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use crate::file::{create_private_directory, list_entries};
use crate::{DataDirectory, Error, RunId, StateDatabase};

const RUNS_DIRECTORY: &str = "runs";
const LOCK_FILE: &str = "lock";
/// A process's start time is derived from the boot time, which moves when the clock is adjusted.
const START_TIME_TOLERANCE_SECONDS: i64 = 1;

/// Locked until it is dropped or its process exits. Dropping it deletes it.
#[derive(Debug)]
pub struct RunDirectory {
    path: PathBuf,
    _lock: File,
}

impl RunDirectory {
    /// Creates the directory of the run `id`. Marks killed runs as interrupted, and deletes their
    /// directories.
    pub fn create(
        data_directory: &DataDirectory,
        state: &StateDatabase,
        id: &RunId,
    ) -> Result<Self, Error> {
        // Keeps another process from deleting the new directory before it is locked.
        let _registry_lock = data_directory.lock_exclusive("runs.lock")?;
        let parent = data_directory.join(RUNS_DIRECTORY);
        for entry in list_entries(&parent) {
            if is_locked(&entry.path()) != Some(true) {
                tracing::debug!(path = ?entry.path(), "removing the directory of a killed run");
                let killed_id = RunId::from(&*entry.file_name().to_string_lossy());
                state.mark_run_interrupted(&killed_id)?;
                remove_directory(&entry.path());
            }
        }
        let path = parent.join(&**id);
        let create_lock = || -> io::Result<File> {
            create_private_directory(&path)?;
            let lock = File::create(path.join(LOCK_FILE))?;
            lock.lock()?;
            Ok(lock)
        };
        Ok(Self {
            _lock: create_lock().map_err(Error::wrap_io("create", &path))?,
            path,
        })
    }

    /// Returns the path of the directory.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for RunDirectory {
    fn drop(&mut self) {
        remove_directory(&self.path);
    }
}

/// Returns true if the process `pid` is still executing the run `id`, which began at `started`.
pub(crate) fn is_run_alive(
    data_directory: Option<&Path>,
    id: &RunId,
    pid: u32,
    started: Timestamp,
) -> bool {
    let lock_state =
        data_directory.and_then(|path| is_locked(&path.join(RUNS_DIRECTORY).join(&**id)));
    // A run of an earlier release has no directory.
    lock_state.unwrap_or_else(|| is_rowel_running_since(pid, started))
}

/// Returns `None` if `directory` has no lock file.
fn is_locked(directory: &Path) -> Option<bool> {
    let lock = File::open(directory.join(LOCK_FILE)).ok()?;
    Some(matches!(
        lock.try_lock_shared(),
        Err(TryLockError::WouldBlock)
    ))
}

fn remove_directory(path: &Path) {
    if let Err(error) = fs::remove_dir_all(path) {
        tracing::debug!(?path, %error, "cannot remove the directory of a run");
    }
}

/// Returns true if `pid` is a rowel process that is not a zombie and already existed at `time`.
fn is_rowel_running_since(pid: u32, time: Timestamp) -> bool {
    let pid = Pid::from_u32(pid);
    let own_pid = Pid::from_u32(std::process::id());
    let Ok(mut system) =
        System::new().inspect_err(|error| tracing::warn!(%error, "cannot list processes"))
    else {
        return false;
    };
    for pid in [pid, own_pid] {
        let fields = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, fields);
    }
    system.process(pid).is_some_and(|process| {
        let is_rowel = process.name().as_encoded_bytes().starts_with(b"rowel")
            || system
                .process(own_pid)
                .is_some_and(|own| own.name() == process.name());
        is_rowel
            && !matches!(
                process.status(),
                ProcessStatus::Zombie | ProcessStatus::Dead
            )
            && process.start_time().cast_signed() <= time.as_second() + START_TIME_TOLERANCE_SECONDS
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::time::Duration;

    use rowel_policy::AgentOutcome;

    use super::*;
    use crate::Environment;
    use crate::state::AgentRun;

    struct Fixture {
        home: tempfile::TempDir,
        data_directory: DataDirectory,
        state: StateDatabase,
    }

    impl Fixture {
        fn new() -> Self {
            let home = tempfile::tempdir().unwrap();
            let data_directory =
                DataDirectory::create_if_missing(&Environment::new(home.path(), home.path()))
                    .unwrap();
            Self {
                state: StateDatabase::open(&data_directory).unwrap(),
                data_directory,
                home,
            }
        }

        fn save_unfinished_run(&self, pid: u32, started: Timestamp) {
            let run = AgentRun {
                id: "id".into(),
                parent: None,
                role: None,
                task: None,
                project: String::new(),
                cwd: String::new(),
                title: String::new(),
                pid,
                started,
                ended: None,
                outcome: None,
                attempts: Vec::new(),
            };
            self.state.save_run(&run).unwrap();
        }

        fn get_outcome(&self) -> Option<AgentOutcome> {
            self.state.list_runs(1).unwrap()[0].outcome
        }
    }

    #[test]
    fn directory_lock_determines_liveness_regardless_of_pid() {
        let fixture = Fixture::new();
        let create = |id: &str| {
            RunDirectory::create(&fixture.data_directory, &fixture.state, &id.into()).unwrap()
        };
        let directory = create("id");
        fixture.save_unfinished_run(i32::MAX as u32, Timestamp::now());
        drop(create("other"));
        assert_eq!(fixture.get_outcome(), None);

        fixture.save_unfinished_run(std::process::id(), Timestamp::now());
        directory._lock.unlock().unwrap();
        assert_eq!(fixture.get_outcome(), Some(AgentOutcome::Interrupted));
        drop(create("other"));
        assert_eq!(
            (directory.path().exists(), fixture.get_outcome()),
            (false, Some(AgentOutcome::Interrupted))
        );
    }

    #[test]
    fn liveness_without_directory_requires_original_rowel_process() {
        let fixture = Fixture::new();
        let program = fixture.home.path().join("rowel");
        std::os::unix::fs::symlink("/bin/cat", &program).unwrap();
        let [mut rowel, mut other] = [&*program, Path::new("/bin/cat")].map(|program| {
            Command::new(program)
                .stdin(std::process::Stdio::piped())
                .spawn()
                .unwrap()
        });
        let is_alive = |pid, started| {
            fixture.save_unfinished_run(pid, started);
            fixture.get_outcome().is_none()
        };
        let now = Timestamp::now();
        assert!(is_alive(std::process::id(), now));
        assert!(
            !is_alive(rowel.id(), now - Duration::from_secs(60)),
            "the process is newer than the run"
        );
        assert!(!is_alive(other.id(), now), "the process is another program");

        rowel.kill().unwrap();
        let child_pid = rustix::process::Pid::from_child(&rowel);
        let options =
            rustix::process::WaitIdOptions::EXITED | rustix::process::WaitIdOptions::NOWAIT;
        rustix::process::waitid(rustix::process::WaitId::Pid(child_pid), options).unwrap();
        assert!(!is_alive(rowel.id(), now), "the process is a zombie");
        rowel.wait().unwrap();
        other.wait().unwrap();
    }
}
