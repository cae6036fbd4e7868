//! Each agent finds the installed skills, and calls a tool of `rowel mcp`.

use rowel_testkit::TempHome;
use rowel_testkit::net::{
    ContentPart, MockProvider, ModelResponse, Protocol, ReceivedRequest, ResponseScript,
    ServeProcess, TranscriptEntry,
};
use serde_json::json;

use crate::installed;
use crate::shell::{ROWEL, RowelRunner};

const TASK: &str = "Count the quinces";

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn claude_code_loads_skills_and_calls_mcp_tool() {
    let temp_home = installed::create_home_with_agents(&["claude"]);
    add_server(&temp_home, "claude");
    assert_agent_calls_tool(&temp_home, "claude", "--allowedTools mcp__rowel -p");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn codex_loads_skills_and_calls_mcp_tool() {
    let temp_home = installed::create_home_with_agents(&["codex"]);
    assert_agent_calls_tool(&temp_home, "codex", "exec -m gpt-5.5");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn gemini_cli_loads_skills_and_calls_mcp_tool() {
    let temp_home = installed::create_home_with_agents(&["gemini"]);
    temp_home.write_file(
        "shop/.gemini/settings.json",
        json!({"mcpServers": {"rowel": {"command": ROWEL, "args": ["mcp"]}}}).to_string(),
    );
    assert_agent_calls_tool(&temp_home, "gemini", "-m gemini-3-pro-preview --yolo -p");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn opencode_loads_skills_and_calls_mcp_tool() {
    let temp_home = installed::create_home_with_agents(&["opencode"]);
    let settings = json!({"mcp": {"rowel": {"type": "local", "command": [ROWEL, "mcp"]}}});
    temp_home.write_file("shop/opencode.json", settings.to_string());
    assert_agent_calls_tool(&temp_home, "opencode", "run --auto --title fruit");
}

fn add_server(temp_home: &TempHome, agent: &str) {
    installed::run_with_timeout(
        temp_home,
        installed::create_command(temp_home, agent)
            .args(["mcp", "add", "rowel", "--", ROWEL, "mcp"]),
    )
    .expect_success();
}

fn assert_agent_calls_tool(temp_home: &TempHome, agent: &str, arguments: &str) {
    let provider = MockProvider::start_with_handler(select_response);
    temp_home.write_settings(
        &(provider.format_settings("other", Protocol::Chat)
            + "[aliases]\n'*' = 'auto'\n[fallback]\nchain = ['other/deepseek-flash']\n"),
    );
    temp_home
        .capture_output(temp_home.build_rowel_command("task create").arg(TASK))
        .expect_success();
    temp_home.run_rowel("skills install").expect_success();
    let server = ServeProcess::start(ROWEL, temp_home, &[]);
    let mut command = installed::create_gateway_command(temp_home, agent, &server);
    // Codex's gateway configuration is in the same file, so it must be written first.
    if agent == "codex" {
        add_server(temp_home, agent);
    }
    command.env("GEMINI_CLI_TRUST_WORKSPACE", "true");
    let run = installed::run_with_timeout(
        temp_home,
        command.args(arguments.split(' ')).arg("What is next?"),
    );
    assert!(
        run.code == Some(0) && run.stdout.contains(TASK),
        "{run}\n{}",
        server.read_log()
    );
    for skill in ["rowel-plan", "rowel-delegate", "rowel-history"] {
        assert!(
            provider
                .list_requests()
                .iter()
                .any(|request| request.body.contains(skill)),
            "{skill}"
        );
    }
}

/// Calls `next_step` under the name that the agent gives it, and then echoes the tool's result.
fn select_response(request: &ReceivedRequest) -> ResponseScript {
    let call = |id, name, input| {
        ResponseScript::from_response(ModelResponse::from_parts([ContentPart::new_tool_call(
            id, name, input,
        )]))
    };
    let tools = request.json["tools"].as_array().into_iter().flatten();
    let names: Vec<_> = tools
        .filter_map(|tool| tool["function"]["name"].as_str())
        .collect();
    let mut results = request
        .protocol
        .parse_request(&request.json)
        .into_iter()
        .filter_map(|entry| match entry {
            TranscriptEntry::Result(_, text) => Some(text),
            _ => None,
        });
    match (
        results.next_back(),
        names.iter().find(|name| name.ends_with("next_step")),
    ) {
        (Some(text), _) if request.body.contains("call_step") => ResponseScript::from_text(&text),
        (_, Some(name)) => call("call_step", name, json!({"id": "0001"})),
        (None, None) if names.contains(&"tool_search") => call(
            "call_find",
            "tool_search",
            json!({"query": "rowel next_step"}),
        ),
        (None, None) if names.contains(&"ToolSearch") => call(
            "call_find",
            "ToolSearch",
            json!({"query": "select:mcp__rowel__next_step", "max_results": 1}),
        ),
        _ => ResponseScript::from_text(&format!("It is not among {names:?}.")),
    }
}
