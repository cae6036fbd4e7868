//! Conversation text is retained after the agent's log is deleted, regardless of which command
//! imported it.

use std::time::{Duration, Instant};

use rowel_store::{DataDirectory, DatabaseDefinition, Environment};
use rowel_testkit::{ClaudeLog, LogBuilder, TempHome};

use crate::shell::{RowelRunner, create_home_with_log};

fn count_hits(temp_home: &TempHome, word: &str) -> usize {
    temp_home.run_json(&format!("history search {word} --no-import"))["hits"]
        .as_array()
        .unwrap()
        .len()
}

#[test]
fn small_log_text_is_stored_before_command_exits() {
    for command in [
        "",
        "history analyze",
        "history report",
        "quota",
        "agent runs",
    ] {
        let log = ClaudeLog::new(1)
            .add_prompt("Price the marmalade")
            .add_reply("Done.");
        let temp_home = create_home_with_log(&log);
        temp_home.run_rowel(command).expect_success();
        std::fs::remove_file(temp_home.home.join(log.path())).unwrap();
        assert_eq!(count_hits(&temp_home, "marmalade"), 1, "rowel {command}");
    }
}

#[test]
fn large_log_text_is_stored_in_background() {
    let padding = serde_json::json!({"type": "summary", "summary": "x".repeat(2 << 20)});
    let temp_home = create_home_with_log(
        &ClaudeLog::new(1)
            .add_record(padding)
            .add_prompt("Price the marmalade")
            .add_reply("Done."),
    );
    temp_home.run_rowel("").expect_success();
    let deadline = Instant::now() + Duration::from_secs(60);
    while count_hits(&temp_home, "marmalade") == 0 {
        assert!(
            Instant::now() < deadline,
            "the text was not stored within 60 s"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn handoff_works_after_log_is_deleted() {
    let log = ClaudeLog::new(1)
        .add_prompt("Price the marmalade")
        .add_failing_command("make quince")
        .add_reply("It is unfinished.");
    let temp_home = create_home_with_log(&log);
    std::os::unix::fs::symlink("/bin/true", temp_home.bin.join("codex")).unwrap();
    temp_home.run_rowel("").expect_success();
    std::fs::remove_dir_all(temp_home.home.join(".claude")).unwrap();
    let prompt = temp_home
        .run_rowel(&format!("agent open codex --from {} --dry-run", log.id()))
        .expect_success();
    for expected in ["Price the marmalade", "make quince", "It is unfinished."] {
        assert!(prompt.contains(expected), "{prompt}");
    }
}

#[test]
#[expect(
    clippy::disallowed_methods,
    reason = "the test inspects the stored rows"
)]
fn large_import_truncates_wal_with_other_connection_open() {
    let temp_home = create_home_with_log(
        &ClaudeLog::new(1)
            .add_prompt("Price the quince")
            .add_reply("Done."),
    );
    temp_home.run_rowel("history import").expect_success();
    let directory =
        DataDirectory::from_environment(&Environment::new(&temp_home.home, &temp_home.home));
    let _connection = DatabaseDefinition::HISTORY.open(&directory).unwrap();
    let padding = serde_json::json!({"type": "summary", "summary": "x".repeat(2 << 20)});
    temp_home.add_log(
        &ClaudeLog::new(2)
            .add_record(padding)
            .add_prompt("Price the marmalade")
            .add_reply("Done."),
    );
    temp_home.run_rowel("history import").expect_success();
    assert_eq!(
        directory.join("history.db-wal").metadata().unwrap().len(),
        0
    );
    assert_eq!(count_hits(&temp_home, "marmalade"), 1);
}
