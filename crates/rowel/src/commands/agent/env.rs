use std::net::SocketAddr;

use rowel_core::Agent;

use crate::context::CommandContext;
use crate::error::Result;
use crate::value_parsers::{build_agent_parser, parse_address};

/// Print the settings that point an agent, or its IDE, at `rowel serve`
///
/// The output is a shell script: eval "$(rowel agent env claude)". It contains the local token.
#[derive(clap::Args)]
pub struct Args {
    /// The agent to connect
    #[arg(value_parser = build_agent_parser(), ignore_case = true)]
    agent: Agent,
    /// The gateway's address
    #[arg(long, value_name = "ADDR", default_value = rowel_gateway::DEFAULT_ADDRESS, value_parser = parse_address)]
    listen: SocketAddr,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        context.print_value(
            &context.app.build_client_config(self.agent, self.listen)?,
            |out, config| {
                for (name, value) in &config.env {
                    writeln!(
                        out,
                        "export {name}={}",
                        shlex::try_quote(value).map_err(std::io::Error::other)?
                    )?;
                }
                for file in &config.files {
                    writeln!(out, "\n# Merge this into {}:\n#", file.path)?;
                    file.content.lines().try_for_each(|line| {
                        writeln!(out, "{}", format!("#   {line}").trim_end())
                    })?;
                }
                config
                    .notes
                    .iter()
                    .try_for_each(|note| writeln!(out, "\n# {note}"))
            },
        )
    }
}
