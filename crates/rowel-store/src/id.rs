//! The ids of stored records. In JSON and in SQL each is its plain value.

use std::borrow::Borrow;
use std::num::ParseIntError;
use std::ops::Deref;
use std::str::FromStr;
use std::{fmt, io};

use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};
use serde::{Deserialize, Serialize};

macro_rules! define_id {
    ($(#[$attribute:meta])* $name:ident($value:ty)) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name($value);

        impl From<$value> for $name {
            fn from(value: $value) -> Self {
                Self(value)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, formatter)
            }
        }

        impl ToSql for $name {
            fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
                self.0.to_sql(parameter)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                FromSql::column_result(value).map(Self)
            }
        }
    };
}

macro_rules! define_string_id {
    ($(#[$attribute:meta])* $name:ident) => {
        define_id!($(#[$attribute])* $name(String));

        impl $name {
            /// Returns a new id of 12 random hexadecimal digits.
            pub fn generate() -> io::Result<Self> {
                generate_hex_id().map(Self)
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }
    };
}

define_string_id!(
    /// The id of an agent run.
    RunId
);

define_string_id!(
    /// The id of a journaled run of a workflow, a task or a feature.
    JournalId
);

define_id!(
    /// The id of an inbox message, which the database assigns.
    #[derive(Copy, Default)]
    MessageId(i64)
);

define_id!(
    /// The id of a control, which the database assigns.
    #[derive(Copy)]
    ControlId(i64)
);

impl FromStr for MessageId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

fn generate_hex_id() -> io::Result<String> {
    let bits = getrandom::u64().map_err(io::Error::other)?;
    Ok(format!("{:012x}", bits >> 16))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_serialize_as_plain_values() {
        let json = serde_json::to_string(&(RunId::from("ab"), MessageId::from(7))).unwrap();
        assert_eq!(json, r#"["ab",7]"#);
    }

    #[test]
    fn generated_id_has_twelve_hex_digits() {
        let id = JournalId::generate().unwrap();
        assert_eq!(id.len(), 12);
        assert!(id.bytes().all(|byte| byte.is_ascii_hexdigit()), "{id}");
    }
}
