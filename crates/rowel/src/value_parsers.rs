//! Parsers for argument values that several commands take.

use std::ffi::OsStr;
use std::fmt::Display;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, Command};
pub use rowel_app::feature_runs::parse_budget;
use rowel_core::{Agent, parse_duration};
use rowel_gateway::DEFAULT_ADDRESS;

/// Lists these values in help and completions, and still accepts every spelling that `T::from_str`
/// does.
#[derive(Clone)]
pub struct EnumValueParser<T: 'static>(pub &'static [T]);

impl<T: FromStr<Err = String> + Display + Clone + Send + Sync> TypedValueParser
    for EnumValueParser<T>
{
    type Value = T;

    fn parse_ref(
        &self,
        command: &Command,
        argument: Option<&Arg>,
        value: &OsStr,
    ) -> Result<T, clap::Error> {
        T::from_str.parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        // clap requires `&'static str`, and calls this only for help and completions.
        Some(Box::new(
            self.0
                .iter()
                .map(|value| PossibleValue::new(&*value.to_string().leak())),
        ))
    }
}

/// Parses `HOST:PORT`, or a port alone.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let address = match text.trim_start_matches("localhost").trim_start_matches(':') {
        port if port.parse::<u16>().is_ok() => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    address
        .parse()
        .map_err(|_| format!("expected an IP address and a port, such as {DEFAULT_ADDRESS}"))
}

pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    parse_duration(text).map(|duration| duration.unsigned_abs())
}

pub fn build_agent_parser() -> impl TypedValueParser<Value = Agent> {
    PossibleValuesParser::new(list_agent_values()).try_map(|name| name.parse::<Agent>())
}

pub fn list_agent_values() -> impl Iterator<Item = PossibleValue> {
    let build_value =
        |agent: Agent| PossibleValue::new(agent.as_str()).aliases(agent.get_aliases());
    Agent::ALL.into_iter().map(build_value)
}
