//! Logs that are modified, deleted, or imported twice.

use std::fs;

use rowel_core::Agent;
use rowel_testkit::{ClaudeLog, LogBuilder};

use crate::fixture::{Fixture, build_default_counts};

fn append_responses(log: ClaudeLog, count: usize) -> ClaudeLog {
    (0..count).fold(log, |log, _| log.add_reply("Done."))
}

#[test]
fn reads_only_changed_log_and_reports_only_new_records() {
    let logs = [1, 2].map(|number| ClaudeLog::new(number).add_reply("Hi."));
    let fixture = Fixture::from_logs(&logs);
    fixture.add_log(&logs[0].clone().add_passing_command("make"));
    let claude = &fixture.import_logs().sources[&Agent::Claude];
    assert_eq!(
        (
            claude.logs,
            claude.logs_read,
            claude.new_requests,
            claude.new_tool_calls
        ),
        (2, 1, 1, 1)
    );
    let claude = &fixture.import_full().sources[&Agent::Claude];
    assert_eq!(
        (claude.logs_read, claude.new_requests, claude.new_tool_calls),
        (2, 0, 0)
    );
}

#[test]
fn rewritten_longer_log_is_read_from_start() {
    let log = append_responses(ClaudeLog::new(1), 20);
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    let mut rewritten = log.add_reply("New.");
    rewritten.buffer_mut().records.rotate_right(1);
    fixture.add_log(&rewritten);
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(21, 0));
}

#[test]
fn truncated_or_deleted_log_keeps_stored_records() {
    let mut log = append_responses(ClaudeLog::new(1), 3);
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    log.buffer_mut().records.truncate(1);
    let path = fixture.add_log(&log);
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(3, 0));
    fixture.add_log(&log.add_reply("More."));
    fixture.import_logs();
    fs::remove_file(path).unwrap();
    fixture.import_full();
    assert_eq!(fixture.get_counts(), build_default_counts(4, 0));
}

#[test]
fn calls_keep_results_across_batches() {
    let log = (0..700).fold(ClaudeLog::new(1), |log, _| log.add_failing_command("make"));
    let fixture = Fixture::from_logs(&[log]);
    assert_eq!(fixture.get_counts(), build_default_counts(700, 700));
    assert_eq!(
        fixture.export_rows("toolCall", "outcome durationMs"),
        ["failed|1000"; 700]
    );
}

#[test]
fn concurrent_first_imports_succeed_and_count_once() {
    let fixture = Fixture::new();
    for number in 1..=10 {
        fixture.add_log(&append_responses(ClaudeLog::new(number), 20));
    }
    let new_requests: i64 = std::thread::scope(|scope| {
        let imports = [(); 4]
            .map(|()| scope.spawn(|| fixture.import_logs().sources[&Agent::Claude].new_requests));
        imports
            .into_iter()
            .map(|import| import.join().unwrap())
            .sum()
    });
    assert_eq!(
        (new_requests, fixture.get_counts()),
        (200, build_default_counts(200, 0))
    );
}

#[test]
fn interrupted_import_neither_loses_nor_duplicates_records() {
    let fixture = Fixture::new();
    for number in 1..=4 {
        fixture.add_log(&append_responses(ClaudeLog::new(number), 5));
    }
    let import_and_panic = || {
        let mut panic_at_half =
            |bytes_read, total| assert!(bytes_read * 2 < total, "injected panic");
        fixture
            .open_history()
            .import(&crate::fixture::build_text_import(), &mut panic_at_half)
            .is_ok()
    };
    assert!(std::thread::scope(|scope| scope.spawn(import_and_panic).join()).is_err());
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(20, 0));
}

#[test]
fn session_end_time_is_last_response_line() {
    let fixture = Fixture::new();
    fixture.add_fixture("case-claude-streaming");
    fixture.import_logs();
    assert_eq!(
        fixture.export_rows("session", "ended"),
        ["2026-03-01T10:00:03Z"]
    );
}
