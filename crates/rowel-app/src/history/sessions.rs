//! Searches, session lists and transcripts.

use std::collections::HashMap;
use std::ops::Range;

use rowel_history::report::Finding;
use rowel_history::transcript::{SessionTree, Transcript};
use rowel_history::{
    HistorySelection, ImportDepth, MessageKind, SearchResults, SessionFilter, SessionOrder,
    SessionPage,
};
use rowel_store::state::RoutedSession;
use rowel_store::{DataDirectory, StateDatabase};

use super::query::{HistoryQueryContext, QueryResult};
use super::selection::SelectionRequest;
use crate::app::App;
use crate::error::{Error, LibraryError, Result};
use crate::response::UseCaseResponse;

/// A full-text search.
pub struct SearchRequest {
    /// Words, paths, identifiers and quoted phrases. All must match literally, ignoring case.
    pub text: String,
    /// An empty list selects all kinds of message.
    pub kinds: Vec<MessageKind>,
    /// The maximum number of hits.
    pub limit: usize,
    /// The sessions and times to search.
    pub selection: SelectionRequest,
}

/// The gateway's latest role and route, by session id.
pub type SessionRoutes = HashMap<String, RoutedSession>;

/// One page of root sessions.
pub struct SessionList {
    /// The sessions of the page, and the totals of all pages.
    pub page: SessionPage,
    /// The routes of the page's sessions, without their subagents.
    pub routes: SessionRoutes,
}

/// A transcript with everything else that is known about its session.
pub struct SessionInspection {
    /// The session's tree and entries.
    pub transcript: Transcript,
    /// The findings of the session and its subagents.
    pub findings: Vec<Finding>,
    /// `None` for a root session, and if the parent's log was never imported.
    pub parent: Option<SessionTree>,
    /// The routes of the session and its subagents.
    pub routes: SessionRoutes,
}

impl App {
    /// Searches prompts, answers, commands and errors.
    pub fn search_text(
        &self,
        request: &SearchRequest,
    ) -> UseCaseResponse<QueryResult<SearchResults>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let SearchRequest {
                text,
                kinds,
                limit,
                selection,
            } = request;
            let query = self.open_query(selection, ImportDepth::Text, warnings)?;
            let results = query
                .history
                .search_text(text, kinds, &query.selection, *limit)?;
            Ok(query.into_result(results))
        })
    }

    /// Lists one page of root sessions. `select_page` maps their total count to the page's range.
    pub fn list_sessions(
        &self,
        request: &SelectionRequest,
        filter: &SessionFilter,
        order: SessionOrder,
        select_page: impl FnOnce(usize) -> Range<usize>,
    ) -> UseCaseResponse<QueryResult<SessionList>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let query = self.open_query(request, ImportDepth::Text, warnings)?;
            let page = query
                .history
                .list_sessions(&query.selection, filter, order, select_page)?;
            let trees: Vec<_> = page.entries.iter().map(|entry| &entry.tree).collect();
            let routes = self.load_session_routes(&trees);
            Ok(query.into_result(SessionList { page, routes }))
        })
    }

    /// Loads the transcript of `session`: an id, a unique prefix or a log's file stem.
    pub fn load_transcript(
        &self,
        session: &str,
        request: &SelectionRequest,
    ) -> UseCaseResponse<QueryResult<Transcript>> {
        UseCaseResponse::collect_warnings(|warnings| {
            let query = self.open_query(request, ImportDepth::Text, warnings)?;
            let transcript = load_transcript(&query, session)?;
            Ok(query.into_result(transcript))
        })
    }

    /// Loads the transcript of `session` with its findings, parent and routes.
    pub fn inspect_session(
        &self,
        session: &str,
        request: &SelectionRequest,
    ) -> UseCaseResponse<SessionInspection> {
        UseCaseResponse::collect_warnings(|warnings| {
            let query = self.open_query(request, ImportDepth::Text, warnings)?;
            let transcript = load_transcript(&query, session)?;
            let tree = &transcript.tree;
            let selection = select_session(&query, tree, &tree.session);
            Ok(SessionInspection {
                findings: query.history.build_report(&selection, 0)?.findings,
                parent: find_parent(&query, tree),
                routes: self.load_session_routes(&flatten_tree(tree)),
                transcript,
            })
        })
    }

    /// Returns no routes if `state.db` is unusable, since they are only a detail.
    fn load_session_routes(&self, sessions: &[&SessionTree]) -> SessionRoutes {
        let load_routes = || -> Result<SessionRoutes> {
            let state = self.open_state()?;
            let mut routes = SessionRoutes::new();
            for tree in sessions {
                if let Some(route) = state.find_routed_session(&tree.session)? {
                    routes.insert(tree.session.clone(), route);
                }
            }
            Ok(routes)
        };
        load_routes()
            .inspect_err(|error| tracing::debug!(%error, "cannot read the sessions' routes"))
            .unwrap_or_default()
    }

    pub(crate) fn open_state(&self) -> Result<StateDatabase> {
        Ok(StateDatabase::open(&DataDirectory::create_if_missing(
            &self.environment,
        )?)?)
    }
}

fn load_transcript(query: &HistoryQueryContext, session: &str) -> Result<Transcript> {
    query
        .history
        .load_transcript(session, &query.selection)
        .map_err(|error| match error {
            rowel_history::Error::NoMatch { .. } => {
                Error::SessionNotFound(LibraryError::new(error))
            }
            _ => error.into(),
        })
}

/// Selects `session` from the source of `tree`, since two agents may use the same id.
fn select_session(
    query: &HistoryQueryContext,
    tree: &SessionTree,
    session: &str,
) -> HistorySelection {
    HistorySelection {
        session: Some(session.to_owned()),
        sources: vec![tree.detail.source],
        ..query.selection.clone()
    }
}

fn find_parent(query: &HistoryQueryContext, tree: &SessionTree) -> Option<SessionTree> {
    let parent = tree.detail.parent.as_ref()?;
    // A subagent's log can outlive its parent's.
    (query.history)
        .load_session_tree(parent, &select_session(query, tree, parent))
        .inspect_err(|error| tracing::debug!(%error, "cannot find the parent session"))
        .ok()
        .filter(|candidate| candidate.session == *parent)
}

fn flatten_tree(tree: &SessionTree) -> Vec<&SessionTree> {
    std::iter::once(tree)
        .chain(tree.subagents.iter().flat_map(flatten_tree))
        .collect()
}
