//! Row ids in `history.db`.
//!
//! In a [`RecordBatch`](crate::recorder::RecordBatch), a session or name id is an index into the
//! batch's own lists, until the writer replaces it with the row id.

use std::fmt;

use rusqlite::ToSql;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use serde::{Deserialize, Serialize};

macro_rules! define_row_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        pub struct $name(pub(crate) i64);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl ToSql for $name {
            fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
                self.0.to_sql(parameter)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }
    };
}

define_row_id! {
    /// A row of `sessions`.
    SessionId
}

define_row_id! {
    /// A row of `logs`.
    LogId
}

define_row_id! {
    /// A row of `names`: a model, a branch or a tool.
    NameId
}
