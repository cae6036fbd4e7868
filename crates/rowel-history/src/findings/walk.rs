//! Traverses the selected sessions, subagents first, because their edits justify a parent's
//! repeated commands.

use foldhash::{HashMap, HashSet};

use crate::ids::SessionId;
use crate::scope::QueryScope;

/// Calls `visit` with each selected session, its parent and the sorted times of its subagents'
/// edits.
///
/// `visit` returns the times of the session's own edits.
pub fn walk_sessions<E>(
    scope: &QueryScope,
    mut visit: impl FnMut(SessionId, Option<SessionId>, &[i64]) -> Result<Vec<i64>, E>,
) -> Result<(), E> {
    let mut delegated_edits = HashMap::<SessionId, Vec<i64>>::default();
    for (session, parent) in sort_subagents_first(scope) {
        let mut delegated = delegated_edits.remove(&session).unwrap_or_default();
        delegated.sort_unstable();
        let own_edits = visit(session, parent, &delegated)?;
        if let Some(parent) = parent {
            delegated_edits
                .entry(parent)
                .or_default()
                .extend(own_edits.into_iter().chain(delegated));
        }
    }
    Ok(())
}

/// Returns the selected sessions that overlap the time range, in post-order, each with its parent.
fn sort_subagents_first(scope: &QueryScope) -> Vec<(SessionId, Option<SessionId>)> {
    let children = scope.group_children_by_parent();
    let subagents: HashSet<_> = children.values().flatten().collect();
    // Subagents are also pushed, so that sessions in a parent cycle are visited.
    let mut pending: Vec<_> = scope
        .iter_selected_sessions()
        .map(|(id, _)| (id, None))
        .collect();
    pending.sort_by_key(|(id, _)| !subagents.contains(id));
    let mut order = Vec::new();
    let mut visited = HashSet::default();
    while let Some((id, parent)) = pending.pop() {
        if visited.insert(id) {
            order.push((id, parent));
            pending.extend(
                children
                    .get(&id)
                    .into_iter()
                    .flatten()
                    .map(|&child| (child, Some(id))),
            );
        }
    }
    order.retain(|&(id, _)| {
        scope
            .get_session(id)
            .ended
            .is_none_or(|ended| ended >= scope.span.start)
    });
    order.reverse();
    order
}
