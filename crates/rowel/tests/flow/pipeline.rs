//! The example workflow, against the real `rowel task`.

use crate::fixture::TestRepository;
use crate::shell::RowelRunner;

fn run_example_pipeline(grade: &str) -> (Option<i32>, String, String) {
    let repository = TestRepository::new(
        1,
        &format!(
            r#".implement.*) echo work > cart.txt
                rowel task update 0001 --section Solution --text 'See `cart.txt:1`.'
                rowel task update 0001 --section Testing --text 'It passes.' ;;
            .verify.1) printf '%s\n' '| Priority | File | Finding |' '| --- | --- | --- |' '| P4 | cart.txt:1 | Terse |' ;;
            .verify.2) verdict {grade} ;;"#
        ),
    );
    repository.write_file(
        "pipeline.yaml",
        include_str!("../../../../examples/task-pipeline.yaml"),
    );
    let variables = r#"{"wbs": "0001", "checks": "test -s cart.txt", "profile": "auto"}"#;
    let run = repository.capture_output(
        repository
            .build_rowel_command("workflow run ../pipeline.yaml --vars")
            .arg(variables),
    );
    (run.code, repository.list_statuses(), run.to_string())
}

#[test]
fn example_pipeline_closes_task_only_on_pass_verdict() {
    for (grade, expected_code, expected_status) in [("MET", 0, "done"), ("UNMET", 1, "testing")] {
        let (exit_code, statuses, transcript) = run_example_pipeline(grade);
        assert_eq!(
            (exit_code, &*statuses),
            (Some(expected_code), expected_status),
            "{transcript}"
        );
    }
}
