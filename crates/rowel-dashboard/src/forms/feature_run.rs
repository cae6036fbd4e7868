//! Handles the start and the stop of a feature run.

use std::num::NonZeroUsize;
use std::time::Duration;

use rowel_app::feature_runs::{StartWait, StatusDetail, parse_budget, parse_deadline};
use rowel_plan::FeatureId;
use rowel_runner::{FeatureRunOptions, FeatureRunStatus, RunBudget, RunLimits, StopOutcome};

use super::Submission;
use crate::context::RequestContext;
use crate::error::{HttpError, Result};

/// A longer preflight continues in the background, and the page shows its result.
const PREFLIGHT_TIMEOUT: Duration = Duration::from_secs(4);

/// Returns the version of the forms that start and stop a run: the start of the latest one.
pub fn format_run_version(status: &FeatureRunStatus) -> String {
    (status.started).map_or_else(|| "none".to_owned(), |started| started.to_string())
}

pub fn submit_start(context: &RequestContext, form: &Submission) -> Result<String> {
    let feature: FeatureId = form.parse_required("feature")?;
    let response = (context.app).get_feature_status(&feature, StatusDetail::WithoutCost);
    let status = context.take_result(response)?;
    if format_run_version(&status) != form.get_version() {
        let message = format!("another run of {feature} has started since this form was shown");
        return Err(HttpError::bad_request(message).into_conflict());
    }
    let options = FeatureRunOptions {
        is_planning_only: false,
        feature: feature.clone(),
        limits: parse_limits(context, form)?,
        parallel: parse_parallel(form)?,
        agent: status.options.agent,
        allow_failing_checks: form.get_non_empty("allow-failing-checks").is_some(),
        waits_for_answers: true,
    };
    let wait = StartWait {
        timeout: Some(PREFLIGHT_TIMEOUT),
        ..StartWait::default()
    };
    let run = context.app.start_feature_run(&options, wait)?;
    Ok(match run.is_preflight_passed {
        true => format!("The run of {feature} has started."),
        false => format!("The run of {feature} has started, and is in its preflight."),
    })
}

fn parse_limits(context: &RequestContext, form: &Submission) -> Result<RunLimits> {
    let budget_usd = form.get_non_empty("budget").map(|text| {
        parse_budget(text).map_err(|reason| {
            HttpError::bad_request(format!("invalid budget \"{text:.40}\": {reason}"))
                .with_field("budget")
        })
    });
    let deadline = form.get_non_empty("until").map(|text| {
        parse_deadline(text, context.app.now()).map_err(|_| {
            let expected = "expected a future time, such as 07:30, 8h or 2026-03-01T07:30";
            HttpError::bad_request(format!("invalid deadline \"{text:.40}\": {expected}"))
                .with_field("until")
        })
    });
    Ok(RunLimits {
        budget: budget_usd.transpose()?.map(RunBudget::new),
        deadline: deadline.transpose()?,
    })
}

fn parse_parallel(form: &Submission) -> Result<usize> {
    let text = form.get_non_empty("parallel").unwrap_or("1");
    text.parse().map(NonZeroUsize::get).map_err(|_| {
        let message =
            format!("invalid number of tasks \"{text:.40}\": expected an integer of at least 1");
        HttpError::bad_request(message).with_field("parallel")
    })
}

/// Stops the run that began at the field `started`.
pub fn submit_stop(context: &RequestContext, form: &Submission) -> Result<String> {
    let feature: FeatureId = form.parse_required("feature")?;
    match (context.app).stop_feature_run(&feature, form.parse_value("started")?)? {
        StopOutcome::Stopped => Ok(format!(
            "The run of {feature} has stopped. Its work is kept."
        )),
        StopOutcome::Killed => Ok(format!(
            "The run of {feature} did not stop in time, and was killed. Its work is kept."
        )),
        StopOutcome::NotRunning => {
            let message = format!("this run of {feature} has already ended");
            Err(HttpError::bad_request(message).into_conflict())
        }
    }
}
