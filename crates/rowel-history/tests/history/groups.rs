//! Usage by group.

use jiff::tz::TimeZone;
use rowel_core::price::Usd;
use rowel_history::{GroupDimension, HistorySelection};
use rowel_testkit::{ClaudeLog, HomeFixture, LogBuilder, LogTokenCounts};

use crate::fixture::{Fixture, format_request_counts, select_all, to_counts};

fn create_fixture_with_responses(times: &[&str]) -> Fixture {
    Fixture::from_logs(&[times.iter().fold(ClaudeLog::new(1), |log, time| {
        log.with_clock(time).add_reply("Done.")
    })])
}

#[test]
fn groups_of_every_key_sum_to_totals() {
    let fixture = Fixture::new();
    for home in HomeFixture::load_all()
        .iter()
        .filter(|home| !home.name.starts_with("case-"))
    {
        fixture.add_fixture(&home.name);
    }
    fixture.import_logs();
    let totals = fixture.get_totals();
    let all_keys = GroupDimension::LOCAL_KEYS.map(|(_, key)| key);
    for group_keys in all_keys.chunks(1).chain([&all_keys[..]]) {
        let analysis = fixture.analyze_usage(group_keys);
        let sum = |index: usize| {
            analysis
                .groups
                .iter()
                .map(|group| to_counts(&group.usage)[index])
                .sum::<i64>()
        };
        assert_eq!(
            (analysis.totals, std::array::from_fn(sum)),
            (totals, to_counts(&totals)),
            "{group_keys:?}"
        );
        assert_eq!(
            analysis
                .groups
                .iter()
                .map(|group| group.usage.cost)
                .sum::<Usd>(),
            totals.cost,
            "{group_keys:?}"
        );
    }
}

#[test]
fn periods_start_at_local_midnight_and_weeks_on_monday() {
    let fixture = create_fixture_with_responses(&[
        "2026-02-28T18:10:00Z",
        "2026-02-28T18:20:00Z",
        "2026-03-01T18:20:00Z",
    ]);
    let kathmandu = HistorySelection::all(TimeZone::fixed(
        jiff::tz::Offset::from_seconds(20_700).unwrap(),
    ));
    let get_labels = |key| {
        format_request_counts(
            &fixture
                .open_history()
                .analyze_usage(&kathmandu, &[key])
                .unwrap(),
        )
    };
    assert_eq!(
        get_labels(GroupDimension::Day),
        ["2026-02-28=1", "2026-03-01=1", "2026-03-02=1"]
    );
    assert_eq!(
        get_labels(GroupDimension::Week),
        ["2026-02-23=2", "2026-03-02=1"]
    );
    assert_eq!(
        get_labels(GroupDimension::Month),
        ["2026-02=1", "2026-03=2"]
    );
}

#[test]
fn window_start_is_independent_of_selection() {
    let fixture = create_fixture_with_responses(&[
        "2026-03-01T09:40:00Z",
        "2026-03-01T13:50:00Z",
        "2026-03-01T14:10:00Z",
    ]);
    let selection = HistorySelection {
        since: "2026-03-01T12:00:00Z".parse().ok(),
        ..select_all()
    };
    let windows = format_request_counts(
        &fixture
            .open_history()
            .analyze_usage(&selection, &[GroupDimension::Window])
            .unwrap(),
    );
    assert_eq!(
        windows,
        ["2026-03-01T09:00:00+00:00=1", "2026-03-01T14:00:00+00:00=1"]
    );
}

#[test]
fn nested_keys_sort_by_cost_and_track_branch_changes() {
    let log = ClaudeLog::new(1)
        .add_passing_command("make")
        .add_reply("Done.")
        .with_branch("fix")
        .with_tokens(LogTokenCounts::new(9000, 9000));
    let analysis = Fixture::from_logs(&[log.add_edit("a.py")])
        .analyze_usage(&[GroupDimension::Branch, GroupDimension::Tool]);
    assert_eq!(
        format_request_counts(&analysis),
        ["fix / Edit=1", "main / (none)=1", "main / Bash=1"]
    );
}

#[test]
fn overview_falls_back_to_last_active_month() {
    let fixture = create_fixture_with_responses(&["2026-01-10T10:00:00Z", "2026-03-01T10:00:00Z"]);
    for (today, last_day) in [("2026-03-20", "2026-03-20"), ("2026-09-01", "2026-03-01")] {
        let overview = fixture
            .open_history()
            .build_overview(&format!("{today}T12:00Z[UTC]").parse().unwrap())
            .unwrap();
        assert_eq!(overview.last_day.to_string(), last_day);
        assert_eq!((overview.trend.len(), overview.totals.requests), (30, 1));
    }
}
