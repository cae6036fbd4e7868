//! Finds the logs that may belong to some sessions, without a walk over the agent's other logs.
//!
//! A container is a directory whose entries are named after sessions, such as the directory of one
//! project or of one day. Only the containers that hold one of the sessions are listed repeatedly.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashSet;
use jiff::Timestamp;
use rowel_agents::paths::{expand_pattern, get_file_name, get_file_stem, list_directory};
use rowel_agents::{LogEntryKind, get_definition};
use rowel_core::Agent;

use crate::import::walk_root;
use crate::readers::strip_compression_suffix;

/// File times can lag the clock by a scheduler tick, and some file systems store whole seconds.
const FILE_TIME_TOLERANCE_MS: i64 = 2_000;
/// The length of the id prefix with which the name of a Gemini CLI log ends.
const SHORT_ID_BYTES: usize = 8;

/// Where an agent keeps its logs. The patterns are relative to a log root, which is `.`.
pub struct LogLayout {
    containers: &'static [&'static str],
    /// The databases that hold many sessions. A root that is a file is one too.
    shared_logs: &'static [&'static str],
    /// Whether a subagent's log is beside its parent's, so that only its content names the parent.
    has_sibling_subagents: bool,
    /// Whether the agent reports its session id only when it exits.
    pub reports_session_late: bool,
}

impl LogLayout {
    pub fn from_agent(agent: Agent) -> Self {
        let (containers, shared_logs, has_sibling_subagents): (&[_], &[_], _) = match agent {
            Agent::Claude => (&["*"], &[], false),
            Agent::Codex => (&["*/*/*"], &[], true),
            Agent::Gemini => (&["*/chats"], &[], false),
            Agent::Pi | Agent::Omp => (&["*", "."], &[], false),
            Agent::Dsh | Agent::Grok => (&["*"], &[], true),
            Agent::Antigravity => (&["."], &[], true),
            Agent::OpenCode => (&["storage/message"], &["opencode*"], true),
            Agent::OpenClaw => (&["*/sessions"], &["*/agent/openclaw-agent.sqlite"], false),
        };
        Self {
            containers,
            shared_logs,
            has_sibling_subagents,
            reports_session_late: agent == Agent::Grok,
        }
    }
}

/// Why a log is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogRelation {
    /// Its path has the id of a followed session.
    Named,
    /// It holds every session of an account.
    Shared,
    /// It was created beside a followed log, so it may be a subagent's.
    Sibling,
}

/// Which containers a search lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SearchScope {
    /// Those that have gained an entry since the start, as that of a new session has.
    Modified,
    /// All of them, newest first, until the session is found.
    All,
}

pub struct LogLocator {
    agent: Agent,
    pub layout: LogLayout,
    roots: Vec<PathBuf>,
    /// The earliest time of a file that was created during the run, in Unix milliseconds.
    min_file_time: i64,
    /// The containers to list, each with its modification time if its last listing is still valid.
    containers: BTreeMap<PathBuf, Option<SystemTime>>,
    /// The entries of containers that are logs, or directories of logs.
    entries: BTreeMap<PathBuf, LogRelation>,
    /// The entries of containers that predate the run.
    old_entries: HashSet<PathBuf>,
}

impl LogLocator {
    /// `start` is the start of the agent's first attempt, in Unix milliseconds.
    pub fn new(agent: Agent, roots: Vec<PathBuf>, start: i64) -> Self {
        Self {
            agent,
            layout: LogLayout::from_agent(agent),
            roots,
            min_file_time: start - FILE_TIME_TOLERANCE_MS,
            containers: BTreeMap::new(),
            entries: BTreeMap::new(),
            old_entries: HashSet::default(),
        }
    }

    /// Returns the roots that exist. Accounts may share one through a link.
    fn list_roots(&self) -> BTreeSet<PathBuf> {
        let roots = self.roots.iter();
        roots.filter_map(|root| root.canonicalize().ok()).collect()
    }

    fn expand_patterns(&self, patterns: &[&str]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for root in self.list_roots() {
            for pattern in patterns {
                paths.extend(expand_pattern(&root, pattern));
            }
        }
        paths
    }

