//! The state that all handlers share.

use rowel_store::Environment;

use crate::forms::ResultCache;
use crate::login::LoginCredentials;
use crate::refresh::RefreshThreadHandle;

pub struct DashboardState {
    pub environment: Environment,
    pub form_results: ResultCache,
    pub login: LoginCredentials,
    pub refresher: RefreshThreadHandle,
}
