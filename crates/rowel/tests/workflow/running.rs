use insta::assert_snapshot;

use crate::project::{TestProject, format_shell_action};
use crate::shell::RowelRunner;

#[test]
fn prints_each_step_and_failure_reason() {
    let project = TestProject::new(
        r#"
name: ship
initialState: build
terminalStates: [done]
states:
  - id: build
    onEnter: [{kind: shell, options: {command: "printf '\\033[31mbuilt\\033]0;title\\007\\n'"}}]
    onExit: [{kind: note, options: {message: On to the tests}}]
  - id: test
    onEnter: [{kind: shell, options: {command: "echo 2 failed >&2; exit 7"}}]
  - id: done
transitions:
  - {from: build, to: done, guard: {kind: shell, options: {command: test -e skip}}}
  - {from: build, to: test}
  - {from: test, to: done}
"#,
    );
    assert_snapshot!(project.run_transcript("run flow.yaml"), @r#"
    Run RUN of ship: failed, in state test after 1 transition.
    --- stderr
    ship run RUN
    build  $ printf '\033[31mbuilt\033]0;title\007\n'
             built
    build  if test -e skip
             no
    build  On to the tests
    build  → test
    test   $ echo 2 failed >&2; exit 7
             2 failed
             exit code 7
    error: shell failed in state test: exit code 7
    hint: `rowel workflow trace RUN` shows each step
    --- exit 1
    "#);
    assert!(
        project
            .run_transcript("trace")
            .ends_with("Output of $ echo 2 failed >&2; exit 7:\n  2 failed\n")
    );
    let last = &project.run_json(&["trace"], 0)["steps"][4];
    assert_eq!(
        [&last["state"], &last["error"], &last["output"]],
        ["test", "exit code 7", "2 failed\n"]
    );
}

#[test]
fn transition_flow_with_bom_and_crlf_preserves_number_literals() {
    let workflow = "\u{feff}kind: transition-flow
name: café
vars: {wbs: 0101}
defaultOnError: continue
initialNode: look
terminalNodes: [found, made]
nodes:
  - {id: look, action: {kind: file.exists, options: {path: trail}}}
  - {id: found}
  - id: made
    action:
      kind: shell
      options: {command: /bin/sh, args: [-c, 'echo \"$@\" > trail', sh, '${vars.wbs}', 007, 1.10, True, $HOME]}
edges:
  - {from: look, to: found, condition: {kind: action-ok}}
  - {from: look, to: made}
";
    let project = TestProject::new(&workflow.replace('\n', "\r\n"));
    assert_eq!(
        [
            &project.run_workflow(0)["finalState"],
            &project.run_workflow(0)["finalState"]
        ],
        ["made", "found"]
    );
    assert_eq!(project.read_file("trail"), "0101 007 1.10 True $HOME\n");
}

#[test]
fn file_content_is_not_evaluated_by_shell() {
    let text = "a  * '\"; touch pwned; $(touch pwned) ${runId}";
    let read = "{kind: file.read.into-var, options: {path: text, var: note}}";
    let print = format_shell_action(
        r#"printf '%s\n' ${vars.note} "${vars.note}" '${vars.note}' "$note" > trail"#,
    );
    let project = TestProject::from_actions("", &[read, &print]);
    project.write_file("text", &format!("\u{feff}{text}\r\n"));
    project.run_workflow(0);
    assert_eq!(project.read_file("trail"), format!("{text}\n").repeat(4));
}

#[test]
fn environment_value_is_not_recorded() {
    let project = TestProject::from_actions(
        "env: {allow: [WORD]}",
        &[&format_shell_action("echo ${env.WORD} > trail")],
    );
    let output = project
        .0
        .capture_output(
            project
                .0
                .build_rowel_command("workflow run flow.yaml")
                .env("WORD", "sesame"),
        )
        .to_string();
    assert_eq!(project.read_file("trail"), "sesame\n");
    assert!(!(output + &project.run_transcript("trace --json")).contains("sesame"));
}

#[test]
fn guard_timeout_fails_run() {
    let project = TestProject::new(
        "{name: slow, initialState: a, terminalStates: [b], states: [{id: a}, {id: b}], transitions: [
          {from: a, to: b, guard: {kind: shell, options: {command: sleep 1000, timeoutMs: 20}}}, {from: a, to: b}]}",
    );
    assert_eq!(
        project.run_workflow(1)["reason"],
        "cannot evaluate a guard of state a: timed out after 20ms"
    );
}
