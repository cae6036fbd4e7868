use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::Duration;

use rowel_app::history::push_periodically;
use rowel_dashboard::Dashboard;
use rowel_gateway::{DEFAULT_ADDRESS, Server, format_local_url};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::history::log_push_event;
use crate::context::CommandContext;
use crate::error::Result;
use crate::runtime::block_on;
use crate::value_parsers::parse_address;
use crate::{allocator, ui};

/// How long in-flight requests may take to finish after the first signal. A second signal ends the
/// wait.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(60);

/// Run the gateway, which falls back to the next model when one fails, and the dashboard
#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS, value_parser = parse_address)]
    listen: SocketAddr,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let (gateway, _state_sync) = context.app.start_gateway(ui::print_log_line)?;
        // Each stream uses two file descriptors, and the default limit is 256 or 1024.
        if let Err(error) = rlimit::increase_nofile_limit(1 << 16) {
            tracing::debug!(%error, "cannot raise the file descriptor limit");
        }
        allocator::enable_background_purge();
        push_periodically(context.app.environment(), log_push_event);
        // A single thread relays thousands of streams, with no cross-thread handoff.
        block_on(async {
            let mut first_listener = ShutdownSignals::new()?;
            let mut second_listener = ShutdownSignals::new()?;
            let server = Server::bind(self.listen)?;
            let dashboard = Dashboard::start(context.app.environment(), ui::print_log_line)?;
            let login_url = format_local_url(server.address) + &dashboard.get_login_path();
            // In one write, since a reader may close the pipe after the first line.
            ui::RawStdout::lock().write_all(
                format!(
                    "listening on http://{}\ndashboard {login_url}\n",
                    server.address
                )
                .as_bytes(),
            )?;
            if !server.address.ip().is_loopback() {
                ui::print_warning(
                    "other machines can reach this address, and the token and prompts are sent unencrypted",
                );
            }
            let forced_shutdown = async {
                second_listener.wait_for_signal().await;
                _ = tokio::time::timeout(SHUTDOWN_GRACE_PERIOD, second_listener.wait_for_signal())
                    .await;
            };
            let cancellation = async {
                first_listener.wait_for_signal().await;
                ui::print_log_line(
                    "stopping after in-flight requests complete; a second signal stops immediately",
                );
                dashboard.close_event_streams();
            };
            tokio::select! {
                () = server.serve_with_fallback(gateway, dashboard.build_router(), cancellation) => {}
                () = forced_shutdown => ui::print_log_line("stopped with requests in flight"),
            }
            Ok(())
        })
    }
}

struct ShutdownSignals([Signal; 2]);

impl ShutdownSignals {
    fn new() -> io::Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]))
    }

    async fn wait_for_signal(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
