/// Whether a command writes its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileWriteMode {
    /// Writes the files.
    Write,
    /// Only reports what would be written.
    DryRun,
}

impl FileWriteMode {
    /// Returns the mode that the flag `--dry-run` selects.
    pub fn from_dry_run_flag(is_dry_run: bool) -> Self {
        if is_dry_run {
            Self::DryRun
        } else {
            Self::Write
        }
    }
}
