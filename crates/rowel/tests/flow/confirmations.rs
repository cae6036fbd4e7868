//! The confirmation prompts at a terminal.

use std::fs::File;
use std::process::Stdio;

use insta::assert_snapshot;
use rowel_testkit::net::wait_until;
use rowel_testkit::{ChildGuard, END_OF_INPUT, PseudoTerminal};

use crate::fixture::{CRITERIA, TestRepository};
use crate::shell::{CommandOutput, RowelRunner};
use crate::steps::create_repository_with_unrefined_task;

const NEGATIVE_INPUTS: [&str; 4] = ["n\n", "\n", "yes please\n", END_OF_INPUT];

/// Runs rowel with `keys` typed at a terminal. An unexpected prompt reads EOF, so the test fails
/// instead of hanging.
pub fn run_with_terminal_input(
    repository: &TestRepository,
    arguments: &str,
    keys: &str,
) -> CommandOutput {
    let terminal = PseudoTerminal::with_input(&format!("{keys}{END_OF_INPUT}"));
    repository.capture_output(
        repository
            .build_rowel_command(arguments)
            .stdin(terminal.clone_stdin()),
    )
}

#[test]
fn feature_change_applies_only_after_confirmation() {
    let repository = TestRepository::new(0, "");
    repository
        .run_rowel("feature create Tax --parent A")
        .expect_success();
    let before = repository.get_checkout_fingerprint();
    for keys in NEGATIVE_INPUTS {
        assert_eq!(
            run_with_terminal_input(&repository, "feature change", keys).expect_success(),
            "Nothing was changed.\n"
        );
        assert_eq!(repository.get_checkout_fingerprint(), before, "{keys:?}");
    }
    assert!(
        run_with_terminal_input(&repository, "feature change", END_OF_INPUT)
            .stderr
            .ends_with("Apply? [y/N] \n")
    );
    assert_snapshot!(run_with_terminal_input(&repository, "feature change", " Yes\n"), @r"
    Changed 1 file.
    --- stderr
    A: tag it `group`
      docs/features/A_shop.md
    Apply? [y/N]
    ");
    assert_eq!(
        run_with_terminal_input(&repository, "feature change", "").to_string(),
        "The tree needs no change.\n"
    );
}

#[test]
fn each_step_after_first_requires_confirmation() {
    for (keys, prompt_count, calls, status) in [
        ("n\n", 1, "implement low", "testing todo"),
        (END_OF_INPUT, 1, "implement low", "testing todo"),
        ("y\nn\n", 2, "implement low, verify high", "done todo"),
        ("y\ny\nn\n", 3, "implement low, verify high", "done testing"),
    ] {
        let repository = TestRepository::new(2, "");
        repository.run_shell_script(&format!(
            "rowel feature update A --section 'Acceptance Criteria' --text '{CRITERIA}'"
        ));
        let run = run_with_terminal_input(&repository, "next A", keys);
        let first = "Next: verify 0001 as reviewer, since 0001 is testing. Continue? [y/N] ";
        assert!(run.stderr.contains(first), "{run}");
        assert_eq!(
            (run.code, run.stderr.matches("[y/N]").count()),
            (Some(0), prompt_count),
            "{run}"
        );
        assert_eq!(
            [repository.list_calls("0001"), repository.list_statuses()],
            [calls, status],
            "{keys:?}"
        );
    }
}

#[test]
fn auto_flag_skips_confirmation_at_terminal() {
    let repository = TestRepository::new(1, "");
    let run = run_with_terminal_input(&repository, "next 0001 --auto", "");
    assert_eq!(
        (run.stderr.contains("[y/N]"), &*repository.list_statuses()),
        (false, "done"),
        "{run}"
    );
}

#[test]
fn sigint_at_confirmation_prompt_exits_without_input() {
    let repository = TestRepository::new(1, "");
    let terminal = PseudoTerminal::with_input("");
    let mut next = repository.build_rowel_command("next 0001");
    let stderr = File::create(repository.home.join("records/stderr")).unwrap();
    let mut running = ChildGuard(
        next.stdin(terminal.clone_stdin())
            .stdout(Stdio::null())
            .stderr(stderr)
            .spawn()
            .unwrap(),
    );
    wait_until("rowel asks", || {
        repository.read_record("stderr").contains("Continue?")
    });
    repository.run_shell_script(&format!("kill -s INT {}", running.0.id()));
    wait_until("rowel exits", || running.0.try_wait().unwrap().is_some());
    assert_eq!(running.0.wait().unwrap().code(), Some(1));
    assert_eq!(
        [repository.list_calls("0001"), repository.list_statuses()],
        ["implement low", "testing"]
    );
}

#[test]
fn top_ranked_feature_is_planned_only_after_confirmation() {
    let repository = create_repository_with_unrefined_task();
    for keys in NEGATIVE_INPUTS {
        let run = run_with_terminal_input(&repository, "next --task", keys);
        assert_eq!(run.stderr.trim_end(), "Plan A, Shop? [y/N]");
        assert!(run.expect_success().starts_with("Next: refine 0002"));
        assert_eq!(repository.read_record("calls"), "");
    }
    run_with_terminal_input(&repository, "next --task", "y\n").expect_success();
    assert_eq!(
        [repository.read_record("calls"), repository.list_statuses()],
        ["0002 refine high\n", "todo todo"]
    );
}
