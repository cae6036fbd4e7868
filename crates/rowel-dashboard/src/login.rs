//! Dashboard authentication. Agents hold the gateway's token, so that token grants no access here.

use std::io;

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use rowel_store::generate_token;
use subtle::ConstantTimeEq;

pub struct LoginCredentials {
    key: String,
    /// The random directory that holds every page, as `/NAME/`. A browser sends a cookie to every
    /// port of a host, but only under the cookie's path, which no other server knows.
    base_path: String,
    cookie: String,
}

fn is_equal_constant_time(left: &str, right: &str) -> bool {
    left.as_bytes().ct_eq(right.as_bytes()).into()
}

impl LoginCredentials {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            key: generate_token()?,
            base_path: format!("/{}/", generate_token()?.trim_start_matches("rowel-")),
            cookie: format!("rowel={}", generate_token()?),
        })
    }

    pub fn get_login_path(&self) -> String {
        format!("/login?key={}", self.key)
    }

    pub fn get_base_path(&self) -> &str {
        &self.base_path
    }

    pub fn is_valid_key(&self, key: &str) -> bool {
        is_equal_constant_time(key, &self.key)
    }

    pub fn build_cookie_header(&self) -> String {
        format!(
            "{}; Path={}; HttpOnly; SameSite=Strict",
            self.cookie, self.base_path
        )
    }

    /// Returns true if a request's `directory` is the base path and its `headers` hold the cookie.
    pub fn is_authenticated(&self, directory: &str, headers: &HeaderMap) -> bool {
        let mut lines = headers
            .get_all(COOKIE)
            .iter()
            .map(|line| String::from_utf8_lossy(line.as_bytes()));
        is_equal_constant_time(directory, &self.base_path)
            && lines.any(|line| {
                line.split(';')
                    .any(|cookie| is_equal_constant_time(cookie.trim(), &self.cookie))
            })
    }
}
