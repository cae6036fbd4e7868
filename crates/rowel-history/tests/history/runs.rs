//! Usage by dispatched run, role and task.

use rowel_history::SelectionItemKind;
use rowel_history::{Error, GroupDimension, HistorySelection, MessageKind};
use rowel_policy::AgentOutcome;
use rowel_store::state::{AgentRun, RunAttempt};
use rowel_testkit::{ClaudeLog, CodexLog, LogBuilder};

use crate::findings::build_report;
use crate::fixture::{
    Fixture, build_default_counts, format_request_counts, parse_timestamp, select_all, to_counts,
};

fn format_timestamp(time_of_day: &str) -> String {
    format!("2026-03-01T{time_of_day}Z")
}

fn create_attempt(agent: &str, log: &impl LogBuilder, from: &str, to: &str) -> RunAttempt {
    RunAttempt {
        executor: agent.into(),
        agent: agent.into(),
        session: Some(log.id().into()),
        started: parse_timestamp(&format_timestamp(from)),
        ended: Some(parse_timestamp(&format_timestamp(to))),
        outcome: Some(AgentOutcome::Ok),
    }
}

fn create_run(fixture: &Fixture, id: &str, attempts: Vec<RunAttempt>) -> AgentRun {
    let project = fixture.project.to_str().unwrap().to_owned();
    AgentRun {
        id: id.into(),
        parent: None,
        role: None,
        task: None,
        cwd: project.clone(),
        project,
        title: "Fix it".into(),
        pid: 1,
        started: parse_timestamp(&format_timestamp("10:00:00")),
        ended: None,
        outcome: Some(AgentOutcome::Ok),
        attempts,
    }
}

fn save_runs(fixture: &Fixture, runs: &[AgentRun]) {
    let state = fixture.open_state_database();
    for run in runs {
        state.save_run(run).unwrap();
    }
}

fn select_run(id: &str) -> HistorySelection {
    HistorySelection {
        run: Some(id.into()),
        ..select_all()
    }
}

fn get_counts(fixture: &Fixture, selection: &HistorySelection) -> [i64; 6] {
    to_counts(
        &fixture
            .open_history()
            .analyze_usage(selection, &[])
            .unwrap()
            .totals,
    )
}

/// Creates, within one quarter hour: one planner response, two coder responses plus one of a
/// subagent, and three interactive responses.
fn create_resumed_session_fixture() -> Fixture {
    let planned = ClaudeLog::new(1).add_prompt("Plan").add_reply("Planned.");
    let coded = planned
        .with_clock(&format_timestamp("10:02:00"))
        .add_prompt("Code")
        .add_passing_command("make");
    let subagent = coded
        .create_subagent("a1")
        .add_prompt("Look")
        .add_reply("Seen.");
    let log = coded
        .add_reply("Coded.")
        .with_clock(&format_timestamp("10:04:00"))
        .add_prompt("Why?")
        .add_reply("A")
        .add_reply("B")
        .add_reply("C");
    let fixture = Fixture::from_logs(&[log.clone(), subagent]);
    let with_role = |role: &str, from, to| AgentRun {
        role: Some(role.into()),
        ..create_run(
            &fixture,
            &format!("{role}-run"),
            vec![create_attempt("claude", &log, from, to)],
        )
    };
    save_runs(
        &fixture,
        &[
            with_role("planner", "10:00:00", "10:01:00"),
            with_role("coder", "10:02:00", "10:03:00"),
        ],
    );
    fixture
}

/// Creates a run on task 0101 that fell back from Claude to Codex, a nested run, and a session
/// without a run.
fn create_nested_run_fixture() -> Fixture {
    let first = ClaudeLog::new(1)
        .add_prompt("Fix it")
        .add_passing_command("make");
    let subagent = first
        .create_subagent("a1")
        .add_prompt("**Execute as**: scout\n\nLook")
        .add_reply("Seen.");
    let second = CodexLog::new(2)
        .with_clock(&format_timestamp("10:05:00"))
        .add_prompt("Go on")
        .add_reply("One")
        .advance_clock(3600)
        .add_reply("Two");
    let inner = ClaudeLog::new(3)
        .with_clock(&format_timestamp("10:06:00"))
        .add_prompt("Review\n[role: scribe]")
        .add_reply("Fine.");
    let fixture = Fixture::from_logs(&[
        first.clone(),
        subagent,
        inner.clone(),
        ClaudeLog::new(4).add_reply("Hi."),
    ]);
    fixture.add_log(&second);
    fixture.import_logs();
    let attempts = vec![
        create_attempt("claude", &first, "10:00:00", "10:04:00"),
        create_attempt("codex", &second, "10:05:00", "12:00:00"),
    ];
    let outer = AgentRun {
        role: Some("coder".into()),
        task: Some("0101".into()),
        ..create_run(&fixture, "outer", attempts)
    };
    let inner = AgentRun {
        parent: Some("outer".into()),
        role: Some("reviewer".into()),
        ..create_run(
            &fixture,
            "inner",
            vec![create_attempt("claude", &inner, "10:06:00", "10:07:00")],
        )
    };
    save_runs(&fixture, &[outer, inner]);
    fixture
}

