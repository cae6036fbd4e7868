//! Forms, results and errors in Chromium.

use std::fs;

use rowel_testkit::TempHome;
use rowel_testkit::net::{MockProvider, Protocol, ResponseScript, TestRequest};
use serde_json::json;

use crate::chromium::{Chromium, open_dashboard};
use crate::http_client::{CONFIRM_WORKFLOW, INPUT_WORKFLOW, SETTINGS, run_workflow_until_paused};
use crate::shell::RowelRunner;

const CHAIN_FIELD: &str = "Routes of the default chain";

fn get_field_value(browser: &Chromium, label: &str) -> serde_json::Value {
    browser.evaluate_script(&format!(
        "document.querySelector('[aria-label=\"{label}\"]').value"
    ))
}

fn count_paused_runs(home: &TempHome) -> usize {
    let runs = home.run_json("workflow list");
    (runs.as_array().unwrap().iter())
        .filter(|run| run["status"] == "paused")
        .count()
}

#[test]
#[ignore = "needs Chromium"]
fn repeated_click_answers_only_one_workflow() {
    let home = TempHome::new();
    for _ in 0..4 {
        run_workflow_until_paused(&home, CONFIRM_WORKFLOW);
    }
    let (browser, _serve) = open_dashboard(&home, "Runs");
    let wait_for_question_count = |count| {
        browser.wait_for_condition(&format!(
            "document.querySelectorAll('.question').length === {count}"
        ));
    };
    // Before the response, and after the next run's button has taken the first one's position.
    let position = browser.get_center("//button[.='yes']");
    browser.click_at(position, 1);
    browser.click_at(position, 2);
    wait_for_question_count(3);
    browser.wait_for_condition(
        "document.querySelector('[data-moved=under-pointer]')?.value === 'yes'",
    );
    browser.click_at(position, 2);
    browser.wait_for_condition("document.querySelectorAll('[data-moved]').length === 1");
    browser.click_at(position, 1);
    assert_eq!(
        browser.evaluate_script("document.querySelector('[aria-busy]')"),
        json!(null)
    );
    assert_eq!(count_paused_runs(&home), 3);

    // The button accepts a click once the pointer has moved.
    browser.send_devtools_command(
        "Input.dispatchMouseEvent",
        json!({"type": "mouseMoved", "x": 1, "y": 1}),
    );
    browser.click_at(browser.get_center("//button[.='yes']"), 1);
    wait_for_question_count(2);
    assert_eq!(count_paused_runs(&home), 2);
}

#[test]
#[ignore = "needs Chromium"]
fn form_works_without_javascript() {
    let home = TempHome::new();
    let settings = home.write_settings(SETTINGS);
    let (browser, _serve) = open_dashboard(&home, "Overview");
    browser.send_devtools_command("Network.enable", json!({}));
    browser.send_devtools_command("Network.setBlockedURLs", json!({"urls": ["*.js"]}));
    browser.activate_control("Routes");
    browser.submit_field(CHAIN_FIELD, "absent/model");
    browser.wait_for_text("unknown provider absent");
    assert_eq!(get_field_value(&browser, CHAIN_FIELD), "absent/model");
    browser.submit_field(CHAIN_FIELD, "one/small");
    browser.wait_for_text("Saved the default chain.");
    assert_eq!(
        browser.evaluate_script("location.search.startsWith('?result=')"),
        true
    );
    assert_eq!(
        fs::read_to_string(settings).unwrap(),
        SETTINGS.replace("large", "small")
    );
}

#[test]
#[ignore = "needs Chromium"]
fn saving_one_row_keeps_other_input_error_details_and_position() {
    const FIELD_TOP: &str = "Math.round(document.activeElement.getBoundingClientRect().top)";
    let home = TempHome::new();
    let settings = home.write_settings(SETTINGS);
    let (browser, _serve) = open_dashboard(&home, "Routes");
    browser.submit_field(CHAIN_FIELD, "absent/model");
    browser.wait_for_condition(
        "document.querySelector('[aria-invalid] + .field-error')?.innerText.includes('absent')",
    );
    browser.activate_control("Add a role");
    browser.fill_field("Name of the new role", "draft");
    browser.fill_field("Routes of scribe", "one/small");
    let field_top = browser.evaluate_script(FIELD_TOP);
    browser.submit_field("Routes of scribe", "one/small,one/large");
    browser.wait_for_text("Saved role scribe.");
    browser.wait_for_condition("document.activeElement.value === 'one/small, one/large'");
    home.write_settings(&(fs::read_to_string(settings).unwrap() + "[roles.added]\n"));
    browser.wait_for_text("added");

    assert_eq!(browser.evaluate_script(FIELD_TOP), field_top);
    assert_eq!(get_field_value(&browser, CHAIN_FIELD), "absent/model");
    assert_eq!(get_field_value(&browser, "Name of the new role"), "draft");
    assert_eq!(
        browser.evaluate_script("document.getElementById('new-role').open"),
        true
    );
    browser.wait_for_text("unknown provider absent");
}

