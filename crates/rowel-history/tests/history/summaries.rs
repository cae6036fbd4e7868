//! A report from cached summaries equals one computed from the records.

use rowel_history::HistorySelection;
use rowel_history::report::HistoryReport;
use rowel_store::DatabaseDefinition;
use rowel_testkit::{ClaudeLog, HomeFixture, SONNET_MODEL};
use rusqlite::Connection;
use serde_json::json;

use crate::findings::{build_report, repeat_step};
use crate::fixture::{Fixture, select_all};

fn create_failure_loop_log(number: u32, failure_count: usize) -> ClaudeLog {
    repeat_step(
        failure_count,
        ClaudeLog::new(number).add_prompt("Fix the cart"),
        |log| log.add_failing_command("make test"),
    )
}

fn list_occurrence_counts(report: &HistoryReport) -> Vec<usize> {
    report
        .findings
        .iter()
        .map(|finding| finding.count)
        .collect()
}

fn open_database(fixture: &Fixture) -> Connection {
    DatabaseDefinition::HISTORY
        .open(&fixture.create_data_directory())
        .unwrap()
}

fn count_stored_summaries(fixture: &Fixture) -> i64 {
    open_database(fixture)
        .query_row("SELECT count(*) FROM summaries", [], |row| row.get(0))
        .unwrap()
}

#[test]
fn cached_report_matches_first_report_for_every_home() {
    let fixture = Fixture::new();
    let homes = HomeFixture::load_all()
        .into_iter()
        .filter(|home| home.name.starts_with("captured-"));
    for home in homes {
        fixture.add_fixture(&home.name);
    }
    fixture.import_logs();
    let first = build_report(&fixture);
    assert!(
        !first.findings.is_empty() && count_stored_summaries(&fixture) >= first.sessions as i64
    );
    assert_eq!(
        format!("{:?}", build_report(&fixture)),
        format!("{first:?}")
    );
}

#[test]
fn recomputes_only_changed_sessions() {
    let fixture =
        Fixture::from_logs(&[create_failure_loop_log(1, 3), create_failure_loop_log(2, 4)]);
    assert_eq!(list_occurrence_counts(&build_report(&fixture)), [4, 3]);
    open_database(&fixture)
        .execute("UPDATE tool_calls SET target = 'behind its back'", [])
        .unwrap();
    fixture.add_log(&create_failure_loop_log(2, 5));
    fixture.import_logs();
    let commands: Vec<_> = build_report(&fixture)
        .findings
        .into_iter()
        .filter_map(|finding| finding.command)
        .collect();
    assert_eq!(commands, ["behind its back", "make test"]);
}

#[test]
fn price_change_invalidates_cached_findings() {
    let fixture = Fixture::from_logs(&[create_failure_loop_log(1, 3)]);
    assert!(build_report(&fixture).waste.cost.unwrap().to_dollars() > 0.0);
    fixture.write_settings(&format!(
        "[[prices]]\nmodels = [\"{SONNET_MODEL}\"]\ninput = 0\noutput = 0\n"
    ));
    assert_eq!(build_report(&fixture).waste.cost.unwrap().to_dollars(), 0.0);
}

#[test]
fn partial_selection_bypasses_cache() {
    let fixture = Fixture::from_logs(&[create_failure_loop_log(1, 5)]);
    let fourth = build_report(&fixture).findings[0].evidence[3].time;
    let part = fixture
        .open_history()
        .build_report(
            &HistorySelection {
                until: Some(fourth),
                ..select_all()
            },
            5,
        )
        .unwrap();
    assert_eq!(
        [
            list_occurrence_counts(&part),
            list_occurrence_counts(&build_report(&fixture))
        ],
        [[3], [5]]
    );
}

#[test]
fn later_subagent_edit_invalidates_parent_summary() {
    let before = create_failure_loop_log(1, 2);
    let subagent = before
        .create_subagent("a1")
        .add_prompt("Fix it")
        .add_edit("cart.ts");
    let fixture = Fixture::from_logs(&[
        rowel_testkit::LogBuilder::advance_clock(before, 60).add_failing_command("make test")
    ]);
    assert_eq!(list_occurrence_counts(&build_report(&fixture)), [3]);
    fixture.add_log(&subagent);
    fixture.import_logs();
    assert_eq!(list_occurrence_counts(&build_report(&fixture)), [0; 0]);
}

#[test]
fn forget_deletes_summaries() {
    let fixture = Fixture::from_logs(&[create_failure_loop_log(1, 3)]);
    build_report(&fixture);
    assert_eq!(count_stored_summaries(&fixture), 1);
    fixture
        .open_history()
        .forget_selection(&select_all(), false)
        .unwrap();
    assert_eq!(count_stored_summaries(&fixture), 0);
}

#[test]
fn report_succeeds_during_concurrent_write() {
    let fixture = Fixture::from_logs(&[create_failure_loop_log(1, 3)]);
    let importer = open_database(&fixture);
    importer.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(
        (
            list_occurrence_counts(&build_report(&fixture)),
            count_stored_summaries(&fixture)
        ),
        (vec![3], 0)
    );
}

#[test]
fn corrupt_summary_is_recomputed() {
    let fixture = Fixture::from_logs(&[create_failure_loop_log(1, 3)]);
    let first = json!(build_report(&fixture));
    open_database(&fixture)
        .execute("UPDATE summaries SET body = x'ff'", [])
        .unwrap();
    assert_eq!(json!(build_report(&fixture)), first);
}
