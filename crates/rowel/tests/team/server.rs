//! A temporary PostgreSQL server on loopback, and machines that push to it.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rowel_testkit::{ClaudeLog, TempHome};
use tempfile::TempDir;

use crate::shell::{CommandOutput, RowelRunner};

pub const PASSWORD: &str = "hunter2";
/// PostgreSQL refuses to run as root.
const NOBODY_ID: u32 = 65534;

pub struct PostgresServer {
    pub port: u16,
    pub directory: TempDir,
    /// The user and group id to run as, if different from the test process's.
    owner: Option<u32>,
}

impl PostgresServer {
    pub fn start() -> Self {
        Self::init_cluster().start_listening("")
    }

    /// Starts a server with a self-signed certificate for `localhost` in `server.crt`.
    pub fn start_with_tls() -> Self {
        let server = Self::init_cluster();
        let certificate = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        server.write_file("server.crt", &certificate.cert.pem());
        server.write_file("server.key", &certificate.signing_key.serialize_pem());
        server.write_file(
            "data/pg_hba.conf",
            "hostssl all all 127.0.0.1/32 scram-sha-256\n",
        );
        server.start_listening(
            "-c ssl=on -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key",
        )
    }

    pub fn get_url(&self) -> String {
        format!(
            "postgres://team:{PASSWORD}@127.0.0.1:{}/postgres",
            self.port
        )
    }

    pub fn create_machine(
        &self,
        user: &'static str,
        name: &'static str,
        home: TempHome,
    ) -> ClientMachine {
        ClientMachine {
            home,
            url: self.get_url(),
            user,
            name,
        }
    }

    /// Runs `sql` and returns one line per row, with `|` between columns.
    #[track_caller]
    pub fn run_sql(&self, sql: &str) -> String {
        run_successfully(self.build_command("psql").args([
            "-XAtq",
            "-d",
            &self.get_url(),
            "-c",
            sql,
        ]))
        .trim_end()
        .to_owned()
    }

    /// Asserts that `sql` fails, and returns the server's error message.
    #[track_caller]
    pub fn run_failing_sql(&self, url: &str, sql: &str) -> String {
        let output = self
            .build_command("psql")
            .args(["-XAtq", "-d", url, "-c", sql])
            .output()
            .unwrap();
        assert!(!output.status.success(), "{sql}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// Returns the request count attributed to each machine.
    pub fn query_requests_by_machine(&self) -> String {
        self.run_sql("SELECT machine, sum(requests) FROM rowel.usage GROUP BY 1 ORDER BY 1")
    }

    /// Creates a role, and returns its URL.
    pub fn create_role(&self, name: &str, grants: &[&str]) -> String {
        self.run_sql(&format!("CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'"));
        for grant in grants {
            self.run_sql(&format!("GRANT {grant} TO {name}"));
        }
        self.get_url().replace("//team:", &format!("//{name}:"))
    }

    fn init_cluster() -> Self {
        // `TMPDIR` may be inaccessible to another user, or too long for a socket path.
        let directory = tempfile::tempdir_in("/tmp").unwrap();
        let owner = (directory.path().metadata().unwrap().uid() == 0).then_some(NOBODY_ID);
        chown(&directory, owner, owner).unwrap();
        let server = Self {
            port: 0,
            directory,
            owner,
        };
        server.write_file("password", PASSWORD);
        let flags = "--username=team --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --no-locale --no-sync";
        run_successfully(server.build_command("initdb").args(flags.split(' ')));
        server
    }

    /// Starts the server on a free port. Retries, because another test may bind the port first.
    fn start_listening(mut self, options: &str) -> Self {
        for _ in 0..5 {
            self.port = TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap()
                .port();
            let options = format!(
                "-F -h 127.0.0.1 -p {} -k {} {options}",
                self.port,
                self.directory.path().display()
            );
            let start_result = self
                .build_command("pg_ctl")
                .args(["start", "-t", "600", "-l", "log", "-o", &options])
                .output();
            if start_result.unwrap().status.success() {
                return self;
            }
        }
        panic!(
            "PostgreSQL did not start: {:?}",
            fs::read_to_string(self.directory.path().join("log"))
        );
    }

    fn write_file(&self, name: &str, text: &str) {
        let path = self.directory.path().join(name);
        fs::write(&path, text).unwrap();
        File::open(&path)
            .unwrap()
            .set_permissions(PermissionsExt::from_mode(0o600))
            .unwrap();
        chown(path, self.owner, self.owner).unwrap();
    }

    fn build_command(&self, name: &str) -> Command {
        let mut command = Command::new(find_postgres_bin_directory().join(name));
        let directory = self.directory.path();
        command
            .env_clear()
            .env("HOME", directory)
            .env("PGDATA", directory.join("data"))
            .env("PGTZ", "UTC");
        command.env("LC_ALL", "C").current_dir(directory);
        if let Some(owner) = self.owner {
            command.uid(owner).gid(owner);
        }
        command
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        _ = self
            .build_command("pg_ctl")
            .args(["stop", "--mode=immediate"])
            .output();
    }
}

/// Returns `POSTGRES_BIN`, or else the newest Debian PostgreSQL `bin` directory.
fn find_postgres_bin_directory() -> PathBuf {
    let find_debian_directory = || {
        let versions = Path::new("/usr/lib/postgresql").read_dir().ok()?.flatten();
        versions
            .map(|version| version.path().join("bin"))
            .filter(|bin| bin.join("initdb").exists())
            .max()
    };
    let from_environment = std::env::var_os("POSTGRES_BIN").map(PathBuf::from);
    from_environment
        .or_else(find_debian_directory)
        .expect("install PostgreSQL, or set POSTGRES_BIN to the directory of initdb")
}

#[track_caller]
fn run_successfully(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

pub struct ClientMachine {
    pub home: TempHome,
    pub url: String,
    user: &'static str,
    name: &'static str,
}

impl ClientMachine {
    #[track_caller]
    pub fn push_history(&self) -> String {
        self.run_rowel("history push").expect_success()
    }

    #[track_caller]
    pub fn forget_selection(&self, selection: &str) {
        assert_ne!(
            self.run_json(&format!("history forget {selection} --yes"))["sessions"],
            0
        );
    }

    /// Asserts that the shared history's report equals this machine's local report.
    #[track_caller]
    pub fn assert_shared_report_matches_local(&self) {
        let shared = self.run_json("history report --team");
        let local = self.run_json("history report");
        for field in ["sessions", "totals", "wastedUsd", "wastedMs"] {
            assert_eq!(shared[field], local[field], "{field}");
        }
    }
}

/// Creates a log with three requests and three tool calls, which produce one finding.
pub fn create_failure_loop_log() -> ClaudeLog {
    ClaudeLog::new(1)
        .add_prompt("Fix the cart")
        .add_failing_command("npm test")
        .add_failing_command("npm test")
        .add_failing_command("npm test")
}

impl RowelRunner for ClientMachine {
    fn build_rowel_command(&self, arguments: &str) -> Command {
        let mut command = self.home.build_rowel_command(arguments);
        command.env("ROWEL_TEAM_URL", &self.url);
        command
            .env("ROWEL_TEAM_USER", self.user)
            .env("ROWEL_TEAM_MACHINE", self.name);
        command
    }

    fn capture_output(&self, command: &mut Command) -> CommandOutput {
        self.home.capture_output(command)
    }

    fn run_shell_script(&self, script: &str) -> String {
        self.home.run_shell_script(script)
    }

    fn create_stdin_file(&self, text: &str) -> File {
        self.home.create_stdin_file(text)
    }
}
