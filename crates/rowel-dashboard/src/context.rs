//! The inputs of one request, and the warnings that its page shows.

use std::cell::RefCell;
use std::rc::Rc;

use jiff::Timestamp;
use rowel_app::{App, ImportPolicy, UseCaseResponse};
use rowel_store::{Environment, generate_token};

use crate::error::Result;
use crate::forms::FormResult;
use crate::parameters::RequestParameters;
use crate::refresh::RefreshState;

pub struct RequestContext {
    pub app: App,
    pub parameters: RequestParameters,
    pub refresh_state: RefreshState,
    /// The result of the form that led to this page.
    pub form_result: Option<Rc<FormResult>>,
    /// Distinguishes this page's forms from those of any other request.
    pub form_nonce: String,
    warnings: RefCell<Vec<String>>,
}

impl RequestContext {
    /// Reloads the settings.
    pub fn new(
        environment: &Environment,
        parameters: RequestParameters,
        refresh_state: RefreshState,
        form_result: Option<Rc<FormResult>>,
    ) -> Result<Self> {
        let import_policy = ImportPolicy::Background(refresh_state.import_summary.clone());
        Ok(Self {
            app: App::load(environment.clone())?.with_import_policy(import_policy),
            parameters,
            refresh_state,
            form_result,
            form_nonce: generate_token()?,
            warnings: RefCell::default(),
        })
    }

    /// Adds the warnings of `response` to the page, and returns its result.
    pub fn take_result<T>(&self, response: UseCaseResponse<T>) -> Result<T> {
        Ok(response.into_result(|warnings| {
            self.add_warnings(warnings.iter().map(|warning| match warning.get_hint() {
                Some(hint) => format!("{warning} ({hint})"),
                None => warning.to_string(),
            }));
        })?)
    }

    /// Returns the value of `result`, or else adds its error to the page and returns the default.
    pub fn take_or_warn<T: Default>(&self, result: rowel_app::Result<T>) -> T {
        result.unwrap_or_else(|error| {
            self.add_warnings([rowel_core::format_error_chain(&error)]);
            T::default()
        })
    }

    /// Adds `messages` to the notices at the top of the page.
    pub fn add_warnings(&self, messages: impl IntoIterator<Item = impl Into<String>>) {
        self.warnings
            .borrow_mut()
            .extend(messages.into_iter().map(Into::into));
    }

    /// Returns each warning once, without the one that the refresh state already shows.
    pub fn get_warnings(&self) -> Vec<String> {
        let warnings = self.warnings.borrow();
        let mut seen = std::collections::HashSet::<&String>::from_iter(&self.refresh_state.error);
        warnings
            .iter()
            .filter(|&message| seen.insert(message))
            .cloned()
            .collect()
    }

    /// Formats `time` in the system's time zone with a `strftime` pattern.
    pub fn format_time(&self, time: Timestamp, pattern: &str) -> String {
        self.app
            .now()
            .time_zone()
            .to_datetime(time)
            .strftime(pattern)
            .to_string()
    }

    /// Formats `time` to the minute, with its year unless that is the current one.
    pub fn format_date_time(&self, time: Timestamp) -> String {
        let now = self.app.now();
        let is_this_year = now.time_zone().to_datetime(time).year() == now.year();
        self.format_time(
            time,
            if is_this_year {
                "%b %-d, %H:%M"
            } else {
                "%b %-d %Y, %H:%M"
            },
        )
    }
}

/// Runs an asynchronous use case. A handler has a thread of its own, which it may block.
pub fn block_on<T>(use_case: impl Future<Output = T>) -> T {
    tokio::runtime::Handle::current().block_on(use_case)
}
