use std::time::Duration;

use rowel_app::pull_requests::{PullRequestRequest, WatchOptions};
use rowel_plan::FeatureId;
use rowel_runner::{PullRequestAction, PullRequestState, PullRequestTarget};

use super::run::RunArgs;
use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::response::take_result;
use crate::runtime::run_cancellable;
use crate::ui::task_progress::print_task_progress;
use crate::ui::text;
use crate::value_parsers::parse_timeout;

/// Push the branch rowel/ID, and open or update its pull request with gh
///
/// No other command pushes, and this one never forces. The options of a run apply to --watch.
#[derive(clap::Args)]
#[command(
    mut_arg("detach", |arg| arg.hide(true)),
    mut_arg("budget", |arg| arg.requires("watch")),
    mut_arg("until", |arg| arg.requires("watch"))
)]
pub struct Args {
    /// The feature, such as A1
    id: FeatureId,
    /// The remote to push to [default: the one that `git push` uses on the base branch]
    #[arg(long, value_name = "NAME")]
    remote: Option<String>,
    /// The branch to merge into [default: the one from which the feature started]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// Give failed CI and review comments to the coders, until the pull request is merged or closed
    #[arg(long)]
    watch: bool,
    /// How many batches of feedback to act on
    #[arg(long, value_name = "N", default_value = "5", requires = "watch")]
    max_rounds: usize,
    /// The time between two polls
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_timeout, requires = "watch")]
    interval: Duration,
    #[command(flatten)]
    run: RunArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        if self.run.detach {
            return Err(CommandError::usage(
                "`feature pr` does not accept --detach",
                format!("run `nohup rowel feature pr {} --watch &`", self.id),
            ));
        }
        let watch = WatchOptions {
            run: self.run.to_options(self.id.clone(), context)?,
            interval: self.interval,
            max_round_count: self.max_rounds,
        };
        let request = PullRequestRequest {
            target: PullRequestTarget {
                feature: self.id,
                remote: self.remote,
                base: self.base,
            },
            watch: self.watch.then_some(watch),
        };
        let app = context.app.resolve_checkout();
        let backlog = take_result(app.load_backlog())?;
        let report = run_cancellable(async |control| {
            Ok(app
                .publish_feature(&request, &backlog, control, &print_task_progress)
                .await?)
        })?;
        context.print_value(&report, |out, report| {
            let pull_request = &report.pull_request;
            let result = match (pull_request.state, pull_request.action) {
                (PullRequestState::Merged, _) => "Merged",
                (PullRequestState::Closed, _) => "Closed without a merge",
                (_, PullRequestAction::Created) => "Opened",
                (_, PullRequestAction::Updated) => "Updated",
                (_, PullRequestAction::Unchanged) => "Up to date",
            };
            let is_draft = pull_request.is_draft && pull_request.state == PullRequestState::Open;
            let suffix = if is_draft { ", as a draft" } else { "" };
            writeln!(
                out,
                "{result}{suffix}: {}",
                text::sanitize_line(&pull_request.url)
            )
        })?;
        report.halted.map_or(Ok(()), |halt| {
            let message = format!("stopped watching: {}", halt.reason);
            Err(CommandError::new(
                halt.category,
                message,
                halt.hint.as_deref(),
            ))
        })
    }
}
