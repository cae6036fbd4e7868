//! Logs of embedded agents, compressed logs and archives.

use std::io::Write;

use rowel_history::GroupDimension;
use rowel_testkit::{ClaudeLog, CodexLog, HomeFixture, LogBuilder, OmpLog};
use serde_json::json;

use crate::fixture::{Fixture, build_default_counts};

const COWORK_SESSION: &str =
    "Library/Application Support/Claude/local-agent-mode-sessions/org/account/local_1";

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn embedded_agent_logs_are_attributed_to_agent() {
    let claude = ClaudeLog::new(1).add_reply("Hi.");
    let codex = CodexLog::new(2).add_prompt("Go").add_reply("Hi.");
    let gemini =
        json!({"id": "a", "type": "gemini", "model": "m", "tokens": {"input": 10, "output": 100}});
    let cases = [
        (
            "claude",
            "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig/projects/p",
            claude.to_jsonl(),
        ),
        (
            "claude",
            ".config/Claude-3p/local-agent-mode-sessions/o/a/agent/s/.claude/projects/p",
            claude.to_jsonl(),
        ),
        (
            "claude",
            ".ccs/instances/work/projects/p",
            claude.to_jsonl(),
        ),
        (
            "codex",
            "Library/Developer/Xcode/CodingAssistant/codex/sessions",
            codex.to_jsonl(),
        ),
        (
            "codex",
            "Library/Caches/JetBrains/IntelliJIdea2026.2/aia/codex/archived_sessions",
            codex.to_jsonl(),
        ),
        (
            "codex",
            ".openclaw/agents/main/agent/codex-home/sessions",
            codex.to_jsonl(),
        ),
        ("gemini", ".cache/.gemini/tmp/p/chats", gemini.to_string()),
    ];
    for (source, directory, text) in cases {
        let fixture = Fixture::new();
        fixture.write_file(format!("{directory}/a.jsonl"), text);
        fixture.import_logs();
        assert_eq!(
            fixture.count_requests_by(GroupDimension::Source),
            [format!("{source}=1")],
            "{directory}"
        );
    }
}

#[test]
fn cowork_session_uses_selected_directory_and_ignores_audit_log() {
    let fixture = Fixture::new();
    let log = ClaudeLog::new(1)
        .with_cwd("/sessions/calm-otter")
        .add_reply("Hi.");
    fixture.write_file(
        format!("{COWORK_SESSION}/.claude/projects/p/a.jsonl"),
        log.to_jsonl(),
    );
    fixture.write_file(
        format!("{COWORK_SESSION}/audit.jsonl"),
        ClaudeLog::new(2).add_reply("Hi.").to_jsonl(),
    );
    fixture.write_file(
        format!("{COWORK_SESSION}.json"),
        r#"{"userSelectedFolders": ["/home/dev/shop"]}"#,
    );
    fixture.import_logs();
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Project),
        ["/home/dev/shop=1"]
    );
}

#[test]
fn compressed_log_matches_uncompressed_log() {
    let homes = [
        "captured-claude",
        "captured-codex",
        "captured-gemini",
        "captured-omp",
        "invented-grok",
    ];
    for (index, home) in homes.into_iter().enumerate() {
        let plain = Fixture::new();
        let compressed = Fixture::new();
        for (path, bytes) in HomeFixture::load(home).read_files() {
            plain.write_file(&path, &bytes);
            match (
                path.extension()
                    .is_some_and(|extension| extension == "jsonl"),
                index % 2,
            ) {
                (true, 0) => {
                    compressed.write_file(path.with_added_extension("gz"), compress_gzip(&bytes))
                }
                (true, _) => compressed.write_file(
                    path.with_added_extension("zst"),
                    zstd::encode_all(&*bytes, 1).unwrap(),
                ),
                (false, _) => compressed.write_file(path, bytes),
            };
        }
        plain.import_logs();
        compressed.import_logs();
        assert_eq!(compressed.get_totals(), plain.get_totals(), "{home}");
    }
}

