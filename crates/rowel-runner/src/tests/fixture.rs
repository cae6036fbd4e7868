//! A repository with the feature A, and the executors `low` and `high`, which run `agent.sh`.

use std::cell::RefCell;
use std::fs::OpenOptions;
use std::io::Write;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rowel_dispatch::Dispatcher;
use rowel_plan::{Backlog, FeatureId, NewFeature, NewTask, PlanLayout, TaskId};
use rowel_policy::Settings;
use rowel_process::CancellationToken;
use rowel_store::Environment;
use rowel_testkit::TempHome;

use crate::step::edit_plan;
use crate::{
    Error, FeatureRunOptions, FeatureRunReport, NextOptions, ProgressEvent, Result, StepLoopResult,
    TaskState,
};

const RUN_TIMEOUT: Duration = Duration::from_mins(2);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(10);
const CRITERIA: &str = "Scenario: Works\n  Given a shop\n  When it opens\n  Then it works";
/// Fails if a `.txt` file contains `broken`.
const DEFAULT_PROJECT_SETTINGS: &str = "[plan.checks]\ntest = '! grep -sH broken *.txt'";

pub struct TestProject {
    pub temp_home: TempHome,
    pub environment: Environment,
}

pub fn get_feature_id() -> FeatureId {
    "A".parse().unwrap()
}

/// Returns the id of the task with the zero-based `index`.
pub fn get_task_id(index: usize) -> TaskId {
    format!("{:04}", index + 1).parse().unwrap()
}

pub fn create_feature_run(parallel: usize) -> FeatureRunOptions {
    FeatureRunOptions {
        parallel,
        ..FeatureRunOptions::new(get_feature_id())
    }
}

pub fn list_states(report: &FeatureRunReport) -> Vec<TaskState> {
    report.tasks.iter().map(|task| task.state).collect()
}

/// Runs `future` on a new runtime. Its background tasks are dropped when it returns.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        tokio::time::timeout(RUN_TIMEOUT, future)
            .await
            .expect("the run exceeded RUN_TIMEOUT")
    })
}

impl TestProject {
    /// Commits `task_count` ready tasks. `cases` are arms of the `case` statement of `agent.sh`.
    pub fn new(task_count: usize, cases: &str) -> Self {
        let temp_home = TempHome::new();
        temp_home.add_tools(&["sh", "git", "cat", "grep", "sleep", "ls", "rm"]);
        temp_home.write_file(
            "cases",
            format!("case $task.$step.$attempt in\n{cases}\n*) run_default ;;\nesac"),
        );
        temp_home.write_file(
            ".gitconfig",
            "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main",
        );
        temp_home.write_file("shop/.rowel/config.toml", DEFAULT_PROJECT_SETTINGS);
        let script = temp_home.write_file("agent.sh", include_str!("agent.sh"));
        let executors = [("low", "standard"), ("high", "capable-3")].map(|(name, tier)| {
            let command = serde_json::json!(["sh", script, name]);
            format!("[executors.{name}]\nagent = 'command'\ncommand = {command}\ntier = '{tier}'\n")
        });
        temp_home.write_settings(&format!("{}[sandbox]\nenabled = false", executors.concat()));
        let environment = Environment::new(&temp_home.home, &temp_home.project)
            .with_variable("HOME", &temp_home.home)
            .with_variable("PATH", &temp_home.bin)
            .with_variable("TMPDIR", &temp_home.root);
        let project = Self {
            temp_home,
            environment,
        };
        project.run_shell("git init -q");
        project.create_plan(task_count);
        project.commit_script("echo Shop > README");
        project
    }

    fn create_plan(&self, task_count: usize) {
        edit_plan(self.load_layout(), |editor| {
            editor.create_feature(NewFeature {
                name: "Shop".into(),
                ..NewFeature::default()
            })
        })
        .unwrap();
        for number in 1..=task_count {
            let task = NewTask {
                name: format!("Part {number}"),
                background: Some("The shop needs it.".into()),
                requirements: Some("- [ ] R1. It works.".into()),
                acceptance_criteria: Some(CRITERIA.into()),
                design: Some("One file.".into()),
                plan: Some("- [ ] Write it.".into()),
                feature_id: Some(get_feature_id()),
                ..NewTask::default()
            };
            edit_plan(self.load_layout(), |editor| editor.create_task(task)).unwrap();
        }
    }

    /// Commits each pair of the index of a task and the index of its dependency.
    pub fn add_dependencies(&self, edges: &[(usize, usize)]) {
        for &(task, dependency) in edges {
            edit_plan(self.load_layout(), |editor| {
                editor.change_dependencies(get_task_id(task), &[get_task_id(dependency)], &[])
            })
            .unwrap();
        }
        self.commit_script(":");
    }

