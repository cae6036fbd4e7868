//! Reads text from an argument, a file or stdin.

use std::io::{self, Read};
use std::path::Path;

use rowel_core::{ErrorCategory, StrExt};
use rowel_store::Environment;

use crate::error::{CommandError, Result};

/// One byte over the dispatcher's prompt limit, so that a longer input is rejected and not
/// truncated.
const MAX_STDIN_BYTES: u64 = (16 << 20) + 1;

/// Returns `argument`, or the content of stdin if it is `-`.
pub fn read_argument_or_stdin(argument: String) -> io::Result<String> {
    if argument == "-" {
        read_stdin()
    } else {
        Ok(argument)
    }
}

/// Reads `file`, or stdin if it is `-`.
pub fn read_file_or_stdin(file: &Path, environment: &Environment) -> Result<String> {
    if file == Path::new("-") {
        return Ok(read_stdin()?);
    }
    let text = std::fs::read_to_string(environment.resolve_path(file)).map_err(|error| {
        let message = format!("cannot read {}: {error}", file.display());
        CommandError::new(ErrorCategory::Usage, message, None)
    })?;
    Ok(text.strip_bom().to_owned())
}

fn read_stdin() -> io::Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_STDIN_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).strip_bom().to_owned())
}
