//! Orders tasks by their dependencies.

use super::ImportError;

/// Returns `indexes` in their order, except that each follows those of `dependencies[index]` that
/// are in `indexes`. `format_id` names the tasks of a cycle.
pub fn sort_by_dependencies(
    indexes: &[usize],
    dependencies: &[Vec<usize>],
    format_id: impl Fn(usize) -> String,
) -> Result<Vec<usize>, ImportError> {
    let mut is_pending = vec![false; dependencies.len()];
    for &index in indexes {
        is_pending[index] = true;
    }
    let mut sorted = Vec::new();
    for &root in indexes {
        let mut path = Vec::from_iter(is_pending[root].then_some(root));
        while let Some(&index) = path.last() {
            let Some(&next) = dependencies[index].iter().find(|&&next| is_pending[next]) else {
                is_pending[index] = false;
                sorted.push(index);
                path.pop();
                continue;
            };
            if let Some(start) = path.iter().position(|&visited| visited == next) {
                let cycle = path[start..].iter().copied().chain([next]);
                return Err(ImportError::Cycle(cycle.map(format_id).collect()));
            }
            path.push(next);
        }
    }
    Ok(sorted)
}

/// Returns the distinct positions in `order` of those `indexes` that it has, in ascending order.
pub fn list_positions(order: &[usize], indexes: &[usize]) -> Vec<usize> {
    (0..order.len())
        .filter(|&position| indexes.contains(&order[position]))
        .collect()
}
