//! The inputs of one tool call, and the warnings that its response carries.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rowel_app::dispatch::RunControl;
use rowel_app::history::QueryResult;
use rowel_app::{App, ImportPolicy, UseCaseResponse, Warning};
use rowel_process::CancellationToken;
use rowel_store::Environment;
use serde_json::{Value, json};
use tokio::sync::mpsc;

/// How long a call waits for an import, its own or another process's. Many clients time out after a
/// minute.
const IMPORT_TIMEOUT: Duration = Duration::from_secs(10);

/// Sends progress notifications to the client.
#[derive(Clone)]
pub struct ProgressSender(pub mpsc::UnboundedSender<String>);

impl ProgressSender {
    pub fn send_message(&self, message: String) {
        if self.0.send(message).is_err() {
            tracing::trace!("dropping a progress message of a call that has returned");
        }
    }
}

pub struct ToolCallContext {
    pub environment: Environment,
    pub log: fn(&str),
    /// Cancelled when the client cancels the call or disconnects.
    pub cancellation: CancellationToken,
    pub progress: ProgressSender,
    pub warnings: RefCell<Vec<Warning>>,
    pub parse_error: RefCell<Option<rowel_app::Error>>,
}

impl ToolCallContext {
    /// Reloads the settings.
    pub fn load_app(&self) -> rowel_app::Result<App> {
        let progress = self.progress.clone();
        let import_policy = ImportPolicy::WithTimeout {
            timeout: IMPORT_TIMEOUT,
            cancellation: self.cancellation.clone(),
            on_percent: Arc::new(move |percent| {
                progress.send_message(format!("reading logs: {percent}%"))
            }),
        };
        Ok(App::load(self.environment.clone())?.with_import_policy(import_policy))
    }

    /// Returns the control that ends a use case's child processes with this call.
    pub fn create_run_control(&self) -> RunControl {
        RunControl {
            cancellation: self.cancellation.clone(),
            log: self.log,
        }
    }

    /// Runs `future` on a runtime of its own, so that a gateway that it starts is dropped with it.
    pub fn run_future<T>(&self, future: impl Future<Output = T>) -> io::Result<T> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        Ok(runtime.block_on(future))
    }

    /// Keeps the warnings of `response` for [`Self::add_warnings_to`], and returns its result.
    pub fn take_result<T>(&self, response: UseCaseResponse<T>) -> rowel_app::Result<T> {
        response.into_result(|warnings| self.warnings.borrow_mut().extend(warnings))
    }

    /// Like [`Self::take_result`], and also keeps the query's parse error.
    pub fn take_query_result<T>(
        &self,
        response: UseCaseResponse<QueryResult<T>>,
    ) -> rowel_app::Result<QueryResult<T>> {
        let mut result = self.take_result(response)?;
        self.parse_error.replace(result.parse_error.take());
        Ok(result)
    }

    /// Adds `problems`, `warnings` and `incomplete` to the JSON object `response`, which would
    /// otherwise appear complete.
    pub fn add_warnings_to(&self, response: &mut Value) {
        if let Some(error) = self.parse_error.take() {
            response["incomplete"] = error.to_string().into();
        }
        for warning in self.warnings.take() {
            let message = Value::from(warning.to_string());
            let key = match warning {
                Warning::ImportPending => {
                    response["incomplete"] = message;
                    continue;
                }
                Warning::PlanFile(_) => "problems",
                _ => "warnings",
            };
            match &mut response[key] {
                Value::Array(messages) => messages.push(message),
                missing => *missing = json!([message]),
            }
        }
    }
}
