//! `rowel feature pr`: pushes a feature's branch, describes it in one pull request, and collects
//! the feedback on it.

mod body;
mod branch_tasks;
mod feedback;
mod markdown;
mod record;
mod remote;

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use rowel_core::format::pluralize;
use rowel_dispatch::Dispatcher;
use rowel_git::{ObjectId, Repository};
use rowel_plan::{Backlog, Feature, FeatureId};
use serde::Serialize;

use self::body::Description;
pub use self::feedback::Feedback;
use self::record::PullRequestRecord;
use self::remote::{RemoteBranch, Remotes, find_commit, find_remote_tip};
use crate::branch::{get_branch_name, read_base_branch};
use crate::github::{
    GitHubClient, GitHubError, ItemAddress, NewPullRequest, PullRequest, PullRequestState,
};
use crate::project_paths::ProjectPaths;
use crate::workspace::create_project_directory;
use crate::{Error, FeatureReview, ProgressCallback, ProgressEvent, Result};

/// It includes the user's `pre-push` hook, which may run tests.
const PUSH_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Which branch is proposed where.
#[derive(Clone, Debug)]
pub struct PullRequestTarget {
    /// The feature whose branch is pushed.
    pub feature: FeatureId,
    /// `None` selects the remote that `git push` would use on the base branch.
    pub remote: Option<String>,
    /// `None` selects the branch from which the feature started.
    pub base: Option<String>,
}

/// What was done to a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PullRequestAction {
    /// It was opened.
    Created,
    /// Its branch, description, base or draft state was changed.
    Updated,
    /// It was up to date, or is no longer open.
    Unchanged,
}

/// A feature's pull request.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PullRequestSummary {
    /// Its number.
    pub number: u64,
    /// The address of its page.
    pub url: String,
    /// Its latest known state.
    pub state: PullRequestState,
    /// Whether it is a draft.
    #[serde(rename = "draft")]
    pub is_draft: bool,
    /// The feature's branch.
    pub branch: String,
    /// The remote to which that is pushed.
    pub remote: String,
    /// The branch into which it is to be merged.
    pub base: String,
    /// What the last update did.
    pub action: PullRequestAction,
}

/// The result of one poll of a pull request.
pub struct PullRequestPoll {
    /// Its state.
    pub state: PullRequestState,
    /// Whether the local branch and the pull request have different tips.
    pub is_outdated: bool,
    /// Empty unless it is open.
    pub feedback: Vec<Feedback>,
}

/// Maintains the pull request of one feature. Only one can exist for a feature at a time.
pub struct PullRequestPublisher<'p> {
    client: GitHubClient,
    repository: Repository,
    paths: ProjectPaths,
    feature: Feature,
    branch: String,
    /// The local branch from which the feature started.
    local_base: Option<String>,
    requested_base: Option<String>,
    remotes: Remotes,
    record: PullRequestRecord,
    record_path: PathBuf,
    read_only_logins: HashSet<String>,
    reported_notes: HashSet<String>,
    on_progress: ProgressCallback<'p>,
    _lock: File,
}

impl<'p> PullRequestPublisher<'p> {
    /// Locks the feature's pull request, and selects its remote. Uses no network.
    pub async fn open(
        dispatcher: &Dispatcher,
        plan: &Backlog,
        target: &PullRequestTarget,
        on_progress: ProgressCallback<'p>,
    ) -> Result<Self> {
        let id = &target.feature;
        let feature = plan.get_feature(id)?.clone();
        let root = &plan.layout.root;
        let repository = Repository::discover(dispatcher.create_git_context(root)).await?;
        let branch = get_branch_name(id.as_str());
        if repository.get_branch_tip(&branch).await?.is_none() {
            return Err(GitHubError::NoBranch(id.clone()).into());
        }
        let environment = dispatcher.environment.with_cwd(root);
        let client = GitHubClient::new(&environment, &dispatcher.cancellation)?;
        let directory = create_project_directory(dispatcher, root)?;
        let lock_path = directory.join(format!("{id}.pull-request.lock"));
        let lock = File::create(&lock_path)
            .map_err(Error::map_io(format!("create {}", lock_path.display())))?;
        lock.try_lock().map_err(|error| match error {
            std::fs::TryLockError::WouldBlock => GitHubError::AlreadyPublishing(id.clone()).into(),
            error => Error::map_io(format!("lock {}", lock_path.display()))(error.into()),
        })?;
        let local_base = read_base_branch(&directory, id);
        let remotes = Remotes::select(
            &repository,
            &branch,
            local_base.as_deref(),
            target.remote.as_deref(),
        )
        .await?;
        let record_path = directory.join(format!("{id}.pull-request.json"));
        Ok(Self {
            paths: ProjectPaths {
                prefix: repository.prefix.clone(),
                layout: plan.layout.clone(),
            },
            record: PullRequestRecord::load(&record_path)?,
            requested_base: target.base.clone(),
            read_only_logins: HashSet::new(),
            reported_notes: HashSet::new(),
            _lock: lock,
            client,
            repository,
            feature,
            branch,
            local_base,
            remotes,
            record_path,
            on_progress,
        })
    }

