//! Runs asynchronous use cases on the main thread.

use rowel_app::dispatch::RunControl;

use crate::error::Result;
use crate::ui;

pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(future)
}

/// Runs `use_case` with a control that SIGINT and SIGTERM cancel.
pub fn run_cancellable<T>(use_case: impl AsyncFnOnce(RunControl) -> Result<T>) -> Result<T> {
    block_on(async {
        let control = RunControl {
            cancellation: rowel_process::cancel_on_signals()?,
            log: ui::print_log_line,
        };
        use_case(control).await
    })
}
