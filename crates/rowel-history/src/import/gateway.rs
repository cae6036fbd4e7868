//! Imports the gateway's usage records.
//!
//! A usage record that matches a logged request overrides that request's model, since after a
//! fallback an agent may still log the model that it requested. Any other usage record is stored as
//! a separate request, and is removed if a log that contains it is imported later.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use rowel_core::price::{ServiceTier, TokenCounts, Usd};
use rowel_store::state::{GatewayUsageCursor, GatewayUsageRecord};
use rowel_store::{DataDirectory, DatabaseDefinition, RunId, StateDatabase};
use rusqlite::{Connection, OptionalExtension, ToSql};

use super::matching::{MAX_DISTANCE_MS, MatchCandidate, match_gateway_requests};
use super::writer::BatchWriter;
use crate::ids::{LogId, NameId, SessionId};
use crate::records::{
    Ownership, RecordKey, RecordOrigin, RequestRecord, SessionRecord, ToolCallRecord,
};
use crate::source::HistorySource;
use crate::tables::TableRecord;
use crate::usage::rollup::{self, QUARTER_HOUR_MS};
use crate::usage::windows::DAY_MS;
use crate::{Error, dates, optional_state};

/// The name prefix of the subagent that holds the unlogged requests of a logged session.
const SUBAGENT_PREFIX: &str = "gateway:";
/// The name prefix of a session that holds one run's or one day's requests without a session id.
const UNNAMED_PREFIX: &str = "unnamed-";
/// How long `state.db` keeps an imported usage record, so that a history rebuilt from logs has the
/// same models.
const USAGE_RETENTION_MS: i64 = 30 * DAY_MS;

/// The usage records in `state.db` that the history has not imported yet.
pub struct PendingGatewayUsage {
    state: StateDatabase,
    path: String,
    latest: GatewayUsageCursor,
    time_range: Range<i64>,
}

impl PendingGatewayUsage {
    /// Returns `None` if there are none, or if `state.db` cannot be read.
    pub fn load(db: &Connection, directory: &DataDirectory) -> rusqlite::Result<Option<Self>> {
        let position = load_import_position(db)?;
        Ok(optional_state::query_or_default(directory, |state| {
            let Some(latest) = state
                .get_latest_usage_cursor()?
                .filter(|latest| *latest != position)
            else {
                return Ok(None);
            };
            let path = DatabaseDefinition::STATE
                .get_path(directory)
                .to_string_lossy()
                .into_owned();
            Ok(state
                .get_usage_time_range_after(position)?
                .map(|time_range| Self {
                    state,
                    path,
                    latest,
                    time_range,
                }))
        }))
    }

    /// Deletes expired usage records from `state.db`, if their import is committed.
    pub fn prune_imported_records(&self, db: &Connection) -> rusqlite::Result<()> {
        if load_import_position(db)? != self.latest {
            return Ok(());
        }
        let cutoff = jiff::Timestamp::now().as_millisecond() - USAGE_RETENTION_MS;
        if let Err(error) = self.state.delete_usage_records(self.latest, cutoff) {
            tracing::debug!(%error, "cannot delete imported usage records from state.db");
        }
        Ok(())
    }
}

/// Returns the position of the last imported usage record.
fn load_import_position(db: &Connection) -> rusqlite::Result<GatewayUsageCursor> {
    let position = db
        .query_row("SELECT row, time FROM last_answer", [], |row| {
            row.try_into()
        })
        .optional()?;
    Ok(position
        .map(|(row, time)| GatewayUsageCursor {
            rowid: row,
            time_ms: time,
        })
        .unwrap_or_default())
}

/// A gateway usage record as a request. It has no session or model id until it is stored.
struct GatewayRequest {
    request: RequestRecord,
    model: String,
    session: Option<String>,
    run: Option<RunId>,
    is_stored: bool,
}

