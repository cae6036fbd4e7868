//! Live updates of an open page, which must not disturb input, focus or scroll position.

use rowel_testkit::{ClaudeLog, TempHome};
use serde_json::json;

use crate::chromium::{TAB, open_dashboard};
use crate::http_client::{CONFIRM_WORKFLOW, INPUT_WORKFLOW, run_workflow_until_paused};
use crate::shell::{RowelRunner, create_home_with_log};

#[test]
#[ignore = "needs Chromium"]
fn overview_and_transcript_update_when_logs_grow() {
    let home = create_home_with_log(
        &ClaudeLog::new(1)
            .add_prompt("Say hello")
            .add_reply("Hello."),
    );
    let (browser, _serve) = open_dashboard(&home, "Overview");
    browser.wait_for_text("Nothing found");
    let build_log = || {
        (0..5).fold(ClaudeLog::new(2).add_prompt("Fix the till"), |log, _| {
            log.add_failing_command("npm test")
        })
    };
    home.add_log(&build_log());
    browser.wait_for_text("5 tool calls");
    browser.activate_control("Failing commands");
    browser.activate_control("failed 5 times");
    browser.wait_for_text("Transcript");
    home.add_log(&build_log().add_reply("I give up."));
    browser.wait_for_text("I give up.");
}

#[test]
#[ignore = "needs Chromium"]
fn update_preserves_input_and_caret() {
    const LEFT_ARROW: &str = "\u{e012}";
    let home = TempHome::new();
    run_workflow_until_paused(&home, INPUT_WORKFLOW);
    let (browser, _serve) = open_dashboard(&home, "Runs");
    browser.fill_field("Answer to notes", &format!("abc{LEFT_ARROW}"));
    run_workflow_until_paused(&home, CONFIRM_WORKFLOW);
    browser.wait_for_text("Ship it?");
    assert_eq!(
        browser.evaluate_script(
            "[document.activeElement.value, document.activeElement.selectionStart]"
        ),
        json!(["abc", 2])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn update_that_would_discard_input_is_held() {
    const BACKSPACE: &str = "\u{e003}";
    let home = TempHome::new();
    run_workflow_until_paused(&home, INPUT_WORKFLOW);
    let (browser, _serve) = open_dashboard(&home, "Runs");
    browser.fill_field("Answer to notes", "Mine");
    home.run_rowel("workflow continue --answer Theirs")
        .expect_success();
    browser.wait_for_status("held");
    browser.activate_control("Go on");
    browser.wait_for_text("it was answered \"Theirs\"");
    assert_eq!(
        browser.evaluate_script("document.querySelector('input[name=answer]').value"),
        "Mine"
    );
    browser.fill_field("Answer to notes", BACKSPACE);
    browser.wait_for_text("notes · written done");
    browser.wait_for_status("live");
}

#[test]
#[ignore = "needs Chromium"]
fn update_preserves_focus() {
    let home = TempHome::new();
    run_workflow_until_paused(&home, CONFIRM_WORKFLOW);
    let (browser, _serve) = open_dashboard(&home, "Runs");
    browser.send_keys("//button[.='yes']", TAB);
    run_workflow_until_paused(
        &home,
        &CONFIRM_WORKFLOW.replace("Ship it?", "Drop the database?"),
    );
    browser.wait_for_text("Drop the database?");
    let focused = "document.activeElement.closest('section').querySelector('p').innerText + document.activeElement.value";
    assert_eq!(browser.evaluate_script(focused), "Ship it?no");
}

#[test]
#[ignore = "needs Chromium"]
fn page_shows_offline_after_server_stops() {
    let home = TempHome::new();
    let (browser, mut serve) = open_dashboard(&home, "Overview");
    browser.wait_for_text("live");
    serve.shut_down();
    browser.wait_for_text("offline");
}

#[test]
#[ignore = "needs Chromium"]
fn expired_login_shows_locked_until_new_login() {
    let home = TempHome::new();
    let (browser, serve) = open_dashboard(&home, "Plan");
    browser.wait_for_text("This project has no plan");
    browser.wait_for_text("live");
    browser.send_devtools_command("Network.clearBrowserCookies", json!({}));
    browser.evaluate_script("dispatchEvent(new Event('visibilitychange'))");
    browser.wait_for_text("locked: open the new link");
    home.run_rowel("task create Weigh").expect_success();
    browser.evaluate_script(&format!(
        "fetch('{}').then((reply) => location.assign(reply.url + 'plan'))",
        serve.login_url
    ));
    browser.wait_for_text("Weigh");
    browser.wait_for_text("live");
}

#[test]
#[ignore = "needs Chromium"]
fn update_follows_transcript_end_or_preserves_scroll_position() {
    let log = |steps| {
        (1..=steps).fold(ClaudeLog::new(1).add_prompt("Count"), |log, step| {
            log.add_passing_command(&format!("echo {step}"))
        })
    };
    let in_view = |step| {
        format!(
            "(row => row.innerText.includes('echo {step}') && row.getBoundingClientRect().bottom < innerHeight)\
             (document.querySelector('.transcript > :last-child'))"
        )
    };
    let home = create_home_with_log(&log(50));
    let (browser, _serve) = open_dashboard(&home, "Sessions");
    browser.activate_control("Count");
    browser.wait_for_text("echo 50");
    home.add_log(&log(60));
    browser.wait_for_text("echo 60");
    assert_eq!(browser.evaluate_script("scrollY"), 0);
    browser.activate_control("Go to the end");
    browser.wait_for_condition(&in_view(60));
    for steps in [80, 260, 270] {
        home.add_log(&log(steps));
        browser.wait_for_condition(&in_view(steps));
    }
}
