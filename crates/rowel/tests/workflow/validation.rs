use insta::assert_snapshot;

use crate::project::{TestProject, format_shell_action};

#[test]
fn example_workflow_is_valid() {
    let project = TestProject::new(include_str!("../../../../examples/task-pipeline.yaml"));
    assert_snapshot!(project.run_transcript("validate flow.yaml"), @"flow.yaml is valid. A run needs --vars for: wbs.");
}

#[test]
fn reports_all_errors_with_lines_before_running() {
    let project = TestProject::new(
        r#"name: faulty
initialState: work
terminalStates: [done]
states:
  - id: work
    onEnter:
      - {kind: shell, options: {command: "echo ran > trail"}}
      - {options: {headers: {accept: text}}, kind: http.request}
      - {kind: agent.run, options: {input: "${env.HOME}", timeoutMS: 5}}
      - {kind: agent.run, options: {role: codr, input: Go, requireDiff: yes, timeoutMs: 5m}}
      - {kind: hitl.select, options: {prompt: "${vars.a b}", options: [], var: 1st}}
  - id: island
  - id: done
  - id: done
transitions:
  - {from: work, to: dome, guard: {kind: iteration}}
"#,
    );
    let output = project.run_transcript("validate flow.yaml");
    assert_snapshot!(output, @r#"
    --- stderr
    error: invalid workflow
      flow.yaml:8: unknown action `http.request` (known: shell, agent.run, hitl.confirm, hitl.select, hitl.input, note, file.exists, file.read, file.read.into-var)
      flow.yaml:9: ${env.HOME} is not listed in `env.allow`
      flow.yaml:9: agent.run requires the option `role`
      flow.yaml:9: unknown agent.run option `timeoutMS`; did you mean `timeoutMs`?
      flow.yaml:10: `requireDiff` must be true or false
      flow.yaml:10: `timeoutMs` must be a number of milliseconds, not "5m"
      flow.yaml:10: unknown role `codr`; did you mean `coder`?
      flow.yaml:11: hitl.select requires the option `options`
      flow.yaml:11: invalid variable name `1st`: use a letter or _, then letters, digits and _
      flow.yaml:11: invalid variable name `a b`: use a letter or _, then letters, digits and _
      flow.yaml:12: state `island` is not terminal and has no outgoing transition
      flow.yaml:14: duplicate state `done`
      flow.yaml:16: unknown guard `iteration` (known: always, never, action-ok, shell)
      flow.yaml:16: unknown state `dome`; did you mean `done`?
    --- exit 2
    "#);
    assert_eq!(
        (
            project.run_transcript("run flow.yaml"),
            project.read_file("trail")
        ),
        (output, String::new())
    );
}

#[test]
fn reports_schema_error_with_line() {
    let heads = [
        "iterationBond: 3",
        "kind: transition-flow",
        "kind: graph",
        "name: twice",
        "vars: {a: [1]}",
        "vars: {a: 'b}",
    ];
    let nested = format!("description: {}{}", "[".repeat(40), "]".repeat(40));
    let problems = heads.into_iter().chain([&*nested]).map(|head| {
        let problem = &TestProject::from_actions(head, &[]).run_json(&["validate", "flow.yaml"], 2)
            ["problems"][0];
        format!(
            "{}: {}\n",
            problem["line"],
            problem["message"].as_str().unwrap()
        )
    });
    assert_snapshot!(problems.collect::<String>(), @r#"
    4: unknown key `iterationBond`; did you mean `iterationBound`?
    2: unknown key `initialState` (known: kind, $schema, version, description, name, vars, env, defaultOnError, iterationBound, initialNode, terminalNodes, failureNodes, nodes, edges)
    4: unknown value `graph` (known: state-machine, transition-flow)
    4: duplicate mapping key `name` is not allowed here
    4: expected string scalar
    4: unclosed quote
    4: nesting depth exceeds 32, or alias expansion is too large
    "#);
}

#[test]
fn missing_variable_fails_before_first_step() {
    let project = TestProject::from_actions(
        "",
        &[
            &format_shell_action("echo ran > trail"),
            &format_shell_action("echo ${vars.wbs}"),
        ],
    );
    assert_snapshot!(project.run_transcript("run flow.yaml"), @r#"
    --- stderr
    error: invalid workflow
      flow.yaml:9: ${vars.wbs} has no value: set it in `vars` or with --vars
    --- exit 2
    "#);
    assert_eq!(project.read_file("trail"), "");
}

#[test]
fn rejects_oversized_file_and_device() {
    let project = TestProject::new(&"#".repeat(300 << 10));
    for (file, expected) in [
        ("flow.yaml", " bytes; expected at most 256 KiB"),
        ("/dev/zero", "not a regular file"),
    ] {
        assert!(
            project
                .run_transcript(&format!("validate {file}"))
                .contains(expected)
        );
    }
}

#[test]
fn rejects_quoted_integer() {
    let output = TestProject::from_actions("iterationBound: '10'", &[&format_shell_action("true")])
        .run_transcript("validate flow.yaml");
    assert!(
        output.contains("flow.yaml:4: expected an unquoted integer"),
        "{output}"
    );
}
