//! The `rowel` binary. Each file under `commands/` parses its arguments, calls rowel-app and prints
//! the result.

mod allocator;
mod arguments;
mod commands;
mod context;

mod error;
mod input;
mod logging;
mod response;
mod runtime;
mod ui;
mod value_parsers;

use std::process::ExitCode;

fn main() -> ExitCode {
    run_command().map_or_else(error::CommandError::print_and_get_exit_code, |()| {
        ExitCode::SUCCESS
    })
}

fn run_command() -> error::Result {
    let Some(cli) = arguments::parse_arguments()? else {
        return Ok(());
    };
    logging::initialize_logging(cli.verbose);
    cli.run()
}
