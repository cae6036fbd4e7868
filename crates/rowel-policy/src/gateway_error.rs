//! The codes with which the gateway reports to dispatch, via an agent, why no route was usable.

use std::fmt;

use crate::FailureCause;

/// Why the gateway has no route left for a request.
///
/// Agents print only the message of an HTTP error, so the gateway starts the message with the
/// code's `Display` form, and [`find_in_text`](Self::find_in) locates it in the agent's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GatewayErrorCode {
    /// A route is out of quota, or its daily budget blocks it.
    QuotaExhausted,
    /// The routes lack valid credentials, or are otherwise misconfigured.
    NoUsableRoute,
    /// The request uses a feature that the routes do not support.
    UnsupportedRequest,
}

impl GatewayErrorCode {
    const ALL: [Self; 3] = [
        Self::QuotaExhausted,
        Self::NoUsableRoute,
        Self::UnsupportedRequest,
    ];

    /// Returns the first code in `text`, if any. A later one may be quoted from a provider that is
    /// itself a rowel gateway.
    pub fn find_in_text(text: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .filter_map(|code| Some((text.find(code.as_str())?, code)))
            .min_by_key(|(offset, _)| *offset)
            .map(|(_, code)| code)
    }

    /// Returns the cause that applies to the agent, or `None` if only this request is affected.
    pub fn to_cause(self) -> Option<FailureCause> {
        match self {
            Self::QuotaExhausted => Some(FailureCause::Quota),
            Self::NoUsableRoute => Some(FailureCause::Auth),
            Self::UnsupportedRequest => None,
        }
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::QuotaExhausted => "rowel-quota-exhausted",
            Self::NoUsableRoute => "rowel-no-usable-route",
            Self::UnsupportedRequest => "rowel-unsupported-request",
        }
    }
}

impl fmt::Display for GatewayErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_round_trips_through_agent_report() {
        for code in GatewayErrorCode::ALL {
            let quoted = GatewayErrorCode::QuotaExhausted;
            let report =
                format!("API Error: 402 [{code}] all routes failed: [{quoted}] rate limit");
            assert_eq!(GatewayErrorCode::find_in_text(&report), Some(code));
            assert_eq!(
                FailureCause::from_agent_report(&report, Some(402)),
                code.to_cause()
            );
        }
    }

    #[test]
    fn provider_message_has_no_code() {
        assert_eq!(GatewayErrorCode::find_in_text("quota exhausted"), None);
    }
}
