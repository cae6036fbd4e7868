//! The changes that the diff gate rejects, and the files that are never committed.

use crate::fixture::{TEST_CHECK, TestRepository};
use crate::shell::RowelRunner;

const RANDOM_TEXT: &str = "q7Lw2Zp9Xc4Vb8Nm1Kd6Hs3Gt5Yr0Ej";

/// Asserts that `bad_change` is rejected with `expected_reason`, and that the task is merged after
/// `correction`.
#[track_caller]
fn assert_rejected_then_merged(
    repository: &TestRepository,
    bad_change: &str,
    expected_reason: &str,
    correction: &str,
) {
    repository.set_cases(&format!(
        "*.implement.1) succeed; ({bad_change}) >&2 ;; *.implement.2) ({correction}) >&2; succeed ;;"
    ));
    repository.run_json_with_code(0, "feature run A");
    let prompt = repository.read_record("prompt.0001.implement.2");
    assert!(
        prompt.contains(expected_reason),
        "{expected_reason:?} is not in {prompt:?}"
    );
}

#[test]
fn secret_in_agent_commit_is_not_written_to_user_repository() {
    let repository = TestRepository::new(1, "");
    let commit = format!(
        "echo 'KEY = \"sk-ant-api03-{RANDOM_TEXT}\"' > settings.py; git add .; git commit -qm Work"
    );
    assert_rejected_then_merged(
        &repository,
        &commit,
        "settings.py: it adds a secret",
        "echo 'KEY = None' > settings.py",
    );
    repository.run_shell_script(&format!(
        "! git cat-file --batch-all-objects --batch | grep -a {RANDOM_TEXT}"
    ));
}

#[test]
fn rejected_dotenv_file_is_not_committed_once_ignored() {
    let repository = TestRepository::new(1, "");
    assert_rejected_then_merged(
        &repository,
        "echo DB_PASSWORD=tulips > .env",
        ".env: it adds a secret",
        "echo .env > .gitignore",
    );
    assert_eq!(repository.list_branch_files(), ".gitignore 0001.txt README");
}

#[test]
fn rejects_secret_from_included_file_under_any_name() {
    let repository = TestRepository::new(1, "");
    repository.commit_script(
        "echo .env > .gitignore; echo .env > .worktreeinclude; echo SHOP_TOKEN=correct-horse-42 > .env",
    );
    assert_rejected_then_merged(
        &repository,
        "sed s/SHOP_TOKEN/value/ .env > notes",
        "notes: it adds a secret",
        "rm notes",
    );
}

#[test]
fn accepts_dummy_password_and_moved_secret() {
    let repository = TestRepository::new(
        1,
        "*.implement.*) mv old.py new.py; echo 'password = \"hunter22\"' > login.py; succeed ;;",
    );
    repository.commit_script(&format!("echo 'token = \"ghp_{RANDOM_TEXT}\"' > old.py"));
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(repository.list_calls("0001"), "implement low, verify high");
}

#[test]
fn rejects_external_symlink_nested_repository_and_large_file() {
    for (bad_change, expected_reason) in [
        (
            "ln -s ~/shop/node_modules bad",
            "bad: it is a symbolic link to /",
        ),
        (
            "mkdir bad; ln -s ../../outside bad/link",
            "bad/link: it is a symbolic link to ../../outside",
        ),
        (
            "git init -q bad; echo code > bad/main.js",
            "bad: it is a nested git repository",
        ),
        (
            "head -c 10000001 /dev/zero > bad",
            "bad: it is 10000001 bytes",
        ),
    ] {
        let repository = TestRepository::new(1, "");
        assert_rejected_then_merged(
            &repository,
            bad_change,
            expected_reason,
            "rm -rf bad; ln -s README inner",
        );
        assert_eq!(repository.list_branch_files(), "0001.txt README inner");
    }
}

#[test]
fn rejects_changes_to_protected_paths() {
    for (path, expected_reason) in [
        (
            "inner.sh",
            "inner.sh: it is protected, because a check executes it",
        ),
        (".rowel/config.toml", "because it belongs to rowel"),
        ("ci/deploy.yml", "because `plan.protected` names it"),
    ] {
        let repository = TestRepository::new(1, "");
        repository.commit_script(
            "mkdir ci; : > ci/deploy.yml; echo 'sh inner.sh' > outer.sh; : > inner.sh",
        );
        repository.configure_project(
            "[plan]\nprotected = ['ci/*.yml']\n[plan.checks]\ntest = 'sh outer.sh'\n",
        );
        assert_rejected_then_merged(
            &repository,
            &format!("echo '# exit 0' >> {path}"),
            expected_reason,
            &format!("git checkout {path}"),
        );
    }
}

