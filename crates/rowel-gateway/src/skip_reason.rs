//! The reasons for skipping a route.

use std::num::NonZeroU32;

use http::uri::InvalidUri;
use rowel_core::Agent;
use rowel_core::format::format_dollars;
use rowel_wire::{Protocol, UnsupportedFeatureError};

use crate::api_key::ApiKeyError;

/// Why a route is skipped without an attempt.
#[derive(Debug, thiserror::Error)]
pub enum SkipReason {
    #[error(transparent)]
    MissingKey(ApiKeyError),
    #[error("the route requires the login of {0}, and this request is from another client")]
    LoginOfOtherAgent(Agent),
    #[error("the route requires the login of {0}, and this request has only rowel's token")]
    MissingLogin(Agent),
    #[error("today's cost has reached the provider's daily budget of {}", format_dollars(*.0))]
    OverBudget(f64),
    #[error("the provider has a daily budget, but the model has no price")]
    Unpriced,
    #[error(
        "the route's context size is {size} tokens, and the request already overflowed a context of {overflowed_size} tokens"
    )]
    ContextTooSmall {
        /// The route's context size in tokens.
        size: NonZeroU32,
        /// The largest context size that the request overflowed.
        overflowed_size: NonZeroU32,
    },
    #[error(transparent)]
    UnsupportedFeature(#[from] UnsupportedFeatureError),
    #[error("the route's protocol, {0}, does not support this operation")]
    UnsupportedOperation(Protocol),
    #[error("the route's URL is invalid: {0}")]
    InvalidUrl(InvalidUri),
}

impl SkipReason {
    /// Returns whether the route was skipped because of its provider's daily budget.
    pub fn is_budget_limit(&self) -> bool {
        matches!(self, Self::OverBudget(_) | Self::Unpriced)
    }

    /// Returns whether the request cannot be converted to a request for the route.
    pub fn is_conversion_error(&self) -> bool {
        matches!(
            self,
            Self::UnsupportedFeature(_) | Self::UnsupportedOperation(_) | Self::InvalidUrl(_)
        )
    }
}