    /// Pushes the branch, and opens or updates its pull request. `review` adds checks and costs.
    ///
    /// Does nothing if a closed or merged pull request has all of the branch's commits.
    pub async fn publish_branch(
        &mut self,
        review: Option<&FeatureReview>,
    ) -> Result<PullRequestSummary> {
        let details = self.client.get_repository().await?;
        let fork_owner = (self.remotes.fork_candidate.as_deref())
            .filter(|name| !name.eq_ignore_ascii_case(&details.name_with_owner))
            .and_then(|name| Some(name.split_once('/')?.0.to_owned()));
        let existing = self.find_pull_request(fork_owner.as_deref()).await?;
        let default_base = details.default_branch_ref.map(|branch| branch.name);
        let base = (self.requested_base.clone())
            .or(existing
                .as_ref()
                .map(|old| old.base_ref_name.clone())
                .filter(|name| !name.is_empty()))
            .or(self.remotes.base_branch.clone())
            .or(default_base)
            .unwrap_or_default();
        let mut summary = PullRequestSummary {
            number: existing.as_ref().map_or(0, |old| old.number),
            url: existing
                .as_ref()
                .map(|old| old.url.clone())
                .unwrap_or_default(),
            state: existing
                .as_ref()
                .map_or(PullRequestState::Open, |old| old.state),
            is_draft: existing.as_ref().is_some_and(|old| old.is_draft),
            branch: self.branch.clone(),
            remote: self.remotes.push_remote.clone(),
            base,
            action: PullRequestAction::Unchanged,
        };
        if summary.state != PullRequestState::Open {
            return Ok(summary);
        }
        if existing.is_none() {
            self.check_base(&summary.base, fork_owner.is_some()).await?;
        }
        let (tip, has_pushed) = self.push_branch().await?;
        if has_pushed {
            summary.action = PullRequestAction::Updated;
        }
        let tasks =
            branch_tasks::read_tasks(&self.repository, &self.paths, &tip, &self.feature.id).await?;
        let description = Description {
            feature: &self.feature,
            tasks: &tasks,
            review,
        };
        match existing {
            Some(old) => {
                self.update_pull_request(&old, &description, &mut summary)
                    .await?
            }
            None => {
                self.create_pull_request(fork_owner, &description, &mut summary)
                    .await?
            }
        }
        self.record.was_complete = Some(description.is_complete());
        self.record.save(&self.record_path)?;
        Ok(summary)
    }

    /// Reads the state of `pull_request`, and the feedback that has not been marked as handled.
    pub async fn poll_pull_request(
        &mut self,
        pull_request: &PullRequestSummary,
    ) -> Result<PullRequestPoll> {
        let activity = self.client.get_activity(&pull_request.url).await?;
        let mut poll = PullRequestPoll {
            state: activity.state,
            is_outdated: false,
            feedback: Vec::new(),
        };
        if activity.state == PullRequestState::Open {
            let address = ItemAddress::parse(&pull_request.url)
                .ok_or_else(|| GitHubError::InvalidOutput("gh pr list".into()))?;
            poll.is_outdated = activity.head_ref_oid != self.get_local_tip().await?.to_string();
            poll.feedback = self.list_new_feedback(&address, &activity).await?;
        }
        Ok(poll)
    }

