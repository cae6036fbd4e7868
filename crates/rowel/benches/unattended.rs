//! Benchmarks `feature run` on a repository of 50,000 files, and kills it at 100 random times.
//!
//! Run it on Linux with `cargo bench --bench unattended`. `-- speed` or `-- kills` selects one
//! part.

#![allow(dead_code)]

#[path = "../tests/flow/fixture.rs"]
mod fixture;
#[path = "../tests/cli/shell.rs"]
mod shell;

use std::fs;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process};

use self::fixture::{TestRepository, join_field};
use self::shell::RowelRunner;

const FILE_COUNT: usize = 50_000;
const TASK_COUNT: usize = 9;
const MAX_WORKSPACE_RATIO: f64 = 1.5;
const MAX_STEP_OVERHEAD_MS: f64 = 150.0;
const KILL_COUNT: usize = 100;

fn main() -> ExitCode {
    let selection = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'));
    let parts = [
        ("speed", measure_speed as fn() -> bool),
        ("kills", test_random_kills),
    ];
    let selected = parts.iter().filter(|(name, _)| {
        selection
            .as_deref()
            .is_none_or(|selection| selection == *name)
    });
    let failure_count = selected.filter(|(_, run)| !run()).count();
    ExitCode::from(u8::from(failure_count > 0))
}

fn get_median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn report_result(description: &str, is_met: bool) -> bool {
    println!("{} {description}", if is_met { "PASS" } else { "FAIL" });
    is_met
}

/// Measures rowel's overhead: the gaps between the start and end timestamps that agents and checks
/// log.
fn measure_speed() -> bool {
    let log_time = |event: &str| format!("echo {event} $(date +%s%N) >> ~/records/times");
    // Real agents take seconds at least, during which rowel removes the previous workspace.
    let cases = format!(
        "*) {}; sleep 2; [ $step = verify ] || echo $task >> src/0/0/0.js; succeed; {} ;;",
        log_time("$step"),
        log_time("end")
    );
    let repository = TestRepository::new(TASK_COUNT, &cases);
    for index in 0..FILE_COUNT {
        let text =
            format!("export const value{index} = {};\n", index * 7919).repeat(5 + index % 90);
        repository.write_file(
            format!("shop/src/{}/{}/{index}.js", index / 1000, index / 20 % 50),
            text,
        );
    }
    repository.run_shell_script("git config gc.auto 0");
    repository.configure_project(&format!(
        "[plan.checks]\ntest = '{}; {}'",
        log_time("check"),
        log_time("end")
    ));
    repository.run_shell_script("git gc --quiet");
    let time_worktree_add = |index: usize| {
        // Like a workspace, each but the first follows the removal of another.
        let start = Instant::now();
        repository.run_shell_script(&format!(
            "git worktree add --quiet --detach ~/worktree-{index}"
        ));
        let elapsed = start.elapsed().as_secs_f64() * 1000.0;
        repository.run_shell_script(&format!("git worktree remove ~/worktree-{index}"));
        elapsed
    };
    let mut worktree_times: Vec<_> = (0..4).map(time_worktree_add).collect();
    repository.run_json_with_code(0, "feature run A");
    worktree_times.extend((4..9).map(time_worktree_add));

    let times = repository.read_record("times");
    let parse_line = |line: &str| {
        line.split_once(' ')
            .map(|(event, time)| (event.to_owned(), time.parse::<f64>().unwrap() / 1e6))
    };
    let events: Vec<_> = times.lines().filter_map(parse_line).collect();
    // After the preflight, each task has four gaps: before its coder, its checks, its reviewer and
    // its final checks.
    let gaps: Vec<_> = events[1..]
        .as_chunks::<2>()
        .0
        .iter()
        .map(|pair| pair[1].1 - pair[0].1)
        .collect();
    assert_eq!(gaps.len(), 4 * TASK_COUNT, "{times}");
    let get_median_gap =
        |index: usize| get_median(gaps.chunks(4).map(|task| task[index]).collect());
    let (workspace_ms, worktree_ms) = (get_median_gap(0), get_median(worktree_times));
    let (implement_ms, verify_ms) = (get_median_gap(1) + get_median_gap(2), get_median_gap(3));
    let ratio = workspace_ms / worktree_ms;
    let workspace = format!(
        "from the previous merge to the coder's start: {workspace_ms:.0} ms, {ratio:.2}x `git worktree add` ({worktree_ms:.0} ms)"
    );
    let steps = format!(
        "rowel's own work: {implement_ms:.0} ms for implement, {verify_ms:.0} ms for verify"
    );
    println!("all gaps in ms: {:.0?}", gaps.chunks(4).collect::<Vec<_>>());
    report_result(&workspace, ratio <= MAX_WORKSPACE_RATIO)
        & report_result(&steps, implement_ms.max(verify_ms) < MAX_STEP_OVERHEAD_MS)
}

