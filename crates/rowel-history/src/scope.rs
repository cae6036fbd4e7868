//! The sessions, time range and prices that a query reads.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use jiff::tz::TimeZone;
use rowel_core::price::{PriceList, PriceTimeline, Usd};
use rowel_policy::Settings;
use rowel_store::DataDirectory;
use rowel_store::state::AgentRun;
use rusqlite::{Connection, DropBehavior, Transaction};
use xxhash_rust::xxh3::xxh3_64;

use crate::ids::{NameId, SessionId};
use crate::project::{SessionProject, resolve_missing_directories};
use crate::records::RecordKey;
use crate::run_index::RunIndex;
use crate::session_row::{SessionRow, load_session_rows};
use crate::tables::TableRecord;
use crate::usage::rollup::RollupRow;
use crate::{Error, History};

const MIN_SHORT_ID_BYTES: usize = 8;

/// A resolved [`HistorySelection`](crate::Selection), with the interned names and prices that every query
/// needs.
pub struct QueryScope<'db> {
    pub span: Range<i64>,
    pub zone: TimeZone,
    pub prices: PriceList,
    /// A hash of the downloaded prices and those in the settings.
    pub price_fingerprint: RecordKey,
    /// The row id of the session that `HistorySelection::session` resolved to.
    pub named_session_id: Option<SessionId>,
    /// The full name of the selected project.
    pub project: Option<String>,
    sessions: BTreeMap<SessionId, SessionRow>,
    names: HashMap<NameId, (String, PriceTimeline)>,
    runs: OnceCell<Rc<RunIndex>>,
    sorted_ids: OnceCell<Vec<String>>,
    /// A read transaction, so that every query sees one snapshot even if an import commits.
    _snapshot: Option<Transaction<'db>>,
}

impl QueryScope<'_> {
    /// Returns a scope that has the prices, and no sessions yet.
    pub fn load_prices(
        directory: &DataDirectory,
        settings: &Settings,
        span: Range<i64>,
        zone: TimeZone,
    ) -> Result<Self, Error> {
        let downloaded_prices = rowel_store::prices::load_table(directory)?;
        let serialized_prices = postcard::to_vec(&(&downloaded_prices, &settings.prices))
            .expect("prices are serializable");
        Ok(Self {
            span,
            zone,
            prices: PriceList::new(downloaded_prices, settings.prices.clone()),
            price_fingerprint: RecordKey(xxh3_64(&serialized_prices) as i64),
            named_session_id: None,
            project: None,
            sessions: BTreeMap::new(),
            names: HashMap::default(),
            runs: OnceCell::new(),
            sorted_ids: OnceCell::new(),
            _snapshot: None,
        })
    }

    /// Selects every session of `db`, and loads the names that the scope lacks.
    pub fn reload_sessions(&mut self, db: &Connection) -> rusqlite::Result<()> {
        let mut statement = db.prepare_cached("SELECT id, text FROM names")?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            if let Entry::Vacant(entry) = self.names.entry(row.get(0)?) {
                let name: String = row.get(1)?;
                let timeline = self.prices.build_timeline(&name);
                entry.insert((name, timeline));
            }
        }
        self.sessions = load_session_rows(db)?;
        self.runs.take();
        self.sorted_ids.take();
        Ok(())
    }

    pub fn is_session_selected(&self, id: SessionId) -> bool {
        self.get_session(id).is_selected
    }

    pub fn get_session(&self, id: SessionId) -> &SessionRow {
        &self.sessions[&id]
    }

    /// Iterates over the selected sessions and their row ids.
    pub fn iter_selected_sessions(&self) -> impl Iterator<Item = (SessionId, &SessionRow)> + Clone {
        self.sessions
            .iter()
            .filter(|(_, session)| session.is_selected)
            .map(|(&id, session)| (id, session))
    }

    /// Iterates over all sessions, including unselected ones.
    pub fn iter_all_sessions(&self) -> impl Iterator<Item = (SessionId, &SessionRow)> {
        self.sessions.iter().map(|(&id, session)| (id, session))
    }

    /// Iterates over the selected time ranges of session `id`, in order.
    pub fn iter_selected_ranges(&self, id: SessionId) -> impl Iterator<Item = Range<i64>> {
        let spans = self
            .get_session(id)
            .run_intervals
            .as_deref()
            .unwrap_or(std::slice::from_ref(&self.span));
        spans
            .iter()
            .map(|span| span.start.max(self.span.start)..span.end.min(self.span.end))
    }

    /// Returns whether session `id` is selected at `time`.
    pub fn is_selected_at(&self, id: SessionId, time: i64) -> bool {
        self.is_session_selected(id)
            && self
                .iter_selected_ranges(id)
                .any(|span| span.contains(&time))
    }

    /// Loads the selected records of session `id`, in order.
    pub fn load_selected_records<R: TableRecord>(
        &self,
        db: &Connection,
        id: SessionId,
    ) -> rusqlite::Result<Vec<R>> {
        let mut records = R::load_by_session(db, id)?;
        self.retain_selected_records(id, &mut records);
        Ok(records)
    }

    /// Removes the `records` of session `id` that are not selected.
    pub fn retain_selected_records<R: TableRecord>(&self, id: SessionId, records: &mut Vec<R>) {
        records.retain(|record| self.is_selected_at(id, record.origin().time));
    }

    /// Returns the shortest unique prefix of the session's id that has at least eight characters.
    pub fn get_short_id(&self, id: SessionId) -> &str {
        let sorted = self.sorted_ids.get_or_init(|| {
            let mut ids: Vec<_> = self
                .sessions
                .values()
                .map(|session| session.name.to_ascii_lowercase())
                .collect();
            ids.sort_unstable();
            ids.dedup();
            ids
        });
        let name = &self.get_session(id).name;
        let index = sorted
            .binary_search(&name.to_ascii_lowercase())
            .unwrap_or_default();
        let common_prefix_len = |other: &String| {
            other
                .bytes()
                .zip(sorted[index].bytes())
                .take_while(|(left, right)| left == right)
                .count()
        };
        let neighbor_lens = [index.checked_sub(1), Some(index + 1)]
            .map(|index| sorted.get(index?).map(common_prefix_len));
        &name[..name.ceil_char_boundary(
            neighbor_lens
                .into_iter()
                .flatten()
                .fold(MIN_SHORT_ID_BYTES - 1, usize::max)
                + 1,
        )]
    }

    pub fn get_name(&self, id: NameId) -> &str {
        &self.names[&id].0
    }

    pub fn get_price_timeline(&self, model: NameId) -> &PriceTimeline {
        &self.names[&model].1
    }

    /// Returns the cost of `slice` at the model's price, else the cost that the log records.
    pub fn compute_cost(&self, slice: &RollupRow) -> Option<Usd> {
        let RollupRow { key, counts } = slice;
        let logged_cost = key
            .has_logged_cost
            .then(|| Usd::from_picodollars(counts.logged_cost.into()));
        self.get_price_timeline(key.model)
            .compute_cost(key.time, key.prompt, key.tier, counts.tokens)
            .or(logged_cost)
    }

    pub fn retain_sessions(&mut self, predicate: impl Fn(SessionId, &SessionRow) -> bool) {
        for (&id, session) in &mut self.sessions {
            session.is_selected &= predicate(id, session);
        }
    }

    /// Returns the direct subagents of the selected sessions, by parent row id.
    pub fn group_children_by_parent(&self) -> HashMap<SessionId, Vec<SessionId>> {
        let ids: HashMap<_, _> = self
            .iter_selected_sessions()
            .map(|(id, session)| ((session.source, session.name.as_str()), id))
            .collect();
        let mut children = HashMap::<_, Vec<_>>::default();
        for (id, session) in self.iter_selected_sessions() {
            if let Some(&parent) = session
                .parent
                .as_deref()
                .and_then(|parent| ids.get(&(session.source, parent)))
            {
                children.entry(parent).or_default().push(id);
            }
        }
        children
    }

    pub fn retain_runs(&mut self, runs: &RunIndex, predicate: impl Fn(&AgentRun) -> bool) {
        for (&id, session) in &mut self.sessions {
            // A subagent overlaps only some of its root session's runs.
            let overlaps_session = |span: &Range<i64>| {
                session.parent.is_none()
                    || session.started.is_none_or(|started| started < span.end)
                        && session.ended.is_none_or(|ended| ended >= span.start)
            };
            let matching_runs = runs
                .iter_session_runs(id)
                .filter(|(run, span)| overlaps_session(span) && predicate(run));
            let run_intervals: Vec<_> = matching_runs.map(|(_, span)| span.clone()).collect();
            session.is_selected &= !run_intervals.is_empty();
            session.run_intervals = Some(run_intervals);
        }
    }

    pub fn retain_with_subagents(&mut self, sessions: Vec<SessionId>) {
        let session_ids = collect_descendants(&self.group_children_by_parent(), sessions);
        self.retain_sessions(|id, _| session_ids.contains(&id));
    }
}

