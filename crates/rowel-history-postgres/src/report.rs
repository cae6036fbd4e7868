//! Reports the shared history's usage and waste, by finding kind and by user or machine.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use postgres::Row;
use rowel_history::report::Waste;
use rowel_history::{GroupDimension, HistorySelection, Usage};
use serde::Serialize;

use crate::error::Error;
use crate::filter::{SqlFilter, get_group_column};
use crate::store::PostgresStore;
use crate::usage::{query_usage, read_cost};

/// The result of `rowel history report --team`.
#[derive(Debug, Serialize)]
pub struct SharedHistoryReport {
    /// The number of sessions with a selected request or tool call.
    pub sessions: usize,
    /// The selected usage.
    pub totals: Usage,
    /// The total waste.
    #[serde(flatten)]
    pub waste: Waste,
    /// The findings aggregated by kind, most expensive first.
    pub habits: Vec<SharedFindingGroup>,
    /// One entry per user or machine, most expensive first.
    pub groups: Vec<MemberReport>,
    /// Reasons why the totals may be incomplete.
    pub warnings: Vec<String>,
}

/// The totals of all findings of one kind.
#[derive(Debug, Default, Serialize)]
pub struct SharedFindingGroup {
    /// The identifier of the finding kind.
    pub kind: String,
    /// The number of findings.
    pub findings: i64,
    /// The total waste.
    #[serde(flatten)]
    pub waste: Waste,
}

/// The usage and waste of one user or machine.
#[derive(Debug, Serialize)]
pub struct MemberReport {
    /// The user or machine name.
    pub key: String,
    /// The selected usage.
    #[serde(flatten)]
    pub usage: Usage,
    /// The total waste.
    #[serde(flatten)]
    pub waste: Waste,
    /// The findings aggregated by kind, most expensive first.
    pub habits: Vec<SharedFindingGroup>,
}

impl PostgresStore {
    /// Builds a report of the selected usage and waste, grouped by `group_key`.
    pub fn build_report(
        &mut self,
        selection: &HistorySelection,
        group_key: GroupDimension,
    ) -> Result<SharedHistoryReport, Error> {
        let mut db = self.begin_snapshot()?;
        let filter = SqlFilter::new(&mut db, selection)?;
        let columns = format!(
            "{} AS member, kind, count(*) AS findings, sum(cost)::text AS cost,
             sum(milliseconds)::bigint AS milliseconds, sum(tokens)::bigint AS tokens,
             sum(CASE WHEN cost IS NULL THEN tokens ELSE 0 END)::bigint AS unpriced_tokens",
            get_group_column(group_key)?
        );
        let findings = filter.query_rows(
            &mut db,
            &columns,
            &filter.build_findings_query(),
            "GROUP BY member, kind",
        )?;
        // Unlike `count(DISTINCT …)`, grouping needs no sort.
        let usage = filter.build_usage_queries().join(" UNION ALL ");
        let count_rows = filter.query_rows(
            &mut db,
            "count(*) OVER ()",
            &usage,
            "GROUP BY session LIMIT 1",
        )?;
        let analysis = query_usage(&mut db, &filter, &[group_key], &selection.zone)?;

        let members = analysis.groups.into_iter().map(|group| {
            let finding_groups = group_findings_by_kind(
                findings
                    .iter()
                    .filter(|row| row.get::<_, &str>("member") == group.key),
            );
            MemberReport {
                key: group.key,
                usage: group.usage,
                waste: sum_waste(&finding_groups),
                habits: finding_groups,
            }
        });
        let finding_groups = group_findings_by_kind(findings.iter());
        Ok(SharedHistoryReport {
            sessions: count_rows
                .first()
                .map_or(0, |row| row.get::<_, i64>(0) as usize),
            totals: analysis.totals,
            waste: sum_waste(&finding_groups),
            habits: finding_groups,
            groups: members.collect(),
            warnings: analysis.warnings,
        })
    }
}

fn group_findings_by_kind<'r>(rows: impl Iterator<Item = &'r Row>) -> Vec<SharedFindingGroup> {
    let mut finding_groups = BTreeMap::new();
    for row in rows {
        let kind: &str = row.get("kind");
        let finding_group = finding_groups
            .entry(kind)
            .or_insert_with(|| SharedFindingGroup {
                kind: kind.into(),
                ..SharedFindingGroup::default()
            });
        finding_group.findings += row.get::<_, i64>("findings");
        finding_group.waste += Waste {
            cost: read_cost(row),
            milliseconds: row.get("milliseconds"),
            tokens: row.get("tokens"),
            unpriced_tokens: row.get("unpriced_tokens"),
        };
    }
    let mut finding_groups: Vec<_> = finding_groups.into_values().collect();
    finding_groups.sort_by_key(|finding_group| Reverse(finding_group.waste));
    finding_groups
}

fn sum_waste(groups: &[SharedFindingGroup]) -> Waste {
    groups.iter().map(|group| group.waste).sum()
}
