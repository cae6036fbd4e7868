//! A full disk and a read-only data directory.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;

use rowel_testkit::{ClaudeLog, TempHome, list_files};

use crate::shell::{CommandOutput, ROWEL, RowelRunner, create_two_agent_home};

const NOBODY_ID: u32 = 65_534;

/// Runs rowel while the data directory is read-only. Root ignores permissions, so it runs rowel as
/// another user.
fn run_read_only(temp_home: &TempHome, arguments: &str) -> CommandOutput {
    let directory = temp_home.get_data_path("");
    let mut command = temp_home.build_rowel_command(arguments);
    let set_mode = |path: &std::path::Path, mode| {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap()
    };
    if rustix::process::geteuid().is_root() {
        for file in list_files(&temp_home.root) {
            for path in file
                .ancestors()
                .take_while(|path| path.starts_with(&temp_home.root))
            {
                chown(path, Some(NOBODY_ID), None).unwrap();
            }
        }
        // The build directory may be private to root.
        let binary = temp_home.root.join("rowel");
        if !binary.exists() {
            temp_home
                .capture_output(temp_home.create_command("/bin/cp").arg(ROWEL).arg(&binary))
                .expect_success();
        }
        command = temp_home.create_command(binary);
        command
            .args(arguments.split_whitespace())
            .uid(NOBODY_ID)
            .gid(NOBODY_ID);
    }
    for path in &list_files(&directory) {
        set_mode(path, 0o400);
    }
    set_mode(&directory, 0o500);
    let run = temp_home.capture_output(&mut command);
    set_mode(&directory, 0o700);
    run
}

#[test]
fn read_only_directory_allows_queries_and_reports_write_errors() {
    let temp_home = create_two_agent_home();
    temp_home.run_rowel("history import").expect_success();
    temp_home.run_rowel("route status").expect_success();
    let queries = ["analyze", "report", "search cart", "export"]
        .map(|query| format!("history {query} --no-import"));
    let expected_outputs = queries
        .each_ref()
        .map(|query| temp_home.run_rowel(query).expect_success());
    assert_eq!(
        queries.map(|query| run_read_only(&temp_home, &query).expect_success()),
        expected_outputs
    );
    temp_home.add_log(&ClaudeLog::new(9).add_prompt("Go on").add_reply("Done."));
    for arguments in ["history import", "message send Hello --to coder", "doctor"] {
        let run = run_read_only(&temp_home, arguments);
        assert!(
            run.code == Some(1) && run.to_string().contains("is read-only"),
            "{run}"
        );
    }
}

#[test]
fn reports_full_disk_on_open_and_write() {
    // A limit on file sizes makes writes fail as a full disk does. `ulimit -f` counts blocks of 512
    // bytes.
    for block_count in [1, 80] {
        for arguments in ["history import", "message send Hello --to coder"] {
            let temp_home = create_two_agent_home();
            temp_home
                .run_rowel("history analyze --no-import")
                .expect_success();
            temp_home.run_rowel("route status").expect_success();
            let script = format!("trap '' XFSZ; ulimit -f {block_count}; exec \"$0\" {arguments}");
            let run = temp_home.capture_output(
                temp_home
                    .create_command("/bin/sh")
                    .args(["-c", &script, ROWEL]),
            );
            assert!(
                run.code == Some(1) && run.stderr.contains("the disk is full"),
                "{run}"
            );
            temp_home.run_rowel(arguments).expect_success();
        }
    }
}
