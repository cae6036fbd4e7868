use std::io::{self, Write};

use rowel_app::FileWriteMode;
use rowel_setup::init::{GeneratedSettingsFile, InitReport, SettingsFileStatus};

use crate::context::CommandContext;
use crate::error::Result;
use crate::ui::{self, BOLD, apply_style, text};

/// Generate initial settings from your agents, provider keys, and spur's and dsh's settings
#[derive(clap::Args)]
pub struct Args {
    /// Only show what would be written
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let setup = context
            .app
            .initialize_settings(FileWriteMode::from_dry_run_flag(self.dry_run))?;
        context.print_value(&setup, |out, setup| {
            self.write_init_report(out, setup, context)
        })
    }

    fn write_init_report(
        &self,
        out: &mut dyn Write,
        InitReport { files, notes }: &InitReport,
        context: &CommandContext,
    ) -> io::Result<()> {
        let format_path = |path| text::sanitize_line(&context.abbreviate_path(path));
        notes
            .read
            .iter()
            .try_for_each(|path| writeln!(out, "Read {}.", format_path(path)))?;
        for GeneratedSettingsFile {
            path,
            status,
            text: settings,
        } in files
        {
            match (status, format_path(path)) {
                (SettingsFileStatus::Written, path) => {
                    writeln!(out, "Wrote {path}. `rowel doctor` checks it.")?
                }
                (SettingsFileStatus::WouldWrite, path) => writeln!(out, "Would write {path}:")?,
                (SettingsFileStatus::Kept, path) if self.dry_run => {
                    writeln!(out, "{path} exists. Otherwise rowel would write:")?
                }
                (SettingsFileStatus::Kept, path) => writeln!(
                    out,
                    "Kept {path} as it is. `rowel init --dry-run` shows settings to copy into it."
                )?,
            }
            if self.dry_run {
                writeln!(out, "\n{}\n", text::sanitize_text(settings.trim_end()))?;
            }
        }
        write_list(out, "Not carried over", &notes.left_out)?;
        write_list(out, "Now different", &notes.differences)
    }
}

fn write_list(out: &mut dyn Write, title: &str, notes: &[String]) -> io::Result<()> {
    if !notes.is_empty() {
        writeln!(out, "\n{}", apply_style(BOLD, title))?;
    }
    notes.iter().try_for_each(|note| {
        writeln!(
            out,
            "- {}",
            text::wrap_text(&text::sanitize_line(note), ui::get_terminal_width() - 2).join("\n  ")
        )
    })
}
