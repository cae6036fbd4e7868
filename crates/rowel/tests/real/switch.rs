//! Each agent completes a task whose middle request is served in another protocol.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rowel_testkit::net::{
    ContentPart, MockProvider, ModelResponse, Protocol, ReceivedRequest, ResponseScript,
    ServeProcess, TranscriptEntry,
};
use serde_json::{Value, json};

use crate::installed;
use crate::shell::ROWEL;

const MODELS: [&str; 4] = [
    "claude-sonnet-4-6",
    "deepseek-flash",
    "gpt-5.5",
    "gemini-3-pro-preview",
];
const NATIVE_SIGNATURE: &str = "b3duIHNpZ25hdHVyZSEh";
const OTHER_SIGNATURE: &str = "b3RoZXIgc2lnbmF0dXJl";
const FINAL_MESSAGE: &str = "The fruit is counted.";
const PATCH: &str = "*** Begin Patch\n*** Add File: count.txt\n+two\n*** End Patch\n";

#[derive(Clone, Copy)]
struct AgentFixture {
    name: &'static str,
    protocol: Protocol,
    /// The arguments before the prompt.
    arguments: &'static str,
    /// The tool and the input that run a shell command.
    shell: fn(&str) -> (&'static str, Value),
    /// The tool and the input that create `count.txt`, if the agent does not use a shell command
    /// for edits.
    edit: Option<fn() -> (&'static str, Value)>,
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn claude_code_completes_across_protocol_switch() {
    assert_switches_to_each_protocol(AgentFixture {
        name: "claude",
        protocol: Protocol::Anthropic,
        arguments: "--allowedTools Bash --permission-mode acceptEdits -p",
        shell: |command| ("Bash", json!({"command": command})),
        edit: None,
    });
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn codex_completes_across_protocol_switch() {
    assert_switches_to_each_protocol(AgentFixture {
        name: "codex",
        protocol: Protocol::Responses,
        arguments: "exec --sandbox danger-full-access -m gpt-5.5",
        shell: |command| ("exec_command", json!({"cmd": command, "login": false})),
        edit: Some(|| ("apply_patch", json!({"input": PATCH}))),
    });
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn codex_code_mode_completes_across_protocol_switch() {
    assert_switches_to_each_protocol(AgentFixture {
        name: "codex",
        protocol: Protocol::Responses,
        arguments: "exec --sandbox danger-full-access",
        shell: |command| {
            let input = json!({"cmd": command, "login": false});
            (
                "exec",
                json!({"input": format!("text(await tools.exec_command({input}));")}),
            )
        },
        edit: Some(|| {
            (
                "exec",
                json!({"input": format!("await tools.apply_patch({});", json!(PATCH))}),
            )
        }),
    });
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn gemini_cli_completes_across_protocol_switch() {
    assert_switches_to_each_protocol(AgentFixture {
        name: "gemini",
        protocol: Protocol::Gemini,
        arguments: "-m gemini-3-pro-preview --yolo --skip-trust -p",
        shell: |command| ("run_shell_command", json!({"command": command})),
        edit: None,
    });
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn opencode_completes_across_protocol_switch() {
    assert_switches_to_each_protocol(AgentFixture {
        name: "opencode",
        protocol: Protocol::Chat,
        arguments: "run --auto --title fruit",
        shell: |command| {
            (
                "bash",
                json!({"command": command, "description": "Count fruit"}),
            )
        },
        edit: None,
    });
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn codex_loads_deferred_tools_through_translation() {
    let temp_home = installed::create_home_with_agents(&["codex"]);
    let provider = MockProvider::start(ResponseScript::from_text(FINAL_MESSAGE));
    provider.enqueue_script(ResponseScript::from_response(ModelResponse::from_parts([
        ContentPart::new_tool_call("a", "tool_search", json!({"query": "spawn agent"})),
    ])));
    temp_home
        .write_settings(&(provider.format_settings("other", Protocol::Chat) + "models = ['*']\n"));
    let server = ServeProcess::start(ROWEL, &temp_home, &[]);
    let mut codex = installed::create_gateway_command(&temp_home, "codex", &server);
    installed::run_with_timeout(
        &temp_home,
        codex.args(["exec", "-m", "gpt-5.5", "Get help."]),
    )
    .expect_success();
    let offers = provider
        .list_requests()
        .into_iter()
        .map(|request| request.body.contains("spawn_agent\""));
    assert_eq!(
        offers.collect::<Vec<_>>(),
        [false, true],
        "{:?}",
        Protocol::Chat
            .parse_request(&provider.get_last_request().json)
            .last()
    );
}

fn assert_switches_to_each_protocol(agent: AgentFixture) {
    for protocol in Protocol::ALL {
        if protocol != agent.protocol {
            assert_switches_protocol(agent, protocol);
        }
    }
}

fn assert_switches_protocol(agent: AgentFixture, protocol: Protocol) {
    let temp_home = installed::create_home_with_agents(&[agent.name]);
    let step = Arc::new(AtomicUsize::new(0));
    let [native, other] = [true, false].map(|is_native| {
        let step = step.clone();
        MockProvider::start_with_handler(move |request| {
            select_response(agent, is_native, &step, request)
        })
    });
    temp_home.write_settings(&format!(
        "{}{}[aliases]\n'*' = 'auto'\n[fallback]\nchain = ['own/{}', 'other/{}']\n",
        native.format_settings("own", agent.protocol),
        other.format_settings("other", protocol),
        MODELS[agent.protocol as usize],
        MODELS[protocol as usize],
    ));
    temp_home.write_file("shop/a.txt", "apricots\n");
    temp_home.write_file("shop/b.txt", "bilberries\n");
    let server = ServeProcess::start(ROWEL, &temp_home, &[]);

    let mut command = installed::create_gateway_command(&temp_home, agent.name, &server);
    let run = installed::run_with_timeout(
        &temp_home,
        command
            .args(agent.arguments.split(' '))
            .arg("Count the fruit."),
    );
    let context = format!("through {protocol:?}:\n{run}\n{}", server.read_log());
    assert!(
        run.code == Some(0) && run.stdout.contains(FINAL_MESSAGE),
        "{context}"
    );
    assert_eq!(
        fs::read_to_string(temp_home.project.join("count.txt"))
            .ok()
            .as_deref(),
        Some("two\n"),
        "{context}"
    );

    for (request, expected_signature, foreign_signature) in [
        (native.get_last_request(), NATIVE_SIGNATURE, OTHER_SIGNATURE),
        (other.get_last_request(), OTHER_SIGNATURE, NATIVE_SIGNATURE),
    ] {
        let entries = request.protocol.parse_request(&request.json);
        let results: Vec<_> = entries
            .iter()
            .filter_map(|entry| {
                if let TranscriptEntry::Result(_, text) = entry {
                    Some(text)
                } else {
                    None
                }
            })
            .collect();
        assert!(
            results.len() == 3
                && results[0].contains("apricots")
                && results[1].contains("bilberries"),
            "{results:?} {context}"
        );
        // Chat has no signatures, and its clients can carry only Gemini's.
        let is_signed = request.protocol != Protocol::Chat
            && (agent.protocol != Protocol::Chat || protocol == Protocol::Gemini);
        assert_eq!(
            request.body.contains(expected_signature),
            is_signed,
            "{:?} {context}",
            request.protocol
        );
        assert!(
            !request.body.contains(foreign_signature) && !request.body.contains("cm93ZWwx"),
            "{context}"
        );
    }
}

/// The native provider serves the first and the last step, and returns 429 for the second.
fn select_response(
    agent: AgentFixture,
    is_native: bool,
    step: &AtomicUsize,
    request: &ReceivedRequest,
) -> ResponseScript {
    if !request
        .body
        .contains(&format!("\"name\":\"{}\"", (agent.shell)("").0))
    {
        return ResponseScript::from_text("A title");
    }
    let call = |id, (name, input)| ContentPart::new_tool_call(id, name, input);
    let parts = match (step.load(Ordering::SeqCst), is_native) {
        (0, true) => {
            vec![
                ContentPart::new_thinking("Start with a.", NATIVE_SIGNATURE),
                call("call_1", (agent.shell)("cat a.txt")),
            ]
        }
        (1, false) => {
            let edit = agent
                .edit
                .map_or_else(|| (agent.shell)("echo two > count.txt"), |edit| edit());
            // Kimi's ID format, which Anthropic rejects.
            let ids = if request.protocol == Protocol::Chat {
                ["shell:0", "shell:1"]
            } else {
                ["call_2", "call_3"]
            };
            let read = call(ids[0], (agent.shell)("cat b.txt"));
            vec![
                ContentPart::new_thinking("Then b.", OTHER_SIGNATURE),
                ContentPart::new_text("Two more calls."),
                read,
                call(ids[1], edit),
            ]
        }
        (2, true) => vec![ContentPart::new_text(FINAL_MESSAGE)],
        _ => return ResponseScript::from_error(429, "slow down"),
    };
    step.fetch_add(1, Ordering::SeqCst);
    match &parts[..] {
        [_, ContentPart::ToolCall { name, input, .. }] if input["input"].is_string() => {
            build_custom_tool_call(name, &input["input"])
        }
        [ContentPart::Thinking { text, signature }, rest @ ..]
            if request.protocol == Protocol::Gemini =>
        {
            build_signed_tool_call(text, signature, rest)
        }
        _ => ResponseScript::from_response(ModelResponse::from_parts(parts)),
    }
}

/// In the Responses protocol, a tool with text input is called with a `custom_tool_call` item.
fn build_custom_tool_call(name: &str, input: &Value) -> ResponseScript {
    let done = |index: u8, item| json!({"type": "response.output_item.done", "output_index": index, "item": item});
    let events = [
        json!({"type": "response.created", "response": {"id": "resp_0"}}),
        done(
            0,
            json!({"type": "reasoning", "summary": [], "encrypted_content": NATIVE_SIGNATURE}),
        ),
        done(
            1,
            json!({"type": "custom_tool_call", "call_id": "call_1", "name": name, "input": input}),
        ),
        json!({"type": "response.completed", "response": {"id": "resp_0"}}),
    ];
    ResponseScript::from_raw_body(
        200,
        "text/event-stream",
        events.map(|event| format!("data: {event}\n\n")).concat(),
    )
}

/// Gemini signs its first call, and not its thought.
fn build_signed_tool_call(thought: &str, signature: &str, rest: &[ContentPart]) -> ResponseScript {
    let (text_parts, calls) =
        rest.split_at(rest.partition_point(|part| matches!(part, ContentPart::Text(_))));
    let parts = [
        &[ContentPart::new_thinking(thought, "")],
        text_parts,
        &[ContentPart::new_thinking("", signature)],
        calls,
    ]
    .concat();
    let written = Protocol::Gemini.build_request(
        &parts
            .into_iter()
            .map(TranscriptEntry::Model)
            .collect::<Vec<_>>(),
    );
    let response =
        json!({"candidates": [{"content": written["contents"][0], "finishReason": "STOP"}]});
    ResponseScript::from_raw_body(200, "text/event-stream", format!("data: {response}\n\n"))
}
