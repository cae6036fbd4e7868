//! Findings in their reported form, and their aggregation by kind.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{LogLocation, NameResolver, SessionRef};
use crate::findings::{FindingKind, RawFinding, Waste};
use crate::records::RecordOrigin;
use crate::usage::windows::{HOUR_MS, WEEK_MS};

const TREND_WEEK_COUNT: usize = 8;
const MAX_EVIDENCE_COUNT: usize = 20;

/// One instance of waste in a session.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// The category of waste.
    #[serde(flatten)]
    pub kind: &'static FindingKind,
    /// The session in which it occurred.
    #[serde(flatten)]
    pub session: SessionRef,
    /// The command, path or message that the finding refers to.
    pub command: Option<String>,
    /// A short description, such as "failed 3 times".
    pub detail: String,
    /// The number of occurrences.
    pub count: usize,
    /// The cost, time and tokens attributed to the finding.
    #[serde(flatten)]
    pub waste: Waste,
    /// The severity, derived from `waste`.
    pub severity: Severity,
    /// The log positions of the first 20 occurrences.
    pub evidence: Vec<LogLocation>,
    #[serde(skip)]
    pub(crate) start: RecordOrigin,
}

/// The magnitude of a finding's waste.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Severity {
    /// Over two hours or $50.
    S0,
    /// From 30 minutes or $10.
    S1,
    /// Below 30 minutes and $10.
    S2,
}

impl Severity {
    fn from_waste(waste: Waste) -> Self {
        let duration_ms = waste.milliseconds.unwrap_or(0);
        let dollars = waste.cost.unwrap_or_default().to_dollars();
        if duration_ms > 2 * HOUR_MS || dollars > 50.0 {
            Self::S0
        } else if duration_ms >= HOUR_MS / 2 || dollars >= 10.0 {
            Self::S1
        } else {
            Self::S2
        }
    }
}

impl Finding {
    pub(super) fn new(finding: RawFinding, resolver: &NameResolver) -> Self {
        let session = finding.origins[0].session;
        Self {
            kind: finding.kind,
            session: resolver.resolve_session(session),
            command: finding.subject.map(|subject| {
                resolver
                    .scope
                    .get_session(session)
                    .to_relative_path(&subject)
                    .to_owned()
            }),
            detail: finding.detail,
            count: finding.origins.len(),
            start: finding.origins[0],
            waste: finding.waste,
            severity: Severity::from_waste(finding.waste),
            evidence: finding
                .origins
                .iter()
                .take(MAX_EVIDENCE_COUNT)
                .map(|origin| resolver.resolve_location(origin))
                .collect(),
        }
    }
}

/// The totals of all findings of one kind.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FindingGroup {
    /// The category of waste.
    #[serde(flatten)]
    pub kind: &'static FindingKind,
    /// The number of findings.
    pub findings: usize,
    /// The total waste.
    #[serde(flatten)]
    pub waste: Waste,
    /// Findings in each of the eight weeks up to the report's last activity, oldest first.
    pub weekly_findings: [usize; TREND_WEEK_COUNT],
    /// The number of entries at the end of `weekly_findings` whose whole week the report covers.
    /// The earlier entries are lower bounds.
    pub covered_weeks: usize,
}

impl FindingGroup {
    /// Returns the finding counts of the covered weeks, oldest first, or `None` if there are fewer
    /// than two to compare.
    pub fn get_weekly_trend(&self) -> Option<&[usize]> {
        (self.covered_weeks >= 2)
            .then(|| &self.weekly_findings[TREND_WEEK_COUNT - self.covered_weeks..])
    }
}

/// Sums `findings` by kind, most expensive first. `start` and `end` are the times of the report's
/// first and last record, in Unix milliseconds.
pub fn group_findings_by_kind(findings: &[Finding], (start, end): (i64, i64)) -> Vec<FindingGroup> {
    let covered_weeks = (((end - start) / WEEK_MS) as usize).min(TREND_WEEK_COUNT);
    let mut groups = BTreeMap::new();
    for &Finding {
        kind,
        waste,
        ref evidence,
        ..
    } in findings
    {
        let empty_group = FindingGroup {
            kind,
            findings: 0,
            waste: Waste::default(),
            weekly_findings: [0; TREND_WEEK_COUNT],
            covered_weeks,
        };
        let group = groups.entry(kind.name).or_insert(empty_group);
        group.findings += 1;
        group.waste += waste;
        let weeks_ago = (end - evidence[0].time.as_millisecond()) / WEEK_MS;
        if let Some(count) = group
            .weekly_findings
            .iter_mut()
            .nth_back(weeks_ago as usize)
        {
            *count += 1;
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.waste));
    groups
}
