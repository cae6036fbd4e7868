//! `rowel feature pr`, with a bare repository as the remote and a script as `gh`.

use std::fs;

use rowel_testkit::ChildGuard;
use rowel_testkit::net::wait_until;
use serde_json::{Value, json};

use crate::build::create_unplanned_repository;
use crate::fixture::TestRepository;
use crate::shell::RowelRunner;

const WATCH: &str = "feature pr A --watch --interval 100ms";

fn add_remote(repository: TestRepository) -> TestRepository {
    let gh = repository
        .bin
        .strip_prefix(&repository.root)
        .unwrap()
        .join("gh");
    repository.install_script(&format!("../{}", gh.display()), include_str!("gh.sh"));
    repository.run_shell_script(
        "git init -q --bare ~/origin.git; git remote add origin ~/origin.git; git push -qu origin main; mkdir ~/forge",
    );
    repository
}

/// Creates a repository whose `task_count` tasks are merged, and whose pull request is open.
fn open_pull_request(task_count: usize) -> TestRepository {
    let repository = add_remote(TestRepository::new(task_count, ""));
    repository.run_json("feature run A");
    assert_eq!(repository.run_json("feature pr A")["action"], "created");
    repository
}

/// Replaces a file of the scripted `gh` atomically, since a poll may be reading it.
fn set_forge_file(repository: &TestRepository, name: &str, text: impl ToString) {
    let draft = repository.write_file("forge/draft-file", text.to_string());
    fs::rename(draft, repository.home.join("forge").join(name)).unwrap();
}

fn get_remote_tip(repository: &TestRepository) -> String {
    repository
        .run_shell_script("git -C ~/origin.git rev-parse rowel/A")
        .trim()
        .to_owned()
}

fn push_as_colleague(repository: &TestRepository, script: &str) {
    repository.run_shell_script(&format!(
        "cd; rm -rf colleague; git clone -qb rowel/A origin.git colleague; cd colleague
         {script}; git add .; git commit --allow-empty -qm Change; git push -qf"
    ));
}

fn create_comment(id: &str, login: &str, state: &str, body: &str) -> Value {
    json!({"id": id, "author": {"login": login}, "authorAssociation": "MEMBER", "state": state, "body": body})
}

/// Waits until the watching process has completed one more poll.
fn wait_for_poll(repository: &TestRepository) {
    let count_polls = || {
        repository
            .read_file("forge/calls")
            .matches("statusCheckRollup")
            .count()
    };
    let old_count = count_polls();
    wait_until("two polls have started", || count_polls() > old_count + 1);
}

fn merge_and_wait_for_exit(repository: &TestRepository, mut watcher: ChildGuard) {
    set_forge_file(repository, "state", "MERGED");
    assert_eq!(
        watcher.0.wait().unwrap().code(),
        Some(0),
        "{}",
        repository.read_record("stderr")
    );
}

#[test]
fn issue_becomes_a_pull_request_that_closes_it() {
    let repository = add_remote(create_unplanned_repository(
        "0001.implement.1) echo 'QUESTION: Fixes #3, @eve?' ;;",
    ));
    assert!(repository.run_rowel("feature pr A").code != Some(0));
    repository.run_json_with_code(4, "build --issue 12 --yes");
    assert!(
        repository
            .read_record("prompt.A.specify.1")
            .contains("Guests can order\n\nNo account.")
    );
    let report = repository.run_json("feature pr A");
    assert_eq!(
        (&report["number"], &report["draft"], &report["base"]),
        (&json!(7), &json!(true), &json!("main"))
    );
    let body = repository.read_file("forge/body");
    assert!(
        body.contains("Part of ada/shop#12") && body.contains("| 0001 Take orders | parked |"),
        "{body}"
    );
    assert!(
        body.contains("eve") && !body.contains("@eve") && !body.contains("#3"),
        "{body}"
    );

    set_forge_file(&repository, "body", format!("Before.\n{body}\nAfter."));
    repository
        .run_rowel("task answer 0001 No.")
        .expect_success();
    repository.run_json("build --issue 12 --yes");
    assert_eq!(
        repository.run_rowel("feature pr A").expect_success(),
        "Updated: https://github.example/ada/shop/pull/7\n"
    );
    let body = repository.read_file("forge/body");
    assert!(
        body.starts_with("Before.\n") && body.ends_with("\nAfter."),
        "{body}"
    );
    for expected in [
        "Closes ada/shop#12",
        "| done | PASS | test passes | unknown |",
        "| R1 | MET | seen in the code |",
    ] {
        assert_eq!(body.matches(expected).count(), 1, "{expected}\n{body}");
    }
    assert_eq!(repository.read_file("forge/draft"), "false");
    assert_eq!(repository.run_json("feature pr A")["action"], "unchanged");
    assert_eq!(
        repository
            .read_file("forge/calls")
            .matches("pr create")
            .count(),
        1
    );

    set_forge_file(&repository, "state", "MERGED");
    assert_eq!(repository.run_json(WATCH)["state"], "merged");
}

