//! Writes `tracing` events to stderr, without secrets or terminal control characters.

use std::io::{self, Write};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::ui::{self, text};

const FILTER_VARIABLE: &str = "ROWEL_LOG";
/// The prefix of the name of every crate in this workspace.
const OWN_TARGET: &str = "rowel";
/// Declares each library crate of the workspace in a line that starts with its name.
const WORKSPACE_MANIFEST: &str = include_str!("../../../Cargo.toml");

/// Enables the events of rowel's own crates that `ROWEL_LOG` selects, such as `debug` or
/// `rowel_git=trace`. Without it, uses the level for `verbosity`, the number of `-v` flags.
pub fn initialize_logging(verbosity: u8) {
    let requested_filter = std::env::var_os(FILTER_VARIABLE).unwrap_or_default();
    let filter = match parse_filter(&requested_filter.to_string_lossy()) {
        Ok(filter) => filter,
        Err(error) => {
            ui::print_warning(&format!(
                "ignoring {FILTER_VARIABLE}={requested_filter:?}: {error}"
            ));
            None
        }
    };
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(|| RedactingLogWriter))
        .with(filter.unwrap_or_else(|| build_default_filter(verbosity)))
        // Dependencies log request bodies and headers.
        .with(Targets::new().with_target(OWN_TARGET, LevelFilter::TRACE))
        .init();
}

/// Returns `None` if `text` is empty. Fails if the filter selects none of rowel's crates.
fn parse_filter(text: &str) -> Result<Option<Targets>, Box<dyn std::error::Error>> {
    if text.is_empty() {
        return Ok(None);
    }
    let filter: Targets = text.parse()?;
    if filter.default_level().is_none() && !filter.iter().any(|(target, _)| is_own_target(target)) {
        return Err(
            "expected a level such as `debug`, or a crate of rowel such as `rowel_git=trace`"
                .into(),
        );
    }
    Ok(Some(filter))
}

/// Returns true if `target` is a prefix of a crate's name, or a module path in a crate.
fn is_own_target(target: &str) -> bool {
    let mut crate_names = WORKSPACE_MANIFEST
        .lines()
        .filter_map(|line| line.split([' ', '.', '=']).next())
        .filter(|key| key.starts_with(OWN_TARGET))
        .chain([OWN_TARGET])
        .map(|name| name.replace('-', "_"));
    crate_names.any(|name| match target.split_once("::") {
        Some((crate_name, _)) => name == crate_name,
        None => name.starts_with(target),
    })
}

fn build_default_filter(verbosity: u8) -> Targets {
    let level = match verbosity {
        0 => LevelFilter::WARN,
        1 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    Targets::new().with_target(OWN_TARGET, level)
}

/// The formatter passes each event to one call of `write`, so no secret spans two calls.
struct RedactingLogWriter;

impl Write for RedactingLogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        ui::write_stderr_line(sanitize_event(&String::from_utf8_lossy(event)).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns `event` as one line. Redacts last, since a control character could split a secret.
fn sanitize_event(event: &str) -> String {
    let text = text::sanitize_text(event.trim_end());
    rowel_core::redact_secrets(&text).replace('\n', " ") + "\n"
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn event_is_one_redacted_line_without_control_characters() {
        let event = "a\u{1b}[2Jb\nkey sk-ant-api03-Zk8qLw2\u{7}Xv9RtY4uBn7Mc1Hd6Js3Fg5Pa0Ee\n";
        assert_eq!(sanitize_event(event), "ab key [redacted]\n");
    }

    #[test]
    fn filter_must_select_an_own_crate() {
        for text in [
            "verbose",
            "rowel-dispatch=debug",
            "rowel_dispach=debug",
            "hyper=trace",
        ] {
            assert!(parse_filter(text).is_err(), "{text}");
        }
        for text in [
            "off",
            "rowel",
            "rowel::commands=debug",
            "rowel_git=trace",
            "rowel_wire::chat=trace",
            "debug,hyper=off",
        ] {
            assert!(matches!(parse_filter(text), Ok(Some(_))), "{text}");
        }
    }

    #[test]
    fn verbosity_enables_only_own_crates() {
        assert!(!build_default_filter(0).would_enable("rowel_git", &Level::DEBUG));
        assert!(build_default_filter(1).would_enable("rowel_git", &Level::DEBUG));
        assert!(!build_default_filter(1).would_enable("rowel_git", &Level::TRACE));
        assert!(build_default_filter(2).would_enable("rowel_git", &Level::TRACE));
        assert!(!build_default_filter(2).would_enable("rmcp", &Level::ERROR));
    }
}
