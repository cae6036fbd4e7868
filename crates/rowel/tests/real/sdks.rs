//! The vendors' own SDKs, each against a provider of each protocol.

use rowel_testkit::net::{
    ContentPart, FaultPoint, InjectedFault, MockProvider, ModelResponse, Protocol, ReceivedRequest,
    ResponseScript, ServeProcess, TOKEN, TranscriptEntry,
};
use serde_json::json;

use crate::installed;
use crate::shell::ROWEL;

#[test]
#[ignore = "needs the SDKs: run tests/real"]
fn official_sdks_parse_responses_and_errors_of_every_protocol() {
    let temp_home = installed::create_home_with_agents(&[]);
    let provider = MockProvider::start_with_handler(select_response);
    temp_home.write_settings(
        &Protocol::ALL
            .map(|protocol| provider.format_settings(protocol.as_str(), protocol))
            .concat(),
    );
    let server = ServeProcess::start(ROWEL, &temp_home, &[]);
    let modules = std::env::var_os("SDK_MODULES").expect("SDK_MODULES is not set: run tests/real");
    std::os::unix::fs::symlink(modules, temp_home.project.join("node_modules")).unwrap();

    let mut node = installed::create_command(&temp_home, "node");
    node.arg("--test-reporter=tap")
        .arg(temp_home.write_file("shop/sdks.test.mjs", include_str!("sdks.test.mjs")));
    node.env("GATEWAY", format!("http://{}", server.address))
        .env("ROWEL_TOKEN", TOKEN);
    let report = installed::run_with_timeout(&temp_home, &mut node).expect_success();
    assert!(report.contains("# pass 64\n"), "{report}");
}

fn select_response(request: &ReceivedRequest) -> ResponseScript {
    let entries = request.protocol.parse_request(&request.json);
    match (request.get_model(), entries.last()) {
        ("wrong", _) => ResponseScript::from_error(400, "no such colour"),
        ("cut", _) => ResponseScript::from_text("Half of this is lost")
            .with_fault(FaultPoint::MidContent, InjectedFault::Disconnect),
        (_, Some(TranscriptEntry::Result(_, text))) => {
            ResponseScript::from_text(&format!("It is {text}."))
        }
        _ => ResponseScript::from_response(ModelResponse::from_parts([
            ContentPart::new_thinking("Look it up.", "c2lnbmF0dXJl"),
            ContentPart::new_text("One moment."),
            ContentPart::new_tool_call("call_1", "weather", json!({"city": "Zürich"})),
        ])),
    }
}
