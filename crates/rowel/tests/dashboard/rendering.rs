//! How pages render unusual text in Chromium.

use rowel_testkit::{ClaudeLog, TempHome, ToolOutcome};
use serde_json::json;

use crate::chromium::{Chromium, open_dashboard};
use crate::http_client::{CONFIRM_WORKFLOW, SETTINGS, run_workflow_until_paused};
use crate::shell::{RowelRunner, create_home_with_log};

/// Creates a home with `text` in every field of a log, a plan and a workflow that pages display.
fn create_home_with_text(text: &str) -> TempHome {
    let log = ClaudeLog::new(1)
        .with_cwd(&format!("/{}", text.replace('/', "")))
        .add_prompt(&format!("Session {text}"));
    let log = log
        .add_tool_call(text, json!({}), ToolOutcome::new_failure(text))
        .add_failing_command(text)
        .add_failing_command(text)
        .add_failing_command(text);
    let log = log.add_reply(&format!(
        "{text}\n\n|a|b|\n|-:|-|\n|{text}|c|\n\n```\n{text}\n```"
    ));
    let home = create_home_with_log(&log);
    home.add_log(&log.create_subagent("a1").add_prompt(text).add_reply(text));
    home.write_settings(&format!(
        "{SETTINGS}[[fallback.slots]]\nstart = '23:00'\nend = '06:00'\nchain = ['one/small']\n"
    ));
    home.capture_output(home.build_rowel_command("feature create").arg(text))
        .expect_success();
    home.capture_output(
        home.build_rowel_command("task create --feature A --background")
            .args([text, &format!("Task {text}")]),
    )
    .expect_success();
    run_workflow_until_paused(
        &home,
        &CONFIRM_WORKFLOW.replace("\"Ship it?\"", &json!(text).to_string()),
    );
    home
}

/// Calls `check` on each kind of page.
fn check_each_page(browser: &Chromium, check: impl Fn(&str)) {
    for (link, expected_text) in [
        ("Overview", "by day"),
        ("Sessions", "Newest Costliest"),
        ("Session ", "Transcript"),
        ("Findings", "failed 3 times"),
        ("Routes", "Slots this week"),
        ("Runs", "release waits"),
        ("release · ask", "Steps"),
        ("Plan", "What to work on"),
        ("Task ", "Background"),
    ] {
        browser.activate_control(link);
        browser.wait_for_text(expected_text);
        check(link);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn html_in_text_is_escaped() {
    const HOSTILE: &str =
        "\"><img src=x onerror=f()><script>f()</script> [a](javascript:f()) ![b](c.png)";
    let home = create_home_with_text(HOSTILE);
    let (browser, _serve) = open_dashboard(&home, "Overview");
    let injected_element_count = "document.querySelectorAll('main :is(img, script, [onerror], [style], [href^=javascript])').length";
    check_each_page(&browser, |page| {
        assert_eq!(browser.evaluate_script(injected_element_count), 0, "{page}");
        if page != "Routes" {
            browser.wait_for_text("<img src=x onerror=f()>");
        }
    });
}

#[test]
#[ignore = "needs Chromium"]
fn long_words_do_not_overflow_at_any_viewport_width() {
    const OVERFLOWING_ELEMENTS: &str = "[document.documentElement, ...document.querySelectorAll('.card')]\
        .filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText.slice(0, 40))";
    let home = create_home_with_text(&"w".repeat(150));
    let (browser, _serve) = open_dashboard(&home, "Overview");
    check_each_page(&browser, |page| {
        for width in [390, 920, 1240] {
            browser.set_width(width);
            assert_eq!(
                browser.evaluate_script(OVERFLOWING_ELEMENTS),
                json!([]),
                "{page} at {width}"
            );
        }
    });
}

#[test]
#[ignore = "needs Chromium"]
fn right_to_left_text_is_right_aligned() {
    let home = create_home_with_log(&ClaudeLog::new(1).add_prompt("שלום!").add_reply("Hello."));
    let (browser, _serve) = open_dashboard(&home, "Sessions");
    browser.activate_control("שלום");
    browser.wait_for_condition(
        "(range => (range.selectNodeContents(document.querySelector('.prompt .prose')), range.getBoundingClientRect().left))\
         (new Range()) > innerWidth / 2",
    );
}

#[test]
#[ignore = "needs Chromium"]
fn empty_board_columns_collapse() {
    let home = TempHome::new();
    home.run_rowel("task create Weigh").expect_success();
    let (browser, _serve) = open_dashboard(&home, "Plan");
    browser.wait_for_condition(
        "document.querySelector('.board .tickets').clientWidth > innerWidth / 3",
    );
}

#[test]
#[ignore = "needs Chromium"]
fn markdown_table_does_not_break_words_in_narrow_viewport() {
    let table = format!(
        "|Id|Kind|Note|\n|-|-|-|\n|F10|correctness|{}|",
        "a long remark ".repeat(30)
    );
    let home = create_home_with_log(&ClaudeLog::new(1).add_prompt("Audit").add_reply(&table));
    let (browser, _serve) = open_dashboard(&home, "Sessions");
    browser.activate_control("Audit");
    browser.set_width(390);
    browser.wait_for_condition(
        "(range => (range.selectNodeContents(document.querySelectorAll('.markdown td')[1]), range.getClientRects().length))\
         (new Range()) === 1",
    );
}
