//! The environment of a page: synthetic logs, a git project, mock agents and one shell session.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rowel_testkit::net::{MockProvider, ResponseScript};
use rowel_testkit::{ClaudeLog, LogBuilder, TempHome};

use super::page::REPOSITORY;

/// The programs on `PATH`. Any other program fails its page.
const TOOLS: &str = "bash cat cksum cp date dirname env find git grep gzip install mkdir mktemp rm sed sh sleep tar tr";
/// Restores the variables of the previous command. The trap also detects a failure inside `$(…)`.
const SHELL_PRELUDE: &str = r#"set -Eo pipefail; . ~/variables; trap 'echo $? >>~/failures' ERR"#;
/// Prevents a blocked command from hanging the test.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(300);

pub struct DocTestEnvironment {
    pub home: TempHome,
    /// The mock for every provider.
    pub provider: MockProvider,
}

/// A running command, which is killed when dropped.
pub struct ShellJob {
    pub child: Child,
    output_path: PathBuf,
}

impl DocTestEnvironment {
    pub fn new() -> Self {
        let environment = Self {
            home: TempHome::new(),
            provider: MockProvider::start(ResponseScript::from_text("Hello.")),
        };
        let home = &environment.home;
        home.add_tools(&TOOLS.split(' ').collect::<Vec<_>>());
        symlink(env!("CARGO_BIN_EXE_rowel"), home.bin.join("rowel")).unwrap();
        symlink(
            Path::new(REPOSITORY).join("examples"),
            home.project.join("examples"),
        )
        .unwrap();
        home.write_file("agent.sh", include_str!("../flow/agent.sh"));
        home.write_file("claude.sh", include_str!("../flow/claude.sh"));
        home.write_file("cases", include_str!("cases.sh"));
        home.write_file(
            "log",
            ClaudeLog::new(1)
                .add_prompt("Go")
                .add_reply("On it.")
                .to_jsonl(),
        );
        for name in ["claude", "codex"].iter() {
            environment.install_script(name, include_str!("agents.sh"));
        }
        home.write_file(".gitconfig", "[user]\nname = Ada\nemail = ada@example.com");
        home.write_file("variables", "");
        environment
            .run_successfully("cp -R examples/home/. ~; git init -q; echo examples >.gitignore");
        environment.run_successfully("git add .; git commit -qm Start; echo build >>.gitignore");
        environment
    }

    /// Installs a bash script on `PATH`.
    pub fn install_script(&self, name: &str, script: &str) {
        // `cp` writes the file, because a process forked from this one would inherit the
        // descriptor and cause ETXTBSY.
        let source_path = self
            .home
            .write_file("draft", format!("#!/usr/bin/env bash\n{script}"));
        fs::set_permissions(&source_path, PermissionsExt::from_mode(0o755)).unwrap();
        let copy = self
            .home
            .create_command("cp")
            .arg(source_path)
            .arg(self.home.bin.join(name))
            .status();
        assert!(copy.unwrap().success());
    }

    /// Starts `command`, with stdout and stderr redirected to the file `output` in the home
    /// directory.
    pub fn spawn_command(&self, command: &str, output: &str) -> ShellJob {
        let output = self.home.home.join(output);
        // A background process of the previous command may still write to the old file.
        _ = fs::remove_file(&output);
        let file = File::create(&output).unwrap();
        let mut shell = self.home.create_command("bash");
        shell.args([
            "-c",
            &format!("{SHELL_PRELUDE}\n{command}\nexport -p >~/variables"),
        ]);
        shell
            .env("ROWEL", self.home.bin.join("rowel"))
            .env("DEEPSEEK_API_KEY", "dummy");
        // The proxy prevents an example from reaching a real host.
        shell
            .env("HTTPS_PROXY", format!("http://{}", self.provider.address))
            .env("NO_PROXY", "127.0.0.1");
        shell
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file);
        ShellJob {
            child: shell.spawn().unwrap(),
            output_path: output,
        }
    }

    /// Runs `command`. Returns the exit code of its first failure, or 0, and its output.
    pub fn run_command(&self, command: &str) -> (i32, String) {
        let failures = self.home.write_file("failures", "");
        let mut job = self.spawn_command(command, "output");
        let code = job.wait_for_exit_code();
        let first = fs::read_to_string(failures)
            .unwrap()
            .lines()
            .next()
            .map(|code| code.parse().unwrap());
        (first.unwrap_or(code), job.read_output())
    }

    /// Runs `command`, and returns its output. Panics if it fails.
    #[track_caller]
    pub fn run_successfully(&self, command: &str) -> String {
        let (code, output) = self.run_command(command);
        assert_eq!(code, 0, "$ {command}\n{output}");
        output
    }
}

impl Drop for DocTestEnvironment {
    fn drop(&mut self) {
        // A page may fail while its agent pool is running.
        _ = self
            .home
            .create_command("rowel")
            .args(["team", "down"])
            .output();
    }
}

impl ShellJob {
    pub fn read_output(&self) -> String {
        fs::read_to_string(&self.output_path).unwrap()
    }

    /// Waits until the output satisfies `condition`, or the command exits.
    pub fn wait_for_output(&mut self, condition: impl Fn(&str) -> bool) {
        let start = Instant::now();
        while self.child.try_wait().unwrap().is_none() && !condition(&self.read_output()) {
            assert!(
                start.elapsed() < COMMAND_TIMEOUT,
                "command timed out:\n{}",
                self.read_output()
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn wait_for_exit_code(&mut self) -> i32 {
        self.wait_for_output(|_| false);
        self.child.wait().unwrap().code().unwrap_or(-1)
    }
}

impl Drop for ShellJob {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