impl GatewayRequest {
    fn new(usage_record: GatewayUsageRecord, log: LogId) -> Self {
        let GatewayUsageRecord {
            time,
            route,
            response_id,
            session_id: session,
            run_id: run,
            duration_ms,
            usage,
            cost,
            service_tier: tier,
        } = usage_record;
        let tokens = TokenCounts {
            cache_write_1h: usage.cache_write_1h,
            ..TokenCounts::new(
                usage.input,
                usage.output,
                usage.cache_read,
                usage.cache_write,
            )
        };
        let time = time.as_millisecond();
        let has_usage = tokens.get_total() > 0;
        let key = RecordKey::from_text("gateway")
            .with_text(&response_id)
            .with_number(time)
            .with_number(duration_ms)
            .with_tokens(tokens);
        let request = RequestRecord {
            started: Some(time - duration_ms),
            count: has_usage.into(),
            tokens,
            min_output_tokens: (!has_usage).into(),
            response_id: (!response_id.is_empty()).then(|| RecordKey::from_text(&response_id)),
            tier: ServiceTier::from_logged_name(tier.as_deref().unwrap_or_default()),
            logged_cost: cost.map_or(0, Usd::round_to_picodollars),
            ..RequestRecord::from_origin(RecordOrigin {
                session: SessionId::default(),
                key,
                time,
                log,
                line: 0,
                ownership: Ownership::Own,
            })
        };
        Self {
            request,
            model: route.model().to_owned(),
            session,
            run,
            is_stored: false,
        }
    }
}

