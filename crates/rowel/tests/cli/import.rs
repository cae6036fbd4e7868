use insta::assert_snapshot;
use rowel_testkit::{ClaudeLog, LogBuilder, TempHome};

use crate::shell::{RowelRunner, create_two_agent_home};

#[test]
fn repeated_import_reads_nothing_and_full_import_adds_nothing() {
    let temp_home = create_two_agent_home();
    assert_snapshot!(temp_home.run_rowel("history import"), @"
    Agent   Logs  Read  New requests  New tool calls
    claude     1     1             3               2
    codex      1     1             2               1
    ");
    assert_snapshot!(temp_home.run_rowel("history import"), @"
    Agent   Logs  Read  New requests  New tool calls
    claude     1     0             0               0
    codex      1     0             0               0
    ");
    assert_snapshot!(temp_home.run_rowel("history import --mode full"), @"
    Agent   Logs  Read  New requests  New tool calls
    claude     1     1             0               0
    codex      1     1             0               0
    ");
}

#[test]
fn json_has_counts_and_searched_paths() {
    assert_snapshot!(create_two_agent_home().run_rowel("history import --source codex --json"), @r#"
    {
      "sources": {
        "codex": {
          "logs": 1,
          "logsRead": 1,
          "newRequests": 2,
          "newToolCalls": 1
        }
      },
      "searched": {
        "codex": [
          "$HOME/.codex/sessions",
          "$HOME/.codex/archived_sessions"
        ]
      },
      "warnings": []
    }
    "#);
}

#[test]
fn lists_searched_paths_when_no_logs_exist() {
    let temp_home = TempHome::new();
    assert_snapshot!(temp_home.run_rowel("history import"), @"
    No agent's logs were found. rowel looked in:

      claude       ~/.claude/projects
                   ~/.config/claude/projects
      codex        ~/.codex/sessions
                   ~/.codex/archived_sessions
      gemini       ~/.gemini/tmp
      opencode     ~/.local/share/opencode
      pi           ~/.pi/agent/sessions
      omp          ~/.omp/agent/sessions
                   ~/.local/share/omp/sessions
      openclaw     ~/.openclaw/agents
      grok         ~/.grok/sessions
                   ~/.grok/logs/unified.jsonl
      antigravity  ~/.gemini/antigravity-cli/brain
                   ~/.gemini/antigravity-cli/conversations
                   and 10 more, which `rowel history import --json` lists
      dsh          ~/.dsh/sessions

    For logs elsewhere, run `rowel history import --source AGENT --root DIR`.
    ");
    assert_eq!(
        temp_home.run_json("history import")["searched"]["antigravity"]
            .as_array()
            .unwrap()
            .len(),
        12
    );
}

#[test]
fn imports_from_home_backup_and_arbitrary_file() {
    let temp_home = TempHome::new();
    let log = ClaudeLog::new(1).add_reply("One.");
    temp_home.write_file(
        std::path::Path::new("backup").join(log.path()),
        log.to_jsonl(),
    );
    temp_home.write_file(
        "shop/saved.txt",
        ClaudeLog::new(2).add_reply("Two.").to_jsonl(),
    );
    temp_home
        .run_rowel("history import --root ../backup")
        .expect_success();
    temp_home
        .run_rowel("history import --source claude --file saved.txt --mode force-file")
        .expect_success();
    assert_eq!(temp_home.get_totals("")["requests"], 2);
}

#[test]
fn fails_when_requested_input_is_missing() {
    let temp_home = TempHome::new();
    temp_home.write_file("shop/notes.txt", "notes\n");
    assert_snapshot!(temp_home.run_rowel("history import --root old"), @"
    --- stderr
    error: $HOME/shop/old does not exist
    --- exit 1
    ");
    assert_snapshot!(temp_home.run_rowel("history import --source pi"), @"
    --- stderr
    error: no pi logs found in
      $HOME/.pi/agent/sessions
    hint: specify the log directory with --root DIR and --source AGENT
    --- exit 1
    ");
    assert_snapshot!(temp_home.run_rowel("history import --file notes.txt"), @"
    --- stderr
    error: cannot determine which agent wrote $HOME/shop/notes.txt
    hint: specify the agent with --source, such as `--source claude`
    --- exit 2
    ");
    assert_eq!(
        temp_home.run_rowel("history import --mode force-file").code,
        Some(2)
    );
}

#[test]
fn skips_and_reports_corrupt_line() {
    let temp_home = TempHome::new();
    let log = ClaudeLog::new(1).add_reply("One.").add_reply("Two.");
    temp_home.write_file(
        log.path(),
        log.to_jsonl()
            .replacen('\n', "\n{\"type\":\"assistant\",\"mess\n", 1),
    );
    assert_snapshot!(temp_home.run_rowel("history import"), @"
    Agent   Logs  Read  New requests  New tool calls
    claude     1     1             2               0
    --- stderr
    warning: $HOME/.claude/projects/-home-dev-shop/00000001-0000-4000-8000-000000000000.jsonl: skipped line 2 (truncated)
    ");
    assert!(
        temp_home.run_json("history analyze")["warnings"][0]
            .as_str()
            .unwrap()
            .contains("line 2")
    );
}

#[test]
fn corrupt_agent_database_prints_corruption_hint() {
    let temp_home = TempHome::new();
    temp_home.write_file(
        ".local/share/opencode/opencode.db",
        "not a database".repeat(100),
    );
    let run = temp_home.run_rowel("history analyze");
    assert!(
        run.stderr
            .contains("hint: the database is corrupt; restore it from a backup"),
        "{run}"
    );
}

#[test]
fn unknown_log_format_fails_instead_of_reporting_zero() {
    let temp_home = TempHome::new();
    temp_home.write_file(
        ".pi/agent/sessions/shop/new.jsonl",
        "{\"format\":\"next\"}\n",
    );
    assert_snapshot!(temp_home.run_rowel("history analyze"), @r#"
    --- stderr
    error: cannot parse any record in the pi logs, so their usage is unknown
      $HOME/.pi/agent/sessions/shop/new.jsonl: in an unknown format
    hint: a newer rowel may support this format; until then, set `skip = ["pi"]` under [history] in the settings
    --- exit 1
    "#);
    assert_eq!(
        ["", "history import", "history export"].map(|command| temp_home.run_rowel(command).code),
        [Some(1); 3]
    );

    temp_home.add_log(&ClaudeLog::new(1).add_reply("One."));
    assert_eq!(temp_home.get_totals("--source claude")["requests"], 1);
    temp_home.write_settings("[history]\nskip = ['pi']");
    assert_eq!(temp_home.get_totals("")["requests"], 1);
}
