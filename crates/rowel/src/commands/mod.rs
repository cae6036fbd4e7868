mod agent;
mod build;
mod check_output;
mod completions;
mod doctor;
mod feature;
mod history;
mod init;
mod man;
mod mcp;
mod message;
mod models;
mod next;
mod overview;
mod provider;
mod quota;
mod route;
mod section;
mod serve;
mod skills;
mod statusline;
mod task;
mod team;
mod workflow;

use clap::CommandFactory;

use crate::context::CommandContext;
use crate::error::Result;

/// Makes a team of the coding agents you already use
///
/// With no command, imports their new logs and shows the last 30 days.
#[derive(clap::Parser)]
#[command(name = "rowel", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print one JSON value
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    /// Log decisions to stderr; twice for more detail
    #[arg(long, short, global = true, action = clap::ArgAction::Count, display_order = 901)]
    pub verbose: u8,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    Init(init::Args),
    Doctor(doctor::Args),
    Build(build::Args),
    Next(next::Args),
    #[command(subcommand)]
    Task(task::Command),
    #[command(subcommand)]
    Feature(feature::Command),
    #[command(subcommand)]
    History(history::Command),
    Quota(quota::Args),
    Serve(serve::Args),
    #[command(subcommand)]
    Route(route::Command),
    #[command(subcommand)]
    Provider(provider::Command),
    Models(models::Args),
    #[command(subcommand)]
    Agent(agent::Command),
    #[command(subcommand)]
    Message(message::Command),
    #[command(subcommand)]
    Team(team::Command),
    #[command(subcommand)]
    Workflow(workflow::Command),
    Mcp(mcp::Args),
    #[command(subcommand)]
    Skills(skills::Command),
    Statusline(statusline::Args),
    Completions(completions::Args),
    Man(man::Args),
}

impl Cli {
    pub fn run(self) -> Result {
        let load_context = || CommandContext::from_process(self.json);
        match self.command {
            None => overview::run(&load_context()?),
            Some(Command::Init(args)) => {
                args.run(&CommandContext::with_default_settings(self.json)?)
            }
            Some(Command::Doctor(args)) => {
                args.run(&CommandContext::with_default_settings(self.json)?)
            }
            Some(Command::Build(args)) => args.run(&load_context()?),
            Some(Command::Next(args)) => args.run(&load_context()?),
            Some(Command::Task(command)) => command.run(&load_context()?),
            Some(Command::Feature(command)) => command.run(&load_context()?),
            Some(Command::History(command)) => command.run(&load_context()?),
            Some(Command::Quota(args)) => args.run(&load_context()?),
            Some(Command::Serve(args)) => args.run(&load_context()?),
            Some(Command::Route(command)) => command.run(&load_context()?),
            Some(Command::Provider(command)) => command.run(self.json),
            Some(Command::Models(args)) => args.run(&load_context()?),
            Some(Command::Agent(command)) => command.run(&load_context()?),
            Some(Command::Message(command)) => command.run(&load_context()?),
            Some(Command::Team(command)) => command.run(&load_context()?),
            Some(Command::Workflow(command)) => command.run(&load_context()?),
            Some(Command::Mcp(args)) => {
                args.run(&CommandContext::with_default_settings(self.json)?)
            }
            Some(Command::Skills(command)) => {
                command.run(&CommandContext::with_default_settings(self.json)?)
            }
            Some(Command::Statusline(args)) => args.run(&load_context()?),
            Some(Command::Completions(args)) => args.run(Self::command()),
            Some(Command::Man(args)) => args.run(Self::command()),
        }
    }
}
