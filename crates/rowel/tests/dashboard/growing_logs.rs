//! An open transcript follows the log of each kind of agent.

use std::fs::{self, File};
use std::io::Write;

use rowel_testkit::{CodexLog, TempHome, format_json_lines};
use rusqlite::{Connection, params};
use serde_json::json;

use crate::chromium::open_dashboard;

const PROMPT: &str = "Count the jars";
const START_MS: i64 = 1_772_355_600_000;

fn format_reply(number: i64) -> String {
    format!("Jar number {number}.")
}

/// Opens the session of `home`, and calls `append_reply` with 1, 2 and so on.
fn check_page_follows_log(home: &TempHome, mut append_reply: impl FnMut(i64)) {
    append_reply(1);
    let (browser, _serve) = open_dashboard(home, "Sessions");
    browser.activate_control(PROMPT);
    browser.wait_for_text(&format_reply(1));
    browser.wait_for_status("live");
    (2..=40).for_each(&mut append_reply);
    browser.wait_for_text(&format_reply(40));
    browser.evaluate_script("scrollTo(0, document.documentElement.scrollHeight)");
    (41..=50).for_each(&mut append_reply);
    browser.wait_for_condition(
        "(row => row.innerText.includes('number 50.') && row.getBoundingClientRect().bottom < innerHeight)\
         (document.querySelector('.transcript > :last-child'))",
    );
    let reply_count = "document.querySelector('.transcript').innerText.match(/Jar number/g).length";
    assert_eq!(browser.evaluate_script(reply_count), 50);
}

#[test]
#[ignore = "needs Chromium"]
fn page_follows_codex_log() {
    let home = TempHome::new();
    let path = home.add_log(&CodexLog::new(1).add_prompt(PROMPT));
    // Codex keeps its log open, and appends to it.
    let mut file = File::options().append(true).open(&path).unwrap();
    let scratch_home = TempHome::new();
    check_page_follows_log(&home, |count| {
        let log = (1..=count).fold(CodexLog::new(1).add_prompt(PROMPT), |log, number| {
            log.add_reply(&format_reply(number))
        });
        let bytes = fs::read(scratch_home.add_log(&log)).unwrap();
        let written_byte_count = file.metadata().unwrap().len() as usize;
        file.write_all(&bytes[written_byte_count..]).unwrap();
    });
}

#[test]
#[ignore = "needs Chromium"]
fn page_follows_gemini_log() {
    let home = TempHome::new();
    let format_time = |second: i64| format!("2026-03-01T09:00:{second:02}.000Z");
    let head = [
        json!({"sessionId": "41f7bb98-4dbe-4858-bc76-8a8deb7852ff", "projectHash": "0", "startTime": format_time(0), "kind": "main"}),
        json!({"id": "prompt", "timestamp": format_time(0), "type": "user", "content": [{"text": PROMPT}]}),
    ];
    let path = home.write_file(
        ".gemini/tmp/shop/chats/session-2026-03-01T09-00-41f7bb98.jsonl",
        format_json_lines(&head),
    );
    check_page_follows_log(&home, |number| {
        let tokens =
            json!({"input": 100, "output": 5, "cached": 0, "thoughts": 0, "tool": 0, "total": 105});
        let records = [
            json!({"id": format!("reply-{number}"), "timestamp": format_time(number), "type": "gemini",
                   "content": format_reply(number), "tokens": tokens, "model": "gemini-2.5-pro"}),
            json!({"$set": {"lastUpdated": format_time(number)}}),
        ];
        let mut file = File::options().append(true).open(&path).unwrap();
        file.write_all(format_json_lines(&records).as_ref())
            .unwrap();
    });
}

#[test]
#[ignore = "needs Chromium"]
fn page_follows_opencode_database() {
    let home = TempHome::new();
    // While OpenCode runs, its commits are only in the write-ahead log.
    let database =
        Connection::open(home.write_file(".local/share/opencode/opencode.db", "")).unwrap();
    database
        .execute_batch(&format!(
            "PRAGMA journal_mode = wal;
             CREATE TABLE session (id PRIMARY KEY, parent_id, directory, time_created);
             CREATE TABLE message (id PRIMARY KEY, session_id, time_created, time_updated, data);
             CREATE TABLE part (id PRIMARY KEY, message_id, session_id, data);
             INSERT INTO session VALUES ('ses_a', NULL, '/shop', {START_MS});"
        ))
        .unwrap();
    let add_message = |number: i64, role: &str, text: &str| {
        let (id, time) = (format!("msg_{number:02}"), START_MS + number * 1000);
        let tokens =
            json!({"input": 100, "output": 5, "reasoning": 0, "cache": {"read": 0, "write": 0}});
        let message = json!({"role": role, "modelID": "gpt-5", "time": {"created": time, "completed": time}, "tokens": tokens});
        let part = json!({"type": "text", "text": text});
        let transaction = database.unchecked_transaction().unwrap();
        let insert_message = "INSERT INTO message VALUES (?1, 'ses_a', ?2, ?2, ?3)";
        transaction
            .execute(insert_message, params![id, time, message.to_string()])
            .unwrap();
        let insert_part = "INSERT INTO part VALUES (?1, ?1, 'ses_a', ?2)";
        transaction
            .execute(insert_part, params![id, part.to_string()])
            .unwrap();
        transaction.commit().unwrap();
    };
    add_message(0, "user", PROMPT);
    check_page_follows_log(&home, |number| {
        add_message(number, "assistant", &format_reply(number))
    });
}
