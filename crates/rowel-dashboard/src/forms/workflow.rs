//! Handles the answer to a paused workflow.

use rowel_app::Error;
use rowel_app::workflows::{AnswerOutcome, AnswerRequest};

use super::Submission;
use crate::context::RequestContext;
use crate::error::{HttpError, Result};

pub fn submit_answer(context: &RequestContext, form: &Submission) -> Result<String> {
    let run = form.get("run");
    let request = AnswerRequest {
        run,
        question_key: form.get("question"),
        answer: &form.get_untrimmed("answer"),
    };
    match context.app.answer_in_background(&request) {
        Ok(AnswerOutcome::Resumed) => Ok(format!("Run `{run}` has the answer, and has resumed.")),
        Ok(AnswerOutcome::Interrupted) => Ok(format!(
            "Run `{run}` has the answer, but has not resumed. `rowel workflow continue {run}` resumes it."
        )),
        Err(error @ Error::StaleQuestion(_)) => Err(HttpError::from(error).into_conflict()),
        Err(error) => Err(HttpError::from(error).with_field("answer")),
    }
}
