//! Route selection: the routing settings, the active fallback chain, and the candidates after a
//! failure.

mod chain;
mod model_names;
mod platform;
mod provider;
mod request_extras;
mod route;
mod schedule;

use jiff::SignedDuration;
use jiff::tz::TimeZone;
use serde::de::Error as _;
use serde::de::value::StrDeserializer;
use serde::{Deserialize, Deserializer};

pub use self::chain::{
    RoutePlan, RouteReason, RouteSkipReason, UnknownModelError, evaluate_candidates,
};
pub use self::platform::Platform;
pub use self::provider::Provider;
pub use self::request_extras::ExtraValue;
pub use self::route::{AliasTarget, ModelRoute};
pub use self::schedule::{ScheduleWindow, WeeklyHours};
use crate::{Backoff, FailureCause, RoleId};

/// By default, a non-streamed response gets one more `first_token_timeout` for this many tokens of
/// its output limit. With the default of two minutes, that is 33 tokens a second.
const OUTPUT_TOKENS_PER_TIMEOUT: f64 = 4_000.0;
/// The output limit that is assumed for a request without one.
const ASSUMED_OUTPUT_LIMIT: i64 = 16_000;

/// The `[fallback]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FallbackSettings {
    /// The default fallback chain.
    pub chain: Vec<ModelRoute>,
    /// The causes that trigger a fallback.
    pub on: Vec<FailureCause>,
    /// The duration of the first cooldown. `None` selects it by the cause.
    #[serde(deserialize_with = "deserialize_optional_duration")]
    pub cooldown: Option<SignedDuration>,
    /// The maximum time to wait for the first content of a response.
    #[serde(deserialize_with = "deserialize_duration")]
    pub first_token_timeout: SignedDuration,
    /// The maximum time to wait for a non-streamed response. `None` derives it from the request.
    #[serde(deserialize_with = "deserialize_optional_duration")]
    pub response_timeout: Option<SignedDuration>,
    /// When a session returns to its first route.
    pub revert: RevertPolicy,
    /// The maximum number of fallbacks for one request.
    pub max_switches: usize,
    /// `None` selects the system time zone, whose lookup takes 1 to 2 ms.
    #[serde(deserialize_with = "deserialize_timezone")]
    timezone: Option<TimeZone>,
    /// The schedule windows. The first active one replaces `chain`.
    pub slots: Vec<ScheduleWindow>,
}

impl FallbackSettings {
    /// Returns whether a failure with `cause` triggers a fallback. `empty` in `on` includes a bad
    /// generation.
    pub fn is_enabled_for(&self, cause: FailureCause) -> bool {
        cause == FailureCause::Rejected
            || self.on.contains(&cause)
            || cause == FailureCause::BadGeneration && self.on.contains(&FailureCause::Empty)
    }

    /// Returns the backoff of a route that failed with `cause`.
    pub fn get_route_backoff(&self, cause: FailureCause) -> Backoff {
        match self.cooldown {
            Some(first) => Backoff::from_first_duration(first),
            None if cause.is_persistent() => Backoff::LONG,
            None => Backoff::SHORT,
        }
    }

    /// Returns the backoff of an executor.
    pub fn get_executor_backoff(&self) -> Backoff {
        self.cooldown
            .map_or(Backoff::LONG, Backoff::from_first_duration)
    }

    /// Returns the timeout of a non-streamed response of at most `output_limit` tokens.
    pub fn get_response_timeout(&self, output_limit: Option<i64>) -> SignedDuration {
        self.response_timeout.unwrap_or_else(|| {
            let tokens = output_limit.unwrap_or(ASSUMED_OUTPUT_LIMIT) as f64;
            let seconds =
                self.first_token_timeout.as_secs_f64() * (2.0 + tokens / OUTPUT_TOKENS_PER_TIMEOUT);
            SignedDuration::try_from_secs_f64(seconds)
                .unwrap_or(SignedDuration::MAX)
                .min(SignedDuration::from_hours(1).max(self.first_token_timeout))
        })
    }

    /// Returns the configured time zone, or else the system's.
    pub fn get_timezone(&self) -> TimeZone {
        self.timezone.clone().unwrap_or_else(TimeZone::system)
    }
}

fn deserialize_timezone<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<TimeZone>, D::Error> {
    let Some(name) = Option::<String>::deserialize(deserializer)? else {
        return Ok(None);
    };
    jiff::fmt::serde::tz::required::deserialize(StrDeserializer::<D::Error>::new(&name))
        .map(Some)
        .map_err(|_| {
            D::Error::custom(format!(
                "unknown timezone {name:?}: expected a name such as Europe/Berlin or UTC"
            ))
        })
}

impl Default for FallbackSettings {
    fn default() -> Self {
        Self {
            chain: Vec::new(),
            on: FailureCause::ALL.into(),
            cooldown: None,
            first_token_timeout: SignedDuration::from_mins(2),
            response_timeout: None,
            revert: RevertPolicy::NextTurn,
            max_switches: 8,
            timezone: None,
            slots: Vec::new(),
        }
    }
}

/// When a session that has fallen back returns to its first route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RevertPolicy {
    /// At the next user turn.
    NextTurn,
    /// The session stays on the fallback route.
    Never,
}

/// Assigns a role to subagents that declare none. An omitted condition matches everything.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoleRule {
    /// The provider of the request's first route.
    pub provider: Option<String>,
    /// A pattern for the requested or the resolved model.
    pub model: Option<String>,
    /// The role to assign.
    pub role: RoleId,
}

pub(crate) fn deserialize_optional_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<SignedDuration>, D::Error> {
    deserialize_duration(deserializer).map(Some)
}

fn deserialize_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<SignedDuration, D::Error> {
    rowel_core::parse_duration(&String::deserialize(deserializer)?)
        .map_err(serde::de::Error::custom)
}
