//! Claude Code's transcripts.

use rowel_history::GroupDimension;
use rowel_testkit::{ClaudeLog, LogBuilder, LogTokenCounts, ToolOutcome, format_session_id};
use serde_json::json;

use crate::fixture::{Fixture, build_default_counts};

fn format_request_counts(shares: &[(u32, i64)]) -> Vec<String> {
    shares
        .iter()
        .map(|&(number, requests)| format!("{}={requests}", format_session_id(number)))
        .collect()
}

#[test]
fn records_tool_call_kind_target_outcome_times_size_and_line() {
    let log = ClaudeLog::new(1)
        .add_prompt("Go.")
        .add_tool_call(
            "Bash",
            json!({"command": "make"}),
            ToolOutcome::new_failure("Exit code 2\nno").with_seconds(40),
        )
        .add_tool_call(
            "Read",
            json!({"file_path": "a.py"}),
            ToolOutcome::new_success("1\t\"é\""),
        )
        .add_tool_call(
            "Bash",
            json!({"command": "rm a"}),
            ToolOutcome::new_failure("This command requires approval"),
        );
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    assert_eq!(
        fixture.export_rows(
            "toolCall",
            "tool kind target outcome time ended durationMs resultBytes line"
        ),
        [
            "Bash|shell|make|failed|2026-03-01T10:00:02Z|2026-03-01T10:00:42Z|40000|14|2",
            "Read|read|a.py|passed|2026-03-01T10:00:43Z|2026-03-01T10:00:44Z|1000|6|4",
            "Bash|shell|rm a|stopped|2026-03-01T10:00:45Z|2026-03-01T10:00:46Z|1000|30|6",
        ]
    );
    assert_eq!(
        fixture.export_rows("toolCall", "request"),
        fixture.export_rows("request", "id")
    );
    assert_eq!(
        fixture.export_rows("toolCall", "file")[0],
        fixture.home.join(log.path()).to_str().unwrap()
    );
}

#[test]
fn provider_errors_and_compactions_are_events_not_requests() {
    let log = ClaudeLog::new(1)
        .add_prompt("Go.")
        .add_api_retry(529, "Overloaded", 4)
        .add_reply("Done.");
    let fixture = Fixture::from_logs(&[log.add_compaction(30).add_api_error("Limit reached")]);
    assert_eq!(fixture.get_counts(), build_default_counts(1, 0));
    assert_eq!(
        fixture.export_rows("event", "kind detail durationMs"),
        [
            "prompt|Go.|null",
            "refusal|529 Overloaded|4000",
            "compaction||30000",
            "refusal|Limit reached|null"
        ]
    );
}

#[test]
fn fork_excludes_copied_requests_when_original_ends_later() {
    let original = ClaudeLog::new(2)
        .add_prompt("Go.")
        .add_passing_command("make")
        .add_reply("Done.");
    let fork = original
        .create_fork(1)
        .add_prompt("More.")
        .add_reply("Done.");
    let fixture = Fixture::from_logs(&[
        fork,
        original
            .advance_clock(9000)
            .add_prompt("Later.")
            .add_reply("Done."),
    ]);
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Session),
        format_request_counts(&[(1, 1), (2, 3)])
    );
}

#[test]
fn fork_attributes_copied_requests_to_deleted_original() {
    let fork = ClaudeLog::new(2)
        .add_prompt("Go.")
        .add_passing_command("make")
        .add_reply("Done.")
        .create_fork(1)
        .add_reply("More.");
    assert_eq!(
        Fixture::from_logs(&[fork]).count_requests_by(GroupDimension::Session),
        format_request_counts(&[(1, 1), (2, 2)])
    );
}

#[test]
fn resumed_session_counts_only_new_requests() {
    let original = ClaudeLog::new(2)
        .add_prompt("Go.")
        .add_passing_command("make")
        .add_reply("Done.");
    let fixture = Fixture::from_logs(&[
        original.create_unmarked_fork(1).add_reply("More."),
        original,
    ]);
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Session),
        format_request_counts(&[(1, 1), (2, 2)])
    );
    assert_eq!(fixture.get_counts(), build_default_counts(3, 1));
}

