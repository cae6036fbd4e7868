use crate::project::{BLOCKING_SCRIPT, TestProject};
use crate::shell::RowelRunner;

fn create_coder_project(options: &str, script: &str) -> TestProject {
    let action = format!(
        "{{kind: agent.run, options: {{role: coder, input: 'Fix ${{vars.wbs}}', {options}}}}}"
    );
    TestProject::from_actions("vars: {wbs: '0101', limit: 50}", &[&action]).with_agent(script)
}

#[test]
fn agent_action_passes_role_and_input_and_saves_output() {
    let project = create_coder_project(
        "answerFile: out/answer.md, expectFile: made",
        "echo $ROWEL_ROLE did it; : > made",
    );
    project.run_workflow(0);
    assert_eq!(
        project.read_file("../prompt").lines().next(),
        Some("Fix 0101")
    );
    assert_eq!(project.read_file("out/answer.md"), "coder did it\n");
}

#[test]
fn failed_agent_action_fails_run_and_removes_answer_file() {
    for (options, script, reason) in [
        ("expectFile: made", "", "worker did not create made"),
        (
            "requireDiff: true",
            "mkdir -p docs/tasks2; echo done > docs/tasks2/0101.md",
            "worker changed no file",
        ),
        (
            "timeoutMs: '${vars.limit}'",
            "sleep 1000",
            "worker did not finish (timeout)",
        ),
        ("agent: nobody", "", "unknown role or executor"),
        ("", "echo PASS; exit 1", "worker did not finish (failed)"),
    ] {
        let project = create_coder_project(&format!("answerFile: answer, {options}"), script);
        project.write_file("answer", "PASS, from an earlier round");
        let run = project.run_workflow(1);
        assert!(run["reason"].as_str().unwrap().contains(reason), "{run}");
        assert_eq!(project.read_file("answer"), "");
    }
}

#[test]
fn require_diff_detects_edits_and_commits_without_changing_index() {
    for (script, status) in [
        ("echo more >> cart", "AM cart\n"),
        (
            "echo more >> cart; git -c user.name=a -c user.email=a@example.com commit -qam Fix",
            "",
        ),
    ] {
        let project = create_coder_project("requireDiff: true", script);
        project
            .0
            .run_shell_script("echo staged > cart; git add cart; echo unstaged >> cart");
        project.run_workflow(0);
        assert_eq!(
            project.0.run_shell_script("git status --short"),
            format!("{status}?? flow.yaml\n")
        );
    }
}

#[test]
fn require_diff_counts_changes_made_before_crash() {
    let project = create_coder_project(
        "requireDiff: true",
        &format!("[ -e cart ] && exit; echo fixed > cart; {BLOCKING_SCRIPT}"),
    );
    project.write_file(".gitignore", "hold\ntrail\n");
    let (mut child, id) = project.run_until_blocked();
    child.kill().unwrap();
    child.wait().unwrap();
    project.unblock_run();
    assert_eq!(project.run_json(&["continue", &id], 0)["status"], "done");
}
