//! Handles the steering and the stop of a running agent.

use super::Submission;
use crate::context::RequestContext;
use crate::error::{HttpError, Result};

pub fn submit_steer(context: &RequestContext, form: &Submission) -> Result<String> {
    let (text, key) = (form.get_untrimmed("text"), form.get_idempotency_key());
    let run = (context
        .app
        .steer_agent_run(form.get("run"), &text, Some(key)))
    .map_err(|error| HttpError::from(error).with_field("text"))?;
    Ok(format!(
        "The agent of run `{}` continues with your instruction.",
        run.id
    ))
}

pub fn submit_stop(context: &RequestContext, form: &Submission) -> Result<String> {
    let run = (context.app).stop_agent_run(form.get("run"), Some(form.get_idempotency_key()))?;
    Ok(format!("Run `{}` has stopped.", run.id))
}
