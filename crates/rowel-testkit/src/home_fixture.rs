//! The bundled home directories: agents' logs, with their expected totals.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::list_files;

const FIXTURE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/homes");

/// A bundled home directory.
pub struct HomeFixture {
    /// The name of its directory under `homes/`.
    pub name: String,
    /// Copy it before use, because even a read-only SQLite connection creates files.
    pub directory: PathBuf,
    /// The content of `truth.json`.
    pub expected: Value,
}

impl HomeFixture {
    /// Loads the fixture `name`. Panics if it does not exist.
    pub fn load(name: &str) -> Self {
        let directory = Path::new(FIXTURE_DIRECTORY).join(name);
        let expected = fs::read(directory.join("truth.json"))
            .unwrap_or_else(|_| panic!("home fixture {name} does not exist"));
        let expected = serde_json::from_slice(&expected).unwrap();
        Self {
            name: name.to_owned(),
            directory: directory.join("home"),
            expected,
        }
    }

    /// Loads all fixtures, sorted by name.
    pub fn load_all() -> Vec<Self> {
        let entries = fs::read_dir(FIXTURE_DIRECTORY)
            .unwrap()
            .map(Result::unwrap)
            .filter(|entry| entry.path().is_dir());
        let mut names: Vec<_> = entries
            .map(|entry| entry.file_name().into_string().unwrap())
            .collect();
        names.sort();
        names.iter().map(|name| Self::load(name)).collect()
    }

    /// Returns each file's path relative to the home directory, and its content.
    pub fn read_files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let read = |path: &PathBuf| {
            (
                path.strip_prefix(&self.directory).unwrap().into(),
                fs::read(path).unwrap(),
            )
        };
        list_files(&self.directory).iter().map(read).collect()
    }
}
