//! Finds records that this machine pushed and has since forgotten.
//!
//! Only the keys of forgotten and superseded records cause a withdrawal. A missing record does not,
//! because the history may have been rebuilt from fewer logs.

use std::collections::BTreeMap;

use postgres::Client;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::ToSql;
use rowel_history::sharing::{ChangedSessions, SharedHistoryHash};
use serde::Serialize;

use crate::error::Error;
use crate::identity::PushIdentity;

/// The keys of one session's forgotten records.
#[derive(Debug, Serialize)]
pub struct ForgottenRecordKeys {
    id: SharedHistoryHash,
    pub(crate) forgotten: Vec<SharedHistoryHash>,
    #[serde(skip)]
    pub(crate) requests: i64,
    #[serde(skip)]
    pub(crate) tool_calls: i64,
}

/// Returns the forgotten records that the database holds for `identity`, by session.
pub fn find_withdrawals(
    client: &mut Client,
    identity: &PushIdentity,
    changes: &ChangedSessions,
) -> Result<Vec<ForgottenRecordKeys>, Error> {
    let sessions: Vec<i64> = changes.outdated_keys().iter().map(|key| key.0).collect();
    if sessions.is_empty() {
        return Ok(Vec::new());
    }
    let forgotten = changes.load_forgotten_keys()?;
    if forgotten.is_empty() {
        return Ok(Vec::new());
    }
    let query =
            "SELECT session, key, requests, tool_calls FROM rowel.facts JOIN rowel.machines ON id = machine
                     WHERE user_name = $1 AND name = $2 AND session = ANY ($3) ORDER BY key";
    let values: [&dyn ToSql; 3] = [&identity.user, &identity.machine, &sessions];
    let mut rows = client.query_raw(query, values)?;
    let mut withdrawals = BTreeMap::new();
    while let Some(row) = rows.next()? {
        let id = SharedHistoryHash(row.get("session"));
        let key = SharedHistoryHash(row.get("key"));
        if forgotten.contains(&key) {
            let empty_withdrawal = ForgottenRecordKeys {
                id,
                forgotten: Vec::new(),
                requests: 0,
                tool_calls: 0,
            };
            let withdrawal = withdrawals.entry(id).or_insert(empty_withdrawal);
            withdrawal.forgotten.push(key);
            withdrawal.requests += row.get::<_, i64>("requests");
            withdrawal.tool_calls += row.get::<_, i64>("tool_calls");
        }
    }
    Ok(withdrawals.into_values().collect())
}
