//! A temporary home whose executors are shell scripts that record their invocations.

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Stdio;

use rowel_testkit::{ChildGuard, ClaudeLog, LogBuilder, TempHome};
use serde_json::{Value, json};

use crate::shell::{ROWEL, RowelRunner};

pub const QUOTA_EXIT_SCRIPT: &str = "exit 75";

pub struct TestContext {
    temp_home: TempHome,
    settings: String,
}

impl Deref for TestContext {
    type Target = TempHome;

    fn deref(&self) -> &TempHome {
        &self.temp_home
    }
}

impl TestContext {
    pub fn new() -> Self {
        let temp_home = TempHome::new();
        temp_home.add_tools(&[
            "sh", "cat", "sleep", "env", "head", "tr", "mkdir", "cp", "date", "sed",
        ]);
        symlink(ROWEL, temp_home.bin.join("rowel")).unwrap();
        Self {
            temp_home,
            settings: String::new(),
        }
    }

    pub fn with_settings(mut self, toml: &str) -> Self {
        self.settings += &format!("{toml}\n");
        self.temp_home.write_settings(&self.settings);
        self
    }

    /// Adds an executor of the kind `agent`. Keys that `with_settings` adds next belong to its
    /// table.
    pub fn with_agent(self, name: &str, agent: &str, script: &str) -> Self {
        let record_invocation = format!(
            "cat > ~/{name}.stdin; printf '%s\\n' \"$@\" > ~/{name}.args; env > ~/{name}.env; echo {name} >> ~/calls"
        );
        let command = json!([
            "sh",
            self.write_file(
                format!("{name}.sh"),
                format!("{record_invocation}\n{script}\n")
            )
        ]);
        self.with_settings(&format!(
            "[executors.{name}]\nagent = '{agent}'\ncommand = {command}"
        ))
    }

    pub fn with_executor(self, name: &str, tier: &str, script: &str) -> Self {
        self.with_agent(name, "command", script)
            .with_settings(&format!("tier = '{tier}'"))
    }

    /// Adds a fake Claude Code that writes `log` with current timestamps and emits `result`, as an
    /// error if it starts with `API Error`.
    pub fn with_claude(self, name: &str, log: &ClaudeLog, result: &str) -> Self {
        let draft = self.write_file(format!("{name}.log"), log.to_jsonl());
        let path = self.home.join(log.path());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let is_error = result.starts_with("API Error");
        let event = json!({"type": "result", "subtype": "success", "is_error": is_error, "result": result, "session_id": log.id()});
        // `date` truncates to seconds, and the timestamps must not precede the run's start.
        let script = format!(
            "sleep 1; sed \"s/2026-03-01T[0-9:.]*Z/$(date -u +%Y-%m-%dT%H:%M:%SZ)/\" {draft:?} > {path:?}; echo '{event}'"
        );
        self.with_agent(name, "claude", &script)
    }

    pub fn list_calls(&self) -> Vec<String> {
        self.read_file("calls").lines().map(str::to_owned).collect()
    }

    pub fn get_variable(&self, executor: &str, name: &str) -> Option<String> {
        let variables = self.read_file(&format!("{executor}.env"));
        variables
            .lines()
            .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    }

    pub fn spawn_rowel(&self, arguments: &str) -> ChildGuard {
        let mut command = self.build_rowel_command(arguments);
        ChildGuard(
            command
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    pub fn send_signal(&self, name: &str, pid: impl std::fmt::Display) {
        self.run_shell_script(&format!("kill -s {name} {pid}"));
    }

    /// Returns false for a zombie.
    pub fn is_running(&self, pid: &str) -> bool {
        let state = match fs::read_to_string(PathBuf::from("/proc").join(pid).join("stat")) {
            Ok(stat) => stat.rsplit(") ").next().unwrap().to_owned(),
            Err(_) if cfg!(target_os = "linux") => return false,
            Err(_) => {
                self.capture_output(
                    self.create_command("/bin/ps")
                        .args(["-o", "stat=", "-p", pid]),
                )
                .stdout
            }
        };
        !state.is_empty() && !state.starts_with(['Z', 'X'])
    }
}

/// Formats the attempts of `report` as `low:quota high:ok`.
pub fn format_attempts(report: &Value) -> String {
    let attempts = report["attempts"].as_array().unwrap().iter();
    let entries = attempts.map(|attempt| format!("{}:{}", attempt["executor"], attempt["outcome"]));
    entries.collect::<Vec<_>>().join(" ").replace('"', "")
}
