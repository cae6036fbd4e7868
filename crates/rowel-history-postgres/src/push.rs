//! Withdraws forgotten records, and sends each session whose copy in the database is outdated.

use foldhash::HashMap;
use postgres::Client;
use rowel_history::History;
use rowel_history::sharing::{ChangedSessions, SharedHistoryHash, SharedSessionPayload};
use rowel_store::Environment;
use serde::Serialize;

use crate::error::Error;
use crate::identity::PushIdentity;
use crate::schema;
use crate::store::PostgresStore;
use crate::withdrawal::{ForgottenRecordKeys, find_withdrawals};

/// Each batch is one transaction, so an interrupted push loses at most one batch.
const MAX_BATCH_RECORD_COUNT: usize = 5000;

/// What a push sent, or would send in a dry run.
#[derive(Debug, Serialize)]
pub struct PushSummary {
    /// The user and machine that pushed.
    #[serde(flatten)]
    pub identity: PushIdentity,
    /// The sessions and records sent.
    #[serde(flatten)]
    pub sent: PushCounts,
    /// The number of findings sent.
    pub findings: usize,
    /// The sessions and records withdrawn.
    pub withdrawn: PushCounts,
    /// The withdrawals that a dry run would send. `None` for a real push.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withdrawals: Option<Vec<ForgottenRecordKeys>>,
    /// The session copies that a dry run would send. `None` for a real push.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copies: Option<Vec<SharedSessionPayload>>,
}

/// The size of one part of a push.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PushCounts {
    /// The number of sessions.
    pub sessions: usize,
    /// The number of requests.
    pub requests: i64,
    /// The number of tool calls.
    pub tool_calls: i64,
}

impl PushCounts {
    fn add_session(&mut self, request_count: i64, tool_call_count: i64) {
        self.sessions += 1;
        self.requests += request_count;
        self.tool_calls += tool_call_count;
    }
}

impl PushSummary {
    /// Returns whether no session was sent or withdrawn.
    pub fn is_empty(&self) -> bool {
        self.sent.sessions + self.withdrawn.sessions == 0
    }
}

impl PostgresStore {
    /// Migrates the schema, withdraws the records that `history` has forgotten and sends its changed
    /// sessions. `environment` provides the [`PushIdentity`].
    pub fn push_history(
        &mut self,
        history: &History,
        environment: &Environment,
    ) -> Result<PushSummary, Error> {
        let _lock = history.lock_push()?;
        schema::migrate_schema(&mut self.client)?;
        let changes =
            PendingChanges::compute_changes(history, environment, Some(&mut self.client))?;
        let mut batch = PushBatch {
            client: &mut self.client,
            identity: &changes.identity,
            payloads: Vec::new(),
            record_count: 0,
        };
        // Withdraw first, because a session is not checked again once its latest copy is stored.
        for withdrawal in &changes.withdrawals {
            batch.add_payload(withdrawal, withdrawal.forgotten.len())?;
        }
        let summary =
            changes.for_each_copy(|copy| batch.add_payload(&copy, copy.count_records()))?;
        batch.flush_batch()?;
        Ok(summary)
    }
}

/// Returns what [`PostgresStore::push_history`] would send to the database that `environment` names, or to
/// an empty database if it names none. Writes nothing.
pub fn preview_push(history: &History, environment: &Environment) -> Result<PushSummary, Error> {
    let changes = if PostgresStore::is_configured(environment) {
        let mut store = PostgresStore::connect(environment)?;
        PendingChanges::compute_changes(history, environment, Some(&mut store.client))?
    } else {
        PendingChanges::compute_changes(history, environment, None)?
    };
    let mut copies = Vec::new();
    let summary = changes.for_each_copy(|copy| {
        copies.push(copy);
        Ok(())
    })?;
    Ok(PushSummary {
        copies: Some(copies),
        withdrawals: Some(changes.withdrawals),
        ..summary
    })
}