    /// Reads the current state of `pull_request`.
    pub async fn get_state(&self, pull_request: &PullRequestSummary) -> Result<PullRequestState> {
        Ok(self.client.get_activity(&pull_request.url).await?.state)
    }

    /// Records that later polls must not return `feedback`.
    pub fn mark_handled(&mut self, feedback: &Feedback) -> Result<()> {
        self.record.handled_keys.insert(feedback.key.clone());
        self.record.save(&self.record_path)
    }

    /// Returns the value of the last [`Self::set_needs_run`], also from an earlier process.
    pub fn needs_run(&self) -> bool {
        self.record.needs_run
    }

    /// Records whether a task has feedback that no run has acted on.
    pub fn set_needs_run(&mut self, needs_run: bool) -> Result<()> {
        self.record.needs_run = needs_run;
        self.record.save(&self.record_path)
    }

    async fn get_local_tip(&self) -> Result<ObjectId> {
        let tip = self.repository.get_branch_tip(&self.branch).await?;
        Ok(tip.ok_or_else(|| GitHubError::NoBranch(self.feature.id.clone()))?)
    }

    fn report_note_once(&mut self, note: String) {
        if self.reported_notes.insert(note.clone()) {
            (self.on_progress)(ProgressEvent::Note(&note));
        }
    }

    /// Returns the open pull request of the branch, or else the latest one if it has the local tip.
    async fn find_pull_request(&self, fork_owner: Option<&str>) -> Result<Option<PullRequest>> {
        let mut candidates = self.client.list_pull_requests(&self.branch).await?;
        // Anyone's fork may have a branch of this name.
        candidates.retain(
            |candidate| match (fork_owner, &candidate.head_repository_owner) {
                (None, _) => !candidate.is_cross_repository,
                (Some(owner), account) => account
                    .as_ref()
                    .is_some_and(|account| account.login.eq_ignore_ascii_case(owner)),
            },
        );
        let latest = (candidates.into_iter())
            .max_by_key(|candidate| (candidate.state == PullRequestState::Open, candidate.number));
        let Some(closed) = latest
            .as_ref()
            .filter(|latest| latest.state != PullRequestState::Open)
        else {
            return Ok(latest);
        };
        let tip = self.get_local_tip().await?;
        let has_tip = match find_commit(&self.repository, &closed.head_ref_oid).await? {
            Some(head) => self.repository.git.is_ancestor(&tip, &head).await?,
            // Others have added commits, which were never fetched.
            None => self
                .record
                .last_push
                .as_ref()
                .is_some_and(|(_, pushed)| *pushed == tip),
        };
        Ok(latest.filter(|_| has_tip))
    }

    /// Fails unless `base` exists on its remote.
    async fn check_base(&self, base: &str, is_fork: bool) -> Result<()> {
        let remote = self.remotes.base_remote.clone();
        // The base is not in the fork, and gh reports it if it is missing.
        let is_elsewhere = is_fork && remote == self.remotes.push_remote;
        if !is_elsewhere
            && find_remote_tip(&self.repository, &remote, base)
                .await?
                .is_none()
        {
            let branch = base.to_owned();
            return Err(GitHubError::UnknownBase { remote, branch }.into());
        }
        Ok(())
    }

    /// Reports the user's own commits that a push of `tip` publishes.
    async fn report_unpushed_commits(&self, tip: &ObjectId) -> Result<()> {
        let git = &self.repository.git;
        if let Some(local_base) = &self.local_base
            && let Some(base_tip) = self.repository.get_branch_tip(local_base).await?
            && let Some(start) = git.find_merge_base(tip, &[&base_tip.to_string()]).await?
            && let output = git
                .command("rev-list --count")
                .arg(start)
                .args(["--not", "--remotes"])
                .run()
                .await?
            && let Ok(count @ 1..) = output.to_text().parse::<usize>()
        {
            let commits = pluralize(count, "unpushed commit");
            let note = format!("{} includes {commits} of {local_base}", self.branch);
            (self.on_progress)(ProgressEvent::Note(&note));
        }
        Ok(())
    }

