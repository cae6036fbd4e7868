//! Finds the sessions whose copy in a shared history is missing or outdated.

use foldhash::{HashMap, HashSet};
use jiff::tz::TimeZone;
use rowel_store::FileLock;

use super::session_copy::{
    CALL_KEY_TAG, REQUEST_KEY_TAG, SharedHistoryHash, SharedSessionPayload, compute_session_key,
};
use crate::findings::trace::SessionTrace;
use crate::findings::walk::walk_sessions;
use crate::ids::SessionId;
use crate::records::RecordKey;
use crate::scope::QueryScope;
use crate::{Error, History, HistorySelection};

const PUSH_LOCK_FILE: &str = "push.lock";

/// The sessions to push, in one snapshot of the history.
pub struct ChangedSessions<'h> {
    db: &'h rusqlite::Connection,
    scope: QueryScope<'h>,
    /// The digests of the sessions to send, by local row id.
    digests: HashMap<SessionId, SharedHistoryHash>,
    outdated_keys: Vec<SharedHistoryHash>,
}

impl History {
    /// Blocks until no other push is running.
    ///
    /// A push that started before a `forget` must not end after the push that withdraws it.
    pub fn lock_push(&self) -> Result<FileLock, Error> {
        Ok(self.data_directory.lock_exclusive(PUSH_LOCK_FILE)?)
    }

    /// Finds the sessions whose digest differs from `received_digests`, which has the digest of
    /// each pushed copy by session key.
    pub fn find_changed_sessions(
        &self,
        mut received_digests: HashMap<SharedHistoryHash, SharedHistoryHash>,
    ) -> Result<ChangedSessions<'_>, Error> {
        let mut scope = self.resolve_scope(&HistorySelection::all(TimeZone::UTC))?;
        let mut digests = HashMap::default();
        for (id, session) in scope.iter_selected_sessions() {
            let Some(digest) = self.compute_session_digest(&scope, id)? else {
                continue;
            };
            let session_key = compute_session_key(session);
            if received_digests.get(&session_key) == Some(&digest) {
                received_digests.remove(&session_key);
            } else {
                digests.insert(id, digest);
            }
        }
        tracing::debug!(
            changed_count = digests.len(),
            outdated_count = received_digests.len(),
            "compared session digests"
        );
        // A session's findings depend on what its subagents edited.
        scope.retain_with_subagents(digests.keys().copied().collect());
        Ok(ChangedSessions {
            db: &self.db,
            scope,
            digests,
            outdated_keys: received_digests.into_keys().collect(),
        })
    }
}

impl ChangedSessions<'_> {
    /// Returns the keys of the pushed sessions that have changed or no longer exist locally.
    pub fn outdated_keys(&self) -> &[SharedHistoryHash] {
        &self.outdated_keys
    }

    /// Calls `visit` with the copy of each changed session, and stops at the first error.
    pub fn for_each_copy<E: From<Error>>(
        &self,
        mut visit: impl FnMut(SharedSessionPayload) -> Result<(), E>,
    ) -> Result<(), E> {
        walk_sessions(&self.scope, |id, _, delegated_edits| {
            let trace = SessionTrace::load(self.db, &self.scope, id, delegated_edits)
                .map_err(Error::from)?;
            if let Some(&digest) = self.digests.get(&id) {
                visit(SharedSessionPayload::new(
                    self.scope.get_session(id),
                    digest,
                    &trace,
                ))?;
            }
            Ok(trace.iter_edit_times().collect())
        })
    }

    /// Loads the keys of forgotten and superseded records in their pushed form.
    pub fn load_forgotten_keys(&self) -> Result<HashSet<SharedHistoryHash>, Error> {
        let query = "SELECT key FROM forgotten UNION ALL SELECT key FROM superseded";
        let mut keys = HashSet::default();
        for key in self.db.prepare(query)?.query_map([], |row| row.get(0))? {
            let key: RecordKey = key?;
            // A tombstone has no record kind, so both kinds are included.
            keys.extend(
                [REQUEST_KEY_TAG, CALL_KEY_TAG].map(|tag| SharedHistoryHash(key.with_text(tag).0)),
            );
        }
        Ok(keys)
    }
}
