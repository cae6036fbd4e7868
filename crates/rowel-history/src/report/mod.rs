//! Reports where time and cost were spent, and which findings wasted them.

mod finding_groups;
mod phases;
mod rankings;
pub(crate) mod summary;
mod time_split;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;
use rowel_core::price::Usd;
use serde::Serialize;

pub use self::finding_groups::{Finding, FindingGroup, Severity};
pub use self::phases::TodoPhase;
use self::rankings::ToolTimings;
pub use self::rankings::{RequestCostEntry, ToolTiming};
use self::summary::{SessionReportSummary, SummaryCache};
pub use self::time_split::TimeBreakdown;
use crate::findings::trace::SessionTrace;
use crate::findings::walk::walk_sessions;
pub use crate::findings::{FindingKind, Waste};
use crate::ids::{LogId, SessionId};
use crate::records::RecordOrigin;
use crate::scope::QueryScope;
use crate::source::HistorySource;
use crate::transcript::StepId;
use crate::{Error, History, HistorySelection, Usage, dates};

/// The result of `rowel history report`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryReport {
    /// Whether any waste was found.
    pub verdict: ReportStatus,
    /// The number of sessions with selected records.
    pub sessions: usize,
    /// The time of the first selected record.
    pub first: Option<Timestamp>,
    /// The time of the last selected record.
    pub last: Option<Timestamp>,
    /// The selected usage.
    pub totals: Usage,
    /// The total waste of all findings.
    #[serde(flatten)]
    pub waste: Waste,
    /// The root sessions' time by activity.
    pub time: TimeBreakdown,
    /// The tools with the highest total duration.
    pub slowest_tools: Vec<ToolTiming>,
    /// The most expensive requests.
    pub costliest_steps: Vec<RequestCostEntry>,
    /// The longest phases or, if one session is selected by name, all its phases in order.
    pub phases: Vec<TodoPhase>,
    /// The findings aggregated by kind, most expensive first.
    pub habits: Vec<FindingGroup>,
    /// All findings, most expensive first.
    pub findings: Vec<Finding>,
    /// Reasons why the report may be incomplete.
    pub warnings: Vec<String>,
}

impl HistoryReport {
    /// Adds a `warning` about unparsed logs, and changes a `Clean` status to `Unknown`.
    pub fn add_parse_warning(&mut self, warning: String) {
        self.warnings.push(warning);
        if self.verdict == ReportStatus::Clean {
            self.verdict = ReportStatus::Unknown;
        }
    }
}

/// The overall result of a [`HistoryReport`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ReportStatus {
    /// At least one finding.
    Findings,
    /// No findings.
    Clean,
    /// No findings, but the data is insufficient.
    Unknown,
}

/// Identifies a session in query results.
#[derive(Clone, Debug, Serialize)]
pub struct SessionRef {
    /// The agent that wrote the session.
    pub source: HistorySource,
    /// The agent's own session id.
    pub session: String,
    /// The shortest unique prefix of `session` that has at least eight characters.
    #[serde(skip)]
    pub short_id: String,
}

/// A position in a log file.
#[derive(Clone, Debug, Serialize)]
pub struct LogLocation {
    /// The path of the log file.
    pub file: String,
    /// The line number.
    pub line: i64,
    /// The time of the record on that line.
    pub time: Timestamp,
    /// Identifies the record's entry in its session's transcript.
    #[serde(skip)]
    pub step: StepId,
}

/// Resolves the row ids in a record's origin to session ids and log paths.
pub(crate) struct NameResolver<'s> {
    pub scope: &'s QueryScope<'s>,
    pub logs: HashMap<LogId, String>,
}

impl NameResolver<'_> {
    pub fn resolve_session(&self, id: SessionId) -> SessionRef {
        let session = self.scope.get_session(id);
        SessionRef {
            source: session.source,
            session: session.name.clone(),
            short_id: self.scope.get_short_id(id).to_owned(),
        }
    }

    pub fn resolve_location(&self, origin: &RecordOrigin) -> LogLocation {
        LogLocation {
            file: self.logs[&origin.log].clone(),
            line: origin.line,
            time: dates::to_timestamp(origin.time),
            step: StepId(origin.key),
        }
    }
}

/// The totals of the sessions added so far.
#[derive(Default)]
struct ReportAccumulator {
    session_count: usize,
    has_calls: BTreeMap<HistorySource, bool>,
    span: Option<(i64, i64)>,
    time: TimeBreakdown,
    tools: ToolTimings,
    /// Each session's maximum request cost, with the session's row id.
    max_request_costs: Vec<(Usd, SessionId)>,
    max_phase_durations: Vec<(i64, SessionId)>,
    findings: Vec<Finding>,
}

