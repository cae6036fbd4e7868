//! A repository with the feature A, and the executors `low` and `high`, which run `agent.sh`.
//!
//! Agents record their calls and prompts in `~/records`, which the sandbox lets them write.

use std::fs::{self, File};
use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::process::Stdio;
use std::time::Duration;

use rowel_testkit::{ChildGuard, ClaudeLog, LogBuilder, TempHome};
use serde_json::{Value, json};

use crate::shell::{ROWEL, RowelRunner};

const TOOLS: &str =
    "sh git cat sed grep sleep date mkdir tr rm ls wc cksum chmod ln mv touch head env sort flock";
pub const CRITERIA: &str = "Scenario: Works\n  Given a shop\n  When it opens\n  Then it works";
/// The cost of one call of a priced agent, in USD.
pub const CALL_COST_USD: f64 = 0.00183;
pub const TEST_CHECK: &str = "test = '! grep -sH broken *.txt'";

pub struct TestRepository(pub TempHome);

impl Deref for TestRepository {
    type Target = TempHome;

    fn deref(&self) -> &TempHome {
        &self.0
    }
}

pub fn create_ready_task(name: &str) -> Value {
    json!({
        "name": name, "background": "The shop needs it.", "requirements": "- [ ] R1. It works.",
        "acceptance_criteria": CRITERIA, "design": "One file.", "plan": "- [ ] Write it.",
    })
}

impl TestRepository {
    /// Commits `task_count` ready tasks. `cases` are arms of the agent's `case $task.$step.$try`.
    pub fn new(task_count: usize, cases: &str) -> Self {
        let repository = Self(TempHome::new());
        repository.add_tools(&TOOLS.split(' ').collect::<Vec<_>>());
        if let Ok(program) = which::which("bwrap") {
            symlink(program, repository.bin.join("bwrap")).unwrap();
        }
        symlink(ROWEL, repository.bin.join("rowel")).unwrap();
        repository.write_file("agent.sh", include_str!("agent.sh"));
        repository.set_cases(cases);
        repository.write_file(
            ".gitconfig",
            "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main",
        );
        repository.write_file(
            "shop/.rowel/config.toml",
            format!("[plan.checks]\n{TEST_CHECK}"),
        );
        repository.configure_executors("command", "agent.sh", "");
        repository.run_shell_script("mkdir ~/records; git init -q; rowel feature create Shop");
        for number in 1..=task_count {
            repository.add_task(&format!("Part {number}"));
        }
        repository.commit_script("echo Shop > README");
        repository
    }

    pub fn set_cases(&self, cases: &str) {
        self.write_file(
            "cases",
            format!("case $task.$step.$try in\n{cases}\n*) succeed ;;\nesac"),
        );
    }

    /// `extra_settings` start in the table `[sandbox]`.
    pub fn configure_executors(&self, agent: &str, script: &str, extra_settings: &str) {
        let executors = [("low", "standard"), ("high", "capable-3")].map(|(name, tier)| {
            let command = json!(["sh", self.home.join(script), name]);
            format!("[executors.{name}]\nagent = '{agent}'\ncommand = {command}\ntier = '{tier}'\n")
        });
        self.write_settings(&format!(
            "{}[sandbox]\nwrite = ['~/records']\n{extra_settings}",
            executors.concat()
        ));
    }

    pub fn with_priced_agents(self) -> Self {
        self.write_file("claude.sh", include_str!("claude.sh"));
        self.write_file(
            "log",
            ClaudeLog::new(1)
                .add_prompt("Go")
                .add_reply("On it.")
                .to_jsonl(),
        );
        self.configure_executors("claude", "claude.sh", "");
        self
    }

    /// Runs `script` in the checkout, and commits the result.
    pub fn commit_script(&self, script: &str) {
        self.run_shell_script(&format!(
            "{script}\ngit add --all; git commit --no-verify --allow-empty -qm Change"
        ));
    }

    /// Commits `toml` as the project's settings.
    pub fn configure_project(&self, toml: &str) {
        self.write_file("shop/.rowel/config.toml", toml);
        self.commit_script(":");
    }

    /// Writes an executable shell script at `path` in the home directory.
    pub fn install_script(&self, path: &str, script: &str) {
        // By a child process, because a file that this process has open for writing cannot be
        // executed.
        self.write_file("script", format!("#!/bin/sh\n{script}\n"));
        self.run_shell_script(&format!("path=~/'{path}'; mkdir -p \"${{path%/*}}\"; rm -f \"$path\"; cat ~/script > \"$path\"; chmod +x \"$path\""));
    }

