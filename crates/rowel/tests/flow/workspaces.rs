//! How a workspace is prepared, and what it shares with the user's repository.

use crate::fixture::{TestRepository, join_field};
use crate::shell::RowelRunner;

#[test]
fn agent_cannot_pop_user_stash_or_modify_user_repository() {
    let commands = "git stash pop; git branch -D topic; git tag v1; git config pull.ff only; git push --all origin";
    let repository =
        TestRepository::new(1, &format!("*.implement.*) ({commands}) >&2; succeed ;;"));
    repository.run_shell_script("echo draft >> README; git stash -q; git branch topic; git init -q --bare ~/records/remote; git remote add origin ~/records/remote");
    let before = repository.get_checkout_fingerprint();
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(repository.get_checkout_fingerprint(), before);
    assert_eq!(
        repository.run_shell_script(
            "git show rowel/A:README; git ls-remote origin; ls ~/.local/share/rowel/worktrees/*"
        ),
        "Shop\nA.base-branch\n"
    );
}

#[test]
fn included_files_and_setup_output_are_readable_but_not_committed() {
    let cases = "*.implement.*) cat .env config/db.local generated > seen; : > .gitignore; : > report.xml; succeed ;;";
    let repository = TestRepository::new(1, cases);
    repository.commit_script(
        "printf '.env\\n*.local\\n' > .gitignore; printf '.env\\r\\nconfig/*.local\\r\\n' > .worktreeinclude
        mkdir config; echo env > .env; echo db > config/db.local; echo private > notes.local",
    );
    let setup = "echo $PORT | grep -c . >> generated; echo rewritten > README";
    repository.configure_project(&format!(
        "[plan]\nsetup = '{setup}'\n[plan.checks]\ntest = '[ ! -e notes.local ] && : > report.xml'"
    ));
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.run_shell_script("git show rowel/A:seen rowel/A:README"),
        "env\ndb\n1\nShop\n"
    );
    assert_eq!(
        repository.list_branch_files(),
        ".gitignore .worktreeinclude 0001.txt README seen"
    );
}

#[test]
fn detected_setup_uses_copy_of_user_dependencies() {
    let repository = TestRepository::new(
        1,
        "*.implement.*) cat node_modules/a.js > seen; echo edited > node_modules/a.js; succeed ;;",
    );
    repository.install_script(
        "../bin/npm",
        "echo \"$1 $(cat node_modules/a.js)\" >> ~/records/npm",
    );
    repository.commit_script("echo {} > package.json; echo {} > package-lock.json; echo node_modules/ > .gitignore; mkdir node_modules; echo a > node_modules/a.js");
    repository.run_json_with_code(0, "feature run A");
    assert!(
        repository
            .read_record("npm")
            .lines()
            .all(|line| line == "install a"),
        "{}",
        repository.read_record("npm")
    );
    assert_eq!(
        repository.run_shell_script("git show rowel/A:seen; cat node_modules/a.js"),
        "a\na\n"
    );
}

#[test]
fn virtual_environment_is_copied_and_relocated() {
    for location in ["shop/.venv", "environments/shop"] {
        let repository = TestRepository::new(
            1,
            "*.implement.1) echo broken > src/cart ;; *.implement.2) echo fixed > src/cart ;;",
        );
        let venv = repository.home.join(location);
        let path_file = repository.write_file(
            venv.join("lib/python3/site-packages/shop.pth"),
            repository.project.join("src").to_str().unwrap(),
        );
        repository.write_file(venv.join("pyvenv.cfg"), "");
        let pytest = format!(
            "source=$(cat \"$(cat {})/cart\") && [ $source != broken ]",
            path_file.display()
        );
        repository.install_script(&format!("{location}/bin/pytest"), &pytest);
        repository.commit_script("mkdir src; echo good > src/cart; echo .venv > .gitignore");
        repository
            .configure_project("[plan.checks]\ntest = 'pytest'\nby-path = '.venv/bin/pytest'");
        let path = format!("{}/bin:{}", venv.display(), repository.bin.display());
        repository
            .capture_output(
                repository
                    .build_rowel_command("feature run A")
                    .env("VIRTUAL_ENV", &venv)
                    .env("PATH", path),
            )
            .expect_success();
        assert_eq!(
            repository.run_shell_script("git show rowel/A:src/cart"),
            "fixed\n",
            "{location}"
        );
    }
}

#[test]
fn clean_and_smudge_filters_read_key_from_git_directory() {
    let repository = TestRepository::new(
        1,
        "*.implement.*) cat old.secret > new.secret; git status --short >&2 && succeed ;;",
    );
    repository.commit_script(r#"mkdir .git/cipher; echo b-za > .git/cipher/key; echo '*.secret filter=cipher' > .gitattributes
        key='$(cat $(git rev-parse --git-dir)/cipher/key)'; git config filter.cipher.required true
        git config filter.cipher.clean "tr a-z $key"; git config filter.cipher.smudge "tr $key a-z"; echo plain > old.secret"#);
    repository.configure_project("[plan.checks]\ntest = '! grep -v plain *.secret'");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.run_shell_script("git show rowel/A:new.secret"),
        "qmbjo\n"
    );
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_objects_are_shared_and_only_merged_objects_are_published() {
    let cases =
        "*.implement.1) grep -q old old.bin && echo rejected > new.bin; echo broken > 0001.txt ;;
        *.implement.2) head -c 11000000 /dev/zero > new.bin; : > 0001.txt ;;";
    let repository = TestRepository::new(1, cases);
    repository.add_tools(&["git-lfs"]);
    repository.commit_script(
        "git lfs install --local >&2; git lfs track '*.bin' >&2; echo old > old.bin",
    );
    repository.run_json_with_code(0, "feature run A");
    let script = "git lfs fsck rowel/A >&2; git merge -q rowel/A; wc -c < new.bin; ls .git/lfs/objects/*/*/* | wc -l";
    assert_eq!(
        repository.run_shell_script(script).replace(' ', ""),
        "11000000\n2\n"
    );
}

