//! Usage and cost, in total and by group.

mod by_run;
pub(crate) mod group;
pub(crate) mod rollup;
pub(crate) mod windows;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{AddAssign, Range};

use foldhash::HashMap;
use rowel_core::price::{TokenCounts, Usd};
use rowel_policy::assignment::strip_role_field;
use serde::Serialize;

pub use self::by_run::RunUsage;
pub use self::group::GroupDimension;
use self::group::GroupLabeler;
use self::rollup::{QUARTER_HOUR_MS, RollupKey, RollupRow, UsageCounts, floor_to_quarter_hour};
use crate::ids::{NameId, SessionId};
use crate::records::{RequestRecord, ToolCallRecord};
use crate::scope::QueryScope;
use crate::source::HistorySource;
use crate::tables::TableRecord;
use crate::{Error, History, HistorySelection};

/// Request, token and tool call counts, with their cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// The number of model requests.
    pub requests: i64,
    /// The token counts.
    #[serde(flatten)]
    pub tokens: TokenCounts,
    /// The number of tool calls.
    pub tool_calls: i64,
    /// The cost at API prices of the requests that have a price.
    #[serde(rename = "costUsd")]
    pub cost: Usd,
    /// The number of requests that `cost` excludes.
    pub unpriced_requests: i64,
    /// The number of requests whose logged usage is incomplete. If nonzero, the totals are lower
    /// bounds.
    pub undercounted_requests: i64,
}

impl Usage {
    /// Returns the cost of the priced requests, or `None` if that is zero and others have no price.
    pub fn get_known_cost(&self) -> Option<Usd> {
        (self.unpriced_requests == 0 || self.cost > Usd::default()).then_some(self.cost)
    }

    pub(crate) fn add_counts(&mut self, counts: &UsageCounts, cost: Option<Usd>) {
        self.requests += counts.requests;
        self.tokens += counts.tokens;
        self.tool_calls += counts.tool_calls;
        self.undercounted_requests += counts.undercounted;
        match cost {
            Some(cost) => self.cost += cost,
            None => self.unpriced_requests += counts.requests,
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        let Self {
            requests,
            tokens,
            tool_calls,
            undercounted_requests: undercounted,
            ..
        } = other;
        self.add_counts(
            &UsageCounts {
                requests,
                tokens,
                tool_calls,
                undercounted,
                logged_cost: 0,
            },
            Some(other.cost),
        );
        self.unpriced_requests += other.unpriced_requests;
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        let mut sum = Self::default();
        for usage in usages {
            sum += usage;
        }
        sum
    }
}

/// Usage in total and by group.
#[derive(Debug, Serialize)]
pub struct UsageAnalysis {
    /// The usage of all groups.
    pub totals: Usage,
    /// The groups, in chronological order and then by descending cost.
    pub groups: Vec<UsageGroup>,
    /// Reasons why the totals may be incomplete.
    pub warnings: Vec<String>,
}

impl UsageAnalysis {
    /// Drops the `groups` without usage, sorts the others by `group_keys`, and adds warnings about
    /// unpriced and undercounted requests.
    pub fn new(
        totals: Usage,
        mut groups: Vec<UsageGroup>,
        group_keys: &[GroupDimension],
        unpriced_models: &BTreeSet<&str>,
    ) -> Self {
        groups.retain(|group| group.usage != Usage::default());
        group::sort_groups(&mut groups, group_keys);
        Self {
            warnings: build_usage_warnings(&totals, unpriced_models),
            totals,
            groups,
        }
    }
}

/// The usage of one combination of group labels.
#[derive(Debug, Serialize)]
pub struct UsageGroup {
    /// The labels, joined with " / ".
    pub key: String,
    /// One label per requested group key.
    pub keys: Vec<String>,
    /// The session's metadata, when grouping by session.
    #[serde(flatten)]
    pub session: Option<SessionDetail>,
    /// The usage of the group.
    #[serde(flatten)]
    pub usage: Usage,
}

impl UsageGroup {
    /// Creates a group with one label in `keys` per group key.
    pub fn new(keys: Vec<String>, session: Option<SessionDetail>, usage: Usage) -> Self {
        Self {
            key: keys.join(" / "),
            keys,
            session,
            usage,
        }
    }
}

/// A session's metadata.
#[derive(Debug, Serialize)]
pub struct SessionDetail {
    /// The shortest unique prefix of the id that has at least eight characters.
    #[serde(skip)]
    pub short_id: String,
    /// The agent that wrote the session.
    pub source: HistorySource,
    /// The parent session id, for a subagent.
    pub parent: Option<String>,
    /// The latest role.
    pub role: Option<String>,
    /// The project name.
    pub project: Option<String>,
    /// The start of the first prompt.
    pub title: Option<String>,
}

impl SessionDetail {
    /// Returns the title without the header that names `role`.
    pub fn get_title(&self) -> Option<&str> {
        let title = self.title.as_deref()?;
        Some(
            self.role
                .as_deref()
                .map_or(title, |role| strip_role_field(title, role)),
        )
    }
}

impl History {
    /// Aggregates the selected usage by `group_keys`. Groups are in chronological order, then by
    /// descending cost.
    pub fn analyze_usage(
        &self,
        selection: &HistorySelection,
        group_keys: &[GroupDimension],
    ) -> Result<UsageAnalysis, Error> {
        let scope = self.resolve_scope(selection)?;
        let mut analysis = self.analyze_scope(&scope, group_keys)?;
        analysis
            .warnings
            .extend(self.list_parse_warnings(&selection.sources)?);
        Ok(analysis)
    }

