//! Blocks cross-origin and DNS rebinding requests. A web page can reach this port, but cannot forge
//! `Host` or `Origin`.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;
use http::header::{HOST, ORIGIN};

/// Returns true if `Host` is local and every `Origin` equals it. Any name but `localhost`
/// could be a DNS rebinding attack.
pub fn is_request_allowed(local_address: SocketAddr, headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(HOST).and_then(|host| host.to_str().ok()) else {
        return false;
    };
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name);
    let is_local_address =
        |address: IpAddr| address.is_loopback() || address == local_address.ip().to_canonical();
    let is_own_host = name.eq_ignore_ascii_case("localhost")
        || name
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(is_local_address);
    let is_own_origin = |origin: &http::HeaderValue| {
        origin.as_bytes().strip_prefix(b"http://") == Some(host.as_bytes())
    };
    is_own_host && headers.get_all(ORIGIN).iter().all(is_own_origin)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(host: &str, origin: Option<&str>) -> bool {
        let address = "127.0.0.1:7693".parse().unwrap();
        let headers = [(HOST, host)]
            .into_iter()
            .chain(origin.map(|origin| (ORIGIN, origin)));
        is_request_allowed(
            address,
            &headers
                .map(|(name, value)| (name, value.parse().unwrap()))
                .collect(),
        )
    }

    #[test]
    fn allows_only_local_host_and_same_origin() {
        assert!(
            ["127.0.0.1:7693", "LOCALHOST:80", "[::1]:7693", "[::1]"]
                .iter()
                .all(|host| is_allowed(host, None))
        );
        assert!(
            ![
                "localhost.example",
                "127.0.0.1.example:7693",
                "localhost:1@example",
                ""
            ]
            .iter()
            .any(|host| is_allowed(host, None))
        );
        assert!(is_allowed("localhost:7693", Some("http://localhost:7693")));
        assert!(
            !["null", "http://localhost:3000", "https://example.com"]
                .iter()
                .any(|origin| is_allowed("localhost:7693", Some(origin)))
        );
    }
}
