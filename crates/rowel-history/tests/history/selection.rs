//! Selection of sessions and time ranges.

use rowel_core::Agent;
use rowel_history::{Error, HistorySelection};
use rowel_testkit::{ClaudeLog, CodexLog, LogBuilder};

use crate::fixture::{Fixture, parse_timestamp, select_all};

/// Each log's request count is a power of two, so a sum identifies the selected logs.
fn create_fixture() -> Fixture {
    let replies = |log: ClaudeLog, count| {
        (0..count).fold(log.add_prompt("Go."), |log, _| log.add_reply("Done."))
    };
    let fixture = Fixture::new();
    fixture.write_file(
        "shop/.git/config",
        "[remote \"origin\"]\nurl = git@example.com:dev/store.git\n",
    );
    let root = replies(
        ClaudeLog::new(11).with_cwd(fixture.project.join("web").to_str().unwrap()),
        2,
    );
    fixture.add_log(
        &CodexLog::new(20_000_000)
            .add_prompt("Go.")
            .add_reply("Done."),
    );
    fixture.add_log(&replies(root.create_subagent("a1"), 4));
    fixture.add_log(&replies(ClaudeLog::new(12).with_cwd("/srv/blog"), 8));
    fixture.add_log(&root);
    fixture.import_logs();
    fixture
}

fn count_requests(fixture: &Fixture, selection: HistorySelection) -> Result<i64, Error> {
    fixture
        .open_history()
        .analyze_usage(&selection, &[])
        .map(|analysis| analysis.totals.requests)
}

#[test]
fn since_and_until_split_quarter_hour() {
    let log = (0..40).fold(ClaudeLog::new(1).advance_clock(-1), |log, _| {
        log.add_reply("On the minute.").advance_clock(59)
    });
    let fixture = Fixture::from_logs(&[log]);
    let at = |minute: i32| Some(parse_timestamp(&format!("2026-03-01T10:{minute:02}:00Z")));
    for (since, until) in [(0, 40), (3, 5), (14, 16), (15, 30), (7, 38)] {
        let selection = HistorySelection {
            since: at(since),
            until: at(until),
            ..select_all()
        };
        assert_eq!(
            count_requests(&fixture, selection).unwrap(),
            i64::from(until - since)
        );
    }
    let reversed_range = HistorySelection {
        since: at(5),
        until: at(3),
        ..select_all()
    };
    assert!(matches!(
        count_requests(&fixture, reversed_range),
        Err(Error::EmptyRange { .. })
    ));
}

#[test]
fn selects_session_and_subagents_by_prefix_or_stem() {
    let fixture = create_fixture();
    let count_by_name = |name: &str| {
        count_requests(
            &fixture,
            HistorySelection {
                session: Some(name.into()),
                ..select_all()
            },
        )
    };
    let stem = CodexLog::new(20_000_000)
        .path()
        .file_stem()
        .unwrap()
        .to_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        ["00000011", "a1", "agent-a1", "2", &stem].map(|name| count_by_name(name).unwrap()),
        [6, 4, 4, 1, 1]
    );
    assert!(matches!(
        count_by_name("0000001"),
        Err(Error::Ambiguous { .. })
    ));
    assert!(matches!(count_by_name("9"), Err(Error::NoMatch { .. })));
}

#[test]
fn selects_project_by_remote_suffix_or_subdirectory() {
    let fixture = create_fixture();
    let count_by_name = |name: &str| {
        count_requests(
            &fixture,
            HistorySelection {
                project: Some(name.into()),
                ..select_all()
            },
        )
    };
    let names = [
        "example.com/dev/store",
        "store",
        ".",
        "web",
        "blog",
        "/srv/blog",
        "shop",
    ];
    assert_eq!(
        names.map(|name| count_by_name(name).unwrap()),
        [6, 6, 6, 6, 8, 8, 1]
    );
    assert!(matches!(
        count_by_name("nowhere"),
        Err(Error::NoMatch { .. })
    ));
}

#[test]
fn filters_sessions_by_agent_and_glob() {
    let fixture = create_fixture();
    assert_eq!(
        count_requests(
            &fixture,
            HistorySelection {
                sources: vec![Agent::Claude.into()],
                ..select_all()
            }
        )
        .unwrap(),
        14
    );
    let count_by_glob = |glob: &str| {
        count_requests(
            &fixture,
            HistorySelection {
                session_glob: Some(glob.into()),
                ..select_all()
            },
        )
    };
    assert_eq!(
        ["*12-0000*", "rollout-*", "~/.claude/**"].map(|glob| count_by_glob(glob).unwrap()),
        [8, 1, 14]
    );
}

#[test]
fn ambiguous_session_error_lists_sorted_matches_and_remaining_count() {
    let fixture = Fixture::new();
    for number in (1..=10).rev() {
        fixture.add_log(&ClaudeLog::new(number).add_reply("Hi."));
        fixture.import_logs();
    }
    let selection = HistorySelection {
        session: Some("0000".into()),
        ..select_all()
    };
    let message = fixture
        .open_history()
        .analyze_usage(&selection, &[])
        .unwrap_err()
        .to_string();
    let first = (1..=8).map(|number| format!("  {} (claude)", ClaudeLog::new(number).id()));
    let expected: Vec<_> = first.chain(["  and 2 more".into()]).collect();
    assert_eq!(message.lines().skip(1).collect::<Vec<_>>(), expected);
}