#[test]
fn run_includes_attempts_subagents_and_nested_runs() {
    let fixture = create_nested_run_fixture();
    assert_eq!(
        get_counts(&fixture, &select_run("out")),
        build_default_counts(5, 1)
    );
    assert_eq!(
        get_counts(&fixture, &select_run("inner")),
        build_default_counts(1, 0)
    );
}

#[test]
fn nested_run_is_counted_once() {
    let fixture = create_nested_run_fixture();
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Run),
        ["(none)=1", "inner=1", "outer=4"]
    );
    let runs = fixture.open_state_database().list_runs(9).unwrap();
    let by_run = fixture.open_history().compute_run_usage(&runs).unwrap();
    let own_and_total = |id: &str| {
        (
            to_counts(&by_run[id].own.unwrap()),
            to_counts(&by_run[id].total),
        )
    };
    assert_eq!(
        own_and_total("inner"),
        (build_default_counts(1, 0), build_default_counts(1, 0))
    );
    assert_eq!(
        own_and_total("outer"),
        (build_default_counts(4, 1), build_default_counts(5, 1))
    );
    assert_eq!(
        (by_run["inner"].models.len(), by_run["outer"].models.len()),
        (1, 2)
    );
}

#[test]
fn single_run_gets_its_part_of_shared_session() {
    let fixture = create_resumed_session_fixture();
    let coder = fixture
        .open_state_database()
        .list_runs(9)
        .unwrap()
        .into_iter()
        .filter(|run| &*run.id == "coder-run");
    let by_run = fixture
        .open_history()
        .compute_run_usage(&coder.collect::<Vec<_>>())
        .unwrap();
    assert_eq!(
        (by_run.len(), to_counts(&by_run["coder-run"].total)),
        (1, build_default_counts(3, 1))
    );
}

#[test]
fn run_excludes_requests_inherited_by_fork() {
    let original = ClaudeLog::new(1).add_prompt("Plan").add_reply("Planned.");
    let fork = original
        .create_unmarked_fork(2)
        .with_clock(&format_timestamp("10:02:00"))
        .add_prompt("Code")
        .add_reply("Coded.");
    let fixture = Fixture::from_logs(std::slice::from_ref(&fork));
    save_runs(
        &fixture,
        &[create_run(
            &fixture,
            "coder",
            vec![create_attempt("claude", &fork, "10:02:00", "10:03:00")],
        )],
    );
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Run),
        ["(none)=1", "coder=1"]
    );
}

#[test]
fn run_role_overrides_notice_but_not_subagent_role() {
    assert_eq!(
        create_nested_run_fixture().count_requests_by(GroupDimension::Role),
        ["(none)=1", "coder=3", "reviewer=1", "scout=1"]
    );
}

#[test]
fn task_includes_nested_runs_and_excludes_other_projects() {
    let fixture = create_nested_run_fixture();
    let attempts = vec![create_attempt(
        "claude",
        &ClaudeLog::new(4),
        "10:00:00",
        "10:01:00",
    )];
    let other_project_run = AgentRun {
        project: "/srv/billing".into(),
        task: Some("0101".into()),
        ..create_run(&fixture, "other", attempts)
    };
    save_runs(&fixture, &[other_project_run]);
    assert_eq!(
        get_counts(
            &fixture,
            &HistorySelection {
                task: Some("0101".into()),
                ..select_all()
            }
        ),
        build_default_counts(5, 1)
    );
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Task),
        ["0101 (/srv/billing)=1", "0101=5"]
    );
}

#[test]
fn resumed_session_is_split_within_quarter_hour() {
    let fixture = create_resumed_session_fixture();
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Run),
        ["(none)=3", "coder-run=3", "planner-run=1"]
    );
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Role),
        ["(none)=3", "coder=3", "planner=1"]
    );
    assert_eq!(
        get_counts(&fixture, &select_run("planner")),
        build_default_counts(1, 0)
    );
    assert_eq!(
        get_counts(&fixture, &select_run("coder")),
        build_default_counts(3, 1)
    );
}

