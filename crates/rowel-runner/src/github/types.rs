//! The JSON that `gh` prints.

use serde::{Deserialize, Serialize};

/// An issue or a pull request, as its URL identifies it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ItemAddress {
    pub host: String,
    pub owner: String,
    pub repository: String,
    pub number: u64,
}

impl ItemAddress {
    /// Parses `https://HOST/OWNER/REPOSITORY/KIND/NUMBER`.
    pub fn parse(url: &str) -> Option<Self> {
        let (_, path) = url.split_once("://")?;
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:/".contains(&byte);
        let [host, owner, repository, _, number] = *path.split('/').collect::<Vec<_>>() else {
            return None;
        };
        path.bytes().all(is_allowed).then_some(Self {
            host: host.into(),
            owner: owner.into(),
            repository: repository.into(),
            number: number.parse().ok()?,
        })
    }
}

/// A GitHub issue.
#[derive(Debug, Deserialize)]
pub struct Issue {
    /// The title.
    pub title: String,
    /// The description, without the comments.
    #[serde(default)]
    pub body: String,
    /// The address of its page.
    #[serde(default)]
    pub url: String,
    /// `OPEN` or `CLOSED`.
    #[serde(default)]
    pub state: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RepositoryDetails {
    pub name_with_owner: String,
    pub default_branch_ref: Option<BranchReference>,
}

#[derive(Debug, Deserialize)]
pub struct BranchReference {
    pub name: String,
}

/// The state of a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all(serialize = "lowercase", deserialize = "UPPERCASE"))]
pub enum PullRequestState {
    /// It is open, or a draft.
    Open,
    /// It was closed without a merge.
    Closed,
    /// It was merged.
    Merged,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Account {
    #[serde(default)]
    pub login: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: PullRequestState,
    #[serde(default)]
    pub body: String,
    #[serde(default)]
    pub is_draft: bool,
    #[serde(default)]
    pub base_ref_name: String,
    #[serde(default)]
    pub head_ref_oid: String,
    #[serde(default)]
    pub is_cross_repository: bool,
    pub head_repository_owner: Option<Account>,
}

/// What has happened on a pull request.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullRequestActivity {
    pub state: PullRequestState,
    #[serde(default)]
    pub head_ref_oid: String,
    /// The checks of the head commit.
    pub status_check_rollup: Option<Vec<StatusCheck>>,
    pub reviews: Option<Vec<Comment>>,
    pub comments: Option<Vec<Comment>>,
}

/// A check run, or a commit status of an external service.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StatusCheck {
    #[serde(alias = "context")]
    pub name: String,
    /// Empty for a commit status.
    status: String,
    #[serde(alias = "state")]
    conclusion: String,
    #[serde(alias = "targetUrl")]
    pub details_url: String,
    pub workflow_name: String,
    /// In RFC 3339, so that the text has the order of the time.
    pub started_at: String,
}

impl StatusCheck {
    /// False for a cancelled check, and for one that could not start: no code is at fault.
    pub fn has_failed(&self) -> bool {
        ["FAILURE", "TIMED_OUT", "ERROR"].contains(&&*self.conclusion)
    }

    /// False for a check that waits for a person, which may never end.
    pub fn is_running(&self) -> bool {
        ["QUEUED", "IN_PROGRESS"].contains(&&*self.status)
    }

    /// Returns the id of its job, if it ran on GitHub Actions.
    pub fn find_job_id(&self) -> Option<u64> {
        let (_, run_path) = self.details_url.split_once("/actions/runs/")?;
        let (_, job_path) = run_path.split_once("/job/")?;
        job_path.split(['?', '#', '/']).next()?.parse().ok()
    }
}

/// A review, a comment in the conversation, or a comment on a line.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Comment {
    pub id: String,
    /// `None` for a deleted account.
    pub author: Option<Account>,
    pub author_association: String,
    pub body: String,
    /// Empty for a comment in the conversation.
    pub state: String,
    pub is_minimized: bool,
    /// The diff up to the line of a line comment.
    pub diff_hunk: String,
}

/// The comments on one line or file.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReviewThread {
    pub is_resolved: bool,
    pub path: String,
    /// In the head commit. `None` for a whole file, and for a line that has changed since.
    pub line: Option<u64>,
    /// `LEFT` or `RIGHT`.
    pub diff_side: String,
    pub comments: Nodes<Comment>,
}

#[derive(Debug, Default, Deserialize)]
pub struct Nodes<T> {
    pub nodes: Vec<T>,
}
