//! Forgotten records are removed from query results and from the disk, and are not imported again.

use rowel_history::{GroupDimension, HistorySelection};
use rowel_testkit::{ClaudeLog, LogBuilder, format_session_id, list_files};

use crate::fixture::{Fixture, build_default_counts, parse_timestamp, select_all};

fn select_session(number: u32) -> HistorySelection {
    HistorySelection {
        session: Some(format_session_id(number)),
        ..select_all()
    }
}

fn is_on_disk(fixture: &Fixture, word: &str) -> bool {
    let files = list_files(&fixture.home.join(".local/share/rowel"));
    files
        .iter()
        .any(|file| memchr::memmem::find(&std::fs::read(file).unwrap(), word.as_bytes()).is_some())
}

#[test]
fn forgotten_session_is_not_reimported_but_later_records_are() {
    let log = ClaudeLog::new(1)
        .add_prompt("Go.")
        .add_passing_command("make");
    let fixture = Fixture::from_logs(&[
        log.clone(),
        log.create_subagent("a1").add_reply("Hi."),
        ClaudeLog::new(2).add_reply("Hi."),
    ]);
    let forgotten = fixture
        .open_history()
        .forget_selection(&select_session(1), false)
        .unwrap();
    assert_eq!(
        (
            forgotten.session_count,
            forgotten.request_count,
            forgotten.tool_call_count
        ),
        (2, 2, 1)
    );
    fixture.add_log(&log.create_fork(3));
    fixture.import_full();
    assert_eq!(
        fixture.export_rows("session", "session"),
        [format_session_id(2)]
    );
    fixture.add_log(&log.add_reply("Later."));
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(2, 0));
}

#[test]
fn dry_run_counts_without_deleting() {
    let fixture = Fixture::from_logs(&[ClaudeLog::new(1)
        .add_prompt("Go.")
        .add_passing_command("make")]);
    let before = fixture.export_records();
    assert_eq!(
        fixture
            .open_history()
            .forget_selection(&select_session(1), true)
            .unwrap()
            .request_count,
        1
    );
    assert_eq!(
        (fixture.export_records(), fixture.get_counts()),
        (before, build_default_counts(1, 1))
    );
}

#[test]
fn forgetting_range_keeps_rest_of_quarter_hour() {
    let fixture = Fixture::from_logs(&[ClaudeLog::new(1)
        .add_passing_command("make")
        .advance_clock(300)
        .add_reply("Kept.")]);
    let early = HistorySelection {
        until: Some(parse_timestamp("2026-03-01T10:02:00Z")),
        ..select_all()
    };
    fixture
        .open_history()
        .forget_selection(&early, false)
        .unwrap();
    fixture.import_full();
    assert_eq!(fixture.get_counts(), build_default_counts(1, 0));
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Tool),
        ["(none)=1"]
    );
}

#[test]
fn forgotten_text_is_erased_from_data_directory() {
    let fixture = Fixture::new();
    let mut logs = [(1, "zanzibar"), (2, "ordinary")].map(|(number, word)| {
        (
            ClaudeLog::new(number)
                .with_cwd(&format!("/{word}"))
                .with_branch(word),
            word,
        )
    });
    // Over several imports, rows are moved and rewritten, which leaves stale copies in the pages.
    for _ in 0..3 {
        for (log, word) in &mut logs {
            let turn = |log: ClaudeLog, turn| {
                log.add_prompt(&format!("{word} {turn}"))
                    .add_failing_command(&format!("cat {word}"))
            };
            *log = (0..40).fold(log.clone(), turn);
            fixture.add_log(log);
        }
        fixture.import_logs();
    }
    // The summaries that a report stores quote commands.
    assert!(
        !fixture
            .open_history()
            .build_report(&select_all(), 0)
            .unwrap()
            .findings
            .is_empty()
    );
    assert!(is_on_disk(&fixture, "zanzibar"));
    fixture
        .open_history()
        .forget_selection(&select_session(1), false)
        .unwrap();
    assert!(!is_on_disk(&fixture, "zanzibar"));
    assert_eq!(fixture.get_counts(), build_default_counts(120, 120));
}

#[test]
fn secrets_are_not_written_to_data_directory() {
    let key = format!("sk-ant-api03-{}", "Qx7".repeat(20));
    let log = ClaudeLog::new(1)
        .add_prompt(&format!("Use {key}"))
        .add_failing_command(&format!("curl -H 'x-api-key: {key}'"));
    let fixture = Fixture::from_logs(&[log.add_reply(&key).add_api_error(&key)]);
    assert!(
        is_on_disk(&fixture, "curl")
            && !is_on_disk(&fixture, "Qx7Qx7")
            && !is_on_disk(&fixture, "qx7qx7")
    );
}

#[test]
fn forgets_text_pending_import() {
    let fixture = Fixture::new();
    fixture.add_log(
        &ClaudeLog::new(1)
            .add_prompt("Price the marmalade")
            .add_reply("It costs 3."),
    );
    fixture
        .try_import(rowel_history::ImportRequest::new(
            rowel_history::ImportDepth::Usage,
        ))
        .unwrap();
    assert_eq!(
        fixture
            .open_history()
            .forget_selection(&select_all(), false)
            .unwrap()
            .text_count,
        2
    );
    fixture.import_full();
    assert!(fixture.export_records().is_empty());
}

#[test]
fn reimport_drops_new_record_inside_forgotten_range() {
    let log = ClaudeLog::new(1)
        .add_reply("One.")
        .add_prompt("Two.")
        .add_reply("Three.");
    let fixture = Fixture::new();
    fixture.write_file(
        log.path(),
        log.to_jsonl()
            .replace(r#""type":"user""#, r#""type":"summary""#),
    );
    fixture.import_logs();
    fixture
        .open_history()
        .forget_selection(&select_all(), false)
        .unwrap();
    fixture.add_log(&log);
    fixture.import_full();
    assert!(fixture.export_records().is_empty());
}

#[test]
fn forgotten_log_path_is_removed_after_log_deletion() {
    let logs = [1, 2, 3].map(|number| ClaudeLog::new(number).add_prompt("Go").add_reply("Done."));
    let fixture = Fixture::from_logs(&logs);
    let delete_log =
        |index: usize| std::fs::remove_file(fixture.home.join(logs[index].path())).unwrap();
    let is_stored = |index: usize| {
        let bytes = std::fs::read(fixture.create_data_directory().join("history.db")).unwrap();
        String::from_utf8_lossy(&bytes).contains(logs[index].id())
    };
    delete_log(0);
    fixture
        .open_history()
        .forget_selection(&select_all(), false)
        .unwrap();
    assert_eq!([0, 1, 2].map(is_stored), [false, true, true]);

    fixture.add_log(&logs[2].clone().add_reply("More."));
    fixture.import_logs();
    delete_log(1);
    delete_log(2);
    fixture.add_log(&ClaudeLog::new(4).add_reply("Other."));
    fixture.import_logs();
    assert_eq!(
        (
            [1, 2].map(is_stored),
            fixture.export_rows("request", "line").len()
        ),
        ([false, true], 2)
    );
}

#[test]
fn queued_prompt_of_forgotten_turn_is_not_imported() {
    let attachment = serde_json::json!({"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Two."}});
    let log = ClaudeLog::new(1).add_reply("One.");
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    fixture
        .open_history()
        .forget_selection(&select_all(), false)
        .unwrap();
    fixture.add_log(&log.add_record(attachment));
    fixture.import_full();
    assert!(fixture.export_records().is_empty());
}