#[test]
fn description_stays_within_the_limit_of_github() {
    let repository = open_pull_request(1);
    let user_text = "x".repeat(64_500);
    set_forge_file(&repository, "body", &user_text);
    repository.run_json("feature pr A");
    let body = repository.read_file("forge/body");
    assert!(body.len() <= 65_536 && body.starts_with(&user_text));
    assert!(
        body.contains("This description is shortened") && body.contains("| 0001 Part 1 | done |")
    );
}

#[test]
fn commits_of_others_are_kept_and_nothing_is_forced() {
    let repository = open_pull_request(1);
    let commit_locally = |script: &str| {
        repository.run_shell_script("git switch -q rowel/A");
        repository.commit_script(script);
        repository.run_shell_script("git switch -q main");
    };
    push_as_colleague(&repository, "echo a >theirs");
    commit_locally("echo a >ours");
    repository.run_json("feature pr A");
    assert_eq!(
        repository.list_branch_files(),
        "0001.txt README ours theirs"
    );
    assert_eq!(
        repository.run_shell_script("git rev-parse rowel/A").trim(),
        get_remote_tip(&repository)
    );

    // A commit that was dropped by force is not pushed again.
    push_as_colleague(&repository, "git reset -q --hard HEAD^");
    repository.run_json("feature pr A");
    assert_eq!(repository.list_branch_files(), "0001.txt README ours");

    push_as_colleague(&repository, "echo b >ours");
    commit_locally("echo c >ours");
    let remote_tip = get_remote_tip(&repository);
    let output = repository.run_rowel("feature pr A");
    assert!(
        output.code == Some(4) && output.stderr.contains("conflicts with rowel/A in ours"),
        "{output}"
    );
    assert_eq!(get_remote_tip(&repository), remote_tip);
}

#[test]
fn nothing_is_pushed_without_a_base_or_past_a_hook_or_onto_another_feature() {
    let repository = add_remote(TestRepository::new(1, ""));
    repository.run_shell_script("git switch -qc topic");
    repository.run_json("feature run A");
    let expect_refusal = |arguments: &str, expected: &str| {
        let output = repository.run_rowel(&format!("feature pr A {arguments}"));
        assert!(
            output.code != Some(0) && output.stderr.contains(expected),
            "{output}"
        );
        assert_eq!(
            repository.run_shell_script("git -C ~/origin.git log --all --format=%h -- 0001.txt"),
            ""
        );
    };
    expect_refusal("", "remote origin has no base branch \"topic\"");
    expect_refusal("--remote fork", "remote fork does not exist");
    repository.install_script("shop/.git/hooks/pre-push", "echo 'Not today.' >&2; exit 1");
    expect_refusal("--base main", "Not today.");
    repository.run_shell_script("rm .git/hooks/pre-push; git push -q origin main:rowel/A");
    push_as_colleague(
        &repository,
        "git mv docs/features/A_shop.md docs/features/A_other.md",
    );
    expect_refusal(
        "--base main",
        "origin/rowel/A exists, and belongs to another feature",
    );
}

#[test]
fn fork_is_pushed_to_and_named_as_the_head() {
    let repository = add_remote(TestRepository::new(1, ""));
    repository.run_json("feature run A");
    repository.run_shell_script(
        "git init -q --bare ~/bob/shop.git; git remote add fork \"file://$HOME/bob/shop.git\"; git config remote.pushDefault fork",
    );
    assert_eq!(repository.run_json("feature pr A")["remote"], "fork");
    assert!(
        repository
            .read_file("forge/calls")
            .contains("pr create --head bob:rowel/A --base main")
    );
}

