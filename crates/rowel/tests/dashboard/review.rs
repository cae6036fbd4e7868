//! The Review section over HTTP.

use serde_json::json;

use crate::fixture::TestRepository;
use crate::http_client::DashboardClient;
use crate::shell::RowelRunner;

pub const QUESTION_CASE: &str = r"0001.implement.1) printf 'QUESTION: Which rate?\n1. Seven\n2. Nineteen\nI prefer the second.\n' ;;";
const TASK_PAGE: &str = "/task-review?id=0001";

#[track_caller]
fn assert_contains(text: &str, expected_parts: &[&str]) {
    for expected in expected_parts {
        assert!(
            text.contains(expected),
            "{expected} is not in: {text:.6000}"
        );
    }
}

fn encode_field(name: &str, value: &str) -> String {
    format!(
        "{name}={}",
        String::from_iter(value.bytes().map(|byte| format!("%{byte:02x}")))
    )
}

/// Creates a repository with the files of `base_script`, and merges one task that runs `script`.
pub fn merge_task(base_script: &str, script: &str) -> TestRepository {
    let repository = TestRepository::new(1, &format!("0001.implement.1) {script}; succeed ;;"));
    repository.commit_script(base_script);
    repository.run_json_with_code(0, "feature run A");
    repository
}

#[test]
fn all_pages_show_the_state_on_the_branch() {
    let repository = TestRepository::new(2, QUESTION_CASE);
    repository.run_json_with_code(4, "feature run A");
    let client = DashboardClient::start(&repository);
    for (path, expected_parts) in [
        ("/", &["Needs you 1 question, 1 unreviewed feature"][..]),
        (
            "/review",
            &[
                "Which rate? 1. Seven 2. Nineteen",
                "I prefer the second.",
                "1 task to review on rowel/A",
            ],
        ),
        ("/runs", &["feature run A · 1 parked, 1 merged on rowel/A"]),
        (
            "/plan",
            &[
                "blocked 1 Part 1 0001 parked on rowel/A",
                "done 1 Part 2 0002 merged on rowel/A",
            ],
        ),
        (
            "/plan-file?id=0002",
            &["merged on rowel/A", "Review its work"],
        ),
        ("/feature-run?id=A", &["Merged 1 of 2 tasks", "Parked 1"]),
        (
            "/task-review?id=0002",
            &["Verdict PASS", "Checks 1 of 1", "0002.txt added +1"],
        ),
    ] {
        assert_contains(&client.get_text(path), expected_parts);
    }
    assert!(!client.get_text("/plan-file?id=0002").contains("rowel next"));
}

#[test]
fn answer_is_sent_once_and_only_to_the_question_shown() {
    let second_question = "0001.implement.2) echo 'QUESTION: Rounded?' ;;";
    let repository = TestRepository::new(1, &format!("{QUESTION_CASE} {second_question}"));
    repository.run_json_with_code(4, "feature run A");
    let client = DashboardClient::start(&repository);
    let [form, stale_form] = [(); 2].map(|()| client.load_form("/review", "answer-task"));
    let empty = client.post("/review", &format!("{form}&option=&text=+"));
    assert_eq!(empty.status, 400);
    assert_contains(&empty.body, &["the answer is empty"]);
    for _ in 0..2 {
        let response = client.post(
            "/review",
            &format!("{form}&option=2.+Nineteen&text=Per+line"),
        );
        let text = client.get_result_text("/review", &response);
        assert_contains(
            &text,
            &[
                "The answer for 0001 is stored",
                "answer pending",
                "Resume A",
            ],
        );
    }

    repository.run_json_with_code(4, "feature run A");
    let stale = client.post("/review", &format!("{stale_form}&option=&text=Zero"));
    assert_eq!(stale.status, 409);
    assert_contains(
        &stale.body,
        &["Rounded?", "has been answered or has changed", "Zero"],
    );
    assert_contains(
        &repository.read_record("prompt.0001.implement.2"),
        &["Per line"],
    );
    let decisions = client.get_text(TASK_PAGE);
    assert_eq!(
        decisions.matches("Answer applied").count(),
        1,
        "{decisions}"
    );
    assert!(!decisions.contains("Zero"), "{decisions}");
}

