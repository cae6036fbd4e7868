use std::path::PathBuf;

use rowel_core::{Agent, Diagnostic, ErrorCategory};
use rowel_store::{CorruptionError, StorageFault};

/// An error from importing or querying the history.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The data directory or a database cannot be opened.
    #[error(transparent)]
    Store(#[from] rowel_store::Error),
    /// A SQL statement on `history.db` failed.
    #[error("cannot query the history database")]
    Database(#[from] rusqlite::Error),
    /// A row refers to a missing row.
    #[error("the history database is inconsistent")]
    Inconsistent(#[from] CorruptionError),
    /// Writing to the caller's output failed.
    #[error("cannot write the output")]
    Output(#[from] std::io::Error),
    /// The path given as `--root` or `--file` does not exist.
    #[error("{} does not exist", .0.display())]
    PathNotFound(PathBuf),
    /// No log was found.
    #[error("no {source_name} logs found in{}", format_indented_list(searched_paths.iter().map(|path| path.display())))]
    NoLogs {
        /// The requested source, as printed.
        source_name: String,
        /// The log roots that were searched.
        searched_paths: Vec<PathBuf>,
    },
    /// The agent that wrote this path cannot be inferred.
    #[error("cannot determine which agent wrote {}", .0.display())]
    UnknownAgent(PathBuf),
    /// An agent has logs, and none of them could be parsed.
    #[error(
        "cannot parse any record in the {agent} logs, so their usage is unknown{}",
        format_indented_list(examples)
    )]
    UnrecognizedFormat {
        /// The agent that wrote the logs.
        agent: Agent,
        /// The path and parse error of each log.
        examples: Vec<String>,
    },
    /// A name matches nothing.
    #[error("no {kind} matches \"{name}\"")]
    NoMatch {
        /// The kind of item that was looked up.
        kind: SelectionItemKind,
        /// The requested name or prefix.
        name: String,
    },
    /// A name matches several items.
    #[error(
        "\"{name}\" matches more than one {kind}{}",
        format_indented_list(matches)
    )]
    Ambiguous {
        /// The kind of item that was looked up.
        kind: SelectionItemKind,
        /// The requested name or prefix.
        name: String,
        /// The matching names.
        matches: Vec<String>,
    },
    /// The text is not a date in a supported format.
    #[error("invalid date \"{0}\"")]
    InvalidDate(String),
    /// The date is valid as both day/month and month/day.
    #[error("ambiguous date \"{0}\": day/month or month/day")]
    AmbiguousDate(String),
    /// The start of the time range is not before its end.
    #[error("--since {since} must be earlier than --until {until}")]
    EmptyRange {
        /// The start of the range.
        since: jiff::Timestamp,
        /// The end of the range.
        until: jiff::Timestamp,
    },
    /// The date `since` does not start before the date `until` ends.
    #[error("--since \"{since}\" must be earlier than --until \"{until}\"")]
    ReversedDates {
        /// The value of `--since`.
        since: String,
        /// The value of `--until`.
        until: String,
    },
    /// The text is neither a time zone name nor a UTC offset.
    #[error("unknown time zone \"{0}\"")]
    InvalidTimeZone(String),
    /// The value of `--sessions` is not a valid glob.
    #[error("{0}")]
    InvalidGlob(globset::Error),
    /// The named group key exists only in a shared history.
    #[error("grouping by {0} requires --team")]
    SharedOnlyGroupKey(&'static str),
    /// The search text is empty or has only whitespace.
    #[error("search text is empty")]
    EmptySearchText,
    /// The search text exceeds the size limit.
    #[error("search text is {byte_count} bytes; maximum is {max_bytes}")]
    SearchTextTooLong {
        /// The size of the text.
        byte_count: usize,
        /// The size limit.
        max_bytes: usize,
    },
    /// The price list cannot be fetched or parsed.
    #[error("cannot get prices from {location}")]
    PriceUpdate {
        /// The URL or path of the price list.
        location: String,
        /// The underlying error.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

/// The kind of item that a name in a selection refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SelectionItemKind {
    /// An agent's session.
    Session,
    /// A project.
    Project,
    /// A dispatched run.
    Run,
}

impl std::fmt::Display for SelectionItemKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Session => "session",
            Self::Project => "project",
            Self::Run => "run",
        })
    }
}

fn format_indented_list<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let lines: String = items
        .by_ref()
        .take(8)
        .map(|item| format!("\n  {item}"))
        .collect();
    match items.count() {
        0 => lines,
        omitted_count => format!("{lines}\n  and {omitted_count} more"),
    }
}

impl Diagnostic for Error {
    fn category(&self) -> ErrorCategory {
        match self {
            Self::Store(error) => error.category(),
            Self::UnknownAgent(_)
            | Self::Ambiguous { .. }
            | Self::InvalidDate(_)
            | Self::AmbiguousDate(_)
            | Self::EmptyRange { .. }
            | Self::ReversedDates { .. }
            | Self::InvalidTimeZone(_)
            | Self::InvalidGlob(_)
            | Self::SharedOnlyGroupKey(_)
            | Self::EmptySearchText
            | Self::SearchTextTooLong { .. } => ErrorCategory::Usage,
            _ => ErrorCategory::Failed,
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Store(error) => return error.hint(),
            Self::NoLogs { .. } => {
                "specify the log directory with --root DIR and --source AGENT".into()
            }
            Self::UnknownAgent(_) => "specify the agent with --source, such as `--source claude`".into(),
            Self::UnrecognizedFormat { agent, examples } if examples.iter().all(|example| is_corruption_message(example)) => format!(
                "the database is corrupt; restore it from a backup, or set `skip = [\"{agent}\"]` under [history] in the settings"
            ),
            Self::UnrecognizedFormat { agent, .. } => format!(
                "a newer rowel may support this format; until then, set `skip = [\"{agent}\"]` under [history] in the settings"
            ),
            Self::NoMatch { kind: SelectionItemKind::Run, .. } => "`rowel agent runs` lists them".into(),
            Self::NoMatch { kind, .. } => format!("`rowel history analyze --by {kind}` lists them"),
            Self::Ambiguous { .. } => "specify a longer part of the name".into(),
            Self::InvalidDate(_) | Self::AmbiguousDate(_) => {
                "write 2026-03-01, 20260301, 2026-03-01T14:30, today, yesterday, or an age such as 7d or 12h"
                    .into()
            }
            Self::InvalidTimeZone(_) => {
                "write a name such as Europe/Berlin or UTC, or an offset such as +05:30".into()
            }
            Self::InvalidGlob(_) => "write a glob such as '*shop*'".into(),
            Self::SharedOnlyGroupKey(_) => "add --team".into(),
            Self::EmptySearchText | Self::SearchTextTooLong { .. } => {
                "give a few words, a path or an identifier".into()
            }
            Self::PriceUpdate { .. } => {
                "`rowel history prices update --from FILE` reads a local copy of the price list".into()
            }
            Self::Database(error) => StorageFault::find_in_chain(error)?.get_hint().into(),
            Self::Inconsistent(_) => StorageFault::Damaged.get_hint().into(),
            Self::Output(_) | Self::PathNotFound(_) | Self::EmptyRange { .. } | Self::ReversedDates { .. } => return None,
        })
    }
}

/// Returns whether a log's stored error has SQLite's text for `SQLITE_NOTADB` or `SQLITE_CORRUPT`.
fn is_corruption_message(message: &str) -> bool {
    message.contains("file is not a database")
        || message.contains("database disk image is malformed")
}
