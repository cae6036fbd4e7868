mod env;
mod list;
mod open;
mod run;
mod runs;
mod steer;
mod stop;
mod worker_loop;

use crate::context::CommandContext;
use crate::error::Result;

/// Send jobs to coding agents, and connect them to the gateway
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    Run(run::Args),
    Open(open::Args),
    Env(env::Args),
    List(list::Args),
    Runs(runs::Args),
    Steer(steer::Args),
    Stop(stop::Args),
    Loop(worker_loop::Args),
}

impl Command {
    pub fn run(self, context: &CommandContext) -> Result {
        match self {
            Self::Run(args) => args.run(context),
            Self::Open(args) => args.run(context),
            Self::Env(args) => args.run(context),
            Self::List(args) => args.run(context),
            Self::Runs(args) => args.run(context),
            Self::Steer(args) => args.run(context),
            Self::Stop(args) => args.run(context),
            Self::Loop(args) => args.run(context),
        }
    }
}
