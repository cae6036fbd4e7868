//! Each page's main action. Run with `--ignored` where chromium and chromedriver are installed.

use std::fs;

use rowel_testkit::net::{MockProvider, Protocol, ResponseScript, TestRequest};
use rowel_testkit::{ClaudeLog, TempHome};

use crate::chromium::{ENTER, ESCAPE, TAB, open_dashboard};
use crate::http_client::{CONFIRM_WORKFLOW, INPUT_WORKFLOW, SETTINGS, run_workflow_until_paused};
use crate::shell::{RowelRunner, create_home_with_log, create_two_agent_home};

#[test]
#[ignore = "needs Chromium"]
fn overview_day_links_to_filtered_sessions() {
    let home = create_two_agent_home();
    let (browser, _serve) = open_dashboard(&home, "Overview");
    browser.send_keys("//nav/a[.='Tokens']", ENTER);
    browser.wait_for_text("Tokens by day");
    browser.activate_control("Mon, Mar 2");
    browser.wait_for_text("Add VAT");
    assert_eq!(
        browser.evaluate_script("document.querySelectorAll('tbody tr').length"),
        1
    );
    browser.activate_control("All time");
    browser.wait_for_text("Fix the cart");
}

#[test]
#[ignore = "needs Chromium"]
fn search_result_links_to_session() {
    let home = create_two_agent_home();
    let (browser, _serve) = open_dashboard(&home, "Sessions");
    browser.wait_for_text("live");
    browser.send_keys("//body", "/");
    browser.wait_for_condition(
        "document.activeElement.type === 'search' && document.activeElement.value === ''",
    );
    browser.submit_field("Search", "vat");
    browser.wait_for_text("1 match");
    browser.activate_control("Add VAT");
    browser.wait_for_text("Added.");
}

#[test]
#[ignore = "needs Chromium"]
fn finding_links_to_transcript_step() {
    let long_log = (0..160).fold(ClaudeLog::new(1).add_prompt("Fix the till"), |log, step| {
        log.add_edit(&format!("{step}.ts"))
    });
    let home = create_home_with_log(
        &(0..5)
            .fold(long_log, |log, _| log.add_failing_command("npm test"))
            .add_reply("I give up."),
    );
    let (browser, _serve) = open_dashboard(&home, "Findings");
    browser.activate_control("failed 5 times");
    browser.wait_for_text("201–333 of 333");
    browser.wait_for_condition(
        "(row => row.innerText.includes('npm test') && row.getBoundingClientRect().bottom < innerHeight)\
         (document.querySelector('.sought'))",
    );
}

#[test]
#[ignore = "needs Chromium"]
fn chain_form_preserves_comments() {
    let home = TempHome::new();
    let settings = home.write_settings(SETTINGS);
    let (browser, _serve) = open_dashboard(&home, "Routes");
    browser.submit_field("Routes of the default chain", "one/small, one/large");
    browser.wait_for_text("Saved the default chain.");
    assert_eq!(
        fs::read_to_string(settings).unwrap(),
        SETTINGS.replace("[\"one/large\"]", "[\"one/small\", \"one/large\"]")
    );
}

#[test]
#[ignore = "needs Chromium"]
fn forms_edit_slot_days_and_add_and_remove_role() {
    let home = TempHome::new();
    let slot = "[[fallback.slots]]\nname = 'night'\nstart = '23:00' # late\nend = '06:00'\ndays = ['mon']\nchain = ['one/small']\n";
    let settings = home.write_settings(&format!("{SETTINGS}{slot}"));
    let (browser, _serve) = open_dashboard(&home, "Routes");
    browser.send_keys(
        "//fieldset[@aria-label='Days of night']//input[@name='fri']",
        " ",
    );
    browser.activate_control("Save night");
    browser.wait_for_text("Saved slot night.");
    let with_friday = format!("{SETTINGS}{}", slot.replace("'mon'", "'mon', \"fri\""));
    assert_eq!(fs::read_to_string(&settings).unwrap(), with_friday);

    browser.activate_control("Add a role");
    browser.submit_field("Name of the new role", "tester");
    browser.activate_control("Remove tester");
    browser.wait_for_condition("!document.querySelector('main').innerText.includes('tester')");
    assert_eq!(
        fs::read_to_string(&settings).unwrap().trim(),
        with_friday.trim()
    );
}

