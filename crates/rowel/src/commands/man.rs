use std::path::PathBuf;

use rowel_core::ErrorCategory;

use crate::error::{CommandError, Result};

/// Write a man page for each command
#[derive(clap::Args)]
pub struct Args {
    /// The output directory, such as ~/.local/share/man/man1
    dir: PathBuf,
}

impl Args {
    pub fn run(self, command: clap::Command) -> Result {
        let result = std::fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(command, &self.dir));
        result.map_err(|error| {
            let message = format!("cannot write to {}: {error}", self.dir.display());
            CommandError::new(ErrorCategory::Failed, message, None)
        })
    }
}
