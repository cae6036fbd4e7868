mod analyze;
mod export;

mod forget;
mod import;
mod prices;
mod push;
mod report;
mod search;
mod select;
mod shared_report;
mod show;

pub use self::import::write_searched_roots;
pub use self::push::log_push_event;

use crate::context::CommandContext;
use crate::error::Result;

/// Import agents' logs, and query their cost, waste and conversations
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    Import(import::Args),
    Analyze(analyze::Args),
    Report(report::Args),
    Search(search::Args),
    Show(show::Args),
    Export(export::Args),
    Forget(forget::Args),
    Prices(prices::Args),
    Push(push::Args),
}

impl Command {
    pub fn run(self, context: &CommandContext) -> Result {
        match self {
            Self::Import(args) => args.run(context),
            Self::Analyze(args) => args.run(context),
            Self::Report(args) => args.run(context),
            Self::Search(args) => args.run(context),
            Self::Show(args) => args.run(context),
            Self::Export(args) => args.run(context),
            Self::Forget(args) => args.run(context),
            Self::Prices(args) => args.run(context),
            Self::Push(args) => args.run(context),
        }
    }
}