#[test]
fn parked_task_shows_its_failed_check_and_accepts_guidance_once() {
    let cases = "0001.implement.[123]) echo broken > rate.txt; succeed ;; 0001.implement.4) rm rate.txt; succeed ;;";
    let repository = TestRepository::new(1, cases);
    repository.run_json_with_code(4, "feature run A");
    let client = DashboardClient::start(&repository);
    assert_contains(
        &client.get_text(TASK_PAGE),
        &[
            "Checks 0 of 1",
            "rate.txt:broken",
            "not accepted",
            "Not merged yet.",
        ],
    );
    let stale_form = client.load_form("/review", "guide-task");
    assert_eq!(
        client
            .submit_form("/review", "guide-task", "text=Delete+it")
            .status,
        303
    );
    assert_eq!(
        client
            .post("/review", &format!("{stale_form}&text=Keep+it"))
            .status,
        409
    );
    repository.run_json_with_code(0, "feature run A");
    let prompt = repository.read_record("prompt.0001.implement.4");
    assert!(
        prompt.contains("Delete it") && !prompt.contains("Keep it"),
        "{prompt}"
    );
}

#[test]
fn refused_start_keeps_its_input_and_starts_nothing() {
    const PAGE: &str = "/feature-run?id=A";
    let repository = TestRepository::new(1, QUESTION_CASE);
    let client = DashboardClient::start(&repository);
    let form = client.load_form(PAGE, "start-feature");
    for (input, expected_parts) in [
        (
            "budget=much&until=8h",
            ["invalid budget", "value=\"much\"", "value=\"8h\""],
        ),
        (
            "budget=5&until=2020-01-01",
            ["invalid deadline", "value=\"5\"", "value=\"2020-01-01\""],
        ),
        (
            "budget=5&parallel=0",
            ["invalid number of tasks", "value=\"5\"", "value=\"0\""],
        ),
    ] {
        let response = client.post(PAGE, &format!("{form}&{input}"));
        assert_eq!(response.status, 400, "{input}");
        assert_contains(&response.body, &expected_parts);
    }
    assert_eq!(repository.list_calls("0001"), "");

    repository.run_json_with_code(4, "feature run A");
    let stale = client.post(PAGE, &form);
    assert_eq!(stale.status, 409);
    assert_contains(&stale.body, &["another run of A has started"]);
    assert_eq!(repository.run_json("feature status A")["running"], false);
}

#[test]
fn killed_run_is_interrupted_and_its_stop_form_is_refused() {
    let repository = TestRepository::new(1, "0001.implement.1) block ;;");
    let running = repository.start_and_wait_for_block("feature run A");
    let client = DashboardClient::start(&repository);
    assert_contains(
        &client.get_text("/review"),
        &["Building", "Part 1 implement", "Last activity"],
    );
    assert_contains(&client.get_text("/plan"), &["0001 running on rowel/A"]);
    let form = client.load_form("/review", "stop-feature");
    drop(running);
    rowel_testkit::net::wait_until("the run is interrupted", || {
        client.get_text("/review").contains("Shop interrupted")
    });
    assert_contains(&client.get_text("/plan"), &["0001 stopped on rowel/A"]);
    assert_eq!(client.post("/review", &form).status, 409);
}

#[test]
fn rejection_and_revert_of_an_earlier_diff_are_refused() {
    let repository = merge_task(":", "echo 'let rate = 7' > cart.ts");
    let client = DashboardClient::start(&repository);
    let stale_forms = ["reject-task", "revert-task"].map(|kind| client.load_form(TASK_PAGE, kind));
    repository
        .run_rowel("task reject 0001 --comment Again")
        .expect_success();
    repository.run_json_with_code(0, "feature run A");
    for form in stale_forms {
        let response = client.post(TASK_PAGE, &format!("{form}&text=Too+late"));
        assert_eq!(response.status, 409);
        assert_contains(&response.body, &["has changed since you began"]);
    }
    assert_eq!(repository.list_branch_files(), "0001.txt README cart.ts");

    let comment = json!({"path": "cart.ts", "side": "new", "line": 9, "source": "var old", "revision": "0", "text": "Use let"});
    let input = encode_field("line-comments", &json!([comment]).to_string());
    assert_eq!(
        client.submit_form(TASK_PAGE, "reject-task", &input).status,
        303
    );
    repository.run_json_with_code(0, "feature run A");
    let prompt = repository.read_record("prompt.0001.implement.3");
    assert_contains(
        &prompt,
        &["cart.ts, in an earlier version", "> var old", "Use let"],
    );
    assert!(
        !prompt.contains("cart.ts:9") && !prompt.contains("Too late"),
        "{prompt}"
    );
}

