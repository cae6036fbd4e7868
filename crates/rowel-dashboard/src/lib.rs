//! The dashboard: server-rendered pages with their own authentication.
//!
//! [`Dashboard::start`] starts the background import, and [`Dashboard::build_router`] returns the
//! axum router that the gateway's listener calls for every path that it does not serve itself. A
//! page is a function from a `RequestContext` to HTML, and gets its data from [`rowel_app::App`].

mod charts;
mod components;
mod context;
mod diff;
mod error;
mod file_watcher;
mod forms;
mod handler;
mod highlight;
mod layout;
mod login;
mod markdown;
mod middleware;
mod pages;
mod pagination;
mod parameters;
mod period;
mod refresh;
mod router;
mod state;
mod state_monitor;

use std::io;
use std::sync::Arc;

use rowel_store::Environment;

use self::login::LoginCredentials;
use self::refresh::RefreshThreadHandle;
use self::state::DashboardState;

/// The dashboard of one `rowel serve` process.
pub struct Dashboard(Arc<DashboardState>);

impl Dashboard {
    /// Generates the login secrets and starts importing logs. `log` receives import errors.
    pub fn start(environment: &Environment, log: fn(&str)) -> io::Result<Self> {
        Ok(Self(Arc::new(DashboardState {
            environment: environment.clone(),
            form_results: forms::ResultCache::default(),
            login: LoginCredentials::new()?,
            refresher: RefreshThreadHandle::start(environment, log),
        })))
    }

    /// Returns the router. The caller must reject requests with a foreign `Host` or `Origin`.
    pub fn build_router(&self) -> axum::Router {
        router::build_router(self.0.clone())
    }

    /// Returns the path, with its secret key, that logs a browser in.
    pub fn get_login_path(&self) -> String {
        self.0.login.get_login_path()
    }

    /// Ends the pages' event streams, which would otherwise block a graceful shutdown.
    pub fn close_event_streams(&self) {
        self.0.refresher.close_event_streams();
    }
}