/// The difference between the shared history and a snapshot of the local one.
struct PendingChanges<'h> {
    identity: PushIdentity,
    sessions: ChangedSessions<'h>,
    withdrawals: Vec<ForgottenRecordKeys>,
}

impl<'h> PendingChanges<'h> {
    /// Compares `history` with the database of `client`, or with an empty one for `None`.
    fn compute_changes(
        history: &'h History,
        environment: &Environment,
        client: Option<&mut Client>,
    ) -> Result<Self, Error> {
        let identity = PushIdentity::from_environment(environment)?;
        let Some(client) = client else {
            let sessions = history.find_changed_sessions(HashMap::default())?;
            return Ok(Self {
                identity,
                sessions,
                withdrawals: Vec::new(),
            });
        };
        let sessions = history.find_changed_sessions(load_received_digests(client, &identity)?)?;
        let withdrawals = find_withdrawals(client, &identity, &sessions)?;
        Ok(Self {
            identity,
            sessions,
            withdrawals,
        })
    }

    /// Calls `visit` with the copy of each changed session, and returns the totals.
    fn for_each_copy(
        &self,
        mut visit: impl FnMut(SharedSessionPayload) -> Result<(), Error>,
    ) -> Result<PushSummary, Error> {
        let mut summary = PushSummary {
            identity: self.identity.clone(),
            sent: PushCounts::default(),
            findings: 0,
            withdrawn: PushCounts::default(),
            withdrawals: None,
            copies: None,
        };
        for withdrawal in &self.withdrawals {
            summary
                .withdrawn
                .add_session(withdrawal.requests, withdrawal.tool_calls);
        }
        self.sessions.for_each_copy(|copy| {
            summary
                .sent
                .add_session(copy.count_requests(), copy.count_tool_calls());
            summary.findings += copy.count_findings();
            visit(copy)
        })?;
        Ok(summary)
    }
}

/// Loads the digest of the last copy of each session that `identity` pushed, by session key.
fn load_received_digests(
    client: &mut Client,
    identity: &PushIdentity,
) -> Result<HashMap<SharedHistoryHash, SharedHistoryHash>, Error> {
    let version = schema::get_schema_version(client)?;
    if version == 0 {
        return Ok(HashMap::default());
    }
    let query = "SELECT session, digest FROM rowel.copies JOIN rowel.machines ON id = machine
                 WHERE user_name = $1 AND name = $2";
    let mut digests = HashMap::default();
    for row in client.query(query, &[&identity.user, &identity.machine])? {
        // In a dry run, account for the pending migration, which causes every session to be resent.
        let digest = if schema::is_current(version) {
            row.get(1)
        } else {
            0
        };
        digests.insert(SharedHistoryHash(row.get(0)), SharedHistoryHash(digest));
    }
    Ok(digests)
}

struct PushBatch<'p> {
    client: &'p mut Client,
    identity: &'p PushIdentity,
    /// The serialized JSON of each session copy or withdrawal.
    payloads: Vec<String>,
    record_count: usize,
}

impl PushBatch<'_> {
    fn add_payload(&mut self, payload: &impl Serialize, record_count: usize) -> Result<(), Error> {
        self.payloads
            .push(serde_json::to_string(payload).expect("a push payload is serializable as JSON"));
        self.record_count += record_count;
        if self.record_count >= MAX_BATCH_RECORD_COUNT {
            self.flush_batch()
        } else {
            Ok(())
        }
    }

    /// Sends the batch as one statement, so that a suspended machine cannot hold locks that block
    /// others.
    fn flush_batch(&mut self) -> Result<(), Error> {
        let statement =
            "SELECT rowel.receive($1, $2, record::jsonb) FROM unnest($3::text[]) record";
        tracing::debug!(
            payload_count = self.payloads.len(),
            record_count = self.record_count,
            "sending a batch"
        );
        self.client.execute(
            statement,
            &[&self.identity.user, &self.identity.machine, &self.payloads],
        )?;
        self.payloads.clear();
        self.record_count = 0;
        Ok(())
    }
}
