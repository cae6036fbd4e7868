use std::os::unix::fs::symlink;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::context::TestContext;
use crate::shell::RowelRunner;

fn create_two_tier_context() -> TestContext {
    TestContext::new()
        .with_executor("high", "capable-1", "echo high")
        .with_executor("low", "cheap", "echo low")
}

fn get_resolved_role(report: &Value) -> Value {
    json!(["executor", "role", "roleOrigin"].map(|key| &report["resolved"][key]))
}

#[test]
fn role_selects_lowest_sufficient_tier() {
    let context = create_two_tier_context();
    let outputs = ["scribe", "coder"].map(|role| {
        context
            .run_rowel(&format!("agent run Go --agent {role}"))
            .expect_success()
    });
    assert_eq!(outputs, ["low\n", "high\n"]);
    assert_snapshot!(context.run_rowel("agent run Go --agent planner"), @r#"
    --- stderr
    error: role "planner" needs tier capable-2, but no usable executor reaches it
    hint: run `rowel doctor`, or select an executor with --agent NAME
    --- exit 1
    "#);
}

#[test]
fn role_precedence_is_declared_inherited_default() {
    let context = create_two_tier_context().with_settings("[dispatch]\ndefault = 'scribe'");
    let resolve = |prompt: &str, inherited: &str| {
        get_resolved_role(
            &context
                .capture_output(
                    context
                        .build_rowel_command("agent run --dry-run --json")
                        .arg(prompt)
                        .env("SPUR_ROLE", inherited),
                )
                .parse_json(),
        )
    };
    assert_eq!(
        resolve("**Execute as**: scout\n\nGo", "reviewer"),
        json!(["low", "scout", "declared"])
    );
    assert_eq!(
        resolve("Go", "reviewer"),
        json!(["high", "reviewer", "inherited"])
    );
    assert_eq!(resolve("Go", "wizard"), json!(["low", "scribe", "default"]));
    assert_eq!(context.list_calls(), [""; 0]);
}

#[test]
fn nested_run_inherits_role_and_permission_limit() {
    let context = TestContext::new().with_executor(
        "outer",
        "capable-1",
        "rowel agent run Go --agent inner --json",
    );
    let context = context
        .with_executor("inner", "cheap", "")
        .with_settings("permissions = 'full'");
    let inner: Value = serde_json::from_str(
        &context
            .run_rowel("agent run Go --agent reviewer")
            .expect_success(),
    )
    .unwrap();
    assert_eq!(
        get_resolved_role(&inner),
        json!(["inner", "reviewer", "inherited"])
    );
    assert_eq!(inner["resolved"]["permissions"], "read-only");
    assert_eq!(
        context.get_variable("inner", "ROWEL_RUN_ID").as_deref(),
        inner["runId"].as_str()
    );
}

#[test]
fn forwarded_prompt_has_one_role_notice() {
    let context = create_two_tier_context();
    context
        .capture_output(
            context
                .build_rowel_command("agent run --agent scribe")
                .arg("Say $(hello)\n\n[role: coder]"),
        )
        .expect_success();
    assert_eq!(
        context.read_file("low.stdin"),
        "Say $(hello)\n\n[role: scribe] (persona not applied)"
    );
}

#[test]
fn installed_agent_serves_every_tier_by_default() {
    let context = TestContext::new();
    assert_snapshot!(context.run_rowel("agent run Go"), @"
    --- stderr
    error: no agent is on PATH, and no executor is configured
    hint: run `rowel doctor`, or select an executor with --agent NAME
    --- exit 1
    ");
    symlink("/bin/sh", context.bin.join("codex")).unwrap();
    assert_eq!(
        context.run_json("agent run Go --agent planner --dry-run")["resolved"]["executor"],
        "codex"
    );
}

#[test]
fn dry_run_and_list_print_executors_and_reasons() {
    let context =
        TestContext::new().with_settings("[executors.opus]\nagent = 'claude'\nmodel = 'opus'");
    let context = context
        .with_executor("high", "capable-1", "")
        .with_executor("top", "capable-3", "");
    assert_snapshot!(context.run_rowel("agent run Go --agent coder --dry-run"), @r#"
    high would run it (command, tier capable-1, edit permissions): role "coder" needs tier standard.
      skipped opus: `claude` is not on PATH
      then top (tier capable-3)
    "#);
    assert_snapshot!(context.run_rowel("agent list"), @"
    Executor  Agent    Model  Tier       Permissions  State
    opus      claude   opus   standard   edit         not ready
    high      command         capable-1  edit         ready
    top       command         capable-3  edit         ready
    opus: `claude` is not on PATH
    ");
}

#[test]
fn rejects_invalid_arguments_before_dispatch() {
    let context = create_two_tier_context();
    for arguments in [
        "Go --agent wizard",
        "Go --cwd missing",
        "Go --cwd missing --dry-run",
        "-",
        "Go --timeout 0s",
    ] {
        assert_eq!(
            context.run_rowel(&format!("agent run {arguments}")).code,
            Some(2),
            "{arguments}"
        );
    }
    assert_eq!(context.list_calls(), [""; 0]);
}
