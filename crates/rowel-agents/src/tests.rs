//! Parses output captured from real agents, unchanged and randomly corrupted.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};
use rowel_core::Agent;
use rowel_policy::executors::{AgentKind, PermissionLevel};
use rowel_policy::{AgentOutcome, FailureCause};
use rowel_store::Environment;
use rowel_wire::json::JsonDocument;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;

#[derive(Clone, Debug, Default, Deserialize)]
struct OutputCapture {
    agent: String,
    argv: Vec<String>,
    exit_code: i32,
    stdout: String,
    stderr: String,
    outcome: String,
    answer: Option<String>,
}

impl OutputCapture {
    fn from_events(agent: &str, events: &[Value]) -> Self {
        let stdout = events.iter().map(|event| format!("{event}\n")).collect();
        Self {
            agent: agent.into(),
            stdout,
            ..Self::default()
        }
    }

    fn parse_progress(&self) -> AgentProgress {
        let adapter = find_adapter(&self.agent);
        let mut progress = AgentProgress::default();
        for line in self.stderr.lines() {
            adapter.parse_stderr_line(line, &mut progress);
        }
        if adapter.get_output_format() == OutputFormat::Events {
            for event in self
                .stdout
                .lines()
                .flat_map(|line| JsonDocument::parse(line.as_bytes()))
            {
                adapter.parse_event(event.get_root(), &mut progress);
            }
        }
        progress
    }

    fn classify_result(&self) -> AttemptResult {
        let termination = TerminationReason::Exited(ExitStatus::from_raw(self.exit_code << 8));
        classify_exit(
            find_adapter(&self.agent),
            termination,
            self.parse_progress(),
            AgentOutput::Text(self.stdout.clone()),
            self.stderr.clone(),
        )
    }
}

fn find_adapter(agent: &str) -> &'static dyn AgentAdapter {
    get_adapter(AgentKind::Known(agent.parse().unwrap()))
}

fn load_captures() -> Vec<(String, OutputCapture)> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/captures")).unwrap();
    let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "json")
    });
    paths.sort();
    let read = |path: &std::path::PathBuf| {
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        (
            name,
            serde_json::from_slice(&fs::read(path).unwrap()).unwrap(),
        )
    };
    paths.iter().map(read).collect()
}

fn simulate_claude_retries(status: u16, error: &str, retry_count: usize) -> AgentProgress {
    let event =
        json!({"type": "system", "subtype": "api_retry", "error_status": status, "error": error});
    OutputCapture::from_events("claude", &vec![event; retry_count]).parse_progress()
}

fn build_headless_spec(
    agent: &str,
    permissions: PermissionLevel,
    environment: &Environment,
) -> CommandSpec {
    let temp_directory = tempfile::tempdir().unwrap();
    let mut spec = CommandSpec::default();
    let launch = LaunchOptions {
        prompt: "--help is missing",
        model: None,
        persona: None,
        permissions,
        allowed_commands: &[],
        resume: None,
        gateway: None,
        temp_directory: temp_directory.path(),
        environment,
        sandbox: None,
    };
    find_adapter(agent)
        .configure_model(&launch, &mut spec)
        .unwrap();
    find_adapter(agent)
        .configure_headless(&launch, &mut spec)
        .unwrap();
    spec
}

#[test]
fn captures_parse_to_expected_outcome_and_output() {
    let captures = load_captures();
    assert!(captures.len() > 60);
    for (name, capture) in captures {
        let result = capture.classify_result();
        assert_eq!(
            result.outcome.to_string(),
            capture.outcome,
            "{name} {:?}: {:?}",
            capture.argv,
            result.error
        );
        if let Some(answer) = capture.answer {
            assert_eq!(result.output.to_string().trim(), answer, "{name}");
            assert!(result.progress.session_id.is_some(), "{name}");
        }
    }
}

#[test]
fn error_text_in_model_output_does_not_change_outcome() {
    for (name, capture) in load_captures() {
        let Some(answer) = &capture.answer else {
            continue;
        };
        let stdout = capture
            .stdout
            .replace(answer, "API Error: 429 quota exceeded. Please run /login");
        assert_eq!(
            OutputCapture { stdout, ..capture }
                .classify_result()
                .outcome,
            AgentOutcome::Ok,
            "{name}"
        );
    }
}