    pub(crate) fn analyze_scope(
        &self,
        scope: &QueryScope,
        group_keys: &[GroupDimension],
    ) -> Result<UsageAnalysis, Error> {
        let labeler = GroupLabeler::new(self, scope, group_keys)?;
        let mut totals = Usage::default();
        let mut groups = HashMap::<String, (SessionId, Usage)>::default();
        let mut unpriced_models = BTreeSet::new();
        let mut labels = String::new();
        self.for_each_slice(scope, &labeler, |slice, tool| {
            let cost = scope.compute_cost(slice);
            if cost.is_none() && slice.counts.requests > 0 {
                unpriced_models.insert(group::replace_empty_label(scope.get_name(slice.key.model)));
            }
            totals.add_counts(&slice.counts, cost);
            if !group_keys.is_empty() {
                labeler.write_labels(&slice.key, tool, &mut labels);
                // Look up before inserting, so that `labels` is cloned only once per group.
                if let Some((_, usage)) = groups.get_mut(&labels) {
                    usage.add_counts(&slice.counts, cost);
                } else {
                    let mut usage = Usage::default();
                    usage.add_counts(&slice.counts, cost);
                    groups.insert(labels.clone(), (slice.key.session, usage));
                }
            }
        })?;
        let groups = groups
            .into_iter()
            .map(|(labels, (session, usage))| labeler.build_group(&labels, session, usage))
            .collect();
        Ok(UsageAnalysis::new(
            totals,
            groups,
            group_keys,
            &unpriced_models,
        ))
    }

    /// Returns the selected usage of each session. With `model`, a group label, it counts only that
    /// model.
    pub(crate) fn sum_usage_by_session(
        &self,
        scope: &QueryScope,
        model: Option<&str>,
    ) -> Result<HashMap<SessionId, Usage>, Error> {
        let mut usages = HashMap::<SessionId, Usage>::default();
        self.for_each_slice(scope, &GroupLabeler::new(self, scope, &[])?, |slice, _| {
            if model.is_none_or(|model| {
                model == group::replace_empty_label(scope.get_name(slice.key.model))
            }) {
                let usage = usages.entry(slice.key.session).or_default();
                usage.add_counts(&slice.counts, scope.compute_cost(slice));
            }
        })?;
        Ok(usages)
    }

    /// Returns all usage of session `id`, regardless of the selected time range.
    pub(crate) fn sum_session_usage(
        &self,
        scope: &QueryScope,
        id: SessionId,
    ) -> rusqlite::Result<Usage> {
        let mut usage = Usage::default();
        rollup::scan_session(&self.db, id, |slice| {
            usage.add_counts(&slice.counts, scope.compute_cost(&slice));
        })?;
        Ok(usage)
    }