#[test]
#[ignore = "needs Chromium"]
fn route_switch_appears_on_routes_page_and_role_tooltip() {
    const IS_TOOLTIP_VISIBLE: &str = "document.querySelector('.lead .hint').clientWidth > 100";
    let log = ClaudeLog::new(1)
        .add_prompt("Fix the cart")
        .add_reply("Fixed.");
    let home = create_home_with_log(&log);
    let busy = MockProvider::start(
        ResponseScript::from_error(429, "Rate limit reached").with_header("retry-after", "3000"),
    );
    let free = MockProvider::start(ResponseScript::from_text("Hello."));
    let providers = busy.format_settings("busy", Protocol::Chat)
        + &free.format_settings("free", Protocol::Chat);
    home.write_settings(&format!(
        "{providers}[fallback]\nchain = ['busy/large', 'free/small']\n"
    ));
    let (browser, serve) = open_dashboard(&home, "Routes");
    browser.wait_for_text("busy/ large next in line");
    let call = TestRequest::new(Protocol::Chat, "auto", false).with_header("x-rowel-role", "coder");
    assert_eq!(
        serve
            .send_request(
                &call.with_header("x-rowel-session", &rowel_testkit::format_session_id(1))
            )
            .get_route(),
        "free/small"
    );
    browser.wait_for_text("busy/large → free/small rate-limit");
    browser.wait_for_text("busy/ large rate-limit, until");
    browser.wait_for_text("free/ small next in line");

    browser.activate_control("Sessions");
    browser.activate_control("Fix the cart");
    browser.wait_for_text("Transcript");
    browser.wait_for_text("coder Latest route: free/small");
    browser.wait_for_text("live");
    assert_eq!(browser.evaluate_script(IS_TOOLTIP_VISIBLE), false);
    browser.send_keys("//nav/a[.='Plan']", TAB);
    browser.wait_for_condition(IS_TOOLTIP_VISIBLE);
    browser.send_keys("//*[@class='hinted']", ESCAPE);
    browser.wait_for_condition(&format!("!({IS_TOOLTIP_VISIBLE})"));
    browser.evaluate_script("document.activeElement.blur()");
    browser.hover_until(".lead .role", IS_TOOLTIP_VISIBLE);
}

#[test]
#[ignore = "needs Chromium"]
fn form_answers_paused_workflow() {
    let home = TempHome::new();
    run_workflow_until_paused(&home, CONFIRM_WORKFLOW);
    let (browser, _serve) = open_dashboard(&home, "Runs");
    browser.wait_for_text("Ship it?");
    browser.activate_control("yes");
    browser.activate_control("release · shipped");
    browser.wait_for_text("done in shipped");
}

#[test]
#[ignore = "needs Chromium"]
fn text_answer_reaches_workflow_verbatim() {
    const ANSWER: &str = "--naïve \"$(VAT)\" & <b>";
    let home = TempHome::new();
    run_workflow_until_paused(&home, INPUT_WORKFLOW);
    let (browser, _serve) = open_dashboard(&home, "Runs");
    browser.submit_field("Answer to notes", ANSWER);
    browser.wait_for_text("notes · written done");
    assert_eq!(
        fs::read_to_string(home.project.join("headline")).unwrap(),
        ANSWER
    );
}

#[test]
#[ignore = "needs Chromium"]
fn board_updates_live_and_task_page_shows_next_step() {
    let home = TempHome::new();
    let (browser, _serve) = open_dashboard(&home, "Plan");
    browser.wait_for_text("This project has no plan");
    home.run_rowel("task create Weigh").expect_success();
    browser.wait_for_text("Weigh");
    home.run_rowel("task create Label").expect_success();
    browser.activate_control("Label");
    browser.wait_for_text("refine 0002 as planner");
}
