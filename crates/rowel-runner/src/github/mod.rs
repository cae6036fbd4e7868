//! Calls GitHub through the user's `gh`, which selects the repository and holds the login.

mod error;
mod types;

use std::io;
use std::time::Duration;

use rowel_git::REPOSITORY_VARIABLES;
use rowel_process::{CancellationToken, CapturedOutput};
use rowel_store::Environment;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::process::Command;

pub use self::error::GitHubError;
pub use self::types::{
    Comment, Issue, ItemAddress, PullRequest, PullRequestActivity, PullRequestState,
    RepositoryDetails, ReviewThread, StatusCheck,
};
use crate::{Error, HaltError, Result};

const GH_TIMEOUT: Duration = Duration::from_secs(120);
/// See `gh help exit-codes`.
const NOT_LOGGED_IN_EXIT_CODE: i32 = 4;
const PULL_REQUEST_FIELDS: &str =
    "number,url,state,body,isDraft,baseRefName,headRefOid,isCrossRepository,headRepositoryOwner";
const ACTIVITY_FIELDS: &str = "state,headRefOid,statusCheckRollup,reviews,comments";
/// Only this API tells whether a thread is resolved. `gh api --paginate` sets `$endCursor`.
const THREADS_QUERY: &str = "\
query($owner: String!, $name: String!, $number: Int!, $endCursor: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 50, after: $endCursor) {
      pageInfo { hasNextPage endCursor }
      nodes { isResolved path line diffSide comments(last: 50) {
        nodes { id author { login } authorAssociation body state isMinimized diffHunk }
      } }
    }
  } }
}";

/// Runs `gh`, and the `git push` that needs the same login, without prompts.
pub struct GitHubClient {
    environment: Environment,
    cancellation: CancellationToken,
}

/// The content of a pull request to create.
pub struct NewPullRequest<'n> {
    /// `BRANCH`, or `OWNER:BRANCH` in a fork.
    pub head: &'n str,
    pub base: &'n str,
    pub title: &'n str,
    pub body: &'n str,
    pub is_draft: bool,
}

impl GitHubClient {
    /// Creates a client for the repository of the working directory. Fails if `gh` is missing.
    pub fn new(environment: &Environment, cancellation: &CancellationToken) -> Result<Self> {
        let mut environment = environment.clone();
        // The last three would add colours or a log to the output.
        environment.retain_variables(|name| {
            !REPOSITORY_VARIABLES.contains(&name)
                && !["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG"].contains(&name)
        });
        let client = Self {
            environment,
            cancellation: cancellation.clone(),
        };
        client.create_command("gh", &[])?;
        Ok(client)
    }

    /// Reads the issue `reference`, a number or a URL. Fails unless it is open.
    pub async fn get_open_issue(&self, reference: &str) -> Result<Issue> {
        let arguments = ["issue", "view", reference, "--json", "title,body,url,state"];
        let issue: Issue = self.read_json(&arguments).await?;
        // `gh issue view` accepts the number of a pull request too.
        if ["CLOSED", "MERGED"].contains(&&*issue.state) || issue.url.contains("/pull/") {
            return Err(GitHubError::IssueNotOpen(issue.url).into());
        }
        Ok(issue)
    }

    pub(crate) async fn get_repository(&self) -> Result<RepositoryDetails> {
        self.read_json(&["repo", "view", "--json", "nameWithOwner,defaultBranchRef"])
            .await
    }

    /// Lists the pull requests from any repository's `branch`, newest first.
    pub(crate) async fn list_pull_requests(&self, branch: &str) -> Result<Vec<PullRequest>> {
        let filter = [
            "pr", "list", "--head", branch, "--state", "all", "--limit", "100",
        ];
        self.read_json(&[&filter[..], &["--json", PULL_REQUEST_FIELDS]].concat())
            .await
    }

    /// Returns the URL of the new pull request.
    pub(crate) async fn create_pull_request(&self, new: &NewPullRequest<'_>) -> Result<String> {
        let mut arguments = vec!["pr", "create", "--head", new.head, "--base", new.base];
        arguments.extend(["--title", new.title, "--body-file", "-"]);
        arguments.extend(new.is_draft.then_some("--draft"));
        let stdout = self.read_text(&arguments, new.body).await?;
        Ok(stdout
            .split_whitespace()
            .next_back()
            .unwrap_or_default()
            .to_owned())
    }

    pub(crate) async fn set_body(&self, url: &str, body: &str) -> Result<()> {
        let arguments = ["pr", "edit", url, "--body-file", "-"];
        self.read_text(&arguments, body).await.map(drop)
    }

    pub(crate) async fn set_base(&self, url: &str, base: &str) -> Result<()> {
        let arguments = ["pr", "edit", url, "--base", base];
        self.read_text(&arguments, "").await.map(drop)
    }

    pub(crate) async fn set_draft(&self, url: &str, is_draft: bool) -> Result<()> {
        let mut arguments = vec!["pr", "ready", url];
        arguments.extend(is_draft.then_some("--undo"));
        self.read_text(&arguments, "").await.map(drop)
    }

    pub(crate) async fn get_activity(&self, url: &str) -> Result<PullRequestActivity> {
        self.read_json(&["pr", "view", url, "--json", ACTIVITY_FIELDS])
            .await
    }

