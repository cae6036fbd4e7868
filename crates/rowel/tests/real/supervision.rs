//! The supervisor with the real agents, each connected to a scripted provider without the gateway.

use std::thread;

use rowel_testkit::TempHome;
use rowel_testkit::net::{
    ContentPart, FaultPoint, InjectedFault, MockProvider, ModelResponse, Protocol, ResponseScript,
    TranscriptEntry, render_stream, wait_until,
};
use serde_json::{Value, json};

use crate::installed;
use crate::shell::{ROWEL, RowelRunner};

const JOB: &str = "Count the fruit.";
const FINAL_MESSAGE: &str = "The fruit is counted.";
const INSTRUCTION: &str = "Count-only-apples";
const ALL_AGENTS: [&str; 5] = ["claude", "codex", "gemini", "opencode", "pi"];

/// What the scripted model does next.
enum ModelAction {
    RunCommand(&'static str),
    Finish,
    Hang,
}

/// A home in which `agent` is the only executor.
struct DirectAgent {
    agent: &'static str,
    temp_home: TempHome,
    provider: MockProvider,
}

impl DirectAgent {
    /// `select_action` receives the body of the request, and the number of tool results.
    fn new(
        agent: &'static str,
        dispatch_settings: &str,
        select_action: fn(&str, usize) -> ModelAction,
    ) -> Self {
        let mut request_count = 0;
        let provider = MockProvider::start_with_handler(move |request| {
            request_count += 1;
            let conversation = request.protocol.parse_request(&request.json);
            let is_result = |entry: &&TranscriptEntry| matches!(entry, TranscriptEntry::Result(..));
            let result_count = conversation.iter().filter(is_result).count();
            let part = match select_action(&request.body, result_count) {
                ModelAction::RunCommand(command) => {
                    create_shell_call(agent, request_count, command)
                }
                ModelAction::Finish => ContentPart::new_text(FINAL_MESSAGE),
                ModelAction::Hang => {
                    return ResponseScript::from_text(FINAL_MESSAGE)
                        .with_fault(FaultPoint::BeforeHeaders, InjectedFault::Stall);
                }
            };
            let mut stream = render_stream(request.protocol, &ModelResponse::from_parts([part]));
            // Agents and the history merge responses that have the same ID.
            for id in ["\"msg_", "\"resp_", "\"fc_", "\"chatcmpl-"] {
                stream = stream.replace(id, &format!("{id}{request_count}x"));
            }
            ResponseScript::from_raw_body(200, "text/event-stream", stream)
        });
        let temp_home = installed::create_home_with_agents(&[agent]);
        temp_home.add_tools(&["sleep"]);
        let executor = connect_agent(agent, &temp_home, &provider);
        temp_home.write_settings(&format!(
            "[dispatch]\n{dispatch_settings}\n[executors.{agent}]\nagent = '{agent}'\npermissions = 'full'\n{executor}"
        ));
        Self {
            agent,
            temp_home,
            provider,
        }
    }

    fn run_job(&self) -> Value {
        let mut command = installed::create_command(&self.temp_home, ROWEL);
        command.envs([("PI_OFFLINE", "1"), ("IS_SANDBOX", "1")]);
        command.args(["agent", "run", JOB, "--json", "--timeout", "3m"]);
        let run = installed::run_with_timeout(&self.temp_home, &mut command);
        serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{}: {run}", self.agent))
    }

    fn send_instruction(&self) {
        let runs = self.temp_home.run_json("agent runs");
        let run_id = runs[0]["runId"].as_str().unwrap();
        (self.temp_home).run_json(&format!("agent steer {run_id} {INSTRUCTION}"));
    }

    /// Asserts that the job has finished in one session, after an attempt with `first_outcome`.
    #[track_caller]
    fn assert_resumed(&self, report: &Value, first_outcome: &str) {
        let session = &report["attempts"][0]["session"];
        assert!(session.is_string(), "{report:#}");
        let attempts = [first_outcome, "ok"]
            .map(|outcome| json!({"executor": self.agent, "outcome": outcome, "session": session}));
        assert_eq!(report["attempts"], json!(attempts), "{report:#}");
        assert_eq!(report["stdout"], FINAL_MESSAGE, "{report:#}");
        let body = self.provider.get_last_request().body;
        assert_eq!(body.matches(JOB).count(), 1, "{}: {body}", self.agent);
    }
}

/// Points `agent` at `provider`, and returns the keys of its executor.
pub fn connect_agent(agent: &str, temp_home: &TempHome, provider: &MockProvider) -> String {
    let host_url = provider.format_base_url(Protocol::Anthropic);
    let openai_url = provider.format_base_url(Protocol::Chat);
    match agent {
        "claude" => {
            format!("env = {{ ANTHROPIC_BASE_URL = '{host_url}', ANTHROPIC_API_KEY = 'dummy' }}")
        }
        "codex" => {
            let config = format!(
                "model_provider = 'own'\n[model_providers.own]\nname = 'own'\nbase_url = '{openai_url}'\nwire_api = 'responses'"
            );
            temp_home.write_file(".codex/config.toml", config);
            "model = 'small'".to_owned()
        }
        "gemini" => {
            let settings = json!({"security": {"auth": {"selectedType": "gemini-api-key"}}});
            temp_home.write_file(".gemini/settings.json", settings.to_string());
            format!(
                "model = 'gemini-2.5-pro'\nenv = {{ GOOGLE_GEMINI_BASE_URL = '{host_url}', GEMINI_API_KEY = 'dummy' }}"
            )
        }
        _ => {
            let options = json!({"baseURL": openai_url, "apiKey": "dummy"});
            let own = json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"small": {}}});
            let config = json!({"provider": {"own": own}});
            temp_home.write_file(".config/opencode/opencode.json", config.to_string());
            let own = json!({"baseUrl": openai_url, "api": "openai-completions", "apiKey": "dummy", "models": [{"id": "small"}]});
            let config = json!({"providers": {"own": own}});
            temp_home.write_file(".pi/agent/models.json", config.to_string());
            "model = 'own/small'".to_owned()
        }
    }
}

