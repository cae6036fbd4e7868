//! The results of recent writes, by idempotency key.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::Result;

const MAX_RESULT_COUNT: usize = 1024;

/// Locked while its write runs, and `None` until the write has succeeded.
type ResultSlot = Arc<Mutex<Option<String>>>;

/// Holds the latest [`MAX_RESULT_COUNT`] results. They need not outlive the process, since the URLs
/// of its pages do not.
#[derive(Default)]
pub struct ResultCache(Mutex<VecDeque<(String, ResultSlot)>>);

impl ResultCache {
    /// Calls `write` and stores its message, unless an earlier call with `key` has succeeded. Waits
    /// for a concurrent call with `key`.
    pub fn run_once(&self, key: &str, write: impl FnOnce() -> Result<String>) -> Result<()> {
        let slot = self.get_or_insert_slot(key);
        let mut message = lock_mutex(&slot);
        if message.is_none() {
            *message = Some(write()?);
        }
        Ok(())
    }

    /// Returns the message of the write with `key`, if it has succeeded.
    pub fn get_message(&self, key: &str) -> Option<String> {
        let slot = find_slot(&lock_mutex(&self.0), key)?;
        lock_mutex(&slot).clone()
    }

    fn get_or_insert_slot(&self, key: &str) -> ResultSlot {
        let mut slots = lock_mutex(&self.0);
        find_slot(&slots, key).unwrap_or_else(|| {
            let slot = ResultSlot::default();
            slots.push_front((key.to_owned(), slot.clone()));
            slots.truncate(MAX_RESULT_COUNT);
            slot
        })
    }
}

fn find_slot(slots: &VecDeque<(String, ResultSlot)>, key: &str) -> Option<ResultSlot> {
    let (_, slot) = slots.iter().find(|(slot_key, _)| slot_key == key)?;
    Some(slot.clone())
}

/// Ignores poisoning, since a handler that panics leaves its slot empty.
fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::error::HttpError;

    #[test]
    fn concurrent_calls_write_once() {
        let (cache, write_count) = (ResultCache::default(), AtomicUsize::new(0));
        let write = || Ok(write_count.fetch_add(1, Ordering::SeqCst).to_string());
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| cache.run_once("key", write).unwrap());
            }
        });
        assert_eq!(write_count.into_inner(), 1);
        assert_eq!(cache.get_message("key").as_deref(), Some("0"));
    }

    #[test]
    fn failed_write_is_repeated() {
        let cache = ResultCache::default();
        (cache.run_once("key", || Err(HttpError::bad_request("invalid")))).unwrap_err();
        assert_eq!(cache.get_message("key"), None);
        cache.run_once("key", || Ok("Saved.".into())).unwrap();
        assert_eq!(cache.get_message("key").as_deref(), Some("Saved."));
    }
}
