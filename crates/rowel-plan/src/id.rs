//! The ids of tasks and features, and their file names.

use std::fmt::{self, Display};
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

/// A task id, displayed with at least four digits. JSON and front matter call it `wbs`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct TaskId(pub(crate) u32);

/// A feature id: an uppercase letter, then one digit for each level below the root.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct FeatureId(String);

/// The id of a task or of a feature. It is serialized as the key `wbs` or `id`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum ItemId {
    /// A task id.
    #[serde(rename = "wbs")]
    Task(TaskId),
    /// A feature id.
    #[serde(rename = "id")]
    Feature(FeatureId),
}

impl ItemId {
    /// Returns `task` or `feature`, which is also the name of the subcommand.
    pub(crate) fn get_kind(&self) -> &'static str {
        match self {
            Self::Task(_) => "task",
            Self::Feature(_) => "feature",
        }
    }

    /// Returns true if the file name of `path` has this id.
    pub(crate) fn matches_path(&self, path: &Path) -> bool {
        match self {
            Self::Task(id) => TaskId::from_path(path) == Some(*id),
            Self::Feature(id) => FeatureId::from_path(path).as_ref() == Some(id),
        }
    }
}

impl Display for ItemId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Task(id) => id.fmt(out),
            Self::Feature(id) => id.fmt(out),
        }
    }
}

impl TaskId {
    /// A larger number is a date or a timestamp.
    pub(crate) const MAX_NUMBER: u32 = 999_999;

    /// Parses a reference such as `0101`, `task-0101`, `0101_cart.md` or `0101 (the cart)`.
    pub(crate) fn from_reference(entry: &str) -> Option<Self> {
        let has_four_digits = entry.bytes().take_while(u8::is_ascii_digit).count() >= 4;
        let parse_prefix =
            || Self::from_file_stem(entry.split([':', '.']).next()?).filter(|_| has_four_digits);
        entry.parse().ok().or_else(parse_prefix)
    }

    /// Parses the id in the name of a task file or a verdict file.
    pub fn from_path(path: &Path) -> Option<Self> {
        Self::from_file_stem(&get_file_stem(path))
    }

    /// Parses a file stem such as `0101_cart`. Returns `None` for a dated note such as
    /// `2026-08-01-plan`.
    pub(crate) fn from_file_stem(stem: &str) -> Option<Self> {
        let digits = stem.split(['_', '-', ' ']).next()?;
        let is_date = stem
            .get(..10)
            .is_some_and(|start| start.contains('-') && start.parse::<jiff::civil::Date>().is_ok());
        digits
            .parse()
            .ok()
            .filter(|&number| !is_date && number <= Self::MAX_NUMBER)
            .map(Self)
    }
}

impl FromStr for TaskId {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let digits = ["task-", "TASK-", "Task-", "#"]
            .iter()
            .find_map(|prefix| id.strip_prefix(prefix));
        digits
            .unwrap_or(id)
            .parse()
            .map(Self)
            .map_err(|_| format!("\"{id}\" is not a task id, such as 0101"))
    }
}

impl TryFrom<String> for TaskId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        id.parse()
    }
}

impl Display for TaskId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:04}", self.0)
    }
}

impl Serialize for TaskId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FeatureId {
    pub(crate) fn from_path(path: &Path) -> Option<Self> {
        Self::from_file_stem(&get_file_stem(path))
    }

    pub(crate) fn from_file_stem(stem: &str) -> Option<Self> {
        stem.split('_').next()?.parse().ok()
    }

    pub(crate) fn get_implied_parent(&self) -> Option<Self> {
        self.0[..self.0.len() - 1].parse().ok()
    }

    pub(crate) fn list_child_ids(parent: Option<&Self>) -> Vec<Self> {
        match parent {
            Some(parent) => ('1'..='9')
                .map(|digit| Self(format!("{parent}{digit}")))
                .collect(),
            None => ('A'..='Z').map(|letter| Self(letter.into())).collect(),
        }
    }

    /// Returns the id in upper case.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for FeatureId {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        match id.as_bytes() {
            [root, digits @ ..]
                if root.is_ascii_alphabetic()
                    && digits.iter().all(|digit| (b'1'..=b'9').contains(digit)) =>
            {
                Ok(Self(id.to_ascii_uppercase()))
            }
            _ => Err(format!(
                "invalid feature id \"{id}\": expected an id such as B2"
            )),
        }
    }
}

impl TryFrom<String> for FeatureId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        id.parse()
    }
}

impl Display for FeatureId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&self.0)
    }
}

pub fn get_file_stem(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_stem().unwrap_or_default().to_string_lossy()
}
