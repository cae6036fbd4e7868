use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use rowel_testkit::net::wait_until;
use serde_json::{Value, json};

use crate::fixture::TestRepository;
use crate::lifecycle::{DetachedRun, QUESTION_CASE, wait_for_status};
use crate::shell::RowelRunner;

const NOTIFY_SETTINGS: &str = "[notify]\ncommand = ['sh', '-c', 'cat >> records/events']\n";

fn create_repository(task_count: usize, cases: &str, settings: &str) -> TestRepository {
    let repository = TestRepository::new(task_count, cases);
    repository.configure_executors(
        "command",
        "agent.sh",
        &format!("{NOTIFY_SETTINGS}{settings}"),
    );
    repository
}

fn list_events(repository: &TestRepository) -> Vec<Value> {
    let text = repository.read_record("events");
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn join_event_names(repository: &TestRepository) -> String {
    let events = list_events(repository);
    events
        .iter()
        .map(|event| event["event"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Starts a server that answers each request with `head`. Returns its URL, and the request bodies.
fn start_server(head: String) -> (String, mpsc::Receiver<Value>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!(
        "http://{}/topic?auth=private",
        listener.local_addr().unwrap()
    );
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut reader = BufReader::new(stream.unwrap());
            let lines = reader
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty());
            let byte_count = lines
                .filter_map(|line| line.strip_prefix("content-length: ")?.parse::<usize>().ok())
                .sum();
            let mut body = vec![0; byte_count];
            reader.read_exact(&mut body).unwrap();
            _ = sender.send(serde_json::from_slice(&body).unwrap_or_default());
            write!(
                reader.get_mut(),
                "HTTP/1.1 {head}\r\ncontent-length: 0\r\n\r\n"
            )
            .unwrap();
        }
    });
    (url, receiver)
}

#[test]
fn each_event_reaches_both_targets_once_masked_and_before_exit() {
    let (url, bodies) = start_server("200 OK".into());
    let cases =
        "0001.implement.1) printf 'QUESTION: Use DB_PASS=hunter22 here?\\n- Yes\\n- No\\n' ;;
        0002.implement.*) echo broken > 0002.txt ;;";
    let repository = create_repository(3, cases, &format!("url = '{url}'"));
    repository.run_json_with_code(4, "feature run A");
    assert_eq!(join_event_names(&repository), "question parked finished");
    let events = list_events(&repository);
    assert_eq!(bodies.try_iter().collect::<Vec<_>>(), events);
    assert_eq!(
        events[0],
        json!({
            "event": "question", "project": "shop", "feature": "A", "task": "0001",
            "text": "Use DB_PASS=[redacted] here?\n- Yes\n- No", "command": "rowel task answer 0001 \"ANSWER\"",
        })
    );
    assert_eq!(
        events[2]["text"],
        "1 merged, 2 parked on rowel/A in this run"
    );

    repository
        .run_rowel("task update 0002 cancelled")
        .expect_success();
    repository.run_json_with_code(4, "feature run A");
    assert_eq!(
        join_event_names(&repository),
        "question parked finished finished"
    );
}

#[test]
fn deadline_and_cooldown_send_limit() {
    let repository = create_repository(1, "*) exit 75 ;;", "[fallback]\ncooldown = '50m'");
    repository.run_json_with_code(1, "feature run A --until 1ms");
    assert_eq!(join_event_names(&repository), "limit finished");
    let running = repository.start_and_wait_for_record(
        "feature run A",
        "events",
        "all executors are in cooldown until",
    );
    let status = wait_for_status(&repository, Some("waiting-for-cooldown"), "running");
    assert!(status["cooldownUntil"].is_string(), "{status}");
    assert_eq!(repository.send_sigint(running), Some(1));
    assert_eq!(
        join_event_names(&repository),
        "limit finished limit finished"
    );
}

#[test]
fn waiting_run_and_waiting_workflow_send_paused() {
    let repository = create_repository(1, QUESTION_CASE, "");
    repository.write_file(
        "flow.yaml",
        "{name: release, initialState: ask, terminalStates: [end], transitions: [{from: ask, to: end}],
          states: [{id: ask, onEnter: [{kind: hitl.confirm, options: {prompt: 'Publish?'}}]}, {id: end}]}",
    );
    repository.run_json_with_code(4, "workflow run ../flow.yaml");
    let text = &list_events(&repository)[0]["text"];
    assert_eq!(
        text,
        "workflow release is paused in state ask: Publish?\n- yes\n- no\n- cancel"
    );
    let _run = DetachedRun::start(&repository, "");
    wait_until("the run pauses", || {
        repository.read_record("events").contains("parked: 0001\"")
    });
    assert_eq!(join_event_names(&repository), "paused question paused");
}

#[test]
fn failing_targets_only_warn_and_redirect_is_not_followed() {
    let (other_url, other_bodies) = start_server("200 OK".into());
    let (url, _) = start_server(format!("302 Found\r\nlocation: {other_url}"));
    let repository = TestRepository::new(1, "");
    let settings = format!("[notify]\ncommand = ['sh', '-c', 'exit 7']\nurl = '{url}'");
    repository.configure_executors("command", "agent.sh", &settings);
    let run = repository.run_rowel("feature run A");
    assert_eq!(run.code, Some(0), "{run}");
    for expected in [
        "notify.command ended with exit status: 7",
        "notify.url answered with HTTP status 302",
    ] {
        assert!(
            run.stderr.contains(expected) && !run.stderr.contains("auth=private"),
            "{run}"
        );
    }
    assert_eq!(other_bodies.try_iter().count(), 0);
}

#[test]
fn doctor_validates_targets_and_project_cannot_name_them() {
    let repository = TestRepository::new(1, "");
    for (setting, expected) in [
        (
            "command = 'notify-me'",
            "notify.command must be [\"program\"",
        ),
        (
            "command = ['notify-me']",
            "program `notify-me` was not found",
        ),
        (
            "url = 'ntfy.example/topic'",
            "notify.url must be http(s)://HOST",
        ),
    ] {
        repository.configure_executors("command", "agent.sh", &format!("[notify]\n{setting}"));
        let report = repository.run_json_with_code(1, "doctor");
        let mut checks = report["checks"].as_array().unwrap().iter();
        assert!(
            checks.any(|check| check["detail"].as_str().unwrap().contains(expected)),
            "{report}"
        );
    }
    repository.configure_executors("command", "agent.sh", "");
    repository.write_file("shop/.rowel/config.toml", NOTIFY_SETTINGS);
    let run = repository.run_rowel("feature run A");
    assert!(
        run.code == Some(2) && run.stderr.contains("unknown key `notify`"),
        "{run}"
    );
}
