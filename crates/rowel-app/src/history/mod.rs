//! Use cases that import and query the history of agents' logs.

mod costs;
mod export;
mod forget;
mod import;
mod query;
mod selection;
mod sessions;
mod shared;
mod usage;

pub use self::export::ExportOutcome;
pub use self::forget::PendingForget;
pub use self::import::WatchedPaths;
pub use self::query::QueryResult;
pub use self::selection::{ImportFreshness, QueryPeriod, SelectionRequest};
pub use self::sessions::{SearchRequest, SessionInspection, SessionList, SessionRoutes};
pub use self::shared::{PushEvent, push_periodically};
pub use self::usage::OverviewDetail;
