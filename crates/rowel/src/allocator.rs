//! Uses jemalloc, because glibc never returns the memory of a burst of concurrent streams to the
//! OS.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Starts jemalloc's background thread, which returns freed pages to the OS. Only long-running
/// commands need it.
pub fn enable_background_purge() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if let Err(error) = tikv_jemalloc_ctl::background_thread::write(true) {
        tracing::debug!(%error, "cannot start jemalloc's background thread");
    }
}
