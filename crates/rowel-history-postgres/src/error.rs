use postgres::error::SqlState;
use rowel_core::{Diagnostic, ErrorCategory};
use rowel_history::GroupDimension;

/// An error from pushing to or querying the shared history.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The local history cannot be read, or the selection is invalid.
    #[error(transparent)]
    History(#[from] rowel_history::Error),
    /// A local file cannot be read.
    #[error(transparent)]
    Store(#[from] rowel_store::Error),
    /// `ROWEL_TEAM_URL` is not set.
    #[error("ROWEL_TEAM_URL is not set")]
    MissingUrl,
    /// `ROWEL_TEAM_URL` cannot be parsed. The value is omitted, because it contains a password.
    #[error("ROWEL_TEAM_URL is not a valid PostgreSQL URL")]
    InvalidUrl,
    /// Neither the environment nor the operating system provides a user name or a host name.
    #[error("cannot determine the user name or host name")]
    UnknownIdentity,
    /// The selection has a session, run or task filter.
    #[error("a team's history cannot be selected by session, run or task")]
    UnsupportedSelection,
    /// The shared history does not store this dimension.
    #[error("a team's history cannot be grouped by {}", .0.as_str())]
    UnsupportedGroupKey(GroupDimension),
    // The next two variants do not expose the driver's error as their source: a broken pipe to the
    // server would be mistaken for a closed stdout.
    /// The connection cannot be established.
    #[error("cannot use the shared history database: {}", format_driver_error(.0))]
    Connect(postgres::Error),
    /// A statement failed.
    #[error("cannot use the shared history database: {}", format_driver_error(.0))]
    Statement(postgres::Error),
    /// A newer rowel has migrated the database.
    #[error(
        "cannot use the shared history database: schema version is {version}; this rowel supports up to {max_version}"
    )]
    SchemaTooNew {
        /// The number of applied migrations.
        version: usize,
        /// The number of migrations in this build.
        max_version: usize,
    },
    /// The database has pending migrations, which only a push applies.
    #[error(
        "cannot use the shared history database: schema version is {version}; expected {expected_version}"
    )]
    SchemaOutdated {
        /// The number of applied migrations.
        version: usize,
        /// The number of migrations in this build.
        expected_version: usize,
    },
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        Self::Statement(error)
    }
}

/// Returns the server's message or, for a client-side error, the messages of all its sources.
fn format_driver_error(error: &postgres::Error) -> String {
    if let Some(db_error) = error.as_db_error() {
        return db_error.message().to_owned();
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |&error| {
        error.source()
    });
    causes
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

impl Diagnostic for Error {
    fn category(&self) -> ErrorCategory {
        match self {
            Self::History(error) => error.category(),
            Self::Store(error) => error.category(),
            Self::MissingUrl
            | Self::InvalidUrl
            | Self::UnknownIdentity
            | Self::UnsupportedSelection
            | Self::UnsupportedGroupKey(_) => ErrorCategory::Usage,
            Self::Connect(_)
            | Self::Statement(_)
            | Self::SchemaTooNew { .. }
            | Self::SchemaOutdated { .. } => ErrorCategory::Failed,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::History(error) => return error.hint(),
            Self::Store(error) => return error.hint(),
            Self::MissingUrl => {
                "set it to your team's database: postgres://USER:PASSWORD@HOST/DATABASE"
            }
            Self::InvalidUrl => {
                "write postgres://USER:PASSWORD@HOST/DATABASE, with %40 for an @ and %3F for a ? in a value"
            }
            Self::UnknownIdentity => "set ROWEL_TEAM_USER and ROWEL_TEAM_MACHINE",
            Self::UnsupportedSelection => "select by --since, --until, --source or --project",
            Self::UnsupportedGroupKey(_) => {
                "group by user, machine, source, project, model, day, week or month"
            }
            // The driver does not expose the kind of a connection error.
            Self::Connect(error) if format_driver_error(error).contains("TLS") => {
                "the server needs a certificate for its host name; \
                 specify a private CA with ?sslrootcert=FILE in ROWEL_TEAM_URL"
            }
            Self::Connect(_) => "check ROWEL_TEAM_URL",
            Self::Statement(error) => match *error.code()? {
                SqlState::INSUFFICIENT_PRIVILEGE => {
                    "the schema's owner must push first, also after an upgrade, and grant other roles their rights"
                }
                SqlState::INVALID_ROLE_SPECIFICATION => {
                    "give this machine another name in ROWEL_TEAM_MACHINE"
                }
                _ => return None,
            },
            Self::SchemaTooNew { .. } => "upgrade rowel",
            Self::SchemaOutdated { .. } => "run `rowel history push`",
        };
        Some(hint.into())
    }
}
