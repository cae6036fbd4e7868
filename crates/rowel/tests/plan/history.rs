use rowel_testkit::{ClaudeLog, LogBuilder, LogTokenCounts};

use crate::context::TestContext;
use crate::shell::{RowelRunner, create_home_with_log};

#[test]
fn finding_group_creates_one_task_without_session_text() {
    let log = ClaudeLog::new(1)
        .with_tokens(LogTokenCounts::new(0, 10_000))
        .add_prompt("Fix the cart");
    let home = create_home_with_log(
        &log.add_failing_command("deploy acme")
            .add_failing_command("deploy acme")
            .add_failing_command("deploy acme"),
    );
    for _ in 0..2 {
        assert_eq!(home.run_json("history report --create-task")["wbs"], "0001");
    }
    let task = home.run_rowel("task show 1").expect_success();
    assert!(
        task.contains("wasted $0.30")
            && task.contains("--session 00000001")
            && !task.contains("acme"),
        "{task}"
    );
    assert_eq!(
        home.run_rowel("history report --create-task other").code,
        Some(1)
    );
}

#[test]
fn task_and_feature_show_run_costs() {
    let log = ClaudeLog::new(1)
        .with_tokens(LogTokenCounts::new(0, 10_000))
        .add_prompt("Go")
        .add_reply("Done.");
    let context = TestContext::new().with_claude("worker", &log, "Done.");
    for command in [
        "feature create Cart",
        "task create Sum --feature A",
        "task create Tax",
        "agent run Go --agent worker --task 0001",
    ] {
        context.run_rowel(command).expect_success();
    }
    for command in ["task show 1", "feature show A"] {
        let page = context.run_rowel(command).expect_success();
        assert!(
            page.contains("Spent     $0.15, ") && page.contains(" in 1 run\n"),
            "{page}"
        );
    }
    assert!(context.run_json("task show 2")["spending"].is_null());
}
