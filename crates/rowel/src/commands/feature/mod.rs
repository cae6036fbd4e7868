mod change;
mod check;
mod detached;
mod edit;
mod list;
pub mod pr;
mod review;
pub(super) mod run;
mod show;
mod status;
mod stop;
mod sync;

use crate::context::CommandContext;
use crate::error::Result;

/// Group tasks into a tree of features, and build one overnight
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    Create(edit::CreateArgs),
    List(list::Args),
    Show(show::Args),
    Update(edit::UpdateArgs),
    Move(edit::MoveArgs),
    Sync(sync::Args),
    Refresh(sync::RefreshArgs),
    Change(change::Args),
    Check(check::Args),
    Run(run::Args),
    Status(status::Args),
    Stop(stop::Args),
    Review(review::Args),
    Pr(pr::Args),
}

impl Command {
    pub fn run(self, context: &CommandContext) -> Result {
        match self {
            Self::Create(args) => args.run(context),
            Self::List(args) => args.run(context),
            Self::Show(args) => args.run(context),
            Self::Update(args) => args.run(context),
            Self::Move(args) => args.run(context),
            Self::Sync(args) => args.run(context),
            Self::Refresh(args) => args.run(context),
            Self::Change(args) => args.run(context),
            Self::Check(args) => args.run(context),
            Self::Run(args) => args.run(context),
            Self::Status(args) => args.run(context),
            Self::Stop(args) => args.run(context),
            Self::Review(args) => args.run(context),
            Self::Pr(args) => args.run(context),
        }
    }
}
