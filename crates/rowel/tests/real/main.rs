//! Runs the real agents and the vendors' SDKs against scripted providers. `tests/real` installs and
//! runs them.

mod budget;
mod differential;
mod dispatch;
mod flow;
mod installed;
mod mcp;
mod sdks;
#[allow(dead_code)]
#[path = "../cli/shell.rs"]
mod shell;
mod supervision;
mod switch;
#[path = "../gateway/tls_proxy.rs"]
mod tls_proxy;

mod dashboard;
#[allow(dead_code)]
#[path = "../dashboard/http_client.rs"]
mod http_client;
