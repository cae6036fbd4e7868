use rowel_testkit::{ClaudeLog, LogBuilder};

use crate::context::TestContext;
use crate::shell::RowelRunner;

#[test]
fn run_cost_includes_all_attempts_and_nested_runs() {
    let log = |number, response_count| {
        (0..response_count).fold(ClaudeLog::new(number).add_prompt("Go"), |log, _| {
            log.add_reply("On it.")
        })
    };
    let context =
        TestContext::new().with_executor("outer", "cheap", "rowel agent run Go --agent coder");
    let context = context
        .with_claude("spent", &log(1, 1), "API Error: 402")
        .with_claude("spare", &log(2, 2), "Done.");
    context.add_log(&log(3, 4).advance_clock(1));

    let outer = context.run_json("agent run Go --agent scribe --task 0101");
    let run_totals = context.get_totals(&format!("--run {}", outer["runId"].as_str().unwrap()));
    assert_eq!(
        (
            run_totals["requests"].as_i64(),
            context.get_totals("")["requests"].as_i64()
        ),
        (Some(3), Some(7))
    );
    assert_eq!(context.get_totals("--task 0101"), run_totals);

    let runs = context.run_json("agent runs");
    assert_eq!(
        (&runs[0]["parent"], &runs[0]["usage"]["costUsd"]),
        (&outer["runId"], &run_totals["costUsd"])
    );
    assert!(run_totals["costUsd"].as_f64().unwrap() > 0.0 && runs[1]["usage"].is_null());
}
