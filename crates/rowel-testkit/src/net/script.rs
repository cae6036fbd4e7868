//! Scripted responses of the mock provider.

use std::sync::{Arc, OnceLock};

use super::{ContentPart, Headers, ModelResponse};

/// The response to one request, with an optional injected fault.
#[derive(Clone)]
pub struct ResponseScript {
    pub(super) status: u16,
    pub(super) headers: Headers,
    pub(super) body: ScriptBody,
    pub(super) fault: Option<(FaultPoint, InjectedFault)>,
}

#[derive(Clone)]
pub(super) enum ScriptBody {
    /// Rendered in the request's protocol, and streamed if requested.
    Response(ModelResponse),
    Error(String),
    Raw(Vec<u8>),
}

/// The position in a response at which a fault is injected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultPoint {
    /// Before any byte is written.
    BeforeHeaders,
    /// After the response head.
    AfterHeaders,
    /// After the events that have no content.
    AfterPreamble,
    /// After the first event with content, or after half of a non-streamed body.
    MidContent,
}

/// A failure that the mock provider simulates.
#[derive(Clone, Debug)]
pub enum InjectedFault {
    /// Sends nothing until the client disconnects.
    Stall,
    /// Closes the socket.
    Disconnect,
    /// Terminates the chunked body correctly, but prematurely.
    EndEarly,
    /// Sends the error for this status, as an event or as a non-streamed body, and ends the
    /// response.
    Error(u16),
    /// Blocks until the latch is open, and then sends the rest.
    Wait(Latch),
    /// Repeats the last event until the client disconnects.
    RepeatForever,
}

/// A one-shot signal from the test to the mock provider.
#[derive(Clone, Debug, Default)]
pub struct Latch(Arc<OnceLock<()>>);

impl Latch {
    /// Releases all current and future waiters.
    pub fn open(&self) {
        _ = self.0.set(());
    }

    pub(super) fn wait_until_open(&self) {
        self.0.wait();
    }
}

impl ResponseScript {
    fn new(status: u16, body: ScriptBody) -> Self {
        Self {
            status,
            headers: Headers::default(),
            body,
            fault: None,
        }
    }

    /// Creates a script that returns a model response with status 200.
    pub fn from_response(answer: ModelResponse) -> Self {
        Self::new(200, ScriptBody::Response(answer))
    }

    /// Creates a script that returns one text block.
    pub fn from_text(text: &str) -> Self {
        Self::from_response(ModelResponse::from_parts([ContentPart::new_text(text)]))
    }

    /// Creates a script that returns an error in the request's protocol.
    pub fn from_error(status: u16, message: &str) -> Self {
        Self::new(status, ScriptBody::Error(message.into()))
    }

    /// Creates a script that returns `bytes` unchanged.
    pub fn from_raw_body(status: u16, content_type: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(status, ScriptBody::Raw(bytes.into())).with_header("content-type", content_type)
    }

    /// Sets a response header.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.set(name, value);
        self
    }

    /// Injects `fault` at `point`.
    pub fn with_fault(self, point: FaultPoint, fault: InjectedFault) -> Self {
        Self {
            fault: Some((point, fault)),
            ..self
        }
    }
}