#[test]
fn checks_out_nested_submodules_and_rejects_changes_in_them() {
    let cases = "*.implement.1) echo 7 > tax/rates/rate; succeed ;; *.implement.2) git -C tax/rates checkout -q . ;;";
    let repository = TestRepository::new(1, cases);
    repository.commit_script(
        "git config --global protocol.file.allow always
        (git init -q ~/rates; cd ~/rates; echo 19 > rate; git add .; git commit -qm Rate)
        (git init -q ~/tax; cd ~/tax; git submodule -q add ~/rates; git commit -qm Rates)
        git submodule -q add ~/tax; git submodule -q update --init --recursive; rm -rf ~/tax ~/rates",
    );
    repository
        .configure_project("[plan.checks]\ntest = 'grep 19 tax/rates/rate && git -C tax log -1'");
    let before = repository.get_checkout_fingerprint();
    repository.run_json_with_code(0, "feature run A");
    assert!(
        repository
            .read_record("prompt.0001.implement.2")
            .contains("tax/rates/rate: it is in a submodule")
    );
    assert_eq!(repository.get_checkout_fingerprint(), before);
}

#[test]
fn supports_shallow_clone_linked_worktree_and_sha256_repository() {
    for script in [
        "git commit -q --allow-empty -m Second; git clone -q --depth 1 \"file://$PWD\" ~/other",
        "git worktree add -q -b topic ~/other",
        "git init -q --object-format=sha256 ~/other; mv docs .rowel README ~/other; cd ~/other; git add .; git commit -qm Start",
    ] {
        let mut repository = TestRepository::new(1, "*.implement.*) git log >&2 && succeed ;;");
        repository.run_shell_script(script);
        repository.0.project = repository.home.join("other");
        repository.run_json_with_code(0, "feature run A");
        assert_eq!(
            repository.run_shell_script("git fsck --no-dangling; git show rowel/A:0001.txt"),
            "try 1\n",
            "{script}"
        );
    }
}

#[test]
fn workspace_is_recreated_after_killed_setup() {
    let repository = TestRepository::new(1, "");
    let setup = "[ ! -e half ] && : > half; case $PWD in *0001) [ -e ~/records/blocked ] || { echo > ~/records/blocked; sleep 1000; } ;; esac; [ -e half ] && [ ! -e stale ]";
    repository.configure_project(&format!("[plan]\nsetup = '{setup}'"));
    drop(repository.start_and_wait_for_block("feature run A"));
    repository.run_in_workspace("0001", ": > stale; rm README");
    assert_eq!(
        join_field(&repository.run_json_with_code(0, "feature run A"), "state"),
        "merged"
    );
    assert_eq!(repository.list_branch_files(), "0001.txt README");
}

#[test]
fn cost_of_removed_workspace_is_attributed_to_project() {
    let repository = TestRepository::new(1, "").with_priced_agents();
    repository.write_file(
        "claude.sh",
        repository
            .read_file("claude.sh")
            .replace("sed \"s/2026", "sed \"s|/home/dev/shop|$PWD|; s/2026"),
    );
    repository.run_json_with_code(0, "feature run A");
    let groups = repository.run_json("history analyze --by project")["groups"].take();
    assert_eq!(
        (groups.as_array().unwrap().len(), &groups[0]["key"]),
        (1, &"$HOME/shop".into()),
        "{groups}"
    );
}

#[test]
fn commits_source_in_directory_with_ignored_check_output() {
    let repository = TestRepository::new(
        1,
        "*.implement.*) mkdir -p data; echo source > data/load.js; succeed ;;",
    );
    repository.commit_script("echo '*.db' > .gitignore");
    repository.configure_project("[plan.checks]\ntest = 'mkdir -p data; echo rows > data/test.db'");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.list_branch_files(),
        ".gitignore 0001.txt README data/load.js"
    );
}

#[test]
fn temporary_file_of_killed_process_is_not_committed() {
    let repository =
        TestRepository::new(1, "*.implement.*) : > .rowel/.rowel-tmp-a1b2c3; succeed ;;");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(repository.list_calls("0001"), "implement low, verify high");
    repository.run_shell_script("! git ls-tree -r rowel/A | grep rowel-tmp");
}

#[test]
fn non_plan_file_in_plan_directory_is_reviewed_and_committed() {
    let repository = TestRepository::new(
        1,
        "*.implement.*) echo new > docs/features/login.feature; succeed ;;",
    );
    repository.commit_script("echo old > docs/features/login.feature");
    repository.run_json_with_code(0, "feature run A");
    assert_eq!(
        repository.run_shell_script("git show rowel/A:docs/features/login.feature"),
        "new\n"
    );
    assert!(
        repository
            .read_record("prompt.0001.verify.1")
            .contains("+new")
    );
}

#[test]
fn reused_workspace_has_no_state_of_merged_task() {
    let cases = "0001.implement.*) succeed; echo left > notes.log; git tag first; ls -i README > ~/records/inode ;;
        0002.implement.*) { git status --short --ignored; git tag; cat 0001.txt; ls -i README; } > ~/records/seen; succeed ;;";
    let repository = TestRepository::new(2, cases);
    repository.commit_script("echo '*.log' > .gitignore");
    repository.run_json_with_code(0, "feature run A --parallel 1");
    assert_eq!(
        repository.read_record("seen"),
        format!(
            " M docs/tasks/0002_part-2.md\ntry 1\n{}",
            repository.read_record("inode")
        )
    );
}