#[test]
fn subagent_in_parent_log_and_own_log_counts_once() {
    let parent = ClaudeLog::new(1).add_prompt("Go.").add_reply("Delegating.");
    let child = parent
        .create_subagent("a1")
        .add_prompt("**Execute as**: scout\n\nLook.")
        .add_passing_command("ls");
    let parent = child
        .buffer()
        .records
        .iter()
        .fold(parent, |parent, record| {
            let data = json!({"type": "agent_progress", "agentId": "a1", "message": record});
            parent.add_record(json!({"type": "progress", "data": data}))
        });
    let fixture = Fixture::from_logs(&[parent]);
    assert_eq!(fixture.get_counts(), build_default_counts(2, 1));
    fixture.add_log(&child);
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(2, 1));
    assert_eq!(
        fixture.export_rows("session", "session parent role")[1],
        format!("a1|{}|scout", format_session_id(1))
    );
}

#[test]
fn fork_does_not_inherit_role_notice() {
    let original = ClaudeLog::new(1)
        .add_prompt("Check it.\n[role: reviewer]")
        .add_reply("Fine.");
    let quoting = ClaudeLog::new(3)
        .add_prompt("What does\n[role: scout]\nmean?")
        .add_reply("A role.");
    let fixture = Fixture::from_logs(&[
        original
            .create_fork(2)
            .add_prompt("More.")
            .add_reply("Done."),
        original,
        quoting,
    ]);
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Role),
        ["(none)=2", "reviewer=1"]
    );
}

#[test]
fn long_response_with_low_output_count_is_undercounted() {
    let log = ClaudeLog::new(1)
        .add_reply("Short.")
        .with_tokens(LogTokenCounts::new(10, 1))
        .add_reply(&"word ".repeat(400));
    let analysis = Fixture::from_logs(&[log]).analyze_usage(&[]);
    assert_eq!(analysis.totals.undercounted_requests, 1);
    assert!(analysis.warnings[0].contains("lower bounds"));
}

#[test]
fn only_user_typed_queued_command_is_prompt() {
    let attachments = [
        json!({"type": "queued_command", "commandMode": "prompt", "prompt": "Typed"}),
        json!({"type": "queued_command", "prompt": [{"type": "text", "text": "In blocks"}, {"type": "image"}]}),
        json!({"type": "queued_command", "commandMode": "task-notification", "prompt": "Finished"}),
        json!({"type": "queued_command", "commandMode": "prompt", "origin": {"kind": "peer"}, "prompt": "Relayed"}),
    ];
    let add = |log: ClaudeLog, attachment| {
        log.add_record(json!({"type": "attachment", "attachment": attachment}))
    };
    let fixture = Fixture::from_logs(&[attachments.into_iter().fold(ClaudeLog::new(1), add)]);
    assert_eq!(
        fixture.export_rows("text", "kind text"),
        ["prompt|Typed", "prompt|In blocks"]
    );
}

#[test]
fn stores_plan_and_user_input_outside_prompts() {
    let rejection =
        "The user doesn't want to proceed. To tell you how to proceed, the user said:\nUse tabs";
    let log = ClaudeLog::new(1)
        .add_tool_call("AskUserQuestion", json!({}), ToolOutcome::new_success("Use Postgres"))
        .add_tool_call("ExitPlanMode", json!({"plan": "First the cart"}), ToolOutcome::new_success("Approved"))
        .add_tool_call("Edit", json!({}), ToolOutcome::new_failure(rejection))
        .add_prompt("<bash-input>make</bash-input>")
        .add_record(json!({"type": "user", "message": {"content": [{"type": "tool_result"}, {"type": "text", "text": "Also VAT"}]}}));
    assert_eq!(
        Fixture::from_logs(&[log]).export_rows("text", "kind text"),
        [
            "prompt|Use Postgres",
            "answer|First the cart",
            "prompt|Use tabs",
            "prompt|! make",
            "prompt|Also VAT"
        ]
    );
}
