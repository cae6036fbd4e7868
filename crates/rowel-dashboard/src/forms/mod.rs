//! Forms that write.
//!
//! A page renders a [`Form`], which names its kind, its target and the version that the user saw.
//! The form is posted to that page's own URL, where [`submit_form`] calls the handler of its kind
//! once, however often it arrives. An accepted form redirects to the page, which shows the handler's
//! message. A refused one renders the page again, with the input and the error in the form.

mod cooldown;
mod markup;
mod result_cache;
mod settings;
mod submission;
mod workflow;

// The handlers of the Review section.
mod agent_run;
mod feature_run;
mod task;

pub use self::feature_run::format_run_version;
pub use self::markup::{Form, render_result};
pub use self::result_cache::ResultCache;
pub use self::submission::{FormResult, Refusal, Submission};
pub use self::task::collapse_whitespace;
use crate::context::RequestContext;
use crate::error::{HttpError, Result};

/// Performs a write, and returns a sentence that states what it did.
///
/// An error must mean that nothing was changed. [`HttpError::with_field`] shows it beside a field.
type FormHandler = fn(&RequestContext, &Submission) -> Result<String>;

/// The handler of each kind of form.
const HANDLERS: &[(&str, FormHandler)] = &[
    ("answer-task", task::submit_answer),
    ("guide-task", task::submit_guidance),
    ("reject-task", task::submit_rejection),
    ("revert-task", task::submit_revert),
    ("start-feature", feature_run::submit_start),
    ("stop-feature", feature_run::submit_stop),
    ("steer-agent", agent_run::submit_steer),
    ("stop-agent", agent_run::submit_stop),
    ("answer-workflow", workflow::submit_answer),
    ("clear-cooldown", cooldown::submit_clear),
    ("default-chain", settings::submit_default_chain),
    ("new-role", settings::submit_new_role),
    ("new-slot", settings::submit_new_window),
    ("role", settings::submit_role),
    ("slot", settings::submit_window),
];

/// Calls the handler of `submission`, unless `results` already has its result.
pub fn submit_form(
    context: &RequestContext,
    submission: &Submission,
    results: &ResultCache,
) -> Result<()> {
    let kind = submission.get_kind();
    let (_, handler) = (HANDLERS.iter())
        .find(|(name, _)| *name == kind)
        .ok_or_else(|| {
            HttpError::bad_request(format!("unknown form kind \"{kind:.40}\"; reload the page"))
        })?;
    results.run_once(submission.get_idempotency_key(), || {
        handler(context, submission)
    })
}