    /// Adds the containers with an entry of `session`, and the shared logs. Returns whether such a
    /// container exists. Without a `session`, adds every container in `scope`.
    pub fn search_session(&mut self, session: Option<&str>, scope: SearchScope) -> bool {
        let classify_entry = get_definition(self.agent).history.classify_log_entry;
        let mut shared_logs = self.expand_patterns(self.layout.shared_logs);
        shared_logs.retain(|path| classify_entry(path, false) == LogEntryKind::Log);
        shared_logs.extend(self.list_roots().into_iter().filter(|root| root.is_file()));
        (self.entries).extend((shared_logs.into_iter()).map(|path| (path, LogRelation::Shared)));

        let mut containers: Vec<_> = (self.expand_patterns(self.layout.containers).into_iter())
            .filter_map(|path| {
                let metadata = path.metadata().ok().filter(|entry| entry.is_dir())?;
                Some((to_milliseconds(metadata.modified().ok()?), path))
            })
            .filter(|(time, _)| scope == SearchScope::All || *time >= self.min_file_time)
            .collect();
        containers.sort_unstable_by(|left, right| right.cmp(left));
        let mut is_found = false;
        for (time, container) in containers {
            if is_found && time < self.min_file_time {
                break;
            }
            let has_entry = |session| {
                (list_directory(&container).iter()).any(|entry| is_named_after(entry, session))
            };
            if session.is_none_or(has_entry) {
                is_found = session.is_some();
                self.containers.insert(container, None);
            }
        }
        is_found
    }

    /// Makes the next call of [`Self::list_logs`] list every container, as a new session requires.
    pub fn invalidate_listings(&mut self) {
        for modified in self.containers.values_mut() {
            *modified = None;
        }
    }

    /// Returns the logs of `sessions`, and the logs that may hold their subagents.
    pub fn list_logs(
        &mut self,
        sessions: &HashSet<String>,
        now: i64,
    ) -> Vec<(PathBuf, LogRelation)> {
        self.add_current_containers();
        for container in self.list_changed_containers(now) {
            for entry in list_directory(&container) {
                self.add_entry(entry, sessions);
            }
        }
        let classify_entry = get_definition(self.agent).history.classify_log_entry;
        let mut logs = Vec::new();
        for (entry, &relation) in &self.entries {
            if entry.is_dir() {
                walk_root(self.agent, entry, None, &mut Vec::new(), |log| {
                    logs.push((log.into_path(), relation))
                });
            } else if relation == LogRelation::Shared
                || entry.is_file()
                    && classify_entry(strip_compression_suffix(entry), false) == LogEntryKind::Log
            {
                logs.push((entry.clone(), relation));
            }
        }
        logs
    }

    /// Adds the containers that a new log is in, although its session's first log is not: that of
    /// the current day, or a root that is a container itself.
    fn add_current_containers(&mut self) {
        if !self.layout.has_sibling_subagents {
            return;
        }
        let containers = match self.agent {
            Agent::Codex => (self.list_roots().into_iter())
                .filter_map(|root| {
                    (0..3).try_fold(root, |directory, _| {
                        (list_directory(&directory).into_iter()).rfind(|entry| entry.is_dir())
                    })
                })
                .collect(),
            Agent::Antigravity => self.expand_patterns(self.layout.containers),
            _ => Vec::new(),
        };
        for container in containers {
            self.containers.entry(container).or_default();
        }
    }

    fn list_changed_containers(&mut self, now: i64) -> Vec<PathBuf> {
        let mut changed = Vec::new();
        for (container, listed) in &mut self.containers {
            let modified = container.metadata().and_then(|entry| entry.modified()).ok();
            if listed.is_none() || *listed != modified {
                // A second change within the resolution of file times would leave the time as it is.
                *listed =
                    modified.filter(|&time| to_milliseconds(time) < now - FILE_TIME_TOLERANCE_MS);
                changed.push(container.clone());
            }
        }
        changed
    }

    fn add_entry(&mut self, entry: PathBuf, sessions: &HashSet<String>) {
        if (sessions.iter()).any(|session| is_named_after(&entry, session)) {
            self.entries.insert(entry, LogRelation::Named);
            return;
        }
        if !self.layout.has_sibling_subagents
            || self.entries.contains_key(&entry)
            || self.old_entries.contains(&entry)
        {
            return;
        }
        let created = (entry.metadata()).and_then(|entry| entry.created().or(entry.modified()));
        if created.is_ok_and(|time| to_milliseconds(time) >= self.min_file_time) {
            self.entries.insert(entry, LogRelation::Sibling);
        } else {
            self.old_entries.insert(entry);
        }
    }
}

/// Returns whether the name of `entry`, without its extensions, is `session` or ends with it.
fn is_named_after(entry: &Path, session: &str) -> bool {
    let stem = get_file_stem(entry);
    let ends_with = |id| {
        (stem.strip_suffix(id)).is_some_and(|rest| rest.is_empty() || rest.ends_with(['-', '_']))
    };
    get_file_name(entry) == session
        || ends_with(session)
        || stem.starts_with("session-") && session.get(..SHORT_ID_BYTES).is_some_and(ends_with)
}

fn to_milliseconds(time: SystemTime) -> i64 {
    Timestamp::try_from(time).map_or(0, Timestamp::as_millisecond)
}