/// Returns the session ids in `pending` together with all their descendants.
pub fn collect_descendants(
    children: &HashMap<SessionId, Vec<SessionId>>,
    mut pending: Vec<SessionId>,
) -> HashSet<SessionId> {
    let mut session_ids = HashSet::default();
    while let Some(id) = pending.pop() {
        if session_ids.insert(id) {
            pending.extend(children.get(&id).into_iter().flatten());
        }
    }
    session_ids
}

impl History {
    /// Starts a snapshot and loads a scope that selects every session within `span`.
    pub(crate) fn load_scope(
        &self,
        span: Range<i64>,
        zone: TimeZone,
    ) -> Result<QueryScope<'_>, Error> {
        let snapshot = self.begin_snapshot()?;
        let mut scope = QueryScope::load_prices(&self.data_directory, &self.settings, span, zone)?;
        scope.reload_sessions(&self.db)?;
        let mut projects: Vec<_> = scope
            .sessions
            .values_mut()
            .map(|session| SessionProject {
                cwd: &mut session.cwd,
                project: &mut session.project,
            })
            .collect();
        resolve_missing_directories(&mut projects, &self.environment.home);
        scope._snapshot = snapshot;
        Ok(scope)
    }

    /// Starts a read transaction, or returns `None` if a transaction is already open.
    fn begin_snapshot(&self) -> rusqlite::Result<Option<Transaction<'_>>> {
        if !self.db.is_autocommit() {
            return Ok(None);
        }
        let mut snapshot = self.db.unchecked_transaction()?;
        // A report writes its cached summaries in this transaction.
        snapshot.set_drop_behavior(DropBehavior::Commit);
        Ok(Some(snapshot))
    }

    /// Returns the run index of `scope`, loading it on first use.
    pub(crate) fn get_run_index(&self, scope: &QueryScope) -> Rc<RunIndex> {
        let load_index = || Rc::new(RunIndex::load(&self.data_directory, &scope.sessions));
        Rc::clone(scope.runs.get_or_init(load_index))
    }
}
