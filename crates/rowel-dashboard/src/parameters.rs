//! Query and form parameters, and URLs built from them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use axum::Form;
use axum::extract::{FromRequest, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use serde::Deserialize;

use crate::error::{HttpError, Result};

pub const MAX_FORM_BYTES: usize = 64 << 10;

/// The parameters of a query string or a form body. A map, since a page's links keep the
/// parameters of its other lists.
#[derive(Clone, Deserialize, Hash)]
#[serde(transparent)]
pub struct RequestParameters(BTreeMap<String, String>);

impl RequestParameters {
    /// Returns the trimmed value of `name`, or an empty string if it is missing.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |value| value.trim())
    }

    /// Returns the trimmed value of `name`, or `None` if it is missing or empty.
    pub fn get_non_empty(&self, name: &str) -> Option<&str> {
        Some(self.get(name)).filter(|value| !value.is_empty())
    }

    /// Returns the value of `name` with its outer whitespace, and with LF as its line ending.
    pub fn get_untrimmed(&self, name: &str) -> String {
        (self.0.get(name)).map_or_else(String::new, |value| value.replace("\r\n", "\n"))
    }

    /// Iterates over the names and their values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Removes the parameter `name`, and returns its value.
    pub fn remove(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// Parses the value of `name`. Returns `None` if it is missing or empty.
    pub fn parse_value<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let value = self.get_non_empty(name).map(str::parse).transpose();
        value.map_err(|error| HttpError::bad_request(format!("invalid parameter {name}: {error}")))
    }

    /// Parses the value of `name`, which must not be missing or empty.
    pub fn parse_required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        let create_error = || HttpError::bad_request(format!("the parameter {name} is missing"));
        self.parse_value(name)?.ok_or_else(create_error)
    }

    /// Parses the parameter `id`. A malformed id names nothing, as an unknown one does.
    pub fn parse_id<T: FromStr<Err: Display>>(&self) -> Result<T> {
        let id: String = self.parse_required("id")?;
        (id.parse()).map_err(|error: T::Err| HttpError::not_found(error.to_string()))
    }

    /// Returns the value of `name`, or 0 if it is not a non-negative integer.
    pub fn get_number(&self, name: &str) -> usize {
        self.get(name).parse().unwrap_or(0)
    }

    /// Returns a URL of the same page with `changes` applied. An empty value removes its parameter.
    pub fn build_url(&self, changes: &[(&str, &str)]) -> String {
        let mut parameters: BTreeMap<_, _> = self.iter().collect();
        parameters.extend(changes.iter().copied());
        build_url("", &Vec::from_iter(parameters))
    }

    #[cfg(test)]
    pub fn from_query(query: &str) -> Self {
        Self(
            form_urlencoded::parse(query.as_bytes())
                .into_owned()
                .collect(),
        )
    }
}

/// Returns `path` with those of `parameters` that are not empty.
pub fn build_url(path: &str, parameters: &[(&str, &str)]) -> String {
    let parameters = parameters.iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(parameters)
        .finish();
    format!("{path}?{query}")
}

/// Extracts a URL-encoded form body, whatever its declared content type.
pub struct FormParameters(pub RequestParameters);

impl<S: Send + Sync> FromRequest<S> for FormParameters {
    type Rejection = (StatusCode, String);

    async fn from_request(
        mut request: Request,
        state: &S,
    ) -> std::result::Result<Self, Self::Rejection> {
        let content_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        request.headers_mut().insert(CONTENT_TYPE, content_type);
        match Form::from_request(request, state).await {
            Ok(Form(parameters)) => Ok(Self(parameters)),
            Err(rejection) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                let message = format!(
                    "the form exceeds the limit of {} KiB\n",
                    MAX_FORM_BYTES >> 10
                );
                Err((rejection.status(), message))
            }
            Err(rejection) => Err((rejection.status(), rejection.body_text())),
        }
    }
}
