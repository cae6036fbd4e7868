//! Cancellation by signal, and a sleep that it interrupts.

use std::io;
use std::time::Duration;

use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The monotonic clock stops during system suspend, so a sleep reads the wall clock this often.
const CLOCK_POLL_INTERVAL: Duration = Duration::from_secs(30);

/// Returns a token that SIGINT, SIGTERM or SIGHUP cancels. Requires a tokio runtime.
///
/// If the process ignores SIGHUP, as under `nohup`, it gets no handler, so children ignore it too.
pub fn cancel_on_signals() -> io::Result<CancellationToken> {
    let token = CancellationToken::new();
    let hangup = (!crate::signal::is_sighup_ignored()).then(SignalKind::hangup);
    for kind in [SignalKind::interrupt(), SignalKind::terminate()]
        .into_iter()
        .chain(hangup)
    {
        let mut signals = signal(kind)?;
        let token = token.clone();
        tokio::spawn(async move {
            if signals.recv().await.is_some() {
                tracing::debug!(?kind, "cancelling after a signal");
                token.cancel();
            }
        });
    }
    Ok(token)
}

/// Sleeps until the wall clock reaches `deadline`. Returns false if `token` is cancelled first.
pub async fn sleep_until(deadline: Timestamp, token: &CancellationToken) -> bool {
    while let Ok(remaining) = Duration::try_from(deadline.duration_since(Timestamp::now())) {
        if tokio::time::timeout(remaining.min(CLOCK_POLL_INTERVAL), token.cancelled())
            .await
            .is_ok()
        {
            return false;
        }
    }
    !token.is_cancelled()
}
