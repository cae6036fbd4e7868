//! A running `rowel serve`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::{TOKEN, TestRequest, TestResponse};
use crate::TempHome;

/// A `rowel serve` child process, which is killed when dropped.
pub struct ServeProcess {
    /// The listening address.
    pub address: SocketAddr,
    /// The URL that logs in to the dashboard.
    pub login_url: String,
    child: Child,
    log_path: PathBuf,
    _stdout: BufReader<ChildStdout>,
}

impl ServeProcess {
    /// Starts the binary `rowel` on a free port, with `variables` added to its environment.
    pub fn start(rowel: &str, home: &TempHome, variables: &[(&str, &str)]) -> Self {
        let mut command = home.create_command(rowel);
        let log_path = home.root.join("serve.log");
        command
            .args(["serve", "--listen", "127.0.0.1:0"])
            .env("ROWEL_TOKEN", TOKEN)
            .envs(variables.iter().copied());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(&log_path).unwrap());
        let mut child = command.spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let mut line = String::new();
        stdout.read_line(&mut line).unwrap();
        let address = line
            .trim()
            .strip_prefix("listening on http://")
            .and_then(|address| address.parse().ok());
        let mut dashboard_line = String::new();
        stdout.read_line(&mut dashboard_line).unwrap();
        let login_url = dashboard_line
            .trim()
            .trim_start_matches("dashboard ")
            .to_owned();
        let serve = Self {
            address: address.unwrap_or(([127, 0, 0, 1], 0).into()),
            login_url,
            child,
            log_path,
            _stdout: stdout,
        };
        assert!(
            address.is_some(),
            "rowel serve did not start: {line}{}",
            serve.read_log()
        );
        serve
    }

    /// Sends `request`, and reads the whole response.
    pub fn send_request(&self, request: &TestRequest) -> TestResponse {
        request.send_to(self.address).read_response()
    }

    /// Returns the process's stderr so far.
    pub fn read_log(&self) -> String {
        fs::read_to_string(&self.log_path).unwrap()
    }

    /// Returns the process id.
    pub fn get_pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends SIGTERM.
    pub fn send_sigterm(&self) {
        let kill = Command::new("/bin/sh")
            .env_clear()
            .args(["-c", &format!("kill {}", self.get_pid())])
            .status();
        assert!(kill.unwrap().success());
    }

    /// Waits until the process exits.
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until("rowel serve exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap()
    }

    /// Sends SIGTERM, and asserts a successful exit. All records are then on disk.
    pub fn shut_down(&mut self) {
        self.send_sigterm();
        assert!(self.wait_for_exit().success(), "{}", self.read_log());
    }
}

impl Drop for ServeProcess {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Polls `condition` until it returns true.
///
/// # Panics
///
/// Panics after 30 seconds, with `description` in the message.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(30),
            "timed out after 30 s waiting until {description}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}
