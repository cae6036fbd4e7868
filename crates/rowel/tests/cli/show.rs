use rowel_testkit::ClaudeLog;

use crate::shell::{RowelRunner, create_home_with_log, create_two_agent_home};

#[test]
fn transcript_shows_roles_subagents_durations_and_costs() {
    let log = ClaudeLog::new(1)
        .add_prompt("Fix the cart\n[role: planner]")
        .add_failing_command("npm test")
        .add_edit("cart.ts");
    let subagent = log
        .create_subagent("a1")
        .add_prompt("**Execute as**: reviewer")
        .add_reply("Fine.");
    let temp_home = create_home_with_log(&log.add_compaction(20).add_reply("Fixed."));
    temp_home.add_log(&subagent);
    insta::assert_snapshot!(temp_home.run_rowel("history show 00000001"), @r#"
    claude 00000001-0000-4000-8000-000000000000 [planner]
    /home/dev/shop · 26s · 3 requests · $0.01 at API prices
    └ a1 [reviewer] <$0.01 **Execute as**: reviewer

    ── 2026-03-01 ──

    10:00:01 prompt
      Fix the cart
      [role: planner]

    10:00:01 claude-sonnet-4-5-20250929 · 1.01k in, 100 out · <$0.01 · 1.0s
      ✗ Bash npm test · 1.0s
        Exit code 1
        not ok
    10:00:03 claude-sonnet-4-5-20250929 · 1.01k in, 100 out · <$0.01 · 1.0s
      ✓ Edit cart.ts · 1.0s
    10:00:25 compacted · 20s
    10:00:26 claude-sonnet-4-5-20250929 · 1.01k in, 100 out · <$0.01 · 1.0s
      Fixed.
    "#);
}

#[test]
fn truncates_long_text_unless_full_flag_is_set() {
    let temp_home =
        create_home_with_log(&ClaudeLog::new(1).add_prompt(&("line\n".repeat(29) + "the end")));
    let truncated = temp_home
        .run_rowel("history show 00000001")
        .expect_success();
    assert!(
        truncated.contains("… 10 more lines") && !truncated.contains("the end"),
        "{truncated}"
    );
    assert!(
        temp_home
            .run_rowel("history show 00000001 --full")
            .expect_success()
            .contains("the end")
    );
}

#[test]
fn ambiguous_prefix_lists_matching_sessions() {
    let run = create_two_agent_home().run_rowel("history show 0000");
    assert!(
        run.code == Some(2) && run.stderr.contains("(claude)") && run.stderr.contains("(codex)"),
        "{run}"
    );
}
