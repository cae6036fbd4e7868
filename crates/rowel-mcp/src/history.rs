//! The tools that read the history.

use rowel_app::history::{QueryPeriod, SearchRequest, SelectionRequest};

use rowel_history::report::{Finding, HistoryReport};
use rowel_history::{GroupDimension, HistorySelection, HistorySource};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::context::ToolCallContext;
use crate::response::ItemLimit;
use crate::tool::{Result, Tool, build_enum_list_schema};

/// Finding waste reads every tool call, so an unbounded report would slow down as the history
/// grows.
const DEFAULT_FINDINGS_PERIOD: &str = "7d";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct SelectionArguments {
    /// From the start of this day or time: 2026-03-01, 2026-03-01T14:30, today, 7d
    since: Option<String>,
    /// To the end of this day or time
    until: Option<String>,
    /// Only these agents
    #[schemars(schema_with = "build_sources_schema")]
    #[serde(deserialize_with = "deserialize_sources")]
    source: Vec<HistorySource>,
    /// Only this project: its name, or . for the current one
    project: Option<String>,
    /// Only this session and its subagents: an id or its start
    session: Option<String>,
    /// Only this dispatched run
    run: Option<String>,
    /// Only the runs on this task of the current project
    task: Option<String>,
}

fn build_sources_schema(_: &mut SchemaGenerator) -> Schema {
    build_enum_list_schema(HistorySource::iter_all())
}

fn deserialize_sources<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Vec<HistorySource>, D::Error> {
    let names = Vec::<String>::deserialize(deserializer)?;
    names
        .iter()
        .map(|name| name.parse().map_err(serde::de::Error::custom))
        .collect()
}

impl SelectionArguments {
    /// Defaults `since` to `DEFAULT_FINDINGS_PERIOD`, unless a time, session, run or task is
    /// selected.
    fn with_default_period(mut self) -> Self {
        if [&self.until, &self.session, &self.run, &self.task]
            .into_iter()
            .all(Option::is_none)
        {
            self.since
                .get_or_insert_with(|| DEFAULT_FINDINGS_PERIOD.into());
        }
        self
    }

    fn into_request(self) -> SelectionRequest {
        SelectionRequest {
            period: QueryPeriod::Between {
                since: self.since,
                until: self.until,
            },
            sources: self.source,
            project: self.project,
            session: self.session,
            run: self.run,
            task: self.task,
            ..SelectionRequest::default()
        }
    }
}

/// Search the prompts, answers, commands and errors of past sessions of every coding agent on this
/// machine, in all projects unless you name one. Use it to learn whether an error was met before,
/// or why something was done. Each hit has a snippet, its session's title, and the file and line of its log.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchTool {
    /// Words, a path, an identifier or a "quoted phrase". All must be there as typed, in any letter case
    text: String,
    #[serde(default)]
    limit: ItemLimit,
    #[serde(flatten)]
    select: SelectionArguments,
}

impl Tool for SearchTool {
    const NAME: &str = "search";

    fn get_item_limit(&self) -> ItemLimit {
        self.limit
    }

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let request = SearchRequest {
            text: self.text,
            kinds: Vec::new(),
            limit: self.limit.get(),
            selection: self.select.into_request(),
        };
        let mut response = json!(
            context
                .take_query_result(context.load_app()?.search_text(&request))?
                .value
        );
        response["warnings"] = json!([]);
        Ok(response)
    }
}

/// Show the tokens that coding agents used and their cost at API prices, in total and by group.
/// Covers all time and all projects unless you narrow it. Groups come costliest first, and periods
/// newest first.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UsageTool {
    /// What to group by; leave it out for the totals alone
    #[schemars(schema_with = "build_group_keys_schema")]
    by: Vec<GroupDimension>,
    limit: ItemLimit,
    #[serde(flatten)]
    select: SelectionArguments,
}

fn build_group_keys_schema(_: &mut SchemaGenerator) -> Schema {
    build_enum_list_schema(GroupDimension::LOCAL_KEYS.map(|(name, _)| name))
}

impl Tool for UsageTool {
    const NAME: &str = "usage";

    fn get_item_limit(&self) -> ItemLimit {
        self.limit
    }

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let response = context
            .load_app()?
            .analyze_usage(&self.select.into_request(), &self.by);
        let mut analysis = context.take_query_result(response)?.value;
        match self.by.first() {
            None => analysis.groups.clear(),
            // Newest first, so that truncation drops the oldest.
            Some(key) if key.is_period() => {
                analysis
                    .groups
                    .sort_by(|left, right| right.keys[0].cmp(&left.keys[0]));
            }
            Some(_) => {}
        }
        Ok(json!(analysis))
    }
}

/// Find where coding agents wasted time and money, such as by running a failing command again
/// unchanged. Gives each habit with its remedy, and the costliest findings with their place in a
/// log. Covers the last 7 days unless you name a time, session, run or task.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FindingsTool {
    limit: ItemLimit,
    #[serde(flatten)]
    select: SelectionArguments,
}

impl Tool for FindingsTool {
    const NAME: &str = "findings";

    fn get_item_limit(&self) -> ItemLimit {
        self.limit
    }

    fn execute_tool(self, context: &ToolCallContext) -> Result {
        let selection = self.select.with_default_period().into_request();
        let result = context.take_query_result(context.load_app()?.build_report(&selection, 1))?;
        Ok(build_findings_response(&result.value, &result.selection))
    }
}

fn build_findings_response(report: &HistoryReport, selection: &HistorySelection) -> Value {
    // The title and advice appear once, in the finding's group.
    let summarize_finding = |finding: &Finding| {
        json!({
            "kind": finding.kind.name,
            "session": finding.session.session,
            "command": finding.command,
            "detail": finding.detail,
            "wastedUsd": finding.waste.cost,
            "wastedMs": finding.waste.milliseconds,
            "firstAt": finding.evidence.first().map(|location| format!("{}:{}", location.file, location.line)),
        })
    };
    json!({
        "verdict": report.verdict,
        "since": selection.since,
        "sessions": report.sessions,
        "costUsd": report.totals.cost,
        "unpricedRequests": report.totals.unpriced_requests,
        "wastedUsd": report.waste.cost,
        "wastedMs": report.waste.milliseconds,
        "habits": report.habits,
        "findings": report.findings.iter().map(summarize_finding).collect::<Vec<_>>(),
        "warnings": report.warnings,
    })
}
