//! A budget stops a real agent within one request, without the gateway.
//!
//! The provider answers at once with another tool call, for ever. A request costs one dollar, all
//! of it for output tokens, which Claude Code reports last.

use std::fs;
use std::path::Path;

use rowel_testkit::TempHome;
use rowel_testkit::net::{
    ContentPart, MockProvider, ModelResponse, ReceivedRequest, ResponseScript, render_stream,
};
use serde_json::{Value, json};

use crate::installed;
use crate::shell::{ROWEL, RowelRunner};
use crate::supervision::{connect_agent, create_shell_call};

const BUDGET_USD: usize = 5;
/// Ends the job of an agent that is not stopped.
const MAX_STEP_COUNT: usize = 40;

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn budget_stops_step_of_claude_code() {
    assert_budget_stops_step("claude");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn budget_stops_step_of_codex() {
    assert_budget_stops_step("codex");
}

#[test]
#[ignore = "needs the real agents: run tests/real"]
fn budget_stops_new_and_continued_run_of_each_agent() {
    for agent in ["claude", "codex", "opencode", "pi", "gemini"] {
        let fixture = PricedAgent::new(agent);
        // The second run is not charged for the first one's requests in the same session.
        for flags in ["", "--continue"] {
            let report = fixture.run_until_budget(&format!("agent run Go --agent coder {flags}"));
            assert_eq!(report["outcome"], "stopped", "{agent}: {report:#}");
        }
    }
}

fn assert_budget_stops_step(agent: &'static str) {
    let fixture = PricedAgent::new(agent);
    let temp_home = &fixture.temp_home;
    let task = json!({
        "name": "Count", "feature_id": "A", "background": "It is missing.", "requirements": "- [ ] R1. It counts.",
        "design": "One file.", "plan": "- [ ] Write it.", "acceptance_criteria": "Scenario: Counted\n  Then it has a count",
    });
    temp_home.write_file("tasks.json", json!([task]).to_string());
    for arguments in [
        "feature create Counts",
        "task batch-create --file ../tasks.json",
    ] {
        temp_home.run_rowel(arguments).expect_success();
    }
    let commit = "git add .; git -c user.name=Ada -c user.email=ada@example.com commit -qm Plan";
    let mut command = installed::create_command(temp_home, "sh");
    (temp_home.capture_output(command.args(["-ec", commit]))).expect_success();

    let report = fixture.run_until_budget("feature run A");
    let task = &report["tasks"][0];
    assert_eq!(task["state"], "stopped", "{report:#}");
    let halted = report["halted"].as_str().unwrap();
    assert!(halted.ends_with("the --budget limit of $5.00"), "{halted}");
    let draft = Path::new(task["worktree"].as_str().unwrap()).join("draft.txt");
    assert!(
        fs::read_to_string(draft)
            .unwrap()
            .starts_with("0\n1\n2\n3\n")
    );
    // The history has the requests too, so that a resumed run counts them.
    let review = temp_home.run_json("feature review A");
    let cost_usd = review["spending"]["costUsd"].as_f64().unwrap();
    assert!(cost_usd >= BUDGET_USD as f64, "{review:#}");
}

/// An agent that is configured to send its requests straight to a provider.
struct PricedAgent {
    agent: &'static str,
    temp_home: TempHome,
    provider: MockProvider,
}

impl PricedAgent {
    fn new(agent: &'static str) -> Self {
        let temp_home = installed::create_home_with_agents(&[agent]);
        let mut step_count = 0;
        let provider = MockProvider::start_with_handler(move |request| {
            let index = step_count;
            step_count += usize::from(is_step(request));
            let part = if is_step(request) && index < MAX_STEP_COUNT {
                create_shell_call(agent, index, &format!("echo {index} >> draft.txt"))
            } else {
                ContentPart::new_text("Done.")
            };
            // The history deduplicates responses by id.
            let stream = ["msg_1", "resp_1", "chatcmpl-1"].into_iter().fold(
                render_stream(request.protocol, &ModelResponse::from_parts([part])),
                |stream, id| stream.replace(id, &format!("{id}{index:03}")),
            );
            ResponseScript::from_raw_body(200, "text/event-stream", stream)
        });
        let executor = connect_agent(agent, &temp_home, &provider);
        temp_home.write_settings(&format!(
            "[[prices]]\nmodels = ['scripted', 'small', 'gemini-2.5-pro']\ninput = 0\noutput = 50000\n\
             [executors.{agent}]\nagent = '{agent}'\ntier = 'capable-1'\npermissions = 'full'\n{executor}"
        ));
        Self {
            agent,
            temp_home,
            provider,
        }
    }

    fn count_steps(&self) -> usize {
        let requests = self.provider.list_requests();
        requests.iter().filter(|request| is_step(request)).count()
    }

    /// Runs rowel with `arguments` and the budget, asserts that it stops within one request of the
    /// budget, and returns its JSON.
    fn run_until_budget(&self, arguments: &str) -> Value {
        let earlier_count = self.count_steps();
        let mut command = installed::create_command(&self.temp_home, ROWEL);
        command
            // Claude Code otherwise refuses full permissions as root.
            .envs(["IS_SANDBOX", "PI_OFFLINE"].map(|name| (name, "1")))
            .args(arguments.split_whitespace())
            .args(["--json", "--budget", &BUDGET_USD.to_string()]);
        let run = installed::run_with_timeout(&self.temp_home, &mut command);
        let request_count = self.count_steps() - earlier_count;
        eprintln!("{}: {arguments}: {request_count} requests", self.agent);
        assert!(
            (BUDGET_USD..=BUDGET_USD + 1).contains(&request_count),
            "{} made {request_count} requests: {run}",
            self.agent
        );
        run.parse_json_with_code(1)
    }
}

/// Returns false for a request without tools, such as OpenCode's for a title, which is in no log.
fn is_step(request: &ReceivedRequest) -> bool {
    request.json["tools"].is_array()
}
