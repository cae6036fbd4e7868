//! A temporary home directory, and commands that are isolated to it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{HomeFixture, LogBuilder};

/// A temporary directory with a home, a project and a `PATH` directory. It is removed when
/// dropped.
pub struct TempHome {
    /// The canonical path of the temporary directory.
    pub root: PathBuf,
    /// The value of `HOME`.
    pub home: PathBuf,
    /// The working directory of commands, inside `home`.
    pub project: PathBuf,
    /// The only directory on `PATH`, initially empty.
    pub bin: PathBuf,
    _directory: TempDir,
}

impl Default for TempHome {
    fn default() -> Self {
        Self::new()
    }
}

impl TempHome {
    /// Creates the directories.
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        // rowel reports canonical paths.
        let root = directory.path().canonicalize().unwrap();
        let [home, project, bin] = ["home", "home/shop", "bin"].map(|name| root.join(name));
        for directory in [&project, &bin] {
            fs::create_dir_all(directory).unwrap();
        }
        Self {
            root,
            home,
            project,
            bin,
            _directory: directory,
        }
    }

    /// Writes a file in the home directory, and creates its parent directories. Returns its
    /// absolute path.
    pub fn write_file(&self, relative_path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.join(relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    /// Reads the file `name` in the home directory. Returns an empty string if it is unreadable.
    pub fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.home.join(name)).unwrap_or_default()
    }

    /// Writes the user settings file. Returns its path.
    pub fn write_settings(&self, toml: &str) -> PathBuf {
        self.write_file(".config/rowel/config.toml", toml)
    }

    /// Copies the files of the bundled home `name`.
    pub fn add_fixture(&self, name: &str) -> HomeFixture {
        let fixture = HomeFixture::load(name);
        for (relative_path, bytes) in fixture.read_files() {
            self.write_file(relative_path, bytes);
        }
        fixture
    }

    /// Writes `log` to the path that its agent uses.
    pub fn add_log(&self, log: &impl LogBuilder) -> PathBuf {
        self.write_file(log.path(), log.to_jsonl())
    }

    /// Links the system programs `names` into `PATH`.
    pub fn add_tools(&self, names: &[&str]) {
        for name in names {
            let candidates = ["/usr/bin", "/bin", "/usr/local/bin"]
                .map(|directory| Path::new(directory).join(name));
            symlink(
                candidates
                    .iter()
                    .find(|candidate| candidate.exists())
                    .expect(name),
                self.bin.join(name),
            )
            .unwrap();
        }
    }

    /// Creates a command with a cleared environment that runs in the project directory.
    pub fn create_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", &self.home)
            .env("PATH", &self.bin);
        command
            .env("TZ", "UTC")
            .env("NO_COLOR", "1")
            .current_dir(&self.project);
        command
    }
}
