//! The morning review in Chromium, with scripted agents.

use rowel_testkit::net::wait_until;
use serde_json::json;

use crate::chromium::{Chromium, ENTER, open_dashboard};
use crate::fixture::TestRepository;
use crate::http_client::{CONFIRM_WORKFLOW, run_workflow_until_paused};
use crate::review::{QUESTION_CASE, merge_task};
use crate::shell::RowelRunner;

const ARROW_DOWN: &str = "\u{e015}";
const CART_SCRIPT: &str = r"printf 'const rate = 7;\nconst unit = 1;\n' > cart.ts";

/// Ends a detached run, which would outlive a failed test.
struct RunGuard<'g>(&'g TestRepository);

impl Drop for RunGuard<'_> {
    fn drop(&mut self) {
        self.0.run_rowel("feature stop A");
    }
}

fn type_text(browser: &Chromium, label: &str, text: &str) {
    browser.send_keys(&format!("//textarea[@aria-label='{label}']"), text);
}

fn add_line_comment(browser: &Chromium, path: &str, line: usize, text: &str) {
    browser.send_keys(
        &format!("//details[@data-path='{path}']//button[@data-new='{line}']"),
        ENTER,
    );
    type_text(browser, &format!("Comment on {path}:{line}"), text);
}

fn get_focused_value(browser: &Chromium) -> serde_json::Value {
    browser.evaluate_script("document.activeElement.value")
}

fn reload_page(browser: &Chromium) {
    browser.evaluate_script("window.isOldPage = true");
    browser.send_devtools_command("Page.reload", json!({}));
    browser.wait_for_condition("!window.isOldPage && document.readyState === 'complete'");
}

#[track_caller]
fn wait_for_prompt(repository: &TestRepository, name: &str, expected: &str) {
    wait_until(&format!("the prompt {name} contains {expected}"), || {
        repository
            .read_record(&format!("prompt.{name}"))
            .contains(expected)
    });
}

#[test]
#[ignore = "needs Chromium"]
fn feature_is_started_answered_steered_stopped_corrected_and_reverted() {
    let cases = format!(
        "{QUESTION_CASE} 0002.implement.1) wait_for gate open; {CART_SCRIPT}; succeed ;;
         0002.implement.2) sed -i s/7/19/ cart.ts; succeed ;; 0003.implement.[12]) block ;;"
    );
    let repository = TestRepository::new(3, &cases).with_priced_agents();
    let fingerprint = repository.get_checkout_fingerprint();
    let _guard = RunGuard(&repository);
    let (browser, _serve) = open_dashboard(&repository, "Review");
    browser.activate_control("Shop");
    browser.fill_field("Parallel tasks of A", "3");
    browser.fill_field("Deadline of A", "2h");
    browser.submit_field("Budget of A", "five");
    browser.wait_for_text("invalid budget \"five\"");
    browser.submit_field("Budget of A", "5");
    browser.wait_for_text("The run of A has started");
    browser.wait_for_text("$0.01 of $5.00");
    let status = repository.run_json("feature status A");
    assert!(
        status["parallel"] == 3 && status["deadline"].is_string(),
        "{status:#}"
    );

    browser.activate_control("Overview");
    browser.activate_control("1 question");
    browser.wait_for_text("Which rate? 1. Seven 2. Nineteen None of these I prefer the second.");
    browser.send_keys("//input[@value='2. Nineteen']", " ");
    type_text(&browser, "Answer to 0001", "Round");
    repository.write_file("records/gate", "open");
    browser.wait_for_text("Merged 1 of 3");
    assert_eq!(get_focused_value(&browser), "Round");
    type_text(&browser, "Answer to 0001", " down.");
    browser.activate_control("Send the answer to 0001");
    wait_for_prompt(&repository, "0001.implement.2", "Round down.");
    browser.wait_for_text("Merged 2 of 3");

    browser.activate_control("Steer or stop 0003");
    type_text(&browser, "Instruction for 0003", "Use integers.");
    browser.activate_control("Send the instruction to 0003");
    browser.wait_for_text("continues with your instruction");
    wait_for_prompt(&repository, "0003.implement.2", "Use integers.");
    browser.activate_control("Stop the run of A");
    browser.wait_for_text("The run of A has stopped");
    browser.wait_for_text("2 tasks to review on rowel/A");

    browser.activate_control("Part 2");
    browser.wait_for_text("Verdict PASS");
    add_line_comment(&browser, "cart.ts", 1, "The rate is 19.");
    add_line_comment(&browser, "cart.ts", 2, "Name the unit.");
    type_text(&browser, "Comment on 0002", "Almost.");
    browser.wait_for_text("Reject 0002 2 line comments");
    browser.activate_control("Reject 0002");
    browser.wait_for_text("rejection pending");
    assert_eq!(
        browser.evaluate_script(
            "localStorage.length + document.querySelectorAll('.line-comment').length"
        ),
        0
    );
    browser.activate_control("Resume A");
    for expected in [
        "Almost.",
        "cart.ts:1",
        "const rate = 7;",
        "The rate is 19.",
        "Name the unit.",
    ] {
        wait_for_prompt(&repository, "0002.implement.2", expected);
    }
    browser.wait_for_text("const rate = 19;");
    wait_until("the run has ended", || {
        repository.run_json("feature status A")["running"] == false
    });
    assert_eq!(repository.list_branch_statuses(), "done done done");

    browser.wait_for_text("As merged on rowel/A");
    browser.activate_control("Revert this task");
    assert!(repository.list_branch_files().contains("cart.ts"));
    browser.activate_control("Yes, revert 0002");
    browser.wait_for_text("0002 is reverted on rowel/A");
    assert_eq!(repository.list_branch_files(), "0001.txt 0003.txt README");
    assert_eq!(repository.get_checkout_fingerprint(), fingerprint);
}