fn list_descendants(pid: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", pid.as_raw_nonzero()))
        .into_iter()
        .flatten()
        .flatten();
    let children: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let children = children
        .split_whitespace()
        .filter_map(|id| Pid::from_raw(id.parse().ok()?));
    children
        .flat_map(|child| [vec![child], list_descendants(child)].concat())
        .collect()
}

/// Kills every descendant of this process. They are stopped first, so that no watchdog can react.
fn kill_descendants() {
    while let pids @ [_, ..] = &*list_descendants(rustix::process::getpid()) {
        for signal in [Signal::STOP, Signal::KILL] {
            for &pid in pids {
                _ = kill_process(pid, signal);
            }
        }
        while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
    }
}

/// Creates a repository with three conflicting tasks and a hook. Each coder logs its file only
/// after it has written it.
fn create_conflicting_repository() -> TestRepository {
    let cases = r"*.implement.*) echo $try > work.$task.$ROWEL_RUN_ID; echo work.$task.$ROWEL_RUN_ID >> ~/records/written
            grep -q $task README || echo $task >> README; succeed ;;
        *.resolve.*) grep '^[0-9S]' README | sort -u -o README ;;";
    let repository = TestRepository::new(3, cases);
    repository.configure_project(
        "[plan]\nsetup = 'echo ready > dependencies'\n[plan.checks]\ntest = 'grep ready dependencies'",
    );
    repository.install_script("shop/.git/hooks/pre-commit", "git diff --cached --check");
    repository
}

fn test_random_kills() -> bool {
    const COMMAND: &str = "feature run A --parallel 3";
    // Orphans then become children of this process, which can kill them.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).unwrap();
    let (repository, start) = (create_conflicting_repository(), Instant::now());
    repository.run_json_with_code(0, COMMAND);
    let (run_duration, mut seed) = (start.elapsed(), 1_u64);
    let (mut kill_count, mut feature_count, mut failure_count) = (0, 0, 0);
    while kill_count < KILL_COUNT {
        let repository = create_conflicting_repository();
        let checkout = repository.get_checkout_fingerprint();
        while kill_count < KILL_COUNT {
            seed = seed
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            let mut child = repository
                .build_rowel_command(COMMAND)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            std::thread::sleep(
                run_duration
                    .mul_f64((seed >> 40) as f64 / f64::from(1 << 24) / 2.0)
                    .max(Duration::from_millis(1)),
            );
            if let Some(status) = child.try_wait().unwrap() {
                failure_count += usize::from(!status.success());
                break;
            }
            kill_descendants();
            kill_count += 1;
        }
        let (run, files) = (
            repository.run_rowel(COMMAND),
            repository.list_branch_files(),
        );
        let repository_state = repository.run_shell_script("git fsck --no-dangling 2>&1; git branch; ls ~/.local/share/rowel/worktrees/*; git show rowel/A:README | sort");
        let is_complete = run.code == Some(0)
            && repository
                .read_record("written")
                .lines()
                .all(|name| files.contains(name))
            && !files.contains("dependencies")
            && join_field(&repository.run_json("feature review A"), "state")
                == "merged, merged, merged"
            && repository_state == "* main\n  rowel/A\nA.base-branch\n0001\n0002\n0003\nShop\n"
            && repository.get_checkout_fingerprint() == checkout;
        if !is_complete {
            println!(
                "after kill {kill_count}: {run}\n{files}\n{repository_state}\n{}",
                repository.run_rowel("feature review A")
            );
            failure_count += 1;
        }
        feature_count += 1;
    }
    let description = format!(
        "{kill_count} kills in {feature_count} features: {failure_count} lost work or did not finish"
    );
    report_result(&description, failure_count == 0)
}
