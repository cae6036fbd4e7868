//! A gateway in front of the mock providers `a`, `b` and `c`, each of which responds with its name.

use rowel_testkit::TempHome;
use rowel_testkit::net::{
    MockProvider, Protocol, ResponseScript, ServeProcess, TestRequest, TestResponse, wait_until,
};
use serde_json::Value;

use crate::shell::{ROWEL, RowelRunner};

pub const KEYS: [(&str, &str); 2] = [("A_KEY", "dummy-key-of-a"), ("B_KEY", "dummy-key-of-b")];

pub struct TestContext {
    pub protocol: Protocol,
    pub serve: ServeProcess,
    pub a: MockProvider,
    pub b: MockProvider,
    pub c: MockProvider,
    pub home: TempHome,
}

/// TOML lines for the table of provider `a` and for `[fallback]`, which is the last table.
#[derive(Clone, Copy)]
pub struct GatewayOptions<'t> {
    pub a: &'t str,
    pub chain: &'t str,
    pub extra_settings: &'t str,
}

pub const DEFAULT_SETUP: GatewayOptions = GatewayOptions {
    a: "api_key_env = 'A_KEY'",
    chain: "'a/one', 'b/two'",
    extra_settings: "",
};

/// Runs `test` once for each protocol, on a thread named after the protocol.
pub fn run_for_each_protocol(setup: GatewayOptions, test: impl Fn(&mut TestContext) + Sync) {
    std::thread::scope(|scope| {
        for protocol in Protocol::ALL {
            let thread = std::thread::Builder::new().name(protocol.as_str().into());
            let test = &test;
            thread
                .spawn_scoped(scope, move || {
                    test(&mut TestContext::start(protocol, setup))
                })
                .unwrap();
        }
    });
}

impl TestContext {
    pub fn start(protocol: Protocol, setup: GatewayOptions) -> Self {
        let [a, b, c] =
            ["a", "b", "c"].map(|name| MockProvider::start(ResponseScript::from_text(name)));
        let home = TempHome::new();
        home.write_settings(&format_settings(protocol, [&a, &b, &c], setup));
        Self {
            protocol,
            serve: ServeProcess::start(ROWEL, &home, &KEYS),
            a,
            b,
            c,
            home,
        }
    }

    pub fn write_settings(&self, setup: GatewayOptions) {
        self.home.write_settings(&format_settings(
            self.protocol,
            [&self.a, &self.b, &self.c],
            setup,
        ));
    }

    pub fn restart_gateway(&mut self) {
        self.serve.shut_down();
        self.serve = ServeProcess::start(ROWEL, &self.home, &KEYS);
    }

    /// Builds a streaming request for `model`.
    pub fn build_request(&self, model: &str) -> TestRequest {
        TestRequest::new(self.protocol, model, true)
    }

    pub fn send_request(&self, request: &TestRequest) -> TestResponse {
        self.serve.send_request(request)
    }

    /// Requests `model` and returns the response text, which by default is the provider's name.
    #[track_caller]
    pub fn request_text(&self, model: &str) -> String {
        self.send_request(&self.build_request(model)).expect_text()
    }

    pub fn fetch_metrics(&self) -> String {
        self.send_request(&TestRequest::new_get("/metrics")).body
    }

    /// Returns the cause of the cooldown of `route`, from the running gateway's metrics.
    pub fn get_cooldown_cause(&self, route: &str) -> Option<String> {
        let label = format!("rowel_cooldown_end_timestamp_seconds{{route=\"{route}\",cause=\"");
        Some(
            self.fetch_metrics()
                .split_once(&label)?
                .1
                .split('"')
                .next()?
                .to_owned(),
        )
    }

    /// Polls `route status` until the array `key` is not empty, and returns the status.
    #[track_caller]
    pub fn wait_for_status_entry(&self, key: &str) -> Value {
        wait_until(key, || {
            !self.home.run_json("route status")[key][0].is_null()
        });
        self.home.run_json("route status")
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(text, || self.serve.read_log().contains(text));
    }
}

fn format_settings(
    protocol: Protocol,
    [a, b, c]: [&MockProvider; 3],
    setup: GatewayOptions,
) -> String {
    let [a, b, c] = [(a, "a"), (b, "b"), (c, "c")]
        .map(|(provider, name)| provider.format_settings(name, protocol));
    format!(
        "{a}{}\n{b}api_key_env = 'B_KEY'\n{c}[fallback]\nchain = [{}]\n{}\n",
        setup.a, setup.chain, setup.extra_settings
    )
}

/// Builds a 429 response whose cooldown expires immediately.
pub fn build_expired_rate_limit() -> ResponseScript {
    ResponseScript::from_error(429, "slow down").with_header("retry-after", "0")
}
