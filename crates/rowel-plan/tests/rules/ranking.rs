use jiff::{SignedDuration, Timestamp};
use rowel_plan::rank::{FeatureRanking, RankClass, RankingSignalState};

use crate::project::{FEATURE_BODY, TestProject};

fn create_feature(project: &TestProject, id: &str, path: &str, scenario_count: usize) {
    let criteria: String = (0..scenario_count)
        .map(|number| format!("- [ ] Case {number}\n"))
        .collect();
    project.write_feature(
        id,
        "backlog",
        &format!("## Goal\nMend `{path}`.\n## Acceptance Criteria\n{criteria}"),
    );
    project.write_task(
        id.as_bytes()[0].into(),
        &format!("todo; feature_id: {id}"),
        "",
    );
}

fn commit_file(project: &TestProject, path: &str, days_ago: i64) {
    let timestamp = Timestamp::now() - SignedDuration::from_hours(24 * days_ago);
    project.write_file(path, days_ago.to_string());
    for arguments in [&["init"][..], &["add", path], &["commit", "-m", "Change"]] {
        project.run_git(timestamp, arguments);
    }
}

fn list_ranks(ranking: &FeatureRanking) -> Vec<String> {
    ranking
        .ranked
        .iter()
        .map(|entry| format!("{:?} {}", entry.tier, entry.id))
        .collect()
}

fn list_signal_states(ranking: &FeatureRanking) -> Vec<RankingSignalState> {
    ranking.signals.iter().map(|signal| signal.state).collect()
}

#[test]
fn two_strong_signals_yield_t1_and_churn_breaks_ties() {
    let project = TestProject::new();
    for (path, days_ago) in [
        ("src/tax.rs", 60),
        ("src/cart/sum.rs", 3),
        ("src/cart/sum.rs", 2),
        ("src/pay.rs", 1),
    ] {
        commit_file(&project, path, days_ago);
    }
    for (id, path, scenario_count) in [
        ("A", "src/tax.rs", 1),
        ("B", "src/pay.rs", 1),
        ("C", "src/cart", 3),
        ("D", "src/tax.rs", 0),
    ] {
        create_feature(&project, id, path, scenario_count);
    }
    let ranking = project.load_backlog().rank_features();
    assert_eq!(list_ranks(&ranking), ["T1 C", "T2 B", "T2 A", "T3 D"]);
    assert_eq!(
        ranking.ranked[0].evidence,
        [
            "2 commits in 40 days on its paths",
            "3 scenarios at docs/features/C_f.md:10",
            "1 of 1 open task can start"
        ]
    );
    assert_eq!(
        list_signal_states(&ranking),
        [
            RankingSignalState::Used,
            RankingSignalState::Used,
            RankingSignalState::Unavailable,
            RankingSignalState::Rejected
        ]
    );
    assert_eq!(ranking.command.unwrap(), "rowel next C");
}

#[test]
fn maximum_shared_by_majority_is_strong() {
    let project = TestProject::new();
    project.write_file("ROADMAP.md", "A plan.\nFirst `B`, then feature C.\n");
    for (id, scenario_count) in [("A", 1), ("B", 1), ("C", 2)] {
        create_feature(&project, id, "none", scenario_count);
    }
    let ranking = project.load_backlog().rank_features();
    assert_eq!(list_ranks(&ranking), ["T1 C", "T2 B", "T2 A"]);
    assert_eq!(ranking.ranked[1].evidence[1], "named at ROADMAP.md:2");
}

#[test]
fn rejects_signal_with_80_percent_equal_values() {
    let project = TestProject::new();
    for (id, scenario_count, state) in [
        ("A", 5, RankingSignalState::Rejected),
        ("B", 1, RankingSignalState::Used),
        ("C", 1, RankingSignalState::Used),
        ("D", 1, RankingSignalState::Used),
        ("E", 1, RankingSignalState::Rejected),
    ] {
        create_feature(&project, id, "none", scenario_count);
        assert_eq!(
            list_signal_states(&project.load_backlog().rank_features())[1],
            state,
            "{id}"
        );
    }
}

#[test]
fn lists_gated_features_with_reason() {
    let project = TestProject::new();
    for id in ["A", "B", "C", "D"] {
        project.write_feature(id, "active", FEATURE_BODY);
    }
    project
        .write_feature("D1", "done", "")
        .write_task(1, "done; feature_id: A", "")
        .write_task(2, "wip", "");
    let ranking = project
        .write_task(3, "todo; feature_id: C; dependencies: [2]", "")
        .load_backlog()
        .rank_features();
    let gated: Vec<_> = ranking
        .gated
        .iter()
        .map(|entry| (entry.id.as_str(), entry.tier, &*entry.reason))
        .collect();
    assert_eq!(
        gated,
        [
            ("C", RankClass::T2, "blocked: 0003 — waits on 0002 (wip)"),
            ("B", RankClass::T3, "no tasks"),
            ("A", RankClass::T4, "all tasks terminal")
        ]
    );
    assert_eq!(
        (ranking.ranked.len(), ranking.drift[0].feature_id.as_str()),
        (0, "A")
    );
    assert_eq!(ranking.command.unwrap(), "rowel next B");
}

#[test]
fn recommends_most_advanced_task_without_features() {
    let plan = TestProject::new()
        .write_task(1, "todo", "")
        .write_task(2, "wip", "")
        .write_task(3, "blocked", "")
        .load_backlog();
    assert_eq!(plan.rank_features().command.unwrap(), "rowel next 0002");
}
