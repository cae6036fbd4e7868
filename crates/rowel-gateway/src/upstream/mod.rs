//! One attempt on one route.
//!
//! An [`OutboundRequest`] is the client's request converted for the route. [`run_attempt`] sends it
//! and buffers the response until its first content, then `relay` streams the rest. The
//! [`AttemptRecorder`] records the result, and a [`RouteFailure`] describes a failed attempt.

mod adjustment;
mod attempt;
mod attempt_recorder;
mod error;
mod exhausted;
mod failure;
mod field_selection;
mod headers;
mod limits;
mod outbound;
mod platform;
mod progress;
mod relay;
mod response_processor;
mod subscription;
mod usage_recorder;

pub use self::attempt::{request_token_count, run_attempt};
pub use self::attempt_recorder::AttemptRecorder;
pub use self::error::UpstreamError;
pub use self::exhausted::{FailedRequest, build_exhausted_response, build_refusal};
pub use self::failure::RouteFailure;
pub use self::headers::{check_credential, is_direct_request, is_forwarded_to_own_vendor};
pub use self::outbound::OutboundRequest;
pub use self::subscription::remove_subscription_headers;
