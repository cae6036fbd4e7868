//! From a search hit to its transcript step, and between a session and its subagents.

use rowel_testkit::{ClaudeLog, LogBuilder, TempHome, ToolOutcome};
use serde_json::json;

use crate::chromium::{ENTER, open_dashboard};
use crate::http_client::DashboardClient;
use crate::shell::create_home_with_log;

/// Creates a session of two pages. The second has a subagent, and each kind of text with the phrase
/// `KIND <b>zebra` at the end of a long text.
fn create_long_session_home() -> TempHome {
    let build_text =
        |kind: &str, line_count| format!("{}{kind} <b>zebra", "zebra line\n".repeat(line_count));
    let log = (0..110).fold(ClaudeLog::new(1).add_prompt("Fix the cart"), |log, step| {
        log.add_edit(&format!("{step}.ts"))
    });
    let log = log
        .advance_clock(86_400)
        .add_prompt(&build_text("prompt", 300))
        .add_reply(&build_text("**The** answer", 300))
        .add_passing_command(&build_text("command", 100))
        .add_tool_call(
            "Bash",
            json!({"command": "make"}),
            ToolOutcome::new_failure(&build_text("error", 80)).with_seconds(30),
        );
    let subagent = log
        .create_subagent("a1")
        .add_prompt("Look around")
        .add_reply(&build_text("subagent", 300));
    let log = log
        .add_tool_call(
            "Agent",
            json!({"description": "Explore"}),
            ToolOutcome::new_success("Seen.").with_seconds(5),
        )
        .add_reply(&"Done.\n\n".repeat(60));
    let home = create_home_with_log(&log);
    home.add_log(&subagent);
    home
}

/// Returns a script that is true if the element `selector` contains `text` and is in the viewport.
fn build_visibility_condition(selector: &str, text: &str) -> String {
    format!(
        "(element => element.textContent.includes('{text}') && element.getBoundingClientRect().top >= 0 \
         && element.getBoundingClientRect().bottom <= innerHeight)(document.querySelector('{selector}'))"
    )
}

#[test]
#[ignore = "needs Chromium"]
fn hit_opens_its_step_expanded_and_scrolled_to_the_marked_phrase() {
    let home = create_long_session_home();
    let (browser, _serve) = open_dashboard(&home, "Sessions");
    for kind in ["prompt", "answer", "command", "error", "subagent"] {
        browser.submit_field("Search", &format!("\"{kind} <b>zebra\""));
        browser.wait_for_text("1 match");
        browser.wait_for_text(if kind == "subagent" {
            "in the subagent Look around"
        } else {
            "in Fix the cart"
        });
        browser.send_keys("//*[@class='hit']/a", ENTER);
        browser.wait_for_condition(&build_visibility_condition(
            ".sought mark:target",
            &format!("{kind} <b>zebra"),
        ));
        assert_eq!(
            browser.evaluate_script("document.querySelectorAll('mark').length"),
            1,
            "{kind}"
        );
        browser.activate_control("Sessions");
        browser.wait_for_text("Newest Costliest");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn subagent_call_links_to_its_session_and_back() {
    let home = create_long_session_home();
    let (browser, _serve) = open_dashboard(&home, "Sessions");
    browser.activate_control("Fix the cart");
    browser.wait_for_text("Sunday, Mar 1, 2026");
    browser.activate_control("Next");
    browser.wait_for_text("Monday, Mar 2, 2026");
    browser.activate_control("Subagent: Look around");
    browser.wait_for_text("a subagent of Fix the cart");
    browser.activate_control("Fix the cart");
    browser.wait_for_condition(&build_visibility_condition(".sought", "Explore"));
}

#[test]
fn page_link_leaves_the_page_of_the_target_and_missing_target_is_reported() {
    let home = create_long_session_home();
    let client = DashboardClient::start(&home);
    let found = client.get("/sessions?q=make").body;
    let link = found
        .split(['"', '#'])
        .find(|part| part.starts_with("session?"))
        .unwrap()
        .replace("&amp;", "&");
    assert!(client.get_text(&link).contains("201–"));
    assert!(
        client
            .get_text(&format!("{link}&steps=0"))
            .contains("1–200 of")
    );
    assert!(
        client
            .get_text("/session?id=00000001&step=1f")
            .contains("no longer in this session")
    );
}
