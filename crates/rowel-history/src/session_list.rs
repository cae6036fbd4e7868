//! Lists root sessions, each with its share of the selected usage and waste.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use crate::ids::SessionId;
use crate::report::Waste;
use crate::scope::{QueryScope, collect_descendants};
use crate::transcript::SessionTree;
use crate::{Error, History, HistorySelection, Usage};

/// The sort order of a session list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionOrder {
    /// Most recently active first.
    LastActive,
    /// Highest selected waste first, then highest selected cost. Both include subagents.
    Costliest,
}

/// Restricts a session list to the sessions that contribute to one figure.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SessionFilter {
    /// Every session that is active in the selected time range.
    #[default]
    All,
    /// Only the usage of the model with this group label.
    Model(String),
    /// Only sessions with findings.
    Waste {
        /// The name of a finding kind, or `None` for all kinds.
        kind: Option<String>,
    },
}

/// A root session in a [`SessionPage`].
#[derive(Debug)]
pub struct SessionListEntry {
    /// The session and its subagents, with their usage at all times.
    pub tree: SessionTree,
    /// The selected usage of the session and its subagents.
    pub usage: Usage,
    /// The waste that [`SessionFilter::Waste`] selects; the default with another filter.
    pub waste: Waste,
}

/// One page of root sessions. The entries of all pages sum to the totals.
#[derive(Debug)]
pub struct SessionPage {
    /// The sessions of this page.
    pub entries: Vec<SessionListEntry>,
    /// The number of root sessions on all pages.
    pub total_count: usize,
    /// The sum of `usage` over all pages.
    pub total_usage: Usage,
    /// The sum of `waste` over all pages.
    pub total_waste: Waste,
}

struct RootSession {
    id: SessionId,
    ended: Option<i64>,
    usage: Usage,
    waste: Waste,
}

impl History {
    /// Returns one page of the root sessions that `selection` and `filter` match.
    ///
    /// `select_page` receives the total count and returns the index range of the page.
    pub fn list_sessions(
        &self,
        selection: &HistorySelection,
        filter: &SessionFilter,
        order: SessionOrder,
        select_page: impl FnOnce(usize) -> Range<usize>,
    ) -> Result<SessionPage, Error> {
        let mut scope = self.resolve_scope(selection)?;
        let children = scope.group_children_by_parent();
        let mut roots = self.load_root_sessions(&scope, &children, filter)?;
        roots.sort_by_key(|root| Reverse((root.ended, root.id)));
        if order == SessionOrder::Costliest {
            roots.sort_by_key(|root| {
                Reverse((root.waste, root.usage.cost, root.usage.tokens.get_total()))
            });
        }
        let range = select_page(roots.len());
        let page_roots = || roots.iter().skip(range.start).take(range.len());
        // Each profile costs a query, so load only those of the page.
        scope.retain_with_subagents(page_roots().map(|root| root.id).collect());
        let profiles = self.load_profiles(&scope)?;
        let build_entry = |root: &RootSession| {
            let visited = &mut HashSet::default();
            Ok(SessionListEntry {
                tree: self.build_session_tree(root.id, &scope, &profiles, &children, visited)?,
                usage: root.usage,
                waste: root.waste,
            })
        };
        Ok(SessionPage {
            entries: page_roots()
                .map(build_entry)
                .collect::<Result<_, Error>>()?,
            total_count: roots.len(),
            total_usage: roots.iter().map(|root| root.usage).sum(),
            total_waste: roots.iter().map(|root| root.waste).sum(),
        })
    }

    fn load_root_sessions(
        &self,
        scope: &QueryScope,
        children: &HashMap<SessionId, Vec<SessionId>>,
        filter: &SessionFilter,
    ) -> Result<Vec<RootSession>, Error> {
        let model = match filter {
            SessionFilter::Model(model) => Some(model.as_str()),
            _ => None,
        };
        let usages = self.sum_usage_by_session(scope, model)?;
        let mut wastes = HashMap::<SessionId, Waste>::default();
        if let SessionFilter::Waste { kind } = filter {
            for finding in self.build_report_for_scope(scope, 0)?.findings {
                if kind.as_ref().is_none_or(|kind| kind == finding.kind.name) {
                    *wastes.entry(finding.start.session).or_default() += finding.waste;
                }
            }
        }
        let mut roots = Vec::new();
        for (id, members) in partition_by_root(scope, children) {
            let usage: Usage = members
                .iter()
                .filter_map(|id| usages.get(id))
                .copied()
                .sum();
            let (started, ended) = self.get_session_time_range(id, scope)?;
            let is_listed = match filter {
                // A session without a response has no usage.
                SessionFilter::All => {
                    usage != Usage::default()
                        || [started.or(ended), ended]
                            .into_iter()
                            .any(|time| scope.span.contains(&time.or(started).unwrap_or(0)))
                }
                SessionFilter::Model(_) => usage != Usage::default(),
                SessionFilter::Waste { .. } => members.iter().any(|id| wastes.contains_key(id)),
            };
            if is_listed {
                let waste = members
                    .iter()
                    .filter_map(|id| wastes.get(id))
                    .copied()
                    .sum();
                roots.push(RootSession {
                    id,
                    ended,
                    usage,
                    waste,
                });
            }
        }
        Ok(roots)
    }
}

/// Assigns each selected session to exactly one root, and returns each root with its members.
fn partition_by_root(
    scope: &QueryScope,
    children: &HashMap<SessionId, Vec<SessionId>>,
) -> Vec<(SessionId, HashSet<SessionId>)> {
    let subagents: HashSet<_> = children.values().flatten().collect();
    let mut candidates: Vec<_> = scope.iter_selected_sessions().map(|(id, _)| id).collect();
    // A subagent becomes a root only if a cycle of parents makes it unreachable from all others.
    candidates.sort_by_key(|id| subagents.contains(id));
    let mut assigned = HashSet::default();
    let mut roots = Vec::new();
    for id in candidates {
        if !assigned.contains(&id) {
            let mut members = collect_descendants(children, vec![id]);
            members.retain(|&member| assigned.insert(member));
            roots.push((id, members));
        }
    }
    roots
}
