//! Finds the source session of a handoff.

use std::cmp::Reverse;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rowel_core::Agent;

use crate::session_row::SessionRow;
use crate::source::HistorySource;
use crate::{Error, History, HistorySelection, dates};

/// The identity, working directory and time range of a session.
pub struct SessionMetadata {
    pub source: HistorySource,
    /// The agent's own session id.
    pub name: String,
    pub cwd: Option<String>,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
}

fn to_session_location(session: &SessionRow) -> SessionMetadata {
    let [started, ended] =
        [session.started, session.ended].map(|time| time.map(dates::to_timestamp));
    SessionMetadata {
        source: session.source,
        name: session.name.clone(),
        cwd: session.cwd.clone(),
        started,
        ended,
    }
}

impl History {
    /// Returns the root sessions in or below `directory`, most recently active first.
    ///
    /// Sessions of `deprioritized_agent` sort after all others.
    pub fn list_latest_sessions(
        &self,
        directory: &Path,
        deprioritized_agent: Option<Agent>,
    ) -> Result<Vec<SessionMetadata>, Error> {
        let scope = self.resolve_scope(&HistorySelection::all(TimeZone::UTC))?;
        let is_in_directory = |session: &&SessionRow| {
            session.parent.is_none()
                && session
                    .cwd
                    .as_deref()
                    .is_some_and(|cwd| Path::new(cwd).starts_with(directory))
        };
        let mut locations: Vec<_> = scope
            .iter_selected_sessions()
            .map(|(_, session)| session)
            .filter(is_in_directory)
            .map(to_session_location)
            .collect();
        locations.sort_by_key(|session| {
            (
                Some(session.source) == deprioritized_agent.map(Into::into),
                Reverse(session.ended),
            )
        });
        Ok(locations)
    }

    /// Finds a session by `name`: an id, a unique id prefix or a log's file stem.
    pub fn locate_session(&self, name: &str) -> Result<SessionMetadata, Error> {
        let scope = self.resolve_scope(&HistorySelection {
            session: Some(name.to_owned()),
            ..HistorySelection::all(TimeZone::UTC)
        })?;
        Ok(to_session_location(
            scope.get_session(
                scope
                    .named_session_id
                    .expect("a selection by name resolves to that session or fails"),
            ),
        ))
    }
}
