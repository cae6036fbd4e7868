//! Selects the remote and the base of a pull request, and takes over what others have pushed.

use std::path::Path;

use rowel_git::{ObjectId, Repository};

use crate::Result;
use crate::github::GitHubError;

const DEFAULT_REMOTE: &str = "origin";

/// Where a feature's branch is pushed, and where its base is.
pub struct Remotes {
    pub push_remote: String,
    pub base_remote: String,
    /// The name that the local base branch has on `base_remote`.
    pub base_branch: Option<String>,
    /// `OWNER/NAME` of `push_remote`, if other remotes exist, so that it may be a fork.
    pub fork_candidate: Option<String>,
}

/// Returns `OWNER/NAME` of an HTTP or SSH URL.
fn parse_repository_name(url: &str) -> Option<String> {
    let path = url.trim_end_matches('/').trim_end_matches(".git");
    let mut segments = path.rsplit(['/', ':']);
    let name = segments.next()?;
    let owner = segments.next()?;
    url.contains(':').then(|| format!("{owner}/{name}"))
}

impl Remotes {
    /// Selects the remote as `git push` would on `local_base`, unless one is `requested`.
    pub async fn select(
        repository: &Repository,
        branch: &str,
        local_base: Option<&str>,
        requested: Option<&str>,
    ) -> Result<Self> {
        let git = &repository.git;
        let remotes = git.command("remote").run().await?.to_text();
        let remotes: Vec<_> = remotes.lines().map(str::to_owned).collect();
        let get_config = async |key: String| {
            let output = git.command("config --get").arg(key).run_predicate().await?;
            Ok::<_, rowel_git::Error>(output.is_success.then(|| output.to_text()))
        };
        let base = local_base.unwrap_or("HEAD");
        // The upstream may be another local branch.
        let upstream_remote = get_config(format!("branch.{base}.remote"))
            .await?
            .filter(|name| remotes.contains(name));
        let upstream_branch = get_config(format!("branch.{base}.merge"))
            .await?
            .filter(|_| upstream_remote.is_some())
            .and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned()));
        let push_remote = (requested.map(str::to_owned))
            .or(get_config(format!("branch.{branch}.pushRemote")).await?)
            .or(get_config(format!("branch.{base}.pushRemote")).await?)
            .or(get_config("remote.pushDefault".into()).await?)
            .or(upstream_remote.clone())
            .or(remotes.first().filter(|_| remotes.len() == 1).cloned())
            .unwrap_or(DEFAULT_REMOTE.into());
        if !remotes.contains(&push_remote) {
            let name = push_remote;
            return Err(GitHubError::UnknownRemote { name, remotes }.into());
        }
        let get_url = git.command("remote get-url --push --").arg(&push_remote);
        let url = get_url.run().await?.to_text();
        Ok(Self {
            base_remote: upstream_remote.unwrap_or(push_remote.clone()),
            base_branch: upstream_branch.or(local_base.map(str::to_owned)),
            fork_candidate: parse_repository_name(&url).filter(|_| remotes.len() > 1),
            push_remote,
        })
    }
}

/// Returns the id of the tip of `branch` on `remote`, or `None` if it does not exist.
pub async fn find_remote_tip(
    repository: &Repository,
    remote: &str,
    branch: &str,
) -> Result<Option<String>> {
    let reference = format!("refs/heads/{branch}");
    let list = repository
        .git
        .command("ls-remote --")
        .args([remote, &reference]);
    let listing = list.run().await?.to_text();
    let mut entries = listing.lines().filter_map(|line| line.split_once('\t'));
    Ok(entries
        .find(|(_, name)| *name == reference)
        .map(|(id, _)| id.to_owned()))
}

/// Returns the commit with the hexadecimal `id`, or `None` if the repository lacks it.
pub async fn find_commit(repository: &Repository, id: &str) -> Result<Option<ObjectId>> {
    Ok(repository
        .git
        .resolve_revision(&format!("{id}^{{commit}}"))
        .await?)
}

/// A feature's branch on its remote.
pub struct RemoteBranch<'r> {
    pub repository: &'r Repository,
    pub remote: &'r str,
    pub branch: &'r str,
    /// The feature's file, from the repository's root. Another feature of the same id has another.
    pub feature_path: &'r Path,
}

impl RemoteBranch<'_> {
    /// Fetches the branch if it has unknown commits. Returns its tip, or `None` if it does not exist.
    pub async fn fetch_tip(&self) -> Result<Option<ObjectId>> {
        let Some(id) = find_remote_tip(self.repository, self.remote, self.branch).await? else {
            return Ok(None);
        };
        if let Some(commit) = find_commit(self.repository, &id).await? {
            return Ok(Some(commit));
        }
        let fetch = self.repository.git.command(
            "fetch --quiet --no-tags --no-prune --no-write-fetch-head --no-recurse-submodules --no-auto-maintenance --",
        );
        let reference = format!("refs/heads/{}", self.branch);
        fetch.args([self.remote, &reference]).run().await?;
        find_commit(self.repository, &id).await
    }

    /// Returns the commit at which both branches should be: it can be pushed without force.
    ///
    /// `pushed` is the remote's tip after the last push.
    pub async fn combine_tips(
        &self,
        local_tip: &ObjectId,
        remote_tip: &ObjectId,
        pushed: Option<&ObjectId>,
    ) -> Result<ObjectId> {
        let git = &self.repository.git;
        let mut is_rewritten = false;
        let mut restores_dropped_commits = false;
        if let Some(pushed) = pushed
            && !git.is_ancestor(pushed, remote_tip).await?
        {
            is_rewritten = true;
            restores_dropped_commits = git.is_ancestor(remote_tip, pushed).await?
                && git.is_ancestor(pushed, local_tip).await?;
        }
        if git.is_ancestor(remote_tip, local_tip).await? && !restores_dropped_commits {
            return Ok(local_tip.clone());
        }
        let (remote, branch) = (self.remote.to_owned(), self.branch.to_owned());
        if git
            .read_file(remote_tip, self.feature_path)
            .await?
            .is_none()
        {
            return Err(GitHubError::ForeignBranch(format!("{remote}/{branch}")).into());
        }
        if is_rewritten && pushed != Some(local_tip) {
            return Err(GitHubError::BranchRewritten { remote, branch }.into());
        }
        if is_rewritten || git.is_ancestor(local_tip, remote_tip).await? {
            return Ok(remote_tip.clone());
        }
        let merge = git.command("merge-tree --write-tree --name-only --no-messages");
        let output = merge.args([local_tip, remote_tip]).run_predicate().await?;
        let text = output.to_text();
        let mut lines = text.lines();
        match git
            .resolve_revision(lines.next().unwrap_or_default())
            .await?
        {
            Some(tree) if output.is_success => {
                let message = format!("Merge {remote}/{branch} into {branch}");
                Ok(git
                    .create_commit(&tree, &[local_tip, remote_tip], &message)
                    .await?)
            }
            _ => Err(crate::Error::from(GitHubError::BranchConflict {
                remote,
                branch,
                paths: lines.map(str::to_owned).collect(),
            })),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_owner_and_name_in_each_form_of_url() {
        for url in [
            "https://github.com/ada/shop",
            "https://token@github.com/ada/shop.git/",
            "git@work:ada/shop.git",
            "ssh://git@github.com:22/ada/shop.git",
        ] {
            assert_eq!(
                parse_repository_name(url).as_deref(),
                Some("ada/shop"),
                "{url}"
            );
        }
        assert_eq!(parse_repository_name("/srv/ada/shop.git"), None);
    }
}
