//! Full-text search over prompts, responses, commands and errors.
//!
//! The index finds candidate texts that contain the query's words. Each candidate is then verified:
//! it must contain every term literally, including punctuation.

pub(crate) mod index;
mod query;
mod tokenizer;

use std::ops::Range;

use foldhash::HashSet;
use rusqlite::OptionalExtension;
use serde::Serialize;

use self::query::WordMatchMode;
pub use self::query::{SearchQuery, TextMatches};
use crate::ids::SessionId;
use crate::records::{MessageKind, MessageText};
use crate::report::{LogLocation, NameResolver, SessionRef};
use crate::scope::QueryScope;
use crate::tables::TableRecord;
use crate::{Error, History, HistorySelection};

/// Candidates are ranked in batches of this size, newest first.
const CANDIDATE_BATCH_SIZE: usize = 2_000;
/// This many top-ranked texts are loaded, so that exact phrase matches can be sorted first.
const READ_AHEAD_COUNT: usize = 100;
/// Up to this many sessions, bounding the text ids first is faster than filtering every match.
const MAX_BOUNDED_SESSION_COUNT: usize = 200;
const MAX_QUERY_BYTES: usize = 1_000;
const INDEX_JOIN_SQL: &str = "text_index CROSS JOIN texts ON id = text_index.rowid";

/// The result of a search.
#[derive(Debug, Serialize)]
pub struct SearchResults {
    /// The matches, best first.
    pub hits: Vec<SearchHit>,
    /// Whether the limit excluded further matches.
    #[serde(rename = "more")]
    pub has_more: bool,
}

/// One matching text.
#[derive(Debug, Serialize)]
pub struct SearchHit {
    /// The session that contains the text.
    #[serde(flatten)]
    pub session: SessionRef,
    /// The text's position in its log.
    #[serde(flatten)]
    pub location: LogLocation,
    /// The message type.
    pub kind: MessageKind,
    /// The session's project.
    pub project: Option<String>,
    /// The start of the session's first prompt.
    pub title: Option<String>,
    /// The parent session id, for a subagent.
    pub parent: Option<String>,
    /// A one-line excerpt around the best match.
    pub snippet: String,
    /// The byte ranges of the matches in `snippet`.
    #[serde(skip)]
    pub highlights: Vec<Range<usize>>,
}

impl History {
    /// Returns up to `limit` matches of `text`, best first. An empty `kinds` searches all kinds.
    ///
    /// [`SearchQuery`] describes the syntax of `text`.
    pub fn search_text(
        &self,
        text: &str,
        kinds: &[MessageKind],
        selection: &HistorySelection,
        limit: usize,
    ) -> Result<SearchResults, Error> {
        if text.trim().is_empty() {
            return Err(Error::EmptySearchText);
        }
        if text.len() > MAX_QUERY_BYTES {
            return Err(Error::SearchTextTooLong {
                byte_count: text.len(),
                max_bytes: MAX_QUERY_BYTES,
            });
        }
        let mut scope = self.resolve_scope(selection)?;
        let query = SearchQuery::new(text);
        let mut texts =
            self.find_matching_texts(&scope, &query, kinds, limit, WordMatchMode::Exact)?;
        if texts.is_empty() && query.to_fts_query(WordMatchMode::Prefix).is_some() {
            tracing::debug!("no text contains the whole words; searching for prefixes");
            texts =
                self.find_matching_texts(&scope, &query, kinds, limit, WordMatchMode::Prefix)?;
        }
        texts.sort_by_cached_key(|message| !query.matches_phrase(&message.body));
        let has_more = texts.len() > limit;
        texts.truncate(limit);
        // Each profile costs a query, so load only those of the hits.
        let session_ids: HashSet<_> = texts.iter().map(|text| text.origin.session).collect();
        scope.retain_sessions(|id, _| session_ids.contains(&id));
        let profiles = self.load_profiles(&scope)?;
        let resolver = NameResolver {
            scope: &scope,
            logs: self.load_log_paths()?,
        };
        let to_hit = |message: &MessageText| {
            let MessageText {
                origin, kind, body, ..
            } = message;
            let (snippet, highlights) = query.build_snippet(body);
            let detail = profiles.build_session_detail(&scope, origin.session);
            SearchHit {
                session: resolver.resolve_session(origin.session),
                location: resolver.resolve_location(origin),
                kind: *kind,
                title: detail.get_title().map(str::to_owned),
                project: detail.project,
                parent: detail.parent,
                snippet,
                highlights,
            }
        };
        Ok(SearchResults {
            hits: texts.iter().map(to_hit).collect(),
            has_more,
        })
    }