pub fn create_shell_call(agent: &str, number: usize, command: &str) -> ContentPart {
    let (tool, input) = match agent {
        "claude" => ("Bash", json!({"command": command})),
        "codex" => (
            "exec_command",
            json!({"cmd": command, "login": false, "yield_time_ms": 30_000}),
        ),
        "gemini" => ("run_shell_command", json!({"command": command})),
        _ => ("bash", json!({"command": command, "description": "Work"})),
    };
    ContentPart::new_tool_call(&format!("call_{number}"), tool, input)
}

/// Runs `test` for every agent, also after one has failed.
fn test_each_agent(agents: &[&'static str], test: fn(&'static str)) {
    let has_failed = |&&agent: &&&'static str| std::panic::catch_unwind(|| test(agent)).is_err();
    assert_eq!(
        agents.iter().filter(has_failed).collect::<Vec<_>>(),
        [&""; 0]
    );
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn loop_is_broken_by_message_in_same_session() {
    test_each_agent(&ALL_AGENTS, |agent| {
        let direct = DirectAgent::new(agent, "", |body, _| {
            if body.contains("is in a loop: `cat fruit.txt` failed") {
                ModelAction::Finish
            } else {
                ModelAction::RunCommand("cat fruit.txt")
            }
        });
        direct.assert_resumed(&direct.run_job(), "looping");
    });
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn instruction_arrives_in_same_session() {
    test_each_agent(&ALL_AGENTS, |agent| {
        let direct = DirectAgent::new(agent, "", |body, result_count| match result_count {
            _ if body.contains(INSTRUCTION) => ModelAction::Finish,
            0 => ModelAction::RunCommand("echo 7 apples"),
            _ => ModelAction::RunCommand("echo > ~/blocked; sleep 25; echo > ~/finished"),
        });
        let temp_home = &direct.temp_home;
        let report = thread::scope(|scope| {
            let job = scope.spawn(|| direct.run_job());
            wait_until("the first request has arrived", || {
                direct.provider.count_requests() > 0
            });
            wait_until("the command blocks", || {
                !temp_home.read_file("blocked").is_empty()
            });
            direct.send_instruction();
            job.join().unwrap()
        });
        direct.assert_resumed(&report, "steered");
        assert!(direct.provider.get_last_request().body.contains("7 apples"));
        assert_eq!(temp_home.read_file("finished"), "");
    });
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn instruction_before_first_response_arrives_with_job() {
    test_each_agent(&ALL_AGENTS, |agent| {
        let direct = DirectAgent::new(agent, "", |body, _| {
            if body.contains(INSTRUCTION) && body.contains(JOB) {
                ModelAction::Finish
            } else {
                ModelAction::Hang
            }
        });
        let report = thread::scope(|scope| {
            let job = scope.spawn(|| direct.run_job());
            wait_until("the first request has arrived", || {
                direct.provider.count_requests() > 0
            });
            direct.send_instruction();
            job.join().unwrap()
        });
        assert_eq!(report["stdout"], FINAL_MESSAGE, "{report:#}");
    });
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn long_tool_call_is_no_stall_but_hung_request_is() {
    test_each_agent(&ALL_AGENTS, |agent| {
        // The timeout leaves time for an agent to start on a busy machine.
        let direct =
            DirectAgent::new(
                agent,
                "stall_timeout = '15s'",
                |_, result_count| match result_count {
                    0 => ModelAction::RunCommand("echo start; sleep 20; echo > ~/finished"),
                    _ => ModelAction::Hang,
                },
            );
        let report = direct.run_job();
        assert_eq!(report["outcome"], "stalled", "{report:#}");
        assert_eq!(direct.temp_home.read_file("finished"), "\n", "{report:#}");
    });
}
