//! Writing a section of a task or feature from the command line.

use rowel_app::plan::SectionUpdate;
use rowel_plan::WriteMode;
use std::path::PathBuf;

use crate::context::CommandContext;
use crate::error::Result;
use crate::input::read_file_or_stdin;

/// The flags that write one section.
#[derive(clap::Args)]
pub struct SectionArgs {
    /// The section to write
    #[arg(long, value_name = "NAME", requires = "content")]
    section: Option<String>,
    /// Its new text
    #[arg(
        long,
        group = "content",
        requires = "section",
        allow_hyphen_values = true
    )]
    text: Option<String>,
    /// A file with its new text, or - for stdin
    #[arg(long, value_name = "FILE", group = "content", requires = "section")]
    from_file: Option<PathBuf>,
    /// Append to the section
    #[arg(long, requires = "section")]
    append: bool,
}

impl SectionArgs {
    /// Call it before the backlog is locked, since reading stdin may block.
    pub fn read_update(self, context: &CommandContext) -> Result<Option<SectionUpdate>> {
        let mode = if self.append {
            WriteMode::Append
        } else {
            WriteMode::Replace
        };
        let text = match &self.from_file {
            Some(file) => Some(read_file_or_stdin(file, context.app.environment())?),
            None => self.text,
        };
        Ok(self
            .section
            .zip(text)
            .map(|(name, text)| SectionUpdate { name, text, mode }))
    }
}
