use std::io::Write;

use crate::error::Result;

/// Print a shell's completion script
#[derive(clap::Args)]
pub struct Args {
    /// The shell to generate it for
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self, mut command: clap::Command) -> Result {
        // Buffered, because the generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "rowel", &mut script);
        Ok(crate::ui::RawStdout::lock().write_all(&script)?)
    }
}
