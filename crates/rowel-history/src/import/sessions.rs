//! Stores sessions, and ranks them to decide which one owns a duplicated record.

use foldhash::HashMap;
use rowel_core::redact_secrets;
use rusqlite::{Connection, OptionalExtension, params};

use crate::ids::SessionId;
use crate::project;
use crate::records::{RecordOrigin, SessionRecord};
use crate::source::HistorySource;

/// The session with the lower rank is more likely to have created a record. A fork keeps its first
/// record's timestamp, so start times can tie: then a root session precedes a subagent, and the
/// session that ended first precedes the other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct SessionRank {
    started: i64,
    is_subagent: bool,
    ended: i64,
    name: String,
}

#[derive(Default)]
pub struct SessionTable {
    ranks: HashMap<SessionId, SessionRank>,
    projects: HashMap<String, String>,
}

pub struct OwnershipDecision {
    pub duplicate_wins: bool,
    /// Whether the decision can still change as the two logs grow.
    pub is_provisional: bool,
}

impl SessionTable {
    /// Upserts `session`. Returns its id and, if its rank changed, its previous start time.
    pub fn save_session(
        &mut self,
        db: &Connection,
        source: HistorySource,
        session: &SessionRecord,
    ) -> rusqlite::Result<(SessionId, Option<i64>)> {
        let name = redact_secrets(&session.name);
        let existing_id = db
            .prepare_cached("SELECT id FROM sessions WHERE name = ? AND source = ?")?
            .query_row((&name, source.as_str()), |row| row.get(0))
            .optional()?;
        let id = match existing_id {
            Some(id) => id,
            None => db
                .prepare_cached("INSERT INTO sessions (name, source) VALUES (?, ?)")?
                .insert((&name, source.as_str()))
                .map(SessionId)?,
        };
        let before = match existing_id {
            Some(id) => Some(self.get_rank(db, id)?),
            None => None,
        };
        let cwd = session.cwd.as_deref().map(redact_secrets);
        let project = session.remote.clone().or_else(|| {
            let cwd = cwd.as_deref()?;
            Some(
                self.projects
                    .entry(cwd.to_owned())
                    .or_insert_with(|| project::get_project_name(cwd))
                    .clone(),
            )
        });
        let project = project.or_else(|| session.cwd_hash.clone());
        let parent = session
            .parent
            .as_ref()
            .filter(|parent| **parent != session.name);
        db.prepare_cached(
            "UPDATE sessions SET parent = coalesce(parent, ?2), agent = coalesce(agent, ?3),
                 cwd = coalesce(cwd, ?4), project = iif(cwd IS NULL, coalesce(?5, project), coalesce(project, ?5)),
                 started = coalesce(min(started, ?6), started, ?6), ended = coalesce(max(ended, ?7), ended, ?7)
             WHERE id = ?1",
        )?
        .execute(params![id, parent, session.subagent_type.as_deref().map(redact_secrets), cwd, project, session.started, session.ended])?;
        self.ranks.remove(&id);
        let previous_start = match before {
            Some(before) if before != self.get_rank(db, id)? => Some(before.started),
            _ => None,
        };
        Ok((id, previous_start))
    }

    fn get_rank(&mut self, db: &Connection, id: SessionId) -> rusqlite::Result<SessionRank> {
        if let Some(rank) = self.ranks.get(&id) {
            return Ok(rank.clone());
        }
        let query = "SELECT started, parent IS NOT NULL, ended, name FROM sessions WHERE id = ?";
        let rank = db.prepare_cached(query)?.query_row([id], |row| {
            let (started, is_subagent, ended, name): (Option<i64>, _, Option<i64>, _) =
                row.try_into()?;
            Ok(SessionRank {
                started: started.unwrap_or(i64::MAX),
                is_subagent,
                ended: ended.unwrap_or(0),
                name,
            })
        })?;
        self.ranks.insert(id, rank.clone());
        Ok(rank)
    }

    pub fn determine_owner(
        &mut self,
        db: &Connection,
        stored: &RecordOrigin,
        duplicate: &RecordOrigin,
    ) -> rusqlite::Result<OwnershipDecision> {
        if stored.session == duplicate.session {
            return Ok(OwnershipDecision {
                duplicate_wins: duplicate.takes_precedence_over(stored),
                is_provisional: false,
            });
        }
        let stored_rank = self.get_rank(db, stored.session)?;
        let duplicate_rank = self.get_rank(db, duplicate.session)?;
        Ok(OwnershipDecision {
            is_provisional: (duplicate.ownership, duplicate_rank.started)
                == (stored.ownership, stored_rank.started),
            duplicate_wins: (duplicate.ownership, duplicate_rank) < (stored.ownership, stored_rank),
        })
    }
}