#[test]
#[ignore = "needs Chromium"]
fn edit_of_row_that_changed_meanwhile_needs_second_submission() {
    let home = TempHome::new();
    let settings = home.write_settings(SETTINGS);
    let (browser, _serve) = open_dashboard(&home, "Routes");
    browser.fill_field(CHAIN_FIELD, "one/mine");
    home.write_settings(&SETTINGS.replace("large", "theirs"));
    browser.wait_for_text("one/ theirs next in line");
    browser.activate_control("Save the default chain");
    browser.wait_for_text("was changed elsewhere, and is now one/theirs");
    assert!(fs::read_to_string(&settings).unwrap().contains("theirs"));
    browser.activate_control("Save the default chain");
    browser.wait_for_text("one/ mine next in line");
    browser.wait_for_condition("!document.querySelector('.field-error, [aria-invalid]')");
}

#[test]
#[ignore = "needs Chromium"]
fn form_without_response_keeps_input_and_can_be_repeated() {
    let home = TempHome::new();
    let settings = home.write_settings(SETTINGS);
    let (browser, _serve) = open_dashboard(&home, "Routes");
    browser.activate_control("Add a role");
    browser.evaluate_script(
        "void (original => window.fetch = (url, options) => original(url, options).then(response => {\
           if (options.method !== 'POST') return response;\
           window.fetch = original;\
           throw new TypeError();\
         }))(fetch.bind(window))",
    );
    browser.submit_field("Name of the new role", "tester");
    browser.wait_for_text("the result is unknown");
    browser.wait_for_text("tester");
    browser.activate_control("Add the role");
    browser.wait_for_text("Added role tester.");
    assert_eq!(
        fs::read_to_string(settings)
            .unwrap()
            .matches("tester")
            .count(),
        1
    );
}

#[test]
#[ignore = "needs Chromium"]
fn role_with_persona_is_removed_after_confirmation() {
    let home = TempHome::new();
    let text = format!("{SETTINGS}[roles.tester]\npersona = 'You doubt everything.'\n");
    let settings = home.write_settings(&text);
    let (browser, _serve) = open_dashboard(&home, "Routes");
    browser.activate_control("Remove tester");
    browser.activate_control("Cancel");
    browser.wait_for_condition("!document.querySelector('.confirmation, .field-error')");
    browser.activate_control("Remove tester");
    browser.wait_for_text("You doubt everything.");
    assert_eq!(fs::read_to_string(&settings).unwrap(), text);
    browser.activate_control("Delete the role and its persona");
    browser.wait_for_text("Removed role tester.");
    assert_eq!(fs::read_to_string(&settings).unwrap(), SETTINGS);
}

#[test]
#[ignore = "needs Chromium"]
fn button_lifts_cooldown() {
    let home = TempHome::new();
    let provider = MockProvider::start(
        ResponseScript::from_error(429, "Rate limit reached").with_header("retry-after", "3000"),
    );
    let settings = provider.format_settings("busy", Protocol::Chat);
    home.write_settings(&format!("{settings}[fallback]\nchain = ['busy/large']\n"));
    let (browser, serve) = open_dashboard(&home, "Routes");
    serve.send_request(&TestRequest::new(Protocol::Chat, "auto", false));
    browser.activate_control("Lift the cooldown of busy/large");
    browser.wait_for_text("Lifted the cooldown of busy/large.");
    browser.wait_for_text("busy/ large next in line");
    assert_eq!(home.run_json("route status")["cooldowns"], json!([]));
}

#[test]
#[ignore = "needs Chromium"]
fn workflow_page_shows_answer_then_end_of_failed_output() {
    let home = TempHome::new();
    let script = "i=0; while [ $i -lt 900 ]; do i=$((i + 1)); echo line $i; done; printf \"\\033[0m\"; exit 3";
    run_workflow_until_paused(
        &home,
        &INPUT_WORKFLOW.replace("printf %s ${vars.headline} > headline", script),
    );
    let (browser, _serve) = open_dashboard(&home, "Runs");
    browser.activate_control("notes · ask");
    browser.wait_for_text("Workflow notes");
    browser.submit_field("Answer to notes", "Faster carts");
    browser.wait_for_text("Headline? headline Faster carts");
    browser.wait_for_text("line 899 line 900 exit code 3");
    browser.wait_for_text("shell failed in state write: exit code 3");
}

#[test]
#[ignore = "needs Chromium"]
fn path_in_notice_is_not_capitalized() {
    let home = TempHome::new();
    home.write_file("shop/docs/tasks/0002_broken.md", "---\n[\n---\n");
    let (browser, _serve) = open_dashboard(&home, "Plan");
    browser.wait_for_text("docs/tasks/0002_broken.md");
    let transform =
        "getComputedStyle(document.querySelector('.notice'), '::first-letter').textTransform";
    assert_eq!(browser.evaluate_script(transform), "none");
}

#[test]
#[ignore = "needs Chromium"]
fn login_link_works_from_another_site() {
    let home = TempHome::new();
    let (browser, serve) = open_dashboard(&home, "Plan");
    browser.wait_for_text("This project has no plan");
    // A `data:` URL has an opaque origin, which is cross-site to every other.
    let url = format!("data:text/html,<a href='{}'>Log in</a>", serve.login_url);
    browser.send_devtools_command("Page.navigate", json!({"url": url}));
    browser.send_devtools_command("Network.clearBrowserCookies", json!({}));
    browser.activate_control("Log in");
    browser.wait_for_status("live");
}
