//! The flags that select sessions and a time range.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use rowel_app::history::{ImportFreshness, QueryPeriod, SelectionRequest};
use rowel_history::HistorySource;

use crate::value_parsers::list_agent_values;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionArgs {
    /// From the start of this day or time: 2026-03-01, 20260301, 2026-03-01T14:30, today, 7d
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    since: Option<String>,
    /// To the end of this day or time
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    until: Option<String>,
    /// Only these agents
    #[arg(
        long,
        visible_alias = "agent",
        value_name = "AGENT",
        value_delimiter = ',',
        ignore_case = true
    )]
    #[arg(value_parser = build_source_parser())]
    source: Vec<HistorySource>,
    /// Only this project: its name, the end of its name, or a directory in it
    #[arg(long)]
    project: Option<String>,
    /// Only this session and its subagents: an id, a unique prefix or a log's file stem
    #[arg(long)]
    session: Option<String>,
    /// Only this dispatched run, with its subagents and nested runs: an id or a unique prefix
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Only the runs that worked on this task of the current project
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// The zone that days begin in, such as Europe/Berlin or +05:30 [default: the system's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// Do not import new logs first
    #[arg(long)]
    no_import: bool,
}

fn build_source_parser() -> impl TypedValueParser<Value = HistorySource> {
    PossibleValuesParser::new(list_agent_values().chain([HistorySource::Gateway.as_str().into()]))
        .try_map(|name| name.parse::<HistorySource>())
}

impl SelectionArgs {
    /// The flags that do not apply to the shared history.
    pub const LOCAL_ONLY_FLAGS: [&str; 4] = ["session", "run", "task", "no_import"];

    pub fn into_request(self) -> SelectionRequest {
        SelectionRequest {
            period: QueryPeriod::Between {
                since: self.since,
                until: self.until,
            },
            time_zone: self.timezone,
            sources: self.source,
            project: self.project,
            session: self.session,
            session_glob: None,
            run: self.run,
            task: self.task,
            freshness: ImportFreshness::from_no_import(self.no_import),
        }
    }
}