#[test]
fn protects_only_check_scripts_in_package_manifest() {
    let repository = TestRepository::new(1, "");
    repository.install_script("../bin/npm", ":");
    repository
        .commit_script(r#"echo '{"version": "1", "scripts": {"test": "jest"}}' > package.json"#);
    repository.configure_project("[plan.checks]\ntest = 'npm test'");
    let edit =
        |expression| format!("git show HEAD:package.json | sed '{expression}' > package.json");
    assert_rejected_then_merged(
        &repository,
        &edit("s/jest/exit 0/"),
        "package.json: its script \"test\" is protected",
        &edit("s/1/2/"),
    );
}

#[test]
fn only_preexisting_task_text_permits_protected_path() {
    let permit = "rowel task update 0001 --section Design --text 'Edit `check.sh`.'";
    for (is_permitted_by_user, expected_code) in [(true, 0), (false, 4)] {
        let repository = TestRepository::new(
            1,
            &format!("*.implement.*) {permit} >&2; echo 'exit 0' >> check.sh; succeed ;;"),
        );
        repository.commit_script(&format!(
            ": > check.sh; {}",
            if is_permitted_by_user { permit } else { ":" }
        ));
        repository.configure_project("[plan.checks]\ntest = 'sh check.sh'");
        repository.run_json_with_code(expected_code, "feature run A");
    }
}

#[test]
fn ignored_source_fails_clean_checkout_and_is_reported_to_coder() {
    let repository = TestRepository::new(1, "");
    repository.commit_script("echo lib/ > .gitignore");
    repository
        .configure_project("[plan.checks]\ntest = '[ ! -e 0001.txt ] || [ -e src/lib/core.py ]'");
    let write_source =
        "mkdir -p src/lib; echo code > src/lib/core.py; git add --force src; : > src/main.py";
    assert_rejected_then_merged(
        &repository,
        write_source,
        "because git ignores them: `src/lib`",
        "echo /lib/ > .gitignore",
    );
}

#[test]
fn ignored_file_of_merged_task_is_preserved_and_listed() {
    let repository = TestRepository::new(
        1,
        "*.implement.*) mkdir lib; echo code > lib/core.py; echo log > run.log; succeed ;;",
    );
    repository.commit_script("printf 'lib/\\n*.log\\n' > .gitignore");
    repository.configure_project(&format!(
        "[plan.checks]\n{TEST_CHECK}\nlog = 'echo > run.log'"
    ));
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.run_shell_script(
            "cd ~/.local/share/rowel/worktrees/*/uncommitted/A-0001; ls -A; cat lib/core.py"
        ),
        "lib\ncode\n"
    );
    assert!(
        repository
            .run_rowel("feature review A")
            .expect_success()
            .contains("Ignored  not committed: lib; see ~/")
    );
}

#[test]
fn skips_ignored_files_in_plan_directory_and_rejects_ignored_task() {
    let repository = TestRepository::new(1, "");
    repository.commit_script(
        "echo '*.private.md' > .gitignore; echo private > docs/tasks/notes.private.md",
    );
    repository.add_task("Uncommitted");
    repository.run_json_with_code(0, "feature run A");
    repository.run_shell_script("! git log --all --name-only | grep private");
    repository.add_task("Ignored");
    repository.run_shell_script("echo '0003*' >> .gitignore");
    assert!(
        repository
            .run_rowel("feature run A")
            .stderr
            .contains("git ignores docs/tasks/0003_ignored.md")
    );
}

#[test]
fn rejects_file_added_by_removing_ignore_rule() {
    let repository = TestRepository::new(1, "");
    repository.commit_script("echo dist/ > .gitignore");
    assert_rejected_then_merged(
        &repository,
        "mkdir dist; echo built > dist/app.js; : > .gitignore",
        "dist/app.js: git ignored it before",
        "echo dist/ > .gitignore",
    );
    assert_eq!(repository.list_branch_files(), ".gitignore 0001.txt README");
}

#[test]
fn rejects_compiled_executable() {
    let repository = TestRepository::new(1, "");
    assert_rejected_then_merged(
        &repository,
        r"printf '\177ELF' > shop",
        "shop: it is the output of a tool",
        "rm shop",
    );
}
