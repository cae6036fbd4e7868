//! Exit codes when stdout or stderr cannot be written.

use rowel_testkit::TempHome;

use crate::shell::{RowelRunner, create_two_agent_home};

const EXIT_CODES: [(&str, i32); 9] = [
    ("task list", 0),
    ("--help", 0),
    ("history export", 0),
    ("task list --json", 0),
    ("task check 0001", 1),
    ("task check 0001 --json", 1),
    ("workflow validate flow.yaml", 2),
    ("agent run Go", 3),
    ("message send Go --to coder --wait --timeout 1s", 3),
];

fn create_project() -> TempHome {
    let temp_home = create_two_agent_home();
    temp_home.write_settings(
        "[executors.own]\nagent = 'command'\ncommand = ['/bin/sh', '-c', 'echo No; exit 1']",
    );
    temp_home.write_file("shop/flow.yaml", "name: invalid");
    temp_home.write_file(
        "shop/docs/tasks/0001_cart.md",
        "---\nname: Cart\nstatus: todo\ndependencies: ['0999']\n---\n",
    );
    temp_home
}

#[test]
fn closed_stdout_and_stderr_preserve_exit_code() {
    let temp_home = create_project();
    for (command, expected) in EXIT_CODES {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut rowel = temp_home.build_rowel_command(command);
        rowel
            .env("ROWEL_LOG", "debug")
            .stdout(writer.try_clone().unwrap())
            .stderr(writer);
        assert_eq!(
            rowel.status().unwrap().code(),
            Some(expected),
            "rowel {command}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn fails_when_stdout_device_is_full() {
    let temp_home = create_project();
    for command in [
        "task list",
        "task list --json",
        "--help",
        "--version",
        "history export",
        "completions bash",
    ] {
        let run = temp_home.capture_output(
            temp_home
                .build_rowel_command(command)
                .stdout(std::fs::File::create("/dev/full").unwrap()),
        );
        assert!(
            run.code == Some(1) && run.stderr.contains("No space left"),
            "rowel {command}: {run}"
        );
    }
}