#[test]
fn resumed_session_shows_role_of_selected_run() {
    let fixture = create_resumed_session_fixture();
    let roles = |selection| {
        let groups = fixture
            .open_history()
            .analyze_usage(&selection, &[GroupDimension::Session])
            .unwrap()
            .groups;
        groups
            .into_iter()
            .map(|group| group.session.unwrap().role.unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(roles(select_run("planner")), ["planner"]);
    assert_eq!(roles(select_all()), ["coder", "coder"]);
}

#[test]
fn search_and_forget_by_run_exclude_rest_of_session() {
    let fixture = create_resumed_session_fixture();
    let history = fixture.open_history();
    let hits = |run| {
        history
            .search_text("Coded", &[MessageKind::Answer], &select_run(run), 10)
            .unwrap()
            .hits
            .len()
    };
    assert_eq!((hits("planner"), hits("coder")), (0, 1));
    assert_eq!(
        history
            .forget_selection(&select_run("coder"), false)
            .unwrap()
            .request_count,
        3
    );
    assert_eq!(
        format_request_counts(&fixture.analyze_usage(&[GroupDimension::Run])),
        ["(none)=3", "planner-run=1"]
    );
}

#[test]
fn killed_attempt_ends_at_start_of_next() {
    let log = ClaudeLog::new(1)
        .add_reply("One")
        .with_clock(&format_timestamp("10:02:00"))
        .add_reply("Two")
        .add_reply("Three");
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    let killed = RunAttempt {
        ended: None,
        outcome: None,
        ..create_attempt("claude", &log, "10:00:00", "10:00:00")
    };
    let next = create_attempt("claude", &log, "10:02:00", "10:03:00");
    save_runs(
        &fixture,
        &[
            create_run(&fixture, "killed", vec![killed]),
            create_run(&fixture, "next", vec![next]),
        ],
    );
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Run),
        ["killed=1", "next=2"]
    );
}

#[test]
fn run_without_usage_is_zero_and_unknown_run_fails() {
    let fixture = Fixture::from_logs(&[ClaudeLog::new(1).add_reply("Hi.")]);
    let analyze = |id| fixture.open_history().analyze_usage(&select_run(id), &[]);
    assert!(matches!(
        analyze("idle"),
        Err(Error::NoMatch {
            kind: SelectionItemKind::Run,
            ..
        })
    ));
    save_runs(
        &fixture,
        &[
            create_run(&fixture, "idle", Vec::new()),
            create_run(&fixture, "idle-too", Vec::new()),
        ],
    );
    assert_eq!(
        get_counts(&fixture, &select_run("idle")),
        build_default_counts(0, 0)
    );
    assert!(matches!(
        analyze("id"),
        Err(Error::Ambiguous {
            kind: SelectionItemKind::Run,
            ..
        })
    ));
    assert!(matches!(
        analyze(""),
        Err(Error::NoMatch {
            kind: SelectionItemKind::Run,
            ..
        })
    ));
}

#[test]
fn task_selection_ignores_leading_zeros() {
    let fixture = create_nested_run_fixture();
    let get_task_counts = |id: &str| {
        get_counts(
            &fixture,
            &HistorySelection {
                task: Some(id.into()),
                ..select_all()
            },
        )
    };
    assert_eq!(
        ["0101", "101", "1010"].map(get_task_counts),
        [
            build_default_counts(5, 1),
            build_default_counts(5, 1),
            build_default_counts(0, 0)
        ]
    );
}

#[test]
fn waste_is_attributed_to_owning_run_and_ancestors() {
    let planning_log = ClaudeLog::new(1).add_prompt("Plan").add_reply("Planned.");
    let log = planning_log
        .with_clock(&format_timestamp("10:02:00"))
        .add_prompt("Code")
        .add_failing_command("make")
        .add_failing_command("make")
        .add_failing_command("make");
    let fixture = Fixture::from_logs(std::slice::from_ref(&log));
    let create_run_in_range =
        |id, from, to| create_run(&fixture, id, vec![create_attempt("claude", &log, from, to)]);
    let coder = AgentRun {
        parent: Some("lead".into()),
        ..create_run_in_range("coder", "10:02:00", "10:09:00")
    };
    let runs = [
        create_run_in_range("planner", "10:00:00", "10:01:00"),
        coder,
        create_run(&fixture, "lead", Vec::new()),
    ];
    save_runs(&fixture, &runs);
    let waste_by_run = fixture.open_history().compute_run_waste(&runs).unwrap();
    let total_waste = build_report(&fixture).waste;
    assert!(total_waste.tokens > 0);
    assert_eq!(
        Vec::from_iter(waste_by_run),
        [("coder".into(), total_waste), ("lead".into(), total_waste)]
    );
}