    pub(crate) async fn list_review_threads(
        &self,
        address: &ItemAddress,
    ) -> Result<Vec<ReviewThread>> {
        let query = format!("query={THREADS_QUERY}");
        let owner = format!("owner={}", address.owner);
        let name = format!("name={}", address.repository);
        let number = format!("number={}", address.number);
        let mut arguments = vec!["api", "graphql", "--hostname", &address.host, "--paginate"];
        arguments.extend(["-f", &query, "-f", &owner, "-f", &name, "-F", &number]);
        let stdout = self.read_text(&arguments, "").await?;
        let mut threads = Vec::new();
        for page in serde_json::Deserializer::from_str(&stdout).into_iter::<Value>() {
            let nodes = page.and_then(|mut page| {
                let nodes = page.pointer_mut("/data/repository/pullRequest/reviewThreads/nodes");
                serde_json::from_value::<Vec<_>>(nodes.map(Value::take).unwrap_or_default())
            });
            threads.extend(nodes.map_err(map_json_error(&arguments))?);
        }
        Ok(threads)
    }

    /// Returns true if the account `login` may push to the repository of `address`.
    pub(crate) async fn has_write_access(
        &self,
        address: &ItemAddress,
        login: &str,
    ) -> Result<bool> {
        let ItemAddress {
            host,
            owner,
            repository,
            ..
        } = address;
        let path = format!("repos/{owner}/{repository}/collaborators/{login}/permission");
        let arguments = ["api", &path, "--hostname", host];
        let output = self.run_gh(&arguments, "").await?;
        // `gh api` prints the body of an error too. A bot is not a user, which gives 404.
        if serde_json::from_str::<Value>(&output.stdout).is_ok_and(|body| body["status"] == "404") {
            return Ok(false);
        }
        let stdout = require_success("gh", &arguments, output)?;
        let body: Value = serde_json::from_str(&stdout).map_err(map_json_error(&arguments))?;
        // The role `maintain` is reported as `write`, and `triage` as `read`.
        Ok(body["permission"] == "admin" || body["permission"] == "write")
    }

    /// Returns the tail of the log of the failed steps of the job `job_id`.
    pub(crate) async fn read_failure_log(
        &self,
        address: &ItemAddress,
        job_id: u64,
    ) -> Result<String> {
        let repository = format!("{}/{}/{}", address.host, address.owner, address.repository);
        let job = job_id.to_string();
        let arguments = [
            "run",
            "view",
            "--job",
            &job,
            "--log-failed",
            "--repo",
            &repository,
        ];
        self.read_tail("gh", &arguments, GH_TIMEOUT).await
    }

    /// Runs `program`, and returns the tail of its stdout.
    pub(crate) async fn read_tail(
        &self,
        program: &'static str,
        arguments: &[&str],
        timeout: Duration,
    ) -> Result<String> {
        let capture =
            rowel_process::capture_output(self.create_command(program, arguments)?, timeout);
        let output = self
            .wait_for_output(program, arguments, timeout, capture)
            .await?;
        require_success(program, arguments, output)
    }

    async fn read_json<T: DeserializeOwned>(&self, arguments: &[&str]) -> Result<T> {
        serde_json::from_str(&self.read_text(arguments, "").await?)
            .map_err(map_json_error(arguments))
    }

    async fn read_text(&self, arguments: &[&str], input: &str) -> Result<String> {
        require_success("gh", arguments, self.run_gh(arguments, input).await?)
    }

    async fn run_gh(&self, arguments: &[&str], input: &str) -> Result<CapturedOutput> {
        let command = self.create_command("gh", arguments)?;
        let capture = rowel_process::capture_whole_output(command, input.as_bytes(), GH_TIMEOUT);
        self.wait_for_output("gh", arguments, GH_TIMEOUT, capture)
            .await
    }

    fn create_command(&self, program: &'static str, arguments: &[&str]) -> Result<Command> {
        let path = rowel_process::find_program(program, &self.environment)
            .ok_or(GitHubError::ProgramNotFound(program))?;
        let mut command = rowel_process::create_command(path, &self.environment);
        command.args(arguments).envs([
            ("GH_PROMPT_DISABLED", "1"),
            ("GH_NO_UPDATE_NOTIFIER", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
        ]);
        Ok(command)
    }

    async fn wait_for_output(
        &self,
        program: &str,
        arguments: &[&str],
        timeout: Duration,
        capture: impl Future<Output = io::Result<Option<CapturedOutput>>>,
    ) -> Result<CapturedOutput> {
        let command = format_command(program, arguments);
        let result = self.cancellation.run_until_cancelled(capture).await;
        let output = result
            .ok_or(HaltError::Cancelled)?
            .map_err(Error::map_io(format!("run {command}")))?;
        Ok(output.ok_or(GitHubError::Timeout { command, timeout })?)
    }
}

/// Returns the program and its subcommand, without the values.
fn format_command(program: &str, arguments: &[&str]) -> String {
    let words = arguments
        .iter()
        .take(2)
        .take_while(|word| !word.starts_with('-'));
    itertools::join([&program].into_iter().chain(words), " ")
}

/// Returns stdout, or an error with stderr.
fn require_success(program: &str, arguments: &[&str], output: CapturedOutput) -> Result<String> {
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(NOT_LOGGED_IN_EXIT_CODE) if program == "gh" => Err(GitHubError::NotLoggedIn.into()),
        _ => Err(Error::from(GitHubError::CommandFailed {
            command: format_command(program, arguments),
            stderr: rowel_core::redact_secrets(output.stderr.trim()).into_owned(),
        })),
    }
}

fn map_json_error(arguments: &[&str]) -> impl FnOnce(serde_json::Error) -> Error + use<> {
    let command = format_command("gh", arguments);
    move |error| {
        tracing::debug!(
            command,
            line = error.line(),
            column = error.column(),
            "cannot parse the output"
        );
        GitHubError::InvalidOutput(command).into()
    }
}
