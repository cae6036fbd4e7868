use std::convert::Infallible;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rowel_testkit::TempHome;
use rowel_testkit::net::{
    MockProvider, Protocol, ResponseScript, ServeProcess, TestRequest, TestResponse,
};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::shell::ROWEL;

/// A mock provider that supports only HTTP/2 over TLS, with a self-signed certificate.
struct TlsProvider {
    address: SocketAddr,
    certificate: String,
}

impl TlsProvider {
    fn start(protocol: Protocol) -> Self {
        let events = TestRequest::new(protocol, "m", true)
            .send_to(MockProvider::start(ResponseScript::from_text("secure")).address)
            .read_response()
            .body;
        let certified_key = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(certified_key.signing_key.serialize_der());
        let config =
            ServerConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let mut config = config
            .with_single_cert(vec![certified_key.cert.der().clone()], key.into())
            .unwrap();
        config.alpn_protocols = vec![b"h2".into()];
        let acceptor = TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let serve = async move {
            listener.set_nonblocking(true)?;
            // Accepts one connection, which all requests must share.
            let (socket, _) = tokio::net::TcpListener::from_std(listener)?
                .accept()
                .await?;
            let service = service_fn(|_| {
                std::future::ready(Ok::<_, Infallible>(hyper::Response::new(events.clone())))
            });
            let socket = TokioIo::new(acceptor.accept(socket).await?);
            http2::Builder::new(TokioExecutor::new())
                .serve_connection(socket, service)
                .await
                .map_err(io::Error::other)
        };
        thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(serve)
        });
        Self {
            address,
            certificate: certified_key.cert.pem(),
        }
    }
}

/// Starts a proxy that tunnels one connection to `target`, regardless of the requested host, and
/// reports the CONNECT request.
fn start_proxy(target: SocketAddr) -> (SocketAddr, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (request_sender, request_receiver) = mpsc::channel();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || -> io::Result<u64> {
        let mut client = listener.accept()?.0;
        let mut server = TcpStream::connect(target)?;
        let head = BufReader::new(&client)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        _ = request_sender.send(head.collect::<Vec<_>>().join("\n"));
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let mut from = server.try_clone()?;
        let mut to = client.try_clone()?;
        thread::spawn(move || io::copy(&mut from, &mut to));
        io::copy(&mut client, &mut server)
    });
    (address, request_receiver)
}

fn send_two_requests(
    protocol: Protocol,
    provider: &TlsProvider,
    is_certificate_trusted: bool,
    variables: &[(&str, &str)],
) -> [TestResponse; 2] {
    let home = TempHome::new();
    let name = protocol.as_str();
    let port = provider.address.port();
    home.write_settings(&format!(
        "[providers.a]\nprotocol = '{name}'\nbase_url = 'https://localhost:{port}'"
    ));
    let roots = home.write_file(
        "roots.pem",
        if is_certificate_trusted {
            &provider.certificate
        } else {
            ""
        },
    );
    let serve = ServeProcess::start(
        ROWEL,
        &home,
        &[variables, &[("SSL_CERT_FILE", roots.to_str().unwrap())]].concat(),
    );
    [(); 2].map(|()| serve.send_request(&TestRequest::new(protocol, "a/m", true)))
}

#[test]
fn requests_share_one_http2_connection_over_tls() {
    for protocol in Protocol::ALL {
        assert_eq!(
            send_two_requests(protocol, &TlsProvider::start(protocol), true, &[])
                .map(|response| response.expect_text()),
            ["secure"; 2]
        );
    }
}

#[test]
fn rejects_untrusted_certificate() {
    let [response, _] = send_two_requests(
        Protocol::Chat,
        &TlsProvider::start(Protocol::Chat),
        false,
        &[],
    );
    assert!(
        response.status == 502 && response.expect_error().contains("certificate"),
        "{response:?}"
    );
}

#[test]
fn uses_authenticated_https_proxy_unless_host_is_in_no_proxy() {
    for (no_proxy, is_used) in [("other.example", true), ("localhost", false)] {
        let provider = TlsProvider::start(Protocol::Chat);
        let (address, request_receiver) = start_proxy(provider.address);
        let variables = [
            ("HTTPS_PROXY", &*format!("http://me:dummy@{address}")),
            ("NO_PROXY", no_proxy),
        ];
        assert_eq!(
            send_two_requests(Protocol::Chat, &provider, true, &variables)[1].expect_text(),
            "secure"
        );
        let head = request_receiver.try_recv().unwrap_or_default();
        assert_eq!(
            head.starts_with("CONNECT localhost:") && head.contains("Basic bWU6ZHVtbXk="),
            is_used,
            "{head}"
        );
    }
}
