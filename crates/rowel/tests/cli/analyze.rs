use insta::assert_snapshot;
use rowel_testkit::{ClaudeLog, LogBuilder};

use crate::shell::{RowelRunner, create_home_with_log, create_two_agent_home, format_minutes_ago};

#[test]
fn groups_by_day_by_default() {
    assert_snapshot!(create_two_agent_home().run_rowel("history analyze"), @"
    Day         Requests  Input  Output  Cache read  write  Calls    Cost
    2026-03-01         3     30     300       3.00k      0      2   $0.01
    2026-03-02         2     20     200       2.00k      0      1  <$0.01
    Total              5     50     500       5.00k      0      3   $0.01
    Cost is at API prices.
    ");
}

#[test]
fn combines_group_keys_and_accepts_agent_alias() {
    assert_snapshot!(create_two_agent_home().run_rowel("history analyze --by Agent,tool"), @"
    Agent   Tool          Requests  Input  Output  Cache read  write  Calls    Cost
    claude  (none)               1     10     100       1.00k      0      0  <$0.01
    claude  Bash                 1     10     100       1.00k      0      1  <$0.01
    claude  Edit                 1     10     100       1.00k      0      1  <$0.01
    codex   (none)               1     10     100       1.00k      0      0  <$0.01
    codex   exec_command         1     10     100       1.00k      0      1  <$0.01
    Total                        5     50     500       5.00k      0      3   $0.01
    Cost is at API prices.
    ");
}

#[test]
fn session_rows_show_first_prompt_and_subagent_marker() {
    let parent = ClaudeLog::new(1)
        .add_prompt("Fix the cart")
        .add_passing_command("ls")
        .add_reply("Fixed.");
    let temp_home = create_home_with_log(&parent);
    temp_home.add_log(
        &parent
            .create_subagent("a1")
            .add_prompt("Find the tests")
            .add_reply("Found."),
    );
    assert_snapshot!(temp_home.run_rowel("history analyze --by session"), @"
    Session   Agent   First prompt      Requests  Tokens  Calls    Cost
    00000001  claude  Fix the cart             2   2.22k      1  <$0.01
    a1        claude  ↳ Find the tests         1   1.11k      0  <$0.01
    Total                                      3   3.33k      1   $0.01
    Cost is at API prices.
    ");
}

#[test]
fn json_has_totals_groups_and_warnings() {
    assert_snapshot!(create_two_agent_home().run_rowel("history analyze --by session --source claude --json"), @r#"
    {
      "totals": {
        "requests": 3,
        "inputTokens": 30,
        "outputTokens": 300,
        "cacheReadTokens": 3000,
        "cacheWriteTokens": 0,
        "cacheWrite1hTokens": 0,
        "toolCalls": 2,
        "costUsd": 0.00549,
        "unpricedRequests": 0,
        "undercountedRequests": 0
      },
      "groups": [
        {
          "key": "00000001-0000-4000-8000-000000000000",
          "keys": [
            "00000001-0000-4000-8000-000000000000"
          ],
          "source": "claude",
          "parent": null,
          "role": null,
          "project": "/home/dev/shop",
          "title": "Fix the cart",
          "requests": 3,
          "inputTokens": 30,
          "outputTokens": 300,
          "cacheReadTokens": 3000,
          "cacheWriteTokens": 0,
          "cacheWrite1hTokens": 0,
          "toolCalls": 2,
          "costUsd": 0.00549,
          "unpricedRequests": 0,
          "undercountedRequests": 0
        }
      ],
      "warnings": []
    }
    "#);
}

#[test]
fn csv_has_unrounded_values() {
    assert_snapshot!(create_two_agent_home().run_rowel("history analyze --by day,source --csv"), @"
    day,source,requests,inputTokens,outputTokens,cacheReadTokens,cacheWriteTokens,toolCalls,costUsd,unpricedRequests
    2026-03-01,claude,3,30,300,3000,0,2,0.00549,0
    2026-03-02,codex,2,20,200,2000,0,1,0.002275,0
    ");
}

#[test]
fn csv_and_json_conflict_in_either_order() {
    let temp_home = create_two_agent_home();
    let before = temp_home
        .run_rowel("--json history analyze --csv")
        .to_string();
    assert_eq!(
        temp_home
            .run_rowel("history analyze --csv --json")
            .to_string(),
        before
    );
    assert_snapshot!(before, @"
    --- stderr
    error: --csv cannot be used with --json
    hint: remove one of the two flags
    --- exit 2
    ");
}

#[test]
fn too_many_group_keys_require_csv_or_json() {
    let temp_home = create_two_agent_home();
    let command = "history analyze --by day,source,model,project,branch,tool,role";
    assert_snapshot!(temp_home.run_rowel(command), @"
    --- stderr
    error: 7 keys do not fit a table of 80 columns
    hint: add --csv or --json, or group by fewer keys
    --- exit 2
    ");
    assert_eq!(
        temp_home
            .run_rowel(&format!("{command} --csv"))
            .expect_success()
            .lines()
            .count(),
        6
    );
}

#[test]
fn day_boundaries_follow_timezone_flag() {
    let temp_home = create_two_agent_home();
    let day =
        |zone| temp_home.run_json(&format!("history analyze --source codex --timezone {zone}"));
    let days = ["UTC", "+05:30", "-08:00"].map(|zone| day(zone)["groups"][0]["key"].take());
    assert_eq!(days, ["2026-03-02", "2026-03-03", "2026-03-02"]);
}

#[test]
fn since_and_until_are_inclusive() {
    let temp_home = create_two_agent_home();
    let spans = [
        "--since 20260302",
        "--until 2026-03-01",
        "--since 2026-03-01 --until 2026-03-02",
    ];
    assert_eq!(
        spans.map(|span| temp_home.get_totals(span)["requests"].take()),
        [2, 3, 5]
    );
    assert_snapshot!(temp_home.run_rowel("history analyze --until 2026-02"), @"No usage matches the selection.");
}

#[test]
fn relative_duration_ignores_minus_sign() {
    let temp_home = create_home_with_log(
        &ClaudeLog::new(1)
            .with_clock(&format_minutes_ago(60))
            .add_reply("New."),
    );
    temp_home.add_log(
        &ClaudeLog::new(2)
            .with_clock(&format_minutes_ago(10 * 24 * 60))
            .add_reply("Old."),
    );
    let spans = ["--since 7d", "--since -7d", "--until -7d", "--since 2w"];
    assert_eq!(
        spans.map(|span| temp_home.get_totals(span)["requests"].take()),
        [1, 1, 1, 2]
    );
}

#[test]
fn invalid_selection_prints_error_and_hint() {
    let temp_home = create_two_agent_home();
    let flags = [
        "--since soon",
        "--since 01/03/2026",
        "--since 2026-03-02 --until 2026-03-01",
        "--timezone Mars",
        "--project garden",
        "--session 9",
        "--source grok",
    ];
    let runs = flags.map(|flags| {
        format!(
            "$ {flags}\n{}",
            temp_home.run_rowel(&format!("history analyze {flags}"))
        )
    });
    assert_snapshot!(runs.join("\n"), @r#"
    $ --since soon
    --- stderr
    error: invalid date "soon"
    hint: write 2026-03-01, 20260301, 2026-03-01T14:30, today, yesterday, or an age such as 7d or 12h
    --- exit 2
    $ --since 01/03/2026
    --- stderr
    error: ambiguous date "01/03/2026": day/month or month/day
    hint: write 2026-03-01, 20260301, 2026-03-01T14:30, today, yesterday, or an age such as 7d or 12h
    --- exit 2
    $ --since 2026-03-02 --until 2026-03-01
    --- stderr
    error: --since "2026-03-02" must be earlier than --until "2026-03-01"
    --- exit 2
    $ --timezone Mars
    --- stderr
    error: unknown time zone "Mars"
    hint: write a name such as Europe/Berlin or UTC, or an offset such as +05:30
    --- exit 2
    $ --project garden
    --- stderr
    error: no project matches "garden"
    hint: `rowel history analyze --by project` lists them
    --- exit 1
    $ --session 9
    --- stderr
    error: no session matches "9"
    hint: `rowel history analyze --by session` lists them
    --- exit 1
    $ --source grok
    --- stderr
    error: no grok logs found in
      $HOME/.grok/sessions
      $HOME/.grok/logs/unified.jsonl
    hint: specify the log directory with --root DIR and --source AGENT
    --- exit 1
    "#);
}

#[test]
fn ambiguous_session_id_lists_matches() {
    let run = create_two_agent_home().run_rowel("history analyze --session 0000");
    assert_eq!(run.code, Some(2));
    assert!(
        ["(claude)", "(codex)", "hint: specify a longer part"]
            .iter()
            .all(|part| run.stderr.contains(part)),
        "{run}"
    );
}

#[test]
fn unknown_model_is_marked_unpriced_in_total() {
    let temp_home = create_home_with_log(
        &ClaudeLog::new(1)
            .add_reply("One.")
            .with_model("house-model")
            .add_reply("Two."),
    );
    assert_snapshot!(temp_home.run_rowel("history analyze --by model"), @"
    Model                       Requests  Tokens  Calls      Cost
    claude-sonnet-4-5-20250929         1   1.11k      0    <$0.01
    house-model                        1   1.11k      0  unpriced
    Total                              2   2.22k      0   <$0.01+
    Cost is at API prices. A + marks a sum with unpriced requests.
    --- stderr
    warning: the cost excludes 1 of the requests, with no known price: house-model; try `rowel history prices update`, or set [[prices]]
    ");
}

#[test]
fn no_import_flag_skips_new_logs() {
    let temp_home = create_two_agent_home();
    temp_home.run_rowel("history import").expect_success();
    temp_home.add_log(&ClaudeLog::new(3).add_reply("More."));
    assert_eq!(
        ["--no-import", ""].map(|flag| temp_home.get_totals(flag)["requests"].take()),
        [5, 6]
    );
}

#[test]
fn run_and_task_filters_exclude_other_usage_and_reject_unknown_run() {
    let temp_home = create_two_agent_home();
    temp_home.write_settings(
        "[executors.echo]\nagent = 'command'\ncommand = ['/bin/sh', '-c', 'echo done']",
    );
    let run = temp_home.run_json("agent run hi --task 0101");
    assert_eq!(
        temp_home.get_totals(&format!("--run {}", run["runId"].as_str().unwrap()))["requests"],
        0
    );
    assert_eq!(temp_home.get_totals("--task 0101")["requests"], 0);
    assert_snapshot!(temp_home.run_rowel("history analyze --run nothing"), @r#"
    --- stderr
    error: no run matches "nothing"
    hint: `rowel agent runs` lists them
    --- exit 1
    "#);
}