    /// Returns inclusive bounds on the row ids of the selected texts. A session's texts have nearby
    /// ids.
    fn get_text_id_bounds(&self, scope: &QueryScope) -> rusqlite::Result<(i64, i64)> {
        if scope
            .iter_selected_sessions()
            .nth(MAX_BOUNDED_SESSION_COUNT)
            .is_some()
        {
            return Ok((0, i64::MAX));
        }
        let mut statement = self.db.prepare_cached(
            "SELECT min(id), max(id) FROM texts WHERE session = ? HAVING count(*)",
        )?;
        scope
            .iter_selected_sessions()
            .try_fold((i64::MAX, 0), |(first, last), (session, _)| {
                let bounds: Option<(i64, i64)> = statement
                    .query_row([session], |row| row.try_into())
                    .optional()?;
                Ok(bounds.map_or((first, last), |bounds| {
                    (first.min(bounds.0), last.max(bounds.1))
                }))
            })
    }

    fn find_matching_texts(
        &self,
        scope: &QueryScope,
        query: &SearchQuery,
        kinds: &[MessageKind],
        limit: usize,
        word_match: WordMatchMode,
    ) -> Result<Vec<MessageText>, Error> {
        let (source, id, rank, condition, pattern) = match query.to_fts_query(word_match) {
            Some(phrases) => (
                INDEX_JOIN_SQL,
                "text_index.rowid",
                "bm25(text_index)",
                "text_index MATCH",
                phrases,
            ),
            None => ("texts", "id", "0.0", "body GLOB", query.to_glob()),
        };
        // Ranking is expensive, so filter in SQL first.
        let mut statement = self.db.prepare(&format!(
            "SELECT id, session, time, {rank} FROM {source}
             WHERE {id} BETWEEN ? AND ? AND time >= ? AND time < ? AND (1 << kind) & ? AND {condition} ?
             ORDER BY {id} DESC"
        ))?;
        let (first, last) = self.get_text_id_bounds(scope)?;
        let kinds = kinds
            .iter()
            .map(|&kind| 1 << kind as i64)
            .reduce(|mask, kind| mask | kind)
            .unwrap_or(!0);
        let mut candidates = statement
            .query_map(
                (
                    first,
                    last,
                    scope.span.start,
                    scope.span.end,
                    kinds,
                    pattern,
                ),
                |row| <(i64, SessionId, i64, f64)>::try_from(row),
            )?
            .filter(|row| {
                row.as_ref().map_or(true, |&(_, session, time, _)| {
                    scope.is_selected_at(session, time)
                })
            });
        let mut load = self.db.prepare(&format!(
            "SELECT {} FROM texts WHERE id = ?",
            MessageText::COLUMNS
        ))?;
        let max_count = limit.saturating_add(1).max(READ_AHEAD_COUNT);
        let mut texts = Vec::new();
        while texts.len() <= limit {
            let mut batch: Vec<_> = candidates
                .by_ref()
                .take(CANDIDATE_BATCH_SIZE)
                .collect::<Result<_, _>>()?;
            // Sort by rank, and then newest first.
            batch.sort_by(|left, right| left.3.total_cmp(&right.3).then(right.2.cmp(&left.2)));
            for &(id, ..) in &batch {
                if texts.len() >= max_count {
                    break;
                }
                let message = load.query_row([id], MessageText::from_row)?;
                if query.matches_all_terms(&message.body) {
                    texts.push(message);
                }
            }
            if batch.len() < CANDIDATE_BATCH_SIZE {
                break;
            }
        }
        Ok(texts)
    }
}
