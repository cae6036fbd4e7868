use insta::assert_snapshot;

use crate::project::{TestProject, format_shell_action};
use crate::shell::RowelRunner;

#[test]
fn each_prompt_pauses_until_answered() {
    let project = TestProject::from_actions(
        "",
        &[
            "{kind: hitl.select, options: {prompt: Which colour?, options: [red, blue], var: colour}}",
            "{kind: hitl.input, options: {prompt: 'Why ${vars.colour}?'}}",
            &format_shell_action("echo $colour $__hitlAnswer"),
        ],
    );
    let commands = [
        "run flow.yaml",
        "continue --answer green",
        "continue --answer blue",
        "continue",
        "continue --answer -sky;",
    ];
    let session =
        commands.map(|command| format!("> {command}\n{}\n", project.run_transcript(command)));
    assert_snapshot!(session.concat(), @r#"
    > run flow.yaml
    Run RUN of sample: paused, in state work after 0 transitions.

    Which colour?
    --- stderr
    sample run RUN
    hint: resume with `rowel workflow continue RUN --answer red|blue`
    --- exit 4
    > continue --answer green
    --- stderr
    error: "green" is not one of the choices
    hint: answer one of: red, blue
    --- exit 2
    > continue --answer blue
    Run RUN of sample: paused, in state work after 0 transitions.

    Why blue?
    --- stderr
    sample run RUN
    work  hitl.select Which colour?
            blue
    hint: resume with `rowel workflow continue RUN --answer TEXT`
    --- exit 4
    > continue
    Run RUN of sample: paused, in state work after 0 transitions.

    Why blue?
    --- stderr
    sample run RUN
    hint: resume with `rowel workflow continue RUN --answer TEXT`
    --- exit 4
    > continue --answer -sky;
    Run RUN of sample: done, in state done after 1 transition.
    --- stderr
    sample run RUN
    work  hitl.input Why blue?
            -sky;
    work  $ echo $colour $__hitlAnswer
            blue -sky;
    work  → done
    "#);
}

#[test]
fn resume_uses_original_directory_and_source() {
    let confirm_action = "{kind: hitl.confirm, options: {prompt: Ship?}}";
    let project = TestProject::from_actions(
        "",
        &[confirm_action, &format_shell_action("echo shipped > trail")],
    );
    project.0.run_shell_script("git init -q; mkdir inner");
    project.run_workflow(4);
    project.write_file("flow.yaml", "broken: [");
    project.0.run_shell_script(&format!(
        "cd inner; '{}' workflow continue --answer yes",
        crate::shell::ROWEL
    ));
    assert_eq!(project.read_file("trail"), "shipped\n");
}

#[test]
fn rejects_answer_for_ambiguous_run() {
    let project =
        TestProject::from_actions("", &["{kind: hitl.confirm, options: {prompt: Ship?}}"]);
    let [first, _] = [project.run_workflow(4), project.run_workflow(4)];
    assert!(
        project
            .run_transcript("continue --answer yes")
            .contains("a run ID is required: 2 runs are paused or interrupted")
    );
    let id = first["runId"].as_str().unwrap();
    assert_eq!(
        project.run_json(&["cancel", &id[..8]], 0)["status"],
        "cancelled"
    );
    assert!(
        project
            .run_transcript(&format!("continue {id}"))
            .contains("run RUN has ended: cancelled")
    );
    assert_eq!(
        project.run_json(&["continue", "--answer", "yes"], 0)["status"],
        "done"
    );
}
