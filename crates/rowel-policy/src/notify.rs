//! The targets of notifications. Only the user's settings can name them.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// The `[notify]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotifySettings {
    /// The program and its arguments, which get each event on stdin. Empty for no command.
    #[serde(deserialize_with = "deserialize_command")]
    pub command: Vec<String>,
    /// The URL to which each event is posted. It may contain a credential.
    #[serde(deserialize_with = "deserialize_url")]
    pub url: Option<String>,
}

fn deserialize_command<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<String>, D::Error> {
    Vec::<String>::deserialize(deserializer)
        .ok()
        .filter(|command| {
            command
                .first()
                .is_none_or(|program| !program.trim().is_empty())
        })
        .ok_or_else(|| D::Error::custom("notify.command must be [\"program\", \"argument\", ...]"))
}

fn deserialize_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let url = String::deserialize(deserializer)?;
    let url = url.trim();
    let is_valid = url
        .strip_prefix("https://")
        .or(url.strip_prefix("http://"))
        .is_some_and(|rest| {
            rest.starts_with(|c| !"/:?#".contains(c))
                && rest.bytes().all(|byte| byte.is_ascii_graphic())
        });
    if !is_valid {
        return Err(D::Error::custom(
            "notify.url must be http(s)://HOST[/PATH], in ASCII and without spaces",
        ));
    }
    Ok(Some(url.to_owned()))
}
