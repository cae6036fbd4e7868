//! Flags the existing tests that a change deletes or modifies.

use std::path::Path;

use rowel_git::{ChangeKind, FilePatch};
use serde::{Deserialize, Serialize};

const TEST_DIRECTORIES: [&str; 9] = [
    "test",
    "tests",
    "__tests__",
    "spec",
    "specs",
    "e2e",
    "__snapshots__",
    "testdata",
    "t",
];
const TEST_WORDS: [&str; 4] = ["test", "tests", "spec", "conftest"];

/// What a change does to an existing test file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TestFileChangeKind {
    /// The file is deleted.
    TestDeleted,
    /// The file is modified.
    TestChanged,
}

rowel_policy::display_as_in_json!(TestFileChangeKind);

/// An existing test file that a change deletes or modifies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestFileChange {
    /// The kind of change.
    pub kind: TestFileChangeKind,
    /// Relative to the root of the repository.
    pub path: String,
}

pub fn is_in_test_directory(path: &Path) -> bool {
    let mut directories = path.parent().into_iter().flatten();
    directories.any(|name| {
        TEST_DIRECTORIES
            .iter()
            .any(|known| name.eq_ignore_ascii_case(known))
    })
}

/// Recognizes a test by the naming conventions of common test runners.
pub fn is_test_path(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let words: Vec<_> = stem.split(['_', '-', '.']).collect();
    is_in_test_directory(path)
        || words.first() == Some(&"test")
        || words.last().is_some_and(|word| {
            TEST_WORDS.contains(word) || word.ends_with("Test") || word.ends_with("Tests")
        })
        || stem.ends_with(".test-d")
}

pub fn list_test_flags(patches: &[FilePatch]) -> Vec<TestFileChange> {
    let to_flag = |patch: &FilePatch| {
        let path = &patch.change.path;
        // Rust keeps unit tests in the file that they test.
        let is_test_line = |line: &str| {
            ["#[test]", "#[tokio::test", "assert"]
                .iter()
                .any(|start| line.trim_start().starts_with(start))
        };
        let weakens_inline_test = path.extension().is_some_and(|extension| extension == "rs")
            && (patch.iter_removed_lines().any(is_test_line)
                || patch
                    .iter_added_lines()
                    .any(|line| line.trim_start().starts_with("#[ignore")));
        let kind = match patch.change.get_kind() {
            _ if !is_test_path(path) && !weakens_inline_test => return None,
            ChangeKind::Added => return None,
            ChangeKind::Deleted => TestFileChangeKind::TestDeleted,
            ChangeKind::Modified => TestFileChangeKind::TestChanged,
        };
        Some(TestFileChange {
            kind,
            path: path.to_string_lossy().into_owned(),
        })
    };
    patches.iter().filter_map(to_flag).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recognizes_tests_by_directory_or_name() {
        let tests = "tests/a.py test.js src/a.test.ts src/a.spec.tsx a_test.go test_a.py src/CartTest.java conftest.py src/tests.rs";
        for (paths, expected) in [
            (tests, true),
            (
                "src/contest.py src/latest.js docs/testing.md src/Attest.java",
                false,
            ),
        ] {
            for path in paths.split(' ') {
                assert_eq!(is_test_path(Path::new(path)), expected, "{path}");
            }
        }
    }
}