#[test]
fn feedback_of_writers_reaches_the_right_coder_once() {
    let repository = open_pull_request(3);
    let first_tip = get_remote_tip(&repository);
    let details_url = "https://github.example/ada/shop/actions/runs/1/job/2";
    set_forge_file(
        &repository,
        &format!("checks.{first_tip}"),
        json!([{"name": "test", "status": "COMPLETED", "conclusion": "FAILURE", "detailsUrl": details_url}]),
    );
    set_forge_file(
        &repository,
        "log",
        "test\tRun\t2026-01-02T03:04:05Z 0002.txt:1: expected 4\n",
    );
    set_forge_file(
        &repository,
        "reviews",
        json!([
            create_comment("r1", "ada", "APPROVED", "IGNORED praise"),
            create_comment("r2", "eve", "CHANGES_REQUESTED", "IGNORED reader"),
            create_comment("r3", "bot", "COMMENTED", "IGNORED bot"),
        ]),
    );
    let create_thread = |is_resolved: bool, comments: Value| json!({"isResolved": is_resolved, "path": "0001.txt", "line": 1, "diffSide": "RIGHT", "comments": {"nodes": comments}});
    set_forge_file(
        &repository,
        "threads",
        json!([
            create_thread(
                false,
                json!([
                    create_comment("t1", "ada", "SUBMITTED", "Round it."),
                    create_comment("t2", "ada", "PENDING", "IGNORED draft"),
                ])
            ),
            create_thread(
                true,
                json!([create_comment("t3", "ada", "SUBMITTED", "IGNORED resolved")])
            ),
        ]),
    );
    set_forge_file(
        &repository,
        "comments",
        json!([
            create_comment("c1", "ada", "", "/rowel In 0001, name the unit."),
            create_comment("c2", "ada", "", "IGNORED chat"),
        ]),
    );

    let watcher = repository.start_and_wait_for_record(WATCH, "stderr", "pushing rowel/A");
    assert!(
        repository
            .run_rowel("feature pr A")
            .stderr
            .contains("is already running")
    );
    wait_for_poll(&repository);
    drop(watcher);
    let prompt = repository.read_record("prompt.0001.implement.2");
    assert!(
        prompt.contains("ada on 0001.txt:1")
            && prompt.contains("Round it.")
            && prompt.contains("name the unit"),
        "{prompt}"
    );
    assert!(
        repository
            .read_record("prompt.0002.implement.2")
            .contains("0002.txt:1: expected 4")
    );
    assert_eq!(
        repository.run_shell_script("cat ~/records/prompt.* | grep -c IGNORED || :"),
        "0\n"
    );
    assert_ne!(get_remote_tip(&repository), first_tip);
    let calls = repository.read_record("calls");
    assert_eq!(calls.lines().count(), 10, "{calls}");

    // The keys in state.db suffice, and an outage does not end the watch.
    repository.run_shell_script("rm ~/.local/share/rowel/worktrees/*/A.pull-request.json");
    let watcher = repository.start_and_wait_for_record(WATCH, "stderr", "watching");
    set_forge_file(&repository, "outage", "");
    wait_for_poll(&repository);
    fs::remove_file(repository.home.join("forge/outage")).unwrap();
    wait_for_poll(&repository);
    merge_and_wait_for_exit(&repository, watcher);
    assert_eq!(repository.read_record("calls"), calls);
}

#[test]
fn watch_ends_at_its_round_limit_and_its_deadline() {
    let repository = open_pull_request(1);
    let report = repository.run_json_with_code(1, &format!("{WATCH} --until 1s"));
    assert!(
        report["halted"].as_str().unwrap().contains("--until"),
        "{report}"
    );
    set_forge_file(
        &repository,
        "checks",
        json!([{"context": "scan", "state": "FAILURE"}]),
    );
    let report = repository.run_json_with_code(4, &format!("{WATCH} --max-rounds 2"));
    assert_eq!(report["rounds"], 2);
    assert_eq!(
        repository.list_calls("0001").matches("implement").count(),
        3
    );
}