    /// Takes over the remote's new commits, and pushes. Returns the tip of both branches, and
    /// whether the remote one has moved.
    async fn push_branch(&mut self) -> Result<(ObjectId, bool)> {
        let Self {
            repository, branch, ..
        } = &*self;
        let remote = &self.remotes.push_remote;
        let remote_branch = RemoteBranch {
            repository,
            remote,
            branch,
            feature_path: &self.paths.prefix.join(&self.feature.path),
        };
        let remote_tip = remote_branch.fetch_tip().await?;
        let local_tip = self.get_local_tip().await?;
        let pushed = match &self.record.last_push {
            Some((name, commit)) if name == remote => {
                find_commit(repository, &commit.to_string()).await?
            }
            _ => None,
        };
        let tip = match &remote_tip {
            Some(remote_tip) => {
                remote_branch
                    .combine_tips(&local_tip, remote_tip, pushed.as_ref())
                    .await?
            }
            None => local_tip.clone(),
        };
        if tip != local_tip {
            repository.require_branch_not_checked_out(branch).await?;
            repository
                .update_branch(branch, &tip, Some(&local_tip))
                .await?;
            let note = format!("took over the commits that were pushed to {remote}/{branch}");
            (self.on_progress)(ProgressEvent::Note(&note));
        }
        let needs_push = remote_tip.as_ref() != Some(&tip);
        if needs_push {
            self.report_unpushed_commits(&tip).await?;
            (self.on_progress)(ProgressEvent::Note(&format!(
                "pushing {branch} to {remote}"
            )));
            // Unlike rowel's other git commands, this runs hooks: `pre-push` uploads the objects of
            // Git LFS, and may be the user's last check.
            let refspec = format!("{tip}:refs/heads/{branch}");
            let arguments = [
                "push",
                "--quiet",
                "--no-follow-tags",
                "--recurse-submodules=no",
                "--",
                remote,
                &refspec,
            ];
            self.client
                .read_tail("git", &arguments, PUSH_TIMEOUT)
                .await?;
        }
        self.record.last_push = Some((remote.clone(), tip.clone()));
        self.record.save(&self.record_path)?;
        Ok((tip, needs_push))
    }

    async fn create_pull_request(
        &self,
        fork_owner: Option<String>,
        description: &Description<'_>,
        summary: &mut PullRequestSummary,
    ) -> Result<()> {
        let new = NewPullRequest {
            head: &fork_owner.map_or(self.branch.clone(), |owner| {
                format!("{owner}:{}", self.branch)
            }),
            base: &summary.base,
            title: &description.format_title(),
            body: &description.update_body(""),
            is_draft: !description.is_complete(),
        };
        summary.url = self.client.create_pull_request(&new).await?;
        summary.number = ItemAddress::parse(&summary.url)
            .ok_or_else(|| GitHubError::InvalidOutput("gh pr create".into()))?
            .number;
        summary.is_draft = new.is_draft;
        summary.action = PullRequestAction::Created;
        Ok(())
    }

    async fn update_pull_request(
        &self,
        old: &PullRequest,
        description: &Description<'_>,
        summary: &mut PullRequestSummary,
    ) -> Result<()> {
        // GitHub's editor saves CRLF.
        let old_body = old.body.replace("\r\n", "\n");
        let body = description.update_body(&old_body);
        if body != old_body.trim() {
            self.client.set_body(&old.url, &body).await?;
            summary.action = PullRequestAction::Updated;
        }
        if self
            .requested_base
            .as_ref()
            .is_some_and(|base| *base != old.base_ref_name)
        {
            self.client.set_base(&old.url, &summary.base).await?;
            summary.action = PullRequestAction::Updated;
        }
        // The user's own choice holds until the tasks' state changes.
        let is_complete = description.is_complete();
        if self.record.was_complete == Some(!is_complete) && old.is_draft == is_complete {
            self.client.set_draft(&old.url, !is_complete).await?;
            summary.is_draft = !is_complete;
            summary.action = PullRequestAction::Updated;
        }
        Ok(())
    }
}