#[test]
fn corrupted_output_never_panics_or_masks_failure() {
    let captures = load_captures();
    let replacements = prop::sample::select(
        &[
            "null",
            "[]",
            "{}",
            "-1",
            "1e999",
            "\"\"",
            "\"\\ud800\"",
            "\"--é\"",
        ][..],
    );
    let mutation = (
        any::<Index>(),
        any::<Index>(),
        prop::collection::vec((any::<Index>(), replacements), 0..20),
    );
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::with_cases(500)
    };
    let outcome =
        TestRunner::new(config).run(&mutation, |(capture_index, truncation, substitutions)| {
            let mut capture = capture_index.get(&captures).1.clone();
            let text = &mut capture.stdout;
            text.truncate(text.floor_char_boundary(truncation.index(2 * text.len() + 1)));
            for (index, replacement) in substitutions {
                let values: Vec<_> = text.match_indices("\":\"").map(|(at, _)| at + 2).collect();
                let Some(&start) = values.get(index.index(values.len() + 1)) else {
                    continue;
                };
                let end = text[start + 1..]
                    .find('"')
                    .map_or(text.len(), |length| start + length + 2);
                text.replace_range(start..end, replacement);
            }
            let result = capture.classify_result();
            prop_assert!(capture.exit_code == 0 || result.outcome != AgentOutcome::Ok);
            prop_assert_eq!(result.error.is_none(), result.outcome == AgentOutcome::Ok);
            prop_assert!(
                result
                    .progress
                    .session_id
                    .is_none_or(|id| id.is_ascii() && !id.starts_with('-'))
            );
            Ok(())
        });
    outcome.unwrap();
}

#[test]
fn missing_final_event_fails_despite_exit_code_zero() {
    for (name, capture) in load_captures()
        .into_iter()
        .filter(|(name, _)| name.ends_with("-ok"))
    {
        let stdout = capture.stdout.lines().next().unwrap().to_owned();
        assert_eq!(
            OutputCapture {
                stdout,
                stderr: String::new(),
                ..capture
            }
            .classify_result()
            .outcome,
            AgentOutcome::Failed,
            "{name}"
        );
    }
}

#[test]
fn login_hint_has_lowest_cause_priority() {
    let cause = |report| FailureCause::from_agent_report(report, None);
    assert_eq!(
        cause("The service is overloaded. Try another /auth method"),
        Some(FailureCause::Overload)
    );
    assert_eq!(cause("Please run /login"), Some(FailureCause::Auth));
}

#[test]
fn google_per_minute_limit_is_rate_limit() {
    let report =
        r#"{"error":{"message":"You exceeded your current quota","status":"RESOURCE_EXHAUSTED"}}"#;
    assert_eq!(
        FailureCause::from_agent_report(report, Some(429)),
        Some(FailureCause::RateLimit)
    );
}

#[test]
fn transient_failures_below_limit_do_not_terminate_agent() {
    for (status, error, failure_limit) in
        [(401, "authentication_failed", 2), (529, "overloaded", 4)]
    {
        assert_eq!(
            simulate_claude_retries(status, error, failure_limit - 1).get_retry_grace_period(true),
            None
        );
        assert!(
            simulate_claude_retries(status, error, failure_limit)
                .get_retry_grace_period(true)
                .is_some()
        );
    }
}

#[test]
fn last_executor_retries_rate_limit_but_not_quota_error() {
    assert_eq!(
        simulate_claude_retries(429, "rate_limit", 9).get_retry_grace_period(false),
        None
    );
    assert!(
        simulate_claude_retries(429, "rate_limit", 1)
            .get_retry_grace_period(true)
            .is_some()
    );
    assert!(
        simulate_claude_retries(402, "billing_error", 1)
            .get_retry_grace_period(false)
            .is_some()
    );
}

#[test]
fn subagent_quota_error_does_not_terminate_parent() {
    let event =
        json!({"type": "assistant", "error": "billing_error", "parent_tool_use_id": "toolu_1"});
    assert_eq!(
        OutputCapture::from_events("claude", &[event])
            .parse_progress()
            .get_retry_grace_period(true),
        None
    );
}

#[test]
fn parses_retries_from_stderr() {
    let cause = |agent: &str, stderr: String| {
        OutputCapture {
            agent: agent.into(),
            stderr,
            ..OutputCapture::default()
        }
        .parse_progress()
        .last_retry_error?
        .cause
    };
    let classify_opencode_error = |fields| {
        let error = "AI_APICallError: You exceeded your current quota, please check your plan";
        cause(
            "opencode",
            format!("level=ERROR message=\"stream error\" {fields} error.error=\"{error}\""),
        )
    };
    assert_eq!(
        classify_opencode_error("small=false agent=build mode=primary"),
        Some(FailureCause::Quota)
    );
    assert_eq!(
        classify_opencode_error("small=true agent=title mode=primary"),
        None
    );
    for (name, capture) in load_captures()
        .into_iter()
        .filter(|(name, _)| ["gemini-429", "openclaw-429"].contains(&&**name))
    {
        assert_eq!(
            cause(&capture.agent, capture.stderr),
            Some(FailureCause::RateLimit),
            "{name}"
        );
    }
}

