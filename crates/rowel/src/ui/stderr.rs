//! Standard error, which a detached run redirects to its log.

use std::io::Write;
use std::sync::OnceLock;

type Sink = Box<dyn Fn(&str) + Send + Sync>;

static SINK: OnceLock<Sink> = OnceLock::new();

/// Passes all later progress, diagnostics and panic messages to `sink`, without styles. `sink` must
/// not print or log.
pub fn redirect_stderr(sink: impl Fn(&str) + Send + Sync + 'static) {
    SINK.get_or_init(|| Box::new(sink));
    std::panic::set_hook(Box::new(|panic| write_stderr_line(&panic.to_string())));
}

/// Writes `line` and a newline. An error is ignored, since there is nowhere to report it.
pub fn write_stderr_line(line: &str) {
    match SINK.get() {
        Some(sink) => sink(&super::text::sanitize_text(line)),
        None => _ = anstream::stderr().write_all(format!("{line}\n").as_bytes()),
    }
}
