//! Tasks that the release 08b988d left in git worktrees.

use crate::fixture::TestRepository;
use crate::shell::RowelRunner;

/// Parks task 0001 in a worktree of the user's repository, with committed, uncommitted and ignored
/// work.
fn create_legacy_worktree() -> TestRepository {
    let repository = TestRepository::new(1, "*.implement.1) echo 'QUESTION: Which rate?' ;;");
    repository.commit_script("echo '*.log' > .gitignore");
    // This run only creates the project's directory.
    repository.run_json_with_code(4, "feature run A");
    repository.run_shell_script("directory=$(ls -d ~/.local/share/rowel/worktrees/*); rm -r $directory/A* $directory/.rowel-project
        git branch -qD rowel/A-0001; git worktree add -q -b rowel/A-0001 $directory/A-0001 rowel/A
        git worktree add -q --detach $directory/A rowel/A
        cd $directory/A-0001; rowel task update 0001 wip; echo one > committed; git add .; git commit -qm '0001: Part 1'
        echo two > uncommitted; echo three > notes.log");
    repository
}

#[test]
fn legacy_worktree_migrates_to_workspace_without_data_loss() {
    let repository = create_legacy_worktree();
    repository.commit_script("echo later > later");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.list_branch_files(),
        ".gitignore 0001.txt README committed later uncommitted"
    );
    let list_remaining_state = "git branch; git worktree list | wc -l | tr -d ' '; cat ~/.local/share/rowel/worktrees/*/uncommitted/A-0001/notes.log";
    assert_eq!(
        repository.run_shell_script(list_remaining_state),
        "* main\n  rowel/A\n1\nthree\n"
    );
}

#[test]
fn deleted_or_incomplete_worktree_is_restored_from_its_branch() {
    for deletion_script in [
        "rm -r \"$PWD\"",
        "rm README $(git rev-parse --git-path index)",
    ] {
        let repository = create_legacy_worktree();
        repository.run_in_workspace("0001", deletion_script);
        repository.run_json_with_code(0, "feature run A");
        assert_eq!(
            repository.run_shell_script("git show rowel/A:README rowel/A:committed"),
            "Shop\none\n",
            "{deletion_script}"
        );
    }
}

#[test]
fn unfinished_merge_in_legacy_worktree_runs_resolve_step() {
    let repository = create_legacy_worktree();
    repository.run_shell_script("cd ~/.local/share/rowel/worktrees/*/A; echo other > committed; git add .; git commit -qm Other; git branch -f rowel/A");
    repository.run_in_workspace("0001", "! git merge -q rowel/A");
    repository.set_cases("*.resolve.*) echo both > committed ;;");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.run_shell_script("git show rowel/A:committed rowel/A:uncommitted"),
        "both\ntwo\n"
    );
}
