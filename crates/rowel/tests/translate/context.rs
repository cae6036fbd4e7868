//! A gateway in front of two mock providers for each protocol, such as `chat` and `chat2`.

use rowel_testkit::TempHome;
use rowel_testkit::net::{
    MockProvider, Protocol, ResponseScript, ServeProcess, TestRequest, TestResponse,
    TranscriptEntry,
};

use crate::shell::ROWEL;

const KEY: [(&str, &str); 1] = [("KEY", "dummy-key")];

pub struct TestContext {
    pub serve: ServeProcess,
    pub home: TempHome,
    providers: Vec<(String, MockProvider)>,
}

/// Iterates over the twelve pairs of different client and provider protocols.
pub fn iter_protocol_pairs() -> impl Iterator<Item = (Protocol, Protocol)> {
    let pairs = Protocol::ALL
        .into_iter()
        .flat_map(|from| Protocol::ALL.map(|to| (from, to)));
    pairs.filter(|(from, to)| from != to)
}

impl TestContext {
    /// Starts the gateway with `fallback` as the content of `[fallback]`. By default there is no
    /// fallback chain.
    pub fn start(fallback: &str) -> Self {
        let home = TempHome::new();
        let mut settings = String::new();
        let mut providers = Vec::new();
        for protocol in Protocol::ALL {
            for name in [
                protocol.as_str().to_owned(),
                format!("{}2", protocol.as_str()),
            ] {
                let provider = MockProvider::start(ResponseScript::from_text(&name));
                settings += &(provider.format_settings(&name, protocol) + "api_key_env = 'KEY'\n");
                providers.push((name, provider));
            }
        }
        home.write_settings(&format!("{settings}[fallback]\n{fallback}\n"));
        Self {
            serve: ServeProcess::start(ROWEL, &home, &KEY),
            home,
            providers,
        }
    }

    pub fn restart_gateway(&mut self) {
        self.serve.shut_down();
        self.serve = ServeProcess::start(ROWEL, &self.home, &KEY);
    }

    pub fn get_provider(&self, name: &str) -> &MockProvider {
        &self
            .providers
            .iter()
            .find(|(provider_name, _)| provider_name == name)
            .unwrap()
            .1
    }

    pub fn send_request(
        &self,
        from: Protocol,
        provider: &str,
        is_stream: bool,
        entries: &[TranscriptEntry],
    ) -> TestResponse {
        self.serve
            .send_request(&build_request(from, provider, is_stream, entries))
    }
}

pub fn build_request(
    from: Protocol,
    provider: &str,
    is_stream: bool,
    entries: &[TranscriptEntry],
) -> TestRequest {
    let mut request = TestRequest::new(from, &format!("{provider}/m"), is_stream);
    request
        .body
        .as_object_mut()
        .unwrap()
        .append(from.build_request(entries).as_object_mut().unwrap());
    if from == Protocol::Chat && is_stream {
        request.body["stream_options"] = serde_json::json!({"include_usage": true});
    }
    request
}
