//! Secrets and control characters in every log field that rowel stores or prints.

use rowel_testkit::{ClaudeLog, CodexLog, TempHome, ToolOutcome, list_files};
use serde_json::json;

use crate::shell::RowelRunner;

fn create_home_with_texts(texts: &[String]) -> TempHome {
    let mut claude = ClaudeLog::new(1);
    let mut codex = CodexLog::new(2);
    for text in texts.iter().map(|text| format!("zebra {text}")) {
        claude = claude
            .add_prompt(&text)
            .add_reply(&text)
            .add_edit(&text)
            .add_api_retry(429, &text, 60);
        codex = codex.add_prompt(&text).add_reply(&text);
        for status in ["in_progress", "completed", "completed"] {
            let todos = json!({"todos": [{"content": text, "status": status}]});
            claude = claude.add_tool_call("TodoWrite", todos, ToolOutcome::new_success(&text));
            claude = claude.add_tool_call(
                "Bash",
                json!({"command": text}),
                ToolOutcome::new_failure(&text),
            );
            codex = codex.add_shell_command(&text, ToolOutcome::new_failure(&text));
        }
    }
    let temp_home = TempHome::new();
    temp_home.add_log(
        &claude
            .create_subagent("a1")
            .add_prompt(&texts[0])
            .add_reply("Seen."),
    );
    temp_home.add_log(&claude);
    temp_home.add_log(&codex);
    temp_home
}

/// Returns the output of every command that prints log text.
fn collect_outputs(temp_home: &TempHome) -> Vec<String> {
    let commands = [
        "report --top 99",
        "search zebra --limit 999",
        "show 00000001 --full",
        "show 00000002",
    ];
    let commands = commands
        .iter()
        .flat_map(|command| [command.to_string(), format!("{command} --json")]);
    let command_outputs = commands
        .chain(["report --markdown".into(), "export".into()])
        .map(|command| {
            let run = temp_home.run_rowel(&format!("history {command}"));
            assert!(
                run.code == Some(0) && run.stdout.contains("zebra"),
                "{command}: {run}"
            );
            run.to_string()
        });
    command_outputs.collect()
}

#[test]
fn redacts_secrets_in_database_and_output() {
    // In lower case, as the search index would hold it.
    let marker = "q7zk2vx9wm4j";
    let texts = [
        "sk-ant-api03-@@",
        "ghp_@@",
        "github_pat_@@",
        "glpat-@@",
        "xoxb-@@",
        "AIza@@",
        "sk_live_@@",
        "hf_@@",
        "123456789:AA@@",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.@@",
        "AWS_SECRET_ACCESS_KEY=@@ make",
        "aws configure set aws_secret_access_key @@",
        "psql postgres://dev:@@@db/shop",
        "curl -H 'Authorization: Basic @@' example.com",
        "curl -u dev:@@ example.com",
        "mysql -p@@",
        "docker login -p @@",
        r#"{"password": "@@"}"#,
        "密码：@@",
        "https://hooks.slack.com/services/@@",
        concat!(
            "-----BEGIN RSA PRIVATE",
            " KEY-----\n@@\n-----END RSA PRIVATE KEY-----"
        ),
    ];
    let temp_home =
        create_home_with_texts(&texts.map(|text| text.replacen("@@", &marker.repeat(3), 1)));
    for output in collect_outputs(&temp_home) {
        assert!(!output.contains(marker), "{output}");
    }
    let files = list_files(&temp_home.home.join(".local/share/rowel"));
    let stored: Vec<_> = files
        .iter()
        .flat_map(|file| std::fs::read(file).unwrap())
        .collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("zebra mysql -p[redacted]") && !stored.contains(marker));
}

#[test]
fn strips_control_characters_from_output() {
    let text = "\u{1b}[2J\u{1b}]52;c;aGk=\u{7}a\u{9b}31m\u{8}\r\u{7f}\u{202e}b\u{0}";
    for output in collect_outputs(&create_home_with_texts(&[text.into()])) {
        assert!(
            !output.contains(|c: char| c == '\u{202e}' || (c.is_control() && c != '\n')),
            "{output:?}"
        );
    }
}
