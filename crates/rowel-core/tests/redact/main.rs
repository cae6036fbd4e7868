//! Tests of the redactor. Secret values are generated, so that the repository has no key-like
//! literal.

mod environment;
mod ordinary;
mod probable;
mod properties;
mod secrets;
mod template;
