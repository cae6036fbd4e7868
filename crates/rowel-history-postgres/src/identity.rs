//! The user and machine that push.

use rowel_store::Environment;
use serde::Serialize;

use crate::error::Error;

/// The user and machine that pushed usage is attributed to.
#[derive(Clone, Debug, Serialize)]
pub struct PushIdentity {
    /// `ROWEL_TEAM_USER`, or the login name.
    pub user: String,
    /// `ROWEL_TEAM_MACHINE`, or the host name.
    pub machine: String,
}

impl PushIdentity {
    /// Reads the names from `environment`, and falls back to those of the operating system.
    pub(crate) fn from_environment(environment: &Environment) -> Result<Self, Error> {
        let get_name = |variable, system_name: Result<String, whoami::Error>| match environment
            .get_variable(variable)
        {
            Some(name) => Ok(name.to_owned()),
            None => system_name.map_err(|error| {
                tracing::debug!(variable, %error, "the operating system provides no default");
                Error::UnknownIdentity
            }),
        };
        Ok(Self {
            user: get_name("ROWEL_TEAM_USER", whoami::username())?,
            machine: get_name("ROWEL_TEAM_MACHINE", whoami::hostname())?,
        })
    }
}
