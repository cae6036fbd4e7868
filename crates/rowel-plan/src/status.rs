//! The enumerated fields of tasks and features, and their status transitions.

use std::fmt::{self, Display};
use std::str::FromStr;

use rowel_core::format::join_with_commas;
use serde::{Deserialize, Serialize};

/// Defines an enum that is written with its first spelling, and parsed case-insensitively from any
/// of its spellings.
macro_rules! define_spelled_enum {
    ($(#[$doc:meta])* $name:ident, $noun:literal { $($variant:ident = $spelling:literal $(| $alias:literal)*,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub enum $name {
            $(#[doc = concat!("`", $spelling, "`")] #[serde(rename = $spelling)] $variant,)+
        }

        impl $name {
            /// All variants, in order.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];
        }

        impl Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.pad(match self { $(Self::$variant => $spelling,)+ })
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                let plain = word.trim().replace(['_', ' '], "-");
                $(if [$spelling $(, $alias)*].iter().any(|known| known.eq_ignore_ascii_case(&plain)) {
                    return Ok(Self::$variant);
                })+
                Err(format!("\"{word}\" is not a {}: use {}", $noun, join_with_commas(Self::ALL)))
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(word: String) -> Result<Self, String> {
                word.parse()
            }
        }
    };
}

define_spelled_enum! {
    /// The lifecycle status of a task. Variants are in execution order: the status closest to done
    /// comes first.
    Status, "task status" {
        Testing = "testing",
        Wip = "wip" | "in-progress",
        Todo = "todo" | "to-do",
        Backlog = "backlog" | "new" | "pending",
        Blocked = "blocked",
        Done = "done" | "complete" | "completed",
        Cancelled = "cancelled" | "canceled" | "cancel" | "dropped",
    }
}

define_spelled_enum! {
    /// The lifecycle status of a feature.
    FeatureStatus, "feature status" {
        Backlog = "backlog" | "new" | "pending",
        Active = "active" | "wip" | "in-progress",
        Verifying = "verifying",
        Blocked = "blocked",
        Deprecated = "deprecated",
        Done = "done" | "complete" | "completed",
        Cancelled = "cancelled" | "canceled" | "cancel" | "dropped",
    }
}

define_spelled_enum! {
    /// The priority of a task or feature. P0 is the highest.
    Priority, "priority" { P0 = "P0", P1 = "P1", P2 = "P2", P3 = "P3", }
}

define_spelled_enum! {
    /// The kind of a task, which determines its required sections.
    Template, "template" {
        Standard = "standard",
        FeatureImpl = "feature-impl",
        Issue = "issue",
        Review = "review",
        Meta = "meta",
        Brainstorm = "brainstorm",
    }
}

impl Status {
    /// Returns true unless the task is done or cancelled.
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Done | Self::Cancelled)
    }

    /// Returns true if the task is in testing or done.
    pub fn is_implemented(self) -> bool {
        matches!(self, Self::Testing | Self::Done)
    }

    /// Returns the statuses that a task can change to from this one.
    pub fn get_transitions(self) -> &'static [Self] {
        use Status::*;
        match self {
            Backlog => &[Todo, Cancelled],
            Todo => &[Wip, Blocked, Cancelled],
            Wip => &[Testing, Blocked, Cancelled],
            Testing => &[Done, Wip, Blocked, Cancelled],
            Blocked => &[Todo, Wip, Testing, Cancelled],
            Done => &[Wip],
            Cancelled => &[],
        }
    }
}

impl FeatureStatus {
    /// Returns true unless the feature is done, cancelled or deprecated.
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Done | Self::Cancelled | Self::Deprecated)
    }

    /// Returns the statuses that a feature can change to from this one.
    pub fn get_transitions(self) -> &'static [Self] {
        use FeatureStatus::*;
        match self {
            Backlog => &[Active, Deprecated, Cancelled],
            Active => &[Verifying, Blocked, Deprecated, Cancelled],
            Verifying => &[Done, Active, Cancelled],
            Blocked | Deprecated => &[Active, Cancelled],
            Done => &[Active, Deprecated],
            Cancelled => &[],
        }
    }
}

impl Template {
    /// Returns true if tasks with this template change code.
    pub fn is_code_change(self) -> bool {
        matches!(self, Self::Standard | Self::FeatureImpl | Self::Issue)
    }

    /// Returns the sections that a task with this template must have in `status`.
    pub fn get_required_sections(self, status: Status) -> &'static [&'static str] {
        use {Status::*, Template::*};
        match (self, status) {
            (_, Cancelled) => &[],
            (_, Backlog | Blocked) | (Brainstorm, Todo) => &["Background"],
            (Standard | FeatureImpl, Todo | Wip) => {
                &["Background", "Acceptance Criteria", "Design", "Plan"]
            }
            (Standard | FeatureImpl, Testing) => &["Solution", "Testing"],
            (Standard | FeatureImpl, Done) => &["Solution", "Testing", "Review"],
            (Issue, Todo | Wip) => &["Background", "Root Cause", "Plan"],
            (Issue, Testing) => &["Root Cause", "Solution", "Testing"],
            (Issue, Done) => &["Root Cause", "Solution", "Testing", "Review"],
            (Review, Todo) | (Meta, _) | (Brainstorm, Wip) => &["Background", "Plan"],
            (Review, _) => &["Background", "Review"],
            (Brainstorm, Testing | Done) => &["Background", "Solution"],
        }
    }
}
