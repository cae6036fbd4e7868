//! A malformed line is reported and skipped alone; an unknown format is an error, never zero usage.

use rowel_core::Agent;
use rowel_history::Error;
use rowel_testkit::{ClaudeLog, LogBuilder, OmpLog};

use crate::fixture::{Fixture, build_default_counts, build_text_import};

const LOG_PATHS: [(Agent, &str); 12] = [
    (Agent::Claude, ".claude/projects/p/a.jsonl"),
    (Agent::Codex, ".codex/sessions/a.jsonl"),
    (Agent::Gemini, ".gemini/tmp/p/chats/session-a.jsonl"),
    (Agent::OpenCode, ".local/share/opencode/opencode.db"),
    (
        Agent::OpenCode,
        ".local/share/opencode/storage/message/ses_a/msg_a.json",
    ),
    (Agent::Pi, ".pi/agent/sessions/p/a.jsonl"),
    (Agent::Omp, ".omp/agent/sessions/p/a.jsonl"),
    (
        Agent::OpenClaw,
        ".openclaw/agents/main/agent/openclaw-agent.sqlite",
    ),
    (Agent::Grok, ".grok/sessions/p/a/updates.jsonl"),
    (
        Agent::Antigravity,
        ".gemini/antigravity-cli/brain/a/.system_generated/logs/transcript.jsonl",
    ),
    (
        Agent::Antigravity,
        ".gemini/antigravity-cli/conversations/a.db",
    ),
    (Agent::Dsh, ".dsh/sessions/p/a/session.v9.jsonl"),
];

#[test]
fn corrupt_line_is_reported_by_import_and_later_queries() {
    let fixture = Fixture::new();
    let log = ClaudeLog::new(1)
        .add_reply("One.")
        .add_reply("Two.")
        .add_reply("Three.");
    let mut lines: Vec<_> = log
        .to_jsonl()
        .lines()
        .map(|line| format!("{line}\n"))
        .collect();
    lines[1] = format!("{}\n", &lines[1][..60]);
    let path = fixture.write_file(log.path(), lines.concat());
    let warning = [format!("{}: skipped line 2 (truncated)", path.display())];
    assert_eq!(
        fixture.try_import(build_text_import()).unwrap().warnings,
        warning
    );
    assert_eq!(
        (fixture.get_counts(), fixture.analyze_usage(&[]).warnings),
        (build_default_counts(2, 0), warning.to_vec())
    );

    fixture.add_log(&log);
    fixture.import_logs();
    assert_eq!(
        (fixture.get_counts(), fixture.analyze_usage(&[]).warnings),
        (build_default_counts(3, 0), vec![])
    );
}

#[test]
fn unknown_format_fails_on_every_import() {
    for (source, path) in LOG_PATHS {
        for content in [
            "{\"type\":\"novel\",\"spent\":5}\n".repeat(3),
            "plain words\n".repeat(20),
        ] {
            let fixture = Fixture::new();
            fixture.write_file(path, &content);
            for _ in 0..2 {
                let result = fixture
                    .try_import(build_text_import())
                    .unwrap()
                    .check_formats_recognized(&[]);
                assert!(
                    matches!(result, Err(Error::UnrecognizedFormat { agent, .. }) if agent == source),
                    "{path}"
                );
            }
        }
    }
}

#[test]
fn accepts_empty_log() {
    let fixture = Fixture::new();
    for (_, path) in LOG_PATHS {
        fixture.write_file(path, "");
    }
    fixture.write_file(".gemini/tmp/p/chats/session-b.json", "");
    fixture.write_file(".dsh/sessions/p/b/session.v4.jsonl.zstd", "");
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(0, 0));
}

#[test]
fn unknown_format_does_not_block_other_sources() {
    let fixture = Fixture::new();
    fixture.write_file(".codex/sessions/a.jsonl", "plain words\n");
    fixture.add_log(&OmpLog::new(1).add_reply("Hi."));
    assert!(
        fixture
            .try_import(build_text_import())
            .unwrap()
            .check_formats_recognized(&[])
            .is_err()
    );
    assert_eq!(fixture.get_counts(), build_default_counts(1, 0));
}

#[test]
fn invalid_utf8_and_missing_final_newline_lose_no_request() {
    let fixture = Fixture::new();
    let log = ClaudeLog::new(1).add_reply("One ~.").add_reply("Two ^.");
    let text = log.to_jsonl().trim_end().replace('^', "\\ud83d");
    fixture.write_file(
        log.path(),
        text.bytes()
            .map(|byte| if byte == b'~' { 0xff } else { byte })
            .collect::<Vec<_>>(),
    );
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(2, 0));
}

#[test]
fn reports_cr_line_endings() {
    for last in ["", "\n"] {
        let fixture = Fixture::new();
        let log = ClaudeLog::new(1).add_reply("One.").add_reply("Two.");
        let path = fixture.write_file(log.path(), log.to_jsonl().replace('\n', "\r") + last);
        let summary = fixture.try_import(build_text_import()).unwrap();
        let cause = "skipped line 1 (unsupported line ending CR; use LF or CRLF)";
        assert_eq!(summary.warnings, [format!("{}: {cause}", path.display())]);
        assert!(
            summary
                .check_formats_recognized(&[])
                .unwrap_err()
                .to_string()
                .ends_with(cause)
        );
    }
}
