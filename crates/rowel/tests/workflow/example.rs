//! The paths through the example task pipeline, with a stub for `rowel task` that records its
//! arguments.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::project::TestProject;

/// Runs the pipeline with a check that passes after `round_count` coder runs.
fn run_pipeline(round_count: u32, profile: &str, code: i32) -> TestProject {
    let project = TestProject::new(include_str!("../../../../examples/task-pipeline.yaml"))
        .with_agent("echo $ROWEL_ROLE >> ~/trail; [ $ROWEL_ROLE = reviewer ] || echo work >> cart");
    let rowel = project.0.bin.join("rowel");
    fs::write(&rowel, "#!/bin/sh\necho $2 $4 >> ~/trail").unwrap();
    fs::set_permissions(rowel, Permissions::from_mode(0o755)).unwrap();
    let variables = json!({"wbs": "0101", "checks": format!("test $(wc -l < cart) -ge {round_count}"), "profile": profile});
    project.run_json(
        &["run", "flow.yaml", "--vars", &variables.to_string()],
        code,
    );
    project
}

fn read_call_log(project: &TestProject) -> String {
    project.read_file("../trail").trim_end().replace('\n', ", ")
}

#[test]
fn pipeline_fixes_reviews_approves_and_verifies_task() {
    let interactive = run_pipeline(2, "standard", 4);
    let automatic = run_pipeline(2, "auto", 0);
    let reviewed = "check, update wip, coder, coder, reviewer, update --section";
    assert_eq!(read_call_log(&interactive), reviewed);
    interactive.run_json(&["continue", "--answer", "yes"], 0);
    let done = format!("{reviewed}, update testing, reviewer, verdict --from, update done");
    assert_eq!(
        [read_call_log(&interactive), read_call_log(&automatic)],
        [&*done; 2]
    );
}

#[test]
fn pipeline_fails_after_two_unsuccessful_fixes() {
    assert_eq!(
        read_call_log(&run_pipeline(4, "auto", 1)),
        "check, update wip, coder, coder, coder"
    );
}
