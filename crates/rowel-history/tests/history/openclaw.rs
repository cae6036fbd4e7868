//! OpenClaw's files and its database.

use rowel_testkit::{LogBuilder, OmpLog, format_session_id};
use rusqlite::{Connection, params};

use crate::fixture::{Fixture, build_default_counts, build_text_import};

fn create_database(fixture: &Fixture) -> Connection {
    fixture.create_database(
        ".openclaw/agents/main/agent/openclaw-agent.sqlite",
        "CREATE TABLE session_windows (session_id, session_key, spawned_by);
         CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd, created_at,
                                         PRIMARY KEY (session_id, seq));",
    )
}

/// Inserts the entries of `log`, compressing every other one.
fn insert_entries(database: &Connection, log: &OmpLog) {
    for (entry, seq) in log.to_jsonl().lines().zip(0..) {
        let compressed = (seq % 2 == 1).then(|| zstd::encode_all(entry.as_bytes(), 1).unwrap());
        let row = params![
            log.id(),
            seq,
            compressed.is_none().then_some(entry),
            compressed
        ];
        database
            .execute(
                "INSERT OR IGNORE INTO transcript_events VALUES (?, ?, ?, ?, 1)",
                row,
            )
            .unwrap();
    }
}

#[test]
fn session_migrated_to_database_counts_once() {
    let fixture = Fixture::new();
    let log = OmpLog::new(1).add_prompt("Go.").add_failing_command("make");
    fixture.write_file(
        format!(".openclaw/agents/main/sessions/{}.jsonl", log.id()),
        log.to_jsonl(),
    );
    fixture.import_logs();
    let database = create_database(&fixture);
    for (log, request_count) in [
        (log.clone().add_reply("One."), 2),
        (log.add_reply("One.").add_reply("Two."), 3),
    ] {
        insert_entries(&database, &log);
        fixture.import_logs();
        assert_eq!(fixture.get_counts(), build_default_counts(request_count, 1));
    }
}

#[test]
fn imports_only_transcripts_including_reset_deleted_and_legacy() {
    let fixture = Fixture::new();
    let paths = [
        ".openclaw/agents/main/sessions/a.jsonl.reset.2026-03-01T11-00-00.000Z",
        ".openclaw-work/agents/main/sessions/b.jsonl.deleted.2026-03-01T11-00-00.000Z",
        ".clawdbot/agents/main/sessions/c.jsonl",
        ".openclaw/agents/main/sessions/d.trajectory.jsonl",
        ".openclaw/agents/main/agent/codex-home/sessions/e.jsonl",
    ];
    for (path, number) in paths.iter().zip(1..) {
        fixture.write_file(path, OmpLog::new(number).add_reply("Hi.").to_jsonl());
    }
    fixture.import_logs();
    assert_eq!(
        fixture.export_sorted_rows("session", "session"),
        [1, 2, 3].map(format_session_id)
    );
}

#[test]
fn spawned_session_parent_is_preceding_session_window() {
    let fixture = Fixture::new();
    let database = create_database(&fixture);
    for (number, key, spawned_by) in [
        (1, "main", None),
        (2, "main", None),
        (3, "sub", Some("main")),
        (4, "main", None),
    ] {
        let row = params![format_session_id(number), key, spawned_by];
        database
            .execute("INSERT INTO session_windows VALUES (?, ?, ?)", row)
            .unwrap();
    }
    insert_entries(&database, &OmpLog::new(3).add_reply("Hi."));
    fixture.import_logs();
    assert_eq!(
        fixture.export_rows("session", "parent"),
        [format_session_id(2)]
    );
}

#[test]
fn skips_only_corrupt_or_empty_rows() {
    let fixture = Fixture::new();
    let database = create_database(&fixture);
    insert_entries(
        &database,
        &OmpLog::new(1)
            .add_reply("One.")
            .add_reply("Two.")
            .add_reply("Three."),
    );
    let corruption_sql = "UPDATE transcript_events SET event_zstd = x'0102' WHERE seq = 1;
                  UPDATE transcript_events SET event_json = NULL WHERE seq = 2";
    database.execute_batch(corruption_sql).unwrap();
    let warnings = fixture.try_import(build_text_import()).unwrap().warnings;
    assert!(
        warnings[0].contains("line 2") && warnings[0].contains("line 3"),
        "{warnings:?}"
    );
    assert_eq!(fixture.get_counts(), build_default_counts(1, 0));
}
