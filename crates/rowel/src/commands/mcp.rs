use std::path::PathBuf;
use std::{fs, io};

use crate::context::CommandContext;
use crate::error::Result;
use crate::ui;

/// Serve the plan, the history and dispatch to an agent, as an MCP server on stdin and stdout
#[derive(clap::Args)]
pub struct Args {
    /// The project directory, for a client that starts its servers elsewhere
    #[arg(long, value_name = "DIR", value_parser = parse_directory)]
    cwd: Option<PathBuf>,
}

fn parse_directory(path: &str) -> io::Result<PathBuf> {
    fs::read_dir(path).map(|_| path.into())
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let environment = context
            .app
            .with_directory(self.cwd.as_deref())
            .environment()
            .clone();
        Ok(rowel_mcp::serve_stdio(environment, ui::print_log_line)?)
    }
}
