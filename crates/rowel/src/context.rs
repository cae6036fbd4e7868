//! The application and the output mode that every command receives.

use std::io::{self, Write};
use std::path::Path;

use rowel_app::{App, ImportPolicy, ImportProgress};
use rowel_store::Environment;
use serde::Serialize;

use crate::error::Result;
use crate::ui::{self, DelayedProgressBar};

pub struct CommandContext {
    pub app: App,
    pub json: bool,
}

impl CommandContext {
    pub fn from_process(json: bool) -> Result<Self> {
        let import_policy = ImportPolicy::Blocking {
            create_progress: create_import_progress,
        };
        let app = App::load(Environment::from_process()?)?.with_import_policy(import_policy);
        Ok(Self { app, json })
    }

    /// Returns a context for commands that must work while the settings are missing or invalid.
    pub fn with_default_settings(json: bool) -> Result<Self> {
        Ok(Self {
            app: App::with_default_settings(Environment::from_process()?),
            json,
        })
    }

    /// Prints `value` as JSON with `--json`, and otherwise with `write_text`.
    pub fn print_value<T: Serialize>(
        &self,
        value: &T,
        write_text: impl FnOnce(&mut dyn Write, &T) -> io::Result<()>,
    ) -> Result {
        if self.json {
            // JSON contains no ANSI styles, so it bypasses the stream that strips them.
            let json = serde_json::to_string_pretty(value).map_err(io::Error::from)?;
            return Ok(writeln!(
                ui::RawStdout::lock(),
                "{}",
                ui::text::sanitize_json(json)
            )?);
        }
        let mut out = ui::open_stdout();
        write_text(&mut out, value)?;
        Ok(out.flush()?)
    }

    /// Prints the `warnings` field of a value to stderr, unless `--json` has already printed it.
    pub fn print_warnings(&self, warnings: &[String]) {
        if !self.json {
            for warning in warnings {
                ui::print_warning(warning);
            }
        }
    }

    /// Formats `path` with `~` for the home directory.
    pub fn abbreviate_path(&self, path: impl AsRef<Path>) -> String {
        match path.as_ref().strip_prefix(&self.app.environment().home) {
            Ok(relative_path) => Path::new("~").join(relative_path).display().to_string(),
            Err(_) => path.as_ref().display().to_string(),
        }
    }
}

fn create_import_progress() -> ImportProgress {
    let mut progress_bar = DelayedProgressBar::new("Reading logs");
    Box::new(move |done_bytes, total_bytes| progress_bar.set_position(done_bytes, total_bytes))
}