#[test]
fn reads_omp_archive() {
    let fixture = Fixture::new();
    fixture.write_file(
        ".omp/agent/archive/sessions/p/a.jsonl.gz",
        compress_gzip(OmpLog::new(1).add_reply("Hi.").to_jsonl().as_bytes()),
    );
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(1, 0));
}

#[test]
fn reads_each_openclaw_archive_once() {
    let create_text = |number| {
        OmpLog::new(number)
            .advance_clock(number.into())
            .add_reply("Hi.")
            .to_jsonl()
    };
    let create_cold_archive = |number| {
        let text = create_text(number);
        let rows = text
            .lines()
            .map(|line| json!({"kind": "event", "row": {"event_json": line}}).to_string() + "\n");
        zstd::encode_all(rows.collect::<String>().as_bytes(), 1).unwrap()
    };
    let fixture = Fixture::new();
    let database = fixture.create_database(
        ".openclaw/agents/main/agent/openclaw-agent.sqlite",
        "CREATE TABLE session_transcript_archives (session_id, generation, encoding, archive_blob);
         CREATE TABLE session_transcript_cold_archives (session_id, generation, archive_blob);",
    );
    let insert = "INSERT INTO session_transcript_archives VALUES ('a', 'g', 'identity', ?), ('b', 'g', 'zstd', ?)";
    database
        .execute(
            insert,
            (
                create_text(1),
                zstd::encode_all(create_text(2).as_bytes(), 1).unwrap(),
            ),
        )
        .unwrap();
    let insert =
        "INSERT INTO session_transcript_cold_archives VALUES ('c', 'g', ?), ('d', 'g', NULL)";
    database.execute(insert, [create_cold_archive(3)]).unwrap();
    fixture.write_file(
        ".openclaw/agents/main/sessions/cold/d.jsonl.zst",
        create_cold_archive(4),
    );
    fixture.write_file(
        ".openclaw/agents/main/sessions/a.jsonl.reset.2026-03-02",
        create_text(1),
    );
    fixture.write_file(
        ".openclaw/agents/main/session-sqlite-import-archive/archive-tier.e.jsonl.imported-1",
        create_text(5),
    );
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(5, 0));
}

#[test]
fn reads_opencode_per_project_storage() {
    let fixture = Fixture::new();
    let storage = ".local/share/opencode/project/shop/storage/session";
    let message = json!({"role": "assistant", "time": {"created": 1_772_359_200_000_i64}, "path": {"cwd": "/shop"},
        "tokens": {"input": 10, "output": 100, "cache": {"read": 1000}}});
    fixture.write_file(format!("{storage}/message/s/m.json"), message.to_string());
    let part = json!({"type": "tool", "tool": "bash", "state": {"status": "completed"}});
    fixture.write_file(format!("{storage}/part/s/m/p.json"), part.to_string());
    fixture.import_logs();
    assert_eq!(
        (
            fixture.get_counts(),
            fixture.count_requests_by(GroupDimension::Project)
        ),
        (build_default_counts(1, 1), vec!["/shop=1".into()])
    );
}

#[test]
fn warns_about_truncated_or_unsupported_archive() {
    let bytes = compress_gzip(OmpLog::new(1).add_reply("Hi.").to_jsonl().as_bytes());
    for (name, content) in [
        ("a.jsonl.gz", &bytes[..bytes.len() - 20]),
        ("a.jsonl.xz", &bytes),
    ] {
        let fixture = Fixture::from_logs(&[OmpLog::new(2).add_reply("Hi.")]);
        fixture.write_file(format!(".omp/agent/sessions/p/{name}"), content);
        let warnings = fixture
            .try_import(crate::fixture::build_text_import())
            .unwrap()
            .warnings;
        assert!(
            matches!(&warnings[..], [warning] if warning.contains(name)),
            "{warnings:?}"
        );
    }
}
