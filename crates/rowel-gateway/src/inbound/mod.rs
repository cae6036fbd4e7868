//! Parses a client's request: its endpoint, body, caller and role.

mod body;
mod caller;
mod endpoint;
pub mod role;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Uri};
pub use rowel_agents::get_header;
use rowel_store::RunId;
use subtle::ConstantTimeEq;

pub use self::body::read_body;
pub use self::caller::CallerIdentity;
pub use self::endpoint::{Endpoint, strip_base_path};
pub use crate::buffering::MAX_BODY_BYTES;
use crate::run_meter::RUN_TOKEN_SEPARATOR;

const MAX_RUN_ID_BYTES: usize = 64;

/// The headers in which clients send an API key.
pub const KEY_HEADERS: [&str; 3] = ["authorization", "x-api-key", "x-goog-api-key"];

pub struct InboundRequest {
    pub head: Parts,
    pub endpoint: Endpoint,
    pub body: Bytes,
}

pub fn contains_token(value: &HeaderValue, token: &str) -> bool {
    String::from_utf8_lossy(value.as_bytes()).contains(token)
}

/// Returns the client's credential headers, except those that contain the local `token`.
pub fn iter_login_headers<'h>(
    headers: &'h HeaderMap,
    token: &'h str,
) -> impl Iterator<Item = (&'static str, &'h HeaderValue)> {
    KEY_HEADERS
        .into_iter()
        .filter_map(move |name| Some((name, headers.get(name)?)))
        .filter(move |(_, value)| !contains_token(value, token))
}

pub fn has_token(uri: &Uri, headers: &HeaderMap, token: &str) -> bool {
    iter_presented_tokens(uri, headers, token).next().is_some()
}

/// Returns the id of the run for which the request's `token` was formatted, if any.
pub fn find_token_run(head: &Parts, token: &str) -> Option<RunId> {
    iter_presented_tokens(&head.uri, &head.headers, token)
        .flatten()
        .next()
        .map(RunId::from)
}

/// Yields an item for each credential of a request that is `token`, with its run id if it has one.
fn iter_presented_tokens<'r>(
    uri: &'r Uri,
    headers: &'r HeaderMap,
    token: &'r str,
) -> impl Iterator<Item = Option<&'r str>> {
    let in_headers = ["x-rowel-token"]
        .into_iter()
        .chain(KEY_HEADERS)
        .filter_map(move |name| get_header(headers, name));
    let in_query = uri
        .query()
        .unwrap_or_default()
        .split('&')
        .filter_map(|pair| pair.strip_prefix("key="));
    let strip_scheme = |value| {
        str::split_once(value, ' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or(value, |(_, key)| key.trim())
    };
    in_headers.chain(in_query).filter_map(move |candidate| {
        let (prefix, suffix) = strip_scheme(candidate).split_at_checked(token.len())?;
        let run_id = (suffix.strip_prefix(RUN_TOKEN_SEPARATOR))
            .filter(|id| (1..=MAX_RUN_ID_BYTES).contains(&id.len()));
        let is_equal = bool::from(prefix.as_bytes().ct_eq(token.as_bytes()));
        (is_equal && (suffix.is_empty() || run_id.is_some())).then_some(run_id)
    })
}
