//! The cooldowns of routes and executors.

use rowel_policy::Cooldown;

use super::{StateDatabase, get_timestamp, parse_column};
use crate::Error;

impl StateDatabase {
    /// Returns all cooldowns by name. Expired ones are included, because they hold the failure
    /// count.
    pub fn list_cooldowns(&self) -> Result<Vec<(String, Cooldown)>, Error> {
        self.query_rows("SELECT * FROM cooldowns ORDER BY until", [], |row| {
            let since = get_timestamp(row, "since")?;
            let until = get_timestamp(row, "until")?;
            Ok((
                row.get("name")?,
                Cooldown {
                    cause: parse_column(row, "cause")?,
                    since,
                    until,
                    failures: row.get("failures")?,
                },
            ))
        })
    }

    /// Stores the cooldown of `name`, or deletes it if `cooldown` is `None`.
    pub fn set_cooldown(&self, name: &str, cooldown: Option<Cooldown>) -> Result<(), Error> {
        match cooldown {
            None => self.execute_statement("DELETE FROM cooldowns WHERE name = ?", [name]),
            Some(Cooldown {
                cause,
                since,
                until,
                failures,
            }) => self.execute_statement(
                "INSERT OR REPLACE INTO cooldowns VALUES (?, ?, ?, ?, ?)",
                (
                    name,
                    cause.to_string(),
                    since.as_millisecond(),
                    until.as_millisecond(),
                    failures,
                ),
            ),
        }
    }
}
