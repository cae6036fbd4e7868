//! A mock provider on loopback. It responds in the protocol of each request's path.

use std::collections::VecDeque;
use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use serde_json::Value;

use super::script::ScriptBody;
use super::{FaultPoint, Headers, InjectedFault, Protocol, ResponseScript, http, render};

/// A request that the mock provider received.
#[derive(Clone, Debug)]
pub struct ReceivedRequest {
    /// The protocol of the path.
    pub protocol: Protocol,
    /// The path, including the query.
    pub path: String,
    /// The request headers.
    pub headers: Headers,
    /// The raw body.
    pub body: String,
    /// The parsed body, or null if it is not JSON.
    pub json: Value,
}

impl ReceivedRequest {
    /// Returns the model in the path or body, or an empty string.
    pub fn get_model(&self) -> &str {
        let in_path = || Some(self.path.split_once("/models/")?.1.rsplit_once(':')?.0);
        in_path()
            .or(self.json["model"].as_str())
            .unwrap_or_default()
    }

    /// Returns true if the request asks for a streamed response.
    pub fn is_streaming(&self) -> bool {
        self.json["stream"] == true || self.path.contains("alt=sse")
    }
}

struct MockProviderState {
    queued: VecDeque<ResponseScript>,
    handler: Box<dyn FnMut(&ReceivedRequest) -> ResponseScript + Send>,
    received: Vec<ReceivedRequest>,
    connection_count: usize,
    disconnect_count: usize,
    sent_byte_count: usize,
}

/// An HTTP server that responds according to scripts, and records its requests.
pub struct MockProvider {
    /// The listening address.
    pub address: SocketAddr,
    state: Arc<Mutex<MockProviderState>>,
}

impl MockProvider {
    /// Starts a provider that responds to every request with `script`.
    pub fn start(script: ResponseScript) -> Self {
        Self::start_with_handler(move |_| script.clone())
    }

    /// Starts a provider that calls `handler` for each request.
    pub fn start_with_handler(
        handler: impl FnMut(&ReceivedRequest) -> ResponseScript + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let queued = VecDeque::new();
        let handler = Box::new(handler);
        let received = Vec::new();
        let state = Arc::new(Mutex::new(MockProviderState {
            queued,
            handler,
            received,
            connection_count: 0,
            disconnect_count: 0,
            sent_byte_count: 0,
        }));
        let address = listener.local_addr().unwrap();
        let weak = Arc::downgrade(&state);
        thread::spawn(move || accept_connections(&listener, &weak));
        Self { address, state }
    }

    /// Queues `script` for one request. Queued scripts take precedence over the handler.
    pub fn enqueue_script(&self, script: ResponseScript) {
        self.state.lock().unwrap().queued.push_back(script);
    }

    /// Replaces the handler with a constant `script`.
    pub fn set_script(&self, script: ResponseScript) {
        self.set_handler(move |_| script.clone());
    }

    /// Replaces the handler.
    pub fn set_handler(
        &self,
        handler: impl FnMut(&ReceivedRequest) -> ResponseScript + Send + 'static,
    ) {
        self.state.lock().unwrap().handler = Box::new(handler);
    }

    /// Returns the `base_url` setting for `protocol`.
    pub fn format_base_url(&self, protocol: Protocol) -> String {
        let version = if matches!(protocol, Protocol::Chat | Protocol::Responses) {
            "/v1"
        } else {
            ""
        };
        format!("http://{}{version}", self.address)
    }

    /// Returns the provider's settings table, to which more keys may be appended.
    pub fn format_settings(&self, name: &str, protocol: Protocol) -> String {
        format!(
            "[providers.{name}]\nprotocol = \"{}\"\nbase_url = \"{}\"\n",
            protocol.as_str(),
            self.format_base_url(protocol)
        )
    }

    /// Returns all requests received so far.
    pub fn list_requests(&self) -> Vec<ReceivedRequest> {
        self.state.lock().unwrap().received.clone()
    }

    /// Returns the number of requests received.
    pub fn count_requests(&self) -> usize {
        self.state.lock().unwrap().received.len()
    }

    /// Returns the latest request. Panics if there is none.
    #[track_caller]
    pub fn get_last_request(&self) -> ReceivedRequest {
        let last = self.state.lock().unwrap().received.last().cloned();
        last.expect("the provider received no request")
    }

    /// Returns the number of accepted connections.
    pub fn count_connections(&self) -> usize {
        self.state.lock().unwrap().connection_count
    }

    /// Returns the number of requests whose client disconnected before the response ended.
    pub fn count_disconnects(&self) -> usize {
        self.state.lock().unwrap().disconnect_count
    }

    /// Returns the number of response bytes written.
    pub fn count_sent_bytes(&self) -> usize {
        self.state.lock().unwrap().sent_byte_count
    }
}