    /// Commits `toml` as the project's settings.
    pub fn configure_project(&self, toml: &str) {
        self.temp_home.write_file("shop/.rowel/config.toml", toml);
        self.commit_script(":");
    }

    /// Runs `script` in the checkout, and commits the result.
    pub fn commit_script(&self, script: &str) {
        self.run_shell(&format!(
            "{script}\ngit add --all; git commit --allow-empty -qm Change"
        ));
    }

    /// Runs `script` in the checkout, asserts that it succeeds, and returns its stdout.
    #[track_caller]
    pub fn run_shell(&self, script: &str) -> String {
        let output = self
            .temp_home
            .create_command("/bin/sh")
            .args(["-ec", script])
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Returns the steps and executors of `task`, such as `implement low`.
    pub fn list_calls(&self, task: &str) -> Vec<String> {
        let calls = self.temp_home.read_file("calls");
        calls
            .lines()
            .filter_map(|call| Some(call.strip_prefix(task)?.trim().to_owned()))
            .collect()
    }

    /// Returns the prompt of the call `TASK.STEP.ATTEMPT`.
    pub fn read_prompt(&self, call: &str) -> String {
        self.temp_home.read_file(&format!("prompt.{call}"))
    }

    /// Returns the files at the top of `rowel/A` outside the plan, separated by spaces.
    pub fn list_branch_files(&self) -> String {
        let names = self.run_shell("git ls-tree --name-only rowel/A");
        names
            .lines()
            .filter(|name| ![".rowel", "docs"].contains(name))
            .join(" ")
    }

    fn load_settings(&self) -> Settings {
        let user_settings = rowel_store::load_settings(&self.environment).unwrap();
        rowel_store::load_project_settings(&self.environment, user_settings).unwrap()
    }

    fn load_layout(&self) -> PlanLayout {
        PlanLayout::load(&self.environment, &self.load_settings()).unwrap()
    }

    fn create_dispatcher(&self) -> Dispatcher {
        Dispatcher::new(
            &self.environment,
            &self.load_settings(),
            CancellationToken::new(),
            |_| {},
        )
        .unwrap()
    }

    /// Appends a task's notes, such as `0001 merged`, to `~/notes`, on which agents can wait.
    fn record_note(&self, progress: &ProgressEvent) {
        if let ProgressEvent::Labeled(label, inner) = progress
            && let ProgressEvent::Note(note) = **inner
        {
            let mut file = OpenOptions::new()
                .create(true)
                .append(true)
                .open(self.temp_home.home.join("notes"))
                .unwrap();
            writeln!(file, "{label} {note}").unwrap();
        }
    }

    /// Runs the feature with the default options, one task at a time.
    #[track_caller]
    pub fn run_feature(&self) -> FeatureRunReport {
        self.run_feature_with(&create_feature_run(1)).unwrap()
    }

    pub fn run_feature_with(&self, run: &FeatureRunOptions) -> Result<FeatureRunReport> {
        let deadline = Instant::now() + RUN_TIMEOUT;
        loop {
            let result = self.run_feature_until(run, |_| false).unwrap();
            // A child that another test has forked holds this process's locks until it calls exec.
            let is_locked = matches!(
                result,
                Err(Error::Store(rowel_store::Error::RunLocked { .. }))
            );
            if !is_locked || Instant::now() > deadline {
                return result;
            }
            std::thread::sleep(LOCK_RETRY_INTERVAL);
        }
    }

    /// Runs the feature, and simulates a crash after the first event for which `should_crash` is
    /// true: the run is dropped at its next suspension point. Returns `None` in that case.
    pub fn run_feature_until(
        &self,
        run: &FeatureRunOptions,
        should_crash: impl FnMut(&ProgressEvent) -> bool,
    ) -> Option<Result<FeatureRunReport>> {
        let should_crash = RefCell::new(should_crash);
        let crash = CancellationToken::new();
        let on_progress = |progress: ProgressEvent| {
            self.record_note(&progress);
            if !crash.is_cancelled() && should_crash.borrow_mut()(&progress) {
                crash.cancel();
            }
        };
        block_on(async {
            let dispatcher = self.create_dispatcher();
            tokio::select! {
                biased;
                () = crash.cancelled() => None,
                result = Box::pin(run.run(&dispatcher, self.load_layout(), &on_progress)) => Some(result),
            }
        })
    }

    /// Runs the steps of task 0001 in the checkout.
    pub fn run_next(&self, run: &NextOptions) -> StepLoopResult {
        let plan = Backlog::load(self.load_layout()).unwrap();
        block_on(async {
            Box::pin(run.run(&self.create_dispatcher(), &plan, "0001", &|_| {})).await
        })
        .unwrap()
    }
}
