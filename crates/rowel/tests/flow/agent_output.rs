//! The formatting variants of agents' output.

use serde_json::json;

use crate::fixture::{CRITERIA, TestRepository, create_ready_task, join_field};
use crate::shell::RowelRunner;

#[test]
fn incomplete_review_is_retried_on_same_executor_without_coder_run() {
    let repository = TestRepository::new(
        1,
        "*.verify.1) echo '| R1 | PASS | seen |' ;; *.verify.2) verdict PASS ;;",
    );
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.list_calls("0001"),
        "implement low, verify high, verify high"
    );
    let prompt = repository.read_record("prompt.0001.verify.2");
    assert!(
        prompt.contains("0 of 1 acceptance criteria were judged")
            && prompt.contains("| R1 | PASS | seen |"),
        "{prompt}"
    );
}

#[test]
fn invalid_output_retry_resumes_same_session() {
    let repository =
        TestRepository::new(1, "*.verify.1) echo 'Looks good.' ;;").with_priced_agents();
    repository.write_file(
        "claude.sh",
        format!(
            "echo \"$*\" >> ~/records/arguments\n{}",
            repository.read_file("claude.sh")
        ),
    );
    repository.run_json_with_code(0, "feature run A");
    let resumes: Vec<_> = repository
        .read_record("arguments")
        .lines()
        .map(|line| line.contains("--resume"))
        .collect();
    assert_eq!(resumes, [false, false, true]);
}

#[test]
fn detects_blocking_finding_after_key_header_under_any_heading_and_in_list() {
    let header = ["-----BEGIN RSA PRIVATE", "KEY-----"].join(" ");
    for findings in [
        format!(
            "### Review\n| P3 | It looks for {header} | a:1 | open |\n| P1 | Orders leak | a:1 | open |"
        ),
        "## Findings\n| **P0** | Orders leak | a:1 | open |".into(),
        "Issues:\n- **[P1]** Orders leak".into(),
    ] {
        let repository = TestRepository::new(1, "*.verify.1) verdict MET; cat ~/findings ;;");
        repository.write_file("findings", &findings);
        repository.run_json_with_code(0, "feature run A");
        assert!(
            repository
                .read_record("prompt.0001.implement.2")
                .contains("> P1: Orders leak"),
            "{findings}"
        );
    }
}

#[test]
fn reviewer_prompt_has_diff_and_review_lists_flags_and_findings() {
    let cases = "*.implement.*) rm -f tests/cart.sh; echo true > tests/tax.sh; succeed ;;
        *.verify.1) verdict UNMET; echo '| P2 | Rounding is wrong | 0001.txt:1 | open |' ;;
        *.verify.2) verdict MET; echo '| P4 | The name is vague | 0001.txt:2 | open |' ;;";
    let repository = TestRepository::new(1, cases);
    repository.commit_script(
        "mkdir tests; echo 'test 5 = $(total)' > tests/cart.sh; echo 'test 19 = $(rate)' > tests/tax.sh",
    );
    repository.run_json_with_code(0, "feature run A");
    let prompt = repository.read_record("prompt.0001.verify.1");
    for text in [
        "- test passes: `",
        "- test-deleted: tests/cart.sh",
        "-test 19 = $(rate)\n+true\n",
    ] {
        assert!(prompt.contains(text), "{text} is not in {prompt}");
    }
    let review = repository.run_rowel("feature review A").expect_success();
    insta::assert_snapshot!(review.lines().filter(|line| line.starts_with("  Flag") || line.starts_with("  P")).collect::<Vec<_>>().join("\n"), @r"
    Flag     test-deleted: tests/cart.sh
    Flag     test-changed: tests/tax.sh
    P2       Rounding is wrong (0001.txt:1; open; earlier review)
    P4       The name is vague (0001.txt:2; open)
    ");
}

#[test]
fn review_shows_agent_output_for_empty_change() {
    let repository = TestRepository::new(1, "*.implement.*) echo 'The cart already does this.' ;;");
    repository.run_json_with_code(4, "feature run A");
    assert!(
        repository
            .run_rowel("feature review A")
            .expect_success()
            .contains("Said     The cart already does this.")
    );
}

#[test]
fn question_keeps_options_and_task_file_is_not_redacted() {
    let question = "**QUESTION:** Is DB_PASS=local1234 right?\\n\\n1. Yes\\n2. No\\n";
    let repository = TestRepository::new(1, &format!("*.implement.1) printf '{question}' ;;"));
    assert_eq!(
        join_field(&repository.run_json_with_code(4, "feature run A"), "reason"),
        "0001 asks: Is DB_PASS=[redacted] right?\n1. Yes\n2. No"
    );
    let task = repository.run_in_workspace("0001", "cat docs/tasks/0001*");
    assert!(
        task.contains("- Q: Is DB_PASS=local1234 right?\n  1. Yes\n  2. No\n"),
        "{task}"
    );
}

#[test]
fn plan_with_uncovered_criterion_is_retried() {
    let repository = TestRepository::new(0, "A.plan.*) cat ~/plan.$try ;;");
    let refunds =
        "Scenario: Refunds\n  Given an order\n  When it is returned\n  Then it is paid back";
    repository.run_shell_script(&format!(
        "rowel feature update A --section 'Acceptance Criteria' --text '{CRITERIA}\n{refunds}'"
    ));
    repository.write_file("plan.1", json!([create_ready_task("Sell")]).to_string());
    let second_task =
        json!({"title": "Refund", "acceptance_criteria": [refunds], "depends_on": [1]});
    repository.write_file(
        "plan.2",
        json!({"tasks": [create_ready_task("Sell"), second_task]}).to_string(),
    );
    repository.run_json_with_code(0, "next A --once");
    assert!(
        repository
            .read_record("prompt.A.plan.2")
            .contains("under the same title: \"Refunds\"")
    );
    assert_eq!(
        repository.run_json("next 0002 --dry-run")["reason"],
        "0002 waits on 0001 (todo)"
    );
}

#[test]
fn rejection_contradicting_tables_is_retried() {
    let repository = TestRepository::new(1, "*.verify.1) verdict MET; echo '**Verdict: FAIL**' ;;");
    repository.run_json_with_code(0, "feature run A");
    assert!(
        repository
            .read_record("prompt.0001.verify.2")
            .contains("it rejects the work")
    );
}

#[test]
fn negative_cell_in_unrelated_table_does_not_fail_review() {
    let table = r"printf '\n| Question | Answer |\n| --- | --- |\n| Breaks the API? | No |\n'";
    let repository = TestRepository::new(1, &format!("*.verify.*) verdict MET; {table} ;;"));
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(repository.list_calls("0001"), "implement low, verify high");
}