fn accept_connections(listener: &TcpListener, state: &Weak<Mutex<MockProviderState>>) {
    for socket in listener.incoming().flatten() {
        let Some(state) = state.upgrade() else { return };
        state.lock().unwrap().connection_count += 1;
        thread::spawn(move || {
            Connection {
                socket: BufReader::new(socket),
                state,
            }
            .serve_requests()
        });
    }
}

struct Connection {
    socket: BufReader<TcpStream>,
    state: Arc<Mutex<MockProviderState>>,
}

impl Connection {
    fn serve_requests(mut self) -> io::Result<()> {
        self.socket.get_ref().set_nodelay(true)?;
        loop {
            let (path, headers) = http::read_head(&mut self.socket)?;
            let mut body = Vec::new();
            while http::read_body_chunk(&mut self.socket, &headers, &mut body)? {}
            let json = serde_json::from_slice(&body).unwrap_or_default();
            let body = String::from_utf8_lossy(&body).into();
            let request = ReceivedRequest {
                protocol: Protocol::from_path(&path),
                path,
                headers,
                body,
                json,
            };
            let script = {
                let mut state = self.state.lock().unwrap();
                state.received.push(request.clone());
                state
                    .queued
                    .pop_front()
                    .unwrap_or_else(|| (state.handler)(&request))
            };
            if !self
                .run_script(script, &request)
                .inspect_err(|_| self.state.lock().unwrap().disconnect_count += 1)?
            {
                return Ok(());
            }
        }
    }

    /// Writes the scripted response. Returns true if the connection stays open.
    fn run_script(
        &mut self,
        ResponseScript {
            status,
            mut headers,
            body,
            fault,
        }: ResponseScript,
        request: &ReceivedRequest,
    ) -> io::Result<bool> {
        let is_streaming = request.is_streaming() && matches!(body, ScriptBody::Response(_));
        let split_in_half = |bytes: &[u8]| {
            (
                bytes
                    .chunks(bytes.len() / 2 + 1)
                    .map(<[u8]>::to_vec)
                    .collect(),
                0,
            )
        };
        let (chunks, preamble_count): (Vec<_>, _) = match body {
            ScriptBody::Response(response) if is_streaming => {
                let includes_usage = request.json["stream_options"]["include_usage"] == true;
                let events = render::render_events(request.protocol, &response, includes_usage);
                (
                    events.events.into_iter().map(String::into_bytes).collect(),
                    events.preamble_count,
                )
            }
            ScriptBody::Response(response) => split_in_half(
                render::render_json_body(request.protocol, &response)
                    .to_string()
                    .as_bytes(),
            ),
            ScriptBody::Error(message) => split_in_half(
                request
                    .protocol
                    .build_error_body(status, &message)
                    .to_string()
                    .as_bytes(),
            ),
            ScriptBody::Raw(bytes) => split_in_half(&bytes),
        };
        if headers.get("content-type").is_none() {
            headers.set(
                "content-type",
                if is_streaming {
                    "text/event-stream"
                } else {
                    "application/json"
                },
            );
        }
        headers.set("transfer-encoding", "chunked");
        let head = format!(
            "HTTP/1.1 {status} Scripted\r\n{}",
            headers.to_header_block()
        )
        .into_bytes();
        let writes: Vec<_> = [head]
            .into_iter()
            .chain(chunks.iter().map(|bytes| encode_chunk(bytes)))
            .collect();
        let (before, after) = writes.split_at(writes.len().min(match fault {
            Some((FaultPoint::BeforeHeaders, _)) => 0,
            Some((FaultPoint::AfterHeaders, _)) | None => 1,
            Some((FaultPoint::AfterPreamble, _)) => 1 + preamble_count,
            Some((FaultPoint::MidContent, _)) => 2 + preamble_count,
        }));
        self.write_chunks(before)?;
        match fault.map(|(_, fault)| fault) {
            None => self.write_chunks(after)?,
            Some(InjectedFault::Wait(latch)) => {
                latch.wait_until_open();
                self.write_chunks(after)?;
            }
            Some(InjectedFault::Stall) => {
                io::copy(&mut self.socket, &mut io::sink())?;
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            Some(InjectedFault::Disconnect) => return Ok(false),
            Some(InjectedFault::EndEarly) => {}
            Some(InjectedFault::Error(status)) => {
                let error = match is_streaming {
                    true => render::render_error_event(request.protocol, status),
                    false => request
                        .protocol
                        .build_error_body(status, "scripted error")
                        .to_string(),
                };
                self.write_chunks(&[encode_chunk(error.as_bytes())])?;
            }
            Some(InjectedFault::RepeatForever) => loop {
                self.write_chunks(&before[before.len() - 1..])?;
            },
        }
        self.write_chunks(&[encode_chunk(b"")]).map(|()| true)
    }

    fn write_chunks(&mut self, writes: &[Vec<u8>]) -> io::Result<()> {
        for bytes in writes {
            self.socket.get_mut().write_all(bytes)?;
            self.state.lock().unwrap().sent_byte_count += bytes.len();
        }
        Ok(())
    }
}

fn encode_chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}
