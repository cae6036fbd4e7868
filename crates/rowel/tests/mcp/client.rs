//! A real MCP client on the pipes of a `rowel mcp`.

use std::process::Stdio;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, ProgressNotificationParam,
};
use rmcp::service::{NotificationContext, PeerRequestOptions, RequestHandle, RunningService};
use rmcp::{ClientHandler, RoleClient, ServiceExt};
use rowel_testkit::TempHome;
use serde_json::Value;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;

use crate::shell::RowelRunner;

pub struct McpClient {
    pub session: RunningService<RoleClient, ProgressListener>,
    pub server: Child,
    pub progress: mpsc::UnboundedReceiver<String>,
}

pub struct ProgressListener(mpsc::UnboundedSender<String>);

impl ClientHandler for ProgressListener {
    async fn on_progress(
        &self,
        notification: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        _ = self.0.send(notification.message.unwrap_or_default());
    }
}

impl McpClient {
    pub async fn start(home: &TempHome) -> Self {
        let mut command = Command::from(home.build_rowel_command("mcp"));
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let pipes = (server.stdout.take().unwrap(), server.stdin.take().unwrap());
        let (sender, progress) = mpsc::unbounded_channel();
        Self {
            session: ProgressListener(sender).serve(pipes).await.unwrap(),
            server,
            progress,
        }
    }

    pub async fn call_expecting_success(&self, tool: &'static str, arguments: Value) -> Value {
        self.call_tool(tool, arguments)
            .await
            .expect("the tool returned an error")
    }

    pub async fn call_expecting_error(&self, tool: &'static str, arguments: Value) -> Value {
        self.call_tool(tool, arguments)
            .await
            .expect_err("the tool returned success")
    }

    pub async fn start_call(
        &self,
        tool: &'static str,
        arguments: Value,
    ) -> RequestHandle<RoleClient> {
        let call =
            ClientRequest::CallToolRequest(CallToolRequest::new(build_request(tool, arguments)));
        self.session
            .send_cancellable_request(call, PeerRequestOptions::no_options())
            .await
            .unwrap()
    }

    async fn call_tool(&self, tool: &'static str, arguments: Value) -> Result<Value, Value> {
        let result = self
            .session
            .call_tool(build_request(tool, arguments))
            .await
            .unwrap();
        let text = &result.content[0].as_text().unwrap().text;
        assert!(text.len() <= 24_000, "{} bytes", text.len());
        let value = serde_json::from_str(text).unwrap();
        if result.is_error == Some(true) {
            Err(value)
        } else {
            Ok(value)
        }
    }
}

pub fn build_request(tool: &'static str, arguments: Value) -> CallToolRequestParams {
    CallToolRequestParams::new(tool).with_arguments(serde_json::from_value(arguments).unwrap())
}

#[track_caller]
pub fn assert_contains(text: &Value, expected: &str) {
    assert!(
        text.as_str().is_some_and(|text| text.contains(expected)),
        "{text} does not contain {expected:?}"
    );
}
