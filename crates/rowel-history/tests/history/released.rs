//! Histories that released versions wrote, each from the captured homes. They never change.

use rowel_store::DatabaseDefinition;
use rowel_store::state::{JournalKind, JournalStatus};
use rowel_testkit::{HomeFixture, list_files};
use serde_json::json;

use crate::findings::build_report;
use crate::fixture::{Fixture, select_all};

const RELEASED_HISTORIES: [&[u8]; 1] = [include_bytes!("../released/history-1.db.zst")];
/// One data directory. Besides the captured homes, it holds a prompt, runs, messages and an ended
/// workflow with [`UNREDACTED_SECRET`], a queued message, a paused workflow, and a gateway usage
/// record that is in no log.
const DATA_DIRECTORY: [(DatabaseDefinition, &[u8]); 2] = [
    (
        DatabaseDefinition::HISTORY,
        include_bytes!("../released/history-2.db.zst"),
    ),
    (
        DatabaseDefinition::STATE,
        include_bytes!("../released/state-3.db.zst"),
    ),
];
/// The start of a value that the released redactor missed.
const UNREDACTED_SECRET: &str = "q7Zk2vX9wm";

fn add_captured_homes(fixture: &Fixture) {
    let homes = HomeFixture::load_all()
        .into_iter()
        .filter(|home| home.name.starts_with("captured-"));
    for home in homes {
        fixture.add_fixture(&home.name);
    }
}

fn collect_query_results(fixture: &Fixture) -> serde_json::Value {
    let match_count = fixture
        .open_history()
        .search_text("cart", &[], &select_all(), 1000)
        .unwrap()
        .hits
        .len();
    let report = build_report(fixture);
    let finding_groups: Vec<_> = report
        .habits
        .iter()
        .map(|group| (group.kind.name, group.waste.tokens))
        .collect();
    json!((
        report.totals.requests,
        report.totals.tokens,
        report.sessions,
        report.time,
        finding_groups,
        match_count
    ))
}

#[test]
fn released_history_migrates_and_reimport_counts_once() {
    let fresh = Fixture::new();
    add_captured_homes(&fresh);
    fresh.import_logs();
    assert_eq!(fresh.get_totals().requests, 222);

    for compressed in RELEASED_HISTORIES {
        let upgraded = Fixture::new();
        let database = zstd::decode_all(compressed).unwrap();
        std::fs::write(
            DatabaseDefinition::HISTORY.get_path(&upgraded.create_data_directory()),
            database,
        )
        .unwrap();
        assert_eq!(
            collect_query_results(&upgraded),
            collect_query_results(&fresh)
        );

        add_captured_homes(&upgraded);
        upgraded.import_logs();
        assert_eq!(
            (collect_query_results(&upgraded), upgraded.get_totals()),
            (collect_query_results(&fresh), fresh.get_totals())
        );
    }
}

fn unpack_data_directory() -> Fixture {
    let fixture = Fixture::new();
    for (database, compressed) in DATA_DIRECTORY {
        let bytes = zstd::decode_all(compressed).unwrap();
        assert!(String::from_utf8_lossy(&bytes).contains(UNREDACTED_SECRET));
        std::fs::write(database.get_path(&fixture.create_data_directory()), bytes).unwrap();
    }
    fixture
}

#[test]
fn released_data_directory_migrates_without_data_loss() {
    let fixture = unpack_data_directory();
    // The totals that the release itself printed.
    assert_eq!(
        fixture.get_counts(),
        [222, 302_503, 67_615, 1_482_264, 57_197, 153]
    );
    assert_eq!(fixture.get_totals().cost.to_dollars(), 1.263211006);

    let state = fixture.open_state_database();
    let project = "/home/dev/shop";
    assert_eq!(state.list_runs(10).unwrap().len(), 2);
    assert_eq!(state.list_messages(project, None, 10).unwrap().len(), 3);
    assert_eq!(
        state
            .find_next_message(project, "coder")
            .unwrap()
            .unwrap()
            .body,
        "Still queued"
    );
    let flows = state
        .list_journal_entries(project, JournalKind::Workflow, None)
        .unwrap();
    assert_eq!(
        flows.iter().map(|flow| flow.status).collect::<Vec<_>>(),
        [JournalStatus::Paused, JournalStatus::Done]
    );
    assert!(
        state
            .get_journal_input(&flows[0].id)
            .unwrap()
            .contains("DB_PASSWORD=paused-1234")
    );

    add_captured_homes(&fixture);
    fixture.import_logs();
    assert_eq!(
        fixture.get_counts(),
        [223, 302_513, 67_715, 1_482_264, 57_197, 153]
    );
}

#[test]
fn released_text_is_redacted_again_and_restored_from_log() {
    let fixture = unpack_data_directory();
    let find_prompt = || {
        fixture
            .export_rows("text", "text")
            .into_iter()
            .find(|text| text.starts_with("Deploy"))
            .unwrap()
    };
    assert_eq!(
        find_prompt(),
        "Deploy with DB_PASSWORD_PROD=[redacted] and password = [redacted]"
    );
    for path in list_files(&fixture.create_data_directory().join("")) {
        let content = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).to_lowercase();
        assert!(
            !content.contains(&UNREDACTED_SECRET.to_lowercase()),
            "{}",
            path.display()
        );
    }

    let text =
        format!("Deploy with DB_PASSWORD_PROD={UNREDACTED_SECRET} and password = sha256(raw)");
    let prompt = json!({"type": "user", "uuid": "u1", "timestamp": "2026-03-01T10:00:00Z", "message": {"content": text}});
    fixture.write_lines(".claude/projects/secret/secret.jsonl", &[prompt]);
    fixture.import_logs();
    assert_eq!(
        find_prompt(),
        "Deploy with DB_PASSWORD_PROD=[redacted] and password = sha256(raw)"
    );
}
