//! A submitted form, and its result.

use std::cell::Cell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Deref;

use rowel_store::generate_token;

use crate::error::{HttpError, Result};
use crate::parameters::RequestParameters;

/// The hidden field that selects the handler.
pub(super) const KIND_FIELD: &str = "form-kind";
/// The hidden field that lists the names of the target's fields.
pub(super) const TARGET_FIELD: &str = "form-target";
/// The hidden field with the version of the target that the user saw.
pub(super) const VERSION_FIELD: &str = "form-version";
/// The hidden field with a random value, which differs each time that a page is rendered.
pub(super) const NONCE_FIELD: &str = "form-nonce";

/// The fields of a submitted form.
pub struct Submission {
    fields: RequestParameters,
    idempotency_key: String,
}

impl Submission {
    pub fn new(fields: RequestParameters) -> Result<Self> {
        let nonce = match fields.get_non_empty(NONCE_FIELD) {
            Some(nonce) => nonce.to_owned(),
            None => generate_token()?,
        };
        Ok(Self {
            idempotency_key: compute_hash((nonce, &fields)),
            fields,
        })
    }

    pub fn get_kind(&self) -> &str {
        self.get(KIND_FIELD)
    }

    /// Returns the value of [`super::Form::with_version`] when the user began to edit the form.
    pub fn get_version(&self) -> &str {
        self.get(VERSION_FIELD)
    }

    /// Returns a key that is equal only for the same rendering of a form with the same input.
    pub fn get_idempotency_key(&self) -> &str {
        &self.idempotency_key
    }

    /// Iterates over the non-empty values of the fields that are not hidden.
    pub(super) fn iter_input(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter(|(name, value)| {
            !value.is_empty()
                && ![KIND_FIELD, TARGET_FIELD, VERSION_FIELD, NONCE_FIELD].contains(name)
                && !(self.get(TARGET_FIELD).split(' ')).any(|target| target == *name)
        })
    }
}

impl Deref for Submission {
    type Target = RequestParameters;

    fn deref(&self) -> &RequestParameters {
        &self.fields
    }
}

/// The result of the form that led to a page.
pub enum FormResult {
    /// The handler's message.
    Accepted(String),
    Refused(Refusal),
}

/// A form whose handler has failed.
pub struct Refusal {
    pub(super) submission: Submission,
    pub(super) error: HttpError,
    /// Whether the page still has the form, and so shows the error.
    pub(super) is_rendered: Cell<bool>,
}

impl Refusal {
    pub fn new(submission: Submission, error: HttpError) -> Self {
        Self {
            submission,
            error,
            is_rendered: Cell::new(false),
        }
    }
}

pub(super) fn compute_hash(value: impl Hash) -> String {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(value);
    format!("{hash:016x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_submission(body: &str) -> Submission {
        Submission::new(RequestParameters::from_query(body)).unwrap()
    }

    #[test]
    fn idempotency_key_depends_on_nonce_and_input() {
        let get_key = |body| parse_submission(body).idempotency_key;
        let key = get_key("form-nonce=1&answer=yes");
        assert_eq!(key, get_key("answer=yes&form-nonce=1"));
        assert_ne!(key, get_key("form-nonce=2&answer=yes"));
        assert_ne!(key, get_key("form-nonce=1&answer=no"));
        assert_ne!(get_key("answer=yes"), get_key("answer=yes"));
    }

    #[test]
    fn input_excludes_hidden_fields() {
        let submission =
            parse_submission("form-kind=a&form-target=run+key&run=1&key=2&answer=text&note=");
        assert_eq!(
            Vec::from_iter(submission.iter_input()),
            [("answer", "text")]
        );
    }
}
