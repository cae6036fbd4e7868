//! The session list, and the overview whose figures it itemizes.

use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use rowel_history::report::Waste;
use rowel_history::{
    History, HistorySelection, SessionFilter, SessionOrder, SessionPage, TrendUnit, Usage,
};
use rowel_testkit::{ClaudeLog, LogBuilder};

use crate::findings::repeat_step;
use crate::fixture::{Fixture, select_all};

fn list_page(
    history: &History,
    selection: &HistorySelection,
    filter: &SessionFilter,
    page_index: usize,
) -> SessionPage {
    history
        .list_sessions(selection, filter, SessionOrder::Costliest, |_| {
            2 * page_index..2 * page_index + 2
        })
        .unwrap()
}

/// Sums the entries of all pages, and asserts that the sums equal the list's totals.
fn sum_entries(
    history: &History,
    selection: &HistorySelection,
    filter: &SessionFilter,
) -> (Usage, Waste) {
    let first = list_page(history, selection, filter, 0);
    let entries: Vec<_> = (0..first.total_count.div_ceil(2))
        .flat_map(|index| list_page(history, selection, filter, index).entries)
        .collect();
    let sums = (
        entries.iter().map(|entry| entry.usage).sum(),
        entries.iter().map(|entry| entry.waste).sum(),
    );
    assert_eq!(sums, (first.total_usage, first.total_waste));
    sums
}

/// Creates sessions that span days, each with a subagent that has another model and project.
fn create_spanning_fixture() -> Fixture {
    let mut logs = Vec::new();
    for number in 1..=5 {
        let parent = ClaudeLog::new(number)
            .with_clock(&format!("2026-03-2{}T18:29:50Z", 3 + number))
            .add_prompt("Fix it");
        let subagent = parent
            .create_subagent(&format!("a{number}"))
            .with_cwd("/home/dev/till")
            .with_model("homemade");
        for log in [parent, subagent] {
            logs.push(repeat_step(6, log, |log| {
                log.add_failing_command("make")
                    .add_failing_command("make")
                    .advance_clock(5 * 3600)
            }));
        }
    }
    logs.push(
        ClaudeLog::new(9)
            .with_cwd("")
            .with_clock("2026-03-28T10:00:00Z")
            .add_reply("No project."),
    );
    Fixture::from_logs(&logs)
}

#[test]
fn sessions_sum_to_every_figure_of_the_overview() {
    let fixture = create_spanning_fixture();
    let history = fixture.open_history();
    for zone in ["Europe/Berlin", "Asia/Kathmandu"].map(|name| TimeZone::get(name).unwrap()) {
        let selection = HistorySelection::from_days(date(2026, 3, 25), date(2026, 3, 29), &zone);
        let overview = history
            .build_period_overview(&selection, Date::MAX)
            .unwrap();
        let sum_usage =
            |selection: &HistorySelection| sum_entries(&history, selection, &SessionFilter::All).0;
        assert_eq!(sum_usage(&selection), overview.totals);
        for bucket in &overview.trend {
            assert_eq!(
                sum_usage(&HistorySelection::from_days(
                    bucket.first_day,
                    bucket.last_day,
                    &zone
                )),
                bucket.usage
            );
        }
        assert_eq!([overview.by_project.len(), overview.by_model.len()], [3, 2]);
        for group in &overview.by_project {
            assert_eq!(
                sum_usage(&HistorySelection {
                    project: Some(group.key.clone()),
                    ..selection.clone()
                }),
                group.usage
            );
        }
        for group in &overview.by_model {
            assert_eq!(
                sum_entries(
                    &history,
                    &selection,
                    &SessionFilter::Model(group.key.clone())
                )
                .0,
                group.usage
            );
        }
        assert!(overview.waste.unpriced_tokens > 0 && overview.waste.cost.is_some());
        let kinds = overview
            .habits
            .iter()
            .map(|group| (Some(group.kind.name.to_owned()), group.waste));
        for (kind, expected) in kinds.chain([(None, overview.waste)]) {
            assert_eq!(
                sum_entries(&history, &selection, &SessionFilter::Waste { kind }).1,
                expected
            );
        }
    }
}

#[test]
fn day_with_a_clock_change_has_its_local_length() {
    let times = ["28T22:59:00", "28T23:00:00", "29T21:59:00", "29T22:00:00"];
    let log = times.iter().fold(ClaudeLog::new(1), |log, time| {
        log.with_clock(&format!("2026-03-{time}Z"))
            .add_reply("Done.")
    });
    let day = date(2026, 3, 29);
    let selection = HistorySelection::from_days(day, day, &TimeZone::get("Europe/Berlin").unwrap());
    assert_eq!(selection.get_days(), (Some(day), Some(day)));
    let page = list_page(
        &Fixture::from_logs(&[log]).open_history(),
        &selection,
        &SessionFilter::All,
        0,
    );
    assert_eq!(
        [
            page.total_usage.requests,
            page.entries[0].tree.usage.requests
        ],
        [2, 4]
    );
}

#[test]
fn session_is_listed_only_on_days_with_its_activity() {
    let spanning = ClaudeLog::new(1)
        .add_reply("One.")
        .advance_clock(2 * 86_400)
        .add_reply("Two.");
    let unanswered = ClaudeLog::new(2)
        .with_clock("2026-03-04T10:00:00Z")
        .add_prompt("Anyone?");
    let fixture = Fixture::from_logs(&[spanning, unanswered]);
    let counts = [1, 2, 3, 4].map(|day| {
        let selection =
            HistorySelection::from_days(date(2026, 3, day), date(2026, 3, day), &TimeZone::UTC);
        list_page(&fixture.open_history(), &selection, &SessionFilter::All, 0).total_count
    });
    assert_eq!(counts, [1, 0, 1, 1]);
}

#[test]
fn session_that_is_its_own_parent_is_counted() {
    let log = ClaudeLog::new(1);
    let fixture = Fixture::from_logs(&[log.create_subagent(log.id()).add_reply("Done.")]);
    assert_eq!(
        sum_entries(&fixture.open_history(), &select_all(), &SessionFilter::All)
            .0
            .requests,
        1
    );
}

#[test]
fn trend_marks_days_before_the_first_log_and_omits_future_days() {
    let fixture = Fixture::from_logs(&[ClaudeLog::new(1).add_reply("Done.")]);
    let build_overview = |first: Date, last: Date| {
        let selection = HistorySelection::from_days(first, last, &TimeZone::UTC);
        fixture
            .open_history()
            .build_period_overview(&selection, date(2026, 3, 2))
            .unwrap()
    };
    let trend = build_overview(date(2026, 2, 28), date(2026, 3, 9)).trend;
    let actual: Vec<_> = trend
        .iter()
        .map(|bucket| (bucket.is_before_first_log, bucket.usage.requests))
        .collect();
    assert_eq!(actual, [(true, 0), (false, 1), (false, 0)]);
    let unbounded = build_overview(date(1970, 1, 1), date(2999, 12, 31));
    assert_eq!(
        (unbounded.trend_unit, unbounded.trend.len()),
        (TrendUnit::Day, 2)
    );
    assert!(
        build_overview(date(2030, 1, 1), date(2031, 1, 1))
            .trend
            .is_empty()
    );
}
