mod answer;
mod check;
mod create;
mod diff;
mod list;
mod reject;
mod revert;
mod show;
mod update;

use crate::context::CommandContext;
use crate::error::Result;

/// Keep tasks in Markdown, in your repository
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    Create(create::CreateArgs),
    BatchCreate(create::BatchCreateArgs),
    List(list::Args),
    Show(show::Args),
    Update(update::Args),
    Deps(update::DependencyArgs),
    Check(check::Args),
    Verdict(check::VerdictArgs),
    Diff(diff::Args),
    Answer(answer::Args),
    Reject(reject::Args),
    Revert(revert::Args),
}

impl Command {
    pub fn run(self, context: &CommandContext) -> Result {
        match self {
            Self::Create(args) => args.run(context),
            Self::BatchCreate(args) => args.run(context),
            Self::List(args) => args.run(context),
            Self::Show(args) => args.run(context),
            Self::Update(args) => args.run(context),
            Self::Deps(args) => args.run(context),
            Self::Check(args) => args.run(context),
            Self::Verdict(args) => args.run(context),
            Self::Diff(args) => args.run(context),
            Self::Answer(args) => args.run(context),
            Self::Reject(args) => args.run(context),
            Self::Revert(args) => args.run(context),
        }
    }
}
