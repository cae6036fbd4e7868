//! An open page is up to date whenever its status is `live`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use jiff::{Timestamp, ToSpan};
use rowel_testkit::net::{MockProvider, Protocol, ResponseScript, TestRequest};
use rowel_testkit::{ClaudeLog, TempHome};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::chromium::{Chromium, open_dashboard};
use crate::http_client::{DashboardClient, SETTINGS, build_http_agent};
use crate::shell::{RowelRunner, create_home_with_log};

/// Waits until the server has been quiet for longer than its debounce interval, so that only a new
/// change can update the page.
fn wait_until_idle(browser: &Chromium) {
    browser.wait_for_status("live");
    browser.wait_for_condition(
        "performance.now() > 1500 + Math.max(0, ...performance.getEntriesByType('resource')\
         .filter(entry => entry.initiatorType === 'fetch').map(entry => entry.responseEnd))",
    );
}

#[test]
#[ignore = "needs Chromium"]
fn failed_refresh_is_shown_and_repeated() {
    let home = TempHome::new();
    let (browser, _serve) = open_dashboard(&home, "Plan");
    browser.wait_for_text("This project has no plan");
    browser.wait_for_status("live");
    browser.send_devtools_command("Network.enable", json!({}));
    browser.send_devtools_command("Network.setBlockedURLs", json!({"urls": ["*/plan"]}));
    home.run_rowel("task create Weigh").expect_success();
    browser.wait_for_status("stale");
    browser.send_devtools_command("Network.setBlockedURLs", json!({"urls": []}));
    browser.wait_for_text("Weigh");
    browser.wait_for_status("live");
}

#[test]
#[ignore = "needs Chromium"]
fn invalid_settings_are_shown_until_repaired() {
    let home = TempHome::new();
    home.write_settings(SETTINGS);
    let (browser, _serve) = open_dashboard(&home, "Routes");
    browser.wait_for_text("one/ large next in line");
    home.write_settings("[history]\nskpi = []\n");
    browser.wait_for_text("That did not work");
    browser.wait_for_text("unknown key `skpi`");
    home.write_settings(&SETTINGS.replace("large", "small"));
    browser.wait_for_text("one/ small next in line");
    browser.wait_for_status("live");
}

#[test]
#[ignore = "needs Chromium"]
fn killed_run_is_shown_as_interrupted() {
    let home = TempHome::new();
    home.add_tools(&["sleep"]);
    home.write_settings(
        "[executors.slow]\nagent = 'command'\ncommand = ['/bin/sh', '-c', 'sleep 60']\n",
    );
    home.write_file(
        "shop/flow.yaml",
        "kind: state-machine\nname: slow\ninitialState: wait\nterminalStates: [end]\n\
         states: [{id: wait, onEnter: [{kind: shell, options: {command: sleep 60}}]}, {id: end}]\n\
         transitions: [{from: wait, to: end}]\n",
    );
    let (browser, _serve) = open_dashboard(&home, "Runs");
    for (arguments, row) in [
        ("workflow run flow.yaml", "slow · wait"),
        ("agent run Wait", "slow"),
    ] {
        let mut command = home.build_rowel_command(arguments);
        let mut process = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        browser.wait_for_text(&format!("{row} running"));
        wait_until_idle(&browser);
        process.kill().unwrap();
        process.wait().unwrap();
        browser.wait_for_text(&format!("{row} interrupted"));
    }
}

#[test]
#[ignore = "needs Chromium"]
fn forgotten_session_leaves_its_open_page() {
    let home = create_home_with_log(
        &ClaudeLog::new(1)
            .add_prompt("Fix the cart")
            .add_reply("Fixed."),
    );
    let (browser, _serve) = open_dashboard(&home, "Sessions");
    browser.activate_control("Fix the cart");
    browser.wait_for_text("Fixed.");
    home.run_rowel("history forget --session 00000001 --yes")
        .expect_success();
    browser.wait_for_text("Not found");
    assert_eq!(
        browser.evaluate_script("document.documentElement.outerHTML.includes('cart')"),
        false
    );
}