#[test]
fn diff_shows_each_kind_of_file() {
    let base_script = r"printf 'a\nb\nc\nd\ne\nf\n' > old.go; mkdir tests; echo 1 > tests/cart.py; printf 'x\r\ny\r\n' > dos.bat
        echo same > ending.md; echo last > newline.md; echo : > run.sh";
    let script = r"mv old.go new.go; echo 'var g' >> new.go; rm tests/cart.py; printf 'x\r\nz\r\n' > dos.bat
        printf 'same\r\n' > ending.md; printf last > newline.md; chmod +x run.sh; printf '\0\1' > logo.png; : > empty
        printf 'caf\351\n' > latin.md; printf '%03000d\n' 0 > long.md; echo '<img src=x>' > '<b>.md'";
    let repository = merge_task(base_script, script);
    let client = DashboardClient::start(&repository);
    let expected_parts = [
        "old.go → new.go renamed +1",
        "tests/cart.py deleted test-deleted −1",
        "dos.bat CRLF +1 −1",
        "same same CR",
        "The file loses its final newline.",
        "The mode changes from 100644 to 100755. The content is unchanged.",
        "logo.png added binary",
        "The file is empty.",
        "caf\u{fffd}",
        "… 1,000 more characters",
        "&lt;b&gt;.md",
    ];
    assert_contains(&client.get_text(TASK_PAGE), &expected_parts);
    let body = client.get(TASK_PAGE).body;
    assert_contains(&body, &["<span class=\"keyword\">var</span> g"]);
    assert!(!body.contains("<img src=x") && !body.contains(" style="));
}

#[test]
fn file_above_the_line_limit_has_pages_of_its_own() {
    let script = "n=0; while [ $n -lt 10001 ]; do n=$((n + 1)); echo \"row $n.\"; done > rows.dat";
    let repository = merge_task(":", script);
    let client = DashboardClient::start(&repository);
    let count_lines = |query: &str| {
        client
            .get(&format!("{TASK_PAGE}{query}"))
            .body
            .matches("class=\"diff-line")
            .count()
    };
    assert_contains(
        &client.get_text(TASK_PAGE),
        &["Show its 10,001 lines", "try 1"],
    );
    assert_eq!(
        ["", "&file=rows.dat", "&file=rows.dat&lines=10000"].map(count_lines),
        [1, 10_000, 1]
    );
    assert_eq!(client.get(&format!("{TASK_PAGE}&file=lost")).status, 404);
}

#[test]
fn unknown_ids_are_not_found() {
    let repository = TestRepository::new(1, "");
    let client = DashboardClient::start(&repository);
    for path in [
        "/feature-run?id=Z",
        "/feature-run?id=..%2F",
        "/task-review?id=0009",
        "/task-review?id=lost",
        "/plan-file?id=0009",
        "/plan-file?id=Z",
        "/plan-tasks?feature=Z",
    ] {
        assert_eq!(client.get(path).status, 404, "{path}");
    }
    assert_contains(
        &client.get_text(TASK_PAGE),
        &["No run has started this task"],
    );
}

#[test]
fn review_works_with_a_corrupt_state_database() {
    let repository = TestRepository::new(2, QUESTION_CASE);
    repository.run_json_with_code(4, "feature run A");
    std::fs::write(
        repository.get_data_path("state.db"),
        "not a database".repeat(100),
    )
    .unwrap();
    let client = DashboardClient::start(&repository);
    assert_contains(&client.get_text("/review"), &["Which rate?", "state.db"]);
    assert_contains(
        &client.get_text("/task-review?id=0002"),
        &["0002.txt added"],
    );
}
