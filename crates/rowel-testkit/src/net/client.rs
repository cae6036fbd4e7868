//! An HTTP client that opens one connection per request.

use std::io::{BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};

use super::{AssembledResponse, Headers, Protocol, http};

/// The local token of the gateway.
pub const TOKEN: &str = "local-token-of-the-tests";
/// Prevents a failing test from hanging.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// An HTTP request to the gateway or a provider.
#[derive(Clone, Debug)]
pub struct TestRequest {
    /// The protocol of the request and of the expected response.
    pub protocol: Protocol,
    /// True if a streamed response is requested.
    pub is_streaming: bool,
    /// The HTTP method.
    pub method: &'static str,
    /// The path and query.
    pub path: String,
    /// The request headers.
    pub headers: Headers,
    /// The JSON body.
    pub body: Value,
    /// Sent instead of `body`.
    pub raw_body: Option<Vec<u8>>,
}

impl TestRequest {
    /// Creates a request with one user message, and the local token as the API key.
    pub fn new(protocol: Protocol, model: &str, is_streaming: bool) -> Self {
        let mut body = match protocol {
            Protocol::Anthropic => {
                json!({"model": model, "stream": is_streaming, "max_tokens": 1000})
            }
            Protocol::Chat | Protocol::Responses => json!({"model": model, "stream": is_streaming}),
            Protocol::Gemini => json!({}),
        };
        body[protocol.get_messages_key()] = json!([protocol.build_user_message("hello")]);
        let path = protocol.format_path(model, is_streaming);
        let (name, key) = protocol.build_key_header(TOKEN);
        let request = Self {
            protocol,
            is_streaming,
            method: "POST",
            path,
            headers: Headers::default(),
            body,
            raw_body: None,
        };
        request
            .with_header(name, &key)
            .with_header("content-type", "application/json")
    }

    /// Creates a GET request.
    pub fn new_get(path: &str) -> Self {
        let request = Self::new(Protocol::from_path(path), "", false);
        Self {
            method: "GET",
            path: path.into(),
            ..request.with_raw_body("")
        }
    }

    /// Sets a header.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.set(name, value);
        self
    }

    /// Removes a header.
    pub fn without_header(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    /// Sets a top-level field of the body.
    pub fn with_field(mut self, key: &str, value: Value) -> Self {
        self.body[key] = value;
        self
    }

    /// Replaces the conversation with one user message.
    pub fn with_prompt(self, text: &str) -> Self {
        let protocol = self.protocol;
        self.with_field(
            protocol.get_messages_key(),
            json!([protocol.build_user_message(text)]),
        )
    }

    /// Appends `entries` to the conversation.
    pub fn append_messages(mut self, entries: impl IntoIterator<Item = Value>) -> Self {
        self.body[self.protocol.get_messages_key()]
            .as_array_mut()
            .unwrap()
            .extend(entries);
        self
    }

    /// Replaces the body with `bytes`.
    pub fn with_raw_body(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            raw_body: Some(bytes.into()),
            ..self
        }
    }

    /// Sends the request to `address`, without reading the response.
    pub fn send_to(&self, address: SocketAddr) -> PendingResponse {
        let body = self
            .raw_body
            .clone()
            .unwrap_or_else(|| self.body.to_string().into());
        let mut headers = self.headers.clone();
        for (name, default_value) in [
            ("host", address.to_string()),
            ("content-length", body.len().to_string()),
        ] {
            if headers.get(name).is_none() {
                headers.set(name, &default_value);
            }
        }
        let mut socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
        let head = format!(
            "{} {} HTTP/1.1\r\n{}",
            self.method,
            self.path,
            headers.to_header_block()
        );
        // A server may reject a request before it has read all of it.
        _ = socket.write_all(&[head.as_bytes(), &body].concat());
        let protocol = self.protocol;
        let is_streaming = self.is_streaming;
        PendingResponse {
            socket: BufReader::new(socket),
            protocol,
            is_streaming,
            head: None,
            body: Vec::new(),
            is_complete: false,
        }
    }
}

/// A response that is not fully read yet. Dropping it closes the connection.
pub struct PendingResponse {
    socket: BufReader<TcpStream>,
    protocol: Protocol,
    is_streaming: bool,
    head: Option<(String, Headers)>,
    body: Vec<u8>,
    is_complete: bool,
}

impl PendingResponse {
    fn read_chunk(&mut self) {
        let (_, headers) = self.head.get_or_insert_with(|| {
            http::read_head(&mut self.socket).expect("cannot read the response head")
        });
        self.is_complete = !http::read_body_chunk(&mut self.socket, headers, &mut self.body)
            .expect("cannot read the response body");
    }

    /// Reads until the body contains `text`, and returns the body so far.
    #[track_caller]
    pub fn read_until(&mut self, text: &str) -> String {
        loop {
            let body = String::from_utf8_lossy(&self.body).into_owned();
            if body.contains(text) {
                return body;
            }
            assert!(
                !self.is_complete,
                "the response ended without {text:?}: {body}"
            );
            self.read_chunk();
        }
    }

    /// Reads the rest of the response.
    pub fn read_response(mut self) -> TestResponse {
        while !self.is_complete {
            self.read_chunk();
        }
        let (status, headers) = self.head.unwrap();
        let body = String::from_utf8(self.body).unwrap();
        TestResponse {
            protocol: self.protocol,
            is_streaming: self.is_streaming,
            status: status.parse().unwrap(),
            headers,
            body,
        }
    }
}

/// A complete HTTP response.
#[derive(Clone, Debug)]
pub struct TestResponse {
    protocol: Protocol,
    is_streaming: bool,
    /// The status code.
    pub status: u16,
    /// The response headers.
    pub headers: Headers,
    /// The body, without chunk framing.
    pub body: String,
}

impl TestResponse {
    /// Returns the header `x-rowel-route`, or an empty string.
    pub fn get_route(&self) -> &str {
        self.headers.get("x-rowel-route").unwrap_or_default()
    }

    /// Parses the body. Panics if it is not JSON.
    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// Assembles the body, and checks its content type.
    pub fn assemble_body(&self) -> AssembledResponse {
        let is_streaming = self.is_streaming && self.status == 200;
        let mut assembled = AssembledResponse::from_body(self.protocol, is_streaming, &self.body);
        let content_type = if is_streaming {
            "text/event-stream"
        } else {
            "application/json"
        };
        if !self
            .headers
            .get("content-type")
            .is_some_and(|actual| actual.starts_with(content_type))
        {
            assembled
                .violations
                .push(format!("the content-type is not {content_type}"));
        }
        assembled
    }

    /// Assembles the body. Panics unless it is a complete response without protocol violations.
    #[track_caller]
    pub fn expect_success(&self) -> AssembledResponse {
        let assembled = self.assemble_body();
        let is_complete =
            self.status == 200 && assembled.stop.is_some() && assembled.error.is_none();
        assert!(
            is_complete && assembled.violations.is_empty(),
            "expected a complete response: {assembled:?}\n{self:?}"
        );
        assembled
    }

    /// Returns the text. Panics unless the response is complete and has no protocol violations.
    #[track_caller]
    pub fn expect_text(&self) -> String {
        self.expect_success().get_text()
    }

    /// Returns the error message. Panics unless the body is a well-formed error that is not marked
    /// complete.
    #[track_caller]
    pub fn expect_error(&self) -> String {
        let assembled = self.assemble_body();
        assert!(
            assembled.error.is_some()
                && assembled.stop.is_none()
                && assembled.violations.is_empty(),
            "expected an error response: {assembled:?}\n{self:?}"
        );
        assembled.error.unwrap()
    }
}
