//! A temporary project with a workflow in `flow.yaml`.

use std::fs;
use std::process::{Child, Stdio};
use std::time::Duration;

use rowel_testkit::TempHome;
use serde_json::Value;

use crate::shell::RowelRunner;

const TOOLS: [&str; 7] = ["cat", "cp", "git", "mkdir", "sed", "sleep", "wc"];

/// Appends `held` to the file `trail`, and blocks while the file `hold` exists.
pub const BLOCKING_SCRIPT: &str = "echo held >> trail; while [ -e hold ]; do sleep 0.02; done";

pub struct TestProject(pub TempHome);

impl TestProject {
    pub fn new(workflow: &str) -> Self {
        let project = Self(TempHome::new());
        project.0.add_tools(&TOOLS);
        project.write_file("flow.yaml", workflow);
        project
    }

    /// Creates a workflow that runs `actions` in one state. The first action is on line 8.
    pub fn from_actions(head: &str, actions: &[&str]) -> Self {
        let actions: String = actions
            .iter()
            .map(|action| format!("      - {action}\n"))
            .collect();
        Self::new(&format!(
            "name: sample\ninitialState: work\nterminalStates: [done]\n{head}\nstates:\n  - id: work\n    onEnter:\n\
             {actions}  - id: done\ntransitions: [{{from: work, to: done}}]\n"
        ))
    }

    /// Initializes a git repository, and adds an executor that saves its prompt in `~/prompt` and
    /// runs `script`.
    pub fn with_agent(self, script: &str) -> Self {
        self.0.run_shell_script("git init -q");
        let file = self
            .0
            .write_file("agent.sh", format!("cat > ~/prompt\n{script}\n"));
        self.0.write_settings(&format!(
            "[executors.worker]\nagent = 'command'\ncommand = ['/bin/sh', {file:?}]\ntier = 'capable-3'\n"
        ));
        self
    }

    pub fn write_file(&self, name: &str, text: &str) {
        self.0.write_file(self.0.project.join(name), text);
    }

    pub fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.0.project.join(name)).unwrap_or_default()
    }

    /// Returns the output of `rowel workflow`, with every run ID replaced by `RUN`.
    pub fn run_transcript(&self, arguments: &str) -> String {
        let text = self
            .0
            .run_rowel(&format!("workflow {arguments}"))
            .to_string();
        let ids = text
            .split(|character: char| !character.is_ascii_hexdigit())
            .filter(|word| word.len() == 12);
        ids.fold(text.clone(), |text, id| text.replace(id, "RUN"))
    }

    #[track_caller]
    pub fn run_json(&self, arguments: &[&str], code: i32) -> Value {
        self.0
            .capture_output(
                self.0
                    .build_rowel_command("workflow --json")
                    .args(arguments),
            )
            .parse_json_with_code(code)
    }

    #[track_caller]
    pub fn run_workflow(&self, code: i32) -> Value {
        self.run_json(&["run", "flow.yaml"], code)
    }

    /// Starts a run, and returns its process and ID once it has reached [`BLOCKING_SCRIPT`].
    pub fn run_until_blocked(&self) -> (Child, String) {
        self.write_file("hold", "");
        let mut command = self.0.build_rowel_command("workflow run flow.yaml --json");
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while !self.read_file("trail").contains("held") {
            assert_eq!(
                child.try_wait().unwrap(),
                None,
                "the process exited before the blocking step"
            );
            std::thread::sleep(Duration::from_millis(10));
        }
        (
            child,
            self.run_json(&["list"], 0)[0]["runId"]
                .as_str()
                .unwrap()
                .to_owned(),
        )
    }

    pub fn unblock_run(&self) {
        fs::remove_file(self.0.project.join("hold")).unwrap();
    }
}

pub fn format_shell_action(command: &str) -> String {
    format!("{{kind: shell, options: {{command: {command:?}}}}}")
}