#[test]
#[ignore = "needs Chromium"]
fn cooldown_ends_on_open_page() {
    let home = TempHome::new();
    let provider = MockProvider::start(
        ResponseScript::from_error(429, "Rate limit reached").with_header("retry-after", "5"),
    );
    let settings = provider.format_settings("busy", Protocol::Chat);
    let free = MockProvider::start(ResponseScript::from_text("Hello."));
    let settings = settings + &free.format_settings("free", Protocol::Chat);
    home.write_settings(&format!(
        "{settings}[fallback]\nchain = ['busy/large', 'free/small']\n"
    ));
    let (browser, serve) = open_dashboard(&home, "Routes");
    serve.send_request(&TestRequest::new(Protocol::Chat, "auto", false));
    browser.wait_for_text("free/ small next in line");
    browser.wait_for_text("busy/ large next in line");
}

#[test]
#[ignore = "needs Chromium"]
fn slot_starts_on_open_page() {
    let home = TempHome::new();
    let (browser, _serve) = open_dashboard(&home, "Routes");
    // Slots start at whole minutes, so this waits for up to 65 s.
    let start = Timestamp::now() + 65.seconds();
    let start = Timestamp::from_second(start.as_second() / 60 * 60).unwrap();
    let [start_time, end_time] =
        [start, start + 1.hour()].map(|time| time.strftime("%H:%M").to_string());
    home.write_settings(&format!(
        "{SETTINGS}timezone = 'UTC'\n[[fallback.slots]]\nstart = '{start_time}'\nend = '{end_time}'\nchain = ['one/small']\n"
    ));
    browser.wait_for_text("one/ large next in line");
    std::thread::sleep(
        Timestamp::now()
            .duration_until(start)
            .try_into()
            .unwrap_or_default(),
    );
    browser.wait_for_text("one/ small next in line");
}

#[test]
#[ignore = "needs Chromium"]
fn unresponsive_server_is_shown_as_offline_until_it_responds() {
    let home = TempHome::new();
    let (browser, serve) = open_dashboard(&home, "Plan");
    browser.wait_for_text("This project has no plan");
    browser.wait_for_status("live");
    let pid = Pid::from_raw(serve.get_pid() as i32).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    browser.wait_for_status("offline");
    home.run_rowel("task create Weigh").expect_success();
    kill_process(pid, Signal::CONT).unwrap();
    browser.wait_for_text("Weigh");
    browser.wait_for_status("live");
}

#[test]
fn event_stream_reports_branch_and_state_writes_and_is_otherwise_quiet() {
    const QUIET_PERIOD: Duration = Duration::from_millis(1500);
    let home = TempHome::new();
    home.add_tools(&["git"]);
    home.run_shell_script("git init && git -c user.name=Ada -c user.email=ada@example.com commit --allow-empty -m Start");
    home.run_rowel("route clear").expect_success();
    let client = DashboardClient::start(&home);
    let request = build_http_agent().get(format!("{}live", client.base_url));
    let events = request.header("cookie", &client.cookie).call().unwrap();
    let (sender, changes) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let lines = BufReader::new(events.into_body().into_reader())
            .lines()
            .map_while(Result::ok);
        let mut last_line = String::new();
        for line in lines.filter(|line| line.starts_with("data:")) {
            // A heartbeat repeats the change count.
            if std::mem::replace(&mut last_line, line.clone()) != line {
                _ = sender.send(());
            }
        }
    });
    let wait_until_quiet = || {
        let deadline = Instant::now() + 10 * QUIET_PERIOD;
        while changes.recv_timeout(QUIET_PERIOD).is_ok() {
            assert!(
                Instant::now() < deadline,
                "the change count grows without a change"
            );
            assert_eq!(client.get("/runs").status, 200);
        }
    };
    let state = rusqlite::Connection::open(home.get_data_path("state.db")).unwrap();
    let writes: [&dyn Fn(); 3] = [
        &|| _ = home.run_shell_script("git branch rowel/A && git pack-refs --all"),
        &|| _ = home.run_shell_script("git branch -D rowel/A"),
        &|| {
            _ = state
                .execute(
                    "INSERT INTO cooldowns VALUES ('one/large', 'quota', 0, 0, 1)",
                    [],
                )
                .unwrap()
        },
    ];
    for write in writes {
        wait_until_quiet();
        let start = Instant::now();
        write();
        changes.recv_timeout(10 * QUIET_PERIOD).unwrap();
        println!("reported after {:?}", start.elapsed());
    }
}
