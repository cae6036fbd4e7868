//! The keys that usage can be grouped by, and the label of each group.

use std::cmp::Reverse;
use std::fmt::Write;
use std::ops::Range;

use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::rollup::RollupKey;
use super::windows::UsageWindows;
use super::{SessionDetail, Usage, UsageGroup};
use crate::ids::{NameId, SessionId};
use crate::profile::SessionAttributeIndex;
use crate::run_index::TaskRef;
use crate::scope::QueryScope;
use crate::{Error, History};

/// A dimension by which usage can be grouped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupDimension {
    /// A calendar day.
    Day,
    /// A week that starts on Monday, labeled with that date.
    Week,
    /// A calendar month.
    Month,
    /// A subscription's five-hour window, labeled with its start time.
    Window,
    /// The agent.
    #[serde(alias = "agent")]
    Source,
    /// The model name.
    Model,
    /// The project name.
    Project,
    /// The git branch.
    Branch,
    /// The session id.
    Session,
    /// The tool name.
    Tool,
    /// The role.
    Role,
    /// A dispatched run, excluding its nested runs.
    Run,
    /// The task id.
    Task,
    /// The user who pushed. Shared history only.
    User,
    /// The machine that pushed. Shared history only.
    Machine,
}

impl GroupDimension {
    /// The keys that the local history supports, with their names.
    pub const LOCAL_KEYS: [(&str, Self); 13] = [
        ("day", Self::Day),
        ("week", Self::Week),
        ("month", Self::Month),
        ("window", Self::Window),
        ("source", Self::Source),
        ("model", Self::Model),
        ("project", Self::Project),
        ("branch", Self::Branch),
        ("session", Self::Session),
        ("tool", Self::Tool),
        ("role", Self::Role),
        ("run", Self::Run),
        ("task", Self::Task),
    ];

    /// The keys that only the shared history supports, with their names.
    pub const SHARED_ONLY_KEYS: [(&str, Self); 2] =
        [("user", Self::User), ("machine", Self::Machine)];

    /// Returns the name that `--by` accepts.
    pub fn as_str(self) -> &'static str {
        Self::LOCAL_KEYS
            .iter()
            .chain(&Self::SHARED_ONLY_KEYS)
            .nth(self as usize)
            .expect("LOCAL_KEYS and SHARED_ONLY_KEYS list every grouping key")
            .0
    }

    /// Returns whether the key groups by time.
    pub fn is_period(self) -> bool {
        self.is_calendar() || self == Self::Window
    }

    /// Returns whether the key groups by day, week or month.
    pub fn is_calendar(self) -> bool {
        matches!(self, Self::Day | Self::Week | Self::Month)
    }

    /// Returns the label of the week, month or day that contains `date`.
    pub fn format_period(self, date: Date) -> String {
        match self {
            Self::Week => (date - date.weekday().to_monday_zero_offset().days()).to_string(),
            Self::Month => date.strftime("%Y-%m").to_string(),
            _ => date.to_string(),
        }
    }
}

impl std::str::FromStr for GroupDimension {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StringDeserializer::new(
            name.to_lowercase(),
        ))
    }
}

pub const NONE_LABEL: &str = "(none)";
const LABEL_SEPARATOR: char = '\0';

/// Returns `name`, or `(unknown)` if it is empty.
pub fn replace_empty_label(name: &str) -> &str {
    if name.is_empty() { "(unknown)" } else { name }
}

pub struct GroupLabeler<'s> {
    scope: &'s QueryScope<'s>,
    group_keys: &'s [GroupDimension],
    windows: UsageWindows,
    profiles: SessionAttributeIndex,
    /// The root directory of the current project.
    project: String,
}

impl<'s> GroupLabeler<'s> {
    pub fn new(
        history: &History,
        scope: &'s QueryScope,
        group_keys: &'s [GroupDimension],
    ) -> Result<Self, Error> {
        if let Some((name, _)) = GroupDimension::SHARED_ONLY_KEYS
            .iter()
            .find(|(_, key)| group_keys.contains(key))
        {
            return Err(Error::SharedOnlyGroupKey(name));
        }
        let windows = if group_keys.contains(&GroupDimension::Window) {
            UsageWindows::load(history, scope)?
        } else {
            UsageWindows::default()
        };
        let profiles = if group_keys.contains(&GroupDimension::Session)
            || group_keys.contains(&GroupDimension::Role)
        {
            history.load_profiles(scope)?
        } else if group_keys.contains(&GroupDimension::Run)
            || group_keys.contains(&GroupDimension::Task)
        {
            SessionAttributeIndex::from_runs(history.get_run_index(scope))
        } else {
            SessionAttributeIndex::default()
        };
        let project = history
            .environment
            .find_project_root()
            .to_string_lossy()
            .into_owned();
        Ok(Self {
            scope,
            group_keys,
            windows,
            profiles,
            project,
        })
    }

    pub fn needs_tools(&self) -> bool {
        self.group_keys.contains(&GroupDimension::Tool)
    }

