use crate::fixture::{CALL_COST_USD, TestRepository, join_field};
use crate::shell::RowelRunner;

#[test]
fn merges_six_tasks_despite_quota_error_failed_review_conflict_and_sigkill() {
    let cases = "
        0001.implement.*) echo one > shared; succeed ;;
        0002.verify.1) verdict UNMET ;;
        0003.implement.1) wait_for stderr '0001 │ merged'; echo three > shared; succeed ;;
        0003.resolve.*) echo 'QUESTION: Which side?' ;;
        0004.implement.1) [ -e 0001.txt ] && [ -e 0002.txt ] && exit 75 ;;
        0005.verify.1) wait_for stderr '0003 │ parked'; block ;;
        0006.implement.*) [ -e 0003.txt ] && [ -e 0005.txt ] && succeed ;;";
    let repository = TestRepository::new(6, cases).with_priced_agents();
    repository.run_shell_script("rowel task deps 0004 --add 0001 0002; rowel task deps 0005 --add 0004; rowel task deps 0006 --add 0003 0005
             git commit -qam Order; git branch other; echo staged > notes; git add notes; echo more >> notes; echo new > draft");
    let checkout = repository.get_checkout_fingerprint();
    let run = "feature run A --parallel 3";

    drop(repository.start_and_wait_for_block(run));
    assert_eq!(
        join_field(&repository.run_json("feature review A"), "state"),
        "merged, merged, parked, merged, stopped"
    );
    let report = repository.run_json_with_code(4, run);
    assert_eq!(
        join_field(&report, "state"),
        "merged, merged, parked, merged, merged, waiting"
    );
    assert_eq!(
        join_field(&report, "reason"),
        "-, -, 0003 asks: Which side?, -, -, blocked by 0003 (todo)"
    );
    repository.run_in_workspace("0003", "echo both > shared; rowel task update 0003 wip");
    assert_eq!(
        join_field(&repository.run_json_with_code(0, run), "state"),
        "merged, merged"
    );

    assert_eq!(repository.get_checkout_fingerprint(), checkout);
    assert_eq!(repository.list_branch_statuses(), ["done"; 6].join(" "));
    insta::assert_snapshot!(repository.run_shell_script("git grep . rowel/A -- ':!docs' ':!.rowel'; git branch; git worktree list | grep -c ."), @r"
    rowel/A:0001.txt:try 1
    rowel/A:0002.txt:try 1
    rowel/A:0002.txt:try 2
    rowel/A:0003.txt:try 1
    rowel/A:0003.txt:try 2
    rowel/A:0004.txt:try 2
    rowel/A:0005.txt:try 1
    rowel/A:0006.txt:try 1
    rowel/A:README:Shop
    rowel/A:shared:both
    * main
      other
      rowel/A
    1
    ");
    assert_eq!(
        repository.list_calls("0004"),
        "implement low, implement high, verify high"
    );
    assert!(
        repository
            .read_record("prompt.0002.implement.2")
            .contains("R1 is UNMET")
    );

    let review = repository.run_json("feature review A");
    assert_eq!(join_field(&review, "verdict"), ["PASS"; 6].join(", "));
    let request_counts = [2, 4, 5, 3, 3, 2];
    let costs = review["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| &task["spending"]);
    for (cost, call_count) in costs.zip(request_counts).chain([(
        &review["spending"],
        repository.read_record("calls").lines().count(),
    )]) {
        assert_eq!(cost["requests"], call_count, "{review:#}");
        assert!(
            (cost["costUsd"].as_f64().unwrap() - CALL_COST_USD * call_count as f64).abs() < 1e-9,
            "{cost}"
        );
    }
}

#[test]
fn run_and_review_output_list_required_user_actions() {
    let cases = "0002.implement.*) echo 'QUESTION: Which tax rate?' ;; 0003.implement.*) echo broken > 0003.txt ;;";
    let repository = TestRepository::new(4, cases).with_priced_agents();
    repository.run_shell_script("rowel task deps 0004 --add 0002");
    let run = repository.get_transcript("feature run A");
    let review = repository.get_transcript("feature review A");
    insta::assert_snapshot!(format!("{run}\n\n{review}"), @r"
    0001 merged   Part 1
    0002 parked   Part 2: 0002 asks: Which tax rate?
      Its work is in ~/.local/share/rowel/worktrees/shop/A-0002
        Answer: rowel task answer 0002 ANSWER
    0003 parked   Part 3: implement failed 3 times on 0003: the check `! grep -sH broken *.txt` fails
      Its work is in ~/.local/share/rowel/worktrees/shop/A-0003
        Tell the coder what to do: rowel task answer 0003 TEXT
        Or fix the work, the task's text or the check yourself
    0004 waiting  Part 4: blocked by 0002 (todo)

    The work is on rowel/A. See rowel feature review A.
    --- stderr
    the plan has uncommitted files; `rowel feature review` gives the command that merges over them
    preflight │   test passes
    0001 │ implement 0001 as coder, since 0001 is todo, and waits on nothing
    0001 │   low as coder run ID
    0001 │   test passes
    0001 │ verify 0001 as reviewer, since 0001 is testing
    0001 │   high as reviewer run ID
    0001 │   test passes
    0001 │ merged
    0002 │ implement 0002 as coder, since 0002 is todo, and waits on nothing
    0002 │   low as coder run ID
    0002 │ parked
    0003 │ implement 0003 as coder, since 0003 is todo, and waits on nothing
    0003 │   low as coder run ID
    0003 │   test fails
    0003 │   running test again, alone
    0003 │   test fails
    0003 │   not accepted: the check `! grep -sH broken *.txt` fails
    0003 │ implement again, attempt 2
    0003 │   low as coder run ID
    0003 │   test fails
    0003 │   running test again, alone
    0003 │   test fails
    0003 │   not accepted: the check `! grep -sH broken *.txt` fails
    0003 │ implement again, attempt 3
    0003 │   high as coder run ID
    0003 │   test fails
    0003 │   running test again, alone
    0003 │   test fails
    0003 │   not accepted: the check `! grep -sH broken *.txt` fails
    0003 │ parked
    --- exit 4

    rowel/A: 1 of 4 tasks merged, $0.01, TIME in 6 runs

    0001 Part 1  merged
      Diff     1 file changed, 1 insertion(+): git diff RANGE
      Steps    implement, verify
      Checks   test passes
      Verdict  PASS
      Agents   high, low
      Models   claude-sonnet-4-5-20250929
      Spent    <$0.01, TIME in 2 runs

    0002 Part 2  parked
      Open     0002 asks: Which tax rate?
      Steps    implement (failed)
      Agents   low
      Models   claude-sonnet-4-5-20250929
      Spent    <$0.01, TIME in 1 run
      Its work is in ~/.local/share/rowel/worktrees/shop/A-0002
        Answer: rowel task answer 0002 ANSWER

    0003 Part 3  parked
      Open     implement failed 3 times on 0003: the check `! grep -sH broken *.txt` fails
      Diff     1 file changed, 1 insertion(+): git diff RANGE
      Steps    implement (failed), implement (failed), implement (failed)
      Checks   test fails
      Agents   high, low
      Models   claude-sonnet-4-5-20250929
      Spent    $0.01, TIME in 3 runs
      test     0003.txt:broken
      Its work is in ~/.local/share/rowel/worktrees/shop/A-0003
        Tell the coder what to do: rowel task answer 0003 TEXT
        Or fix the work, the task's text or the check yourself

    0004 Part 4  waiting
      Open     blocked by 0002 (todo)

    Read it with git diff ...rowel/A
    Merge it with git stash push -u -- :/docs/tasks/0004_part-4.md && git merge rowel/A
    ");
}

#[test]
fn run_without_executors_hints_doctor_and_reports_no_commits() {
    let repository = TestRepository::new(1, "");
    repository.run_shell_script("rm ~/.config/rowel/config.toml");
    let run = repository.get_transcript("feature run A");
    assert!(
        run.contains("Nothing new is on rowel/A") && run.contains("hint: run `rowel doctor`"),
        "{run}"
    );
}
