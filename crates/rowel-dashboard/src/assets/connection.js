// @ts-check
// The event stream on which the server reports its change count.

/** The server sends a heartbeat every 4 s. */
const HEARTBEAT_TIMEOUT_MS = 9000;

/** @typedef {"connecting" | "open" | "offline" | "locked"} ConnectionState */

/**
 * Keeps a stream open while the page is visible. A browser allows only six connections to a host.
 * @param {(state: ConnectionState, changeCount?: string) => void} onEvent
 */
export function watchChanges(onEvent) {
  /** @type {EventSource | undefined} */
  let stream;
  let heartbeatTimer = 0;

  function restartHeartbeatTimer() {
    clearTimeout(heartbeatTimer);
    heartbeatTimer = setTimeout(() => connect("offline"), HEARTBEAT_TIMEOUT_MS);
  }

  /** @param {ConnectionState} initialState */
  function connect(initialState) {
    stream?.close();
    clearTimeout(heartbeatTimer);
    onEvent(initialState);
    if (document.hidden) return;
    stream = new EventSource("live");
    stream.addEventListener("message", (event) => {
      restartHeartbeatTimer();
      onEvent("open", event.data);
    });
    stream.addEventListener("error", () => {
      // A browser reconnects unless the server has refused the stream, as a restarted one does.
      const isRefused = stream?.readyState === EventSource.CLOSED;
      if (isRefused) clearTimeout(heartbeatTimer);
      onEvent(isRefused ? "locked" : "offline");
    });
    restartHeartbeatTimer();
  }

  addEventListener("visibilitychange", () => connect("connecting"));
  connect("connecting");
}
