//! A temporary home in which a real agent has access only to what the test provides.

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rowel_testkit::TempHome;
use rowel_testkit::net::{ServeProcess, TOKEN};

use crate::shell::{CommandOutput, RowelRunner};

const TIMEOUT: Duration = Duration::from_secs(600);
/// Linked individually, because their directories may contain the machine's own agents.
const UTILITIES: &str =
    "node npm sh bash env git cat ls uname which pgrep bwrap cp sed mkdir dirname";

/// These disable the agents' update checks and telemetry.
pub const OFFLINE_VARIABLES: [(&str, &str); 7] = [
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("DISABLE_AUTOUPDATER", "1"),
    ("DISABLE_TELEMETRY", "1"),
    ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
    ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
    ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
    ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
];

/// Returns the `node_modules/.bin` directory with the agents. The machine's `PATH` is never
/// searched for one.
pub fn get_agents_bin_directory() -> PathBuf {
    env::var_os("AGENTS_BIN")
        .expect("AGENTS_BIN is not set: run tests/real")
        .into()
}

/// Creates a home whose project is a git repository, and whose `PATH` has `agents` and
/// `UTILITIES`.
pub fn create_home_with_agents(agents: &[&str]) -> TempHome {
    let temp_home = TempHome::new();
    let path = env::var_os("PATH").unwrap_or_default();
    let find = |name| {
        env::split_paths(&path)
            .map(|directory| directory.join(name))
            .find(|file| file.is_file())
    };
    let link = |file: &Path| {
        let real = file
            .canonicalize()
            .unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        symlink(real, temp_home.bin.join(file.file_name().unwrap())).unwrap();
    };
    for file in UTILITIES.split(' ').filter_map(find) {
        link(&file);
    }
    for name in agents {
        link(&get_agents_bin_directory().join(name));
    }
    temp_home
        .capture_output(temp_home.create_command("git").args(["init", "--quiet"]))
        .expect_success();
    temp_home
}

pub fn create_command(temp_home: &TempHome, program: &str) -> Command {
    let mut command = temp_home.create_command(program);
    command
        .envs(OFFLINE_VARIABLES)
        .env("SHELL", temp_home.bin.join("bash"))
        .env("TMPDIR", &temp_home.root);
    command
}

/// Returns a command for `agent`, configured with the output of `rowel agent env`.
pub fn create_gateway_command(temp_home: &TempHome, agent: &str, server: &ServeProcess) -> Command {
    let mut rowel = temp_home.build_rowel_command(&format!(
        "agent env {agent} --json --listen {}",
        server.address
    ));
    let client_config = temp_home
        .capture_output(rowel.env("ROWEL_TOKEN", TOKEN))
        .parse_json();
    for file in client_config["files"].as_array().unwrap() {
        let path = file["path"].as_str().unwrap().strip_prefix("~/").unwrap();
        temp_home.write_file(path, file["content"].as_str().unwrap());
    }
    let mut command = create_command(temp_home, agent);
    command.envs(
        client_config["env"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| (name, value.as_str().unwrap())),
    );
    command
}

/// Runs `command`, and kills its process group after `TIMEOUT`, because agents retry for minutes.
pub fn run_with_timeout(temp_home: &TempHome, command: &mut Command) -> CommandOutput {
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| temp_home.root.join(name));
    command
        .stdin(Stdio::null())
        .stdout(File::create(&stdout).unwrap())
        .stderr(File::create(&stderr).unwrap());
    let mut child = command.process_group(0).spawn().unwrap();
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() {
        if start.elapsed() > TIMEOUT {
            temp_home.capture_output(
                temp_home
                    .create_command("bash")
                    .args(["-c", &format!("kill -KILL -- -{}", child.id())]),
            );
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    let [stdout, stderr] = [stdout, stderr].map(|path| fs::read_to_string(path).unwrap());
    CommandOutput {
        stdout,
        stderr,
        code: child.wait().unwrap().code(),
    }
}
