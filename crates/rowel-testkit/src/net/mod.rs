//! A mock provider and a client for the gateway. They are independent of `rowel-wire`, so that they
//! cannot share its bugs.

mod assemble;
mod client;
mod http;
mod protocol;
mod provider;
mod render;
mod response;
mod script;
mod serve;
mod transcript;

pub use assemble::AssembledResponse;
pub use client::{PendingResponse, TOKEN, TestRequest, TestResponse};
pub use http::Headers;
pub use protocol::Protocol;
pub use provider::{MockProvider, ReceivedRequest};
pub use render::render_stream;
pub use response::{ContentPart, ModelResponse, StopReason, Usage};
pub use script::{FaultPoint, InjectedFault, Latch, ResponseScript};
pub use serve::{ServeProcess, wait_until};
pub use transcript::TranscriptEntry;
