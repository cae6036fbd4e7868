//! A minimal WebDriver client.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Stdio};

use rowel_testkit::TempHome;
use rowel_testkit::net::{ServeProcess, wait_until};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::http_client::build_http_agent;
use crate::shell::ROWEL;

pub const ESCAPE: &str = "\u{e00c}";
pub const ENTER: &str = "\u{e007}";
pub const TAB: &str = "\u{e004}";
const SELECT_ALL: &str = "\u{e009}a\u{e000}";

/// Starts a server, and opens `section` after the first import.
pub fn open_dashboard(home: &TempHome, section: &str) -> (Chromium, ServeProcess) {
    let serve = ServeProcess::start(ROWEL, home, &[]);
    let browser = Chromium::open(home, &serve.login_url);
    browser.wait_for_condition("!document.body.innerText.includes('Reading your')");
    browser.activate_control(section);
    (browser, serve)
}

pub struct Chromium {
    driver: Child,
    session: String,
    _output: BufReader<ChildStdout>,
}

impl Chromium {
    fn open(home: &TempHome, url: &str) -> Self {
        let find = |name| which::which(name).unwrap_or_else(|_| panic!("{name} is not installed"));
        let mut command = home.create_command(find("chromedriver"));
        // Debian's chromium is a shell script.
        command
            .env("PATH", "/usr/bin:/bin")
            .arg("--port=0")
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        // Its profile and sockets are then deleted with the temporary home.
        command.env("TMPDIR", &home.root).process_group(0);
        let mut driver = command.spawn().unwrap();
        let mut output = BufReader::new(driver.stdout.take().unwrap());
        let port = (&mut output).lines().find_map(|line| {
            Some(
                line.ok()?
                    .split_once("successfully on port ")?
                    .1
                    .replace('.', ""),
            )
        });
        let mut browser = Self {
            driver,
            session: format!("http://127.0.0.1:{}/session", port.unwrap()),
            _output: output,
        };

        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-crash-reporter",
            "--window-size=1240,900",
        ];
        flags.extend([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
        ]);
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // It does not start as root with its sandbox on.
        flags.extend((home.home.metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let options = json!({"goog:chromeOptions": {"binary": find("chromium"), "args": flags}});
        let started = browser
            .send_command("", json!({"capabilities": {"alwaysMatch": options}}))
            .unwrap();
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser.send_command("/url", json!({"url": url})).unwrap();
        browser
    }

    fn send_command(&self, path: &str, body: Value) -> Result<Value, String> {
        let mut response = build_http_agent()
            .post(format!("{}{path}", self.session))
            .send(body.to_string())
            .unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        if response.status() == 200 {
            Ok(serde_json::from_str::<Value>(&text).unwrap()["value"].take())
        } else {
            Err(text)
        }
    }

    /// Retries until the command succeeds, since a live page may replace an element at any moment.
    #[track_caller]
    fn send_element_command(&self, xpath: &str, command: &str, body: Value) {
        wait_until(&format!("{command} succeeds on {xpath}"), || {
            let found = self
                .send_command("/element", json!({"using": "xpath", "value": xpath}))
                .ok();
            let id = found
                .and_then(|found| Some(found.as_object()?.values().next()?.as_str()?.to_owned()));
            id.is_some_and(|id| {
                self.send_command(&format!("/element/{id}/{command}"), body.clone())
                    .is_ok()
            })
        });
    }

    /// Presses Enter on the first link or button with this text or label. A click could miss, since
    /// it targets coordinates and a live page may move.
    #[track_caller]
    pub fn activate_control(&self, text: &str) {
        self.send_keys(
            &format!(
                "(//a[@href]|//button|//summary)[contains(., '{text}') or @aria-label='{text}']"
            ),
            ENTER,
        );
    }

    #[track_caller]
    pub fn send_keys(&self, xpath: &str, keys: &str) {
        self.send_element_command(xpath, "value", json!({"text": keys}));
    }

    /// Replaces the value of the field with `label`.
    #[track_caller]
    pub fn fill_field(&self, label: &str, text: &str) {
        self.send_keys(
            &format!("//input[@aria-label='{label}']"),
            &format!("{SELECT_ALL}{text}"),
        );
    }

    #[track_caller]
    pub fn submit_field(&self, label: &str, text: &str) {
        self.fill_field(label, &format!("{text}{ENTER}"));
    }

    /// Moves the pointer onto `selector` repeatedly until `condition` is true.
    #[track_caller]
    pub fn hover_until(&self, selector: &str, condition: &str) {
        wait_until(&format!("{condition} is true on hover"), || {
            let found = self.send_command(
                "/element",
                json!({"using": "css selector", "value": selector}),
            );
            let moves = [
                json!({"type": "pointerMove", "origin": found.unwrap_or_default(), "x": 0, "y": 0}),
            ];
            _ = self.send_command(
                "/actions",
                json!({"actions": [{"type": "pointer", "id": "mouse", "actions": moves}]}),
            );
            self.is_condition_true(condition)
        });
    }

    /// Scrolls the element at `xpath` into view, and returns its center in the window.
    #[track_caller]
    pub fn get_center(&self, xpath: &str) -> [f64; 2] {
        let element = format!(
            "document.evaluate({}, document).iterateNext()",
            json!(xpath)
        );
        self.wait_for_condition(&format!("{element}?.hasAttribute('data-moved') === false"));
        let center = self.evaluate_script(&format!(
            "({element}.scrollIntoView({{block: 'nearest'}}), \
             (box => [box.x + box.width / 2, box.y + box.height / 2])({element}.getBoundingClientRect()))"
        ));
        serde_json::from_value(center).unwrap()
    }

    /// Presses and releases the mouse button. `click_count` is 2 for the second click of a double
    /// click.
    pub fn click_at(&self, [x, y]: [f64; 2], click_count: u32) {
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": click_count});
            self.send_devtools_command("Input.dispatchMouseEvent", event);
        }
    }

