//! A run's journal is verbatim until the run ends, and no file contains its secrets afterwards.

use serde_json::json;

use crate::project::{BLOCKING_SCRIPT, TestProject, format_shell_action};
use crate::secret::{SECRET, SECRET_VALUE, list_files_with_secret};

const INPUT_ACTION: &str =
    "{kind: hitl.input, options: {prompt: 'Use ${vars.line}?', var: answer}}";

#[test]
fn variables_are_verbatim_while_paused_and_masked_after_end() {
    let variables = json!({"line": SECRET}).to_string();
    for (last_command, subcommand, code, status) in [
        ("true", "continue", 0, "done"),
        ("false", "continue", 1, "failed"),
        ("true", "cancel", 0, "cancelled"),
    ] {
        // The default is a secret only by the name of its variable.
        let echo =
            format_shell_action("echo ${vars.line}; echo ${vars.api_token} >> trail; cat trail");
        let head = format!("vars: {{api_token: {SECRET_VALUE}}}");
        let project = TestProject::from_actions(
            &head,
            &[
                &echo,
                INPUT_ACTION,
                &echo,
                &format_shell_action(last_command),
            ],
        );
        let run = project.run_json(&["run", "flow.yaml", "--vars", &variables], 4);
        assert_eq!(run["question"]["prompt"], format!("Use {SECRET}?"));
        let arguments = [
            subcommand,
            run["runId"].as_str().unwrap(),
            "--answer",
            SECRET,
        ];
        let (argument_count, line_count) = if subcommand == "cancel" {
            (2, 1)
        } else {
            (4, 2)
        };
        assert_eq!(
            project.run_json(&arguments[..argument_count], code)["status"],
            status
        );
        assert_eq!(
            project.read_file("trail"),
            format!("{SECRET_VALUE}\n").repeat(line_count)
        );
        assert_eq!(list_files_with_secret(&project.0), [""; 0], "{status}");
        assert_eq!(project.run_json(&["trace"], 0)["status"], status);
    }
}

#[test]
fn cancelling_active_run_masks_journal() {
    let project = TestProject::from_actions(
        "",
        &[
            &format_shell_action(&format!("echo {SECRET}")),
            &format_shell_action(BLOCKING_SCRIPT),
        ],
    );
    let (mut child, id) = project.run_until_blocked();
    assert!(
        !project
            .run_transcript("trace --json")
            .contains(SECRET_VALUE)
    );
    project.run_json(&["cancel", &id], 0);
    assert_eq!(list_files_with_secret(&project.0), [""; 0]);
    child.wait().unwrap();
}
