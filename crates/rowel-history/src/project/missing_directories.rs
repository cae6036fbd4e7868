//! Finds the project of a session whose directory could not be read when it was imported.

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::HashMap;
use sha2::{Digest, Sha256};

use super::get_project_name;

/// Directories under a home that hold worktrees, and the index of the component that names the
/// project.
const CENTRAL_WORKTREE_DIRECTORIES: [(&str, usize); 9] = [
    ("/.claude-worktrees/", 0),
    ("/.codex/worktrees/", 1),
    ("/.cursor/worktrees/", 0),
    ("/.grok/worktrees/", 0),
    ("/.superset/worktrees/", 0),
    ("/.t3/worktrees/", 0),
    ("/.windsurf/worktrees/", 0),
    ("/.roborev/ci-worktrees/", 0),
    ("/conductor/workspaces/", 0),
];
/// What follows a checkout's path in the path of one of its worktrees.
const ADJACENT_WORKTREE_DIRECTORIES: [&str; 10] = [
    "/.claude/worktrees/",
    "/.codex/worktrees/",
    "/.cursor/worktrees/",
    "/.gemini/worktrees/",
    "/.worktrees/",
    "/.worktree/",
    "/.conductor/",
    ".worktrees/",
    "-worktrees/",
    "__worktrees/",
];

/// The fields of a session that [`resolve_missing_directories`] reads and updates.
pub struct SessionProject<'a> {
    pub cwd: &'a mut Option<String>,
    pub project: &'a mut Option<String>,
}

/// The main checkout, as inferred from the path of a worktree.
#[derive(Debug, PartialEq)]
enum CheckoutReference<'a> {
    Path(&'a str),
    /// Only the checkout's last component is known. `directory` holds its worktrees.
    Name {
        directory: &'a str,
        name: &'a str,
    },
}

fn find_checkout<'a>(cwd: &'a str, home: &Path) -> Option<CheckoutReference<'a>> {
    let is_home = |path: &str| {
        let parent = path.rsplit_once('/').map(|(parent, _)| parent);
        Path::new(path) == home || path == "/root" || matches!(parent, Some("/home" | "/Users"))
    };
    for (marker, index) in CENTRAL_WORKTREE_DIRECTORIES {
        if let Some((prefix, rest)) = cwd.split_once(marker).filter(|(prefix, _)| is_home(prefix)) {
            let directory = &cwd[..prefix.len() + marker.len()];
            return Some(CheckoutReference::Name {
                directory,
                name: rest.split('/').nth(index)?,
            });
        }
    }
    let end = ADJACENT_WORKTREE_DIRECTORIES
        .iter()
        .filter_map(|marker| cwd.find(marker))
        .min()?;
    Some(&cwd[..end])
        .filter(|path| !path.is_empty() && !is_home(path))
        .map(CheckoutReference::Path)
}

/// Returns the name that older versions of Gemini CLI give to the log directory of `cwd`.
pub fn hash_directory(cwd: &str) -> String {
    Sha256::digest(cwd)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn is_directory_hash(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Resolves each project that is only a directory or its hash, using the directories of the other
/// sessions.
pub fn resolve_missing_directories(sessions: &mut [SessionProject], home: &Path) {
    resolve_hashes(sessions);
    // Each directory with its project, which is the directory itself if nothing else is known.
    let mut projects = HashMap::<String, String>::default();
    for session in sessions.iter() {
        if let (Some(cwd), Some(project)) = (&*session.cwd, &*session.project)
            && (project != cwd || !projects.contains_key(cwd))
        {
            projects.insert(cwd.clone(), project.clone());
        }
    }
    let mut by_name = HashMap::<_, BTreeSet<_>>::default();
    for (cwd, project) in projects
        .iter()
        .filter(|(cwd, _)| find_checkout(cwd, home).is_none())
    {
        for path in [cwd, project] {
            by_name
                .entry(path.rsplit('/').next().unwrap_or_default())
                .or_default()
                .insert(project);
        }
    }
    let find_project = |cwd: &str| match find_checkout(cwd, home) {
        Some(CheckoutReference::Path(path)) => projects
            .get(path)
            .cloned()
            .unwrap_or_else(|| get_project_name(path)),
        Some(CheckoutReference::Name { directory, name }) => {
            match by_name.get(name).filter(|candidates| candidates.len() == 1) {
                Some(candidates) => candidates.iter().copied().cloned().collect(),
                None => format!("{directory}{name}"),
            }
        }
        None => cwd.to_owned(),
    };
    let resolved: HashMap<_, _> = projects
        .iter()
        .map(|(cwd, project)| {
            (
                cwd,
                if project == cwd {
                    find_project(cwd)
                } else {
                    project.clone()
                },
            )
        })
        .collect();
    for session in sessions
        .iter_mut()
        .filter(|session| session.project == session.cwd)
    {
        *session.project = session.cwd.as_ref().map(|cwd| resolved[cwd].clone());
    }
}

fn resolve_hashes(sessions: &mut [SessionProject]) {
    let has_hash =
        |session: &SessionProject| session.project.as_deref().is_some_and(is_directory_hash);
    if !sessions.iter().any(has_hash) {
        return;
    }
    let directories: BTreeSet<_> = sessions
        .iter()
        .filter_map(|session| session.cwd.clone())
        .collect();
    let by_hash: HashMap<_, _> = directories
        .into_iter()
        .map(|cwd| (hash_directory(&cwd), cwd))
        .collect();
    for session in sessions.iter_mut().filter(|session| has_hash(session)) {
        if let Some(cwd) = session.project.as_ref().and_then(|hash| by_hash.get(hash)) {
            *session.project = Some(get_project_name(cwd));
            *session.cwd = Some(cwd.clone());
        }
    }
}
