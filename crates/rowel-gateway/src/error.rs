use rowel_core::{Diagnostic, ErrorCategory, UnknownNameError, format_error_chain};
use rowel_policy::routing::UnknownModelError;

/// Returns `error` with its causes and its hint, as one line for the log.
pub fn describe_error(error: &impl Diagnostic) -> String {
    let hint = error
        .hint()
        .map(|hint| format!(" ({hint})"))
        .unwrap_or_default();
    format!("{}{hint}", format_error_chain(error))
}

/// An error from starting the gateway or from a `route` command.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The settings or the data directory cannot be read or written.
    #[error(transparent)]
    Store(#[from] rowel_store::Error),
    /// No route matches the requested model.
    #[error(transparent)]
    UnknownModel(#[from] UnknownModelError),
    /// The state sync thread cannot be spawned.
    #[error("cannot start the gateway")]
    Start(#[from] std::io::Error),
    /// The TLS configuration is invalid.
    #[error("cannot configure TLS for the gateway")]
    Tls(#[from] rustls::Error),
    /// A proxy environment variable is invalid.
    #[error("HTTPS_PROXY, ALL_PROXY or NO_PROXY is not valid")]
    InvalidProxy,
    /// A role, route or provider name does not exist.
    #[error(transparent)]
    UnknownName(#[from] UnknownNameError),
}

impl Diagnostic for Error {
    fn category(&self) -> ErrorCategory {
        match self {
            Self::Store(error) => error.category(),
            Self::UnknownModel(_) | Self::InvalidProxy | Self::UnknownName(_) => {
                ErrorCategory::Usage
            }
            Self::Start(_) | Self::Tls(_) => ErrorCategory::Failed,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Store(error) => error.hint(),
            Self::UnknownModel(error) => error.hint(),
            Self::UnknownName(error) => error.hint(),
            Self::InvalidProxy => Some("set the proxy URL to http://HOST:PORT".into()),
            Self::Start(_) | Self::Tls(_) => None,
        }
    }
}
