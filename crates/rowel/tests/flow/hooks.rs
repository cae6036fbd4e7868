//! The repository's `pre-commit` and `commit-msg` hooks.

use crate::fixture::TestRepository;
use crate::shell::RowelRunner;

const REJECT_DEBUGGER_HOOK: &str = "! git diff --cached --name-only -G debugger -- '*.js' | grep .";

#[test]
fn pre_commit_hook_rejects_change_from_each_hook_location() {
    for (path, configure) in [
        (".git/hooks/pre-commit", ":"),
        ("tools/hook", "ln -s ../../tools/hook .git/hooks/pre-commit"),
        (
            ".hooks/_/pre-commit",
            "echo '*' > .hooks/_/.gitignore; git config core.hooksPath .hooks/_",
        ),
        (
            "tools/pre-commit",
            "git config core.hooksPath \"$PWD/tools\"",
        ),
    ] {
        let repository = TestRepository::new(
            1,
            "*.implement.1) echo debugger > cart.js; succeed ;; *.implement.2) : > cart.js ;;",
        );
        repository.install_script(&format!("shop/{path}"), REJECT_DEBUGGER_HOOK);
        repository.commit_script(configure);
        repository.run_json_with_code(0, "feature run A");
        assert!(
            repository
                .read_record("prompt.0001.implement.2")
                .contains("the pre-commit hook refuses"),
            "{path}"
        );
    }
}

#[test]
fn coder_cannot_disable_hook() {
    for disable in [
        "echo 'exit 0' > tools/pre-commit",
        "git config core.hooksPath /dev/null",
    ] {
        let repository = TestRepository::new(
            1,
            &format!("*.implement.*) {disable}; echo debugger > cart.js; succeed ;;"),
        );
        repository.install_script("shop/tools/pre-commit", REJECT_DEBUGGER_HOOK);
        repository.commit_script("git config core.hooksPath tools");
        repository.run_json_with_code(4, "feature run A");
        repository.run_shell_script("! git log --all --name-only | grep cart.js");
    }
}

#[test]
fn formatting_hook_changes_are_committed_without_coder_retry() {
    let repository = TestRepository::new(1, "");
    repository.install_script(
        "shop/.git/hooks/pre-commit",
        "grep -q try 0001.txt || exit 0; echo formatted > 0001.txt; exit 1",
    );
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        [
            repository.run_shell_script("git show rowel/A:0001.txt"),
            repository.list_calls("0001")
        ],
        ["formatted\n", "implement low, verify high"]
    );
}

#[test]
fn every_commit_satisfies_conventional_commit_msg_hook() {
    let repository = TestRepository::new(1, "");
    repository.install_script(
        "shop/.git/hooks/commit-msg",
        "grep -Eq '^(feat|chore): [a-z]' \"$1\" && echo 'Checked: yes' >> \"$1\"",
    );
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.run_shell_script("git log --format=%B main..rowel/A | grep ."),
        "chore: update A\nChecked: yes\nfeat: part 1\nTask: 0001\nChecked: yes\n"
    );
}

#[test]
fn uses_coder_commit_message_after_commit_msg_hook_rejection() {
    let repository = TestRepository::new(
        1,
        "*.implement.2) echo '**Commit message:** SHOP-1 Add part 1' ;;",
    );
    repository.install_script(
        "shop/.git/hooks/commit-msg",
        "grep -q ^SHOP- \"$1\" || { echo 'Start with the ticket.'; exit 1; }",
    );
    repository.run_json_with_code(0, "feature run A");
    assert!(
        repository
            .read_record("prompt.0001.implement.2")
            .contains("Start with the ticket.")
    );
    assert_eq!(
        repository.run_shell_script("git log --format=%s rowel/A -- 0001.txt"),
        "SHOP-1 Add part 1\n"
    );
}

#[test]
fn pre_commit_hook_formats_feature_file_commit() {
    let repository = TestRepository::new(1, "");
    repository.install_script(
        "shop/.git/hooks/pre-commit",
        "for file in $(git diff --cached --name-only docs/features/A*); do echo Formatted >> $file; done",
    );
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.run_shell_script("git grep -ch Formatted rowel/A -- docs/features"),
        "1\n"
    );
}
