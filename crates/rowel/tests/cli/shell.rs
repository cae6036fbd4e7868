//! Runs rowel in a temporary home directory.

use std::fmt;
use std::fs::{self, File};
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use rowel_testkit::{ClaudeLog, CodexLog, LogBuilder, TempHome};
use serde_json::Value;

pub const ROWEL: &str = env!("CARGO_BIN_EXE_rowel");

/// The output of a finished command. It displays as stdout, then any stderr and any nonzero exit
/// code.
pub struct CommandOutput {
    pub stdout: String,
    pub stderr: String,
    pub code: Option<i32>,
}

impl CommandOutput {
    /// Asserts exit code 0 and returns stdout.
    #[track_caller]
    pub fn expect_success(self) -> String {
        assert_eq!(self.code, Some(0), "{self}");
        self.stdout
    }

    #[track_caller]
    pub fn parse_json(self) -> Value {
        self.parse_json_with_code(0)
    }

    #[track_caller]
    pub fn parse_json_with_code(self, code: i32) -> Value {
        assert_eq!(self.code, Some(code), "{self}");
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self}"))
    }
}

impl fmt::Display for CommandOutput {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.stdout)?;
        if !self.stderr.is_empty() {
            write!(formatter, "--- stderr\n{}", self.stderr)?;
        }
        match self.code {
            Some(0) => Ok(()),
            Some(code) => write!(formatter, "--- exit {code}"),
            None => write!(formatter, "--- killed"),
        }
    }
}

pub trait RowelRunner {
    /// Builds a rowel command. `arguments` is split at whitespace.
    fn build_rowel_command(&self, arguments: &str) -> Command;

    /// Runs `command` to completion. The temporary home's path is replaced by `$HOME` in the
    /// output.
    fn capture_output(&self, command: &mut Command) -> CommandOutput;

    fn create_stdin_file(&self, text: &str) -> File;

    fn run_rowel(&self, arguments: &str) -> CommandOutput {
        self.capture_output(&mut self.build_rowel_command(arguments))
    }

    #[track_caller]
    fn run_json(&self, arguments: &str) -> Value {
        self.capture_output(self.build_rowel_command(arguments).arg("--json"))
            .parse_json()
    }

    /// Runs rowel with `--json`, asserts that it exits with `code`, and parses stdout.
    #[track_caller]
    fn run_json_with_code(&self, code: i32, arguments: &str) -> Value {
        self.capture_output(self.build_rowel_command(arguments).arg("--json"))
            .parse_json_with_code(code)
    }

    /// Runs `script` with `sh -e`, asserts that it succeeds, and returns stdout.
    fn run_shell_script(&self, script: &str) -> String;

    #[track_caller]
    fn get_totals(&self, selection: &str) -> Value {
        self.run_json(&format!("history analyze {selection}"))["totals"].take()
    }
}

impl RowelRunner for TempHome {
    fn build_rowel_command(&self, arguments: &str) -> Command {
        let mut command = self.create_command(ROWEL);
        command.args(arguments.split_whitespace());
        command
    }

    fn capture_output(&self, command: &mut Command) -> CommandOutput {
        let output = command.output().unwrap();
        let decode = |bytes| {
            String::from_utf8(bytes)
                .unwrap()
                .replace(self.home.to_str().unwrap(), "$HOME")
        };
        CommandOutput {
            stdout: decode(output.stdout),
            stderr: decode(output.stderr),
            code: output.status.code(),
        }
    }

    #[track_caller]
    fn run_shell_script(&self, script: &str) -> String {
        self.capture_output(self.create_command("/bin/sh").args(["-ec", script]))
            .expect_success()
    }

    fn create_stdin_file(&self, text: &str) -> File {
        let path = self.root.join("stdin");
        fs::write(&path, text).unwrap();
        File::open(path).unwrap()
    }
}

pub fn create_home_with_log(log: &impl LogBuilder) -> TempHome {
    let temp_home = TempHome::new();
    temp_home.add_log(log);
    temp_home
}

/// Creates a home with a Claude Code session on 2026-03-01 and a Codex session late on 2026-03-02.
pub fn create_two_agent_home() -> TempHome {
    let claude = ClaudeLog::new(1)
        .add_prompt("Fix the cart")
        .add_failing_command("npm test")
        .add_edit("cart.ts")
        .add_reply("Fixed.");
    let temp_home = create_home_with_log(&claude);
    let codex = CodexLog::new(2)
        .with_clock("2026-03-02T23:30:00Z")
        .add_prompt("Add VAT")
        .add_passing_command("npm test");
    temp_home.add_log(&codex.add_reply("Added."));
    temp_home
}

/// Returns the timestamp `minutes` before now, for logs that must be recent.
pub fn format_minutes_ago(minutes: i64) -> String {
    (Timestamp::now() - SignedDuration::from_mins(minutes)).to_string()
}

/// Returns whether any file in rowel's data directory contains `text`.
pub fn is_in_data_directory(temp_home: &TempHome, text: &str) -> bool {
    let files = rowel_testkit::list_files(&temp_home.home.join(".local/share/rowel"));
    files
        .iter()
        .any(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text))
}
