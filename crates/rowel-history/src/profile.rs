//! Resolves each session's role and title from `state.db` and the session's prompts.

use std::rc::Rc;

use foldhash::HashMap;
use rowel_policy::RoleId;

use crate::ids::SessionId;
use crate::records::{EventKind, Ownership};
use crate::run_index::RunIndex;
use crate::scope::QueryScope;
use crate::{Error, History, optional_state};

/// pi may timestamp a log's header just after its first prompt, which is then misclassified as
/// inherited.
const HEADER_LAG_MS: i64 = 100;

#[derive(Default)]
pub struct SessionAttributeIndex {
    sessions: HashMap<SessionId, SessionAttributes>,
    pub runs: Rc<RunIndex>,
}

#[derive(Default)]
struct SessionAttributes {
    /// The session's own role, independent of any run.
    role: Option<String>,
    is_subagent: bool,
    /// A Unix time in milliseconds at which the session had its latest role.
    latest_role_time: i64,
    title: Option<String>,
}

impl SessionAttributeIndex {
    /// Creates profiles without per-session roles and titles, which are slower to load.
    pub fn from_runs(runs: Rc<RunIndex>) -> Self {
        Self {
            sessions: HashMap::default(),
            runs,
        }
    }

    /// Returns the most recent role of `session`.
    pub fn get_latest_role(&self, session: SessionId) -> Option<&str> {
        self.get_role_at(session, self.sessions.get(&session)?.latest_role_time)
    }

    /// Returns the role of `session` at `time`. A run's role takes precedence, except over a
    /// subagent's own role.
    pub fn get_role_at(&self, session: SessionId, time: i64) -> Option<&str> {
        let SessionAttributes {
            role, is_subagent, ..
        } = self.sessions.get(&session)?;
        let run_role = self
            .runs
            .get_run_at(session, time)
            .and_then(|run| run.role.as_deref());
        if *is_subagent {
            role.as_deref().or(run_role)
        } else {
            run_role.or(role.as_deref())
        }
    }

    pub fn get_title(&self, session: SessionId) -> Option<&str> {
        self.sessions.get(&session)?.title.as_deref()
    }
}

impl History {
    /// Loads the profile of each selected session.
    ///
    /// A session's own role is the first of: the role that the gateway recorded, its last role
    /// notice, a subagent's role header, the role of its subagent type.
    pub(crate) fn load_profiles(&self, scope: &QueryScope) -> Result<SessionAttributeIndex, Error> {
        let roles = &self.settings.roles;
        let mut statement = self.db.prepare_cached(
            "SELECT kind, detail, notice, assignment, hold = ? AND time < ? FROM events
             WHERE session = ? AND kind IN (?, ?) ORDER BY time, line",
        )?;
        let routed_sessions = optional_state::query_or_default(&self.data_directory, |state| {
            state.list_sessions_with_roles(u32::MAX)
        });
        let gateway_roles: HashMap<_, _> = routed_sessions
            .into_iter()
            .filter_map(|session| Some((session.name, session.role?)))
            .collect();
        let mut profiles = SessionAttributeIndex::from_runs(self.get_run_index(scope));
        for (id, session) in scope.iter_selected_sessions() {
            let mut profile = SessionAttributes::default();
            let mut declared_role = None;
            let mut inherited_title = None;
            let start = session
                .started
                .map_or(i64::MAX, |started| started - HEADER_LAG_MS);
            let mut rows = statement.query((
                Ownership::Inherited,
                start,
                id,
                EventKind::Prompt,
                EventKind::Notice,
            ))?;
            while let Some(row) = rows.next()? {
                let is_prompt = row.get::<_, EventKind>(0)? == EventKind::Prompt;
                let read_title = || {
                    row.get::<_, String>(1)
                        .map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "))
                };
                let is_inherited: bool = row.get(4)?;
                if is_inherited {
                    if inherited_title.is_none() && is_prompt {
                        inherited_title = Some(read_title()?);
                    }
                    continue;
                }
                if profile.title.is_none() && is_prompt {
                    profile.title = Some(read_title()?);
                    declared_role = row
                        .get::<_, Option<String>>(3)?
                        .and_then(|names| roles.resolve_unique_role(names.split(' ')));
                }
                profile.role = row.get::<_, Option<String>>(2)?.or(profile.role);
            }
            profile.title = profile.title.or(inherited_title);
            profile.role = gateway_roles.get(&session.name).cloned().or(profile.role);
            if profile.role.is_none() && session.parent.is_some() {
                profile.role = declared_role
                    .or_else(|| roles.find_by_subagent_type(session.subagent_type.as_deref()?))
                    .map(RoleId::to_string);
            }
            profile.is_subagent = session.parent.is_some();
            let last_run = profiles
                .runs
                .iter_session_runs(id)
                .rev()
                .map(|(_, span)| span.start)
                .find(|&start| !profile.is_subagent && scope.is_selected_at(id, start));
            profile.latest_role_time = last_run.or(session.ended).unwrap_or_default();
            profiles.sessions.insert(id, profile);
        }
        Ok(profiles)
    }
}