    pub fn add_task(&self, name: &str) {
        let mut task = create_ready_task(name);
        task["feature_id"] = "A".into();
        self.write_file("tasks.json", json!([task]).to_string());
        self.run_rowel("task batch-create --file ../tasks.json")
            .expect_success();
    }

    #[track_caller]
    pub fn run_in_workspace(&self, task: &str, script: &str) -> String {
        self.run_shell_script(&format!(
            "cd ~/.local/share/rowel/worktrees/*/A-{task}; {script}"
        ))
    }

    /// Returns an empty string if the record does not exist.
    pub fn read_record(&self, name: &str) -> String {
        self.read_file(&format!("records/{name}"))
    }

    /// Returns the steps and executors, such as `implement low, verify high`.
    pub fn list_calls(&self, task: &str) -> String {
        let calls = self.read_record("calls");
        let prefix = format!("{task} ");
        calls
            .lines()
            .filter_map(|call| call.strip_prefix(&prefix))
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub fn list_statuses(&self) -> String {
        self.run_shell_script("sed -n 's/^status: //p' docs/tasks/*")
            .trim_end()
            .replace('\n', " ")
    }

    pub fn list_branch_statuses(&self) -> String {
        self.run_shell_script("git grep -h '^status: ' rowel/A -- docs/tasks")
            .replace("status: ", "")
            .trim_end()
            .replace('\n', " ")
    }

    /// Lists the files on `rowel/A` outside the plan, separated by spaces.
    pub fn list_branch_files(&self) -> String {
        self.run_shell_script("git ls-tree -r --name-only rowel/A | grep -v '^docs/\\|^.rowel/'")
            .trim_end()
            .replace('\n', " ")
    }

    /// Returns a fingerprint of the files, the index, HEAD, the configuration, and every ref except
    /// rowel's.
    pub fn get_checkout_fingerprint(&self) -> String {
        self.run_shell_script("cksum .git/index .git/HEAD .git/config; git for-each-ref | grep -v heads/rowel/; ls -AR . | sed '/^.\\/.git[:/]/,/^$/d'
                 git ls-files -co | while read -r file; do [ -d \"$file\" ] || cksum \"$file\"; done")
    }

    /// Returns the output of a command, without ids, hashes and times.
    pub fn get_transcript(&self, arguments: &str) -> String {
        self.write_file("transcript", self.run_rowel(arguments).to_string());
        self.run_shell_script(r"sed -E 's/run [0-9a-z]{12}/run ID/; s/[0-9a-f]{10}\.\.[0-9a-f]{10}/RANGE/; s/shop-[0-9a-f]{8}/shop/
                  s/, [^,]* in ([0-9]+ runs?)/, TIME in \1/' ~/transcript")
    }

    /// Starts a command, and returns once `record` contains `text`. The record `stderr` has the
    /// command's stderr.
    pub fn start_and_wait_for_record(
        &self,
        arguments: &str,
        record: &str,
        text: &str,
    ) -> ChildGuard {
        let stderr = File::create(self.home.join("records/stderr")).unwrap();
        let mut command = self.build_rowel_command(arguments);
        let mut running = ChildGuard(
            command
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(stderr)
                .spawn()
                .unwrap(),
        );
        while !self.read_record(record).contains(text) {
            assert_eq!(
                running.0.try_wait().unwrap(),
                None,
                "rowel exited early: {}",
                self.read_record("stderr")
            );
            std::thread::sleep(Duration::from_millis(20));
        }
        running
    }

    /// Returns once an agent has called `block`.
    pub fn start_and_wait_for_block(&self, arguments: &str) -> ChildGuard {
        _ = fs::remove_file(self.home.join("records/blocked"));
        self.start_and_wait_for_record(arguments, "blocked", "\n")
    }

    /// Sends SIGINT, and returns the exit code.
    pub fn send_sigint(&self, mut running: ChildGuard) -> Option<i32> {
        self.run_shell_script(&format!("kill -s INT {}", running.0.id()));
        running.0.wait().unwrap().code()
    }
}

/// Joins one field of each task of a run or a review.
pub fn join_field(report: &Value, field: &str) -> String {
    let tasks = report["tasks"].as_array().unwrap().iter();
    tasks
        .map(|task| task[field].as_str().unwrap_or("-"))
        .collect::<Vec<_>>()
        .join(", ")
}
