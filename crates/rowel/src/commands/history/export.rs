use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;

use rowel_app::history::ExportOutcome;
use rowel_history::export::ExportRecord;

use super::select::SelectionArgs;
use crate::context::CommandContext;
use crate::error::Result;
use crate::response::take_result;
use crate::ui::{self, text};

/// Print everything that is stored, as JSON Lines; with --json, as one array
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: SelectionArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let mut writer = RecordWriter::new(context.json);
        let response = context
            .app
            .export_history(&self.select.into_request(), &mut |record| {
                writer.write_record(record)
            });
        let outcome = take_result(response)?;
        writer.finish_output()?;
        match outcome {
            ExportOutcome::Complete => Ok(()),
            ExportOutcome::Incomplete(error) => Err(error.into()),
        }
    }
}

/// Writes records to stdout as JSON Lines, or as one array.
struct RecordWriter {
    out: BufWriter<ui::RawStdout>,
    is_array: bool,
    has_records: bool,
}

impl RecordWriter {
    fn new(is_array: bool) -> Self {
        let out = BufWriter::with_capacity(64 << 10, ui::RawStdout::lock());
        Self {
            out,
            is_array,
            has_records: false,
        }
    }

    /// Returns `Break` once stdout is closed.
    fn write_record(&mut self, record: &ExportRecord) -> io::Result<ControlFlow<()>> {
        if self.out.get_ref().is_closed() {
            return Ok(ControlFlow::Break(()));
        }
        let separator = match (self.is_array, self.has_records) {
            (false, _) => "",
            (true, false) => "[",
            (true, true) => ",",
        };
        self.has_records = true;
        let json = text::sanitize_json(serde_json::to_string(record)?);
        writeln!(self.out, "{separator}{json}")?;
        Ok(ControlFlow::Continue(()))
    }

    fn finish_output(mut self) -> io::Result<()> {
        if self.is_array {
            writeln!(self.out, "{}]", if self.has_records { "" } else { "[" })?;
        }
        self.out.flush()
    }
}