#[test]
fn tool_call_is_open_from_its_start_to_its_result() {
    let step = |state| json!({"event": "step_update", "step_update": {"step_index": 2, "step_type": "tool", "state": state}});
    let task = |subtype| json!({"type": "system", "subtype": subtype, "task_id": "b1"});
    let mut captures = vec![
        OutputCapture::from_events("antigravity", &["ACTIVE", "ACTIVE", "DONE"].map(step)),
        OutputCapture::from_events("claude", &["task_started", "task_notification"].map(task)),
        OutputCapture::from_events(
            "dsh",
            &["tool_call", "tool_result"].map(|kind| json!({"type": kind})),
        ),
    ];
    let names = ["claude-ok", "codex-ok", "gemini-ok", "omp-ok", "pi-ok"];
    let real_captures = load_captures().into_iter();
    captures.extend(
        real_captures.filter_map(|(name, capture)| names.contains(&&*name).then_some(capture)),
    );
    assert_eq!(captures.len(), 8);
    for capture in captures {
        let mut progress = AgentProgress::default();
        let mut was_open = false;
        for line in capture.stdout.lines() {
            let event = JsonDocument::parse(line.as_bytes()).unwrap();
            find_adapter(&capture.agent).parse_event(event.get_root(), &mut progress);
            was_open |= progress.has_open_tool_call();
        }
        assert!(
            was_open && !progress.has_open_tool_call(),
            "{}",
            capture.agent
        );
    }
}

#[test]
fn retry_delay_is_announced_one_or_unbounded_for_rate_limit() {
    use std::time::Duration;

    let retry = json!({"type": "system", "subtype": "api_retry", "error_status": 529, "retry_delay_ms": 1500.0});
    let response = json!({"type": "assistant"});
    let get_delay = |events: &[Value]| {
        let progress = OutputCapture::from_events("claude", events).parse_progress();
        progress.get_retry_delay()
    };
    assert_eq!(
        get_delay(std::slice::from_ref(&retry)),
        Duration::from_millis(1_500)
    );
    assert_eq!(get_delay(&[retry, response]), Duration::ZERO);
    let get_default_delay =
        |status, error| simulate_claude_retries(status, error, 1).get_retry_delay();
    assert_eq!(get_default_delay(429, "rate_limit"), Duration::MAX);
    assert_eq!(get_default_delay(500, "server_error"), Duration::ZERO);
}

#[test]
fn denied_tool_fails_only_blocked_job() {
    let denial = json!({"tool_name": "Bash", "tool_input": {"command": "make"}});
    let claude = json!({"type": "result", "subtype": "success", "result": "Done.", "permission_denials": [denial]});
    let tool_call = json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Bash"}]}});
    let finished = OutputCapture::from_events(
        "claude",
        &[tool_call.clone(), tool_call.clone(), claude.clone()],
    )
    .classify_result();
    assert_eq!(
        (finished.outcome, finished.progress.denied_tools),
        (AgentOutcome::Ok, vec!["Bash make".into()])
    );
    let antigravity = OutputCapture::from_events(
        "antigravity",
        &[json!({"event": "result", "result": {"status": "SUCCESS"}})],
    );
    assert_eq!(antigravity.classify_result().outcome, AgentOutcome::Ok);
    for capture in [
        OutputCapture::from_events("claude", &[tool_call, claude]),
        OutputCapture::from_events(
            "grok",
            &[json!({"text": "I will run make.", "stopReason": "Cancelled"})],
        ),
        OutputCapture {
            stderr: "a tool was auto-denied".into(),
            ..antigravity
        },
    ] {
        let result = capture.classify_result();
        assert_eq!(
            (result.outcome, result.progress.denied_tools.len()),
            (AgentOutcome::Failed, 1),
            "{}",
            capture.agent
        );
    }
}

#[test]
fn restricted_command_has_no_bypass_option_or_unescaped_prompt() {
    let unsafe_words = [
        "bypass",
        "danger",
        "yolo",
        "--always-approve",
        "--auto",
        "--help",
    ];
    for agent in Agent::ALL {
        for permissions in [PermissionLevel::ReadOnly, PermissionLevel::Edit] {
            let args =
                build_headless_spec(agent.as_str(), permissions, &Environment::new("/", "/")).args;
            let found = args.iter().find(|arg| {
                unsafe_words
                    .iter()
                    .any(|word| arg.starts_with(word) || arg.starts_with(&format!("--{word}")))
            });
            assert_eq!(found, None, "{agent}");
        }
    }
}

#[test]
fn opencode_preserves_user_config_variable() {
    let user_config = r#"{"model": "own/large", "permission": {"bash": "allow"}}"#;
    let environment =
        Environment::new("/", "/").with_variable("OPENCODE_CONFIG_CONTENT", user_config);
    let (_, config) = build_headless_spec("opencode", PermissionLevel::Edit, &environment)
        .env
        .pop()
        .unwrap();
    let config: Value = serde_json::from_str(&config).unwrap();
    assert_eq!(
        (&config["model"], &config["permission"]["bash"]),
        (&json!("own/large"), &json!({"*": "deny"}))
    );
}
