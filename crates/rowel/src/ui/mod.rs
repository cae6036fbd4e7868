//! Terminal output: results on stdout, diagnostics on stderr, and colour only on a terminal.

pub mod chart;
pub mod dispatch;
pub mod document;
pub mod feature_status;
pub mod plan;
mod progress;
mod stderr;
mod stdout;
pub mod table;
pub mod task_progress;
pub mod text;

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};

pub use rowel_history::format;

pub use self::progress::DelayedProgressBar;
pub use self::stderr::{redirect_stderr, write_stderr_line};
pub use self::stdout::RawStdout;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const ERROR: Style = AnsiColor::Red.on_default();

pub fn apply_style(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn open_stdout() -> impl Write {
    let buffered: Box<dyn Write> = Box::new(BufWriter::with_capacity(64 << 10, RawStdout::lock()));
    AutoStream::new(buffered, AutoStream::choice(&io::stdout()))
}

/// Returns the terminal's width in columns, or 80 if stdout is not a terminal.
pub fn get_terminal_width() -> usize {
    terminal_size::terminal_size_of(io::stdout())
        .map_or(80, |(width, _)| usize::from(width.0).max(40))
}

pub fn print_error(message: &str) {
    print_diagnostic(ERROR.bold(), "error", message);
}

pub fn print_warning(message: &str) {
    print_diagnostic(WARNING.bold(), "warning", message);
}

pub fn print_hint(message: &str) {
    print_diagnostic(ACCENT.bold(), "hint", message);
}

/// Prints a timestamped line of a long-running command to stderr.
pub fn print_log_line(line: &str) {
    let time = jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S");
    write_stderr_line(&format!(
        "{} {}",
        apply_style(DIM, time),
        text::sanitize_line(line)
    ));
}

/// Prints a progress line to stderr. The caller must have sanitized `line`.
pub fn print_progress(line: &str) {
    write_stderr_line(line);
}

fn print_diagnostic(style: Style, label: &str, message: &str) {
    write_stderr_line(&format!(
        "{style}{label}:{style:#} {}",
        text::sanitize_text(message)
    ));
}

/// Asks a yes-or-no question. Returns `None` if stdin is not a terminal.
pub fn request_confirmation(prompt: &str) -> io::Result<Option<bool>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    _ = write!(anstream::stderr(), "{prompt} [y/N] ");
    let mut input = String::new();
    if io::stdin().read_line(&mut input)? == 0 {
        // Ctrl-D is not echoed, so the line has no newline yet.
        _ = writeln!(anstream::stderr());
    }
    Ok(Some(matches!(&*input.trim().to_lowercase(), "y" | "yes")))
}