impl ReportAccumulator {
    fn add_session(
        &mut self,
        session: SessionId,
        summary: SessionReportSummary,
        is_root: bool,
        resolver: &NameResolver,
    ) {
        let Some((first, last)) = summary.span else {
            return;
        };
        self.session_count += 1;
        *self
            .has_calls
            .entry(resolver.scope.get_session(session).source)
            .or_default() |= summary.has_recognized_call;
        self.span = Some(
            self.span
                .map_or((first, last), |span| (span.0.min(first), span.1.max(last))),
        );
        // A subagent's time is already part of its parent's.
        if is_root {
            self.time += summary.time;
        }
        self.tools.merge_timings(summary.tools);
        self.max_request_costs
            .extend(summary.max_request_cost.map(|cost| (cost, session)));
        self.max_phase_durations
            .extend(summary.max_phase_ms.map(|duration| (duration, session)));
        self.findings.extend(
            summary
                .findings
                .into_iter()
                .map(|finding| Finding::new(finding, resolver)),
        );
    }

    fn collect_coverage_warnings(&self) -> Vec<String> {
        let agents_without_calls = self.has_calls.iter().filter(|(_, has_calls)| !**has_calls);
        let warnings = agents_without_calls.map(|(agent, _)| {
            format!(
                "no tool call was recognised in the {agent} sessions, so their waste is unknown"
            )
        });
        warnings
            .chain((self.session_count == 0).then(|| "no session matches the selection".to_owned()))
            .collect()
    }
}

impl History {
    /// Builds a report whose lists of tools, requests and phases have at most `top_count` entries.
    pub fn build_report(
        &self,
        selection: &HistorySelection,
        top_count: usize,
    ) -> Result<HistoryReport, Error> {
        let mut report = self.build_report_for_scope(&self.resolve_scope(selection)?, top_count)?;
        report
            .warnings
            .extend(self.list_parse_warnings(&selection.sources)?);
        Ok(report)
    }

    pub(crate) fn build_report_for_scope(
        &self,
        scope: &QueryScope,
        top_count: usize,
    ) -> Result<HistoryReport, Error> {
        let resolver = NameResolver {
            scope,
            logs: self.load_log_paths()?,
        };
        let mut accumulator = ReportAccumulator::default();
        let mut summaries = SummaryCache::new(&self.db, scope);
        walk_sessions(scope, |session, parent, delegated_edits| {
            let mut summary = summaries.get_or_compute_summary(session, delegated_edits)?;
            let edit_times = std::mem::take(&mut summary.edit_times);
            accumulator.add_session(session, summary, parent.is_none(), &resolver);
            Ok::<_, Error>(edit_times)
        })?;

        let coverage_warnings = accumulator.collect_coverage_warnings();
        let ReportAccumulator {
            session_count,
            span,
            time,
            tools,
            max_request_costs,
            max_phase_durations,
            mut findings,
            ..
        } = accumulator;
        findings.sort_by_key(|finding| Reverse(finding.waste));
        let load_trace = |session| SessionTrace::load(&self.db, scope, session, &[]);
        let load_requests = |session| {
            Ok(rankings::find_costliest_requests(
                &load_trace(session)?,
                &resolver,
                top_count,
            ))
        };
        let load_phases = |session| Ok(phases::build_phases(&load_trace(session)?, &resolver));
        let mut phases = Vec::new();
        if scope.named_session_id.is_some() {
            for (_, session) in max_phase_durations {
                phases.extend(load_phases(session)?);
            }
        } else {
            phases = rankings::collect_top_items(
                top_count,
                max_phase_durations,
                load_phases,
                |phase| phase.duration_ms,
            )?;
        }
        let costliest_steps =
            rankings::collect_top_items(top_count, max_request_costs, load_requests, |step| {
                step.cost_usd
            })?;
        let analysis = self.analyze_scope(scope, &[])?;
        if let Err(error) = summaries.save_summaries() {
            tracing::debug!(%error, "cannot cache session summaries; the next report recomputes them");
        }
        Ok(HistoryReport {
            verdict: match (findings.is_empty(), coverage_warnings.is_empty()) {
                (false, _) => ReportStatus::Findings,
                (true, true) => ReportStatus::Clean,
                (true, false) => ReportStatus::Unknown,
            },
            sessions: session_count,
            first: span.map(|span| dates::to_timestamp(span.0)),
            last: span.map(|span| dates::to_timestamp(span.1)),
            totals: analysis.totals,
            waste: findings.iter().map(|finding| finding.waste).sum(),
            time,
            slowest_tools: tools.into_slowest_tools(top_count),
            costliest_steps,
            phases,
            habits: finding_groups::group_findings_by_kind(&findings, span.unwrap_or_default()),
            findings,
            warnings: [coverage_warnings, analysis.warnings].concat(),
        })
    }
}
