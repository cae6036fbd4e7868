//! Derives project names. A project is named by its git remote, or else by its directory.

mod missing_directories;

use std::fs;
use std::path::{Path, PathBuf};

pub use self::missing_directories::{
    SessionProject, hash_directory, is_directory_hash, resolve_missing_directories,
};

/// A file in the parent directory of rowel's workspaces that holds their project's path. It is kept
/// when they are deleted.
pub const PROJECT_LINK_FILE: &str = ".rowel-project";

/// Returns the name of the project that contains `cwd`. Clones and worktrees of a repository get
/// the same name.
pub fn get_project_name(cwd: &str) -> String {
    let read_link_file =
        |directory: &Path| fs::read_to_string(directory.join(PROJECT_LINK_FILE)).ok();
    let linked_project = Path::new(cwd)
        .ancestors()
        .filter(|directory| directory.is_absolute())
        .find_map(read_link_file);
    let cwd = linked_project.as_deref().unwrap_or(cwd);
    let mut ancestors = Path::new(cwd)
        .ancestors()
        .filter(|directory| directory.is_absolute());
    let Some((root, git_directory)) =
        ancestors.find_map(|directory| Some((directory, find_git_directory(directory)?)))
    else {
        return cwd.to_owned();
    };
    let config = fs::read_to_string(git_directory.join("config")).unwrap_or_default();
    let checkout = if git_directory.ends_with(".git") {
        git_directory.parent().unwrap_or(root)
    } else {
        root
    };
    find_remote_url(&config).map_or_else(
        || checkout.to_string_lossy().into_owned(),
        normalize_remote_url,
    )
}

/// Returns the git directory of the checkout at `directory`; for a worktree, that of its main
/// checkout.
fn find_git_directory(directory: &Path) -> Option<PathBuf> {
    let dot_git = directory.join(".git");
    let metadata = dot_git.metadata().ok()?;
    if !metadata.is_file() {
        return metadata.is_dir().then_some(dot_git);
    }
    let worktree_git_directory = directory.join(
        fs::read_to_string(&dot_git)
            .ok()?
            .strip_prefix("gitdir:")?
            .trim(),
    );
    let common = fs::read_to_string(worktree_git_directory.join("commondir")).unwrap_or_default();
    worktree_git_directory
        .join(common.trim())
        .canonicalize()
        .ok()
}

/// Returns the URL of `origin`, else of the first remote.
fn find_remote_url(config: &str) -> Option<&str> {
    let urls = config.split("[remote ").skip(1).filter_map(|section| {
        let mut settings = section
            .lines()
            .skip(1)
            .take_while(|line| !line.starts_with('['));
        let url = settings.find_map(|line| {
            line.trim()
                .strip_prefix("url")?
                .trim_start()
                .strip_prefix('=')
        })?;
        Some((!section.starts_with("\"origin\""), url.trim()))
    });
    urls.min_by_key(|(is_other, _)| *is_other)
        .map(|(_, url)| url)
}

/// Returns `host/owner/repo` for any form of `url`, without credentials.
pub fn normalize_remote_url(url: &str) -> String {
    let url = url.trim_matches('"');
    if let Some(path) = parse_local_remote(url) {
        return path
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .to_owned();
    }
    let (has_scheme, rest) = url
        .split_once("://")
        .map_or((false, url), |(_, rest)| (true, rest));
    // An @ in a query does not end the credentials.
    let ends_in_host = |authority: &str| authority.contains('@') || !authority.contains(':');
    let query = rest.find('?').filter(|&query| {
        rest[..query]
            .split_once('/')
            .is_some_and(|(start, _)| ends_in_host(start))
    });
    let rest = &rest[..query.unwrap_or(rest.len())];
    let rest = rest.rsplit_once('@').map_or(rest, |(_, rest)| rest);
    let rest = rest
        .split(['?', '#'])
        .next()
        .unwrap_or(rest)
        .trim_end_matches('/')
        .trim_end_matches(".git");
    match rest.split_once(':') {
        Some((host, port_and_path)) if has_scheme => {
            format!(
                "{host}{}",
                port_and_path.trim_start_matches(|c: char| c.is_ascii_digit())
            )
        }
        Some((host, path)) => format!("{host}/{}", path.trim_start_matches('/')),
        None => rest.to_owned(),
    }
}

/// Returns the path of a local remote, in a form that cannot be mistaken for a host name.
fn parse_local_remote(url: &str) -> Option<String> {
    if let Some(rest) = url.strip_prefix("file://") {
        return Some(format!("/{}", rest.trim_start_matches('/')));
    }
    let first = url.split_once('/')?.0;
    match url.starts_with(['/', '.', '~']) {
        true => Some(url.to_owned()),
        false => (!first.contains([':', '.'])).then(|| format!("./{url}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remote_url_forms_normalize_to_same_name() {
        for url in [
            "git@example.com:dev/shop.git",
            "https://dev:hunter2@example.com/dev/shop/",
            "ssh://git@example.com:2222/dev/shop.git",
            "https://example.com/dev/shop.git?login=dev@corp:hunter2",
            "https://dev:hun/t?r@2@example.com/dev/shop",
            "example.com/dev/shop",
        ] {
            assert_eq!(normalize_remote_url(url), "example.com/dev/shop");
        }
    }

    #[test]
    fn worktree_and_subdirectory_resolve_to_repository() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        };
        write(
            "shop/.git/config",
            "[remote \"fork\"]\n url = a:b\n[remote \"origin\"]\n\turl = git@host:shop.git\n",
        );
        write("shop/.git/worktrees/fix/commondir", "../..\n");
        write("fix/.git", "gitdir: ../shop/.git/worktrees/fix\n");
        write(
            &format!("workspaces/{PROJECT_LINK_FILE}"),
            root.path().join("shop").to_str().unwrap(),
        );
        write("workspaces/A-0001/.git/config", "");
        for cwd in [
            "shop/src/gone",
            "fix",
            "workspaces/A-0001",
            "workspaces/removed",
        ] {
            assert_eq!(
                get_project_name(root.path().join(cwd).to_str().unwrap()),
                "host/shop"
            );
        }
    }
}
