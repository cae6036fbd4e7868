//! Matches user-supplied names against candidates.

use crate::error::{Error, SelectionItemKind};

/// Returns the one of `projects` that equals `name` or, failing that, ends with it.
pub fn match_project_name<'p>(projects: &[&'p str], name: &'p str) -> Result<&'p str, Error> {
    if projects.contains(&name) {
        return Ok(name);
    }
    let candidates = find_projects_by_suffix(projects, name);
    require_single_match(SelectionItemKind::Project, name, candidates, |project| {
        project.to_string()
    })
}

/// Returns the `projects` whose last path components equal `name`, ignoring case.
pub fn find_projects_by_suffix<'p>(projects: &[&'p str], name: &str) -> Vec<&'p str> {
    let suffix = format!("/{}", name.trim_matches('/').to_lowercase());
    projects
        .iter()
        .copied()
        .filter(|project| format!("/{project}").to_lowercase().ends_with(&suffix))
        .collect()
}

/// Returns whether `id` starts with the non-empty `prefix`, ignoring ASCII case.
pub fn has_id_prefix(id: &str, prefix: &str) -> bool {
    !prefix.is_empty()
        && id
            .get(..prefix.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

/// Returns the only candidate for `name`. With several, the error lists each through `describe`.
pub fn require_single_match<T>(
    kind: SelectionItemKind,
    name: &str,
    mut candidates: Vec<T>,
    describe: impl Fn(&T) -> String,
) -> Result<T, Error> {
    if candidates.len() > 1 {
        let mut matches: Vec<_> = candidates.iter().map(describe).collect();
        matches.sort_unstable();
        return Err(Error::Ambiguous {
            kind,
            name: name.to_owned(),
            matches,
        });
    }
    candidates.pop().ok_or_else(|| Error::NoMatch {
        kind,
        name: name.to_owned(),
    })
}
