//! The supported coding agents.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The list of all agents. Invokes the macro `$callback` with `Variant = name | "alias",` for each.
///
/// `name` is the variant in lower case. It is the agent's name in settings, JSON and databases, and
/// the name of its module in rowel-agents.
#[macro_export]
macro_rules! for_each_agent {
    ($callback:ident) => {
        $callback! {
            /// Claude Code.
            Claude = claude,
            /// Codex CLI.
            Codex = codex,
            /// Gemini CLI.
            Gemini = gemini,
            /// OpenCode.
            OpenCode = opencode,
            /// pi.
            Pi = pi,
            /// oh-my-pi.
            Omp = omp,
            /// OpenClaw.
            OpenClaw = openclaw,
            /// Grok CLI.
            Grok = grok,
            /// Antigravity.
            Antigravity = antigravity | "agy",
            /// DeepSeek's dsh.
            Dsh = dsh,
        }
    };
}

macro_rules! define_agent {
    ($($(#[$attribute:meta])* $variant:ident = $name:ident $(| $alias:literal)*,)*) => {
        /// A coding agent.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum Agent {
            $($(#[$attribute])* $(#[serde(alias = $alias)])* $variant,)*
        }

        impl Agent {
            /// All agents, in declaration order.
            pub const ALL: [Self; [$(Self::$variant),*].len()] = [$(Self::$variant),*];

            /// Returns the lower-case name that settings, JSON and databases use.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($name),)*
                }
            }

            /// Returns the other names that are parsed as this agent.
            pub fn get_aliases(self) -> &'static [&'static str] {
                match self {
                    $(Self::$variant => &[$($alias),*],)*
                }
            }
        }
    };
}

for_each_agent!(define_agent);

impl fmt::Display for Agent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl FromStr for Agent {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StringDeserializer::new(
            name.to_lowercase(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_names_case_insensitively() {
        for agent in Agent::ALL {
            assert_eq!(agent.as_str().to_uppercase().parse(), Ok(agent));
        }
        assert_eq!("agy".parse(), Ok(Agent::Antigravity));
    }
}