    /// Waits until the status in the header is `status`, such as `live`.
    #[track_caller]
    pub fn wait_for_status(&self, status: &str) {
        self.wait_for_condition(&format!(
            "document.getElementById('pulse').className === '{status}'"
        ));
    }

    pub fn set_width(&self, width: u32) {
        let size = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.send_devtools_command("Emulation.setDeviceMetricsOverride", size);
    }

    pub fn send_devtools_command(&self, command: &str, parameters: Value) {
        self.send_command(
            "/goog/cdp/execute",
            json!({"cmd": command, "params": parameters}),
        )
        .unwrap();
    }

    fn execute_script(&self, script: &str) -> Result<Value, String> {
        self.send_command(
            "/execute/sync",
            json!({"script": format!("return {script}"), "args": []}),
        )
    }

    pub fn evaluate_script(&self, script: &str) -> Value {
        self.execute_script(script).unwrap()
    }

    fn is_condition_true(&self, condition: &str) -> bool {
        self.execute_script(condition) == Ok(true.into())
    }

    #[track_caller]
    pub fn wait_for_condition(&self, condition: &str) {
        wait_until(condition, || self.is_condition_true(condition));
    }

    /// Waits until the page contains `text`. Each run of whitespace counts as one space.
    #[track_caller]
    pub fn wait_for_text(&self, text: &str) {
        self.wait_for_condition(&format!(
            r"document.body.innerText.replace(/\s+/g, ' ').includes({})",
            json!(text)
        ));
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "the page showed: {:?}",
                self.execute_script("document.body.innerText")
            );
        }
        _ = build_http_agent().delete(&self.session).call();
        // A surviving child process would recreate its directories after the temporary home is
        // deleted.
        _ = kill_process_group(Pid::from_child(&self.driver), Signal::KILL);
        _ = self.driver.wait();
    }
}