impl BatchWriter<'_> {
    /// Matches the stored gateway requests against the requests that changed since the last commit.
    pub(super) fn match_stored_gateway_requests(&mut self) -> Result<(), Error> {
        let Some(log) = self.find_gateway_log()? else {
            return Ok(());
        };
        self.reparent_gateway_sessions()?;
        let mut times: Vec<_> = self
            .rollup
            .iter_changed_keys()
            .map(|key| key.time)
            .collect();
        times.sort_unstable();
        for times in times.chunk_by(|previous, next| {
            previous / DAY_MS == next / DAY_MS && next - previous <= MAX_DISTANCE_MS
        }) {
            let time_range = times[0] - MAX_DISTANCE_MS
                ..times[times.len() - 1] + QUARTER_HOUR_MS + MAX_DISTANCE_MS;
            self.import_gateway_requests(&time_range, Vec::new(), log)?;
        }
        Ok(())
    }

    /// Imports `pending`. Call it after the logs are written, so that few requests are stored only
    /// to be removed.
    pub(super) fn import_gateway_usage(
        &mut self,
        pending: &PendingGatewayUsage,
    ) -> Result<(), Error> {
        let log = self.register_gateway_log(&pending.path)?;
        for start in pending.time_range.clone().step_by(DAY_MS as usize) {
            let time_range = start..(start + DAY_MS).min(pending.time_range.end);
            let rows = match pending.state.list_usage_records(time_range.clone()) {
                Ok(rows) => rows,
                Err(error) => {
                    optional_state::warn_once(&error);
                    return self.reparent_gateway_sessions();
                }
            };
            self.import_new_records(&time_range, rows, log)?;
        }
        self.db.execute(
            "INSERT OR REPLACE INTO last_answer VALUES (1, ?, ?)",
            [pending.latest.rowid, pending.latest.time_ms],
        )?;
        self.set_gateway_session_directories(&pending.state)?;
        self.reparent_gateway_sessions()
    }

    /// Imports `records`, whatever their position in `state.db`. Those that are already imported
    /// have no effect.
    pub fn import_usage_records(&mut self, records: Vec<GatewayUsageRecord>) -> Result<(), Error> {
        let log = self.register_gateway_log("")?;
        let times = records.iter().map(|record| record.time.as_millisecond());
        let Some((first, last)) = times.clone().min().zip(times.max()) else {
            return Ok(());
        };
        self.import_new_records(&(first..last + 1), records, log)
    }

    /// Imports those of `records`, which are in `time_range`, that are not known yet.
    fn import_new_records(
        &mut self,
        time_range: &Range<i64>,
        records: Vec<GatewayUsageRecord>,
        log: LogId,
    ) -> Result<(), Error> {
        let mut is_known = self.db.prepare_cached(
            "SELECT 1 FROM superseded WHERE key = ?1 UNION ALL SELECT 1 FROM requests WHERE key = ?1
             UNION ALL SELECT 1 FROM forgotten WHERE key = ?1",
        )?;
        let mut gateway_requests = Vec::new();
        let mut keys = HashSet::default();
        for record in records {
            let gateway_request = GatewayRequest::new(record, log);
            let RequestRecord {
                count,
                response_id,
                origin,
                ..
            } = gateway_request.request;
            // Without usage or an id, the client disconnected before the response began.
            if (count > 0 || response_id.is_some())
                && keys.insert(origin.key)
                && !is_known.exists([origin.key])?
            {
                gateway_requests.push(gateway_request);
            }
        }
        if gateway_requests.is_empty() {
            return Ok(());
        }
        self.import_gateway_requests(time_range, gateway_requests, log)
    }

    /// Returns the log of all usage records, and inserts it with `path` if it is missing.
    fn register_gateway_log(&self, path: &str) -> rusqlite::Result<LogId> {
        match self.find_gateway_log()? {
            Some(log) => Ok(log),
            None => self
                .db
                .prepare("INSERT INTO logs (path, source, has_facts) VALUES (?, ?, true)")?
                .insert((path, HistorySource::Gateway.as_str()))
                .map(LogId),
        }
    }

    /// Sets the `cwd` of each gateway session that has none to that of its run.
    fn set_gateway_session_directories(&mut self, state: &StateDatabase) -> rusqlite::Result<()> {
        let query = "SELECT name, run FROM sessions WHERE source = 'gateway' AND run IS NOT NULL AND cwd IS NULL";
        let mut statement = self.db.prepare(query)?;
        let sessions: Vec<(String, RunId)> = statement
            .query_map([], |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        for (name, run) in sessions {
            let cwd = state
                .find_run_cwd(&run)
                .inspect_err(optional_state::warn_once)
                .unwrap_or_default();
            self.sessions.save_session(
                self.db,
                HistorySource::Gateway,
                &SessionRecord {
                    name,
                    cwd,
                    ..SessionRecord::default()
                },
            )?;
        }
        Ok(())
    }

    fn find_gateway_log(&self) -> rusqlite::Result<Option<LogId>> {
        let mut statement = self
            .db
            .prepare_cached("SELECT id FROM logs WHERE source = 'gateway'")?;
        statement.query_row([], |row| row.get(0)).optional()
    }

    /// Makes each gateway session a subagent of the logged session that has its name.
    fn reparent_gateway_sessions(&self) -> Result<(), Error> {
        let mut statement = self.db.prepare_cached(
            "UPDATE OR IGNORE sessions AS own
             SET name = ? || own.name, parent = own.name, agent = 'gateway',
                 source = logged.source, cwd = logged.cwd, project = logged.project
             FROM sessions AS logged
             WHERE own.source = 'gateway' AND logged.name = own.name AND logged.source != 'gateway'",
        )?;
        statement.execute([SUBAGENT_PREFIX])?;
        Ok(())
    }

    /// Matches `gateway_requests`, and those already stored in `time_range`, against the logged
    /// requests near that range.
    fn import_gateway_requests(
        &mut self,
        time_range: &Range<i64>,
        mut gateway_requests: Vec<GatewayRequest>,
        log: LogId,
    ) -> Result<(), Error> {
        self.rollup.flush_changes(self.db)?;
        let outer_range = time_range.start - MAX_DISTANCE_MS..time_range.end + MAX_DISTANCE_MS;
        let mut session_names = HashMap::default();
        rollup::scan_range(self.db, &outer_range, |slice| {
            session_names.insert(slice.key.session, String::new());
        })?;
        let mut requests = Vec::new();
        let mut stored = HashMap::default();
        for (&session, name) in &mut session_names {
            *name = self.query_string("SELECT name FROM sessions WHERE id = ?", session)?;
            for request in RequestRecord::load_by_session_in_range(self.db, session, &outer_range)?
            {
                if request.origin.log == log {
                    stored.insert(request.origin.key, request);
                } else if request.gateway_match_count < request.count.max(1) {
                    requests.push(request);
                }
            }
        }
        // A record of a whole turn also covers gateway requests from before `outer_range`.
        let turn_sessions: HashSet<_> = requests
            .iter()
            .filter(|request| request.count > 1)
            .map(|request| request.origin.session)
            .collect();
        for session in turn_sessions {
            if let Some(subagent) = self.find_gateway_subagent(&session_names[&session])? {
                let requests = RequestRecord::load_by_session(self.db, subagent)?;
                stored.extend(
                    requests
                        .into_iter()
                        .map(|request| (request.origin.key, request)),
                );
            }
        }
        for request in stored.into_values() {
            gateway_requests.push(self.load_gateway_request(request)?);
        }
        requests.sort_by_key(|request| (request.ended, request.origin.key));
        gateway_requests.sort_by_key(|gateway_request| {
            (
                gateway_request.request.ended,
                gateway_request.request.origin.key,
            )
        });

        let logged: Vec<_> = requests
            .iter()
            .map(|request| MatchCandidate {
                request,
                session: Some(&session_names[&request.origin.session]),
            })
            .collect();
        let gateway_candidates: Vec<_> = gateway_requests
            .iter()
            .map(|gateway_request| MatchCandidate {
                request: &gateway_request.request,
                session: gateway_request.session.as_deref(),
            })
            .collect();
        let matches = match_gateway_requests(&logged, &gateway_candidates);
        tracing::debug!(
            gateway_request_count = matches.len(),
            match_count = matches.iter().flatten().count(),
            "matched gateway usage to logged requests"
        );

        let mut new_models = HashMap::<_, HashMap<_, _>>::default();
        let mut unlogged = Vec::new();
        for (gateway_request, request_index) in gateway_requests.into_iter().zip(matches) {
            let Some(request) = request_index.map(|index| &mut requests[index]) else {
                if !gateway_request.is_stored {
                    unlogged.push(gateway_request);
                }
                continue;
            };
            let before = request.clone();
            self.apply_gateway_request(request, &gateway_request)?;
            self.replace_record(&before, request)?;
            if request.model != before.model {
                new_models
                    .entry(request.origin.session)
                    .or_default()
                    .insert(request.origin.key, request.model);
            }
            if gateway_request.is_stored {
                self.remove_request(&gateway_request.request)?;
            }
            self.mark_superseded(gateway_request.request.origin.key)?;
        }
        for (session, models) in new_models {
            for call in ToolCallRecord::load_by_session(self.db, session)? {
                if let Some(&model) = call.detail.request.and_then(|request| models.get(&request)) {
                    self.replace_record(
                        &call,
                        &ToolCallRecord {
                            model,
                            ..call.clone()
                        },
                    )?;
                }
            }
        }
        self.store_gateway_requests(unlogged)
    }

    fn query_string(&self, query: &str, id: impl ToSql) -> rusqlite::Result<String> {
        self.db
            .prepare_cached(query)?
            .query_row([id], |row| row.get(0))
    }

    fn get_model_name(&self, model_id: NameId) -> rusqlite::Result<String> {
        self.query_string("SELECT text FROM names WHERE id = ?", model_id)
    }

    fn find_gateway_subagent(&self, parent: &str) -> rusqlite::Result<Option<SessionId>> {
        let mut statement = self
            .db
            .prepare_cached("SELECT id FROM sessions WHERE name = ? || ?")?;
        statement
            .query_row([SUBAGENT_PREFIX, parent], |row| row.get(0))
            .optional()
    }

    fn load_gateway_request(&self, request: RequestRecord) -> rusqlite::Result<GatewayRequest> {
        let query = "SELECT coalesce(parent, name) FROM sessions WHERE id = ?";
        let session = self.query_string(query, request.origin.session)?;
        Ok(GatewayRequest {
            model: self.get_model_name(request.model)?,
            session: (!session.starts_with(UNNAMED_PREFIX)).then_some(session),
            run: None,
            request,
            is_stored: true,
        })
    }

    /// Copies the model and tier of `gateway_request` to `request`, and the token counts that its
    /// log lacks.
    fn apply_gateway_request(
        &mut self,
        request: &mut RequestRecord,
        gateway_request: &GatewayRequest,
    ) -> rusqlite::Result<()> {
        request.gateway_match_count += 1;
        if request.count > 1 {
            return Ok(());
        }
        let RequestRecord {
            count,
            tokens,
            tier,
            logged_cost,
            ..
        } = gateway_request.request;
        if !is_same_model(&self.get_model_name(request.model)?, &gateway_request.model) {
            request.model = self.intern_name(&gateway_request.model)?;
            request.is_rerouted = true;
            request.tier = tier;
            request.logged_cost = logged_cost;
        } else if !request.has_reported_tier() {
            request.tier = tier;
        }
        if request.count == 0 {
            request.count = count;
            request.tokens = tokens;
            return Ok(());
        }
        // After a translation, an agent may log cache writes as input.
        if request.tokens.get_prompt_total() == tokens.get_prompt_total()
            && tokens.cache_write_1h >= request.tokens.cache_write_1h
        {
            request.tokens = TokenCounts {
                output: request.tokens.output,
                ..tokens
            };
        }
        if request.tokens.output < request.min_output_tokens {
            request.tokens.output = request.tokens.output.max(tokens.output);
        }
        Ok(())
    }

    fn store_gateway_requests(
        &mut self,
        gateway_requests: Vec<GatewayRequest>,
    ) -> Result<(), Error> {
        let mut by_session = HashMap::<_, Vec<_>>::default();
        for GatewayRequest {
            request,
            model,
            session,
            run,
            ..
        } in gateway_requests
        {
            let name = match (session, &run) {
                (Some(name), _) => name,
                (None, Some(run)) => format!("{UNNAMED_PREFIX}{run}"),
                (None, None) => format!(
                    "{UNNAMED_PREFIX}{}",
                    dates::to_timestamp(request.ended).strftime("%F")
                ),
            };
            let request = RequestRecord {
                model: self.intern_name(&model)?,
                branch: self.intern_name("")?,
                ..request
            };
            by_session.entry((name, run)).or_default().push(request);
        }
        for ((name, run), mut requests) in by_session {
            let started = requests[0].ended;
            let ended = requests[requests.len() - 1].ended;
            let session = match self.find_gateway_subagent(&name)? {
                Some(subagent) => subagent,
                None => {
                    self.sessions
                        .save_session(
                            self.db,
                            HistorySource::Gateway,
                            &SessionRecord {
                                name,
                                ..SessionRecord::default()
                            },
                        )?
                        .0
                }
            };
            self.db
                .prepare_cached(
                    "UPDATE sessions SET run = coalesce(run, ?2), started = coalesce(min(started, ?3), ?3),
                         ended = coalesce(max(ended, ?4), ?4) WHERE id = ?1",
                )?
                .execute((session, run, started, ended))?;
            for request in &mut requests {
                request.origin.session = session;
            }
            self.store_records(requests)?;
        }
        Ok(())
    }
}

/// Returns whether `logged` is `served`, possibly followed by a date or by `-fast`.
fn is_same_model(logged: &str, served: &str) -> bool {
    let is_date =
        |text: &str| text.len() > 8 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-'));
    let rest = logged
        .strip_prefix(served)
        .map(|rest| rest.trim_end_matches("-fast"));
    rest.is_some_and(|rest| rest.is_empty() || is_date(rest))
}