    /// Returns whether the run-dependent labels of `session` are constant throughout `span`.
    pub fn has_constant_labels(&self, session: SessionId, span: &Range<i64>) -> bool {
        let is_by_run = self.group_keys.iter().any(|key| {
            matches!(
                key,
                GroupDimension::Role | GroupDimension::Run | GroupDimension::Task
            )
        });
        !(is_by_run && self.profiles.runs.has_run_boundary_within(session, span))
    }

    pub fn write_labels(&self, rollup_key: &RollupKey, tool: Option<NameId>, labels: &mut String) {
        let session = self.scope.get_session(rollup_key.session);
        let get_date = || {
            self.scope
                .zone
                .to_datetime(crate::dates::to_timestamp(rollup_key.time))
                .date()
        };
        let runs = &self.profiles.runs;
        let get_run = || runs.get_run_at(rollup_key.session, rollup_key.time);
        labels.clear();
        for key in self.group_keys {
            let mut push_label = |label: &dyn std::fmt::Display| {
                write!(labels, "{label}{LABEL_SEPARATOR}")
                    .expect("writing to a String cannot fail");
            };
            let mut push_name =
                |name: &str| push_label(&replace_empty_label(name).replace(LABEL_SEPARATOR, " "));
            match key {
                GroupDimension::Source => push_name(session.source.as_str()),
                GroupDimension::Model => push_name(self.scope.get_name(rollup_key.model)),
                GroupDimension::Project => {
                    push_name(session.project.as_deref().unwrap_or_default())
                }
                GroupDimension::Branch => push_name(self.scope.get_name(rollup_key.branch)),
                GroupDimension::Session => push_name(&session.name),
                GroupDimension::Tool => {
                    push_name(tool.map_or(NONE_LABEL, |tool| self.scope.get_name(tool)))
                }
                GroupDimension::Role => push_name(
                    self.profiles
                        .get_role_at(rollup_key.session, rollup_key.time)
                        .unwrap_or(NONE_LABEL),
                ),
                GroupDimension::Run => push_name(get_run().map_or(NONE_LABEL, |run| &run.id)),
                GroupDimension::Task => match get_run().and_then(|run| runs.get_task(run)) {
                    Some(TaskRef { id, project }) if project != self.project => {
                        push_name(&format!("{id} ({project})"))
                    }
                    task => push_name(task.map_or(NONE_LABEL, |task| task.id)),
                },
                GroupDimension::User | GroupDimension::Machine => unreachable!("rejected by `new`"),
                GroupDimension::Day | GroupDimension::Week | GroupDimension::Month => {
                    push_label(&key.format_period(get_date()))
                }
                GroupDimension::Window => {
                    let start = crate::dates::to_timestamp(
                        self.windows
                            .get_window_start(session.source, rollup_key.time),
                    );
                    push_label(&start.display_with_offset(self.scope.zone.to_offset(start)));
                }
            }
        }
        // Session ids are unique only per agent.
        if self.group_keys.contains(&GroupDimension::Session) {
            labels.push_str(session.source.as_str());
        }
    }

    pub fn build_group(&self, labels: &str, session: SessionId, usage: Usage) -> UsageGroup {
        let keys: Vec<_> = labels
            .split(LABEL_SEPARATOR)
            .take(self.group_keys.len())
            .map(str::to_owned)
            .collect();
        let session = self
            .group_keys
            .contains(&GroupDimension::Session)
            .then(|| self.profiles.build_session_detail(self.scope, session));
        UsageGroup::new(keys, session, usage)
    }
}

impl SessionAttributeIndex {
    pub fn build_session_detail(&self, scope: &QueryScope, id: SessionId) -> SessionDetail {
        let session = scope.get_session(id);
        SessionDetail {
            short_id: scope.get_short_id(id).to_owned(),
            source: session.source,
            parent: session.parent.clone(),
            role: self.get_latest_role(id).map(str::to_owned),
            project: session.project.clone(),
            title: self.get_title(id).map(str::to_owned),
        }
    }
}

/// Sorts `groups` level by level: periods chronologically, other labels by descending total cost.
pub fn sort_groups(groups: &mut [UsageGroup], group_keys: &[GroupDimension]) {
    let mut sums = foldhash::HashMap::<Vec<String>, (rowel_core::price::Usd, i64)>::default();
    for group in groups.iter() {
        for depth in 1..=group_keys.len() {
            let sum = sums.entry(group.keys[..depth].to_vec()).or_default();
            *sum = (
                sum.0 + group.usage.cost,
                sum.1 + group.usage.tokens.get_total(),
            );
        }
    }
    groups.sort_by_cached_key(|group| {
        let get_sort_weight = |index: usize| {
            (!group_keys[index].is_period()).then(|| Reverse(sums[&group.keys[..=index]]))
        };
        (0..group_keys.len())
            .map(|index| (get_sort_weight(index), group.keys[index].clone()))
            .collect::<Vec<_>>()
    });
}
