//! Batches of records that a reader thread sends to the writer.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::ids::NameId;
use crate::records::{
    EventRecord, MessageText, MirroredRequest, Ownership, RateLimitSample, RecordKey, RecordOrigin,
    RequestRecord, SessionRecord, ToolCallDetail, ToolCallRecord, min_timestamp,
};
use crate::tables::TableRecord;

/// Within a batch, records refer to sessions and names by index into `sessions` and `names`.
#[derive(Debug, Default)]
pub struct RecordBatch {
    pub sessions: Vec<SessionRecord>,
    pub names: Vec<String>,
    pub requests: RecordSet<RequestRecord>,
    pub calls: RecordSet<ToolCallRecord>,
    pub events: RecordSet<EventRecord>,
    pub messages: RecordSet<MessageText>,
    /// Updates to calls in earlier batches.
    pub call_updates: Vec<(RecordKey, ToolCallDetail)>,
    pub rate_limits: Vec<RateLimitSample>,
    pub mirrors: Vec<MirroredRequest>,
    /// Pairs of a record that an earlier release did not store, and the record with which it is
    /// forgotten.
    pub anchors: Vec<(RecordKey, RecordKey)>,
    /// The number of log bytes read for this batch.
    pub byte_count: u64,
}

/// Records in order of first occurrence. Duplicates are merged here, which is cheaper than in the
/// database.
#[derive(Debug)]
pub struct RecordSet<F> {
    pub records: Vec<F>,
    indexes: HashMap<RecordKey, usize>,
}

impl<F> Default for RecordSet<F> {
    fn default() -> Self {
        Self {
            records: Vec::new(),
            indexes: HashMap::default(),
        }
    }
}

impl<F: TableRecord> RecordSet<F> {
    pub fn insert_or_merge(&mut self, record: F) {
        match self.indexes.entry(record.origin().key) {
            Entry::Vacant(entry) => {
                entry.insert(self.records.len());
                self.records.push(record);
            }
            Entry::Occupied(entry) => match &mut self.records[*entry.get()] {
                first if first.origin().session == record.origin().session => {
                    let wins = record.origin().takes_precedence_over(first.origin());
                    first.merge_duplicate(record, wins);
                }
                // Choosing between two sessions needs their ranks, which only the writer has.
                _ => self.records.push(record),
            },
        }
    }

    pub fn get_mut(&mut self, key: RecordKey) -> Option<&mut F> {
        self.indexes
            .get(&key)
            .map(|&index| &mut self.records[index])
    }

    pub fn retain(&mut self, predicate: impl FnMut(&F) -> bool) {
        self.records.retain(predicate);
        self.indexes = self
            .records
            .iter()
            .enumerate()
            .rev()
            .map(|(index, record)| (record.origin().key, index))
            .collect();
    }

    fn iter_origins_mut(&mut self) -> impl Iterator<Item = &mut RecordOrigin> {
        self.records.iter_mut().map(F::origin_mut)
    }
}

impl RecordBatch {
    pub fn len(&self) -> usize {
        self.requests.records.len()
            + self.calls.records.len()
            + self.events.records.len()
            + self.messages.records.len()
    }

    /// Returns the index of `name` in `names`, appending it if it is new.
    pub fn intern_name(&mut self, name: &str) -> NameId {
        let index = self
            .names
            .iter()
            .position(|existing| existing == name)
            .unwrap_or_else(|| {
                self.names.push(name.to_owned());
                self.names.len() - 1
            });
        NameId(index as i64)
    }

    pub fn iter_origins_mut(&mut self) -> impl Iterator<Item = &mut RecordOrigin> {
        self.requests
            .iter_origins_mut()
            .chain(self.calls.iter_origins_mut())
            .chain(self.events.iter_origins_mut())
            .chain(self.messages.iter_origins_mut())
    }

    /// Removes the forgotten records, and the sessions that have no other record in this batch.
    ///
    /// A record between two forgotten ones of its session is removed too: a newer reader may find
    /// more records in a forgotten time range.
    pub fn remove_forgotten_records<E>(
        &mut self,
        mut is_forgotten: impl FnMut(RecordKey) -> Result<bool, E>,
    ) -> Result<(), E> {
        let mut dropped_keys = foldhash::HashSet::default();
        for &(key, anchor) in &self.anchors {
            if is_forgotten(anchor)? {
                dropped_keys.insert(key);
            }
        }
        let mut forgotten_ranges = vec![(i64::MAX, i64::MIN); self.sessions.len()];
        for origin in self.iter_origins_mut() {
            if is_forgotten(origin.key)? {
                dropped_keys.insert(origin.key);
                let (first, last) = &mut forgotten_ranges[origin.session.0 as usize];
                *first = origin.time.min(*first);
                *last = origin.time.max(*last);
            }
        }
        let mut is_kept = vec![None; self.sessions.len()];
        for origin in self.iter_origins_mut() {
            let (first, last) = forgotten_ranges[origin.session.0 as usize];
            if first < origin.time && origin.time < last {
                dropped_keys.insert(origin.key);
            }
            let is_session_kept = &mut is_kept[origin.session.0 as usize];
            *is_session_kept = Some(!dropped_keys.contains(&origin.key)).max(*is_session_kept);
        }
        self.mirrors
            .retain(|mirror| !dropped_keys.contains(&mirror.key));
        self.requests
            .retain(|record| !dropped_keys.contains(&record.origin.key));
        self.calls
            .records
            .retain(|record| !dropped_keys.contains(&record.origin.key));
        self.events
            .records
            .retain(|record| !dropped_keys.contains(&record.origin.key));
        self.messages
            .records
            .retain(|record| !dropped_keys.contains(&record.origin.key));
        for index in (0..is_kept.len())
            .rev()
            .filter(|&index| is_kept[index] == Some(false))
        {
            self.sessions.remove(index);
            for origin in self.iter_origins_mut() {
                if origin.session.0 > index as i64 {
                    origin.session.0 -= 1;
                }
            }
        }
        Ok(())
    }

    /// Extends each session's time range to cover its own records. Message texts are excluded, so
    /// that the range does not depend on the import depth.
    pub fn update_session_time_ranges(&mut self) {
        let origins = self
            .requests
            .iter_origins_mut()
            .chain(self.calls.iter_origins_mut())
            .chain(self.events.iter_origins_mut());
        for origin in origins.filter(|origin| origin.ownership == Ownership::Own) {
            let session = &mut self.sessions[origin.session.0 as usize];
            session.started = min_timestamp(session.started, Some(origin.time));
            session.ended = session.ended.max(Some(origin.time));
        }
        // The lines of a response merge under the first line's time, unless an import runs between
        // them.
        for request in self
            .requests
            .records
            .iter()
            .filter(|request| request.origin.ownership == Ownership::Own)
        {
            let session = &mut self.sessions[request.origin.session.0 as usize];
            session.ended = session.ended.max(Some(request.ended));
        }
    }
}
