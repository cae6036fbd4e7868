//! Reports the warnings of a use case's response.

use rowel_app::{UseCaseResponse, Warning};

use crate::error::Result;
use crate::ui;

const MAX_PLAN_FILE_WARNING_COUNT: usize = 20;

/// Prints the warnings of `response` to stderr, and returns its result.
pub fn take_result<T>(response: UseCaseResponse<T>) -> rowel_app::Result<T> {
    response.into_result(print_warnings)
}

/// Fails if a query's result lacks the logs of a whole source. Call it after printing the result.
pub fn check_parse_error(parse_error: Option<rowel_app::Error>) -> Result {
    parse_error.map_or(Ok(()), |error| Err(error.into()))
}

fn print_warnings(warnings: Vec<Warning>) {
    let mut plan_file_count = 0;
    for warning in warnings {
        if let Warning::PlanFile(_) = warning {
            plan_file_count += 1;
            if plan_file_count > MAX_PLAN_FILE_WARNING_COUNT {
                continue;
            }
        }
        ui::print_warning(&warning.to_string());
        if let Some(hint) = warning.get_hint() {
            ui::print_hint(&hint);
        }
    }
    if plan_file_count > MAX_PLAN_FILE_WARNING_COUNT {
        let hidden_count = plan_file_count - MAX_PLAN_FILE_WARNING_COUNT;
        ui::print_warning(&format!("and {hidden_count} more warnings"));
    }
}
