//! A plan in a temporary directory.

use std::fs;

use jiff::Timestamp;
use rowel_plan::{Backlog, Error, FeatureId, PlanEditor, PlanLayout, TaskId};
use rowel_policy::project::PlanSettings;
use rowel_store::Environment;
use tempfile::TempDir;

pub const READY_TASK_BODY: &str = "### Background\nWhy.\n### Requirements\n- [ ] R1. Sum.\n### Acceptance Criteria\n- [ ] Total shown\n### Design\nFold.\n### Plan\n- Add it\n";
pub const IMPLEMENTED_TASK_BODY: &str =
    "### Solution\nSee cart.rs:1.\n### Testing\nIt passes.\n### Review\n| P4 | Naming | fixed |\n";
pub const FEATURE_BODY: &str = "## Goal\nTotals.\n## Scope\n- In: sums\n- Out: tax\n## Acceptance Criteria\nScenario: Total shown\nThen it adds up\n";
pub const PASSING_REVIEW: &str = "| Requirement | Status | Evidence |\n| R1 | MET | cart.rs:1 |\n| AC | Status | Evidence |\n| Total shown | MET | `cargo test` |\n";

pub struct TestProject(pub TempDir);

pub fn parse_task_id(number: u32) -> TaskId {
    number.to_string().parse().unwrap()
}

pub fn parse_feature_id(id: &str) -> FeatureId {
    id.parse().unwrap()
}

/// Formats a task or feature file. `front` is a status, followed by other front matter lines
/// separated by `; `.
pub fn format_file(name: &str, front: &str, body: &str) -> String {
    let timestamps = "created_at: 2026-05-01T09:00:00Z\nupdated_at: 2026-05-01T09:00:00Z";
    format!(
        "---\nschema_version: 1\nname: {name}\nstatus: {}\n{timestamps}\n---\n{body}",
        front.replace("; ", "\n")
    )
}

impl TestProject {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn write_file(&self, path: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    pub fn read_file(&self, path: &str) -> String {
        fs::read_to_string(self.0.path().join(path)).unwrap()
    }

    pub fn write_task(&self, number: u32, front: &str, body: &str) -> &Self {
        self.write_file(
            &format!("docs/tasks/{number:04}_t.md"),
            format_file("Sum", front, body),
        )
    }

    pub fn write_feature(&self, id: &str, front: &str, body: &str) -> &Self {
        self.write_file(
            &format!("docs/features/{id}_f.md"),
            format_file(&format!("Part {id}"), front, body),
        )
    }

    pub fn create_environment(&self) -> Environment {
        Environment::new(self.0.path(), self.0.path())
            .with_variable("PATH", std::env::var_os("PATH").unwrap())
            .with_variable("HOME", self.0.path())
    }

    /// Runs git with a test identity, and `timestamp` as the committer date.
    pub fn run_git(&self, timestamp: Timestamp, arguments: &[&str]) {
        let mut git = std::process::Command::new("git");
        git.env_clear()
            .envs(self.create_environment().variables())
            .current_dir(self.0.path());
        git.env(
            "GIT_COMMITTER_DATE",
            format!("{} +0000", timestamp.as_second()),
        );
        git.args(["-c", "user.name=Dev", "-c", "user.email=dev@example.com"])
            .args(arguments);
        assert!(git.output().unwrap().status.success(), "{arguments:?}");
    }

    fn create_layout(&self) -> PlanLayout {
        PlanLayout::from_settings(&self.create_environment(), &PlanSettings::default()).unwrap()
    }

    pub fn load_backlog(&self) -> Backlog {
        Backlog::load(self.create_layout()).unwrap()
    }

    pub fn apply_edit<T>(
        &self,
        edit: impl FnOnce(&mut PlanEditor) -> Result<T, Error>,
    ) -> Result<T, String> {
        let mut editor = PlanEditor::open(self.create_layout()).unwrap();
        let result = edit(&mut editor).and_then(|value| editor.commit_edits().map(|_| value));
        result.map_err(|error| error.to_string())
    }
}