    /// Calls `visit` with all selected usage: rollup rows where they are precise enough, else
    /// individual records.
    ///
    /// An individual request is attributed to the first tool that it called.
    fn for_each_slice(
        &self,
        scope: &QueryScope,
        labeler: &GroupLabeler,
        mut visit: impl FnMut(&RollupRow, Option<NameId>),
    ) -> Result<(), Error> {
        let can_use_rollup = rollup::fits_size_classes(&scope.prices) && !labeler.needs_tools();
        let is_uniform = |session, times: &Range<i64>| {
            scope
                .iter_selected_ranges(session)
                .any(|span| span.start <= times.start && times.end <= span.end)
                && labeler.has_constant_labels(session, times)
        };
        let is_summed = |session, time| {
            can_use_rollup
                && is_uniform(
                    session,
                    &(floor_to_quarter_hour(time)..floor_to_quarter_hour(time) + QUARTER_HOUR_MS),
                )
        };
        let mut partial_slices = BTreeMap::<_, Vec<_>>::new();
        rollup::scan_range(&self.db, &scope.span, |slice| match slice.key {
            key if !scope.is_session_selected(key.session) => {}
            key if is_summed(key.session, key.time) => visit(&slice, None),
            key => partial_slices.entry(key.session).or_default().push(slice),
        })?;
        for (session, slices) in partial_slices {
            // A run starts and ends inside a quarter hour, but most sessions are entirely within
            // their run.
            if can_use_rollup
                && let usage_range = self.get_usage_time_range(session)?
                && is_uniform(session, &usage_range)
            {
                for RollupRow { key, counts } in slices {
                    visit(
                        &RollupRow {
                            key: RollupKey {
                                time: key.time.max(usage_range.start),
                                ..key
                            },
                            counts,
                        },
                        None,
                    );
                }
                continue;
            }
            let needs_records =
                |time| scope.is_selected_at(session, time) && !is_summed(session, time);
            let mut first_tools = BTreeMap::new();
            for call in ToolCallRecord::load_by_session(&self.db, session)?
                .iter()
                .filter(|call| !call.is_nested)
            {
                first_tools.entry(call.detail.request).or_insert(call.tool);
                if needs_records(call.origin.time) {
                    visit(&call.into(), Some(call.tool));
                }
            }
            for request in RequestRecord::load_by_session(&self.db, session)?
                .iter()
                .filter(|request| needs_records(request.origin.time))
            {
                visit(
                    &request.into(),
                    first_tools.get(&Some(request.origin.key)).copied(),
                );
            }
        }
        Ok(())
    }

    /// Returns the time range of a session's requests and calls. Inherited ones predate the
    /// session's start.
    fn get_usage_time_range(&self, session: SessionId) -> rusqlite::Result<Range<i64>> {
        let query = "SELECT coalesce(min(first), 0), coalesce(max(last) + 1, 0) FROM (
                         SELECT min(time) AS first, max(time) AS last FROM requests WHERE session = ?1
                         UNION ALL SELECT min(time), max(time) FROM tool_calls WHERE session = ?1)";
        self.db
            .prepare_cached(query)?
            .query_row([session], |row| Ok(row.get(0)?..row.get(1)?))
    }

    /// Returns a warning for each log of `sources` with parse errors. An empty `sources` selects all.
    pub(crate) fn list_parse_warnings(
        &self,
        sources: &[HistorySource],
    ) -> Result<Vec<String>, Error> {
        const MAX_WARNING_COUNT: usize = 5;
        let query = "SELECT source, path || ': ' || damage FROM logs WHERE damage IS NOT NULL ORDER BY id DESC";
        let mut statement = self.db.prepare(query)?;
        let rows = statement.query_map([], |row| {
            Ok((crate::tables::read_source(row, 0)?, row.get(1)?))
        })?;
        let mut rows: Vec<(HistorySource, String)> = rows.collect::<Result<_, _>>()?;
        rows.retain(|(source, _)| sources.is_empty() || sources.contains(source));
        let overflow_warning = (rows.len() > MAX_WARNING_COUNT).then(|| {
            format!(
                "{} more logs are corrupt; `rowel history import --mode full` names them",
                rows.len() - MAX_WARNING_COUNT
            )
        });
        Ok(rows
            .into_iter()
            .take(MAX_WARNING_COUNT)
            .map(|(_, warning)| warning)
            .chain(overflow_warning)
            .collect())
    }
}

fn build_usage_warnings(totals: &Usage, unpriced_models: &BTreeSet<&str>) -> Vec<String> {
    let mut warnings = Vec::new();
    if totals.unpriced_requests > 0 {
        let models = unpriced_models
            .iter()
            .copied()
            .collect::<Vec<_>>()
            .join(", ");
        warnings.push(format!(
            "the cost excludes {} of the requests, with no known price: {models}; \
             try `rowel history prices update`, or set [[prices]]",
            totals.unpriced_requests
        ));
    }
    if totals.undercounted_requests > 0 {
        warnings.push(format!(
            "the agent did not log the full usage of {} of the replies, so tokens and cost are lower bounds",
            totals.undercounted_requests
        ));
    }
    warnings
}
