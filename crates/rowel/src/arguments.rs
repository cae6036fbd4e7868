//! Parses the command line, and suggests the full path of a nested subcommand.

use std::io;

use clap::error::{ContextKind, ContextValue};
use clap::{Command, CommandFactory, Parser};

use crate::commands::Cli;

/// Returns `None` after printing the help or the version.
pub fn parse_arguments() -> io::Result<Option<Cli>> {
    Cli::try_parse().map(Some).or_else(|error| {
        // Parsing builds only the chosen command, while help describes the others too.
        let mut error = build_command_tree()
            .try_get_matches()
            .err()
            .unwrap_or(error);
        let first_argument = std::env::args_os()
            .skip(1)
            .find(|argument| !argument.as_encoded_bytes().starts_with(b"-"));
        if let Some(ContextValue::String(name)) = error.get(ContextKind::InvalidSubcommand)
            && first_argument.is_some_and(|argument| argument == **name)
        {
            // clap would offer the nearest spelling, such as `serve` for `search`.
            let suggestions = find_command_paths(name);
            if !suggestions.is_empty() {
                error.insert(
                    ContextKind::SuggestedSubcommand,
                    ContextValue::Strings(suggestions),
                );
            }
        }
        if error.use_stderr() {
            error.exit();
        }
        // `exit` would ignore a full disk.
        match error.print() {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(None),
        }
    })
}

fn build_command_tree() -> Command {
    let mut root = Cli::command();
    root.build();
    root
}

fn find_command_paths(name: &str) -> Vec<String> {
    if ["dashboard", "gateway"].contains(&name) {
        return vec!["serve".into()];
    }
    let root = Cli::command();
    let groups = root
        .get_subcommands()
        .filter(|group| group.find_subcommand(name).is_some());
    groups
        .map(|group| format!("{} {name}", group.get_name()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_arguments_without_help(command: &Command) -> Vec<String> {
        let undocumented = command
            .get_arguments()
            .filter(|candidate| candidate.get_help().is_none() && !candidate.is_hide_set());
        let own_arguments =
            undocumented.map(|argument| format!("{} {}", command.get_name(), argument.get_id()));
        own_arguments
            .chain(
                command
                    .get_subcommands()
                    .flat_map(list_arguments_without_help),
            )
            .collect()
    }

    #[test]
    fn every_argument_has_help_text() {
        assert_eq!(list_arguments_without_help(&build_command_tree()), [""; 0]);
    }
}