#[test]
#[ignore = "needs Chromium"]
fn line_comments_survive_a_reload_and_a_newer_diff() {
    let filler = "n=0; while [ $n -lt 99 ]; do n=$((n + 1)); echo $n; done > a.dat";
    let repository = merge_task(":", &format!("{filler}; {CART_SCRIPT}"));
    repository.set_cases(r"0001.implement.2) printf '// VAT\nconst rate = 7;\nconst unit = 100;\n' > cart.ts; succeed ;;");
    let (browser, _serve) = open_dashboard(&repository, "Review");
    browser.activate_control("Part 1");
    browser.send_keys(
        "//details[@data-path='cart.ts']//button[@data-new='1']",
        &format!("{ARROW_DOWN}{ENTER}"),
    );
    type_text(&browser, "Comment on cart.ts:2", "In cents?");
    reload_page(&browser);
    add_line_comment(&browser, "cart.ts", 1, "Too low");
    type_text(&browser, "Comment on 0001", "Almost.");
    type_text(&browser, "Comment on cart.ts:1", ".");
    let get_field_top = || {
        browser
            .evaluate_script("document.activeElement.getBoundingClientRect().top")
            .as_f64()
            .unwrap()
    };
    let field_top = get_field_top();

    repository
        .run_rowel("task reject 0001 --comment Again")
        .expect_success();
    browser.wait_for_text("rejection pending");
    assert_eq!(get_focused_value(&browser), "Too low.");
    assert!(
        (get_field_top() - field_top).abs() < 2.0,
        "{field_top} became {}",
        get_field_top()
    );
    repository.run_json_with_code(0, "feature run A");
    browser.wait_for_text("As merged on rowel/A");
    browser.wait_for_text("const rate = 7; cart.ts:2 pending");
    browser.wait_for_text("cart.ts:2 on an earlier diff Remove const unit = 1;");
    assert_eq!(get_focused_value(&browser), "Too low.");

    browser.activate_control("Reject 0001");
    browser.wait_for_text("has changed since you began");
    browser.activate_control("Reject 0001");
    browser.wait_for_text("The comment for 0001 is stored");
    repository.run_json_with_code(0, "feature run A");
    let prompt = repository.read_record("prompt.0001.implement.3");
    for expected in [
        "Almost.",
        "cart.ts:2",
        "Too low.",
        "in an earlier version",
        "In cents?",
    ] {
        assert!(prompt.contains(expected), "{expected} is not in: {prompt}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn paused_workflow_is_answered_and_other_agent_is_stopped() {
    let repository = TestRepository::new(0, "..*) block ;;");
    run_workflow_until_paused(&repository, CONFIRM_WORKFLOW);
    let mut agent = repository.start_and_wait_for_block("agent run Count --agent low");
    let (browser, _serve) = open_dashboard(&repository, "Review");
    browser.wait_for_text("1 paused workflow");
    browser.activate_control("yes");
    browser.wait_for_text("Nothing needs you");
    browser.activate_control("Steer or stop");
    browser.activate_control("Stop the agent");
    browser.wait_for_text("has stopped");
    assert_eq!(agent.0.wait().unwrap().code(), Some(1));
    browser.wait_for_text("Nothing to review");
}

#[test]
#[ignore = "needs Chromium"]
fn review_pages_escape_text_and_fit_each_width() {
    const OVERFLOWING_ELEMENTS: &str = "[document.documentElement, ...document.querySelectorAll('.card, .diff-file')]\
        .filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText.slice(0, 40))";
    const INJECTED_ELEMENT_COUNT: &str =
        "document.querySelectorAll('main :is(img, script, [onerror], [style])').length";
    let text = format!("<img src=x onerror=f()>{}", "w".repeat(150));
    let cases = format!(
        r"0001.implement.1) echo '{text}' > '{text}.ts'; printf 'QUESTION: {text}\n- {text}\n- No\n' ;;"
    );
    let repository = TestRepository::new(0, &cases);
    repository.add_task(&format!("Task {text}"));
    repository.commit_script(":");
    repository.run_json_with_code(4, "feature run A");
    let (browser, _serve) = open_dashboard(&repository, "Plan");
    for (link, expected_text) in [
        ("Review", "Needs you"),
        ("Shop", "Agent time"),
        ("Task <img", "Not merged yet"),
    ] {
        browser.activate_control(link);
        browser.wait_for_text(expected_text);
        browser.wait_for_text("<img src=x onerror=f()>");
        assert_eq!(browser.evaluate_script(INJECTED_ELEMENT_COUNT), 0, "{link}");
        for width in [390, 920, 1240] {
            browser.set_width(width);
            assert_eq!(
                browser.evaluate_script(OVERFLOWING_ELEMENTS),
                json!([]),
                "{link} at {width}"
            );
        }
    }
}
