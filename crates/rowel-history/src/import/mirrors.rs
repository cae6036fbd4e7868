//! Removes a request that duplicates another log's usage, once that log is imported.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use rowel_core::Agent;
use rusqlite::OptionalExtension;

use super::writer::BatchWriter;
use crate::ids::SessionId;
use crate::recorder::RecordBatch;
use crate::records::{MirroredRequest, RecordKey, RequestRecord, ToolCallRecord};
use crate::tables::{TableRecord, read_agent};
use crate::usage::rollup::{self, QUARTER_HOUR_MS};

/// The requests of one session that have usage and are not mirrors, sorted by end time.
struct OriginalRequests {
    cwd: Option<String>,
    requests: Vec<RequestRecord>,
}

impl OriginalRequests {
    fn get_requests_ended_in(&self, time_range: &Range<i64>) -> &[RequestRecord] {
        let rest = &self.requests[self
            .requests
            .partition_point(|request| request.ended < time_range.start)..];
        &rest[..rest.partition_point(|request| request.ended < time_range.end)]
    }
}

impl BatchWriter<'_> {
    /// Stores the mirrors of `batch`, and removes from it those that are superseded, with their
    /// calls.
    pub(super) fn store_mirrors(&mut self, batch: &mut RecordBatch) -> rusqlite::Result<()> {
        let mut superseded = HashSet::default();
        for MirroredRequest {
            key,
            source,
            session,
            time_range,
        } in std::mem::take(&mut batch.mirrors)
        {
            if self
                .db
                .prepare_cached("SELECT 1 FROM superseded WHERE key = ?")?
                .exists([key])?
            {
                superseded.insert(key);
                continue;
            }
            let sql = match batch.requests.get_mut(key) {
                Some(_) => "INSERT OR REPLACE INTO mirrors VALUES (?1, ?2, ?3, ?4, ?5)",
                None => {
                    "UPDATE mirrors SET (source, session, start, end) = (?2, ?3, ?4, ?5) WHERE key = ?1"
                }
            };
            self.db.prepare_cached(sql)?.execute((
                key,
                source.as_str(),
                session,
                time_range.start,
                time_range.end,
            ))?;
            self.new_mirror_times.push(time_range.start);
        }
        if !superseded.is_empty() {
            batch
                .requests
                .retain(|request| !superseded.contains(&request.origin.key));
            batch.calls.records.retain(|call| {
                call.detail
                    .request
                    .is_none_or(|key| !superseded.contains(&key))
            });
        }
        Ok(())
    }

    /// Checks the mirrors that are new, and those whose time range overlaps the requests that
    /// changed.
    pub(super) fn remove_superseded_mirrors(&mut self) -> rusqlite::Result<()> {
        let changed_times = self.rollup.iter_changed_keys().map(|key| key.time);
        let times: Vec<_> = changed_times
            .chain(self.new_mirror_times.drain(..))
            .collect();
        let (Some(&first), Some(&last)) = (times.iter().min(), times.iter().max()) else {
            return Ok(());
        };
        let mirrors = self.load_mirrors(first..last + QUARTER_HOUR_MS)?;
        if mirrors.is_empty() {
            return Ok(());
        }
        self.rollup.flush_changes(self.db)?;
        let mut originals = HashMap::default();
        let mut superseded = BTreeMap::<_, HashMap<_, _>>::new();
        for mirror in mirrors {
            let Some(request) = RequestRecord::load_by_key(self.db, mirror.key)? else {
                continue;
            };
            if let Some(original_key) = self.find_original(&mirror, &request, &mut originals)? {
                self.transfer_gateway_matches(&request, original_key)?;
                superseded
                    .entry(request.origin.session)
                    .or_default()
                    .insert(mirror.key, request);
            }
        }
        for (session, requests) in superseded {
            for call in ToolCallRecord::load_by_session(self.db, session)? {
                if call
                    .detail
                    .request
                    .is_some_and(|key| requests.contains_key(&key))
                {
                    self.remove_call(&call)?;
                    self.mark_superseded(call.origin.key)?;
                }
            }
            tracing::debug!(
                %session,
                request_count = requests.len(),
                "removing requests that another log also holds"
            );
            for (key, request) in requests {
                self.remove_request(&request)?;
                self.mark_superseded(key)?;
                self.db
                    .prepare_cached("DELETE FROM mirrors WHERE key = ?")?
                    .execute([key])?;
            }
        }
        Ok(())
    }

    /// Moves the gateway matches of `mirror` to the request `original_key`.
    fn transfer_gateway_matches(
        &mut self,
        mirror: &RequestRecord,
        original_key: RecordKey,
    ) -> rusqlite::Result<()> {
        let Some(before) = RequestRecord::load_by_key(self.db, original_key)?
            .filter(|_| mirror.gateway_match_count > 0)
        else {
            return Ok(());
        };
        let mut after = RequestRecord {
            gateway_match_count: before.gateway_match_count + mirror.gateway_match_count,
            ..before
        };
        if mirror.is_rerouted && before.count == 1 {
            after.model = mirror.model;
            after.tier = mirror.tier;
            after.logged_cost = mirror.logged_cost;
            after.is_rerouted = true;
        }
        self.replace_record(&before, &after)
    }

    fn load_mirrors(&self, time_range: Range<i64>) -> rusqlite::Result<Vec<MirroredRequest>> {
        let query =
            "SELECT key, session, start, end, source FROM mirrors WHERE end > ? AND start < ?";
        let mut statement = self.db.prepare_cached(query)?;
        let mirrors = statement.query_map([time_range.start, time_range.end], |row| {
            let (key, session, start, end): (RecordKey, _, _, _) = row.try_into()?;
            Ok(MirroredRequest {
                key,
                source: read_agent(row, 4)?,
                session,
                time_range: start..end,
            })
        })?;
        mirrors.collect()
    }

    /// If `mirror` names no session, the original has the same prompt size, or is one of several
    /// requests in the same working directory whose prompts add up to at least half of it.
    fn find_original(
        &self,
        mirror: &MirroredRequest,
        request: &RequestRecord,
        cache: &mut HashMap<(SessionId, Agent), Option<OriginalRequests>>,
    ) -> rusqlite::Result<Option<RecordKey>> {
        let mut sessions = HashSet::default();
        match &mirror.session {
            Some(name) => {
                let query = "SELECT id FROM sessions WHERE name = ? AND source = ?";
                let mut statement = self.db.prepare_cached(query)?;
                sessions.extend(
                    statement
                        .query_row((name, mirror.source.as_str()), |row| {
                            row.get::<_, SessionId>(0)
                        })
                        .optional()?,
                );
            }
            None => rollup::scan_range(self.db, &mirror.time_range, |slice| {
                sessions.insert(slice.key.session);
            })?,
        }
        for session in sessions {
            let cached = match cache.entry((session, mirror.source)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(self.load_originals(session, mirror.source)?),
            };
            let Some(originals) = cached else { continue };
            let candidates = originals.get_requests_ended_in(&mirror.time_range);
            if candidates.is_empty() {
                continue;
            }
            let mut get_cwd = self
                .db
                .prepare_cached("SELECT cwd FROM sessions WHERE id = ?")?;
            let cwd: Option<String> =
                get_cwd.query_row([request.origin.session], |row| row.get(0))?;
            let prompt = request.tokens.get_prompt_total();
            let iter_prompt_sizes = || {
                candidates
                    .iter()
                    .map(|original| original.tokens.get_prompt_total())
            };
            let same_size_index = iter_prompt_sizes().position(|size| size == prompt);
            if mirror.session.is_some()
                || same_size_index.is_some()
                || cwd.is_some()
                    && cwd == originals.cwd
                    && iter_prompt_sizes().sum::<i64>() >= prompt / 2
            {
                return Ok(Some(candidates[same_size_index.unwrap_or(0)].origin.key));
            }
        }
        Ok(None)
    }

    /// Returns `None` if `session` is not of `source`.
    fn load_originals(
        &self,
        session: SessionId,
        source: Agent,
    ) -> rusqlite::Result<Option<OriginalRequests>> {
        let mut get_cwd = self
            .db
            .prepare_cached("SELECT cwd FROM sessions WHERE id = ? AND source = ?")?;
        let Some(cwd) = get_cwd
            .query_row((session, source.as_str()), |row| row.get(0))
            .optional()?
        else {
            return Ok(None);
        };
        let mut statement = self.db.prepare_cached(&format!(
            "SELECT {} FROM requests WHERE session = ? AND count > 0 AND key NOT IN (SELECT key FROM mirrors)
             ORDER BY ended",
            RequestRecord::COLUMNS
        ))?;
        let requests = statement
            .query_map([session], RequestRecord::from_row)?
            .collect::<Result<_, _>>()?;
        Ok(Some(OriginalRequests { cwd, requests }))
    }
}
