//! Runs on a task whose file is a symbolic link.

use crate::fixture::TestRepository;
use crate::shell::RowelRunner;

fn create_repository() -> TestRepository {
    let repository = TestRepository::new(1, "");
    repository.commit_script(
        "mkdir notes; path=$(ls docs/tasks/0001*); mv $path notes/part.md; ln -s ../../notes/part.md $path",
    );
    repository
}

#[test]
fn feature_run_commits_link_target_and_keeps_symlink() {
    let repository = create_repository();
    assert_eq!(
        repository.run_json_with_code(0, "feature run A")["tasks"][0]["state"],
        "merged"
    );
    assert!(
        repository
            .run_shell_script("git show rowel/A:notes/part.md")
            .contains("status: done")
    );
    assert!(
        repository
            .run_shell_script("git ls-tree rowel/A docs/tasks/")
            .starts_with("120000")
    );
}

#[test]
fn next_edits_link_target_and_keeps_symlink() {
    let repository = create_repository();
    repository.run_json_with_code(0, "next 0001 --agent auto");
    assert!(
        repository
            .run_shell_script("test -L docs/tasks/0001*; cat notes/part.md")
            .contains("status: done")
    );
}
